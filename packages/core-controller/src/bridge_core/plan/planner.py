"""The planner of a GitLabCore. The first plan of a pass chooses the version, and the later ones run it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from bridge_core.backups import parts
from bridge_core.gates import age, schedule
from bridge_core.model import changes, progress
from bridge_core.model.inputs import Inputs, frozen_inputs
from bridge_core.model.snapshot import GateShutError, GitLabSnapshot, VersionChoice, Waiting
from bridge_core.plan import stop
from bridge_core.plan.backups import restore, take
from bridge_core.plan.backups.scheduled import note_scheduled
from bridge_core.plan.preflight import preflight
from bridge_core.plan.procedure import PROCEDURE
from bridge_core.plan.restart import with_restart
from bridge_core.plan.steps import SETTLE
from bridge_core.plan.version_choice import choose_version
from bridge_core.tasks.backups import LOOK_AGAIN
from bridge_shared.api.reasons.core import Reason
from bridge_shared.errors import FinalError, ReconcileError
from bridge_shared.gitlab_record import GitLabRecord
from bridge_shared.kube.errors import ApiError
from bridge_shared.release.model.inputs import Wanted
from bridge_shared.release.model.plan import Plan, soonest
from bridge_shared.release.plan.advance import wanted_now
from bridge_shared.release.plan.begin import dry_run, rendered
from bridge_shared.release.plan.planner import plan_release
from bridge_shared.release.plan.repair import repair
from bridge_shared.release.record.changes import abandon
from bridge_shared.release.tasks.apply import apply_all
from bridge_shared.runtime.report import Event


@dataclass(frozen=True, kw_only=True)
class _VersionPlan(Plan):
    choice: VersionChoice

    def expected(self, snapshot: Any) -> Any:
        chosen = snapshot.after(record=self.record, chosen_for=self.record, choice=self.choice)
        # An edit that came with a new major may fit only that, so it waits for the verdict on the servers.
        deferred = self.choice.is_checking or restore.change_of(chosen)
        return chosen.after(wanted=None if deferred else wanted_for(chosen))


def plan_gitlab(snapshot: GitLabSnapshot) -> Plan:
    if snapshot.chosen_for is None:
        return _before_choosing(snapshot) or _choose(snapshot)
    if plan := stop.plan_stop(snapshot):
        return plan
    plan = plan_release(snapshot, PROCEDURE)
    for extend in (_follow_up, _after_release, with_restart, stop.with_deadline):
        plan = plan if plan.has_work else extend(snapshot, plan)
    return plan


def _follow_up(snapshot: GitLabSnapshot, idle: Plan) -> Plan:
    return follow_up(snapshot, snapshot.chosen_for or snapshot.record, idle)


def _before_choosing(snapshot: GitLabSnapshot) -> Plan | None:
    """What backups and restores have come to. A plan that is only shown starts neither."""
    if snapshot.assumes_open_gates:
        return restore.note_end(snapshot)
    return take.follow_backup(snapshot) or note_scheduled(snapshot) or restore.plan_restore(snapshot)


def _choose(snapshot: GitLabSnapshot) -> Plan:
    if choice := restore.choice_during_restore(snapshot):
        return _VersionPlan(record=snapshot.record, save_later=True, choice=choice)
    choice = choose_version(snapshot)
    return (_repair_first(snapshot) if choice.candidate else None) or plan_version(snapshot, choice)


def _repair_first(snapshot: GitLabSnapshot) -> Plan | None:
    """A preflight can queue for Helm behind a whole fleet, and a repair must not wait for that."""
    if snapshot.record.change:
        return None
    plan = repair(snapshot, PROCEDURE)
    # A StatefulSet may have been deleted to make way for the upgrade.
    return plan if plan.has_work and all(it.obj["kind"] != "StatefulSet" for it in plan.writes) else None


def _after_release(snapshot: GitLabSnapshot, idle: Plan) -> Plan:
    """A backup comes after the release's own work, so that it holds up no edit and no repair."""
    record = snapshot.record
    if work := restore.note_end(snapshot) or _resume_schedule(snapshot):
        return work
    if not snapshot.assumes_open_gates and (work := take.take_if_due(snapshot, _waiting(snapshot, idle))):
        return work
    run, check = record.backup_run, record.restore_check
    if run and run.backup.started_at == snapshot.now:  # The next one needs another second for its ID.
        return replace(idle, again_in=soonest(idle.again_in, timedelta(seconds=1)))
    if (run and run.is_running) or (check and not check.refusal) or snapshot.foreign_job_at_work:
        return replace(idle, again_in=soonest(idle.again_in, LOOK_AGAIN))
    return idle


def _resume_schedule(snapshot: GitLabSnapshot) -> Plan | None:
    """The step of a failed hop wants the schedule back, but may fail before it gets to apply that."""
    if (hop := progress.hop_of(snapshot.record)) and hop.failure and not snapshot.is_inherited:
        with suppress(ApiError, ReconcileError):
            work = apply_all(snapshot, list(filter(parts.is_schedule, wanted_now(snapshot, PROCEDURE))))
            return work.unless_refused(snapshot) if isinstance(work, Plan) else None
    return None


def _waiting(snapshot: GitLabSnapshot, plan: Plan) -> Waiting | None:
    return plan.error.waiting if isinstance(plan.error, GateShutError) else snapshot.choice.waiting


def plan_version(snapshot: GitLabSnapshot, choice: VersionChoice) -> Plan:
    """Put an upgrade in the record before any of it happens, and take out one that has ended."""
    record, inputs, events = snapshot.record, snapshot.inputs, []
    if choice.path and record.upgrade:
        record, choice = _continued(snapshot, choice)
    else:
        if progress.hop_of(record) and (record.upgrade or schedule.must_stop(snapshot)):
            record = abandon(record, snapshot.now)
        record = changes.end_upgrade(record)
        if choice.candidate and choice.version and isinstance(inputs, Inputs):
            checked = preflight(snapshot.after(record=record, choice=choice), inputs)
            if isinstance(checked, Plan):
                return checked
            record, choice = checked
        if choice.path and record.version and isinstance(inputs, Inputs):
            route = " → ".join([record.version, *choice.path])
            events = [Event(Reason.UPGRADE_STARTED, f"Upgrading the chart: {route}.", False)]
            stored, uid = inputs.to_json(), snapshot.owner.uid
            record = changes.start_upgrade(record, choice.path, stored, uid, snapshot.now)
    record = changes.note_sightings(record, age.sightings(snapshot))
    unchanged = record.upgrade == snapshot.record.upgrade
    return _VersionPlan(record=record, save_later=unchanged, events=events, choice=choice)


def _continued(snapshot: GitLabSnapshot, choice: VersionChoice) -> tuple[GitLabRecord, VersionChoice]:
    """An upgrade keeps the inputs that it began with, until a retry token asks for the present ones."""
    record, inputs = changes.set_path(snapshot.record, choice.path), snapshot.inputs
    if not isinstance(inputs, Inputs) or (frozen_inputs(snapshot, record) and not snapshot.retry_asked):
        return record, choice
    if _edit_comes_first(snapshot, inputs):
        waits = Reason.UPGRADE_PENDING, "Bridge applies the edit first, and then continues the upgrade."
        return changes.end_upgrade(abandon(record, snapshot.now)), VersionChoice(record.version, waits=waits)
    return changes.set_inputs(record, inputs.to_json(), snapshot.owner.uid), choice


def _edit_comes_first(snapshot: GitLabSnapshot, inputs: Inputs) -> bool:
    """A hop first asks the running version for its batched migrations, so a cure must be applied to that."""
    record, hop = snapshot.record, snapshot.record.change
    settling = hop and hop.step == SETTLE and not progress.is_committed(record)
    if not (settling and hop and record.current and record.upgrade):
        return False
    check_failed = hop.failure and hop.failure.reason == Reason.BATCHED_MIGRATIONS_CHECK_FAILED
    wanted = inputs.wanted(record.current.version, snapshot.discovery)
    is_edited = wanted.stored != record.upgrade.inputs
    if wanted.inputs == record.current.inputs or not (is_edited or check_failed):
        return False
    try:
        PROCEDURE.operation(snapshot, dry_run(snapshot, rendered(snapshot, wanted)))
    except FinalError:  # The values may be for the new chart only.
        return False
    return True


def wanted_for(snapshot: GitLabSnapshot) -> Wanted | ReconcileError:
    inputs, choice = frozen_inputs(snapshot, snapshot.record) or snapshot.inputs, snapshot.choice
    if not isinstance(inputs, Inputs):
        return inputs
    if choice.version is None:
        nothing = FinalError(Reason.NO_MATCHING_VERSION, "No version is selected.")
        return choice.refusal or snapshot.unresolved or nothing
    return inputs.wanted(choice.version, snapshot.discovery)


def follow_up(snapshot: GitLabSnapshot, before: GitLabRecord, plan: Plan) -> Plan:
    """Once the release has no work left: when the version is worth choosing again."""
    record = snapshot.record
    if record.change is None:
        if record.upgrade and isinstance(plan.error, FinalError) and not progress.is_committed(record):
            # The next hop cannot begin. All components run one version, so edits are applied again.
            return Plan(record=changes.end_upgrade(record))
        if (record.history, record.upgrade) != (before.history, before.upgrade):
            return replace(plan, again_in=timedelta(0))  # The next hop, or a deferred edit, may be due.
    if (waiting := _waiting(snapshot, plan)) and waiting.changes_at:
        return replace(plan, again_in=soonest(plan.again_in, waiting.changes_at - snapshot.now))
    return plan
