"""What a controller is to the runtime: a reconcile function, and the changes that should wake it."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from bridge_shared.api import names
from bridge_shared.api.meta import Resource
from bridge_shared.errors import plugin_command
from bridge_shared.kube.client import Kube
from bridge_shared.kube.objects import Kind, Object, dig
from bridge_shared.runtime.report import Report
from bridge_shared.runtime.settings import Settings
from bridge_shared.runtime.streak import Streak

R = TypeVar("R", bound=Resource)

# How often a missing object is looked for, so that its report clears within seconds.
_MISSING_POLL = timedelta(seconds=3)


class PostponedError(Exception):
    """An urgent pass has come to slow work. It ends, and an ordinary one follows."""


class Key(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True)
class Watch:
    """Objects whose changes wake resources of their namespace. An unserved kind is skipped."""

    kind: Kind
    labels: str = ""  # A label selector, applied by the server.
    name_label: str | None = None  # The label that names the one resource to wake. None wakes them all.
    status: bool = True  # Whether a change of status alone counts.
    listed: bool = False  # Whether the objects that are there when it starts are reported.


@dataclass(frozen=True, slots=True)
class Poll:
    """An object that no watch covers, and the version of it that a pass saw."""

    kind: Kind
    name: str
    resource_version: str | None
    every: timedelta
    namespace: str | None = None  # If it is not that of the resource.
    summary: Any = None  # What the pass made of this version, for later passes to use.

    def __hash__(self) -> int:
        return hash((self.name, self.resource_version))


@dataclass
class Pass(Generic[R]):
    """One reconcile of one resource. It never waits: it says what should bring the next one."""

    resource: R
    kube: Kube
    settings: Settings
    report: Report
    now: datetime
    process: str  # Names this process, and no other before or after it.
    next_pass: timedelta | None = None
    polls: list[Poll] = field(default_factory=list)
    failures: Streak = field(default_factory=Streak)  # Of the passes before this one.
    wake: Callable[[], None] = lambda: None  # Brings another pass. It may be called after this one has ended.
    # The polls of the last pass that have shown no change. It is empty after an edit or an annotation.
    unchanged: Sequence[Poll] = ()
    is_urgent: bool = False  # It has jumped the queue, because an object may need a repair.
    has_started_job: bool = False
    found: dict[tuple[Kind, str], Object | None] = field(default_factory=dict)  # By `read`, in this pass.
    # What a list has brought in this pass. It spares the first `read` of each object its request.
    listed: dict[tuple[Kind, str], Object] = field(default_factory=dict)

    @property
    def namespace(self) -> str:
        return self.resource.metadata.namespace

    @property
    def name(self) -> str:
        return self.resource.metadata.name

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)

    @property
    def is_suspended(self) -> bool:
        return names.is_on(names.SUSPEND, self.resource.metadata.annotations)

    @property
    def retry_token(self) -> str | None:
        return self.resource.metadata.annotations.get(names.RETRY) or None

    def command(self, verb: str) -> str:
        return plugin_command(verb, self.resource.KIND, self.name, self.namespace)

    def again_in(self, delay: timedelta) -> None:
        """Ask for another pass no later than this."""
        self.next_pass = delay if self.next_pass is None else min(delay, self.next_pass)

    def poll(
        self, kind: Kind, name: str, seen: Object | None, every: timedelta, namespace: str | None = None
    ) -> None:
        """Ask for another pass once the object differs from `seen`. Only its metadata is fetched."""
        self.polls.append(Poll(kind, name, dig(seen, "metadata", "resourceVersion"), every, namespace))

    async def read(self, kind: Kind, name: str, *, urgent: bool = False) -> Object | None:
        """Get a user's object, and come back when it changes: soon if it is missing or `urgent`."""
        found = self.listed.pop((kind, name), None) or await self.kube.get(kind, self.namespace, name)
        self.found[kind, name] = found
        usual = self.settings.reference_poll_interval
        self.poll(kind, name, found, min(usual, _MISSING_POLL) if urgent or found is None else usual)
        return found


class Controller(ABC, Generic[R]):
    """`reconcile` fills `run.report`, or raises a ReconcileError. The status is written either way."""

    name: ClassVar[str]  # The field manager, the Lease, and the source of Events.
    finalizer: ClassVar[str | None] = None
    watches: ClassVar[Sequence[Watch]] = ()
    model: type[R]

    @asynccontextmanager
    async def running(self, wake_all: Callable[[], None]) -> AsyncIterator[None]:
        """Holds what the controller needs while it leads: pools, pollers."""
        yield

    @abstractmethod
    async def reconcile(self, run: Pass[R]) -> None: ...

    async def finalize(self, run: Pass[R]) -> bool:
        """Clean up after a resource that is being deleted. True lets it go."""
        return True

    def before_status(self, run: Pass[R]) -> None:
        """Add to the report what follows from the rest of it. `Ready` is known by now."""

    def after_status(self, run: Pass[R], status: Object) -> None:
        """Begin what had to wait until the status was stored. It must not block."""

    def measure(self, key: Key, status: Object) -> None:
        """Set the controller's own metrics from the status as it stands, after any pass."""

    def forget(self, key: Key) -> None:
        """Drop what is held in memory for a resource that is gone, or has left this shard."""
