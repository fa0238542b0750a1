"""Whole adoptions, with the controller running throughout."""

import pytest
import yaml

from bridge_lab.assertions.waiting import eventually
from bridge_lab.cluster.manifests import claim, expandable_storage_class, secret
from bridge_lab.programs.processes import CommandError as HelmError
from bridge_lab.resources.adoption import section
from bridge_lab.resources.instance import WEBSERVICE, milestones, static
from bridge_lab.standin import predecessors
from bridge_shared.api import names
from bridge_shared.charts.values import nest

pytestmark = pytest.mark.usefixtures("controller")

TO_DROP = {"gitlab.webservice.extraEnv.DROP_ME": "1", "gitlab.webservice.nodeSelector.disk": "any"}


def pod_spec(api):
    return api.get("Deployment", WEBSERVICE)["spec"]["template"]["spec"]


def assert_dropped_fields_go(estate, version):
    assert "DROP_ME" in str(pod_spec(estate.api)) and "nodeSelector" in pod_spec(estate.api)
    estate.instance.set_values(nest(dict.fromkeys(TO_DROP)))
    estate.instance.runs(version)
    assert "DROP_ME" not in str(pod_spec(estate.api)) and "nodeSelector" not in pod_spec(estate.api)


def assert_first_hop_waits_for_batched_migrations(estate, kubelet, audit, controller):
    mark, namespace = audit.mark(), estate.api.namespace
    with kubelet.hold(namespace, name="-batched-", image="v19.3.0") as held:
        estate.instance.set_version({"type": "Latest", "major": 10})
        eventually(lambda: held.caught, 120)
        estate.instance.until(lambda it: "for batched background migrations" in str(it["conditions"]))
        assert milestones(audit.since(mark).writes(user=controller.user, namespace=namespace)) == [
            "job batched v19.3.0"
        ]
    estate.instance.runs("10.4.0")
    told = milestones(audit.since(mark).writes(user=controller.user, namespace=namespace))
    assert told.count("hook upgrade-check") == 1


@pytest.mark.parametrize("program", [pytest.param("helm3", marks=pytest.mark.soak), "helm"])
def test_a_helm_release_moves_in_untouched_and_helm_can_no_longer_touch_it(
    estate, api, audit, controller, program
):
    node_port = {"gitlab.webservice.service.type": "NodePort"}
    estate.install("helm", TO_DROP | node_port, program=program, small=False)
    estate.helm("upgrade", "gitlab", estate.chart(), "--reuse-values", program=program)
    api.patch("Deployment", WEBSERVICE, {"spec": {"replicas": 6}}, subresource="scale", manager="autoscaler")
    predecessors.await_settled(api)
    before, mark = estate.snapshot(), audit.mark()

    preview = estate.adopt("--from", "helm", answer="y\n")

    assert [section(preview, it) for it in ("Changes", "Restarts", "Deleted", "Left")] == [[]] * 4
    estate.instance.runs("10.3.0")
    assert estate.snapshot() == before
    assert before.replicas[f"Deployment {WEBSERVICE}"] == 6
    assert {"Deployment gitlab-registry", "Deployment gitlab-toolbox"} <= before.pods.keys()
    told = milestones(audit.since(mark).writes(user=controller.user, namespace=api.namespace))
    assert sorted(it for it in told if it.startswith(("hook", "job"))) == ["hook secrets"] * 2 + [
        "job all v19.3.0"
    ]
    spec = estate.instance.get()["spec"]
    assert (spec["version"], spec["domain"]) == (static("10.3.0"), "example.test")

    with pytest.raises(HelmError, match="not found"):
        estate.helm("uninstall", "gitlab", program=program)
    with pytest.raises(HelmError, match="ownership"):
        estate.helm("upgrade", "--install", "gitlab", estate.chart(), program=program, values={})
    mark = audit.mark()
    assert "already adopted" in estate.adopt("--from", "helm")
    assert estate.writes_since(mark) == []
    assert estate.snapshot() == before

    assert_dropped_fields_go(estate, "10.3.0")
    assert estate.snapshot().replicas == before.replicas


def test_the_preview_names_a_pinned_gitlab_version(estate):
    estate.install("helm", {"global.gitlabVersion": "19.2.1"})

    preview = " ".join(estate.adopt("--from", "helm", "--dry-run").split())

    assert "It runs GitLab 19.2.1" in preview
    assert "the values set global.gitlabVersion" in preview


@pytest.mark.soak
def test_the_preview_allows_for_an_enlarged_claim_and_an_account_that_goes(estate, api):
    api.apply(expandable_storage_class())
    before = estate.install("helm", {"extraObjects": [claim("10Gi")], "global.serviceAccount.enabled": True})
    for size, patch in (("10Gi", {}), ("20Gi", {"spec": claim("20Gi")["spec"]})):
        api.patch("PersistentVolumeClaim", "scratch", patch)
        status = {"phase": "Bound", "capacity": {"storage": size}}
        api.patch("PersistentVolumeClaim", "scratch", {"status": status}, subresource="status")
    drafted = yaml.safe_load(estate.adopt("--from", "helm", "-o", "yaml"))
    del drafted["spec"]["chart"]["values"]["global"]["serviceAccount"]
    api.apply(drafted)

    preview = estate.adopt("--from", "helm", "--yes")

    estate.instance.runs("10.3.0")
    restarts = sorted(line.partition(" (")[0] for line in section(preview, "Restarts"))
    assert "StatefulSet gitlab-gitaly" in restarts
    assert restarts == estate.snapshot().restarted_since(before)
    assert api.get("PersistentVolumeClaim", "scratch")["spec"]["resources"]["requests"]["storage"] == "20Gi"


@pytest.mark.soak
def test_an_adopted_release_upgrades_and_then_cannot_go_back(estate, kubelet, audit, controller):
    before = estate.install("helm", {"shared-secrets.provider": "job"}, program="helm3")
    estate.adopt("--from", "helm", "--yes")
    estate.instance.runs("10.3.0")
    assert_first_hop_waits_for_batched_migrations(estate, kubelet, audit, controller)
    assert before.secrets.items() <= estate.snapshot().secrets.items()
    assert "upgraded from chart 10.3.0 to 10.4.0" in estate.refusal("--undo", "--yes")


@pytest.mark.soak
@pytest.mark.usefixtures("old_crd")
def test_a_v1beta1_gitlab_moves_in_untouched_and_then_upgrades(estate, api, kubelet, audit, controller):
    estate.install("v1beta1", TO_DROP | {"shared-secrets.provider": "job"})
    old = api.get("GitLab", "gitlab")
    reference = {key: old[key] for key in ("apiVersion", "kind")} | {
        "name": "gitlab",
        "uid": old["metadata"]["uid"],
    }
    api.create(secret("made-by-the-operator", {"key": "value"}, ownerReferences=[reference]))
    before, mark = estate.snapshot(), audit.mark()

    preview = estate.adopt("--from", "v1beta1", "--yes")

    assert [section(preview, it) for it in ("Changes", "Restarts", "Deleted")] == [[]] * 3
    assert section(preview, "Left") == ["Secret made-by-the-operator"]
    estate.instance.runs("10.3.0")
    eventually(lambda: api.find("GitLab", "gitlab") is None)
    assert estate.snapshot() == before
    assert "ownerReferences" not in api.get("Secret", "made-by-the-operator")["metadata"]
    assert audit.since(mark).writes(resource="customresourcedefinitions") == []
    metadata = api.get("Deployment", WEBSERVICE)["metadata"]
    assert [it["kind"] for it in metadata["ownerReferences"]] == ["GitLabCore"]
    assert metadata["labels"]["app.kubernetes.io/managed-by"] != "gitlab-operator"
    assert "kubectl.kubernetes.io/last-applied-configuration" not in metadata["annotations"]
    assert "already adopted" in estate.adopt("--from", "v1beta1")

    assert_dropped_fields_go(estate, "10.3.0")
    assert_first_hop_waits_for_batched_migrations(estate, kubelet, audit, controller)


@pytest.mark.soak
def test_a_gitlabcore_from_gitops_is_used_as_it_is_and_the_preview_is_what_happens(
    estate, api, audit, controller
):
    inline = {"global.extraEnv.API_TOKEN": "correct-horse-battery", "gitlab-runner.install": True}
    before = estate.install(
        "helm", TO_DROP | inline | {"global.kas.enabled": True}, version="10.4.0", program="helm3"
    )
    mark = audit.mark()
    drafted = yaml.safe_load(estate.adopt("--from", "helm", "-o", "yaml"))
    assert "correct-horse" not in estate.adopt("--from", "helm", "--dry-run")
    assert estate.writes_since(mark) == []
    assert drafted["spec"]["chart"]["values"]["shared-secrets"] == {"provider": "job"}

    del drafted["spec"]["chart"]["values"]["gitlab"]["webservice"]
    drafted["spec"]["components"]["kas"] = {"enabled": False}
    api.apply(drafted, manager="gitops")
    estate.instance.shows("Ready", "False", "Unmanaged")
    applied, mark = estate.instance.get(), audit.mark()

    preview = estate.adopt("--from", "helm", "--yes")

    estate.instance.runs("10.4.0")
    eventually(lambda: api.find("Deployment", "gitlab-kas") is None)  # Its pods go first.
    after, resource = estate.snapshot(), estate.instance.get()
    assert (resource["spec"], resource["metadata"]["generation"]) == (applied["spec"], 1)
    assert names.SUSPEND not in resource["metadata"].get("annotations", {})
    assert "used as it is" in preview and "nodeSelector" in "".join(section(preview, "Changes"))
    restarts = [line.partition(" (")[0] for line in section(preview, "Restarts")]
    assert f"Deployment {WEBSERVICE}" in restarts and "StatefulSet gitlab-gitaly" not in restarts
    assert sorted(restarts) == after.restarted_since(before)
    assert "DROP_ME" not in str(pod_spec(api)) and "nodeSelector" not in pod_spec(api)
    deleted = set(section(preview, "Deleted"))
    assert "Deployment gitlab-kas" in deleted
    eventually(lambda: estate.snapshot().uids == {k: v for k, v in before.uids.items() if k not in deleted})
    assert section(preview, "Left") == ["Service gitlab-gitlab-runner", "Deployment gitlab-gitlab-runner"]
    assert after.secrets == before.secrets


@pytest.mark.soak
@pytest.mark.parametrize("program", ["helm3", "helm"])
def test_undo_gives_helm_a_release_that_it_can_change_and_uninstall(estate, api, program):
    before = estate.install("helm", TO_DROP, program=program)
    estate.adopt("--from", "helm", "--yes")
    estate.instance.runs("10.3.0")
    assert "not confirmed" in estate.refusal("--undo", answer="n\n")

    estate.adopt("--undo", "--yes")

    assert estate.snapshot() == before
    assert api.find("GitLabCore", "gitlab") is None
    assert [
        it
        for kind in ("Secret", "ConfigMap")
        for it in api.list(kind)
        if ".gitlabcore." in it["metadata"]["name"]
    ] == []
    assert estate.instance.children("Deployment") == estate.instance.children("Job") == []
    assert "ownerReferences" not in api.get("Deployment", WEBSERVICE)["metadata"]
    assert "Helm's already" in estate.adopt("--undo")
    changed = {"gitlab.webservice.maxReplicas": 4}
    estate.helm("upgrade", "gitlab", estate.chart(), "--no-hooks", program=program, values=changed)
    assert "DROP_ME" not in str(pod_spec(api)) and "nodeSelector" not in pod_spec(api)
    assert api.get("HorizontalPodAutoscaler", WEBSERVICE)["spec"]["maxReplicas"] == 4
    estate.helm("uninstall", "gitlab", program=program)
    eventually(lambda: api.list("Deployment") == [])


@pytest.mark.soak
def test_the_secrets_controller_takes_over_from_the_hooks_and_changes_no_secret(
    estate, api, start_controller
):
    before = estate.install(version="10.4.0")
    drafted = yaml.safe_load(estate.adopt("--from", "helm", "-o", "yaml"))
    del drafted["spec"]["chart"]["values"]["shared-secrets"]
    drafted["metadata"]["annotations"] = {names.SUSPEND: "true"}
    api.apply(drafted)
    start_controller("gitlab-secrets-controller")

    preview = estate.adopt("--from", "helm", "--yes")

    assert section(preview, "Changes") == ["GitLabSecrets gitlab is created"] and "stays suspended" in preview
    assert estate.instance.get()["metadata"]["annotations"][names.SUSPEND] == "true"
    estate.instance.annotate(names.SUSPEND, None)
    estate.instance.runs("10.4.0")
    after = estate.snapshot()
    assert before.secrets.items() <= after.secrets.items() and after.pods == before.pods
