"""Kinds that come from other projects' CRDs: the Gateway API and Prometheus. The CRDs are stand-ins."""

import pytest

from bridge_lab.assertions.waiting import condition, eventually
from bridge_lab.cluster.foreign_crds import standin_crds
from bridge_lab.resources.instance import NO_MIGRATIONS
from bridge_shared.api import names

GATEWAY_KINDS = ("Gateway", "HTTPRoute", "EnvoyProxy")
ENVOY = {"envoyGatewayController": {"controllerName": "gateway.envoyproxy.io/gatewayclass-controller"}}
QUICK_DISCOVERY = {"LIVENESS_TIMEOUT": "5s"}


@pytest.fixture(scope="module")
def gateway_api(cluster):
    crds = standin_crds("gateway.networking.k8s.io", "gateway.envoyproxy.io")
    cluster.install_crds(crds)
    yield
    cluster.remove_crds(crds)


def classes(api):
    return api.list("GatewayClass", labels={names.RELEASE_NAMESPACE: api.namespace})


@pytest.mark.soak
def test_switching_the_networking_mode_removes_what_the_last_one_rendered(gateway_api, site, api):
    certificates = {"certManager": {"issuerRef": {"name": "acme", "kind": "ClusterIssuer"}}}
    instance = site.running(
        "10.4.0",
        None,
        NO_MIGRATIONS,
        networking={"envoyGatewayController": ENVOY["envoyGatewayController"] | certificates},
    )
    assert all(map(instance.children, GATEWAY_KINDS))
    assert "ownerReferences" not in classes(api)[0]["metadata"]
    assert (
        instance.children("Gateway")[0]["metadata"]["annotations"]["cert-manager.io/cluster-issuer"] == "acme"
    )

    # No watch covers this kind.
    route = instance.children("HTTPRoute")[0]["metadata"]["name"]
    api.delete("HTTPRoute", route)
    eventually(lambda: api.find("HTTPRoute", route), 30)

    instance.edit(networking={"envoyGatewayController": None, "gateway": {"name": "shared"}})
    instance.runs("10.4.0")
    assert [kind for kind in GATEWAY_KINDS if instance.children(kind)] == ["HTTPRoute"]
    assert classes(api) == []

    instance.edit(networking=None)
    assert not [kind for kind in instance.runs("10.4.0")["renderedKinds"] if "gateway" in kind]
    assert instance.children("HTTPRoute") == []


def test_the_gateway_class_goes_with_its_instance_unless_it_is_orphaned(gateway_api, site, api):
    site.running("10.4.0", None, NO_MIGRATIONS, networking=ENVOY).delete("Orphan")
    assert len(classes(api)) == 1

    site.running("10.4.0", None, NO_MIGRATIONS, networking=ENVOY).delete()
    assert classes(api) == []


@pytest.mark.soak
def test_the_render_follows_the_clusters_apis_and_a_failed_discovery_prunes_nothing(
    site, api, cluster, proxy
):
    crds = standin_crds("monitoring.coreos.com")
    site.start(QUICK_DISCOVERY, proxy=proxy)
    instance = site.running(
        "10.3.0", None, NO_MIGRATIONS | {"gitlab.webservice.metrics.serviceMonitor.enabled": True}
    )
    assert "policy/v1/PodDisruptionBudget" in instance.status["renderedKinds"]
    assert not [kind for kind in instance.status["renderedKinds"] if "monitoring" in kind]

    cluster.install_crds(crds)
    try:
        monitors = eventually(lambda: instance.children("ServiceMonitor"))
        with proxy.refuse(503, where=lambda request: request.uri == "/apis") as discovery:
            discovery.wait(2)
            instance.edit(domain="other.test")
            instance.runs("10.3.0")
            assert instance.children("ServiceMonitor") == monitors
    finally:
        cluster.remove_crds(crds)

    instance.until(lambda it: "monitoring" not in str(it["renderedKinds"]) and condition(it, "Ready", "True"))
