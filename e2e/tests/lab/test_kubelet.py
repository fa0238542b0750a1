import base64

import pytest
import yaml

from bridge_lab.client import ApiError
from bridge_lab.kubelet.shared_secrets import HOST_KEYS, read_script
from bridge_lab.manifests import config_map, secret
from bridge_lab.waiting import condition, consistently, eventually

SCRIPT = """
env=production
function generate_secret_if_needed(){
  kubectl --namespace=$namespace create secret generic $secret_name ${secret_args[@]}
}
generate_secret_if_needed "runner" --from-literal="token"=$(gen_random 8 | base64 -w 0) --from-literal=b=""
generate_secret_if_needed registry --from-file=auth.key=certs/example.key
generate_secret_if_needed "host-keys" --from-file host_keys
  rails_secret="rails"
"""


def ready(api, name):
    return condition(api.get("Pod", name), "Ready", "True")


def job_is(api, name, outcome):
    return condition(api.get("Job", name), outcome, "True")


def waiting(api, name, statuses="containerStatuses"):
    return api.get("Pod", name)["status"][statuses][0]["state"]["waiting"]


def test_workloads_become_ready_and_jobs_complete(api, workload):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    workload("Deployment", "web", spec={"replicas": 2})
    workload(
        "StatefulSet", "git", spec={"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]}
    )
    workload("Job", "migrate", restartPolicy="OnFailure")
    workload("Pod", "check", restartPolicy="Never")
    eventually(lambda: api.get("Deployment", "web")["status"]["availableReplicas"] == 2)
    eventually(lambda: api.get("StatefulSet", "git")["status"]["readyReplicas"] == 1)
    eventually(lambda: api.get("Pod", "check")["status"]["phase"] == "Succeeded")
    eventually(lambda: job_is(api, "migrate", "Complete"))
    assert api.get("PersistentVolumeClaim", "data-git-0")["status"]["phase"] == "Bound"


def test_a_held_job_runs_until_lifted_and_others_pass_it(api, kubelet, namespace, workload):
    with kubelet.hold(namespace, env={"PHASE": "pre"}, log="one\ntwo\n") as rule:
        workload("Job", "pre", restartPolicy="Never", container={"env": [{"name": "PHASE", "value": "pre"}]})
        workload("Job", "post", restartPolicy="Never")
        pod = rule.wait()["metadata"]["name"]
        eventually(lambda: job_is(api, "post", "Complete"))
        assert api.get("Pod", pod)["status"]["phase"] == "Running"
        assert api.logs(pod, tailLines=1) == "two\n"
    eventually(lambda: job_is(api, "pre", "Complete"))


def test_the_real_job_controller_gives_up_on_failing_pods(api, kubelet, namespace, workload):
    kubelet.fail(namespace, exit_code=3, log="no such column\n")
    workload("Job", "in-place", restartPolicy="OnFailure")
    workload("Job", "replaced", restartPolicy="Never", spec={"backoffLimit": 1})
    for name in ("in-place", "replaced"):
        assert eventually(lambda name=name: job_is(api, name, "Failed"))["reason"] == "BackoffLimitExceeded"
    pods = api.list("Pod", labels={"app": "replaced"})
    assert [p["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] for p in pods] == [3, 3]
    assert api.logs(pods[0]["metadata"]["name"]) == "no such column\n"


def test_a_crash_loop_below_the_limit_recovers(api, kubelet, namespace, workload):
    with kubelet.fail(namespace, restarts=2, log="locked\n") as rule:
        workload("Job", "migrate", restartPolicy="OnFailure")
        pod = rule.wait()["metadata"]["name"]
        assert waiting(api, pod)["reason"] == "CrashLoopBackOff"
        assert api.logs(pod, previous="true") == "locked\n"
    eventually(lambda: job_is(api, "migrate", "Complete"))


def test_an_image_that_cannot_be_pulled_is_named(api, kubelet, namespace, workload):
    with kubelet.fail_pull(namespace, image="init:2") as rule:
        workload("Pod", "web", initContainers=[{"name": "first", "image": "images.invalid/init:2"}])
        rule.wait()
        assert waiting(api, "web", "initContainerStatuses") == {
            "reason": "ImagePullBackOff",
            "message": 'Back-off pulling image "images.invalid/init:2"',
        }
        with pytest.raises(ApiError, match="waiting to start"):
            api.logs("web")
    eventually(lambda: ready(api, "web"))


def test_a_pod_can_be_kept_unready_and_terminating(api, kubelet, namespace, workload):
    with kubelet.never_ready(namespace, labels={"app": "web"}) as rule:
        workload("Pod", "web")
        rule.wait()
        assert api.get("Pod", "web")["status"]["phase"] == "Running"
        assert not ready(api, "web")
    eventually(lambda: ready(api, "web"))
    with kubelet.hold_terminating(namespace, name="web") as rule:
        api.delete("Pod", "web")
        rule.wait()
        consistently(lambda: api.get("Pod", "web")["metadata"]["deletionTimestamp"], 0.3)
    eventually(lambda: api.find("Pod", "web") is None, 20)


def test_a_pod_waits_for_its_secrets_and_their_keys(api, kubelet, namespace, workload):
    sources = [
        {"secret": {"name": "db", "items": [{"key": "password", "path": "p"}]}},
        {"configMap": {"name": "extra", "optional": True}},
    ]
    workload("Pod", "web", volumes=[{"name": "secrets", "projected": {"sources": sources}}])
    workload("Pod", "worker", container={"envFrom": [{"configMapRef": {"name": "settings"}}]})
    eventually(lambda: waiting(api, "web")["reason"] == "ContainerCreating")
    eventually(lambda: waiting(api, "worker")["reason"] == "CreateContainerConfigError")
    api.create(secret("db"))
    eventually(lambda: "key password" in kubelet.blocked(namespace)["web"])
    api.patch("Secret", "db", {"stringData": {"password": "x"}})
    kubelet.assume_present(namespace, "sett*")
    eventually(lambda: ready(api, "web") and ready(api, "worker"))


def test_the_secrets_hook_fills_in_what_is_missing(api, kubelet, namespace, workload):
    seen = []
    kubelet.succeed(namespace, effect=lambda api, pod: seen.append(pod["metadata"]["name"]), log="done\n")
    api.create(config_map("hook", {"generate-secrets": SCRIPT}))
    api.create(secret("runner", {"b": "kept"}))
    workload(
        "Pod",
        "hook",
        restartPolicy="Never",
        container={"command": ["/bin/bash", "/scripts/generate-secrets"]},
        volumes=[{"name": "scripts", "configMap": {"name": "hook"}}],
    )
    eventually(lambda: api.get("Pod", "hook")["status"]["phase"] == "Succeeded")
    data = {it["metadata"]["name"]: it["data"] for it in api.list("Secret")}
    assert {name: set(keys) for name, keys in data.items()} == {
        "runner": {"token", "b"},
        "registry": {"auth.key"},
        "host-keys": set(HOST_KEYS),
        "rails": {"secrets.yml"},
    }
    assert data["runner"]["b"] == "a2VwdA=="
    assert yaml.safe_load(base64.b64decode(data["rails"]["secrets.yml"]))["production"]["db_key_base"]
    assert (seen, api.logs("hook")) == (["hook"], "done\n")


def test_the_self_signing_script_is_read_for_its_secrets():
    script = """certname=wild
    kubectl create secret tls $certname \\
      --cert=/output/a.pem --key=/output/b.pem || true
    kubectl create secret generic ${certname}-chain \\
      --from-file=/tmp/gitlab.example.test.crt || true
    """
    assert list(read_script(script)) == [
        ("wild", ["tls.crt", "tls.key"], "kubernetes.io/tls"),
        ("wild-chain", ["gitlab.example.test.crt"], "Opaque"),
    ]


def test_a_misspelt_match_is_refused_rather_than_catching_every_pod(kubelet):
    with pytest.raises(TypeError, match="label"):
        kubelet.hold("default", label={"app": "web"})
