"""The gate Prerequisites: before its first hop, the whole of an upgrade is checked against the cluster."""

from dataclasses import replace

from bridge_core.gates import schedule
from bridge_core.model import changes
from bridge_core.model.inputs import Inputs
from bridge_core.model.snapshot import GitLabSnapshot, VersionChoice, Waiting
from bridge_core.objects import jobs as gitlab_jobs
from bridge_core.plan import refusals
from bridge_core.plan.procedure import PROCEDURE
from bridge_core.plan.version_choice import last_rejection, preflight_digest, rejected, waiting_at
from bridge_core.versions import parse
from bridge_shared.api.fields.upgrade_rules import Gate, ShutGate
from bridge_shared.api.reasons import release, values
from bridge_shared.api.reasons.core import Reason
from bridge_shared.errors import FinalError, TransientError
from bridge_shared.gitlab_record import GitLabRecord, Rejection
from bridge_shared.kube.objects import Object
from bridge_shared.release.model.plan import Plan, Wait
from bridge_shared.release.model.steps import StepError
from bridge_shared.release.objects.manifests import identity
from bridge_shared.release.plan.advance import obstacle
from bridge_shared.release.plan.begin import dry_run, rendered
from bridge_shared.release.record import secret
from bridge_shared.release.tasks import jobs
from bridge_shared.release.tasks.refusals import api_errors_as_transient

_CURED_BY_A_HOP = (Reason.NEWER_VERSION_RUNS, Reason.DOWNGRADE_REFUSED)
_PREREQUISITES = (release.Reason.KIND_NOT_SERVED, values.Reason.BUNDLED_SERVER_DROPPED)
# The oldest major of PostgreSQL and of Redis, by the first chart major that needs them.
_MINIMUM_SERVERS = {10: (17, 7)}


def preflight(snapshot: GitLabSnapshot, inputs: Inputs) -> tuple[GitLabRecord, VersionChoice] | Plan:
    """The choice with its candidate accepted or refused. A plan is work that must be done to find out."""
    record, choice, path = snapshot.record, snapshot.choice, snapshot.choice.candidate
    error = obstacle(snapshot, PROCEDURE)
    if error and error.reason not in _CURED_BY_A_HOP:
        message = f"The upgrade to chart {path[-1]} waits until the release's Secrets exist."
        return record, replace(choice, waits=(Reason.UPGRADE_PENDING, message))
    job = _server_check(snapshot, path)
    live, choice = job and snapshot.live.get(identity(job)), replace(choice, check=job)
    try:
        with api_errors_as_transient():
            if live and (wait := jobs.progress(snapshot, None, live, Reason.PREFLIGHT_FAILED, timed=True)):
                return record, _checking(snapshot, choice, wait)
            _check_hops(snapshot, inputs, path)
            if job and not live:
                return jobs.start(snapshot, job)
    except TransientError as error:
        return record, replace(choice, refusal=error)
    except StepError as error:
        advice = f"Fix that and run `{snapshot.retry_command}`, or set spec.upgrade.skipServerVersionCheck."
        message = f"Chart {path[-1]} needs PostgreSQL and Redis to pass a check. {error} {advice}"
        return _rejecting(snapshot, message, unmet=True)
    except FinalError as error:
        return _rejecting(snapshot, error.message, unmet=error.reason in _PREREQUISITES)
    if schedule.is_harmless(snapshot) and (waiting := schedule.waiting(snapshot, path)):  # For its backup.
        return changes.reject(record, None), waiting_at(str(choice.version), waiting)
    return record, VersionChoice(path[0], path)


def _check_hops(snapshot: GitLabSnapshot, inputs: Inputs, path: list[str]) -> None:
    """Every hop must render, and the cluster must accept it."""
    version = path[-1]
    try:
        revisions = {}
        for version in reversed(path):
            revisions[version] = rendered(snapshot, inputs.wanted(version, snapshot.discovery))
        version = path[-1]  # These messages name their own version.
        refusals.refuse_path(snapshot, [revisions[it] for it in path])
        stored = (inputs.to_json(), snapshot.record.current, *revisions.values())
        secret.refuse_if_too_large(max(snapshot.memo(secret.size_of, it) for it in stored), None)
        for version in path:
            dry_run(snapshot, revisions[version])
    except FinalError as error:
        on_the_way = "" if version == path[-1] else f" at {version}, on the way"
        message = f"Chart {path[-1]} failed its preflight{on_the_way}. {error.message}"
        raise FinalError(error.reason, message) from None


def _server_check(snapshot: GitLabSnapshot, path: list[str]) -> Object | None:
    """The Job that must succeed before a new major. Each preflight has one of its own."""
    record, major = snapshot.record, parse(path[-1]).major
    known = [first for first in _MINIMUM_SERVERS if first <= major]
    if record.current is None or major == parse(record.current.version).major or not known:
        return None
    if snapshot.spec.upgrade.skip_server_version_check:
        return None
    seed = preflight_digest(snapshot, path), record.rejection and record.rejection.at
    return gitlab_jobs.server_check(record.current.objects, *_MINIMUM_SERVERS[max(known)], seed)


def _checking(snapshot: GitLabSnapshot, choice: VersionChoice, wait: Wait) -> VersionChoice:
    """What the last check found stands until this one has ended."""
    path, due = choice.candidate, wait.again_in and snapshot.now + wait.again_in
    if (last := last_rejection(snapshot, path)) and (refused := rejected(choice, last)).waiting:
        return replace(refused, waiting=replace(refused.waiting, changes_at=due or None))
    message = f"The versions of PostgreSQL and Redis are being checked: {wait.message}."
    gates = [ShutGate(gate=Gate.PREREQUISITES, message=message)]
    waiting = Waiting(path[-1], Reason.UPGRADE_PENDING, gates, changes_at=due or None)
    return replace(choice, waits=(Reason.UPGRADE_PENDING, waiting.message), waiting=waiting)


def _rejecting(snapshot: GitLabSnapshot, message: str, *, unmet: bool) -> tuple[GitLabRecord, VersionChoice]:
    path = snapshot.choice.candidate
    rejection = Rejection(
        version=path[-1],
        checked=preflight_digest(snapshot, path),
        at=snapshot.now,
        message=snapshot.clean(message),
        unmet_prerequisite=unmet,
    )
    return changes.reject(snapshot.record, rejection), rejected(snapshot.choice, rejection)
