"""Each refusal names its cause and writes nothing. They share one release, and no controller runs."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from bridge_lab.assertions.waiting import eventually
from bridge_lab.cluster.client import ApiError
from bridge_lab.cluster.manifests import autoscaler, config_map, secret, workload
from bridge_lab.programs.processes import CommandError as HelmError
from bridge_lab.resources.instance import WEBSERVICE
from bridge_lab.standin import gitlab
from bridge_shared.api import names
from bridge_shared.gitlab_record import GitLabRecord
from bridge_shared.release.record.secret import SECRET_TYPE, encode, record_name

HELM = ("--from", "helm", "--yes")
V1BETA1 = ("--from", "v1beta1", "--yes")
NO_HOOKS = {"shared-secrets.enabled": False}


@pytest.fixture(scope="module")
def shared(estate_at, cluster, module_namespace):
    estate = estate_at(cluster.api.within(module_namespace))
    estate.install()
    return estate


@pytest.fixture
def put(stack):
    """`put(api, obj)` creates an object for the length of the test."""

    def create(api, obj):
        stack.callback(api.delete, obj["kind"], obj["metadata"]["name"], missing_ok=True)
        return api.create(obj)

    return create


def job(name, app):
    return workload("Job", name, labels={"app": app, "release": "gitlab"})


def test_no_answer_and_a_no_change_nothing(shared):
    assert "not confirmed" in shared.refusal("--from", "helm", answer="n\n")
    assert "--yes" in shared.refusal("--from", "helm", answer="")


def test_what_does_not_exist_is_named(estate):
    assert "has no Helm release gitlab" in estate.refusal(*HELM)
    assert "has no apps.gitlab.com/v1beta1 GitLab" in estate.refusal(*V1BETA1)
    assert "has no GitLab with the label release=gitlab" in estate.refusal("--from", "manifests")
    assert "adopted from Helm" in estate.refusal("--undo")


@pytest.mark.parametrize(("app", "work"), [("migrations", "migration"), ("toolbox", "backup")])
def test_running_work(shared, kubelet, put, app, work):
    with kubelet.hold(shared.api.namespace, name="running"):
        put(shared.api, job("running", app))
        message = shared.refusal(*HELM)
    assert f"A {work} is running: Job running" in message and "--wait" in message


def test_wait_goes_on_once_the_work_has_ended(shared, kubelet, proxy, proxied, put):
    def polls():
        return sum((it.verb, it.resource) == ("list", "jobs") for it in proxy.requests)

    with ThreadPoolExecutor(1) as pool, kubelet.hold(shared.api.namespace, name="running") as held:
        put(shared.api, job("running", "toolbox"))
        run = pool.submit(shared.adopt, *HELM, "--wait", "--dry-run", kubeconfig=proxied)
        eventually(lambda: polls() > 1 or run.done())
        assert not run.done()
        held.lift()
        said = run.result(120)
    assert said.count("Waiting. A backup is running") == 1 and "This was a dry run" in said


@pytest.mark.usefixtures("gitops_crds")
def test_flux_until_it_is_suspended(shared, put, request):
    api = shared.api
    marks = {"helm.toolkit.fluxcd.io/name": "git", "helm.toolkit.fluxcd.io/namespace": api.namespace}
    unmarked = {"metadata": {"labels": dict.fromkeys(marks)}}
    request.addfinalizer(lambda: api.patch("Deployment", WEBSERVICE, unmarked))
    api.patch("Deployment", WEBSERVICE, {"metadata": {"labels": marks}}, manager="helm-controller")
    put(api, {"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": "git"}})
    assert f"flux suspend helmrelease git -n {api.namespace}" in shared.refusal(*HELM)
    api.patch("HelmRelease", "git", {"spec": {"suspend": True}})
    assert "helm.toolkit.fluxcd.io" in shared.adopt(*HELM, "--dry-run")  # Its labels will go.


@pytest.mark.usefixtures("gitops_crds")
def test_argo_cd_that_syncs_by_itself(shared, put):
    listed = {"group": "apps", "kind": "Deployment", "namespace": shared.api.namespace, "name": WEBSERVICE}
    application = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "git"}}
    put(shared.api, application | {"spec": {"syncPolicy": {"automated": {}}}})
    shared.api.patch("Application", "git", {"status": {"resources": [listed]}}, subresource="status")
    assert "Argo CD's Application git would undo this" in shared.refusal(*HELM)


def test_a_count_that_the_values_would_reset_unless_an_autoscaler_has_set_it(shared, put, request):
    api = shared.api
    request.addfinalizer(lambda: api.patch("StatefulSet", "gitlab-gitaly", {"spec": {"replicas": 1}}))
    api.patch("StatefulSet", "gitlab-gitaly", {"spec": {"replicas": 2}}, subresource="scale")
    assert "StatefulSet gitlab-gitaly would be scaled from 2 to 1" in shared.refusal(*HELM)
    put(api, autoscaler("gitlab-gitaly", "StatefulSet"))
    assert "Changes: none" in shared.adopt(*HELM, "--dry-run")


def test_a_gitlabcore_that_would_disturb_what_runs(shared, put):
    api = shared.api
    resource = yaml.safe_load(shared.adopt("--from", "helm", "-o", "yaml"))
    resource["spec"]["version"]["version"] = "10.2.0"
    stranger = config_map("someone-elses")
    resource["spec"]["chart"]["values"]["extraObjects"] = [stranger]
    resource["spec"]["chart"]["values"]["gitlab"] = {
        "gitaly": {"persistence": {"size": "1Ti", "storageClass": "other"}},
        "webservice": {"service": {"type": "NodePort"}},
    }
    put(api, resource)
    put(api, stranger)
    message = shared.refusal(*HELM)
    assert "asks for chart 10.2.0, below the running 10.3.0" in message
    assert "ConfigMap someone-elses exists, and is no part of the Helm release gitlab" in message
    assert "refuses StatefulSet gitlab-gitaly" in message
    assert "The claims of StatefulSet gitlab-gitaly would grow" in message
    assert f"The address of Service {WEBSERVICE} would change" in message


def test_manifests_that_helm_has_a_release_of(shared):
    assert "Use --from helm" in shared.refusal("--from", "manifests", "--values", shared.values_file())


def test_the_record_of_another_version(shared, put):
    data = encode(GitLabRecord(version="10.4.0"))
    put(shared.api, secret(record_name("GitLabCore", "gitlab")) | {"type": SECRET_TYPE, "data": data})
    assert "left a record of chart 10.4.0, and 10.3.0 is running" in shared.refusal(*HELM)


def test_a_journal_of_a_newer_format(shared, put):
    put(shared.api, config_map("gitlab.gitlabcore.adoption", {"format": "2"}))
    assert "has format 2" in shared.refusal(*HELM)


def test_a_missing_account_for_the_hooks(shared, request):
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "gitlab-manager"}}
    request.addfinalizer(lambda: shared.api.apply(account))
    shared.api.delete("ServiceAccount", "gitlab-manager")
    assert "ServiceAccount gitlab-manager" in shared.refusal(*HELM)


def test_a_pending_and_then_failed_release(estate, kubelet):
    with ThreadPoolExecutor(1) as pool, kubelet.hold(estate.api.namespace, name="shared-secrets") as held:
        install = pool.submit(estate.install, program="helm3")
        held.wait()
        assert "Revision 1 of the Helm release gitlab is pending-install" in estate.refusal(*HELM)
        for hook in estate.api.list("Job"):
            estate.api.patch("Job", hook["metadata"]["name"], {"spec": {"activeDeadlineSeconds": 1}})
        with pytest.raises(HelmError):
            install.result(120)
    assert "Revision 1 of the Helm release gitlab is failed" in estate.refusal(*HELM, "--wait")


def test_a_deployment_that_would_have_to_be_replaced(estate, api):
    estate.install()
    live = api.get("Deployment", WEBSERVICE)
    api.delete("Deployment", WEBSERVICE)
    live["spec"]["selector"]["matchLabels"]["track"] = "stable"
    live["spec"]["template"]["metadata"]["labels"]["track"] = "stable"
    metadata = {key: live["metadata"][key] for key in ("name", "labels", "annotations")}
    api.create(live | {"metadata": metadata, "status": {}})

    assert f"refuses Deployment {WEBSERVICE}" in estate.refusal(*HELM, "--wait")


def test_an_unsupported_chart(estate, tmp_path):
    estate.helm("install", "gitlab", gitlab.package("8.11.0", tmp_path), values=NO_HOOKS)
    assert "runs chart 8.11.0, and Bridge supports charts 9 and 10" in estate.refusal(*HELM, "--wait")


@pytest.mark.soak
@pytest.mark.usefixtures("old_crd")
def test_an_old_operator_that_is_still_at_work(estate, api, put):
    estate.install("v1beta1")
    labels = {"control-plane": "controller-manager"}
    env = [{"name": "WATCH_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}]
    pod = {"containers": [{"name": "manager", "image": "stand-in.invalid/gitlab-operator:2", "env": env}]}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    metadata = {"name": "gitlab-controller-manager", "labels": labels}
    api.create({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})
    # A Service that does not exist stands for the webhook of an operator that has been stopped.
    webhook = {
        "name": "vgitlab.kb.io",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": api.namespace, "name": "gitlab-webhook-service"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": api.namespace}},
        "rules": [
            {
                "apiGroups": [names.GROUP],
                "apiVersions": ["v1beta1"],
                "operations": ["UPDATE"],
                "resources": ["gitlabs"],
            }
        ],
    }
    api.patch("GitLab", "gitlab", {"spec": {"chart": {"version": "10.4.0"}}})
    message = estate.refusal(*V1BETA1)
    assert f"kubectl scale deployment gitlab-controller-manager -n {api.namespace} --replicas=0" in message
    assert "on its way from chart 10.3.0 to 10.4.0" in message

    api.patch("GitLab", "gitlab", {"spec": {"chart": {"version": "10.3.0"}}})
    api.patch("Deployment", metadata["name"], {"spec": {"replicas": 0}})
    assert "This was a dry run" in estate.adopt(*V1BETA1, "--wait", "--dry-run")

    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    put(api, kind | {"metadata": {"name": api.namespace}, "webhooks": [webhook]})

    eventually(lambda: _webhook_is_in_force(api))
    assert "Delete that ValidatingWebhookConfiguration" in estate.refusal(*V1BETA1)


def _webhook_is_in_force(api):
    try:
        api.request("PATCH", api.path("GitLab", "gitlab"), {}, content_type="application/merge-patch+json")
    except ApiError as error:
        return "webhook" in error.message
    return False
