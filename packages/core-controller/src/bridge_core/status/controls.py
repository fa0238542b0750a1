"""The status of a stop, a start and a restart."""

from typing import NamedTuple

from bridge_core.model.snapshot import GitLabSnapshot
from bridge_core.plan import stop
from bridge_core.plan.restart import restart_progress
from bridge_shared.api.reasons import release
from bridge_shared.api.reasons.core import ConditionType, Reason
from bridge_shared.api.reasons.release import Phase
from bridge_shared.release.model.plan import Plan, Wait
from bridge_shared.release.status import sentence
from bridge_shared.runtime.report import Report


class Downtime(NamedTuple):
    """GitLab is down because someone has asked for that."""

    phase: Phase
    reason: Reason
    message: str


def downtime_of(snapshot: GitLabSnapshot, plan: Plan) -> Downtime | None:
    if not snapshot.is_stopped or (snapshot.stop_asked and stop.obstacle(snapshot)):
        return None
    awaited = plan.error.message if plan.error else plan.wait.message if plan.wait else None
    if not snapshot.stop_asked:
        failure = snapshot.record.change and snapshot.record.change.failure
        awaited = (
            awaited
            or (failure and failure.message)
            or stop.first_gap(list(snapshot.live.values()))
            or "its pods have not started yet"
        )
        return Downtime(Phase.STARTING, Reason.STARTING, sentence("GitLab is starting", awaited))
    if awaited:
        return Downtime(Phase.STOPPING, Reason.STOPPING, sentence("GitLab is stopping", awaited))
    message = (
        "GitLab is stopped, and its data is kept. Edits, repairs, backups and upgrades wait until you run: "
        f"{snapshot.start_command}"
    )
    return Downtime(Phase.STOPPED, Reason.STOPPED, message)


def add_stop(report: Report, snapshot: GitLabSnapshot, downtime: Downtime | None) -> None:
    if downtime:
        phase, reason, message = downtime
        # Whoever waits for this to be true must find no pod that still writes.
        stopped = {Phase.STOPPED: True, Phase.STARTING: False}.get(phase)
        report.condition(ConditionType.STOPPED, stopped, reason, message)
        # Alerts leave this one reason out, so a start that is out of time gets another.
        is_late = phase == Phase.STARTING and not stop.time_to_start(snapshot)
        report.condition(
            release.ConditionType.AVAILABLE, False, reason if is_late else Reason.STOPPED, message
        )
        report.set(phase=phase)
        if snapshot.stop_asked or not report.is_stalled:
            report.only_waiting(reason, message)
    elif snapshot.stop_asked:
        message = sentence("GitLab will stop", str(stop.obstacle(snapshot)))
        report.condition(ConditionType.STOPPED, False, Reason.WAITING_TO_STOP, message)
        report.waiting(Reason.WAITING_TO_STOP, message)
    else:
        report.drop(ConditionType.STOPPED)


def add_restart(report: Report, snapshot: GitLabSnapshot) -> None:
    report.set(last_handled_restarts=snapshot.restarts_done or None)
    if not isinstance(wait := restart_progress(snapshot), Wait):
        report.drop(ConditionType.RESTARTING)
        return
    reason, has_begun = str(wait.reason), wait.reason != Reason.WAITING_TO_RESTART
    message = sentence("GitLab is restarting" if has_begun else "GitLab will restart", wait.message)
    report.condition(ConditionType.RESTARTING, has_begun, reason, message)
    (report.stalled if reason == Reason.RESTART_STUCK else report.waiting)(reason, message)
