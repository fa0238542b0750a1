"""Hooks, chart tests, retries, rollback and uninstall."""

import pytest

from bridge_lab.assertions.waiting import condition, eventually
from bridge_lab.cluster.manifests import workload
from bridge_lab.resources.instance import WEBSERVICE, static
from bridge_shared.api import names

NEW_PODS = {"gitlab": {"webservice": {"podLabels": {"new": "yes"}}}}


def hook(name, weight, policy=None, event="pre-install", account=None):
    annotations = {
        "helm.sh/hook": event,
        "helm.sh/hook-weight": str(weight),
        "helm.sh/hook-delete-policy": policy,
    }
    job = workload("Job", name, spec={"backoffLimit": 0}, serviceAccountName=account)
    return job | {"metadata": {"name": name, "annotations": annotations}}


def job_writes(site, since=None):
    return [f"{it.verb} {it.name}" for it in site.writes(since, resource="jobs")]


def outcomes(status):
    return [(it["action"], it["outcome"]) for it in status["history"]]


@pytest.mark.soak
def test_hooks_run_by_weight_then_name_one_at_a_time_and_go_as_their_policy_says(
    quick, shared_site, api, kubelet, audit
):
    hooks = [
        hook("last", 10, "hook-succeeded"),
        hook("b-kept", 2),
        hook("a-swept", 2, "hook-succeeded,before-hook-creation"),
        hook("upgrade-only", -1, event="pre-upgrade"),
        hook("never", 0, event="post-delete"),
    ]
    with kubelet.hold(api.namespace, name="a-swept") as first:
        instance = quick({"extraObjects": hooks}, wait=False)
        first.wait()
        eventually(lambda: "Job a-swept is running" in instance.shows("Reconciling", "True")["message"])
        assert job_writes(shared_site) == ["create a-swept"]
        assert instance.children("Deployment") == []

    instance.runs("10.3.0")
    assert job_writes(shared_site) == [
        "create a-swept",
        "create b-kept",
        "create last",
        "delete last",
        "delete a-swept",
    ]
    assert "Job never (a post-delete hook)" in condition(instance.get(), "Initialized")["message"]

    mark = audit.mark()
    instance.edit(domain="other.test")
    instance.runs("10.3.0")
    assert job_writes(shared_site, mark)[:3] == ["create a-swept", "delete b-kept", "create b-kept"]


def test_a_hook_names_its_missing_account_and_fails_after_the_timeout(quick, api, kubelet):
    slow = kubelet.hold(api.namespace, name="slow")
    instance = quick(
        {"extraObjects": [hook("slow", 0, account="absent")]}, wait=False, release={"timeout": "2s"}
    )
    assert "ServiceAccount absent" in instance.shows("Stalled", "True", "ServiceAccountNotFound")["message"]

    api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "absent"}})
    assert "spec.release.timeout (2s)" in instance.shows("Initialized", "False", "HooksFailed")["message"]

    instance.edit(release={"timeout": "10m"})
    slow.lift()
    instance.runs("10.3.0")


def test_tests_run_when_asked_for_and_once(quick, shared_site, api):
    instance = quick()
    assert not condition(instance.get(), "TestSuccess")
    assert shared_site.writes(resource="pods") == []

    instance.edit(release={"test": {"enabled": True}})
    instance.shows("TestSuccess", "True", "TestSucceeded")
    instance.edit(release={"timeout": "11m"})

    assert outcomes(instance.runs("10.3.0")) == [("Install", "Succeeded"), ("Test", "Succeeded")]
    assert [it.verb for it in shared_site.writes(resource="pods")] == ["create", "delete"]


@pytest.mark.soak
def test_a_failed_test_is_retried_and_then_rolled_back(quick, shared_site, api, kubelet):
    policy = {"test": {"enabled": True}, "remediation": {"retries": 1, "strategy": "Rollback"}}
    instance = quick(release=policy)
    failing = kubelet.fail(api.namespace, name="test-runner", log="sign-in failed\n")

    instance.set_values(NEW_PODS)

    instance.shows("Remediated", "True", "RolledBack")
    resource = instance.get()
    assert len(failing.caught) == 2
    assert "sign-in failed" in condition(resource, "TestSuccess", "False")["message"]
    assert (
        condition(resource, "Ready", "False")["reason"]
        == condition(resource, "Stalled", "True")["reason"]
        == "TestFailed"
    )
    assert outcomes(resource["status"]) == [
        ("Install", "Succeeded"),
        ("Update", "Failed"),
        ("Rollback", "Succeeded"),
    ]
    assert "new" not in api.get("Deployment", WEBSERVICE)["spec"]["template"]["metadata"]["labels"]

    failing.lift()
    instance.annotate(names.RETRY, "1")
    instance.runs("10.3.0")
    assert "new" in api.get("Deployment", WEBSERVICE)["spec"]["template"]["metadata"]["labels"]
    assert not condition(instance.get(), "Remediated")


def test_by_default_a_failed_rollout_stalls_and_nothing_is_rolled_back(quick, api, kubelet):
    instance = quick()
    kubelet.never_ready(api.namespace, labels={"app": "gitaly", "new": "yes"})

    instance.edit(
        release={"timeout": "2s"}, chart={"values": {"gitlab": {"gitaly": {"podLabels": {"new": "yes"}}}}}
    )

    assert "StatefulSet gitlab-gitaly" in instance.shows("Released", "False", "RolloutFailed")["message"]
    assert condition(instance.get(), "Stalled", "True")
    assert outcomes(instance.status)[-1] == ("Update", "Failed")

    instance.edit(release={"timeout": "10m", "remediation": {"strategy": "Rollback"}})
    instance.edit(chart={"values": {"gitlab": {"gitaly": None}}})
    instance.runs("10.3.0")


def test_a_failed_first_install_is_uninstalled_and_its_record_stays(quick, api, kubelet):
    with kubelet.never_ready(api.namespace, labels={"app": "gitaly"}):
        instance = quick(wait=False, release={"timeout": "2s", "remediation": {"strategy": "Uninstall"}})
        instance.shows("Remediated", "True", "Uninstalled")
        eventually(lambda: api.list("Pod") == [] and instance.children("ConfigMap") == [])
    assert outcomes(instance.status) == [("Install", "Failed"), ("Uninstall", "Succeeded")]
    assert condition(instance.get(), "Stalled", "True")["reason"] == "RolloutFailed"
    assert api.list("PersistentVolumeClaim")
    assert instance.record().database_version == "10.3.0"

    instance.edit(release={"timeout": "10m"})
    instance.annotate(names.RETRY, "1")
    instance.runs("10.3.0")


@pytest.mark.soak
def test_history_keeps_the_last_ten(quick):
    instance = quick()
    for replicas in range(2, 12):
        instance.set_values({"gitlab": {"webservice": {"maxReplicas": 10 + replicas}}})
        instance.runs("10.3.0")
    instance.set_version(static("10.4.0"))

    history = instance.runs("10.4.0")["history"]

    assert [it["revision"] for it in history] == list(range(3, 13))
    assert len({it["digest"] for it in history}) == 10
    assert all(it["startedAt"] <= it["finishedAt"] for it in history)
    assert [it["version"] for it in history[-2:]] == ["10.3.0", "10.4.0"]


def test_an_apply_that_fails_after_its_dry_run_prunes_nothing_and_can_be_rolled_back(quick, api):
    def services(*ports):
        spec = [{"type": "NodePort", "ports": [{"port": 80, "nodePort": port}]} for port in ports]
        return [
            {"apiVersion": "v1", "kind": "Service", "metadata": {"name": f"port-{n}"}, "spec": it}
            for n, it in enumerate(spec)
        ]

    def node_ports():
        return [api.get("Service", f"port-{n}")["spec"]["ports"][0]["nodePort"] for n in (0, 1)]

    instance = quick({"extraObjects": services(30011, 30012)})

    # Each passes its own dry run, and only one can have the port.
    instance.edit(
        chart={"values": {"extraObjects": services(30013, 30013)}}, components={"sidekiq": {"enabled": False}}
    )
    assert "already allocated" in instance.shows("Released", "False", "ApplyFailed")["message"]
    assert len(instance.children("Deployment")) == 2

    instance.edit(release={"remediation": {"strategy": "Rollback"}})
    instance.shows("Remediated", "True", "RolledBack")
    assert node_ports() == [30011, 30012]

    instance.set_values({"extraObjects": services(30013, 30014)})
    instance.runs("10.3.0")
    assert node_ports() == [30013, 30014]
