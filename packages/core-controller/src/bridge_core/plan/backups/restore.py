"""A restore from its request to its end. Its checks alter nothing, and the rest is a change like a hop."""

from datetime import datetime, timedelta

from bridge_core.backups import jobs, parts
from bridge_core.model import backup_changes as changes
from bridge_core.model.snapshot import GitLabSnapshot, VersionChoice
from bridge_core.plan.backups import toolbox
from bridge_core.plan.backups.restore_source import backup_for, rails_keys, refused, revision_for
from bridge_core.plan.procedure import PROCEDURE
from bridge_core.tasks.backups import start_job
from bridge_shared.api import names
from bridge_shared.api.fields.backups import REQUEST_LIFETIME
from bridge_shared.api.reasons import release
from bridge_shared.api.reasons.core import Reason
from bridge_shared.api.reasons.release import Operation, Outcome
from bridge_shared.errors import FinalError, ReconcileError, TransientError
from bridge_shared.gitlab_record import GitLabRecord, Restore, RestoreCheck
from bridge_shared.release.model.plan import Plan, noting
from bridge_shared.release.model.steps import StepError
from bridge_shared.release.plan.advance import advance
from bridge_shared.release.plan.begin import begin
from bridge_shared.release.record.changes import fail, handle_retry_token
from bridge_shared.release.record.model import Change, Revision
from bridge_shared.release.tasks import jobs as engine_jobs
from bridge_shared.release.tasks.refusals import api_errors_as_transient
from bridge_shared.runtime.report import Event

# Whoever asked has stopped watching by then, and GitLab must not go down unexpectedly.
_LONGEST_CHECK = timedelta(hours=1)
_NOT_AGAIN = " The last retry was refused: "


def plan_restore(snapshot: GitLabSnapshot) -> Plan | None:
    """It comes before the choice of version."""
    return note_end(snapshot) or _take_request(snapshot) or _check(snapshot) or _retry(snapshot)


def change_of(snapshot: GitLabSnapshot) -> Change | None:
    """The restore's change, unless it is lost, or was made for an earlier resource of this name."""
    change = snapshot.record.change
    return change if change and change.operation == Operation.RESTORE and not snapshot.is_inherited else None


def choice_during_restore(snapshot: GitLabSnapshot) -> VersionChoice | None:
    """Until a restore has succeeded the database may be half there, so nothing else may touch it."""
    if (restore := snapshot.record.restore) is None or not snapshot.record.is_restoring:
        return None
    if change := change_of(snapshot):
        waits = Reason.RESTORING, "Bridge applies no upgrade or edit until the restore has succeeded."
        return VersionChoice(change.target.version, waits=waits)
    message = (
        f"The restore of backup {restore.backup} had not finished when the resource was recreated or its "
        "record was lost, so the database may be incomplete. Bridge starts nothing until you run: "
        f"{_restore_command(snapshot, restore.backup)}"
    )
    return VersionChoice(None, refusal=FinalError(Reason.RESTORE_INTERRUPTED, message))


def note_end(snapshot: GitLabSnapshot) -> Plan | None:
    record, restore = snapshot.record, snapshot.record.restore
    done = (it.revision for it in record.history if it.outcome == Outcome.SUCCEEDED)
    if not (restore and record.is_restoring and restore.revision in done):
        return None
    event = Event(Reason.RESTORE_SUCCEEDED, f"Backup {restore.backup} has been restored.", False)
    return Plan(record=changes.edit_restore(record, finished_at=snapshot.now, objects=[]), events=[event])


def _restore_command(snapshot: GitLabSnapshot, backup: str) -> str:
    return f"{snapshot.owner.command('restore')} --backup {backup}"


def _take_request(snapshot: GitLabSnapshot) -> Plan | None:
    request, told = snapshot.restore_request, snapshot.resource.status.restore
    if request is None or request.uid != snapshot.owner.uid:
        return None
    handled = snapshot.record.restore_requests
    if request.token in (*handled, told and told.request):
        return None
    job = jobs.job_name(snapshot.owner.name, "check", request.token)
    check = RestoreCheck(request=request, started_at=snapshot.now, job=job)
    if abs(snapshot.now - request.at) > REQUEST_LIFETIME:
        if any(request.at < datetime.fromisoformat(it) for it in handled):  # An old manifest is no news.
            return None
        message = (
            "The request has expired. Check that the controller is running and that your clock is right, "
            f"then run `{_restore_command(snapshot, request.backup)}` again."
        )
        check = check.but(refusal=message, ended_at=snapshot.now)
    return Plan(record=changes.start_check(snapshot.record, check))


def _check(snapshot: GitLabSnapshot) -> Plan | None:
    record, check = snapshot.record, snapshot.record.restore_check
    if check is None or check.refusal:
        return None
    try:
        _refuse_request(snapshot, check)
        with api_errors_as_transient():
            found = _run_checks(snapshot, check)
    except TransientError as error:
        found = error.message
    except (StepError, FinalError) as error:
        message = snapshot.clean(error.message if isinstance(error, FinalError) else str(error))
        event = Event(Reason.RESTORE_REFUSED, message, True)
        return Plan(record=changes.edit_check(record, refusal=message, ended_at=snapshot.now), events=[event])
    if isinstance(found, Plan):
        return found
    return noting(snapshot, changes.edit_check(record, state=snapshot.clean(found)))


def _refuse_request(snapshot: GitLabSnapshot, check: RestoreCheck) -> None:
    if snapshot.restore_request != check.request or check.request.uid != snapshot.owner.uid:
        raise refused("The request was withdrawn.")
    if snapshot.now - check.started_at > _LONGEST_CHECK:
        raise refused(f"The checks did not pass within an hour. Their last state was: {check.state}")
    if snapshot.stop_has_begun:
        raise refused(f"GitLab is stopped, and a restore needs Gitaly. First run `{snapshot.start_command}`.")
    if not snapshot.is_held or snapshot.upgrade_now:
        raise refused(
            f"An upgrade would follow the restore at once. Set the annotation {names.HOLD_UPGRADES} and "
            f"remove {names.UPGRADE_NOW}, or run `{_restore_command(snapshot, check.request.backup)}`, "
            "which does both."
        )
    if snapshot.missing:
        raise snapshot.missing


def _run_checks(snapshot: GitLabSnapshot, check: RestoreCheck) -> Plan | str:
    """The next piece of work, or what the checks wait for."""
    record, request = snapshot.record, check.request
    if not (record.current or record.is_restoring or (record.change and record.change.failure)):
        return "the install must end first"
    backup = backup_for(snapshot, request)
    revision = revision_for(snapshot, str(backup.chart_version), backup.gitlab_version)
    keys, vouched = rails_keys(snapshot, backup, revision)
    if (live := snapshot.job(check.job)) is None:
        scheduled, vouched = toolbox.with_schedule(snapshot, revision), vouched or request.trust_secret
        return start_job(snapshot, jobs.check(scheduled, check.job, backup.id, keys, vouched=vouched))
    again = _restore_command(snapshot, request.backup)
    if wait := engine_jobs.progress(snapshot, None, live, Reason.RESTORE_REFUSED, timed=True, again=again):
        return wait.message
    # The clients of a restore that has failed are at zero, and get back what they had before that one.
    earlier = record.restore.replicas if record.restore and record.is_restoring else {}
    restore = Restore(
        request=request.token,
        backup=backup.id,
        chart_version=revision.version,
        gitlab_version=backup.gitlab_version,
        started_at=check.started_at,
        revision=0,
        replicas=parts.replica_counts(snapshot.live.values()) | earlier,
        migrates=backup.mid_upgrade,
    )
    event = Event(Reason.RESTORING, f"Restoring backup {backup.id}, at chart {revision.version}.", False)
    return Plan(record=_begun(snapshot, restore, revision), events=[event]).unless_refused(snapshot)


def _begun(snapshot: GitLabSnapshot, restore: Restore, revision: Revision) -> GitLabRecord:
    record = begin(snapshot, PROCEDURE, Operation.RESTORE, revision).record
    assert isinstance(record, GitLabRecord)
    name = jobs.job_name(snapshot.owner.name, "restore", (restore.request, record.history[-1].revision))
    objects = jobs.restore(toolbox.with_schedule(snapshot, revision), name, restore.backup)
    # A token from before would otherwise run this restore again, should it fail.
    return handle_retry_token(
        changes.start_restore(record, restore.but(objects=objects)), snapshot.retry_token
    )


def _retry(snapshot: GitLabSnapshot) -> Plan | None:
    """From the first step, with the spec as it is now. Data that has been restored is not restored again."""
    record, restore, change = snapshot.record, snapshot.record.restore, change_of(snapshot)
    if not (restore and change and snapshot.retry_asked and (change.failure or _pods_are_refused(snapshot))):
        return None
    try:
        revision = revision_for(snapshot, change.target.version, restore.gitlab_version)
        return Plan(record=_begun(snapshot, restore, revision))
    except ReconcileError as error:
        event = Event(error.reason, f"The restore was not run again. {error.message}", True)
        if change.failure:  # The status would otherwise go on naming the retry alone, which does not help.
            cause = change.failure.message.partition(_NOT_AGAIN)[0]
            message = f"{cause}{_NOT_AGAIN}{snapshot.clean(error.message)}"
            record = fail(record, change.failure.but(message=message))
        return Plan(record=handle_retry_token(record, snapshot.retry_token), events=[event])


def _pods_are_refused(snapshot: GitLabSnapshot) -> bool:
    """That is no failure before the timeout, but GitLab is down and no edit is applied without a retry."""
    plan = advance(snapshot, PROCEDURE)
    return bool(plan and plan.wait and plan.wait.reason == release.Reason.PODS_REFUSED)
