"""Gives back to the system the memory that passes have freed, which glibc would otherwise keep."""

import asyncio
import ctypes


async def keep_trimmed(every_seconds: float = 30) -> None:
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # Other C libraries have none.
    while trim:
        await asyncio.sleep(every_seconds)
        trim(0)
