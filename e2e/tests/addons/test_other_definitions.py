"""A cluster whose CRDs are not this release's: absent at first, then newer."""

import pytest
import yaml

from bridge_lab.assertions.waiting import condition, eventually
from bridge_lab.cluster.control_plane import Cluster
from bridge_lab.cluster.controllers import Controller
from bridge_lab.cluster.foreign_crds import standin_crds
from bridge_lab.kubelet import Kubelet
from bridge_lab.resources import addons
from bridge_lab.resources.addons import AddOn
from bridge_shared.api import crds
from bridge_shared.api.gitlabcore import GitLabCore
from bridge_shared.api.orbit import Orbit
from bridge_shared.api.siphon import Siphon
from bridge_shared.charts.values import lookup, merge, nest

UNKNOWN = {
    Siphon: ("spec.later", "spec.sink.later", "status.later", "status.sink.later", "status.queue.later"),
    Orbit: ("spec.later", "spec.graph.later", "status.later", "status.jwtSecretRef.later"),
}
FOREIGN = {
    "type": "Audited",
    "status": "True",
    "reason": "Other",
    "message": "",
    "lastTransitionTime": "2026-01-01T00:00:00Z",
}


def newer(kind):
    (crd,) = yaml.safe_load_all(crds.as_yaml(kind))
    for path in UNKNOWN.get(kind, ()):
        schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        for key in path.split("."):
            schema = schema["properties"].setdefault(key, {"type": "string"})
    return crd


@pytest.fixture(scope="module")
def cluster():
    with Cluster(crds=False) as cluster, Kubelet(cluster):
        yield cluster


@pytest.fixture
def api(cluster):
    return cluster.api.within(cluster.create_namespace())


@pytest.mark.soak
def test_absent_kinds_are_waited_for_and_unknown_fields_survive(cluster, api, gitlab, lab):
    cluster.install_crds([newer(Siphon), newer(Orbit), *standin_crds("monitoring.coreos.com")])
    siphon, orbit = AddOn(api, addons.siphon()).create(), AddOn(api, addons.orbit()).create()
    # The APIs are read five times in that.
    options = merge(lab.options, {"env": {"LIVENESS_TIMEOUT": "25s"}})
    with (
        Controller(cluster, "gitlab-siphon-controller", **options),
        Controller(cluster, "gitlab-orbit-controller", **options),
    ):
        for addon in (siphon, orbit):
            assert "does not serve GitLabCore" in addon.shows("Ready", "False", "GitLabNotFound")["message"]
        cluster.install_crds([newer(GitLabCore)])
        gitlab()
        for addon, kind in ((siphon, Siphon), (orbit, Orbit)):
            addon.ready()
            unknown = nest(dict.fromkeys(UNKNOWN[kind], "kept"))
            api.patch(addon.kind, addon.name, {"status": unknown["status"]}, subresource="status")
            add = [{"op": "add", "path": "/status/conditions/-", "value": FOREIGN}]
            api.patch(addon.kind, addon.name, add, subresource="status")
            addon.edit(**unknown["spec"])
        assert len(siphon.children("PodMonitor")) == 3

        siphon.edit(sink={"database": "elsewhere"}, queue={"url": "nats://elsewhere.invalid"})
        orbit.edit(jwtSecretRef={"name": "orbit-graph", "key": "password"})
        gitlab(gitlabVersion="19.5.0")
        for addon, kind in ((siphon, Siphon), (orbit, Orbit)):
            addon.ready(gitlabVersion="19.5.0")
            assert {path: lookup(addon.get(), path) for path in UNKNOWN[kind]} == dict.fromkeys(
                UNKNOWN[kind], "kept"
            )
            assert condition(addon.get(), "Audited") == FOREIGN
        eventually(lambda: "elsewhere" in str(api.get("ConfigMap", "graph-orbit-webserver-config")["data"]))
