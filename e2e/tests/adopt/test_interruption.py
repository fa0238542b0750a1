"""The command loses the API server after each of its writes, and is run again."""

import json
from contextlib import ExitStack

import pytest

from bridge_console.errors import CommandError
from bridge_lab.assertions.waiting import eventually
from bridge_lab.programs.tools import tool
from bridge_lab.standin import gitlab, predecessors
from bridge_shared.api import names
from bridge_shared.charts.values import merge, nest

FEW = {"gitlab.sidekiq.enabled": False, "global.ingress.tls.enabled": False}


@pytest.fixture
def one_write_at_a_time(estate, proxy, proxied, audit):
    """Runs the command until it ends, letting each run make a single write. Returns those writes."""

    def run(*flags, between):
        made = []
        for _ in range(60):
            mark = audit.mark()
            with ExitStack() as rules:
                rules.enter_context(proxy.after_write(1, lambda: rules.enter_context(proxy.refuse(503))))
                try:
                    estate.adopt(*flags, "--yes", kubeconfig=proxied)
                except CommandError as error:
                    assert "Run the same command again" in str(error), error
                else:
                    return made + estate.writes_since(mark)
            made += estate.writes_since(mark)
            between()
        raise AssertionError(f"It does not get on: {made[-5:]}")

    return run


@pytest.mark.soak
@pytest.mark.parametrize("route", ["helm", "manifests", "v1beta1"])
def test_an_adoption_goes_on_after_every_write(
    estate, api, audit, controller, one_write_at_a_time, route, request
):
    if route == "v1beta1":
        request.getfixturevalue("old_crd")
    before = estate.install(route, FEW, program="helm3")
    start = audit.mark()

    def controller_has_kept_off():
        writes = audit.since(start).writes(user=controller.user, namespace=api.namespace)
        resource = api.find("GitLabCore", "gitlab")
        if resource is None or names.SUSPEND in resource["metadata"].get("annotations", {}):
            assert {(it.resource, it.subresource) for it in writes} <= {("gitlabcores", "status")}

    files = ["--values", estate.values_file(FEW)] if route == "manifests" else []
    made = one_write_at_a_time("--from", route, *files, between=controller_has_kept_off)

    estate.instance.runs("10.3.0")
    assert estate.snapshot() == before
    taken = [it for it in made if it[1] in ("deployments", "statefulsets", "services")]
    assert len(taken) == len(set(taken)) == len(before.pods) + len(before.addresses)
    owned = {it["metadata"]["name"] for it in estate.instance.children("Deployment")}
    assert owned == {"gitlab-webservice-default"}
    managers = {it["manager"] for it in api.get("Service", "gitlab-gitaly")["metadata"]["managedFields"]}
    assert managers <= {"gitlabcore-controller", "bridge-console"}
    if route == "v1beta1":
        eventually(lambda: api.find("GitLab", "gitlab") is None)
    if route != "helm":
        return
    assert estate.helm("list", "--short") == ""

    undone = one_write_at_a_time("--undo", between=lambda: None)

    assert set(taken) <= set(undone)
    assert estate.snapshot() == before
    assert estate.helm("list", "--short") == "gitlab\n"
    assert api.find("GitLabCore", "gitlab") is None and estate.instance.children("Service") == []


@pytest.mark.soak
def test_a_half_made_adoption_can_be_undone(estate, api, one_write_at_a_time):
    before = estate.install("helm", FEW)

    def until_an_object_is_taken():
        if estate.instance.children("ConfigMap"):
            raise InterruptedError

    with pytest.raises(InterruptedError):
        one_write_at_a_time("--from", "helm", between=until_an_object_is_taken)
    assert "--from helm" in estate.refusal("--from", "v1beta1", "--yes")

    estate.adopt("--undo", "--yes")

    assert estate.snapshot() == before
    estate.helm("upgrade", "gitlab", estate.chart(), "--no-hooks", values=FEW)


@pytest.mark.soak
def test_records_in_config_maps_are_put_aside_and_back(estate, api, cluster):
    def helm(*arguments, stdin=""):
        program = ("env", "HELM_DRIVER=configmap", tool("helm3"), "-n", api.namespace)
        return cluster.run(*program, *arguments, stdin=stdin)

    values = merge(
        predecessors.VALUES, nest({"shared-secrets.enabled": False, "gitlab.migrations.enabled": False})
    )
    gitlab.apply_prerequisites(api)
    helm("install", "gitlab", estate.chart(), "-f-", stdin=json.dumps(values))
    estate.adopt("--from", "helm", "--yes")
    assert helm("list", "--short") == ""
    estate.adopt("--undo", "--yes")
    assert helm("list", "--short") == "gitlab\n"
    estate.adopt("--from", "helm", "--yes")
    cluster.kubectl("delete", "configmap", "-n", api.namespace, "-l", "owner=helm-adopted,name=gitlab")
    assert "nothing to go back to" in estate.refusal("--undo", "--yes")
