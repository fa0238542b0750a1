"""The core controller and its instances: setting them up, and measuring them while nothing changes."""

import random
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import quantiles
from typing import Any

from bridge_lab.assertions.waiting import eventually
from bridge_lab.bench.usage import cpu_seconds
from bridge_lab.cluster.audit import ADMIN
from bridge_lab.cluster.client import Api, Object
from bridge_lab.cluster.control_plane import Cluster
from bridge_lab.cluster.controllers import Controller
from bridge_lab.cluster.manifests import gated_pod, secret
from bridge_lab.kubelet import Kubelet
from bridge_lab.resources.instance import WEBSERVICE, Instance
from bridge_shared.charts.values import nest
from bridge_shared.release.objects import pods
from bridge_shared.runtime.settings import Settings

# Hook Jobs and migrations leave nothing behind to keep in place, and would only make a fleet slow to set up.
NO_JOBS = nest(
    {"shared-secrets.enabled": False, "upgradeCheck.enabled": False, "gitlab.migrations.enabled": False}
)

_QUIET_SECONDS = 2


@dataclass(frozen=True)
class Rest:
    cores: float
    resync_cores: float  # The share of that which the half-hourly passes take.
    renders: float
    writes: int
    mib: float


@dataclass(frozen=True)
class Restart:
    seconds: float
    renders: float


class Fleet:
    """`spec` gives each instance's fields, `version` among them. They must lead to `chart_version`."""

    def __init__(
        self,
        cluster: Cluster,
        kubelet: Kubelet,
        controller: Controller,
        chart_version: str,
        spec: Callable[[Api], Object],
    ) -> None:
        self.cluster = cluster
        self.controller = controller
        self.chart_version = chart_version
        self.instances: list[Instance] = []
        self._kubelet = kubelet
        self._spec = spec
        self._secrets = {
            "gitlab-rails-secret": {"secrets.yml": "stand-in"},
            "gitlab-gitlab-shell-host-keys": {"ssh_host_rsa_key": "stand-in"},
        }
        # With no hook to generate them, a first instance shows which Secrets the others must be given.
        scout = self.create()
        scout.runs(chart_version)
        present = {it["metadata"]["name"] for it in scout.api.list("Secret")}
        for workload in scout.children("Deployment") + scout.children("StatefulSet"):
            for it in pods.consumed_by(workload):
                if it.kind == "Secret" and it.name not in present:
                    self._secrets.setdefault(it.name, {})[it.key or "key"] = "stand-in"
        scout.delete()

    def create(self, **spec: Any) -> Instance:
        """An instance like the others, which the fleet does not count."""
        api = self.cluster.api.within(namespace := self.cluster.create_namespace())
        self._kubelet.assume_present(namespace)
        instance = Instance(api)
        for name, data in self._secrets.items():  # With the labels that the chart's hook would give them.
            api.create(secret(name, data, labels={"app": "gitlab", "release": instance.name}))
        return instance.create(values=NO_JOBS, **self._spec(api) | spec)

    def grow_to(self, count: int) -> None:
        for number in range(len(self.instances), count):
            self.instances.append(self.create())
            self.instances[max(0, number - 5)].runs(self.chart_version, 900)
        for instance in self.instances[-5:]:
            instance.runs(self.chart_version, 900)
        self.settle()

    def at_rest(self, seconds: float) -> Rest:
        """The window is too short to see a resync, so its share is added from one that is provoked."""
        pid, interval = self.controller.pid, Settings.model_fields["resync_interval"].default
        time.sleep(seconds)  # The first sweep after an install reads each object once.
        self._await_idle()
        mark, renders = self.cluster.audit.mark(), self.controller.total("bridge_renders_total")
        passes, before = self.controller.total("bridge_reconciles_total"), cpu_seconds(pid)
        time.sleep(seconds)
        idle = cpu_seconds(pid)
        for instance in self.instances:
            instance.api.patch(instance.kind, instance.name, {"metadata": {"labels": {"wake": str(idle)}}})
        self._await_idle()
        resync = (cpu_seconds(pid) - idle) / (0.9 * interval.total_seconds())
        if self.controller.total("bridge_reconciles_total") - passes < len(self.instances):
            raise RuntimeError("the resync was not provoked")
        writes = self.cluster.audit.since(mark).writes(user=self.controller.user, dry_runs=True)
        return Rest(
            (idle - before) / seconds + resync,
            resync,
            self.controller.total("bridge_renders_total") - renders,
            len(writes),
            self.controller.memory_mib(),
        )

    def restart(self) -> Restart:
        """From the start of the process, imports included, until its last request about an instance."""
        self.controller.stop()
        mark = self.cluster.audit.mark()
        self.controller.start()
        self._await_idle()
        self.settle()
        requests = self.cluster.audit.since(mark).where(user=self.controller.user)
        namespaces = {it.api.namespace for it in self.instances}
        if unchecked := namespaces - {it.namespace for it in requests.where(resource="deployments")}:
            raise RuntimeError(f"the restart did not check {unchecked}")
        last = max(it.time for it in requests if it.namespace in namespaces)
        return Restart((last - mark).total_seconds(), self.controller.total("bridge_renders_total"))

    def repair_p95_seconds(self, rounds: Iterable[object]) -> float:
        """Once a round, a Service is deleted or edited. No instance is taken twice within a few rounds."""
        order = random.Random(0).sample(self.instances, len(self.instances))
        mark = self.cluster.audit.mark()
        for sample, _ in enumerate(rounds):
            api = order[sample % len(order)].api
            if sample % 2:
                api.delete("Service", WEBSERVICE)
            else:
                api.patch("Service", WEBSERVICE, {"spec": {"selector": {"app": "elsewhere"}}})
            time.sleep(0.5)  # Reading the audit log meanwhile would compete for the cores.

        def seconds() -> list[float]:
            writes = self.cluster.audit.since(mark).writes(resource="services", name=WEBSERVICE)
            ours = writes.where(user=self.controller.user)
            found = []
            for damage in writes.where(user=ADMIN):
                repairs = [it for it in ours.where(namespace=damage.namespace) if it.time > damage.time]
                found.append((repairs[0].time - damage.time).total_seconds())
            return found

        return quantiles(eventually(seconds), n=20)[-1]

    def mib_among_unrelated(self, count: int) -> float:
        """Half Secrets and half Pods, which no node takes. The restart makes it list everything afresh."""
        names = [f"unrelated-{number}" for number in range(count // 2)]
        unrelated = [*(secret(name, {"a": "x" * 1000}) for name in names), *map(gated_pod, names)]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self.instances[0].api.create, unrelated))
        self.restart()
        return self.controller.memory_mib()

    def settle(self) -> None:
        passes = None
        while passes != (passes := self.controller.total("bridge_reconciles_total")):
            time.sleep(_QUIET_SECONDS)

    def _await_idle(self) -> None:
        """Without asking for metrics, which would take a share of what is measured."""
        used = None
        while used != (used := cpu_seconds(self.controller.pid)):
            time.sleep(0.5)
