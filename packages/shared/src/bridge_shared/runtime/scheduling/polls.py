"""Notices changes to objects that no watch covers, for the price of reading their metadata.

All that are due at one pace are read in one sweep. A process that wakes for each read spends far more.
A sweep over many objects first asks the API server which of them have changed, and reads only those.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum, auto

from bridge_shared.kube.client import Kube
from bridge_shared.kube.errors import ApiError
from bridge_shared.kube.objects import Kind, dig
from bridge_shared.runtime.controller import Key, Poll

_AT_ONCE = 8  # A quarter of the client's connections, so that a sweep holds up no pass.
MANY = 40  # More than one GitLab has. Below this, reading each costs the API server less than asking.


class _State(Enum):
    UNCHECKED = auto()
    CONFIRMED = auto()  # A sweep has found the version that the pass saw.
    DOUBTED = auto()  # A sweep has found another, or could not read it.


@dataclass(slots=True)
class _Entry:
    key: Key
    poll: Poll
    state: _State = _State.UNCHECKED

    @property
    def subject(self) -> tuple[str, str]:
        return self.poll.namespace or self.key.namespace, self.poll.name


class Poller:
    """With `whole_cluster`, it may ask for the changes of all namespaces at once."""

    def __init__(self, kube: Kube, wake: Callable[[Key], None], *, whole_cluster: bool = False) -> None:
        self._kube = kube
        self._wake = wake
        self._whole_cluster = whole_cluster
        self._entries: dict[tuple[timedelta, Kind], dict[Key, list[_Entry]]] = {}
        self._sweeps: dict[tuple[timedelta, Kind], asyncio.Task[None]] = {}

    def replace(self, key: Key, polls: Sequence[Poll]) -> None:
        """Poll exactly these for the resource. What the sweeps have found of any of them still counts."""
        before = {it.poll: it for group in self._entries.values() for it in group.pop(key, ())}
        for poll in dict.fromkeys(polls):
            entry = before.get(poll) or _Entry(key, poll)
            self._entries.setdefault(group := (poll.every, poll.kind), {}).setdefault(key, []).append(entry)
            if group not in self._sweeps:
                self._sweeps[group] = asyncio.create_task(self._sweep(*group))

    def unchanged(self, key: Key) -> list[Poll]:
        """The resource's polls, less those of which a sweep has raised a doubt."""
        entries = (it for group in self._entries.values() for it in group.get(key, ()))
        return [it.poll for it in entries if it.state is not _State.DOUBTED]

    async def check_now(self, kind: Kind, subject: Key) -> None:
        """For an object that this process has just written, so that those who wait for it need no sweep."""
        entries = (it for group in self._entries if group[1] == kind for it in self._all(group))
        await self._check(kind, _by_subject(it for it in entries if it.subject == subject))

    def close(self) -> None:
        for task in self._sweeps.values():
            task.cancel()

    def _all(self, group: tuple[timedelta, Kind]) -> list[_Entry]:
        return [it for entries in self._entries[group].values() for it in entries]

    async def _sweep(self, pace: timedelta, kind: Kind) -> None:
        started, position = time.monotonic(), None
        try:
            while True:
                await asyncio.sleep(started + pace.total_seconds() - time.monotonic())
                started = time.monotonic()
                if not (count := sum(map(len, self._entries[pace, kind].values()))):
                    return
                changed = None
                if self._whole_cluster and count >= MANY:
                    changed, position = await self._changes(kind, position)
                else:
                    position = None
                due = _by_subject(
                    it
                    for it in self._all((pace, kind))
                    if changed is None or it.state is not _State.CONFIRMED or it.subject in changed
                )
                await asyncio.gather(*(self._check(kind, due) for _ in range(_AT_ONCE)))
        finally:
            del self._sweeps[pace, kind]

    async def _changes(self, kind: Kind, since: str | None) -> tuple[set[tuple[str, str]] | None, str | None]:
        """What has changed, or None if the server cannot say, and the version to ask from next time."""
        try:
            if since is None:
                return None, await self._kube.latest_version(kind)
            return await self._kube.changed_since(kind, since)
        except ApiError:
            return (None, None) if since is None else await self._changes(kind, None)

    async def _check(self, kind: Kind, due: Iterator[tuple[tuple[str, str], list[_Entry]]]) -> None:
        for subject, entries in due:
            try:
                found = await self._kube.get(kind, *subject, metadata_only=True)
            except ApiError:
                for entry in entries:
                    entry.state = _State.DOUBTED
                continue
            for entry in entries:
                is_same = dig(found, "metadata", "resourceVersion") == entry.poll.resource_version
                entry.state = _State.CONFIRMED if is_same else _State.DOUBTED
                if not is_same and entry in self._entries[entry.poll.every, kind].get(entry.key, ()):
                    self._wake(entry.key)


def _by_subject(entries: Iterable[_Entry]) -> Iterator[tuple[tuple[str, str], list[_Entry]]]:
    """An object that many resources poll is read once."""
    grouped: dict[tuple[str, str], list[_Entry]] = {}
    for entry in entries:
        grouped.setdefault(entry.subject, []).append(entry)
    return iter(grouped.items())
