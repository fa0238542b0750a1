"""A release's conditions, history and phase, from the last snapshot and plan of a pass."""

from collections.abc import Sequence

from bridge_shared.api.reasons import charts
from bridge_shared.api.reasons.release import ConditionType, Operation, Outcome, Phase, Reason
from bridge_shared.errors import FinalError, TransientError
from bridge_shared.kube.objects import JOB, Object, dig, name_of
from bridge_shared.release.model.plan import DeleteUnwanted, Plan
from bridge_shared.release.model.snapshot import Snapshot
from bridge_shared.release.model.steps import TEST
from bridge_shared.release.objects import drift, nulls, readiness
from bridge_shared.release.objects.manifests import describe, identity, overlay, scaled_by
from bridge_shared.release.plan.advance import retry_at
from bridge_shared.release.plan.procedure import Procedure
from bridge_shared.release.record import changes
from bridge_shared.release.record.model import Change, Failure, Revision
from bridge_shared.runtime.report import Report

_SHOWN = 10
_CLEARS_BY_ITSELF = (
    Reason.IMAGE_PULL_FAILED,
    Reason.PODS_REFUSED,
    Reason.ROLLOUT_FAILED,
    Reason.ROLLOUT_PAUSED,
    Reason.SERVICE_ACCOUNT_NOT_FOUND,
)


def release_status(snapshot: Snapshot, plan: Plan, procedure: Procedure) -> Report:
    """Causes are given to Ready most pressing first: what failed, what is held, what is under way."""
    report, record, change = Report(), snapshot.record, snapshot.record.change
    report_write_errors(report, snapshot, plan)
    _remediated(report, snapshot)
    _released(report, snapshot, plan)
    _initialized(report, snapshot, plan)
    _tested(report, snapshot)
    if change and not change.failure:
        report.waiting(procedure.progress_reason(change, plan.wait), _progress(change, plan))
    _available(report, snapshot, plan.objects, procedure)
    recovery = record.recovery.message if record.recovery else None
    report.warning(ConditionType.RECORD_RECOVERED, Reason.RECORD_WAS_BEHIND, recovery)
    unmatched = unmatched_patches(record.newest) if record.newest else None
    report.warning(ConditionType.PATCHES_UNMATCHED, charts.Reason.PATCH_MATCHES_NOTHING, unmatched)
    report.warning(ConditionType.VALUES_DROPPED, Reason.NULLS_DROPPED, _dropped_nulls(snapshot))
    drifted = _listed(sorted(map(str, plan.drift)))
    drift = drifted and (
        f"{drifted}. To have Bridge undo such changes, set spec.release.driftDetection.mode to Correct."
    )
    report.warning(ConditionType.DRIFTED, Reason.DRIFT_DETECTED, drift)
    report.set(
        phase=_phase(report, snapshot),
        version=record.version or snapshot.resource.status.version,
        # A change in flight shows its failure, though it may yet succeed.
        history=(changes.abandon(record, change.failure.at) if change and change.failure else record).history,
        last_handled_retry=snapshot.retry_token or record.retry_token,
    )
    if snapshot.secret:
        report.set(rendered_kinds=record.kinds or [str(JOB)])
    return report


def report_write_errors(report: Report, snapshot: Snapshot, plan: Plan) -> None:
    for obj in snapshot.live.values() if snapshot.outcome.errors else ():
        if error := snapshot.outcome.errors.get(DeleteUnwanted(obj).key):
            message = (
                f"{describe(obj)} is no longer part of the release, but Bridge could not delete it: {error}"
            )
            report.failed(TransientError(Reason.PRUNE_FAILED, message))
    if plan.repair_error:
        report.failed(plan.repair_error)


def _listed(items: list[str]) -> str:
    return "; ".join(items[:_SHOWN]) + (f"; and {len(items) - _SHOWN} more" if len(items) > _SHOWN else "")


def unmatched_patches(revision: Revision) -> str | None:
    if not revision.unmatched_patches:
        return None
    return (
        f"Nothing that chart {revision.version} renders matches {_listed(revision.unmatched_patches)}. "
        f"Correct the target, or remove the patch. {revision.facts.get('patchesNote', '')}"
    ).rstrip()


def _dropped_nulls(snapshot: Snapshot) -> str | None:
    if not (paths := nulls.dropped_nulls(snapshot.resource)):
        return None
    return (
        "A client-side apply dropped the null of these keys of spec.chart.values, so their defaults hold: "
        f"{_listed(paths)}. Use `kubectl apply --server-side`, or move them to spec.chart.valuesFrom."
    )


def explain(snapshot: Snapshot, failure: Failure) -> str:
    """A failure, the end of its log, and what to do."""
    text = failure.message
    if rest := [line for line in (failure.log_tail or "").splitlines() if line.strip(" .") not in text]:
        text += f" Its log ends: {' | '.join(rest[-5:])[-600:]}"
    if failure.exit_code:
        text += f"\nFor the whole log, run: {snapshot.owner.command('logs')}"
    if failure.reason not in _CLEARS_BY_ITSELF:
        text += f"\nOnce you have fixed the cause, run: {snapshot.retry_command}"
    return text


def _progress(change: Change, plan: Plan) -> str:
    state = plan.wait.message if plan.wait else "held"
    return sentence(f"{change.operation} of chart {change.target.version}", state)


def sentence(subject: str, state: str) -> str:
    """No full stop follows a command, where it would be copied along."""
    return f"{subject}: {state}" if "run: " in state.lower() else f"{subject}: {state.rstrip('.')}."


def _remediated(report: Report, snapshot: Snapshot) -> None:
    record = snapshot.record
    if (remedy := record.remedy) is None:
        report.drop(ConditionType.REMEDIATED)
        return
    rollback = remedy.operation == Operation.ROLLBACK
    done = (
        "Bridge has rolled back to the last good release."
        if rollback
        else ("Bridge has uninstalled the release and kept its data.")
    )
    if record.change is None:
        reason = Reason.ROLLED_BACK if rollback else Reason.UNINSTALLED
        report.condition(ConditionType.REMEDIATED, True, reason, done, announce=True)
    elif failure := record.change.failure:
        report.condition(ConditionType.REMEDIATED, False, failure.reason, failure.message)
    else:
        state = f"{remedy.operation} is under way."
        report.condition(ConditionType.REMEDIATED, None, Reason.PROGRESSING, state)
    message = f"{remedy.failure.message} {done if record.change is None else 'Bridge is undoing the change.'}"
    report.stalled(remedy.failure.reason, f"{message} Change the spec, or run: {snapshot.retry_command}")


def _released(report: Report, snapshot: Snapshot, plan: Plan) -> None:
    record, change = snapshot.record, snapshot.record.change
    if change and change.failure:
        message = explain(snapshot, change.failure)
        if retry_at(change, snapshot.policy):
            report.waiting(Reason.RETRYING, f"{change.failure.message} Bridge will try again.")
        else:
            report.stalled(change.failure.reason, message)
    if record.remedy and record.remedy.failure.reason != Reason.TEST_FAILED:
        undone = record.remedy.failure
        report.condition(ConditionType.RELEASED, False, undone.reason, undone.message)
    elif change and change.step != TEST and change.failure:
        report.condition(ConditionType.RELEASED, False, change.failure.reason, message)
    elif change and change.step != TEST:
        report.condition(ConditionType.RELEASED, None, Reason.PROGRESSING, _progress(change, plan))
    elif revision := snapshot.latest:  # A predecessor's success is not this resource's.
        # A change that was dropped, as an upgrade is at a hold, has succeeded at nothing.
        done = (it for it in record.history if it.outcome in (Outcome.SUCCEEDED, Outcome.IN_PROGRESS))
        first = all(entry.action in (Operation.INSTALL, Operation.TEST) for entry in done)
        reason = Reason.INSTALL_SUCCEEDED if first else Reason.UPGRADE_SUCCEEDED
        report.condition(ConditionType.RELEASED, True, reason, f"Chart {revision.version} has rolled out.")
        report.ready(reason, f"Chart {revision.version} is running.")


def _initialized(report: Report, snapshot: Snapshot, plan: Plan) -> None:
    change, revision = snapshot.record.change, snapshot.record.newest
    if error := plan.error:
        report.failed(error)
        report.condition(ConditionType.INITIALIZED, False, error.reason, error.message, announce=True)
    elif change and change.failure and change.failure.reason == Reason.HOOKS_FAILED:
        message = explain(snapshot, change.failure)
        report.condition(ConditionType.INITIALIZED, False, change.failure.reason, message)
    elif revision:
        left_out = f" Bridge never applies these: {_listed(revision.left_out)}." if revision.left_out else ""
        message = f"Chart {revision.version} is rendered.{left_out}"
        report.condition(ConditionType.INITIALIZED, True, charts.Reason.CHART_RENDERED, message)
    if plan.wait and change is None:
        report.waiting(Reason.PROGRESSING, f"Waiting: {plan.wait.message}.")


def _tested(report: Report, snapshot: Snapshot) -> None:
    record, change = snapshot.record, snapshot.record.change
    in_flight = change.failure if change and change.step == TEST else None
    failure = record.remedy.failure if record.remedy else in_flight
    if not snapshot.policy.test.enabled:
        report.drop(ConditionType.TEST_SUCCESS)
    elif failure and (record.remedy is None or failure.reason == Reason.TEST_FAILED):
        report.condition(ConditionType.TEST_SUCCESS, False, failure.reason, explain(snapshot, failure))
    elif change is None and record.tested and record.current and snapshot.is_installed:
        passed = sum(test["kind"] in ("Pod", "Job") for test in record.current.tests)
        message = f"The chart's tests passed ({passed} of {passed})." if passed else "The chart has no tests."
        report.condition(ConditionType.TEST_SUCCESS, True, Reason.TEST_SUCCEEDED, message)
    else:
        report.condition(ConditionType.TEST_SUCCESS, None, Reason.PROGRESSING, "The tests have not finished.")


def _phase(report: Report, snapshot: Snapshot) -> Phase:
    record = snapshot.record
    missing = (isinstance(it, FinalError) and it.reason == Reason.REFERENCE_NOT_FOUND for it in report.errors)
    if report.is_stalled and not (report.errors and all(missing)):  # That only waits for the user.
        return Phase.FAILED
    if record.change and record.change.operation == Operation.UPGRADE:
        return Phase.UPGRADING
    return Phase.RUNNING if snapshot.is_installed else Phase.PREPARING


def is_available(snapshot: Snapshot, objects: Sequence[Object], procedure: Procedure) -> bool:
    _available(report := Report(), snapshot, objects, procedure)
    return report.is_ready


def _available(report: Report, snapshot: Snapshot, objects: Sequence[Object], procedure: Procedure) -> None:
    """A first install is available once it has rolled out; after that, for as long as it serves."""
    record, change = snapshot.record, snapshot.record.change
    # After a recovery, the workloads that no step has reached yet are known only from the new render.
    unreached = change.target.objects if change and not change.base else []
    workloads = procedure.serving(overlay(unreached, objects))
    known = {identity(it) for it in record.current.objects} if change and record.current else None
    expected = (it for it in workloads if known is None or identity(it) in known)
    found = [(it, snapshot.live.get(identity(it))) for it in expected]
    if stopped := _stopped(snapshot, procedure, workloads):
        scale = f"kubectl scale {' '.join(stopped)} -n {snapshot.owner.namespace} --replicas=1"
        message = (
            "Workloads are scaled to zero. Neither Bridge nor an autoscaler starts them again, since that "
            f"could spoil a restore. When they may start, run: {scale}"
        )
        report.condition(ConditionType.AVAILABLE, False, Reason.SCALED_TO_ZERO, message)
        (report.waiting if change else report.stalled)(Reason.SCALED_TO_ZERO, message)
        return
    down = [
        f"{describe(it)} {'has no ready pod' if live else 'does not exist'}"
        for it, live in found
        if not (live and readiness.is_serving(live))
    ]
    if down or not (snapshot.is_installed or (workloads and record.recovery and record.version)):
        causes = f"{'; '.join(down)}. To see why, run `kubectl describe pods -n {snapshot.owner.namespace}`."
        message = causes if down else "The release has not rolled out yet."
        report.condition(ConditionType.AVAILABLE, False, Reason.WORKLOADS_NOT_READY, message)
        report.waiting(Reason.WORKLOADS_NOT_READY, message)
    else:
        message = "Every workload has ready pods."
        report.condition(ConditionType.AVAILABLE, True, Reason.WORKLOADS_READY, message)


def _stopped(snapshot: Snapshot, procedure: Procedure, workloads: list[Object]) -> list[str]:
    """The workloads at zero replicas, unless the spec puts them there or leaves their scale to another."""
    autoscalers = [it for it in snapshot.live.values() if it["kind"] == "ScaledObject"]
    may_idle = scaled_by(it for it in autoscalers if not dig(it, "spec", "minReplicaCount"))
    may_idle |= scaled_by(it for it in autoscalers if dig(it, "spec", "idleReplicaCount") == 0)

    def is_at_zero(manifest: Object) -> bool:
        return bool(dig(snapshot.live.get(identity(manifest)), "spec", "replicas") == 0)

    def is_meant(manifest: Object) -> bool:
        live = snapshot.live[identity(manifest)]
        ignored = drift.ignored_paths(snapshot.policy.drift_detection, manifest, live)
        return (
            dig(manifest, "spec", "replicas") == 0
            or (manifest["kind"], name_of(manifest)) in may_idle
            or not {drift.WHOLE_OBJECT, "/spec", "/spec/replicas"}.isdisjoint(ignored)
        )

    essential = procedure.essential(workloads)
    needed = essential if all(map(is_at_zero, essential)) else []
    stopped = (it for it in filter(is_at_zero, workloads) if it in needed or not is_meant(it))
    return [f"{it['kind'].lower()}/{name_of(it)}" for it in stopped]
