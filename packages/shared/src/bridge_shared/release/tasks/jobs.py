"""One-shot work: starting a Job or a Pod exactly once, and saying how it is going."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta

from bridge_shared.api.durations import format_duration, parse_duration
from bridge_shared.api.reasons.release import Reason
from bridge_shared.kube.objects import POD, SERVICE_ACCOUNT, Object, condition_of, dig, is_deleting, name_of
from bridge_shared.release.model.plan import Create, Delete, Plan, Wait
from bridge_shared.release.model.questions import Diagnose, List, Log, Read
from bridge_shared.release.model.snapshot import Snapshot
from bridge_shared.release.model.steps import NeverRanError, Progress, StepError
from bridge_shared.release.objects import job_logs, pods, readiness
from bridge_shared.release.objects.manifests import describe
from bridge_shared.release.objects.ownership import keeping_evidence, must_finish
from bridge_shared.release.record.model import Change
from bridge_shared.release.tasks import refusals

_BEFORE_IT_RAN = (Reason.IMAGE_PULL_FAILED, Reason.PODS_REFUSED)


def diagnose(snapshot: Snapshot, owner: Object) -> readiness.Trouble | None:
    return snapshot.ask(Diagnose(owner["metadata"]["uid"], owner, snapshot.pods_of(owner)))


def await_jobs(snapshot: Snapshot, earlier: Sequence[Object]) -> Progress:
    """Let these end before their successor starts. One that cannot even start is deleted instead."""
    for job in filter(must_finish, earlier):
        if any(map(readiness.has_started, snapshot.pods_of(job))) or not diagnose(snapshot, job):
            return Wait(f"{describe(job)} must end first", name_of(job))
        return Plan(writes=[Delete(job)])
    return None


def await_pods(found: Sequence[Object]) -> Wait | None:
    """A Job's pod outlives the Job by its grace period, and works on meanwhile."""
    pod = next(filter(readiness.is_at_work, found), None)
    return Wait(f"pod {name_of(pod)} of an earlier Job must end first", poll=pod) if pod else None


def await_namesake(snapshot: Snapshot, manifest: Object) -> Wait | None:
    """Before a Job is created: the pods of a deleted Job of the same name."""
    return await_pods(snapshot.ask(List(POD, f"batch.kubernetes.io/job-name={name_of(manifest)}")))


def start(snapshot: Snapshot, manifest: Object) -> Plan:
    account = dig(pods.template_of(manifest), "spec", "serviceAccountName")
    if account and snapshot.ask(Read(SERVICE_ACCOUNT, account)) is None:
        raise StepError(
            Reason.SERVICE_ACCOUNT_NOT_FOUND,
            f"{describe(manifest)} runs as ServiceAccount {account}, which does not exist in namespace "
            f"{snapshot.owner.namespace}. Create it, and Bridge continues by itself.",
        )
    if manifest["kind"] == "Job":  # The labels put its pods under our watch.
        manifest = keeping_evidence(pods.with_pod_metadata(manifest, "labels", snapshot.owner.labels))
    with refusals.explained(snapshot, Reason.APPLY_FAILED, manifest):
        return Plan(writes=[Create(snapshot.owner.stamp(manifest))]).unless_refused(snapshot)


@contextmanager
def retried_by_hand() -> Iterator[None]:
    """A failure in here is never retried unless a person asks for it."""
    try:
        yield
    except StepError as error:
        error.details["retry_by_hand"] = True
        raise


def refuse_rerun(change: Change, manifest: Object) -> None:
    """Deleting a failed Job does not ask for it to run again."""
    failure = change.failure
    if failure and failure.job == name_of(manifest) and failure.reason not in _BEFORE_IT_RAN:
        raise StepError.again(failure)


def progress(
    snapshot: Snapshot, change: Change | None, work: Object, reason: str, *, timed: bool, again: str = ""
) -> Wait | None:
    """None once the work has succeeded. A `timed` one fails after `spec.release.timeout`.

    `again` is the command that makes the work anew, where a retry does not.
    """
    outcome = readiness.outcome(work)
    if outcome:
        return None
    found = snapshot.pods_of(work)
    known = change.failure if change and change.failure and change.failure.job == name_of(work) else None
    if outcome is None:
        if known and not any(map(readiness.is_alive, found)):
            raise StepError.again(known)  # Its pod has been taken away, and nothing says that the cause has.
        return _unfinished(snapshot, work, found, reason, timed=timed, again=again)
    if known and known.reason in _BEFORE_IT_RAN and not any(map(readiness.has_started, found)):
        raise NeverRanError
    # Keep the first account: the pods, and their logs, may have gone since.
    if known and (known.exit_code or not found):
        raise StepError.again(known)
    raise _failure(snapshot, work, found, reason)


def _unfinished(
    snapshot: Snapshot, work: Object, found: list[Object], reason: str, *, timed: bool, again: str
) -> Wait:
    subject, name = describe(work), name_of(work)
    if is_deleting(work):
        return Wait(f"{subject} is being deleted", name)
    runs = any(_is_running(work, pod) for pod in found)
    trouble = None if runs else diagnose(snapshot, work)
    if trouble and trouble.image:
        message = f"{subject} has not run: {trouble.text}. It starts by itself once the image can be pulled."
        raise StepError(Reason.IMAGE_PULL_FAILED, message, job=name)
    if trouble and trouble.refused:
        since = readiness.created_at(work)
        return refused(snapshot, f"{subject} has not started", trouble, since, name, again)
    cause = f": {trouble.text}" if trouble else ""
    left = time_left(snapshot, readiness.created_at(work)) if timed else None
    if timed and not left:
        limit = format_duration(parse_duration(snapshot.policy.timeout))
        message = f"{subject} has not finished within spec.release.timeout ({limit}){cause}."
        raise StepError(reason, message, job=name)
    if crash := readiness.last_crash(found):
        failed = max(dig(work, "status", "failed", default=0), 1)
        count = f"{failed} of {dig(work, 'spec', 'backoffLimit', default=0) + 1} runs failed"
        message = f"{subject} is trying again: {count}, the last with exit code {_code(crash)}{cause}"
        return Wait(message, name, retrying=True, again_in=left)
    state = "is running" if runs else f"has not started{cause or _start_up(work, found)}"
    return Wait(f"{subject} {state}", name, again_in=left)


def _is_running(work: Object, pod: Object) -> bool:
    """Not while one of its main containers has yet to start, since that is what it then waits for."""
    main = readiness.main_containers(work)
    states = [it.get("state", {}) for it in readiness.container_statuses(pod) if it["name"] in main]
    return any("running" in it for it in states) and not any("waiting" in it for it in states)


def _start_up(work: Object, found: list[Object]) -> str:
    if dig(work, "spec", "suspend"):
        return ": it is suspended"
    for pod in filter(readiness.is_alive, found):
        if preparing := readiness.running_containers(pod):
            return f": pod {name_of(pod)} waits for its container {preparing[-1]}"
    return ""


def _code(crash: readiness.Crash) -> str:
    return str(crash.exit_code) + ("" if crash.reason in ("", "Error") else f" ({crash.reason})")


def refused(
    snapshot: Snapshot,
    what: str,
    trouble: readiness.Trouble,
    since: datetime,
    job: str | None = None,
    again: str = "",
) -> Wait:
    """A quota can be full for a moment, so this is a failure only after `spec.release.timeout`."""
    message = (
        f"{what}: {trouble.text}. Raise the quota or change the admission policy that refuses them, and "
        f"Kubernetes tries again. Or change the values, and run: {again or snapshot.retry_command}"
    )
    if not (left := time_left(snapshot, since)):
        raise StepError(Reason.PODS_REFUSED, message, job=job)
    return Wait(message, job, reason=Reason.PODS_REFUSED, again_in=left)


def time_left(snapshot: Snapshot, since: datetime, limit: timedelta | None = None) -> timedelta:
    """Zero once the limit has passed, which is `spec.release.timeout` unless one is given."""
    return max(since + (limit or parse_duration(snapshot.policy.timeout)) - snapshot.now, timedelta(0))


def _failure(snapshot: Snapshot, work: Object, found: list[Object], reason: str) -> StepError:
    told = condition_of(work, "Failed").get("message")
    crash = readiness.last_crash(found)
    if crash is None:
        return StepError(reason, f"{describe(work)} failed{f' ({told})' if told else ''}.", job=name_of(work))
    ending = f"Container {crash.container} of pod {crash.pod} exited with code {_code(crash)}."
    log = snapshot.ask(Log(crash.pod, crash.container, crash.restarted))
    said = f": {job_logs.error_line(log).rstrip('.')}" if log else ""
    return StepError(
        reason,
        f"{describe(work)} failed{said}. {ending}{f' {told}.' if told else ''}",
        job=name_of(work),
        exit_code=crash.exit_code,
        log_tail=log and job_logs.excerpt(log),
    )
