"""What changes cost: an edit, a hop, and a release that reaches a whole fleet at once."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bridge_lab.bench.fleet import Fleet
from bridge_lab.bench.usage import cpu_seconds
from bridge_lab.resources.instance import Instance, static
from bridge_lab.servers.repository import Repository, chart_metadata
from bridge_shared.charts.values import nest

_PASS_SECONDS = "bridge_reconcile_duration_seconds_sum"


@dataclass(frozen=True)
class PatchDay:
    seconds: float
    repair_p95_seconds: float
    cpu_per_hop: float
    downloads: int
    peak_mib: float


def edit_seconds(fleet: Fleet) -> float:
    """By the API server's clock: from the edit to the controller's write of the changed object."""
    instance, times, audit = fleet.instances[0], [], fleet.cluster.audit
    for run in range(5):
        mark = audit.mark()
        instance.set_values(nest({"gitlab.webservice.maxReplicas": 20 + run}))
        time.sleep(1)  # Asking for the status meanwhile would compete for the cores.
        instance.runs(fleet.chart_version)
        fleet.settle()
        writes = audit.since(mark).writes()
        answer = writes.where(user=fleet.controller.user, resource="horizontalpodautoscalers")[0]
        times.append((answer.time - writes.where(resource="gitlabcores")[0].time).total_seconds())
    return median(times)


def hop_seconds(fleet: Fleet, target: str) -> float:
    """The time that passes took, Helm and API calls included, in a whole hop with its hooks and Jobs."""
    times = []
    for _ in range(3):
        instance = Instance(fleet.cluster.api.within(fleet.cluster.create_namespace()))
        times.append(_hop(fleet, instance.create(static(fleet.chart_version)), target)[0])
    return median(times)


def lone_hop_cpu(fleet: Fleet, target: str) -> float:
    """Of the hop that each instance of the fleet makes on patch day."""
    pinned = static(fleet.chart_version)
    return median(_hop(fleet, fleet.create(version=pinned), target)[1] for _ in range(3))


def _hop(fleet: Fleet, instance: Instance, target: str) -> tuple[float, float]:
    controller = fleet.controller
    instance.runs(fleet.chart_version)
    fleet.settle()
    seconds, cpu = controller.total(_PASS_SECONDS), cpu_seconds(controller.pid)
    instance.set_version(static(target))
    instance.runs(target)
    fleet.settle()
    cost = controller.total(_PASS_SECONDS) - seconds, cpu_seconds(controller.pid) - cpu
    instance.delete()
    return cost


def patch_day(fleet: Fleet, repository: Repository, archive: Path) -> PatchDay:
    """The release is published, and Services are damaged twice a second until all instances run it.

    The CPU per hop includes those repairs.
    """
    target, controller = chart_metadata(archive)["version"], fleet.controller
    behind, asked = list(fleet.instances), len(repository.requests)

    def downloads() -> int:
        return sum(it.path.endswith(archive.name) for it in repository.requests[asked:])

    def while_upgrading() -> Iterator[None]:
        while behind:
            yield
            while behind and behind[0].status["version"] == target:
                behind.pop(0)

    repository.publish(archive)
    while not downloads():  # The controller looks at the index every few minutes.
        time.sleep(0.05)
    started, cpu = time.monotonic(), cpu_seconds(controller.pid)
    repair = fleet.repair_p95_seconds(while_upgrading())
    seconds, fleet.chart_version = time.monotonic() - started, target
    fleet.settle()
    per_hop = (cpu_seconds(controller.pid) - cpu) / len(fleet.instances)
    return PatchDay(seconds, repair, per_hop, downloads(), controller.memory_mib(peak=True))
