import asyncio
from datetime import timedelta

import pytest

from bridge_shared.kube.errors import ApiError
from bridge_shared.kube.objects import SECRET
from bridge_shared.runtime.controller import Key, Poll
from bridge_shared.runtime.scheduling.polls import MANY, Poller

OFTEN, SELDOM = timedelta(milliseconds=10), timedelta(hours=1)


class StandInKube:
    """Every Secret is at version 2, but for one that is gone and one that cannot be read."""

    def __init__(self):
        self.reads = asyncio.Queue()

    async def get(self, kind, namespace, name, *, metadata_only):
        self.reads.put_nowait(name)
        if name == "unreadable":
            raise ApiError(500, "no")
        return None if name == "gone" else {"metadata": {"resourceVersion": "2"}}

    async def read(self, count):
        return {await self.reads.get() for _ in range(count)}


@pytest.fixture
async def polling():
    kube, woken = StandInKube(), set()
    poller = Poller(kube, lambda key: woken.add(key.name))
    yield poller, kube, woken
    poller.close()


async def test_only_a_difference_wakes_and_each_pace_keeps_its_own_time(polling):
    poller, kube, woken = polling
    for name, seen in {"unreadable": "1", "same": "2", "changed": "1", "made": None, "gone": "1"}.items():
        poller.replace(Key("a", name), [Poll(SECRET, name, seen, OFTEN), Poll(SECRET, "slow", "1", SELDOM)])
    assert "slow" not in await kube.read(15)
    assert woken == {"changed", "made", "gone"}


async def test_an_object_that_many_poll_is_read_once_and_can_be_checked_at_once(polling):
    poller, kube, woken = polling
    for name, seen in {"first": "1", "second": "1", "current": "2"}.items():
        poller.replace(
            Key(name, name), [Poll(SECRET, "shared", seen, SELDOM, "a"), Poll(SECRET, "other", "1", SELDOM)]
        )
    await poller.check_now(SECRET, Key("a", "shared"))
    assert (kube.reads.qsize(), woken) == (1, {"first", "second"})


async def test_a_pace_that_fell_out_of_use_starts_again(polling):
    poller, kube, _ = polling
    poller.replace(Key("a", "one"), [Poll(SECRET, "first", "2", OFTEN)])
    poller.replace(Key("a", "one"), [])
    await asyncio.sleep(0.05)
    poller.replace(Key("a", "one"), [Poll(SECRET, "second", "2", OFTEN)])
    assert await kube.read(2) == {"second"}


async def test_a_pass_may_rely_only_on_what_no_sweep_has_doubted(polling):
    poller, kube, _ = polling
    seen = {"same": "2", "changed": "1", "unreadable": "2"}
    polls = [Poll(SECRET, name, version, OFTEN, summary={"of": name}) for name, version in seen.items()]
    poller.replace(key := Key("a", "one"), polls)
    assert poller.unchanged(key) == polls
    await kube.read(6)
    poller.replace(key, polls)  # As a pass does that began before the sweep.
    assert poller.unchanged(key) == polls[:1]


class StandInJournal(StandInKube):
    """Gives the answers that the test puts in, one for each sweep."""

    def __init__(self):
        super().__init__()
        self.asked, self.answers = asyncio.Queue(), asyncio.Queue()

    async def latest_version(self, kind):
        return "start"

    async def changed_since(self, kind, version):
        self.asked.put_nowait(version)
        if isinstance(answer := await self.answers.get(), ApiError):
            raise answer
        return answer

    async def next_sweep(self):
        """The version that it asks from, and what the one before it has read."""
        return await self.asked.get(), await self.read(self.reads.qsize())


async def test_a_large_sweep_reads_what_has_changed_or_is_new_and_everything_if_it_cannot_know():
    kube, names = StandInJournal(), {f"secret-{it}" for it in range(MANY)}
    poller = Poller(kube, lambda key: None, whole_cluster=True)
    poller.replace(Key("a", "one"), [Poll(SECRET, it, "2", OFTEN) for it in names])
    assert await kube.next_sweep() == ("start", names)

    kube.answers.put_nowait(({("a", "secret-1"), ("b", "secret-2"), ("a", "unrelated")}, "later"))
    poller.replace(Key("a", "two"), [Poll(SECRET, "new", "2", OFTEN)])
    assert await kube.next_sweep() == ("later", {"secret-1", "new"})

    kube.answers.put_nowait(ApiError(410, "too old"))
    assert await kube.next_sweep() == ("start", {*names, "new"})
    poller.close()
