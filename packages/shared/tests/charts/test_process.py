import os

from bridge_shared.charts import process


async def test_a_child_has_a_lower_priority_than_the_controller():
    # Its input arrives after the priority is set.
    result = await process.run("sh", ["sh", "-c", "read line; nice"], stdin=b"go\n", timeout=30)
    assert int(result.stdout) == max(10, os.nice(0))
