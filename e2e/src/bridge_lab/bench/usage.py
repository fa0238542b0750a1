"""What a process costs, from /proc."""

import os
import resource
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

_SETTLING_SECONDS = 2  # For the pods that the run before has set rolling.


class Cost(NamedTuple):
    wall: float
    cpu: float


def cpu_seconds(pid: int) -> float:
    """The process's own time and that of its ended children, so Helm counts."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def median_cost(command: Callable[[int], object], runs: int = 5) -> Cost:
    """Of the programs that `command` runs. It is given the number of the run."""
    costs = []
    for run in range(runs):
        time.sleep(_SETTLING_SECONDS)
        before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
        command(run)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        costs.append(Cost(time.monotonic() - started, cpu))
    return Cost(median(it.wall for it in costs), median(it.cpu for it in costs))
