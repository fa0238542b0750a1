"""What a pass reads for backups and restores, beyond the release's own objects."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from typing import Any

from bridge_core.backups import parts
from bridge_core.model import progress
from bridge_core.model.backup_changes import start_check
from bridge_core.model.secrets import generated_secrets
from bridge_core.model.snapshot import GitLabSnapshot
from bridge_core.observe.summaries import Summary, summaries
from bridge_core.plan.backups.restore_steps import phase_of
from bridge_shared.api import names
from bridge_shared.api.fields.backups import RestorePhase, RestoreRequest, RestoreStatus
from bridge_shared.api.gitlabcore import GitLabCoreStatus
from bridge_shared.api.reasons.release import Operation
from bridge_shared.gitlab_record import Backup, GitLabRecord, Restore, RestoreCheck
from bridge_shared.kube.errors import ApiError
from bridge_shared.kube.objects import JOB, SECRET, Object, annotations_of, name_of
from bridge_shared.release.cluster.reads import pods_of
from bridge_shared.release.objects import readiness
from bridge_shared.runtime.controller import Pass, Watch

# A CronJob's Jobs lack the release's labels, and have those of their pod.
SCHEDULED_JOBS = Watch(JOB, "app=toolbox", "release")

_UNCHECKED = (RestorePhase.CHECKING, RestorePhase.REFUSED)


def _job_selector(snapshot: GitLabSnapshot) -> str | None:
    """Only while something must keep clear of a backup is every Job looked at that is not Bridge's."""
    record, check = snapshot.record, snapshot.record.restore_check
    is_due = record.version is not None and snapshot.selected not in (None, record.version)
    is_moving = record.upgrade or progress.hop_of(record) or record.is_restoring
    is_asked = snapshot.backup_asked or snapshot.stop_asked or snapshot.restarts_due
    if is_due or is_moving or is_asked or (check and not check.refusal):
        return f"!{names.RELEASE_NAME}"
    has_toolbox = record.current and parts.toolbox(record.current.objects)
    return f"{SCHEDULED_JOBS.labels},release={snapshot.owner.name}" if has_toolbox else None


async def with_foreign_jobs(run: Pass[Any], snapshot: GitLabSnapshot) -> GitLabSnapshot:
    selector = _job_selector(snapshot)
    return replace(snapshot, foreign_jobs=await _foreign_jobs(run, selector) if selector else [])


async def _foreign_jobs(run: Pass[Any], selector: str) -> list[Object]:
    """Oldest first. One that only a sidecar keeps from ending is marked with its outcome, as ours are."""
    listed = await run.kube.list(JOB, run.namespace, selector)
    found = [it for it in listed if parts.is_foreign_job(it, run.name)]
    for job in (it for it in found if readiness.outcome(it) is None):
        if (ended := readiness.outcome_beside_sidecar(job, await pods_of(run.kube, job))) is not None:
            mark = {readiness.OUTCOME: "Succeeded" if ended else "Failed"}
            job["metadata"]["annotations"] = annotations_of(job) | mark
    return sorted(found, key=readiness.created_at)


async def with_secret_times(run: Pass[Any], snapshot: GitLabSnapshot) -> GitLabSnapshot:
    """When the data of each Secret that belongs in an export last changed, if all of them can be read."""
    # A Job that has just ended may be the first backup, and the pass that notes it must say all there is.
    if not (snapshot.uses_backups or snapshot.backup_asked or snapshot.foreign_jobs):
        return snapshot
    wanted = generated_secrets(snapshot.record) | {*snapshot.record.guarded.values()}
    found = await summaries(run, ((SECRET, name) for name in wanted))
    if any(isinstance(it, ApiError) for it in found.values()):
        return snapshot
    times = {name: it.written_at for (_, name), it in found.items() if isinstance(it, Summary)}
    return replace(snapshot, secret_times=times)


def recalled(record: GitLabRecord, status: GitLabCoreStatus) -> GitLabRecord:
    """The record, with the backups and the restore that only the status still knows of."""
    known = {it.id for it in record.backups}
    oldest = min((it.started_at for it in record.backups), default=None)
    forgotten = [
        Backup.model_validate(it.to_json())
        for it in status.backups
        if it.id and it.id not in known and it.started_at and (oldest is None or it.started_at > oldest)
    ]
    if forgotten:
        record = record.but(backups=[*forgotten, *record.backups])
    return _with_refusal(_with_restore(record, status.restore), status.restore) if status.restore else record


def _with_restore(record: GitLabRecord, told: RestoreStatus) -> GitLabRecord:
    ours = record.restore
    if told.revision is None or told.started_at is None:
        return record
    if ours and (told.revision, not told.unfinished) <= (ours.revision, ours.finished_at is not None):
        return record
    # The status may speak of a later request, which has not passed its checks and has restored nothing.
    is_later = told.phase in _UNCHECKED
    restore = Restore(
        request="" if is_later else str(told.request),
        backup="" if is_later and not told.unfinished else str(told.backup),
        chart_version=told.chart_version,
        started_at=told.started_at,
        finished_at=None if told.unfinished else told.finished_at or told.started_at,
        revision=told.revision,
        replicas=told.replicas,
    )
    # The record's floor is that of the database which the restore has replaced.
    floor = dict.fromkeys(("schema_version", "schema_gitlab_version", "migrated_version"))
    return record.but(restore=restore, restore_check=None, **({} if told.unfinished else floor))


def _with_refusal(record: GitLabRecord, told: RestoreStatus) -> GitLabRecord:
    """A request that was refused stays so, and one whose checks are forgotten is not taken up again."""
    if told.phase not in _UNCHECKED or not (told.request and told.backup and told.started_at):
        return record
    check, refused = record.restore_check, told.phase == RestorePhase.REFUSED
    is_reopened = refused and check and check.request.token == told.request and not check.refusal
    if told.request in record.restore_requests and not is_reopened:
        return record
    lost = "The release record was lost during the checks. Run `kubectl bridge restore` again."
    check = RestoreCheck(
        request=RestoreRequest(backup=told.backup, uid="", at=datetime.fromisoformat(told.request)),
        started_at=told.started_at,
        job=told.job or "",
        refusal=str(told.message).removesuffix(" Nothing was changed.") if refused else lost,
        ended_at=told.finished_at or told.started_at,
    )
    return start_check(record, check)


def lag_of_restore(record: GitLabRecord, status: GitLabCoreStatus, live: Collection[Object]) -> str | None:
    """An earlier step would start the clients on half a database, or restore it a second time."""
    restore, change = record.restore, record.change
    if not (restore and restore.objects and change and change.operation == Operation.RESTORE):
        return None
    told = (
        status.restore if status.restore and status.restore.revision == restore.revision else RestoreStatus()
    )
    job = name_of(restore.objects[-1])
    exists = any((it["kind"], name_of(it)) == ("Job", job) for it in live)
    has_run = told.job == job or told.phase == RestorePhase.STARTING
    if phase_of(change) == RestorePhase.STOPPING:
        is_behind = exists or has_run or told.phase == RestorePhase.RESTORING
    else:
        is_behind = has_run and not (exists or restore.job or restore.restored)
    return f"the restore of backup {restore.backup} has come further" if is_behind else None
