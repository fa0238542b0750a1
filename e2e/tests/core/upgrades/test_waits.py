"""A wait names its true cause, and the step that it names ends it."""

import re
import shlex

import pytest

from bridge_lab.assertions.waiting import condition, consistently
from bridge_lab.cluster import admission
from bridge_lab.cluster.control_plane import Cluster
from bridge_lab.cluster.controllers import Controller
from bridge_lab.kubelet import Kubelet
from bridge_lab.resources.instance import LEAN, NO_MIGRATIONS, WEBSERVICE, Instance, latest, static
from bridge_lab.standin import gitlab
from bridge_shared.api import names
from bridge_shared.charts.values import nest

SIDEKIQ = "gitlab-sidekiq-all-in-1-v2"
GITALY = "gitlab-gitaly"


def run_named_command(cluster, message):
    cluster.kubectl(*shlex.split(message.rpartition("run: kubectl ")[2]))


@pytest.mark.soak
def test_a_full_quota_is_quoted_in_a_hop_and_becomes_a_failure_after_the_timeout(site, api):
    instance = site.running("10.3.0", latest(10))
    with admission.pod_quota(api):
        site.publish("10.3.1")
        message = instance.shows("Progressing", "True", "PodsRefused")["message"]
        assert "exceeded quota: pods" in message
        assert "is running" not in message
        instance.edit(release={"timeout": "1s"})
        assert "exceeded quota: pods" in instance.shows("Stalled", "True", "PodsRefused")["message"]
        instance.edit(release={"timeout": "10m"})

    instance.retry()
    instance.runs("10.3.1")


def test_a_full_quota_is_quoted_in_an_edit(site, api):
    instance = site.running("10.3.0", values=NO_MIGRATIONS)
    with admission.pod_quota(api):
        instance.set_values(nest({"gitlab.webservice.extraEnv.NEW": "1"}))
        message = instance.shows("Ready", "False", "PodsRefused")["message"]
        assert WEBSERVICE in message
        assert "exceeded quota: pods" in message
        assert condition(instance.get(), "Available", "True")

    instance.runs("10.3.0")


def test_a_partition_is_named_and_nothing_is_rolled_back(site, api, cluster):
    instance = site.running("10.3.0", values=NO_MIGRATIONS, release={"remediation": {"strategy": "Rollback"}})
    api.patch("StatefulSet", GITALY, {"spec": {"updateStrategy": {"rollingUpdate": {"partition": 1}}}})

    instance.set_values(nest({"gitlab.gitaly.extraEnv.NEW": "1"}))

    message = instance.shows("Stalled", "True", "RolloutPaused")["message"]
    assert "has partition 1" in message
    run_named_command(cluster, message)
    assert not condition(instance.runs("10.3.0"), "Remediated")


def test_each_paused_deployment_is_named_in_turn(site, api, cluster):
    instance = site.running("10.3.0", values=NO_MIGRATIONS)
    for name in (WEBSERVICE, SIDEKIQ):
        api.patch("Deployment", name, {"spec": {"paused": True}})
    instance.set_values(nest({"global.extraEnv.NEW": "1"}))

    def resume_another_than(last):
        def named(status):
            message = condition(status, "Stalled", "True").get("message", "")
            return re.findall(r"Run: kubectl (rollout resume \S+ -n [\w-]+)", message)

        (command,) = named(instance.until(lambda it: named(it) not in ([], [last])))
        cluster.kubectl(*command.split())
        return command

    resume_another_than(resume_another_than(None))
    instance.runs("10.3.0")


def test_scaling_a_deployment_that_has_rolled_out_is_no_rollout(site, api, kubelet):
    policy = {"timeout": "1h", "remediation": {"strategy": "Rollback"}}
    instance = site.running("10.3.0", values=NO_MIGRATIONS, release=policy)
    with kubelet.never_ready(api.namespace, name=WEBSERVICE):
        instance.set_values(nest({"global.extraEnv.NEW": "1"}))
        instance.until(
            lambda it: condition(it, "Ready")["message"].endswith(f"{WEBSERVICE} has 0 of 1 new pods ready.")
        )
        with kubelet.never_ready(api.namespace, name=SIDEKIQ) as added:
            api.patch("Deployment", SIDEKIQ, {"spec": {"replicas": 2}}, subresource="scale", manager="hpa")
            added.wait()
            instance.edit(release={"timeout": "1ms"})
            instance.until(bool)
            consistently(lambda: not condition(instance.get(), "Stalled"))
        instance.edit(release={"timeout": "1h"})

    assert [it["outcome"] for it in instance.runs("10.3.0")["history"]] == ["Succeeded"] * 2


def test_an_instance_that_was_scaled_to_zero_is_not_ready_and_not_started_unasked(site, api, cluster):
    instance = site.running("10.3.0", values=NO_MIGRATIONS)
    instance.annotate(names.SUSPEND, "true")
    instance.shows("Suspended", "True")
    cluster.kubectl("scale", "deployment", "--all", "--replicas=0", "-n", api.namespace)

    instance.annotate(names.SUSPEND, None)

    message = instance.shows("Available", "False", "ScaledToZero")["message"]
    assert condition(instance.get(), "Ready", "False")
    assert api.get("Deployment", WEBSERVICE)["spec"]["replicas"] == 0
    run_named_command(cluster, message)
    instance.runs("10.3.0")
    assert all(it["status"]["availableReplicas"] for it in instance.children("Deployment"))


@pytest.mark.soak
def test_mended_values_replace_a_gitaly_pod_that_never_became_ready(repository, tmp_path):
    repository.publish(gitlab.package("10.3.0", tmp_path))
    with (
        # With this gate, the StatefulSet controller waits for the broken pod for ever.
        Cluster(feature_gates={"MaxUnavailableStatefulSet": True}) as cluster,
        Kubelet(cluster) as kubelet,
        Controller(cluster, "gitlab-core-controller", repository=repository),
    ):
        api = cluster.api.within(cluster.create_namespace())
        instance = Instance(api).create(static("10.3.0"), values=nest(NO_MIGRATIONS), **LEAN)
        instance.runs("10.3.0")
        broken = kubelet.never_ready(api.namespace, env={"BROKEN": "1"})
        instance.set_values(nest({"gitlab.gitaly.extraEnv.BROKEN": "1"}))
        broken.wait()

        instance.set_values(nest({"gitlab.gitaly.extraEnv": None}))

        instance.runs("10.3.0")
