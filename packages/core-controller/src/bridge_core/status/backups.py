"""The status of backups, of the secrets export that they depend on, and of a restore."""

from datetime import datetime

from bridge_core.model.snapshot import GitLabSnapshot
from bridge_core.plan.backups import restore as restoring
from bridge_core.plan.backups import take
from bridge_core.plan.backups.restore_steps import phase_of
from bridge_shared.api import names
from bridge_shared.api.fields.backups import (
    BackupEntry,
    BackupPhase,
    BackupStatus,
    RestorePhase,
    RestoreStatus,
)
from bridge_shared.api.reasons import release
from bridge_shared.api.reasons.core import ConditionType, Reason
from bridge_shared.gitlab_record import Backup, Restore
from bridge_shared.release.model.plan import Plan
from bridge_shared.release.status import sentence
from bridge_shared.runtime.report import Report, timestamp


def add_backups(report: Report, snapshot: GitLabSnapshot) -> None:
    record = snapshot.record
    report.set(backups=list(map(_entry, record.backups)))
    if status := _backup_status(snapshot):
        report.set(backup=status)
    if not snapshot.uses_backups:
        report.drop(ConditionType.BACKED_UP, ConditionType.SECRETS_EXPORTED)
        return
    _backed_up(report, snapshot)
    if snapshot.secret_times is not None:
        report.warning(
            ConditionType.SECRETS_EXPORTED, *_export_gap(snapshot, snapshot.secret_times), status=False
        )


def _entry(backup: Backup) -> BackupEntry:
    return BackupEntry(**backup.model_dump(include=set(BackupEntry.model_fields), exclude_defaults=True))


def _backup_status(snapshot: GitLabSnapshot) -> BackupStatus | None:
    if snapshot.backup_asked:
        message = sentence("The backup waits", take.obstacle(snapshot) or "it is about to start")
        return BackupStatus(request=snapshot.backup_token, phase=BackupPhase.PENDING, message=message)
    if (run := snapshot.record.backup_run) is None:
        return None
    if run.failure:
        phase, message = BackupPhase.FAILED, run.failure.message
    elif run.is_running:
        phase, message = BackupPhase.RUNNING, f"{(run.state or 'Its Job is being created').rstrip('.')}."
    else:
        phase, message = BackupPhase.SUCCEEDED, f"The backup has been taken.{_leaves_out(run.backup)}"
    job = run.job if run.created or (run.failure and run.failure.job) else None
    return BackupStatus(request=run.request, phase=phase, id=run.backup.id, job=job, message=message)


def _leaves_out(backup: Backup) -> str:
    return f" It leaves out: {', '.join(backup.leaves_out)}." if backup.leaves_out else ""


def _backed_up(report: Report, snapshot: GitLabSnapshot) -> None:
    record, run = snapshot.record, snapshot.record.backup_run
    last, own = next(iter(record.backups), None), run.failure if run else None
    failure = max(filter(None, [own, record.scheduled_failure]), key=lambda it: it.at, default=None)
    if failure and not (last and last.finished_at and last.finished_at >= failure.at):
        again = snapshot.owner.command("retry" if failure is own else "backup")
        message = (
            f"The backup failed at {timestamp(failure.at)}. {failure.message} To try again, run: {again}"
        )
        report.condition(ConditionType.BACKED_UP, False, Reason.BACKUP_FAILED, message, announce=True)
    elif last:
        message = f"The last backup is {last.id}.{_leaves_out(last)}"
        report.condition(ConditionType.BACKED_UP, True, Reason.BACKUP_SUCCEEDED, message)
    else:
        message = f"No backup is known. To take one, run: {snapshot.owner.command('backup')}"
        report.condition(ConditionType.BACKED_UP, False, Reason.NO_BACKUP, message)


def _export_gap(snapshot: GitLabSnapshot, changed: dict[str, datetime]) -> tuple[Reason, str | None]:
    command = f"{snapshot.owner.command('secrets export')} -r PUBLIC_KEY -o FILE"
    if (exported := snapshot.secrets_exported) is None:
        message = (
            f"No secrets export is known, and a backup is useless without the Rails Secret. Run: {command}"
        )
        return Reason.NO_SECRETS_EXPORT, message
    newer = ", ".join(sorted(name for name, at in changed.items() if at > exported))
    message = f"These Secrets have changed since the export of {timestamp(exported)}: {newer}. Run: {command}"
    return Reason.SECRETS_EXPORT_OUTDATED, message if newer else None


def add_restore(report: Report, snapshot: GitLabSnapshot, plan: Plan) -> None:
    record, restore, check = snapshot.record, snapshot.record.restore, snapshot.record.restore_check
    status = _of_restore(snapshot, plan, restore) if restore else RestoreStatus()
    kept = status.model_dump(include={"revision", "unfinished", "replicas"})
    if check:
        waits = sentence("The backup is being checked", check.state or "starting")
        status = RestoreStatus(
            request=check.request.token,
            backup=check.request.backup,
            phase=RestorePhase.REFUSED if check.refusal else RestorePhase.CHECKING,
            message=f"{check.refusal} Nothing was changed." if check.refusal else waits,
            job=check.job if snapshot.job(check.job) else None,
            started_at=check.started_at,
            finished_at=check.ended_at,
            **kept,
        )
    elif names.RESTORE in snapshot.resource.metadata.annotations and not (
        snapshot.restore_request or restore
    ):
        message = (
            f"The annotation {names.RESTORE} is not a valid request. Run: "
            f"{snapshot.owner.command('restore')} --backup ID"
        )
        status = RestoreStatus(phase=RestorePhase.REFUSED, message=message)
    if status.phase:
        report.set(restore=status)
    if restore and record.is_restoring:
        _conditions(report, snapshot, _of_restore(snapshot, plan, restore))
    elif restore and snapshot.is_installed and record.history[-1].revision == restore.revision:
        message = f"Chart {record.version} is running on restored data."
        report.condition(release.ConditionType.RELEASED, True, Reason.RESTORE_SUCCEEDED, message)
        report.ready(Reason.RESTORE_SUCCEEDED, message)


def _of_restore(snapshot: GitLabSnapshot, plan: Plan, restore: Restore) -> RestoreStatus:
    change, job = restoring.change_of(snapshot), None
    if restore.finished_at:
        phase, message = (
            RestorePhase.SUCCEEDED,
            f"Backup {restore.backup} has been restored. {restore.warning or ''}",
        )
        job = restore.job if restore.warning else None
    elif change is None:
        phase, message = (
            RestorePhase.FAILED,
            snapshot.choice.refusal.message if snapshot.choice.refusal else "",
        )
    elif change.failure:
        state = "The data is restored." if restore.restored else "The database's clients stay stopped."
        state = (
            "Nothing has been stopped."
            if phase_of(change) == RestorePhase.STOPPING and change.step != "Stop"
            else state
        )
        advice = f"Restore another backup, or fix the cause and run: {snapshot.owner.command('retry')}"
        phase, message, job = (
            RestorePhase.FAILED,
            f"{change.failure.message} {state} {advice}",
            change.failure.job,
        )
    else:
        waits = plan.error.message if plan.error else plan.wait.message if plan.wait else "starting"
        phase, message = phase_of(change), sentence(f"Restore of backup {restore.backup}", waits)
        job = plan.wait.job if plan.wait else None
    return RestoreStatus(
        request=restore.request,
        backup=restore.backup,
        chart_version=restore.chart_version,
        phase=phase,
        message=snapshot.clean(message.strip()),
        job=job,
        started_at=restore.started_at,
        finished_at=restore.finished_at,
        revision=restore.revision,
        unfinished=None if restore.finished_at else True,
        replicas=restore.replicas,
    )


def _conditions(report: Report, snapshot: GitLabSnapshot, status: RestoreStatus) -> None:
    failed, message = status.phase == RestorePhase.FAILED, str(status.message)
    reason = Reason.RESTORE_FAILED if failed else Reason.RESTORING
    report.condition(ConditionType.PROGRESSING, not failed, reason, message)
    # The usual advice for workloads at zero is to scale them up, which would spoil the restore.
    if report.status_of(release.ConditionType.AVAILABLE) is False:
        report.condition(release.ConditionType.AVAILABLE, False, reason, message)
    if not report.is_stalled:
        report.set(phase=release.Phase.RESTORING)
    restore, change = snapshot.record.restore, snapshot.record.change
    if restore and restore.restored and change:
        report.set(gitlab_version=change.target.gitlab_version)
