import asyncio
import platform
from pathlib import Path

import pytest

from bridge_shared.runtime.scheduling import heap


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) / 256


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc can be asked to trim")
async def test_memory_freed_between_blocks_that_live_on_is_given_back():
    blocks = [b"x" * size for _ in range(1000) for size in (50_000, 1000)]
    del blocks[::2]
    before = resident_mib()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(heap.keep_trimmed(0), 0.1)
    assert before - resident_mib() > 30
