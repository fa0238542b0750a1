"""A queue of keys: each waits at most once, and is worked on by one task at a time.

It has two lanes, which are taken from separately. A key that becomes urgent moves to the urgent one.
"""

import asyncio
import random
import time
from collections.abc import Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)

_FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 60.0
PAUSE = 0.25


class WorkQueue(Generic[K]):
    def __init__(self) -> None:
        self._lanes = {urgent: asyncio.Queue[K]() for urgent in (False, True)}
        self._waiting: dict[K, bool] = {}  # Whether it is urgent.
        self._working: dict[K, float] = {}
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._failures: dict[K, int] = {}
        self._pauses: dict[K, asyncio.TimerHandle] = {}
        self._nudged: dict[K, bool] = {}
        self._quiet_until: dict[K, float] = {}

    def __len__(self) -> int:
        return len(self._waiting)

    def __contains__(self, key: K) -> bool:
        return key in self._waiting or key in self._working

    def add(self, key: K, *, urgent: bool = False) -> None:
        """A key that is being worked on goes round again afterwards."""
        if key not in self._waiting or (urgent and not self._waiting[key]):
            self._waiting[key] = urgent
            if key not in self._working:
                self._lanes[urgent].put_nowait(key)

    def nudge(self, key: K, *, urgent: bool = False) -> None:
        """Add the key, but only after a pause since its last turn, so that a burst costs one more."""
        if key in self._working or key in self._pauses:
            self._nudged[key] = urgent or self._nudged.get(key, False)
        elif not urgent and (left := self._quiet_until.get(key, 0) - time.monotonic()) > 0:
            self.add_after(key, left)
        else:
            self.add(key, urgent=urgent)

    def keep_quiet(self, key: K, seconds: float) -> None:
        """Lengthen the pause after this turn, for nudges that are not urgent."""
        self._quiet_until[key] = time.monotonic() + PAUSE + seconds

    def add_after(self, key: K, seconds: float) -> None:
        """Of several timers for one key, the earliest holds. Taking the key clears it."""
        loop = asyncio.get_running_loop()
        timer = self._timers.get(key)
        if timer is None or timer.when() > loop.time() + seconds:
            self._cancel_timer(key)
            self._timers[key] = loop.call_later(seconds, self.add, key)

    def back_off(self, key: K) -> None:
        failures = self._failures[key] = min(self._failures.get(key, 0) + 1, 16)
        delay = min(_FIRST_BACKOFF * 2 ** (failures - 1), _LONGEST_BACKOFF)
        self.add_after(key, delay * random.uniform(0.8, 1))

    def reset_backoff(self, key: K) -> None:
        self._failures.pop(key, None)

    async def take(self, *, urgent: bool = False) -> K:
        key = await self._lanes[urgent].get()
        while key in self._working or self._waiting.get(key) != urgent:  # It has changed lanes since.
            key = await self._lanes[urgent].get()
        del self._waiting[key]
        self._nudged.pop(key, None)
        self._quiet_until.pop(key, None)
        self._cancel_timer(key)
        if pause := self._pauses.pop(key, None):
            pause.cancel()
        self._working[key] = time.monotonic()
        return key

    def done(self, key: K) -> None:
        del self._working[key]
        self._pauses[key] = asyncio.get_running_loop().call_later(PAUSE, self._end_pause, key)
        if key in self._waiting:
            self._lanes[self._waiting[key]].put_nowait(key)

    def longest_work(self) -> float:
        """Seconds that the slowest unfinished work has taken."""
        return time.monotonic() - min(self._working.values(), default=time.monotonic())

    def close(self) -> None:
        for key in list(self._timers):
            self._cancel_timer(key)

    def _end_pause(self, key: K) -> None:
        del self._pauses[key]
        if key in self._nudged:
            self.nudge(key, urgent=self._nudged[key])

    def _cancel_timer(self, key: K) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()
