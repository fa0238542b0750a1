"""GitLab with no Helm release. Argo CD and Flux do not run here: kubectl applies what they would."""

import json

import pytest
import yaml

from bridge_lab.cluster.manifests import config_map, secret
from bridge_lab.resources.adoption import section
from bridge_lab.resources.instance import WEBSERVICE
from bridge_lab.standin import gitlab, predecessors
from bridge_shared.charts.values import nest

pytestmark = pytest.mark.usefixtures("gitops_crds", "controller")

MANIFESTS = ("--from", "manifests", "--yes")
TRACKING = "argocd.argoproj.io/tracking-id"
EXTRA = "gitlab.webservice.extraEnv"


def variables(api):
    containers = api.get("Deployment", WEBSERVICE)["spec"]["template"]["spec"]["containers"]
    return {it["name"]: it.get("value") for container in containers for it in container.get("env", [])}


def assert_moves_in_untouched(estate, before, *flags, version="10.3.0"):
    preview = estate.adopt(*flags)
    assert [section(preview, it) for it in ("Changes", "Restarts", "Deleted")] == [[]] * 3, preview
    estate.instance.runs(version)
    assert estate.snapshot() == before
    return preview


@pytest.mark.soak
def test_what_kubectl_applied_moves_in_with_its_files(estate, api, tmp_path):
    before = estate.install("manifests", {f"{EXTRA}.DROP_ME": "later"})
    labels = {"app": "webservice", "release": "gitlab"}
    api.create(config_map("added-by-hand", labels=labels))
    before = estate.snapshot()
    later = tmp_path / "later.yaml"
    text = "gitlab:\n  webservice:\n    extraEnv: {DROP_ME: twice}\n    extraEnv: {DROP_ME: later}\n\n"
    later.write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    files = ("--values", estate.values_file({f"{EXTRA}.DROP_ME": "earlier"}), "--values", str(later))
    assert "--values FILE" in estate.refusal(*MANIFESTS)
    assert f"Deployment {WEBSERVICE}" in section(
        estate.adopt(*MANIFESTS, *files[:2], "--dry-run"), "Restarts"
    )

    api.apply(yaml.safe_load(estate.adopt(*MANIFESTS, *files, "-o", "yaml")))
    assert "--from manifests" in estate.instance.shows("Ready", "False", "Unmanaged")["message"]
    assert_moves_in_untouched(estate, before, *MANIFESTS, *files)

    estate.instance.set_values(nest({EXTRA: None}))
    estate.instance.runs("10.3.0")
    assert "DROP_ME" not in variables(api) and api.find("ConfigMap", "added-by-hand")
    assert "eject" in estate.refusal("--undo", "--yes")


@pytest.mark.soak
def test_an_argo_cd_application_holds_the_values(estate, api):
    marks = {"annotations": {TRACKING: "git:apps/Deployment:elsewhere/other"}}
    flags = ("--server-side", "--field-manager=argocd-controller")
    before = estate.install("manifests", {f"{EXTRA}.SET": "007"}, flags=flags, marks=marks)
    helm = {
        "releaseName": "gitlab",
        "valuesObject": estate.values({f"{EXTRA}.SET": "overridden"}),
        "parameters": [{"name": f"{EXTRA}.SET", "value": "007"}],
    }
    sources = [{"ref": "git"}, {"chart": "gitlab", "helm": helm | {"valueFiles": ["$git/prod.yaml"]}}]
    application = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "git"}}
    api.create(application | {"spec": {"sources": sources}})
    listed = {"group": "apps", "kind": "Deployment", "namespace": api.namespace, "name": WEBSERVICE}
    api.patch("Application", "git", {"status": {"resources": [listed]}}, subresource="status")
    assert "reads $git/prod.yaml from Git" in estate.refusal(*MANIFESTS)
    api.patch("Application", "git", {"spec": {"sources": [{"chart": "gitlab", "helm": helm}]}})

    preview = assert_moves_in_untouched(estate, before, *MANIFESTS)

    assert "argocd app delete git --cascade=false" in preview
    assert TRACKING not in api.get("Deployment", WEBSERVICE)["metadata"]["annotations"]


@pytest.mark.soak
def test_a_helm_release_of_flux_holds_the_values_and_the_patches(estate, api, cluster):
    flux = cluster.api.within(cluster.create_namespace())
    labels = {"helm.toolkit.fluxcd.io/name": "git", "helm.toolkit.fluxcd.io/namespace": flux.namespace}
    password = "correct-horse-battery"
    given = {f"{EXTRA}.HIDDEN": password}
    estate.install("manifests", given, flags=("--field-manager=helm-controller",), marks={"labels": labels})
    change = {"spec": {"template": {"spec": {"enableServiceLinks": False}}}}
    api.patch("Deployment", WEBSERVICE, change, manager="helm-controller")
    predecessors.await_settled(api)
    before = estate.snapshot()
    operation = {"op": "add", "path": "/spec/template/spec/enableServiceLinks", "value": False}
    patch = {"target": {"kind": "Deployment", "name": WEBSERVICE}, "patch": json.dumps([operation])}
    flux.create(config_map("values", {"values.yaml": json.dumps(estate.values())}))
    flux.create(secret("hidden", {"value": password}))
    references = [
        {"kind": "ConfigMap", "name": "values"},
        {"kind": "Secret", "name": "absent", "optional": True},
        {"kind": "Secret", "name": "hidden", "valuesKey": "value", "targetPath": f"{EXTRA}.HIDDEN"},
    ]
    spec = {"suspend": True, "valuesFrom": references, "postRenderers": [{"kustomize": {"patches": [patch]}}]}
    flux.create(
        {
            "apiVersion": "helm.toolkit.fluxcd.io/v2",
            "kind": "HelmRelease",
            "metadata": {"name": "git"},
            "spec": spec,
        }
    )

    preview = estate.adopt(*MANIFESTS)

    assert section(preview, "Restarts") == [] and password not in preview
    estate.instance.runs("10.3.0")
    assert estate.snapshot() == before
    assert estate.instance.get()["spec"]["chart"]["patches"] == [patch]


def test_manifests_are_refused_where_a_server_would_be_lost_or_an_object_stolen(estate, api):
    labels = {
        "kustomize.toolkit.fluxcd.io/name": "git",
        "kustomize.toolkit.fluxcd.io/namespace": api.namespace,
    }
    estate.install("manifests", {"redis.install": True}, version="9.9.0", marks={"labels": labels})
    kind = {"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization"}
    api.create(kind | {"metadata": {"name": "git"}, "spec": {"suspend": True, "prune": True}})
    api.create(config_map("theirs", annotations={"meta.helm.sh/release-name": "other"}))
    wrong = {"redis.install": True, "postgresql.install": True, "extraObjects": [config_map("theirs")]}

    message = estate.refusal(*MANIFESTS, "--values", estate.values_file(wrong))

    assert "Kustomization git would delete" in message
    assert "bundled PostgreSQL, which does not run here" in message and "bundled Redis" not in message
    assert "ConfigMap theirs exists, and is no part of" in message
    api.patch("Kustomization", "git", {"spec": {"prune": False}})
    estate.adopt(*MANIFESTS, "--values", estate.values_file({"redis.install": True}), "--dry-run")


@pytest.mark.soak
def test_flux_with_a_release_here_has_its_secrets_masked_and_its_digest_dropped(estate, api, tmp_path):
    hidden = {f"{EXTRA}.LICENSED_TO": "correct-horse-battery"}
    gitlab.apply_prerequisites(api)
    estate.helm("install", "gitlab", gitlab.package("10.3.0+0a1b2c", tmp_path), values=hidden)
    labels = {"helm.toolkit.fluxcd.io/name": "git", "helm.toolkit.fluxcd.io/namespace": api.namespace}
    api.patch("Deployment", WEBSERVICE, {"metadata": {"labels": labels}}, manager="helm-controller")
    api.create(secret("hidden", {"values.yaml": json.dumps(nest(hidden))}))
    spec = {
        "suspend": True,
        "chartRef": {"name": "oci"},
        "valuesFrom": [{"kind": "Secret", "name": "hidden"}],
    }
    kind = {"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease"}
    api.create(kind | {"metadata": {"name": "git"}, "spec": spec})
    predecessors.await_settled(api)

    preview = estate.adopt("--from", "helm", "--yes")

    assert "correct-horse" not in preview and "came from Secrets" in preview
    estate.instance.runs("10.3.0")


@pytest.mark.soak
def test_values_keep_their_types_however_helm_was_given_them(estate, api, cluster, tmp_path):
    text = {
        f"{EXTRA}.{name}": it for name, it in {"A": "y", "B": "1e3", "C": "0o17", "FLOAT": 2000000}.items()
    }
    gitlab.apply_prerequisites(api)
    estate.helm("install", "gitlab", estate.chart(), "--set", f"{EXTRA}.INTEGER=3000000", values=text)
    predecessors.await_settled(api)
    before, was = estate.snapshot(), variables(api)
    assert (was["INTEGER"], was["FLOAT"], was["B"]) == ("3000000", "2e+06", "1e3")
    (tmp_path / "draft.yaml").write_text(estate.adopt("--from", "helm", "-o", "yaml"))
    cluster.kubectl("apply", "-f", tmp_path / "draft.yaml")

    assert_moves_in_untouched(estate, before, "--from", "helm", "--yes")

    assert variables(api) == was


@pytest.mark.soak
def test_the_defaults_that_reuse_values_kept_are_kept(estate, api):
    estate.install("helm", {"upgradeCheck.enabled": False})
    estate.helm("upgrade", "gitlab", estate.chart("10.4.0"), "--reuse-values")
    predecessors.await_settled(api)

    preview = assert_moves_in_untouched(
        estate, estate.snapshot(), "--from", "helm", "--yes", version="10.4.0"
    )

    assert "It runs GitLab 19.3.0" in preview and "--reuse-values" in preview
