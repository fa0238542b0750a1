"""Runs every measure and prints a table. It reports a missed target, and does not fail on one."""

import argparse
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from bridge_lab.assertions.waiting import eventually
from bridge_lab.bench import baselines, changes, secrets
from bridge_lab.bench.fleet import NO_JOBS, Fleet
from bridge_lab.cluster.client import Api, Object
from bridge_lab.cluster.control_plane import Cluster
from bridge_lab.cluster.controllers import Controller
from bridge_lab.kubelet import Kubelet
from bridge_lab.programs.releases import Released
from bridge_lab.resources import backups
from bridge_lab.resources.instance import latest, static
from bridge_lab.servers.repository import Repository, chart_metadata, gitlab_archives
from bridge_lab.standin import gitlab

_POLL_SECONDS = 30
_PARTS = ("single", "fleet", "patch-day", "unrelated", "large")


class Row(NamedTuple):
    measure: str
    ours: float
    unit: str
    limit: float | None = None  # None for a figure that only explains another.
    target: str = ""

    def __str__(self) -> str:
        ours = f"{self.ours:.3g} {self.unit}".strip()
        if self.limit is None:
            return f"| {self.measure} | {ours} | | | |"
        limit, met = f"{self.limit:.3g} {self.unit}".strip(), "yes" if self.ours <= self.limit else "**no**"
        return f"| {self.measure} | {ours} | {limit} | {self.target} | {met} |"


class Site:
    """A control plane, a repository that holds the older of two charts, and what Helm takes for those."""

    def __init__(self, stack: ExitStack, real: str | None, commit: str | None) -> None:
        self._stack, self._released = stack, Released.at(commit) if commit else None
        self.cluster = stack.enter_context(Cluster())
        self.kubelet = stack.enter_context(Kubelet(self.cluster))
        self.repository = stack.enter_context(Repository())
        stand_ins = (gitlab.package(it, self.cluster.directory) for it in ("10.5.0", "10.5.1"))
        self.old, self.new = gitlab_archives(Path(real))[-2:] if real else stand_ins
        self.version, self.target = (chart_metadata(it)["version"] for it in (self.old, self.new))
        self.follows = latest(int(self.version.partition(".")[0]))
        self.repository.publish(self.old)
        print(f"\n{'Real' if real else 'Stand-in'} chart {self.version}, {os.cpu_count()} cores.\n")
        print("| Measure | Bridge | Limit | Which is | Met |\n|---|---|---|---|---|")
        spec = gitlab.minimal_spec(static(self.version)) | {"chart": {"values": NO_JOBS}}
        self.base = baselines.measure(self.cluster, self.kubelet, self.old, self.new, spec)

    def start(self, name: str) -> Controller:
        executable = f"gitlab-{name}-controller"
        return self._stack.enter_context(
            Controller(self.cluster, executable, repository=self.repository, released=self._released)
        )

    def polling_millicores(self, count: int) -> float:
        return 1000 * count * self.base.poll.cpu / _POLL_SECONDS


def _rows(options: argparse.Namespace, site: Site) -> Iterator[Row]:
    controllers = {name: site.start(name) for name in ("core", "secrets", "siphon", "orbit")}
    time.sleep(3)
    empty = max(it.memory_mib() for it in controllers.values())
    yield Row("Memory of the largest empty controller", empty, "MiB", 80, "fixed")
    controllers["siphon"].stop()
    controllers["orbit"].stop()
    core = controllers["core"]
    fleet = Fleet(site.cluster, site.kubelet, core, site.version, lambda _: {"version": site.follows})
    site.repository.publish(site.new)
    lone = changes.lone_hop_cpu(fleet, site.target) if "patch-day" in options.parts else 0
    if "single" in options.parts:
        ours, theirs = secrets.measure(site.cluster)
        yield Row("The full GitLabSecrets sample", ours, "s", theirs, "openssl, ssh-keygen and kubectl")
        hop = changes.hop_seconds(fleet, site.target)
        yield Row("Our own share of a hop", hop, "s", site.base.upgrade.wall, "`helm upgrade`")
    # The fleet must meet the newer chart for the first time.
    site.repository.withdraw(site.target)
    core.stop()
    shutil.rmtree(core.env["DYNAMIC_CHART_CACHE_DIRECTORY"])
    core.start()
    if "single" in options.parts:
        fleet.grow_to(1)
        limit, edit = 1.3 * site.base.template.wall, changes.edit_seconds(fleet)
        yield Row("A values edit, until applied", edit, "s", limit, "1.3 times `helm template`")
    if "fleet" in options.parts:
        yield from _fleet_rows(site, fleet, options.instances, options.rest)
    if "patch-day" in options.parts:
        yield from _patch_day_rows(site, fleet, options.instances, lone)
    if "unrelated" in options.parts:
        fleet.grow_to(options.instances)
        fleet.restart()
        limit, measure = core.memory_mib() * 1.05, f"Memory among {options.unrelated:,} unrelated objects"
        yield Row(measure, fleet.mib_among_unrelated(options.unrelated), "MiB", limit, "5% over that without")


def _fleet_rows(site: Site, fleet: Fleet, count: int, window: float) -> Iterator[Row]:
    fleet.grow_to(count)
    rest, poll = fleet.at_rest(window), site.base.poll.wall
    yield Row(f"{count} idle instances: renders and writes", rest.renders + rest.writes, "", 0, "none")
    limit = site.polling_millicores(count) / 200
    yield Row("Their CPU", 1000 * rest.cores, "millicores", limit, "1/200 of polling")
    yield Row("Their controller's memory, after installing them", rest.mib, "MiB", 120, "fixed")
    repair = fleet.repair_p95_seconds(range(40))
    yield Row("Until repaired, p95", repair, "s", poll / 2, "half of one polling pass")
    seconds, renders = vars(fleet.restart()).values()
    yield Row("A restart, until all are checked", seconds, "s", count * poll / 10, "a tenth of polling them")
    yield Row("Renders in that restart", renders, "", 0, "none")


def _patch_day_rows(site: Site, fleet: Fleet, count: int, lone_cpu: float) -> Iterator[Row]:
    fleet.grow_to(count)
    fleet.controller.env["DYNAMIC_CHART_POLL_INTERVAL"] = "10s"
    fleet.restart()
    day = changes.patch_day(fleet, site.repository, site.new)
    yield Row(f"Patch day: until all {count} run the release", day.seconds, "s")
    yield Row("Until repaired meanwhile, p95", day.repair_p95_seconds, "s", 1, "fixed")
    yield Row("CPU per hop", day.cpu_per_hop, "s", 1.2 * lone_cpu, "1.2 times that of a lone hop")
    yield Row("Downloads of the chart", day.downloads, "", 1, "one")
    yield Row("Peak memory", day.peak_mib, "MiB")


def _large_rows(site: Site, count: int, window: float) -> Iterator[Row]:
    """Each instance has gates and a backup schedule, and a release that waits at those gates."""
    shut_day = (datetime.now(UTC) + timedelta(days=3)).strftime("%a")
    gates = {
        "windows": [{"days": [shut_day], "start": "02:00", "duration": "4h"}],
        "freezes": [{"from": "2099-12-20", "until": "2100-01-03"}],
        "minimumAge": {"patch": "2d"},
        "backup": {"maxAge": "12h"},
    }

    def spec(api: Api) -> Object:
        return {"version": site.follows, "upgrade": gates, "components": backups.toolbox(api, backups.NEVER)}

    site.repository.publish_date = datetime.now(UTC) - timedelta(days=30)
    site.repository.publish(site.old)
    site.start("secrets")
    fleet = Fleet(site.cluster, site.kubelet, site.start("core"), site.version, spec)
    fleet.grow_to(count)
    site.repository.publish(site.new)
    # Asking for a version that the controller has not heard of makes it look at the index now.
    fleet.create(version=static(site.target)).runs(site.target, 900)
    for instance in fleet.instances:
        eventually(lambda: instance.status["nextUpgrade"]["waitsFor"], 900)  # noqa: B023
    rest, limit = fleet.at_rest(window), site.polling_millicores(count) / 1000
    yield Row(
        f"{count:,} instances at their gates: renders and writes", rest.renders + rest.writes, "", 0, "none"
    )
    yield Row("Their CPU", 1000 * rest.cores, "millicores", limit, "1/1000 of polling")
    yield Row("Of that, the half-hourly check of each instance", 1000 * rest.resync_cores, "millicores")
    yield Row("Their controller's memory, after installing them", rest.mib, "MiB", 250, "fixed")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bridge_lab.bench", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS, help="by default, all")
    parser.add_argument("--instances", type=int, default=100, help="at least 10")
    parser.add_argument("--large", type=int, default=1000, help="the instances of the part `large`")
    parser.add_argument("--rest", type=float, default=60, help="seconds over which CPU at rest is measured")
    parser.add_argument("--unrelated", type=int, default=20_000)
    parser.add_argument("--released", metavar="COMMIT", help="measure an earlier release's controllers")
    options = parser.parse_args()
    if options.instances < 10:
        parser.error("--instances must be at least 10")
    if set(options.parts) - {"large"}:
        with ExitStack() as stack:
            for row in _rows(options, Site(stack, os.environ.get("GITLAB_CHARTS"), options.released)):
                print(row, flush=True)
    if "large" in options.parts:
        with ExitStack() as stack:
            for row in _large_rows(Site(stack, None, options.released), options.large, options.rest):
                print(row, flush=True)


if __name__ == "__main__":
    main()
