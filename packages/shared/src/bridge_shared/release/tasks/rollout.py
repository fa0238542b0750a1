"""Waiting for the rendered Jobs to succeed and for the workloads to roll out."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from bridge_shared.api.reasons.release import Reason
from bridge_shared.kube.objects import Object, dig, name_of
from bridge_shared.release.model.plan import Delete, Plan, Wait, soonest
from bridge_shared.release.model.snapshot import Snapshot
from bridge_shared.release.model.steps import NeverRanError, Progress, StepError
from bridge_shared.release.objects import readiness
from bridge_shared.release.objects.manifests import describe, identity, is_awaited, is_workload
from bridge_shared.release.record import changes
from bridge_shared.release.record.model import Change
from bridge_shared.release.tasks import jobs

_UNDER_WAY = ("NewReplicaSetCreated", "FoundNewReplicaSet", "ReplicaSetUpdated")


@dataclass(frozen=True)
class AwaitRollout:
    """The rendered Jobs come first: a workload may be waiting for one, as the registry does."""

    objects: Sequence[Object]

    def plan(self, snapshot: Snapshot, change: Change) -> Progress:
        # The Job that has failed comes first, so that a second failure does not displace its account.
        failed = change.failure and change.failure.job
        work = sorted(filter(is_awaited, self.objects), key=lambda it: name_of(it) != failed)
        with jobs.retried_by_hand():
            unfinished = list(filter(None, (_await_job(snapshot, change, it) for it in work)))
        if unfinished:
            return min(unfinished, key=lambda it: isinstance(it, Wait))
        ends = (dig(snapshot.live.get(identity(it)), "status", "completionTime") for it in work)
        since = max([change.since, *(datetime.fromisoformat(end) for end in ends if end)])
        waits = []
        for manifest in filter(is_workload, self.objects):
            if (live := snapshot.live.get(identity(manifest))) is None:
                return Wait(f"{describe(manifest)} does not exist")
            if gap := readiness.rollout_gap(live):
                if isinstance(progress := await_workload(snapshot, live, gap, since), Plan):
                    return progress
                waits.append(progress)
        if (first := min(waits, key=lambda it: it.reason is None, default=None)) is None:
            return None
        others = f" (and {len(waits) - 1} more)" if len(waits) > 1 and not first.reason else ""
        again_in = soonest(*(it.again_in for it in waits))
        return first._replace(message=first.message + others, again_in=again_in)


def _await_job(snapshot: Snapshot, change: Change, manifest: Object) -> Progress:
    key, name = identity(manifest), name_of(manifest)
    entry, live = snapshot.record.applied.get(key), snapshot.live.get(key)
    if entry is None or entry.succeeded:
        return None
    if live is None:
        jobs.refuse_rerun(change, manifest)
        if entry.succeeded is False:
            message = f"{describe(manifest)} failed, and has been deleted."
            raise StepError(Reason.JOB_FAILED, message, job=name)
    else:
        try:
            return jobs.progress(snapshot, change, live, Reason.JOB_FAILED, timed=False)
        except NeverRanError:
            pass
    record = changes.run_again(snapshot.record, [key])  # It did not run to its end.
    was_its_failure = change.failure and change.failure.job == name
    return Plan(record=changes.clear_failure(record) if was_its_failure else record)


def await_workload(snapshot: Snapshot, live: Object, gap: str, since: datetime) -> Plan | Wait:
    if paused := readiness.pause(live):
        raise StepError(Reason.ROLLOUT_PAUSED, paused)
    found = snapshot.pods_of(live)
    if stuck := [pod for pod in readiness.superseded_pods(live, found) if not snapshot.is_going(pod)]:
        return Plan(writes=list(map(Delete, stuck)))
    trouble = jobs.diagnose(snapshot, live)
    if trouble and trouble.refused:
        return jobs.refused(snapshot, gap, trouble, since)
    cause = f": {trouble.text}" if trouble else ""
    if (left := _time_left(snapshot, live, found, since)) == timedelta(0):
        raise StepError(
            Reason.IMAGE_PULL_FAILED if trouble and trouble.image else Reason.ROLLOUT_FAILED,
            f"{gap}, and is out of time{cause}. If the rollout still finishes, Bridge continues by itself. "
            f"If the values are at fault, correct them and run: {snapshot.retry_command}",
        )
    return Wait(f"{gap}{cause}", again_in=left)


def _time_left(snapshot: Snapshot, live: Object, found: list[Object], since: datetime) -> timedelta | None:
    """None while a Deployment's own progress deadline is running."""
    progress = readiness.progress_reason(live)
    if progress == "ProgressDeadlineExceeded":
        # Its own clock also ran while it waited for a Job, and through earlier attempts.
        return jobs.time_left(snapshot, since, timedelta(seconds=live["spec"]["progressDeadlineSeconds"]))
    if progress in _UNDER_WAY:
        return None
    # As for a Deployment, the time runs from the last progress. So one that had finished gets it anew.
    changed = [*map(readiness.last_change, found)] or [snapshot.now if readiness.is_observed(live) else since]
    return jobs.time_left(snapshot, max(since, *changed))
