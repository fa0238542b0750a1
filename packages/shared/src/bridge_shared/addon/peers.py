"""The resources that an add-on builds on. Only its first apply waits for them to be available."""

from typing import Any, TypeVar

from bridge_shared.api.base import Model
from bridge_shared.api.gitlabcore import GitLabCoreStatus
from bridge_shared.api.meta import Peer, Status
from bridge_shared.api.reasons import release as releases
from bridge_shared.api.reasons.addons import ConditionType, Reason
from bridge_shared.errors import ReconcileError, TransientError
from bridge_shared.kube.objects import GITLAB_CORE, Kind
from bridge_shared.release.model.snapshot import Snapshot
from bridge_shared.runtime.controller import Pass

S = TypeVar("S", bound=Status)


class Facts(Model):
    """What a peer has published. Each revision keeps those that it was rendered from."""

    name: str


class GitLab(Facts):
    version: str
    internal_url: str
    click_house_enabled: bool


class UnavailableError(TransientError):
    """A peer exists, and cannot be relied on just now."""


F = TypeVar("F", bound=Facts)


class PeerGate:
    """Lets a pass go on with remembered facts, and says so in `ReferencesReady`."""

    def __init__(self, run: Pass[Any], snapshot: Snapshot) -> None:
        self.run = run
        self._latest = snapshot.latest
        self.waits: list[ReconcileError] = []

    def admit(self, key: str, model: type[F], name: str, seen: F | ReconcileError) -> F:
        """The peer's facts. Raises if there are none to go on with."""
        if not isinstance(seen, ReconcileError):
            return seen
        self.waits.append(seen)
        remembered = self._latest.facts.get(key) if self._latest else None
        if isinstance(seen, UnavailableError) and remembered and remembered["name"] == name:
            return model.model_validate(remembered)
        raise seen

    def shut(self, error: ReconcileError) -> ReconcileError:
        """Note why an available peer will not do. Returns the error, for the caller to raise."""
        self.waits.append(error)
        return error

    def report(self) -> None:
        report = self.run.report
        if self.waits:
            wait = self.waits[-1]
            report.condition(ConditionType.REFERENCES_READY, False, wait.reason, wait.message)
        else:
            message = "The resources that this one refers to are available."
            report.condition(ConditionType.REFERENCES_READY, True, Reason.REFERENCES_READY, message)


async def read(run: Pass[Any], kind: Kind, name: str, model: type[Peer[S]]) -> S | None:
    served = kind in run.kube.discovery.endpoints
    body = await run.kube.get(kind, run.namespace, name) if served else None
    return model.model_validate(body).status if body else None


def absence(run: Pass[Any], kind: Kind, name: str, field: str) -> str:
    if kind not in run.kube.discovery.endpoints:
        return f"The cluster does not serve {kind.kind}. Install its controller, then create {name}."
    return f"{kind.kind} {name} does not exist. Create it, or correct {field}."


def is_available(status: Status) -> bool:
    condition = status.condition(releases.ConditionType.AVAILABLE)
    return condition is not None and condition.status == "True"


async def gitlab(run: Pass[Any], name: str) -> GitLab | ReconcileError:
    status = await read(run, GITLAB_CORE, name, Peer[GitLabCoreStatus])
    if status is None:
        return TransientError(Reason.GITLAB_NOT_FOUND, absence(run, GITLAB_CORE, name, "spec.gitlabRef"))
    if not is_available(status):
        message = (
            f"GitLabCore {name} is not available. To see why, run `kubectl bridge status {name} -n "
            f"{run.namespace}`."
        )
        return UnavailableError(Reason.GITLAB_NOT_READY, message)
    if not status.gitlab_version or not status.internal_url:
        message = (
            f"GitLabCore {name} does not report a GitLab version yet. It will once its install has finished."
        )
        return UnavailableError(Reason.GITLAB_VERSION_PENDING, message)
    return GitLab(
        name=name,
        version=status.gitlab_version.removeprefix("v"),
        internal_url=status.internal_url,
        click_house_enabled=bool(status.click_house_enabled),
    )
