"""The Siphon and Orbit controllers. The tests write the GitLabCore's status themselves."""

import time

import pytest
import yaml

from bridge_lab.assertions.waiting import condition, consistently, eventually
from bridge_lab.cluster import admission, manifests
from bridge_lab.resources import addons
from bridge_lab.resources.addons import AddOn
from bridge_lab.standin.addons import definitions, tables_layer
from bridge_shared.api import names
from bridge_shared.charts.values import merge

SLOT = "siphon_producer_main_slot"
PRODUCER = "pipeline-siphon-producer-main"


@pytest.fixture(scope="module", autouse=True)
def controllers(start_module_controller, lab):
    options = merge(lab.options, {"env": {"SIPHON_TABLES_CHECK_INTERVAL": "2s"}})
    return [
        start_module_controller(f"gitlab-{name}-controller", wait=False, **options)
        for name in ("siphon", "orbit")
    ]


def generations(addon):
    return {it["metadata"]["generation"] for it in addon.children("Deployment")}


def pod_spec(api, name):
    return api.get("Deployment", name)["spec"]["template"]["spec"]


def test_only_the_first_apply_waits_for_gitlab(api, gitlab):
    siphon = AddOn(api, addons.siphon()).create()
    siphon.shows("Initialized", "False", "GitLabNotFound", replicationSlot=SLOT, phase="Preparing")
    for status, reason in (
        ({"available": False}, "GitLabNotReady"),
        ({"gitlabVersion": None}, "GitLabVersionPending"),
        ({"clickHouseEnabled": False}, "GitLabClickHouseNotConfigured"),
    ):
        gitlab(**status)
        siphon.shows("Initialized", "False", reason, phase="Preparing")
    assert not siphon.children("Deployment")

    gitlab(targetVersion="10.5.0")
    status = siphon.ready(phase="Running", version="2.0.0", gitlabVersion="19.4.0", instance="gitlab")
    assert (status["tablesSource"], status["tablesConfigMap"]) == ("ConfigMap", "pipeline-siphon-tables")
    assert api.get("ConfigMap", "pipeline-siphon-tables")["data"] == definitions("19.4.0")
    pod = pod_spec(api, PRODUCER)
    assert pod["volumes"][0]["configMap"]["name"] == "pipeline-siphon-tables"
    assert pod["initContainers"][0]["volumeMounts"][0]["mountPath"] == "/etc/tables/db/siphon/tables/"

    gitlab(available=False, gitlabVersion=None)
    siphon.shows("ReferencesReady", "False", "GitLabNotReady")
    siphon.ready(phase="Running", gitlabVersion="19.4.0")
    siphon.repairs("ServiceAccount", f"{PRODUCER}-sa")
    siphon.edit(sink={"database": "elsewhere"})
    siphon.ready(sink={"host": "clickhouse.invalid", "database": "elsewhere"})
    assert generations(siphon) == {2}

    gitlab("another", available=False)
    siphon.edit(gitlabRef={"name": "another"})
    siphon.shows("Initialized", "False", "GitLabNotReady", phase="Running", instance="gitlab")


@pytest.mark.soak
def test_patches_apply_to_both_add_ons(api, gitlab):
    gitlab()
    text = "- {op: add, path: /spec/minReadySeconds, value: 1}"
    patches = [{"target": {"kind": kind}, "patch": text} for kind in ("Deployment", "Absent")]
    for addon in (AddOn(api, addons.siphon()), AddOn(api, addons.orbit())):
        addon.create().ready()
        addon.edit(chart={"patches": patches})
        assert "spec.chart.patches[1]" in condition(addon.ready(), "PatchesUnmatched", "True")["message"]
        assert {it["spec"].get("minReadySeconds") for it in addon.children("Deployment")} == {1}


@pytest.mark.soak
def test_a_moved_tag_rolls_the_pods_once_and_an_outage_changes_nothing(api, gitlab, lab, audit, controllers):
    def push(files):
        return lab.registry.push_image("moving", "v19.4.0", [tables_layer(files)])["digest"]

    gitlab()
    first = push({"a.yml": "table: a"})
    siphon = AddOn(api, addons.siphon(tables={"image": f"{lab.host}/moving:v{{gitlabVersion}}"})).create()
    siphon.ready(tablesDigest=first, tableCount=1)
    siphon.ready(tablesDigest=push({"a.yml": "table: a", "b.yml": "table: b"}), tableCount=2)
    assert generations(siphon) == {2}

    # Settled, it asks for the digest at its pace, fetches nothing, and writes nothing but the time.
    mark, blobs, since = audit.mark(), lab.registry.log().count("GET /v2/moving/blobs"), time.monotonic()
    asked, checked = lab.registry.log().count("GET /v2/moving/manifests"), siphon.status["tablesCheckedAt"]
    for poke in range(5):
        api.patch("Siphon", siphon.name, {"metadata": {"labels": {"poke": str(poke)}}})
    eventually(lambda: siphon.status["tablesCheckedAt"] != checked)
    assert lab.registry.log().count("GET /v2/moving/manifests") - asked <= (time.monotonic() - since) / 2 + 1
    assert lab.registry.log().count("GET /v2/moving/blobs") == blobs
    writes = audit.since(mark).writes(user=controllers[0].user, namespace=api.namespace, dry_runs=True)
    assert {key for it in writes for key in it.body["status"]} == {"tablesCheckedAt"}

    push({"huge.yml": "x" * 921_601})
    siphon.shows("TablesResolved", "False", "TablesTooLarge", tableCount=2)
    lab.registry.down()
    try:
        assert "stay in use" in siphon.shows("TablesResolved", "False", "TablesFetchFailed")["message"]
        assert set(siphon.repairs("ConfigMap", "pipeline-siphon-tables")["data"]) == {"a.yml", "b.yml"}
        siphon.ready(phase="Running")
        gitlab(gitlabVersion="19.9.0")
        siphon.shows("Initialized", "False", "TablesFetchFailed", phase="Running", gitlabVersion="19.4.0")
        assert generations(siphon) == {2}

        siphon.edit(tables={"source": "ImageVolume", "pullSecretRef": {"name": "pull"}})
        status = siphon.ready(tablesSource="ImageVolume", tablesImage=f"{lab.host}/moving:v19.9.0")
        assert not status.keys() & {"tablesDigest", "tablesCheckedAt", "tablesConfigMap", "tableCount"}
        assert api.find("ConfigMap", "pipeline-siphon-tables") is None
        assert pod_spec(api, PRODUCER)["imagePullSecrets"] == [{"name": "pull"}]
    finally:
        lab.registry.up()


def test_bad_inputs_are_named_and_a_version_can_come_from_a_config_map(api, gitlab):
    gitlab()
    version = {"version": None, "versionRef": {"kind": "ConfigMap", "name": "versions", "key": "siphon"}}
    siphon = AddOn(api, addons.siphon(tables={"image": "Not an image"})).create()
    siphon.shows("Stalled", "True", "TablesImageInvalid")
    siphon.edit(tables={"image": None, "pullSecretRef": {"name": "pull"}})
    assert "Secret pull" in siphon.shows("Stalled", "True", "TablesFetchFailed")["message"]
    api.apply(manifests.secret("pull", {".dockerconfigjson": '{"auths": {}}'}))
    siphon.edit(version=version)
    siphon.shows("Stalled", "True", "VersionUnresolved")
    api.apply(manifests.config_source("ConfigMap", "versions", "9.9.9", key="siphon"))
    eventually(lambda: "9.9.9" in condition(siphon.get(), "Stalled")["message"])
    api.patch("ConfigMap", "versions", {"data": {"siphon": "2.0.0"}})
    siphon.ready(version="2.0.0")
    siphon.edit(chart={"values": {"unheardOf": True}})
    siphon.shows("Stalled", "True", "RenderFailed", phase="Failed")
    siphon.repairs("ServiceAccount", f"{PRODUCER}-sa")


@pytest.mark.soak
def test_a_slot_that_is_shared_stopped_or_left_behind_has_a_lasting_warning(api, gitlab):
    def notes():
        return api.list("ConfigMap", labels="siphon.apps.gitlab.com/retained-slot")

    def warnings():
        return [it for it in api.list("Event") if it["reason"] == "ReplicationSlotRetained"]

    gitlab()
    siphon = AddOn(api, addons.siphon()).create()
    siphon.ready()
    assert not condition(siphon.get(), "SlotAtRisk")
    source = {"host": f"postgresql.{api.namespace}.svc.cluster.local", "advisoryLockID": 2}
    second = AddOn(api, addons.siphon("second", source=source, gitlabRef={"name": "absent"})).create()
    assert "/second" in siphon.shows("SlotAtRisk", "True", "ReplicationSlotShared")["message"]
    assert "/pipeline" in second.shows("SlotAtRisk", "True", "ReplicationSlotShared")["message"]
    second.delete()
    assert "Do not drop it" in warnings()[0]["message"] and not notes()

    siphon.edit(chart={"values": {"deployments": {PRODUCER: {"replicas": 0}}}})
    stopped = siphon.shows("SlotAtRisk", "True", "ReplicationSlotRetained")["message"]
    siphon.delete()
    (note,) = notes()
    assert "ownerReferences" not in note["metadata"]
    assert any(it["type"] == "Warning" and it["message"] == note["data"]["warning"] for it in warnings())
    for text in (stopped, note["data"]["warning"]):
        assert f"SELECT pg_drop_replication_slot('{SLOT}'); DROP PUBLICATION siphon_producer_main;" in text
        assert "siphon_stream_main_db" in text
    eventually(lambda: not siphon.children("Deployment") and not siphon.children("ConfigMap"))
    assert not [it for it in api.list("Secret") if "release-record" in it["metadata"]["name"]]

    siphon.create().ready()
    assert not notes()


def test_an_orbit_waits_refuses_and_takes_nats_from_its_siphon(api, gitlab, kubelet, audit, controllers):
    api.apply(manifests.secret("nats-user", {"name": "cdc"}))
    api.apply(manifests.secret("nats-password", {"password": "stand-in-nats-password"}))
    api.apply(manifests.secret("nats-tls", addons.certificate("nats.test")))
    auth = {
        "usernameSecretRef": {"name": "nats-user", "key": "name"},
        "passwordSecretRef": {"name": "nats-password", "key": "password"},
    }
    gitlab(gitlabVersion="19.3.9")
    orbit = AddOn(api, addons.orbit()).create()
    assert (
        "19.3.9, and Orbit needs 19.4"
        in orbit.shows("Stalled", "True", "GitLabTooOld", phase="Failed")["message"]
    )
    gitlab()
    orbit.shows("Initialized", "False", "SiphonNotFound", phase="Preparing")
    held = kubelet.never_ready(api.namespace, name="consumer")
    kubelet.never_ready(api.namespace, name="reconciler")  # It does not count.
    siphon = AddOn(api, addons.siphon(queue={"auth": auth, "tls": {"secretName": "nats-tls"}})).create()
    orbit.shows("Initialized", "False", "SiphonNotReady")
    gitlab("another")
    orbit.edit(gitlabRef={"name": "another"})
    held.lift()
    refusal = orbit.shows("Stalled", "True", "SiphonOfAnotherInstance")["message"]
    assert "GitLabCore gitlab, and this Orbit serves another" in refusal and not orbit.children("Deployment")

    orbit.edit(gitlabRef={"name": "gitlab"})
    orbit.ready(jwtSecretRef={"name": "orbit-jwt", "key": "key"})
    config = yaml.safe_load(api.get("ConfigMap", "graph-orbit-dispatcher-config")["data"]["config.yaml"])
    assert (config["nats"]["url"], config["nats"]["username"]) == ("tls://nats.invalid:4222", "cdc")
    assert config["clickhouse"]["datalake"]["database"] == addons.DATALAKE
    assert all(name in str(pod_spec(api, "graph-orbit-dispatcher")) for name in ("nats-password", "nats-tls"))
    read = {it.name for it in audit.records().where(user=controllers[1].user, resource="secrets", verb="get")}
    assert {name for name in read if not name.endswith("release-record")} == {"nats-user"}

    kubelet.never_ready(api.namespace, name="producer")
    api.delete("Pod", api.list("Pod", labels=f"app={PRODUCER}")[0]["metadata"]["name"])
    siphon.shows("Available", "False")
    orbit.shows("ReferencesReady", "False", "SiphonNotReady")
    orbit.ready(phase="Running")
    orbit.repairs("ServiceAccount", "graph-orbit")
    assert generations(orbit) == {1}


@pytest.mark.soak
def test_the_endpoint_is_read_from_the_render_and_namesakes_keep_apart(
    api, gitlab, kubelet, audit, controllers
):
    gitlab()
    kubelet.assume_present(api.namespace, "own-tls")
    siphon = AddOn(api, addons.siphon("same")).create()
    values = {
        "fullnameOverride": "kg",
        "webserver": {"service": {"grpcPort": 443}},
        "tls": {"existingSecret": "own-tls"},
    }
    orbit = AddOn(api, addons.orbit("same", siphonRef={"name": "same"}, chart={"values": values})).create()
    endpoint = f"tls://kg-webserver.{api.namespace}.svc.cluster.local:443"
    orbit.ready(grpcEndpoint=endpoint, caSecretRef={"name": "own-tls", "key": "ca.crt"})
    orbit.edit(chart={"values": {"tls": {"enabled": False}}})
    orbit.ready(grpcEndpoint=None, caSecretRef=None)
    orbit.edit(tls=None, chart={"values": {"tls": None}})
    orbit.ready(grpcEndpoint=None, caSecretRef=None)

    mark = audit.mark()
    api.patch("Orbit", "same", {"metadata": {"labels": {"poke": "1"}}})
    consistently(
        lambda: (
            not audit.since(mark).writes(user=controllers[1].user, namespace=api.namespace, dry_runs=True)
        ),
        1,
    )

    orbit.delete()
    assert len(siphon.children("Deployment")) == 3 and api.find("Secret", "same.siphon.release-record")
    by_siphon, by_orbit = (
        {
            (it.resource, it.name)
            for it in audit.writes(user=who.user, namespace=api.namespace)
            if it.resource != "events"
        }
        for who in controllers
    )
    assert by_siphon and by_orbit and not by_siphon & by_orbit


@pytest.mark.soak
def test_an_older_record_takes_no_edit_back_and_a_full_quota_is_quoted(api, gitlab):
    gitlab()
    siphon = AddOn(api, addons.siphon()).create()
    siphon.ready()
    record = siphon.copy_record()
    with admission.pod_quota(api):
        siphon.edit(sink={"database": "elsewhere"})
        assert "exceeded quota" in siphon.shows("Ready", "False", "PodsRefused", 60)["message"]
    siphon.ready()

    siphon.restore_record(record)
    siphon.retry()

    siphon.shows("RecordRecovered", "True", "RecordWasBehind", 60)
    siphon.ready(sink={"host": "clickhouse.invalid", "database": "elsewhere"})
    assert generations(siphon) == {2}


def test_an_older_record_takes_no_edit_of_an_orbit_back(api, gitlab):
    def images():
        return {
            it["spec"]["template"]["spec"]["containers"][0]["image"] for it in orbit.children("Deployment")
        }

    gitlab()
    AddOn(api, addons.siphon()).create()
    orbit = AddOn(api, addons.orbit()).create()
    orbit.ready()
    record, before = orbit.copy_record(), images()
    orbit.edit(chart={"values": {"image": {"tag": "edited"}}})
    orbit.ready()
    assert images() != before
    rollouts = generations(orbit)

    orbit.restore_record(record)
    orbit.retry()

    orbit.shows("RecordRecovered", "True", "RecordWasBehind", 60)
    orbit.ready()
    assert generations(orbit) == rollouts


def test_a_siphon_names_the_values_that_it_overrides(api, gitlab):
    gitlab()
    siphon = AddOn(api, addons.siphon(chart={"values": {"waitForMigrations": {"enabled": True}}})).create()
    message = condition(siphon.ready(), "ValuesOverridden", "True")["message"]
    assert message == "waitForMigrations.enabled is forced to false."

    siphon.edit(chart=None)
    assert not condition(siphon.ready(), "ValuesOverridden")


@pytest.mark.soak
def test_a_failed_chart_test_uninstalls_a_first_install_and_rolls_back_a_change(api, gitlab, kubelet):
    gitlab()
    AddOn(api, addons.siphon()).create()
    failing = kubelet.fail(api.namespace, name="orbit-test")
    release = {"test": {"enabled": True}, "remediation": {"strategy": "Uninstall"}}
    orbit = AddOn(api, addons.orbit(release=release)).create()
    orbit.shows("Remediated", "True", "Uninstalled", grpcEndpoint=None)
    orbit.shows("TestSuccess", "False", "TestFailed")
    eventually(lambda: not orbit.children("Deployment"))

    failing.lift()
    orbit.annotate(names.RETRY, "1")
    orbit.shows("TestSuccess", "True")
    endpoint = orbit.ready()["grpcEndpoint"]

    kubelet.fail(api.namespace, name="orbit-test")
    values = {"webserver": {"service": {"grpcPort": 443}}}
    orbit.edit(release={"remediation": {"strategy": "Rollback"}}, chart={"values": values})
    orbit.shows("Remediated", "True", "RolledBack", grpcEndpoint=endpoint)
    assert api.get("Service", "graph-orbit-webserver")["spec"]["ports"][1]["port"] == 50054


def test_a_siphon_is_rolled_back_and_a_successor_does_not_ask_the_registry_early(
    api, gitlab, kubelet, lab, audit, controllers, monkeypatch
):
    gitlab()
    lab.publish_tables("19.4.0", repository="paced")
    release = {"remediation": {"strategy": "Rollback"}}
    siphon = AddOn(api, addons.siphon(tables={"image": f"{lab.host}/paced:v19.4.0"})).create()
    siphon.ready()

    controller = controllers[0]
    controller.stop()
    monkeypatch.delitem(controller.env, "SIPHON_TABLES_CHECK_INTERVAL")
    mark, requests = audit.mark(), lab.registry.log().count("/v2/paced/")
    controller.start()
    eventually(
        lambda: audit.since(mark).where(
            user=controller.user, namespace=api.namespace, resource="configmaps", verb="get"
        )
    )
    consistently(
        lambda: not audit.since(mark).writes(user=controller.user, namespace=api.namespace, dry_runs=True), 1
    )
    assert lab.registry.log().count("/v2/paced/") == requests

    api.patch("Deployment", PRODUCER, {"spec": {"progressDeadlineSeconds": 1}})
    kubelet.fail_pull(api.namespace, image="siphon:broken")
    siphon.edit(release=release, chart={"values": {"image": {"tag": "broken"}}})
    siphon.shows("Remediated", "True", "RolledBack")
    assert not pod_spec(api, PRODUCER)["containers"][0]["image"].endswith(":broken")
    monkeypatch.undo()
    controller.stop()
    controller.start(wait=False)
