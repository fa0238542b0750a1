"""What Bridge is compared with: Helm and kubectl, given the same chart and the same values."""

import json
from dataclasses import dataclass
from pathlib import Path

from bridge_core.values import chart_values
from bridge_lab.bench.usage import Cost, median_cost
from bridge_lab.cluster.client import Object
from bridge_lab.cluster.control_plane import Cluster
from bridge_lab.kubelet import Kubelet
from bridge_lab.programs.tools import tool
from bridge_shared.api.gitlabcore import GitLabCoreSpec
from bridge_shared.charts.chart import Chart


@dataclass(frozen=True)
class Baselines:
    poll: Cost  # `helm template | kubectl apply --server-side`, with nothing changed.
    template: Cost  # `helm template` alone.
    upgrade: Cost  # `helm upgrade` to the next version, without hooks or waiting.


def measure(cluster: Cluster, kubelet: Kubelet, old: Path, new: Path, spec: Object) -> Baselines:
    def values_file(namespace: str) -> Path:
        typed = GitLabCoreSpec.model_validate(spec)
        values = chart_values(
            typed, name="gitlab", namespace=namespace, chart=Chart.read(old), service_account="default"
        )
        path = cluster.directory / f"{namespace}.json"
        path.write_text(json.dumps(values))
        return path

    def upgrade(namespace: str, chart: Path) -> None:
        values = values_file(namespace)
        cluster.helm("upgrade", "--install", "--no-hooks", "gitlab", chart, "-n", namespace, "-f", values)

    polled, released = cluster.create_namespace("polled"), cluster.create_namespace("released")
    for namespace in (polled, released):
        kubelet.assume_present(namespace)  # Pods that wait for a Secret would keep the cores busy.
    apis = "policy/v1/PodDisruptionBudget,autoscaling/v2/HorizontalPodAutoscaler,networking.k8s.io/v1/Ingress"
    template = ("template", "gitlab", old, "-n", polled, "-f", values_file(polled), "-a", apis)
    pipeline = '"${@:3}" --no-hooks | "$1" apply --server-side -n "$2" -f -'
    arguments = (tool("kubectl"), polled, tool("helm"), *template)

    def poll(_: int) -> None:
        cluster.run("bash", "-o", "pipefail", "-c", pipeline, "bash", *arguments)

    poll(0)
    upgrade(released, old)
    return Baselines(
        poll=median_cost(poll),
        template=median_cost(lambda _: cluster.helm(*template)),
        upgrade=median_cost(lambda run: upgrade(released, (new, old)[run % 2])),
    )
