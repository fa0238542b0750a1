"""What a step waits for, or does, around a backup or a restore."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from bridge_core.backups import jobs as backup_jobs
from bridge_core.backups import parts
from bridge_core.model import backup_changes as changes
from bridge_core.model.snapshot import GitLabSnapshot
from bridge_core.objects import components
from bridge_core.objects.jobs import main_container
from bridge_shared.api.reasons import release
from bridge_shared.api.reasons.core import Reason
from bridge_shared.kube.objects import POD, Object, dig, labels_of, name_of
from bridge_shared.release.model.plan import Create, Delete, Patch, Plan, Wait
from bridge_shared.release.model.questions import List, Log
from bridge_shared.release.model.steps import NeverRanError, Progress, StepError
from bridge_shared.release.objects import readiness
from bridge_shared.release.objects.manifests import describe, identity
from bridge_shared.release.record.model import Change
from bridge_shared.release.tasks import jobs, refusals

LOOK_AGAIN = timedelta(seconds=15)  # No watch tells of a time limit, or of a Job with other labels.

_SCHEMA_ERRORS = re.compile(r"errors in restoring the schema|^(psql:.*)?ERROR:", re.MULTILINE)


def start_job(snapshot: GitLabSnapshot, objects: Sequence[Object]) -> Plan:
    """Create the Job, which comes last, and before it whichever of the others does not exist."""
    *needed, job = objects
    snapshot.need_objects(needed)
    for obj in (it for it in needed if snapshot.find(it) is None):
        with refusals.explained(snapshot, release.Reason.APPLY_FAILED, obj):
            return Plan(writes=[Create(snapshot.owner.stamp(obj))]).unless_refused(snapshot)
    return jobs.start(snapshot, job)


@dataclass(frozen=True)
class AwaitNoBackup:
    """A dump's locks stall a migration, and a restart of Gitaly fails the dump of the repositories."""

    def plan(self, snapshot: GitLabSnapshot, change: Change) -> Progress:
        if snapshot.assumes_open_gates:
            return None
        if job := snapshot.foreign_job_at_work:
            message = f"{describe(job)} is running backup-utility, and must end first"
            return Wait(message, name_of(job), reason=Reason.WAITING_FOR_BACKUP, again_in=LOOK_AGAIN)
        progress = _await_own(snapshot)
        return progress._replace(reason=Reason.WAITING_FOR_BACKUP) if isinstance(progress, Wait) else progress


def _await_own(snapshot: GitLabSnapshot) -> Progress:
    """Bridge's own Jobs, one that is yet to be made, and the pod of one that has been deleted."""
    if progress := jobs.await_jobs(snapshot, list(filter(backup_jobs.is_own, snapshot.live.values()))):
        return progress
    if (run := snapshot.record.backup_run) and run.is_running:
        return Wait(f"backup {run.backup.id} must end first", again_in=LOOK_AGAIN)
    found = snapshot.ask(List(POD, snapshot.owner.selector))
    return jobs.await_pods(list(filter(backup_jobs.is_own_pod, found)))


@dataclass(frozen=True)
class AwaitClientsGone:
    """It goes by what is live, since an autoscaler or a lost record can keep an apply from stopping one."""

    def plan(self, snapshot: GitLabSnapshot, change: Change) -> Progress:
        clients = list(filter(parts.is_client, snapshot.live.values()))
        if running := [it for it in clients if dig(it, "spec", "replicas") and not snapshot.is_going(it)]:
            stop = {"spec": {"replicas": 0}}
            return Plan(writes=[Patch(it, stop, f"{snapshot.manager}-restore") for it in running])
        if snapshot.record.restore and snapshot.record.restore.job:
            return None  # A wait could hold nothing back now, and would hide that Job's failure.
        for client in clients:
            found = (it for it in snapshot.pods_of(client) if "pod-template-hash" in labels_of(it))
            if pod := next((it for it in found if readiness.outcome(it) is None), None):
                return Wait(f"pod {name_of(pod)} is still stopping", poll=pod)
            if (
                not (readiness.is_observed(client) or snapshot.is_going(client))
                or readiness.counts(client).present
            ):
                return Wait(f"{describe(client)} is still stopping")
        return None


@dataclass(frozen=True)
class RemoveOtherVersions:
    """What is left of another version would count as a sign of the database's, and raise the floor."""

    objects: Sequence[Object]

    def plan(self, snapshot: GitLabSnapshot, change: Change) -> Progress:
        wanted = set(map(identity, self.objects))
        kinds = components.is_migration, components.is_rails, components.is_gitaly
        others = [
            it for key, it in snapshot.live.items() if key not in wanted and any(one(it) for one in kinds)
        ]
        if writes := [Delete(it) for it in others if not snapshot.is_going(it)]:
            return Plan(writes=writes)
        if others:
            return Wait(f"{describe(others[0])} is still being deleted")
        return (
            Wait("the pods of a replaced Deployment are still terminating")
            if snapshot.record.retired
            else None
        )


@dataclass(frozen=True)
class RestoreData:
    """Its Job runs once. Only a person's retry, which begins a new change, makes another."""

    def plan(self, snapshot: GitLabSnapshot, change: Change) -> Progress:
        record, restore = snapshot.record, snapshot.record.restore
        if restore is None or restore.restored:
            return None
        name = name_of(restore.objects[-1])
        with jobs.retried_by_hand():
            if (live := snapshot.job(name)) is None:
                if restore.job is None:
                    return AwaitNoBackup().plan(snapshot, change) or start_job(snapshot, restore.objects)
                jobs.refuse_rerun(change, restore.objects[-1])
                raise StepError(Reason.RESTORE_FAILED, f"Job {name} was deleted before it ended.", job=name)
            if restore.job is None:
                return Plan(record=changes.edit_restore(record, job=name))
            try:
                if wait := jobs.progress(snapshot, change, live, Reason.RESTORE_FAILED, timed=False):
                    return wait
            except NeverRanError:
                raise StepError(Reason.RESTORE_FAILED, f"Job {name} ended before it ran.", job=name) from None
        return Plan(record=changes.data_restored(record, change.target, _warning(snapshot, live)))


def _warning(snapshot: GitLabSnapshot, job: Object) -> str | None:
    """GitLab takes an SQL error in a restore for no more than a warning."""
    logs = (snapshot.ask(Log(name_of(pod), main_container(job)["name"])) for pod in snapshot.pods_of(job))
    if any(_SCHEMA_ERRORS.search(log or "") for log in logs):
        return f"The log of {describe(job)} shows SQL errors. Read it before you trust the data."
    return None
