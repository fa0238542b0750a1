import platform
import subprocess
import sys

import pytest

# It needs a process of its own, because in a used heap the blocks would fill old gaps.
PROGRAM = """
import asyncio, contextlib, pathlib
from bridge_shared.runtime.scheduling import heap

def resident_mib():
    return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) / 256

blocks = [b"x" * size for _ in range(1000) for size in (50_000, 1000)]
del blocks[::2]
before = resident_mib()
with contextlib.suppress(TimeoutError):
    asyncio.run(asyncio.wait_for(heap.keep_trimmed(0), 0.5))
print(before - resident_mib())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc can be asked to trim")
def test_memory_freed_between_blocks_that_live_on_is_given_back():
    assert float(subprocess.check_output([sys.executable, "-c", PROGRAM])) > 30


@pytest.mark.parametrize("ending", ["pass", "raise ImportError"])
def test_the_collector_rests_during_imports_and_works_again_after_them(ending):
    program = f"""
import contextlib, gc
from bridge_shared.runtime.scheduling import heap

with contextlib.suppress(ImportError), heap.importing():
    print(gc.isenabled())
    {ending}
print(gc.isenabled(), gc.get_freeze_count() > 1000)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\nTrue True\n"
