import asyncio
import gc
from types import SimpleNamespace

import pytest

from bridge_shared.api.orbit import Orbit
from bridge_shared.kube.discovery import Discovery
from bridge_shared.kube.errors import ConflictError
from bridge_shared.runtime.controller import Controller
from bridge_shared.runtime.scheduling import heap, watches
from bridge_shared.runtime.scheduling.leader_term import LeaderTerm
from bridge_shared.runtime.scheduling.queue import WorkQueue
from bridge_shared.runtime.settings import Settings


class Idle(Controller):
    model = Orbit

    async def reconcile(self, run):
        raise AssertionError("nothing is watched")


async def test_the_heap_is_kept_trimmed_for_as_long_as_the_term_lasts(monkeypatch):
    trimming = asyncio.Queue()

    async def keep_trimmed():
        trimming.put_nowait(asyncio.current_task())
        await asyncio.Event().wait()

    monkeypatch.setattr(heap, "keep_trimmed", keep_trimmed)
    monkeypatch.setattr(watches, "grouped", lambda _: [])
    stand_in_kube = SimpleNamespace(discovery=Discovery("", {}))
    term = asyncio.create_task(LeaderTerm(Idle(), stand_in_kube, Settings(), "one").run())
    try:
        trimmer = await asyncio.wait_for(trimming.get(), 10)
    finally:
        term.cancel()
        await asyncio.wait([term])
    assert trimmer.cancelled()


class StandInWatcher:
    """Reports only what a test tells it to."""

    def __init__(self, kube, group, namespaces, on_change, on_gap):
        self.report = lambda name, listed: on_change(watches.Change(group[0], "a", name, {}, listed, False))
        self.is_open = False
        self.health = SimpleNamespace(all_open=lambda: self.is_open)

    async def run(self):
        await asyncio.Event().wait()


class StandInKube:
    """Counts the passes, each of which ends at its first request."""

    discovery = Discovery("", {})

    def __init__(self):
        self.running = self.most = 0
        self.ended = asyncio.Queue()
        self.thresholds = []  # The collector's, in order.

    async def list(self, *_, **__):
        self.running += 1
        self.most = max(self.most, self.running)
        await asyncio.sleep(0.01)
        self.running -= 1
        self.ended.put_nowait(None)
        raise ConflictError(409, "The resource stays known, and its next pass is far off.")

    async def most_at_once(self, passes):
        self.most = 0
        for _ in range(passes):
            await asyncio.wait_for(self.ended.get(), 10)
        return self.most


@pytest.fixture
async def term(monkeypatch):
    made, kube = [], StandInKube()
    monkeypatch.setattr(gc, "set_threshold", kube.thresholds.append)
    monkeypatch.setattr(watches, "Watcher", lambda *given: made.append(StandInWatcher(*given)) or made[-1])
    monkeypatch.setattr(WorkQueue, "back_off", lambda *_: None)
    running = asyncio.create_task(LeaderTerm(Idle(), kube, Settings(), "one").run())
    yield made[0], kube
    running.cancel()
    await asyncio.wait([running])


@pytest.mark.parametrize(("listed", "first"), [(True, 16), (False, 2)])
async def test_only_the_first_passes_of_a_term_run_many_at_once(term, listed, first):
    watcher, kube = term
    for number in range(40):
        watcher.report(str(number), listed)
    watcher.is_open = True
    assert await kube.most_at_once(40) == first
    assert (kube.thresholds[0], kube.thresholds[-1]) == (10_000 * first, 20_000)

    for number in range(40):  # As after a gap in the watch.
        watcher.report(str(number), True)
    assert await kube.most_at_once(40) == 2


async def test_no_pass_starts_before_the_watches_are_open(term):
    watcher, kube = term
    watcher.report("one", True)
    await asyncio.sleep(0.1)
    assert kube.most == 0
    watcher.is_open = True
    assert await kube.most_at_once(1) == 1
