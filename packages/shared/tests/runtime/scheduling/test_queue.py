import asyncio

import pytest

from bridge_shared.runtime.scheduling.queue import PAUSE, WorkQueue


async def is_empty(queue):
    try:
        await asyncio.wait_for(queue.take(), 0.05)
    except TimeoutError:
        return True
    return False


async def test_a_key_waits_once_and_keeps_its_place():
    queue = WorkQueue()
    for key in "abab":
        queue.add(key)
    assert len(queue) == 2
    assert [await queue.take(), await queue.take()] == ["a", "b"]
    assert await is_empty(queue)


async def test_a_key_added_during_its_work_comes_again_only_afterwards():
    queue = WorkQueue()
    queue.add("a")
    await queue.take()
    queue.add("a")
    assert await is_empty(queue)
    assert queue.longest_work() >= 0.04
    queue.done("a")
    assert await queue.take() == "a"
    queue.done("a")
    assert "a" not in queue


async def test_a_nudge_is_taken_at_once_at_rest_and_a_burst_of_them_after_a_pause():
    queue, clock = WorkQueue(), asyncio.get_running_loop().time
    queue.nudge("a")
    assert len(queue) == 1
    await queue.take()
    queue.nudge("a")
    ended = clock()
    queue.done("a")
    queue.nudge("a")
    assert len(queue) == 0
    assert await queue.take() == "a"
    assert clock() - ended > PAUSE * 0.9
    queue.done("a")
    await asyncio.sleep(PAUSE * 2)
    assert "a" not in queue


async def test_a_key_that_is_added_waits_for_no_pause_and_answers_its_nudges():
    queue = WorkQueue()
    queue.add("a")
    queue.done(await queue.take())
    queue.nudge("a")
    queue.add("a")
    assert len(queue) == 1
    queue.done(await queue.take())
    await asyncio.sleep(PAUSE * 2)
    assert "a" not in queue


@pytest.mark.parametrize("delays", [(3600, 0.01), (0.01, 3600)])
async def test_the_earliest_timer_holds(delays):
    queue = WorkQueue()
    for delay in delays:
        queue.add_after("a", delay)
    assert await asyncio.wait_for(queue.take(), 60) == "a"


async def test_taking_a_key_clears_its_timer():
    queue = WorkQueue()
    queue.add_after("a", 0.01)
    queue.add("a")
    queue.done(await queue.take())
    assert await is_empty(queue)


def test_backoff_doubles_up_to_a_minute_and_starts_over_after_a_success(monkeypatch):
    queue, delays = WorkQueue(), []
    monkeypatch.setattr(queue, "add_after", lambda key, seconds: delays.append(seconds))
    for _ in range(2000):
        queue.back_off("a")
    queue.reset_backoff("a")
    queue.back_off("a")
    longest = [0.5, 1, 2, 4, 8, 16, 32, *[60] * 1993, 0.5]
    assert all(0.8 * most <= delay <= most for delay, most in zip(delays, longest, strict=True))


async def test_an_urgent_key_leaves_its_place_for_the_other_lane_and_is_taken_once():
    queue = WorkQueue()
    for key in "abc":
        queue.add(key)
    queue.nudge("c", urgent=True)
    queue.add("c")
    assert await queue.take(urgent=True) == "c"
    assert [await queue.take(), await queue.take()] == ["a", "b"]
    assert await is_empty(queue)


async def test_a_key_stays_urgent_through_its_work_and_its_pause():
    queue = WorkQueue()
    queue.add("a")
    await queue.take()
    queue.nudge("a", urgent=True)
    queue.nudge("a")
    queue.done("a")
    assert await asyncio.wait_for(queue.take(urgent=True), 60) == "a"


async def test_a_longer_pause_holds_back_every_nudge_but_an_urgent_one():
    queue, clock = WorkQueue(), asyncio.get_running_loop().time
    started = clock()
    for key, seconds in {"a": PAUSE, "b": 3600}.items():
        queue.add(key)
        queue.keep_quiet(await queue.take(), seconds)
        queue.nudge(key)
        queue.done(key)
    assert await queue.take() == "a"
    assert clock() - started > PAUSE * 1.9
    assert await is_empty(queue)
    queue.nudge("b", urgent=True)
    assert await asyncio.wait_for(queue.take(urgent=True), 60) == "b"
