import asyncio
from types import SimpleNamespace

from bridge_shared.api.orbit import Orbit
from bridge_shared.kube.discovery import Discovery
from bridge_shared.runtime.controller import Controller
from bridge_shared.runtime.scheduling import heap, watches
from bridge_shared.runtime.scheduling.leader_term import LeaderTerm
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
