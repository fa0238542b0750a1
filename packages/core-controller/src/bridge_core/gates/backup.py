"""The gate Backup: whether a backup is recent enough for a hop, and when Bridge takes one."""

from datetime import datetime, timedelta

from bridge_core.backups import jobs, parts
from bridge_core.gates.calendar import Calendar
from bridge_core.model import progress
from bridge_core.model.snapshot import GitLabSnapshot
from bridge_core.objects import images
from bridge_shared.api.durations import parse_duration
from bridge_shared.gitlab_record import Backup
from bridge_shared.release.objects.manifests import describe

_USUAL_LEAD = timedelta(hours=1)
_AGAIN_WITHOUT_WINDOWS = timedelta(hours=6)
# With a shorter maxAge, a backup could grow too old during each Prepare, and no hop would ever get further.
_SHORTEST_IN_PREPARE = timedelta(hours=1)


def in_progress(it: GitLabSnapshot) -> str | None:
    """A backup or a restore that a hop must not start beside. One that has started waits in its steps."""
    run = it.record.backup_run
    if run and run.is_running:
        return f"Bridge is taking backup {run.backup.id}: {run.state or 'its Job is being created'}."
    if it.foreign_job_at_work:
        return f"{describe(it.foreign_job_at_work)} is running backup-utility, and must end first."
    return "A backup has been requested, and Bridge takes it before the upgrade." if it.backup_asked else None


def newest_usable(it: GitLabSnapshot) -> Backup | None:
    """Of the running version. One from before a restore holds other data, unless it was the one restored."""
    current, restore = it.record.current, it.record.restore

    def is_usable(backup: Backup) -> bool:
        running = current and (current.version, images.parse(current.gitlab_version))
        # One that was taken during the restore's checks is from before it too.
        is_later = restore is None or backup.started_at >= (restore.finished_at or restore.started_at)
        in_line = is_later or (restore is not None and backup.id == restore.backup)
        is_running = running == (backup.chart_version, images.parse(backup.gitlab_version))
        return is_running and in_line and not backup.mid_upgrade

    return next(filter(is_usable, it.record.backups), None)


def good_until(it: GitLabSnapshot) -> datetime | None:
    rule, backup = it.spec.upgrade.backup, newest_usable(it)
    if not (rule and backup and backup.finished_at):
        return None
    max_age = parse_duration(rule.max_age)
    return backup.finished_at + (
        max(max_age, _SHORTEST_IN_PREPARE) if progress.hop_of(it.record) else max_age
    )


def is_missing(it: GitLabSnapshot, moment: datetime) -> bool:
    """Whether a hop at that moment would lack the backup that the spec asks for."""
    until = good_until(it)
    return it.spec.upgrade.backup is not None and (until is None or until < moment)


def impossible(it: GitLabSnapshot) -> str | None:
    current = it.record.current
    return (
        jobs.NO_TOOLBOX if it.spec.upgrade.backup and current and not parts.toolbox(current.objects) else None
    )


def next_try(it: GitLabSnapshot) -> datetime | None:
    """After a failure: when Bridge tries again without being asked."""
    run = it.record.backup_run
    if run is None or run.failure is None or run.retried:
        return None
    return Calendar(it.spec.upgrade).next_opening(run.failure.at) or run.failure.at + _AGAIN_WITHOUT_WINDOWS


def start_at(it: GitLabSnapshot, opens: datetime) -> datetime | None:
    """When to take a backup for a hop that the other gates allow at `opens`. None if none is to be taken."""
    rule = it.spec.upgrade.backup
    if rule is None or not is_missing(it, opens) or impossible(it) or in_progress(it):
        return None
    last = next(iter(it.record.backups), None)
    took = last.finished_at - last.started_at if last and last.finished_at else timedelta(0)
    # Half of maxAge at most, so that it is still good well into the window.
    lead = min(max(2 * took, _USUAL_LEAD), parse_duration(rule.max_age) / 2)
    return max(opens - lead, next_try(it) or it.now, it.now)


def why_shut(it: GitLabSnapshot) -> str | None:
    if not progress.hop_of(it.record) and (busy := in_progress(it)):
        return busy
    if not (is_missing(it, it.now) and it.spec.upgrade.backup):
        return None
    lack = f"There is no backup of the running version from the last {it.spec.upgrade.backup.max_age}."
    if (due := next_try(it)) and due > it.now:
        retry = it.retry_command
        when = Calendar(it.spec.upgrade).shown(due)
        return (
            f"{lack} The last try failed. Bridge tries again on {when} at the earliest, or at once if you "
            f"run `{retry}`."
        )
    return f"{lack} {impossible(it) or 'Bridge takes one in time for the upgrade.'}"
