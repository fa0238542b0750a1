"""All that a planner knows: one release as a pass has seen it, and what the pass has done so far."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Self, TypeVar

from bridge_shared.api.names import RETRY
from bridge_shared.api.release import ReleaseSpec
from bridge_shared.errors import ReconcileError
from bridge_shared.kube.discovery import Discovery
from bridge_shared.kube.objects import POD, Kind, Object, dig, is_deleting, name_of, selector
from bridge_shared.release.model.inputs import Wanted
from bridge_shared.release.model.questions import Get, List, Question, UnansweredError
from bridge_shared.release.objects.manifests import digest, identity
from bridge_shared.release.objects.ownership import Owner
from bridge_shared.release.record import rotations
from bridge_shared.release.record.model import Record, Revision
from bridge_shared.release.record.secret import record_name
from bridge_shared.runtime.report import cleaned

T = TypeVar("T")
_U = TypeVar("_U")


@dataclass(frozen=True)
class Outcome:
    """What has become of the writes of this pass, beyond what the live objects show."""

    deleted: Mapping[str, str] = field(default_factory=dict)  # From UID to identity.
    errors: Mapping[Hashable, Exception] = field(default_factory=dict)  # By write.
    finished: bool = False  # Whether a change has come to its end.


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    resource: Any  # A GitLabCore, a Siphon or an Orbit.
    record: Record
    live: Mapping[str, Object]  # The release's objects, by identity.
    discovery: Discovery
    now: datetime
    policy: ReleaseSpec = field(default_factory=ReleaseSpec)
    wanted: Wanted | ReconcileError | None = None  # Given an error, the pass goes on from the record.
    missing: ReconcileError | None = None  # Names the referenced Secrets and ConfigMaps that are absent.
    secret: Object | None = None  # The one that holds the record.
    saved: Record | None = None  # The record as it is in that Secret.
    process: str = ""
    manager: str = ""  # Our field manager.
    listed_kinds: frozenset[Kind] = frozenset()
    hidden: frozenset[str] = frozenset()  # Strings that no message may quote.
    reads_secrets: bool = False  # Whether it may, to take their values out of a log.
    answers: Mapping[Question[Any], Any] = field(default_factory=dict)
    outcome: Outcome = field(default_factory=Outcome)
    _memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def after(self, **changes: Any) -> Self:
        """A later snapshot of the same pass."""
        later = replace(self, **changes)
        object.__setattr__(later, "_memo", self._memo)
        return later

    def release_fields(self) -> dict[str, Any]:
        """The fields that the snapshot of every kind has."""
        return {it.name: getattr(self, it.name) for it in fields(Snapshot) if it.init}

    def memo(self, work: Callable[[T], _U], subject: T, key: Hashable = None) -> _U:
        """`work(subject)`, done once in a pass. A pass plans many times, and a chart's objects are large."""
        key = key or (work, id(subject))
        if key not in self._memo:
            self._memo[key] = (work(subject), subject)  # Holding the subject keeps its id from being reused.
        result: _U = self._memo[key][0]
        return result

    def need(self, questions: Iterable[Question[Any]]) -> None:
        """End this round of planning, unless all of these have been answered."""
        if unanswered := [it for it in dict.fromkeys(questions) if it not in self.answers]:
            raise UnansweredError(*unanswered)

    def ask(self, question: Question[T]) -> T:
        """The answer. If getting it failed, that error is raised."""
        self.need([question])
        answer: T | Exception = self.answers[question]
        if isinstance(answer, Exception):
            raise answer
        return answer

    def find(self, manifest: Object) -> Object | None:
        """The live object of this name, whoever it belongs to."""
        return self.live.get(identity(manifest)) or self.ask(Get(Kind.of(manifest), name_of(manifest)))

    def need_objects(self, manifests: Iterable[Object]) -> None:
        """So that `find` has them all after one round."""
        self.need(Get(Kind.of(it), name_of(it)) for it in manifests if identity(it) not in self.live)

    def pods_of(self, obj: Object) -> list[Object]:
        labels = dig(obj, "spec", "selector", "matchLabels")
        return [obj] if obj["kind"] == "Pod" else self.ask(List(POD, selector(labels))) if labels else []

    def is_going(self, obj: Object) -> bool:
        """Whether the object is being deleted, if only since this pass has seen it."""
        return is_deleting(obj) or obj["metadata"]["uid"] in self.outcome.deleted

    def manifests(self, objects: Iterable[Object]) -> list[Object]:
        """Rendered objects exactly as they are applied, less any whose API has since been removed."""
        served = (obj for obj in objects if Kind.of(obj) in self.discovery.endpoints)
        return [self.memo(self._stamped, obj, ("manifest", id(obj))) for obj in served]

    def _stamped(self, obj: Object) -> Object:
        return self.owner.stamp(rotations.stamped(obj, self.record))

    def split(self, objects: Sequence[Object]) -> tuple[list[Object], list[Object]]:
        """The manifests that have yet to be applied, and those that have been."""
        new: list[Object] = []
        old: list[Object] = []
        for manifest in self.manifests(objects):
            applied = self.record.applied.get(identity(manifest))
            (old if applied and applied.manifest == self.memo(digest, manifest) else new).append(manifest)
        return new, old

    def clean(self, message: str) -> str:
        return cleaned(message, self.hidden)

    @cached_property
    def owner(self) -> Owner:
        return Owner.of(self.resource)

    @property
    def record_name(self) -> str:
        return record_name(self.owner.kind, self.owner.name)

    @property
    def is_installed(self) -> bool:
        """Whether a release has rolled out for this resource, and not only for an earlier one of its name."""
        return self.record.current is not None and self.record.uid == self.owner.uid

    def is_ours(self, uid: str | None) -> bool:
        """Whether what bears this UID was made for this resource, and not for an earlier one of its name."""
        return (self.record.uid if uid is None else uid) == self.owner.uid

    @property
    def is_inherited(self) -> bool:
        """Whether the change in flight was made from the spec of an earlier resource of this name."""
        return self.record.change is not None and not self.is_ours(self.record.change.uid)

    @property
    def latest(self) -> Revision | None:
        """The revision on its way, or else the one that is running."""
        return self.record.newest if self.record.change or self.is_installed else None

    @property
    def retry_token(self) -> str | None:
        return self.resource.metadata.annotations.get(RETRY) or None

    @property
    def retry_asked(self) -> bool:
        """Whether the retry annotation holds a token that has not been acted on."""
        handled = self.record.retry_token if self.secret else self.resource.status.last_handled_retry
        return self.retry_token not in (None, handled)

    @property
    def retry_command(self) -> str:
        return self.owner.command("retry")
