"""Keeps the cost of a controller's memory down, in the collector's time and in resident size."""

import asyncio
import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Around a command's imports. What they create lives for ever, so the collector need never walk it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def pace_collector(*, passes_at_once: int) -> None:
    """A pass parses thousands of maps, which form no cycles and go by themselves.

    The collector waits for more objects than that. Any longer, and real garbage would enlarge the process.
    """
    gc.set_threshold(10_000 * passes_at_once)


async def keep_trimmed(every_seconds: float = 30) -> None:
    """Give back to the system the memory that passes have freed, which glibc would otherwise keep."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # Other C libraries have none.
    while trim:
        await asyncio.sleep(every_seconds)
        trim(0)
