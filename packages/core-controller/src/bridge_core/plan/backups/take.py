"""Taking a backup, and noting how it ends. None of it holds up the release."""

from bridge_core.backups import contents, jobs
from bridge_core.gates import schedule
from bridge_core.model import backup_changes as changes
from bridge_core.model import progress
from bridge_core.model.snapshot import GitLabSnapshot, Waiting
from bridge_core.plan.backups import toolbox
from bridge_core.tasks.backups import start_job
from bridge_shared.api.reasons import release
from bridge_shared.api.reasons.core import Reason
from bridge_shared.errors import FinalError, TransientError
from bridge_shared.gitlab_record import Backup, BackupRun
from bridge_shared.kube.objects import Object
from bridge_shared.release.model.plan import Delete, Plan, noting
from bridge_shared.release.model.steps import StepError
from bridge_shared.release.objects import readiness
from bridge_shared.release.objects.manifests import describe
from bridge_shared.release.record.model import Failure
from bridge_shared.release.tasks import jobs as engine_jobs
from bridge_shared.release.tasks.refusals import api_errors_as_transient
from bridge_shared.runtime.report import Event


def follow_backup(snapshot: GitLabSnapshot) -> Plan | None:
    """It comes before the choice of version, so that the gate sees a backup in the pass in which it ends."""
    record, run = snapshot.record, snapshot.record.backup_run
    if run and run.failure and not run.retried and snapshot.retry_asked:
        return Plan(record=changes.retry_backup(record, run))
    return _follow(snapshot, run) if run and run.is_running else None


def take_if_due(snapshot: GitLabSnapshot, waiting: Waiting | None) -> Plan | None:
    """Put a backup in the record before its Job is made."""
    current, asked = snapshot.record.current, snapshot.backup_asked
    is_due = waiting and waiting.backup_at and waiting.backup_at <= snapshot.now
    run = snapshot.record.backup_run
    if run and run.is_running:
        return _follow(snapshot, run)
    just_tried = run and run.backup.started_at == snapshot.now
    if not ((asked or is_due) and current) or just_tried or obstacle(snapshot):
        return None
    spec, own = snapshot.spec, snapshot.own_values
    backup = Backup(
        id=contents.new_id(snapshot.now, current.gitlab_version, contents.edition(spec, own)),
        chart_version=current.version,
        gitlab_version=current.gitlab_version,
        started_at=snapshot.now,
        leaves_out=contents.left_out(spec, own, current),
        keys=contents.keys_digest(toolbox.rails_secret(snapshot, current)),
    )
    job = jobs.job_name(snapshot.owner.name, "backup", snapshot.now.isoformat())
    request = snapshot.backup_token if asked else None
    started = changes.start_backup(snapshot.record, BackupRun(backup=backup, job=job, request=request))
    return Plan(record=started)


def obstacle(snapshot: GitLabSnapshot) -> str | None:
    """What a backup must wait for."""
    record, change = snapshot.record, snapshot.record.change
    if record.is_restoring:
        return "the restore must succeed first"
    if snapshot.stop_has_begun:
        return "GitLab must be started first"
    if not snapshot.is_installed:
        return "the install must succeed first"
    if (change and not change.failure) or not schedule.is_harmless(snapshot):
        return f"the {'upgrade' if progress.hop_of(record) else 'change'} that is under way must end first"
    if record.backup_run and record.backup_run.is_running:
        return f"backup {record.backup_run.backup.id} must end first"
    return f"{describe(job)} must end first" if (job := snapshot.foreign_job_at_work) else None


def _follow(snapshot: GitLabSnapshot, run: BackupRun) -> Plan | None:
    record, live = snapshot.record, snapshot.job(run.job)
    try:
        with api_errors_as_transient():
            return _watch(snapshot, run, live) if live else _create(snapshot, run)
    except TransientError as error:
        return noting(snapshot, changes.edit_run(record, state=snapshot.clean(error.message)))
    except (StepError, FinalError) as error:
        details = error.details if isinstance(error, StepError) else {"message": error.message}
        details = details | {"reason": Reason.BACKUP_FAILED, "message": snapshot.clean(details["message"])}
        failed = changes.edit_run(record, failure=Failure(**details, at=snapshot.now), state=None)
        # Left there, a Job that has not started could yet do so in the middle of a hop.
        return Plan(record=failed, writes=[Delete(live)] if live and readiness.outcome(live) is None else [])


def _create(snapshot: GitLabSnapshot, run: BackupRun) -> Plan | None:
    current, backup = snapshot.record.current, run.backup
    if run.created:
        raise StepError(Reason.BACKUP_FAILED, f"Job {run.job} was deleted before it ended.")
    if current is None or current.version != backup.chart_version or snapshot.record.is_restoring:
        raise StepError(
            Reason.BACKUP_FAILED, "The release changed before Bridge could create the backup Job."
        )
    if backup.keys is None:
        raise StepError(Reason.BACKUP_FAILED, "The Rails Secret is missing. Restore it.")
    scheduled = toolbox.with_schedule(snapshot, current)
    objects = jobs.backup(scheduled, current.objects, run.job, backup.id, backup.keys)
    if skipped := [it for it in jobs.skipped_parts(scheduled) if it not in backup.leaves_out]:
        backup = backup.but(leaves_out=skipped + backup.leaves_out)
        return Plan(record=changes.edit_run(snapshot.record, backup=backup))
    return start_job(snapshot, objects)


def _watch(snapshot: GitLabSnapshot, run: BackupRun, job: Object) -> Plan | None:
    """A backup may take any time once it has started, and only the release's timeout to start."""
    unstarted = readiness.outcome(job) is None and not any(map(readiness.has_started, snapshot.pods_of(job)))
    try:
        wait = engine_jobs.progress(snapshot, None, job, Reason.BACKUP_FAILED, timed=unstarted)
    except StepError as error:
        if not (unstarted and engine_jobs.time_left(snapshot, readiness.created_at(job))):
            raise
        return noting(snapshot, changes.edit_run(snapshot.record, created=True, state=str(error).rstrip(".")))
    if wait and wait.reason == release.Reason.PODS_REFUSED and snapshot.retry_asked:
        # Only a new Job has the values that the retry brings, and the same token then starts one.
        raise StepError(Reason.BACKUP_FAILED, f"Job {run.job} was given up, because its pods were refused.")
    if wait:
        return noting(snapshot, changes.edit_run(snapshot.record, created=True, state=wait.message))
    ended = max(readiness.ended_at(job) or snapshot.now, run.backup.started_at)
    event = Event(Reason.BACKUP_SUCCEEDED, f"Backup {run.backup.id} has been taken.", False)
    return Plan(record=changes.finish_backup(snapshot.record, run, ended), events=[event])
