"""Where a change of GitLab differs from that of any other chart."""

from collections.abc import Sequence

from bridge_core.gates.schedule import edit_waiting
from bridge_core.model import progress
from bridge_core.model.snapshot import GateShutError, GitLabSnapshot
from bridge_core.objects import components, images, stopping
from bridge_core.objects.jobs import is_own_migration
from bridge_core.plan import loss_guard, refusals, steps
from bridge_core.plan.backups.restore_steps import restore_steps
from bridge_shared.api.gitlabcore import UpgradeStep
from bridge_shared.api.reasons.core import Reason
from bridge_shared.api.reasons.release import Operation
from bridge_shared.kube.objects import Object, name_of
from bridge_shared.release.model.plan import Wait
from bridge_shared.release.model.steps import Step
from bridge_shared.release.objects.ownership import must_finish
from bridge_shared.release.plan.procedure import Procedure
from bridge_shared.release.record.model import Change, Record, Revision


class GitLabProcedure(Procedure):
    def operation(self, snapshot: GitLabSnapshot, target: Revision) -> Operation:
        """Whatever changes GitLab's version is a hop, even if the chart's stays."""
        record, live, operation = snapshot.record, snapshot.live, super().operation(snapshot, target)
        refusals.refuse_version(record, live, target, snapshot.spec.upgrade.final_minors)
        refusals.refuse_early(record, live, target, installed=snapshot.is_installed)
        refusals.refuse_abandoning(live, target)
        if operation != Operation.UPGRADE and not _changes_gitlab(snapshot, target):
            return operation
        running = record.current if snapshot.is_installed else None
        refusals.refuse_losses(running.objects if running else [], target)
        under_way = record.upgrade or progress.hop_of(record)
        if operation == Operation.UPDATE and not under_way and (waiting := edit_waiting(snapshot, target)):
            raise GateShutError(waiting)
        return Operation.UPGRADE

    def notice(self, snapshot: GitLabSnapshot) -> Record:
        return loss_guard.with_secrets_seen(snapshot)

    def check(self, snapshot: GitLabSnapshot) -> None:
        loss_guard.check(snapshot)
        if error := snapshot.choice.halt or snapshot.missing:
            raise error
        if (newest := snapshot.record.newest) and not snapshot.record.is_restoring:
            asked = snapshot.record, snapshot.live, newest
            snapshot.memo(lambda it: refusals.refuse_older(*it), asked, ("older", *map(id, asked)))

    def can_retry(self, snapshot: GitLabSnapshot) -> bool:
        """A migration that has not ended cannot be run again. The token then only takes up the spec."""
        return not any(map(must_finish, filter(is_own_migration, snapshot.live.values())))

    def can_roll_back(self, snapshot: GitLabSnapshot) -> bool:
        """A hop migrates even if GitLab's version stays, and older code cannot run on a newer schema."""
        return snapshot.record.upgrade is None

    def steps_done(self, record: Record, target: Revision) -> list[str]:
        hop = progress.hop_of(record)
        if hop is None or hop.target.version != target.version:
            return []
        if images.versions_in(hop.target) != images.versions_in(target):
            return []
        # A Job that differs may have other work to do, as when the edit adds ClickHouse.
        same_job = components.migrations_job(hop.target.objects) == components.migrations_job(target.objects)
        migrations = [UpgradeStep.PRE_MIGRATIONS] * same_job + [UpgradeStep.POST_MIGRATIONS]
        return [str(step) for step in migrations if progress.has_done(hop, step)]

    def rollout_steps(
        self, snapshot: GitLabSnapshot, change: Change, objects: Sequence[Object]
    ) -> list[Step]:
        if change.operation == Operation.UPGRADE:
            return steps.hop(snapshot, change, objects)
        if change.operation == Operation.RESTORE and snapshot.record.restore:
            return restore_steps(snapshot.record.restore, change, objects)
        return steps.all_at_once(snapshot.record, change, objects)

    def persistent_objects(self, objects: Sequence[Object]) -> Sequence[Object]:
        return [obj for obj in objects if not components.is_database_job(obj)]

    def checks(self, snapshot: GitLabSnapshot) -> Sequence[Object]:
        """The preflight's Job, and those of backups and restores that are at work or have a log to read."""
        run, check, restore = (
            snapshot.record.backup_run,
            snapshot.record.restore_check,
            snapshot.record.restore,
        )
        names = (
            run.job if run and not run.backup.finished_at else None,
            check.job if check else None,  # The names of its ConfigMaps start with it.
            restore.job if restore and restore.warning else None,
        )
        starts = tuple(filter(None, names))
        own = [it for it in snapshot.live.values() if name_of(it).startswith(starts)] if starts else []
        return [snapshot.choice.check, *own] if snapshot.choice.check else own

    def essential(self, workloads: Sequence[Object]) -> list[Object]:
        return list(filter(components.is_webservice, workloads))

    def is_left_alone(self, live: Object, manifest: Object) -> bool:
        """A repair must not put older code in the place of what runs, or start what is stopped."""
        return refusals.is_newer(live, manifest) or stopping.is_switched_off(live)

    def progress_reason(self, change: Change, wait: Wait | None) -> str:
        if change.operation == Operation.RESTORE:
            return Reason.RESTORING
        is_hop = change.operation == Operation.UPGRADE
        return progress.reason(change, wait) if is_hop else super().progress_reason(change, wait)


PROCEDURE = GitLabProcedure()


def _changes_gitlab(snapshot: GitLabSnapshot, target: Revision) -> bool:
    record, wanted, hop = snapshot.record, images.versions_in(target), progress.hop_of(snapshot.record)
    differs = record.current is not None and images.versions_in(record.current).differs_from(wanted)
    if differs or snapshot.is_installed:
        return differs
    # The pods of an earlier resource may still be at work, so its unfinished hop stays one.
    if hop and images.versions_in(hop.target) == wanted:
        return True
    # After an adoption or a recovery, only the Deployments say what runs.
    running = list(filter(components.is_rails, snapshot.live.values()))
    others = set(filter(None, map(images.gitlab_version, running))) - wanted.rails
    return any(map(components.skips_schema_check, running)) or (record.version is not None and bool(others))
