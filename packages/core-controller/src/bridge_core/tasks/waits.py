"""What a step of GitLab waits for, other than a migration."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from bridge_core.gates import schedule
from bridge_core.model.snapshot import GitLabSnapshot
from bridge_shared.api import names
from bridge_shared.api.reasons.core import Reason
from bridge_shared.kube.objects import Object, condition_of, is_deleting, labels_of, name_of
from bridge_shared.release.model.plan import Wait
from bridge_shared.release.model.questions import StillCurrent
from bridge_shared.release.model.snapshot import Snapshot
from bridge_shared.release.model.steps import Progress, StepError
from bridge_shared.release.objects import readiness
from bridge_shared.release.objects.manifests import describe, identity, is_workload
from bridge_shared.release.record.model import Change
from bridge_shared.release.tasks import jobs, prune

_NO_SUCH_COMMAND = (126, 127, 128)


@dataclass(frozen=True)
class AwaitSecrets:
    declared: Object

    def plan(self, snapshot: Snapshot, change: Change) -> Progress:
        subject, live = describe(self.declared), snapshot.live.get(identity(self.declared))
        ready = condition_of(live or {}, "Ready")
        if live is None or ready.get("observedGeneration") != live["metadata"]["generation"]:
            return Wait(f"{subject} has not been reconciled (is gitlab-secrets-controller running?)")
        if ready["status"] != "True":
            return Wait(f"{subject} is not ready: {ready['message'].rstrip('.')}")
        return None


@dataclass(frozen=True)
class CheckImages:
    job: Object

    def plan(self, snapshot: Snapshot, change: Change) -> Progress:
        if (live := snapshot.live.get(identity(self.job))) is None:
            jobs.refuse_rerun(change, self.job)
            return jobs.start(snapshot, self.job)
        try:
            return jobs.progress(snapshot, change, live, Reason.IMAGE_CHECK_FAILED, timed=True)
        except StepError as error:
            if error.details.get("exit_code") in _NO_SUCH_COMMAND:
                return None  # An image that has no `true` has been pulled all the same.
            raise


@dataclass(frozen=True)
class AskGatesAgain:
    """The last harmless moment of a hop. If a gate has shut, the next pass drops the hop."""

    def plan(self, snapshot: GitLabSnapshot, change: Change) -> Progress:
        if not schedule.is_harmless(snapshot):
            return None
        now = snapshot.ask(StillCurrent())
        if now is None or schedule.hop_waiting(snapshot.after(now=now)):
            return Wait("Bridge is checking the gates once more", again_in=timedelta(seconds=1))
        return None


@dataclass(frozen=True)
class AwaitOldPodsGone:
    """A Deployment counts as rolled out while its old pods are still terminating, and still at work."""

    objects: Sequence[Object]

    def plan(self, snapshot: Snapshot, change: Change) -> Progress:
        for dropped in filter(is_workload, prune.leftovers(snapshot, self.objects)):
            return Wait(f"{describe(dropped)}, which the new chart no longer has, is still being deleted")
        if snapshot.record.retired:
            return Wait("the old pods of a replaced Deployment are still terminating")
        for deployment in (obj for obj in self.objects if obj["kind"] == "Deployment"):
            if old := _old_pods(snapshot.pods_of(deployment)):
                return Wait(f"pod {name_of(old[0])} of the old version is still terminating", poll=old[0])
        return None


def _old_pods(found: list[Object]) -> list[Object]:
    def revision(pod: Object) -> str | None:
        return labels_of(pod).get("pod-template-hash")

    alive = [pod for pod in found if readiness.outcome(pod) is None and revision(pod)]
    current = {revision(pod) for pod in alive if not is_deleting(pod)}
    return [pod for pod in alive if revision(pod) not in current]


@dataclass(frozen=True)
class AwaitGeoSites:
    """Post-deployment migrations reach every site through the database, and break one that runs old code."""

    role: str

    def plan(self, snapshot: Snapshot, change: Change) -> Progress:
        version, owner = change.target.gitlab_version, snapshot.owner
        if snapshot.resource.metadata.annotations.get(names.GEO_READY, "").removeprefix("v") == version:
            return None
        when = (
            f"every Geo secondary runs GitLab {version}"
            if self.role == "primary"
            else f"the Geo primary has run its post-deployment migrations of GitLab {version}"
        )
        command = (
            f"kubectl annotate gitlabcore {owner.name} -n {owner.namespace} --field-manager=on-call "
            f"--overwrite {names.GEO_READY}={version}"
        )
        message = f"the post-deployment migrations wait. Once {when}, run: {command}"
        return Wait(message, reason=Reason.WAITING_FOR_GEO)
