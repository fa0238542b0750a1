"""`spec.chart.patches` on a running GitLabCore. `charts/test_patches.py` has what each patch means."""

import json

import pytest

from bridge_lab.assertions.waiting import condition, eventually
from bridge_lab.resources import backups
from bridge_lab.resources.instance import WEBSERVICE, static
from bridge_shared.api.names import API_VERSION


def patch(op, path, value=None, **target):
    return {"target": target, "patch": json.dumps([{"op": op, "path": path, "value": value}])}


@pytest.mark.soak
def test_a_patch_is_applied_reported_and_undone_and_a_bad_one_changes_nothing(quick, api):
    slow = patch(
        "add", "/spec/template/spec/terminationGracePeriodSeconds", 77, name=WEBSERVICE, group="apps"
    )
    instance = quick()
    before = instance.generations()

    def grace():
        return api.get("Deployment", WEBSERVICE)["spec"]["template"]["spec"]["terminationGracePeriodSeconds"]

    usual = grace()
    instance.edit(chart={"patches": [slow, patch("remove", "/spec", name="gitlab-webservise")]})
    told = condition(instance.ready(), "PatchesUnmatched", "True")["message"]
    assert "spec.chart.patches[1] (name gitlab-webservise)" in told
    assert grace() == 77
    assert instance.generations() == before | {"webservice": before["webservice"] + 1}

    for bad, reason in (
        (patch("remove", "/spec/absent", kind="Service"), "PatchFailed"),
        (patch("add", "/spec/minReadySeconds", "soon", kind="Deployment"), "ApplyRefused"),
    ):
        instance.edit(chart={"patches": [bad]})
        instance.shows("Initialized", "False", reason)
        api.delete("Deployment", WEBSERVICE)
        instance.repairs("Service", WEBSERVICE)
        assert eventually(grace) == 77  # A repair applies workloads after Services.
        instance.shows("Available", "True")

    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": WEBSERVICE}}
    renamed = patch("replace", "/metadata/name", "renamed", kind="ConfigMap", name="gitlab-gitaly")
    instance.edit(chart={"patches": [{"patch": json.dumps(budget | {"$patch": "delete"})}, renamed]})
    assert not condition(instance.ready(), "PatchesUnmatched")
    assert grace() == usual
    assert (api.find("PodDisruptionBudget", WEBSERVICE), api.find("ConfigMap", "gitlab-gitaly")) == (
        None,
        None,
    )
    assert api.get("ConfigMap", "renamed")["metadata"]["ownerReferences"][0]["apiVersion"] == API_VERSION


@pytest.mark.soak
def test_patches_reach_hooks_and_every_job_that_is_made_from_the_render(shared_site, api):
    selector = {"patched": "yes"}
    patches = [
        patch("add", "/spec/template/spec/nodeSelector", selector, kind="Job|StatefulSet"),
        patch("add", "/spec/jobTemplate/spec/template/spec/nodeSelector", selector, kind="CronJob"),
    ]
    instance = shared_site.running(
        "10.3.0",
        values={"upgradeCheck.enabled": True},
        chart={"patches": patches},
        components=backups.toolbox(api),
        upgrade={"backup": {"maxAge": "1h"}, "skipBatchedMigrationCheck": False},
    )
    assert "still reach backups" in instance.shows("PatchesUnmatched", "True")["message"]
    instance.set_version(static("10.4.0"))
    instance.runs("10.4.0")

    assert {it.split()[0] for it in shared_site.jobs()} == {
        "all",
        "batched",
        "backup",
        "images",
        "pre",
        "post",
    }
    created = [it.body for it in shared_site.writes(resource="jobs", verb="create")]
    assert any("upgrade-check" in it["metadata"]["name"] for it in created)
    assert [it["spec"]["template"]["spec"].get("nodeSelector") for it in created] == [selector] * len(created)
