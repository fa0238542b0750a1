"""What a GitLabCore's status adds to that of any release."""

from dataclasses import replace

from bridge_core import values, versions
from bridge_core.model import progress
from bridge_core.model.inputs import Inputs, applied_link
from bridge_core.model.snapshot import GateShutError, GitLabSnapshot
from bridge_core.objects import components, images, schema_checks
from bridge_core.plan.procedure import PROCEDURE
from bridge_core.status import controls, downtime
from bridge_core.status.backups import add_backups, add_restore
from bridge_core.status.schedule import add_schedule
from bridge_core.values import bundled
from bridge_shared.api.gitlabcore import UpgradeFailure, UpgradeStatus, UpgradeStep
from bridge_shared.api.reasons import charts
from bridge_shared.api.reasons import values as value_reasons
from bridge_shared.api.reasons.core import ConditionType, Reason
from bridge_shared.api.reasons.release import Operation, Outcome, Phase
from bridge_shared.errors import FinalError
from bridge_shared.release.model.plan import Plan
from bridge_shared.release.record.model import Change, Record
from bridge_shared.release.status import explain, release_status, sentence
from bridge_shared.runtime.report import Report

_NEEDS_A_PERSON = (Reason.VERSION_PINNED, Reason.INVALID_UPGRADE_RULES, Reason.VERSION_NOT_SOAKED)


def gitlab_status(snapshot: GitLabSnapshot, plan: Plan) -> Report:
    shut = plan.error if isinstance(plan.error, GateShutError) else None
    told = replace(plan, error=None) if shut else plan
    if asked := controls.downtime_of(snapshot, told):
        told = replace(told, objects=[])  # That its workloads have no pods is no fault.
    report = release_status(snapshot, told, PROCEDURE)
    if shut:  # It is no fault to try again with backoff: a timer or an edit ends it.
        report.waiting(shut.reason, shut.message)
    return add_gitlab_status(report, snapshot, plan, asked)


def add_gitlab_status(
    report: Report, snapshot: GitLabSnapshot, plan: Plan, asked: controls.Downtime | None = None
) -> Report:
    _upgrade(report, snapshot, plan)
    for add in (_versions, _upgradeable, _deferred, _source, _published, _conflicts, _orbit, add_backups):
        add(report, snapshot)
    add_restore(report, snapshot, plan)
    controls.add_stop(report, snapshot, asked)
    controls.add_restart(report, snapshot)
    add_schedule(report, snapshot, plan)
    return report


def _source(report: Report, snapshot: GitLabSnapshot) -> None:
    current = snapshot.record.current
    if problem := snapshot.catalog.problem:
        report.condition(ConditionType.VERSIONS_LISTED, False, Reason.REPOSITORY_UNREACHABLE, problem)
        report.set(
            versions_listed_at=snapshot.catalog.listed_at or snapshot.resource.status.versions_listed_at
        )
    else:
        report.set(versions_listed_at=None)  # Otherwise every check would be a write.
        listed = "The list of charts is current."
        report.condition(ConditionType.VERSIONS_LISTED, True, Reason.VERSIONS_LISTED, listed)
    message = None
    if current and snapshot.catalog.versions.get(current.version) not in (None, current.chart_digest):
        message = (
            f"Chart {current.version} was republished with other content. The installed archive keeps "
            "running. Find out why it changed, and restore it or move to a newer version."
        )
    report.warning(ConditionType.CHART_UNCHANGED, charts.Reason.CHART_DIGEST_CHANGED, message, status=False)


def _published(report: Report, snapshot: GitLabSnapshot) -> None:
    """Peers read these, so they describe what runs on a wholly migrated schema, not what is on its way."""
    record, hop = snapshot.record, progress.hop_of(snapshot.record)
    serving = record.current if snapshot.is_installed else None
    if hop and snapshot.is_ours(hop.uid):
        if progress.has_done(hop, UpgradeStep.POST_MIGRATIONS):
            serving = hop.target
        elif progress.is_committed(record) and snapshot.resource.status.gitlab_version:
            serving = None  # An earlier try at this hop may have come further.
    if serving:
        report.set(
            gitlab_version=images.served_version(serving.objects, serving.gitlab_version),
            internal_url=serving.facts["internalURL"],
            click_house_enabled=serving.facts["clickHouseEnabled"],
        )
    if (latest := snapshot.latest) is None:
        return
    unsupported = " ".join(latest.facts["unsupportedFields"])
    reason = value_reasons.Reason.UNSUPPORTED_FIELD
    report.warning(ConditionType.FIELDS_SUPPORTED, reason, unsupported, status=False)
    if unmanaged := bundled.told(latest.unmanaged):
        report.condition(ConditionType.UNMANAGED_PARTS, True, Reason.BUNDLED_PARTS_IN_USE, unmanaged)
    else:
        report.drop(ConditionType.UNMANAGED_PARTS)
    has_gitaly = any(map(components.is_gitaly, latest.objects))
    writes = " Git writes fail while Gitaly restarts." if has_gitaly else ""
    if risks := downtime.risks(latest.objects):
        message = f"An upgrade may not be free of downtime: {'; '.join(risks)}.{writes}"
        report.condition(ConditionType.ZERO_DOWNTIME, False, Reason.SINGLE_REPLICA, message)
    else:
        reads = ", and Git reads outlast a restart of Gitaly if you raised the Gitaly timeouts in GitLab"
        message = f"Webservice has enough pods to keep serving during a rollout{reads * bool(writes)}."
        report.condition(ConditionType.ZERO_DOWNTIME, True, Reason.REDUNDANT, message + writes)


def _conflicts(report: Report, snapshot: GitLabSnapshot) -> None:
    """While the values cannot be read, what was last said of them stands."""
    own, latest, readable = snapshot.own_values, snapshot.latest, isinstance(snapshot.inputs, Inputs)
    forced = values.overridden(own, snapshot.spec.unmanaged_parts)
    overridden = " ".join([*forced, *(schema_checks.told(latest) if latest else ())])
    if (pinned := " ".join(values.pinning(own))) or readable:
        report.warning(ConditionType.VERSION_PINNED, Reason.VERSION_PINNED, pinned)
    if overridden or readable:
        report.warning(ConditionType.VALUES_OVERRIDDEN, Reason.VALUES_OVERRIDDEN, overridden)


def _orbit(report: Report, snapshot: GitLabSnapshot) -> None:
    applied = applied_link(snapshot.record)
    state = snapshot.orbit
    report.set(managed_cas=applied.managed_cas(snapshot.owner.name) if applied else [])
    if state is None:
        report.drop(ConditionType.ORBIT_CONNECTED)
    elif state.reason != Reason.ORBIT_CONNECTED:
        report.condition(ConditionType.ORBIT_CONNECTED, False, state.reason, state.message)
    elif applied != state.link:
        message = (
            "GitLab is not connected to the Orbit yet. The conditions Ready and FieldsSupported say why."
        )
        report.condition(ConditionType.ORBIT_CONNECTED, False, Reason.ORBIT_LINK_PENDING, message)
    else:
        report.condition(ConditionType.ORBIT_CONNECTED, True, state.reason, state.message)


def _upgrade(report: Report, snapshot: GitLabSnapshot, plan: Plan) -> None:
    record, hop = snapshot.record, progress.hop_of(snapshot.record)
    # A hop that changes only GitLab's version, and not the chart's, has no path in the record.
    if not (ahead := progress.remaining(record) or ([hop.target.version] if hop else [])):
        report.set(upgrade=None)
        if any((it.action, it.outcome) == (Operation.UPGRADE, Outcome.SUCCEEDED) for it in record.history):
            message = f"Chart {record.version} is running."
            report.condition(ConditionType.PROGRESSING, False, Reason.UPGRADE_COMPLETE, message)
        else:
            report.condition(ConditionType.PROGRESSING, False, Reason.NO_UPGRADE, "No upgrade is under way.")
        return
    upgrade, step, wait = record.upgrade, progress.step_of(hop), plan.wait
    changed = record.migrated_version not in (None, record.version) and progress.is_committed(record)
    changed = changed or (upgrade is None and progress.is_after(step, UpgradeStep.STORAGE))
    waiting_for = plan.error.message if plan.error else wait.message if wait else None
    report.set(
        upgrade=UpgradeStatus(
            from_version=upgrade.from_version if upgrade else record.version,
            path=upgrade.path if upgrade else ahead,
            running=_running(snapshot, hop),
            hop=hop.target.version if hop else ahead[0],
            step=step,
            started_at=upgrade.started_at if upgrade else record.history[-1].started_at,
            since=hop.since if hop else None,
            waiting_for=waiting_for and snapshot.clean(waiting_for),
            job=hop.failure.job if hop and hop.failure else wait.job if wait else None,
            schema_changed=changed,
            failure=_failure(hop, step),
        )
    )
    where = f"Upgrade to {ahead[0]}, step {step}"
    if hop and hop.failure:
        cause = explain(snapshot, hop.failure)
        message = f"{where}, failed on attempt {hop.attempt}. {_schema(record, changed)} {cause}"
        report.condition(ConditionType.PROGRESSING, False, hop.failure.reason, message)
        return
    reason = progress.reason(hop, wait)
    message = sentence(where, waiting_for or "starting")
    report.condition(ConditionType.PROGRESSING, True, reason, message)
    report.waiting(reason, message)
    if not report.is_stalled:
        report.set(phase=Phase.UPGRADING)


def _running(snapshot: GitLabSnapshot, hop: Change | None) -> list[str]:
    rails = list(filter(components.is_rails, snapshot.live.values()))
    if hop and progress.step_of(hop) == UpgradeStep.ROLLOUT:
        rails += filter(components.is_rails, hop.base)
    return sorted(set(filter(None, map(images.chart_version, rails))), key=versions.parse)


def _failure(hop: Change | None, step: UpgradeStep) -> UpgradeFailure | None:
    if hop is None or hop.failure is None:
        return None
    details = hop.failure.model_dump(include={"reason", "message", "job", "exit_code", "log_tail"})
    return UpgradeFailure(step=step, attempt=hop.attempt, **details)


def _schema(record: Record, changed: bool) -> str:
    if changed:
        return (
            f"Migrations have started, so the database may no longer work with {record.version}. Finish the "
            "upgrade, or restore a backup."
        )
    return f"No migration has run: the schema is still that of {record.version}."


def _versions(report: Report, snapshot: GitLabSnapshot) -> None:
    record, choice = snapshot.record, snapshot.choice
    ahead = progress.remaining(record)
    downgrade = choice.refusal and choice.refusal.reason == Reason.DOWNGRADE_REFUSED
    asked = snapshot.selected if snapshot.is_static and not downgrade else None
    refused = isinstance(choice.refusal, FinalError) and choice.refusal.reason != Reason.DOWNGRADE_REFUSED
    rejected = choice.refusal and choice.refusal.reason == Reason.PREFLIGHT_FAILED
    rejection = record.rejection if rejected else None
    report.set(
        target_version=ahead[-1] if ahead else asked or choice.version,
        available_version=snapshot.selected or snapshot.resource.status.available_version,
        rejected_version=(rejection.version if rejection else snapshot.selected) if refused else None,
        rejected_at=rejection and rejection.at,
        hooks_version=record.hooks_version,
    )


def _upgradeable(report: Report, snapshot: GitLabSnapshot) -> None:
    """A fault that may pass never makes this False: whoever alerts on it would be paged for a blip."""
    choice, selected, running = snapshot.choice, snapshot.selected, snapshot.record.version
    # A new release that cannot be taken leaves the resource Ready. What the spec asks for by name does not.
    within = running and not snapshot.is_static and versions.is_within(snapshot.spec.version, running)
    unmet = selected != running if snapshot.is_static else not within
    # An instance that waits at a gate is doing what its rules ask.
    if choice.waiting and not choice.is_checking:
        rejection = snapshot.record.rejection
        unmet = unmet and bool(choice.refusal and rejection and not rejection.unmet_prerequisite)
    if problem := choice.refusal or snapshot.unresolved:
        final = isinstance(problem, FinalError)
        verdict = False if final else None
        report.condition(ConditionType.UPGRADEABLE, verdict, problem.reason, problem.message, announce=final)
        if unmet:
            report.failed(problem)
        elif choice.refusal and not final:
            report.retry(problem)
    elif choice.waits:
        report.condition(ConditionType.UPGRADEABLE, choice.waits[0] not in _NEEDS_A_PERSON, *choice.waits)
        if unmet:
            report.waiting(*choice.waits)
    elif ahead := progress.remaining(snapshot.record):
        later = f" Chart {selected} follows." if selected not in (None, running, *ahead) else ""
        message = f"Still to go: {', '.join(ahead)}.{later}"
        report.condition(ConditionType.UPGRADEABLE, True, Reason.UPGRADE_PATH_VALID, message)
    else:
        message = f"spec.version selects {selected}."
        report.condition(ConditionType.UPGRADEABLE, True, Reason.UP_TO_DATE, message)
        if unmet:
            report.waiting(Reason.UPGRADE_PENDING, f"Chart {snapshot.selected} is next.")


def _deferred(report: Report, snapshot: GitLabSnapshot) -> None:
    upgrade, inputs = snapshot.record.upgrade, snapshot.inputs
    if upgrade is None or (isinstance(inputs, Inputs) and inputs.to_json() == upgrade.inputs):
        report.drop(ConditionType.SPEC_DEFERRED)
        return
    message = (
        "The spec or its sources changed during the upgrade. Bridge applies the change when the upgrade "
        f"ends. To apply it now, run: {snapshot.retry_command}"
    )
    report.condition(ConditionType.SPEC_DEFERRED, True, Reason.UPGRADE_IN_PROGRESS, message)
    report.waiting(Reason.UPGRADE_IN_PROGRESS, message)
