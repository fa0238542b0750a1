"""Taking GitLab's pods away, and bringing them back. Meanwhile this has the say, and not the release."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta

from bridge_core.backups import jobs as backup_jobs
from bridge_core.model import changes, progress
from bridge_core.model.snapshot import GateShutError, GitLabSnapshot
from bridge_core.objects import stopping
from bridge_core.objects.jobs import is_migration_pod
from bridge_core.plan.procedure import PROCEDURE
from bridge_core.tasks.backups import LOOK_AGAIN
from bridge_shared.api.names import JOB_ROLE
from bridge_shared.api.reasons.core import ConditionType, Reason
from bridge_shared.errors import ReconcileError
from bridge_shared.kube.objects import POD, Object, dig, labels_of, name_of
from bridge_shared.release.model.inputs import Wanted
from bridge_shared.release.model.plan import Delete, Patch, Plan, Wait, noting, soonest
from bridge_shared.release.model.questions import List
from bridge_shared.release.objects import pods, readiness
from bridge_shared.release.objects.manifests import describe, identity, is_workload
from bridge_shared.release.objects.ownership import CHECK, must_finish
from bridge_shared.release.plan.advance import wanted_now
from bridge_shared.release.plan.begin import is_given_up
from bridge_shared.release.plan.planner import plan_release
from bridge_shared.release.tasks import jobs
from bridge_shared.release.tasks.refusals import api_errors_as_transient


def plan_stop(snapshot: GitLabSnapshot) -> Plan | None:
    """None leaves the pass to the release. A plan that is only shown describes a GitLab that runs."""
    if snapshot.assumes_open_gates or not snapshot.is_stopped:
        return None
    if snapshot.stop_asked and obstacle(snapshot):
        return None
    try:
        with api_errors_as_transient():
            plan = _stop(snapshot) if snapshot.stop_asked else _start(snapshot)
            return plan and plan.unless_refused(snapshot)
    except ReconcileError as error:
        return Plan(error=error)


def with_deadline(snapshot: GitLabSnapshot, idle: Plan) -> Plan:
    """No watch tells that a start is out of time, or that what a stop waits for has ended."""
    if not snapshot.is_stopped:
        return idle
    return replace(idle, again_in=soonest(idle.again_in, LOOK_AGAIN))


def obstacle(snapshot: GitLabSnapshot) -> str | None:
    """What a stop must wait for. One that has begun is carried through."""
    record, live = snapshot.record, snapshot.live.values()
    if any(map(stopping.is_switched_off, live)):
        return None
    if record.is_restoring:
        return "the restore must succeed first"
    if not progress.is_at_rest(record):
        change = "upgrade" if progress.hop_of(record) else "change"
        return f"the {change} that is under way must get to a safe step"
    if record.backup_run and record.backup_run.is_running:
        return f"backup {record.backup_run.backup.id} must end first"
    if job := snapshot.foreign_job_at_work:
        return f"{describe(job)} must end first"
    if progress.hop_of(record) and (half := next(filter(_has_old_pods, live), None)):
        # A start would bring back only the new pods, which are the ones that do not work.
        return f"{describe(half)} must finish its rollout first, or its working pods could not come back"
    return _work_on_data(snapshot)


def _has_old_pods(obj: Object) -> bool:
    return is_workload(obj) and (counts := readiness.counts(obj)).present > counts.updated


def _work_on_data(snapshot: GitLabSnapshot) -> str | None:
    """A Job that may be changing data, or the pod of one that has been deleted."""
    running = (it for it in snapshot.live.values() if must_finish(it) and not dig(it, "spec", "suspend"))
    if job := next(running, None):
        return f"{describe(job)} must end first"
    found = snapshot.ask(List(POD, snapshot.owner.selector))
    wait = jobs.await_pods([it for it in found if is_migration_pod(it) or backup_jobs.is_own_pod(it)])
    return wait and wait.message


def _stop(snapshot: GitLabSnapshot) -> Plan:
    if work := _work_on_data(snapshot):
        return Plan(wait=Wait(work), again_in=LOOK_AGAIN)
    # With no Sidekiq, the wait for batched migrations would never end. Its step starts it again.
    checks = (
        it for it in snapshot.live.values() if it["kind"] == "Job" and labels_of(it).get(JOB_ROLE) == CHECK
    )
    if writes := [Delete(it) for it in checks if readiness.outcome(it) is None and not snapshot.is_going(it)]:
        return Plan(writes=writes)
    for group in reversed(_groups(snapshot)):
        workloads = list(filter(is_workload, group))
        # The counts are noted first, since KEDA scales a workload down as soon as it is paused.
        if plan := _patches(workloads, stopping.patch_to_stop) or _patches(group, stopping.patch_to_stop):
            return plan
        if wait := next(filter(None, (_await_gone(snapshot, it) for it in workloads)), None):
            return Plan(wait=wait, polls=[wait.poll] if wait.poll else [])
    # A start makes every pod anew, so a restart is needless.
    return noting(snapshot, changes.restarts_done(snapshot.record, snapshot.restarts_due)) or Plan()


def _await_gone(snapshot: GitLabSnapshot, workload: Object) -> Wait | None:
    found = (it for it in snapshot.pods_of(workload) if pods.is_of_workload(it))
    if pod := next((it for it in found if readiness.outcome(it) is None), None):
        return Wait(f"pod {name_of(pod)} is still stopping", poll=pod)
    is_gone = readiness.is_observed(workload) and not readiness.counts(workload).present
    return None if is_gone else Wait(f"{describe(workload)} is still stopping")


def time_to_start(snapshot: GitLabSnapshot) -> timedelta:
    """After this, a start waits for no pod, and counts as an outage."""
    return jobs.time_left(snapshot, snapshot.since(ConditionType.STOPPED, Reason.STARTING))


def _start(snapshot: GitLabSnapshot) -> Plan | None:
    *storage, clients = groups = _groups(snapshot)
    live, time_left = [obj for group in groups for obj in group], time_to_start(snapshot)
    if not any(map(stopping.is_switched_off, live)):
        return None if time_left and first_gap(live) else _patches(live, stopping.patch_to_unmark)
    # With a lost record every object counts as edited, which is no reason to give up the order.
    if snapshot.latest and (edit := _apply_edits(snapshot)):
        return edit
    # What the values now switch off stays so. Otherwise a repair and the start would undo each other.
    off = {identity(it) for it in wanted_now(snapshot, PROCEDURE) if stopping.is_off(it)}
    if plan := _patches([it for it in live if identity(it) in off], stopping.patch_to_unmark):
        return plan
    for group in storage:
        if plan := _patches(group, stopping.patch_to_start):
            return plan
        if time_left and (gap := first_gap(group)):
            return Plan(wait=Wait(gap), again_in=time_left)
    # KEDA would take a workload back to zero while it is paused.
    others = [it for it in clients if not is_workload(it)]
    return (
        _apply_edits(snapshot)
        or _patches(others, stopping.patch_to_start)
        or _patches(clients, stopping.patch_to_start)
    )


def first_gap(objects: Sequence[Object]) -> str | None:
    """What the first workload that is starting still lacks."""
    starting = (it for it in objects if is_workload(it) and stopping.is_marked(it))
    return next(filter(None, map(readiness.rollout_gap, starting)), None)


def _apply_edits(snapshot: GitLabSnapshot) -> Plan | None:
    """Nothing starts until what was edited has been applied, or GitLab could start on a database it has left.

    The release gets only as far as applying its objects, since a rollout at zero replicas proves nothing.
    """
    change, wanted, latest = snapshot.record.change, snapshot.wanted, snapshot.latest
    if progress.hop_of(snapshot.record):  # An upgrade keeps the spec that it began with.
        return None
    differs = isinstance(wanted, Wanted) and (latest is None or latest.inputs != wanted.inputs)
    is_edited = (differs and not is_given_up(snapshot)) or isinstance(snapshot.inputs, ReconcileError)
    is_preparing = change and (change.step or "Prepare").startswith("Prepare")
    if not (is_edited or is_preparing or snapshot.split(wanted_now(snapshot, PROCEDURE))[0]):
        return None
    plan = plan_release(snapshot, PROCEDURE)
    # An edit of GitLab's version is a hop, which needs a GitLab that runs.
    if isinstance(plan.error, GateShutError):
        return None
    return replace(plan, again_in=soonest(plan.again_in, time_to_start(snapshot) or None))


def _groups(snapshot: GitLabSnapshot) -> list[list[Object]]:
    return stopping.in_start_order(filter(stopping.has_switch, snapshot.live.values()))


def _patches(objects: Sequence[Object], patch_for: Callable[[Object], Object | None]) -> Plan | None:
    """Under the release's own field manager, so that a later change of these fields still shows as drift."""
    writes = [Patch(obj, patch) for obj in objects if (patch := patch_for(obj))]
    return Plan(writes=writes) if writes else None
