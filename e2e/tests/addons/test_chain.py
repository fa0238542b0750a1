"""All four controllers as processes, each under its own rights, on stand-in charts."""

import base64

import pytest

from bridge_lab.assertions.waiting import condition, consistently, eventually
from bridge_lab.cluster import manifests
from bridge_lab.cluster.audit import Records
from bridge_lab.resources import addons
from bridge_lab.resources.addons import AddOn
from bridge_lab.resources.instance import WEBSERVICE, Instance, latest, static
from bridge_lab.standin import gitlab

LEAN = {"global": {"kas": {"enabled": False}}}
OWN_KINDS = {
    "core": {"gitlabcores", "gitlabsecrets"},
    "secrets": {"gitlabsecrets"},
    "siphon": {"siphons"},
    "orbit": {"orbits"},
}


@pytest.fixture(scope="module")
def controllers(start_module_controller, module_repository, lab, tmp_path_factory):
    module_repository.publish(gitlab.package("10.4.0", tmp_path_factory.mktemp("charts")))
    polling = {"DYNAMIC_CHART_POLL_INTERVAL": "1s", "REFERENCE_POLL_INTERVAL": "1s"}
    return {
        name: start_module_controller(
            f"gitlab-{name}-controller", **({"env": polling} if name == "core" else lab.options)
        )
        for name in OWN_KINDS
    }


def create_core(api, version, **fields):
    upgrade = {"skipBatchedMigrationCheck": True}
    return Instance(api).create(version, values=LEAN, upgrade=upgrade, **addons.gitlab_fields() | fields)


def chain(api):
    for secret in addons.prerequisites(api.namespace):
        api.apply(secret)
    return AddOn(api, addons.siphon()), AddOn(api, addons.orbit())


def connected(core):
    return core.until(
        lambda it: all(condition(it, type, "True") for type in ("OrbitConnected", "Ready")),
        what="GitLab to be Ready and connected",
    )


def webservice(core):
    return core.api.get("Deployment", WEBSERVICE)


def generation(core):
    return webservice(core)["metadata"]["generation"]


def trusted(core):
    """The sources of the volume that GitLab builds its trust store from."""
    volumes = webservice(core)["spec"]["template"]["spec"]["volumes"]
    sources = [
        source
        for it in volumes
        if "ca-cert" in it["name"]
        for source in it.get("projected", {}).get("sources", [])
    ]
    return [(source.get("secret") or source["configMap"])["name"] for source in sources]


@pytest.mark.soak
def test_the_chain_converges_from_its_end_follows_an_upgrade_and_comes_apart(
    api, controllers, audit, module_repository, kubelet, tmp_path
):
    siphon, orbit = chain(api)
    orbit.create().shows("Initialized", "False", "GitLabNotFound", phase="Preparing")
    siphon.create().shows("Initialized", "False", "GitLabNotFound", phase="Preparing")
    core = create_core(api, latest())

    connected(core)
    siphon.ready(gitlabVersion="19.4.0", tableCount=3)
    orbit.ready(gitlabVersion="19.4.0", grpcEndpoint=f"tls://{addons.orbit_host(api.namespace)}:50054")
    config = str([it["data"] for it in core.children("ConfigMap")])
    assert addons.orbit_host(api.namespace) in config

    # The tables follow the schema, and do not wait for the rest of the hop.
    with kubelet.hold(api.namespace, name="webservice", image="v19.5.0", env={"BYPASS_SCHEMA_VERSION": None}):
        module_repository.publish(gitlab.package("10.5.0", tmp_path))
        core.until(lambda it: it["upgrade"]["step"] == "Restart")
        assert siphon.ready(gitlabVersion="19.5.0")["tablesImage"].endswith("/tables:v19.5.0")
    core.runs("10.5.0")
    orbit.ready(gitlabVersion="19.5.0")
    assert "19.5.0" in api.get("ConfigMap", "pipeline-siphon-tables")["data"]["issues.yml"]

    # The tables moved only after GitLab said that it runs the new version, not when that became its target.
    writes = audit.writes(namespace=api.namespace, subresource="status")
    writes = Records(it for it in writes if "/apps.gitlab.com/" in it.uri)
    moved = [it.resource for it in writes if (it.body.get("status") or {}).get("gitlabVersion") == "19.5.0"]
    assert moved[0] == "gitlabcores"
    for addon in (siphon, orbit):
        phases = [it.body["status"].get("phase") for it in writes.where(name=addon.name)]
        assert list(dict.fromkeys(filter(None, phases))) == ["Preparing", "Running"]

    before = generation(core)
    siphon.delete()
    orbit.shows("Initialized", "False", "SiphonNotFound", phase="Running")
    assert generation(core) == before
    core.delete()
    orbit.shows("Initialized", "False", "GitLabNotFound", phase="Running")
    orbit.shows("Available", "True")
    assert len(orbit.children("Deployment")) == 4

    passwords = {"siphon-source", "siphon-sink", "orbit-datalake", "orbit-graph", "orbit-jwt", "orbit-tls"}
    for name, controller in controllers.items():
        records = audit.records().where(user=controller.user)
        assert not records.forbidden()
        written = {it.resource for it in records.writes(dry_runs=True) if "/apps.gitlab.com/" in it.uri}
        assert written == OWN_KINDS[name]
        if name in ("siphon", "orbit"):
            reads = records.where(resource="secrets")
            assert not passwords & {it.name for it in reads}
            assert all("labelSelector" in it.query for it in reads if it.verb in ("list", "watch"))


@pytest.mark.soak
def test_gitlab_never_waits_for_the_orbit_and_follows_its_ca(api, controllers, kubelet):
    siphon, orbit = chain(api)
    api.apply(manifests.secret("company-ca", {"company.crt": addons.certificate("company.test")["ca.crt"]}))
    core = create_core(api, static("10.4.0"))
    core.set_values({"global": {"certificates": {"customCAs": [{"secret": "company-ca"}]}}})
    core.runs("10.4.0")
    core.shows("OrbitConnected", "False", "OrbitNotFound")
    orbit.create().shows("Initialized", "False", "SiphonNotFound")
    core.shows("OrbitConnected", "False", "OrbitEndpointPending")
    siphon.create()

    (managed,) = connected(core)["managedCAs"]
    assert managed | {"notAfter": None} == {
        "sourceKind": "Orbit",
        "sourceName": "graph",
        "configMap": "gitlab-operator-cas",
        "key": "orbit-graph.crt",
        "subject": "CN=Stand-in Orbit",
        "notAfter": None,
    }
    assert trusted(core)[:2] == ["company-ca", "gitlab-operator-cas"]
    first = base64.b64decode(api.get("Secret", "orbit-tls")["data"]["ca.crt"]).decode()
    assert api.get("ConfigMap", "gitlab-operator-cas")["data"] == {"orbit-graph.crt": first}

    # A rotation is one rollout, and a private key that shares the file stays behind.
    before, renewed = generation(core), addons.certificate(addons.orbit_host(api.namespace))
    api.apply(manifests.secret("orbit-tls", renewed | {"ca.crt": renewed["tls.key"] + renewed["ca.crt"]}))
    eventually(lambda: generation(core) > before)
    connected(core)
    assert api.get("ConfigMap", "gitlab-operator-cas")["data"] == {"orbit-graph.crt": renewed["ca.crt"]}
    assert generation(core) == before + 1

    api.apply(manifests.secret("orbit-jwt", {"key": addons.jwt_key()}))
    eventually(lambda: generation(core) == before + 2)

    # An Orbit that loses its pods, goes and comes back restarts nothing.
    down = kubelet.never_ready(api.namespace, name="graph-orbit")
    for pod in api.list("Pod", labels="app.kubernetes.io/component=indexer"):
        api.delete("Pod", pod["metadata"]["name"])
    orbit.shows("Available", "False")
    orbit.delete()
    core.shows("OrbitConnected", "False", "OrbitNotFound")
    down.lift()
    orbit.create().ready()
    connected(core)
    consistently(lambda: generation(core) == before + 2, 1)

    core.edit(orbitRef=None)
    core.until(lambda it: condition(it, "Ready", "True") and not it.get("managedCAs"))
    assert not condition(core.get(), "OrbitConnected")
    assert "gitlab-operator-cas" not in trusted(core) and "company-ca" in trusted(core)
    assert api.find("ConfigMap", "gitlab-operator-cas") is None

    core.delete()
    siphon.shows("Initialized", "False", "GitLabNotFound", phase="Running")
    siphon.shows("Available", "True")
    orbit.delete()
    assert len(siphon.children("Deployment")) == 3
