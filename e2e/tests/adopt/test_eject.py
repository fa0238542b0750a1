"""Whole ejections, with the controller running throughout and real Helm carrying on afterwards."""

import json

import pytest
import yaml

from bridge_console.adopt.handover import ARGO_TRACKING
from bridge_lab.assertions.waiting import eventually
from bridge_lab.cluster.manifests import claim, config_source, expandable_storage_class, secret, workload
from bridge_lab.programs.processes import CommandError as HelmError
from bridge_lab.resources import addons
from bridge_lab.resources.adoption import section
from bridge_lab.resources.ejection import Leaver, restarts
from bridge_lab.resources.instance import LEAN, WEBSERVICE, static
from bridge_lab.standin import gitlab
from bridge_shared.api import names
from bridge_shared.charts.values import lookup, nest
from bridge_shared.release.record.rotations import ROTATIONS

TOKEN = "correct-horse-battery"
PATCH = {
    "target": {"kind": "StatefulSet"},
    "patch": "- {op: add, path: /spec/template/spec/nodeSelector, value: {disk: fast}}",
}
QUICK = {"REFERENCE_POLL_INTERVAL": "1s"}


def traces_of_bridge(api):
    kinds = ("ConfigMap", "Deployment", "Job", "Secret", "Service", "StatefulSet")
    found = (it["metadata"] for kind in kinds for it in api.list(kind))
    return [
        it["name"]
        for it in found
        if ".gitlabcore." in it["name"] or "GitLabCore" in str([it.get("labels"), it.get("ownerReferences")])
    ]


def rotate(instance, password, count):
    instance.api.apply(secret("redis", {"password": password}))

    def shown():
        return instance.api.get("Deployment", WEBSERVICE)["spec"]["template"]["metadata"]["annotations"]

    eventually(lambda: shown()[ROTATIONS] == count)
    instance.ready()


@pytest.mark.soak
@pytest.mark.parametrize("program", ["helm3", "helm"])
def test_an_instance_that_helm_never_knew_leaves_and_can_come_back(
    estate, cluster, api, audit, charts, start_controller, program
):
    start_controller("gitlab-core-controller", charts=charts, env=QUICK)
    start_controller("gitlab-secrets-controller")
    api.apply(config_source("Secret", "private", f"global: {{extraEnv: {{GREETING: {TOKEN}}}}}"))
    chart = {"valuesFrom": [{"kind": "Secret", "name": "private"}], "patches": [PATCH]}
    instance = estate.instance.create(static("10.4.0"), chart=chart, **LEAN)
    instance.runs("10.4.0")
    api.patch("Deployment", WEBSERVICE, {"spec": {"replicas": 3}}, subresource="scale", manager="autoscaler")
    rotate(instance, "a-second-redis-password", "1")
    leaver = Leaver(cluster, api, charts, program)
    api.delete("ServiceAccount", "gitlab-manager")  # It goes when Bridge is uninstalled.
    leaver.await_settled()
    before, mark = leaver.snapshot(), audit.mark()

    masked, shown = leaver.run("values"), leaver.run("values", "--show-secrets").stdout
    assert TOKEN not in masked.stdout and "--show-secrets" in masked.stderr
    assert lookup(yaml.safe_load(masked.stdout), "global.extraEnv.GREETING") == "[redacted]"
    assert lookup(yaml.safe_load(shown), "global.extraEnv.GREETING") == TOKEN
    assert "dry run" in leaver.eject("--dry-run")
    assert "not confirmed" in leaver.refusal(answer="n\n")
    assert estate.writes_since(mark) == []

    preview = leaver.eject(answer="y\n")

    assert leaver.snapshot() == before and TOKEN not in preview
    assert api.find("GitLabCore", "gitlab") is None and api.list("GitLabSecrets") == []
    assert traces_of_bridge(api) == []
    assert "spec.chart.patches (1)" in section(preview, "Helm will not keep")[0]
    assert json.loads(leaver.helm("get", "values", "gitlab", "-o=json")) == yaml.safe_load(shown)
    [listed] = json.loads(leaver.helm("list", "-o=json"))
    assert (listed["revision"], listed["status"], listed["chart"]) == ("1", "deployed", "gitlab-10.4.0")
    assert "is Helm's already" in leaver.eject()

    leaver.upgrade("10.4.0")

    after = leaver.snapshot()
    assert after.restarted_since(before) == restarts(preview) == ["StatefulSet gitlab-gitaly"]
    assert "nodeSelector" not in api.get("StatefulSet", "gitlab-gitaly")["spec"]["template"]["spec"]
    assert (after.uids, after.secrets, after.replicas) == (before.uids, before.secrets, before.replicas)
    assert after.replicas[f"Deployment {WEBSERVICE}"] == 3

    api.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "gitlab-manager"}})
    after = leaver.snapshot()
    estate.adopt("--from", "helm", "--yes")
    instance.runs("10.4.0")
    assert leaver.snapshot() == after
    rotate(instance, "a-third-redis-password", "2")


@pytest.mark.soak
@pytest.mark.parametrize("program", ["helm3", "helm"])
def test_an_adopted_release_leaves_at_a_later_version_with_its_bundled_servers(
    estate, cluster, api, start_controller, tmp_path, program
):
    for version in ("9.9.0", "9.10.0"):
        gitlab.package(version, tmp_path)
    start_controller("gitlab-core-controller", charts=tmp_path, env=QUICK)
    bundled = dict.fromkeys(("postgresql.install", "redis.install", "prometheus.install"), True)
    given = bundled | {"global.psql.host": ""}
    estate.install(
        "helm", given | {"gitlab.webservice.extraEnv.DROP_ME": "1"}, version="9.9.0", program=program
    )
    estate.adopt("--from", "helm", "--yes")
    estate.instance.set_version(static("9.10.0"))
    estate.instance.runs("9.10.0")
    rotate(estate.instance, "a-second-redis-password", "1")
    leaver = Leaver(cluster, api, tmp_path, program)
    leaver.await_settled()
    before = leaver.snapshot()

    preview = leaver.eject("--yes")

    assert leaver.snapshot() == before and traces_of_bridge(api) == []
    taken = set(section(preview, "Taken"))
    assert {"StatefulSet gitlab-postgresql", "ClusterRole gitlab-prometheus-server"} <= taken
    history = json.loads(leaver.helm("history", "gitlab", "-o=json"))
    assert [(it["revision"], it["chart"]) for it in history] == [(2, "gitlab-9.10.0")]
    with pytest.raises(HelmError, match="no 1 version"):
        leaver.helm("rollback", "gitlab", "1")

    leaver.upgrade("9.10.0")

    assert leaver.snapshot() == before and restarts(preview) == []
    assert "DROP_ME" in str(api.get("Deployment", WEBSERVICE)["spec"])
    estate.helm("upgrade", "gitlab", tmp_path / "gitlab-9.10.0.tgz", program=program, values=given)
    assert "DROP_ME" not in str(api.get("Deployment", WEBSERVICE)["spec"])
    leaver.helm("uninstall", "gitlab")
    eventually(lambda: api.list("Deployment") + api.list("StatefulSet") + api.list("Service") == [])
    assert api.find("ClusterRole", "gitlab-prometheus-server") is None
    assert before.secrets == leaver.snapshot().secrets


@pytest.mark.soak
def test_an_instance_that_is_not_settled_is_refused(
    estate, cluster, api, audit, kubelet, charts, start_controller
):
    start_controller("gitlab-core-controller", charts=charts)
    leaver = Leaver(cluster, api, charts)

    def refusal():
        mark = audit.mark()
        said = leaver.refusal("--yes")
        assert estate.writes_since(mark) == []
        return said

    assert "has no GitLabCore gitlab" in refusal()
    api.apply(config_source("ConfigMap", "more", "{}"))
    chart = {"valuesFrom": [{"kind": "ConfigMap", "name": "more"}]}
    with kubelet.hold(api.namespace, name="-migrations-") as held:
        instance = estate.instance.create(static("10.3.0"), chart=chart, **LEAN)
        eventually(lambda: held.caught, 120)
        assert "install at chart 10.3.0 is under way" in refusal()
    instance.runs("10.3.0")

    instance.annotate(names.SUSPEND, "true")
    instance.shows("Suspended", "True")
    assert "dry run" in leaver.eject("--dry-run", "--gitlab-manager-service-account=another")
    api.apply(config_source("ConfigMap", "more", "global: {extraEnv: {LATE: one}}"))
    assert "an edit that is not applied" in refusal()
    api.apply(config_source("ConfigMap", "more", "{}"))

    api.create(secret("leftover", labels={"owner": "helm", "name": "gitlab", "version": "1"}))
    assert "Helm has a release gitlab" in refusal()
    api.delete("Secret", "leftover")

    tracked = f"site:apps.gitlab.com/GitLabCore:{api.namespace}/gitlab"
    instance.annotate(ARGO_TRACKING, tracked)
    assert "Argo CD's Application site" in refusal()


@pytest.mark.soak
@pytest.mark.parametrize("route", ["manifests", "v1beta1"])
def test_what_was_adopted_without_helm_leaves(estate, cluster, api, charts, start_controller, route, request):
    start_controller("gitlab-core-controller", charts=charts)
    given = {"redis.install": True} if route == "manifests" else {}
    if route == "v1beta1":
        request.getfixturevalue("old_crd")
    estate.install(route, given, version="9.9.0", flags=["--server-side"])
    estate.adopt("--from", route, "--yes", *(["--values", estate.values_file(given)] if given else []))
    estate.instance.runs("9.9.0")
    if given:  # An Application that has since been deleted left its mark.
        mark = {ARGO_TRACKING: f"old:/Service:{api.namespace}/gitlab-redis-master"}
        api.patch("Service", "gitlab-redis-master", {"metadata": {"annotations": mark}})
    leaver = Leaver(cluster, api, charts)
    before = leaver.snapshot()

    preview = leaver.eject("--yes")
    leaver.upgrade("9.9.0")

    assert leaver.snapshot() == before and traces_of_bridge(api) == []
    assert restarts(preview) == section(preview, "Refused") == []
    assert ("StatefulSet gitlab-redis-master" in section(preview, "Taken")) == bool(given)
    assert ARGO_TRACKING not in str(api.list("Service"))
    leaver.helm("uninstall", "gitlab")
    eventually(lambda: api.list("Deployment") + api.list("StatefulSet") + api.list("Service") == [])


@pytest.mark.soak
def test_the_preview_names_what_helm_will_refuse_and_its_cures_work(
    estate, cluster, api, charts, start_controller, tmp_path
):
    def extra(size, *values):
        env = [{"name": "TWICE", "value": it} for it in values]
        env.insert(1, {"name": "BETWEEN", "value": "them"})
        return {"extraObjects": [claim(size), workload("Deployment", "extra", container={"env": env})]}

    start_controller("gitlab-core-controller", charts=charts)
    api.apply(expandable_storage_class())
    estate.instance.create(static("10.3.0"), values=extra("10Gi", "1", "0"), **LEAN).runs("10.3.0")
    status = {"phase": "Bound", "capacity": {"storage": "20Gi"}}
    api.patch("PersistentVolumeClaim", "scratch", {"status": status}, subresource="status")
    api.patch("PersistentVolumeClaim", "scratch", {"spec": claim("20Gi")["spec"]})
    leaver = Leaver(cluster, api, charts)

    refused = section(leaver.eject("--yes"), "Refused")

    assert [it.partition(":")[0] for it in refused] == ["Deployment extra", "PersistentVolumeClaim scratch"]
    (tmp_path / "cure.json").write_text(json.dumps(extra("20Gi", "0")))
    before = leaver.snapshot()
    leaver.upgrade("10.3.0", f"--values={tmp_path / 'cure.json'}")
    assert leaver.snapshot() == before


@pytest.mark.soak
def test_gitlab_keeps_its_orbit_and_the_add_ons_keep_running(estate, cluster, api, charts, start_controller):
    with addons.AddOns() as lab:
        start_controller("gitlab-core-controller", charts=charts)
        for name in ("siphon", "orbit"):
            start_controller(f"gitlab-{name}-controller", **lab.options)
        lab.publish_tables("19.4.0")
        for manifest in lab.manifests(api.namespace):
            api.apply(manifest)
        hooks = nest({"shared-secrets.provider": "job"})
        instance = estate.instance.create(static("10.4.0"), values=hooks, **LEAN, **addons.gitlab_fields())
        instance.shows("OrbitConnected", "True", timeout=240)
        eventually(lambda: instance.runs("10.4.0")["managedCAs"])
        leaver = Leaver(cluster, api, charts)
        leaver.await_settled()
        before = leaver.snapshot()

        preview = leaver.eject("--yes")
        leaver.upgrade("10.4.0")

        for manifest in (addons.siphon(), addons.orbit()):
            addons.AddOn(api, manifest).shows("ReferencesReady", "False", "GitLabNotFound")
        assert leaver.snapshot() == before
    assert section(preview, "Left") == ["ConfigMap gitlab-operator-cas"]
    assert [it.split()[0] for it in section(preview, "Notes")] == ["Siphon", "Orbit"]
