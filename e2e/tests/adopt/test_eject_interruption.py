"""`eject` loses the API server after each of its writes, and is run again."""

import json
from contextlib import ExitStack

import pytest
from typer.testing import CliRunner

from bridge_console.errors import CommandError
from bridge_console.main import app
from bridge_lab.programs.tools import tool
from bridge_lab.resources.ejection import Leaver
from bridge_lab.resources.instance import WEBSERVICE
from bridge_shared.api import names
from bridge_shared.charts.values import nest

FEW = {"gitlab.sidekiq.enabled": False, "global.ingress.tls.enabled": False}
NOTE = "gitlab.gitlabcore.ejection"


@pytest.fixture
def leaver(estate, cluster, api, charts, controller):
    estate.install("helm", FEW)
    estate.adopt("--from", "helm", "--yes")
    estate.instance.runs("10.3.0")
    return Leaver(cluster, api, charts)


@pytest.fixture
def one_write(api, proxy, proxied):
    """Runs the command, and lets it make a single write. Returns whether it came to its end."""
    line = ["eject", "gitlab", "--yes", "-n", api.namespace, "--kubeconfig", str(proxied)]

    def run():
        with ExitStack() as rules:
            rules.enter_context(proxy.after_write(1, lambda: rules.enter_context(proxy.refuse(503))))
            try:
                ended = CliRunner().invoke(app, line, catch_exceptions=False)
            except CommandError as error:
                assert "Run the same command again" in str(error), error
                return False
        assert ended.exit_code == 0, ended.output
        return True

    return run


@pytest.mark.soak
def test_an_ejection_goes_on_after_every_write(estate, api, audit, leaver, one_write):
    before, mark, runs = leaver.snapshot(), audit.mark(), 1

    while not one_write():
        runs += 1
        assert runs < 60, estate.writes_since(mark)[-5:]
        assert leaver.snapshot() == before
        assert "half ejected" in estate.refusal("--from", "helm", "--yes")
        assert "half ejected" in estate.refusal("--undo", "--yes")
        if api.list(
            "Secret", labels={"owner": "helm"}
        ):  # Helm sees the release only once all of it is Helm's.
            assert api.find("GitLabCore", "gitlab") is None and estate.instance.children("Service") == []

    made = estate.writes_since(mark)
    assert len(made) == runs
    given = [it for it in made if it[1] in ("deployments", "statefulsets", "services")]
    assert len(given) == len(set(given)) == len(before.pods) + len(before.addresses)
    assert api.find("ConfigMap", NOTE) is None
    assert [it["revision"] for it in json.loads(leaver.helm("history", "gitlab", "-o=json"))] == [2]
    leaver.upgrade("10.3.0")
    assert leaver.snapshot() == before


@pytest.mark.soak
def test_an_instance_that_changes_between_two_runs_leaves_as_it_is_then(estate, api, leaver, one_write):
    instance = estate.instance

    def until_the_record_is_written():
        while (api.find("ConfigMap", NOTE) or {"data": {}})["data"].get("phase") != "Leaving":
            assert not one_write()

    until_the_record_is_written()
    instance.set_values(nest({"gitlab.webservice.extraEnv.LATE": "1"}))
    assert "called off" in leaver.refusal("--yes")
    instance.runs("10.3.0")
    assert api.find("ConfigMap", NOTE) is None and api.list("Secret", labels={"owner": "helm-ejecting"}) == []

    until_the_record_is_written()
    instance.annotate(names.SUSPEND, None)
    instance.set_values(nest({"gitlab.webservice.extraEnv.LATER": "1"}))
    instance.runs("10.3.0")
    assert "LATER" in str(api.get("Deployment", WEBSERVICE)["spec"])
    leaver.eject("--yes")
    assert "LATER" in leaver.helm("get", "values", "gitlab")


@pytest.mark.soak
def test_a_gitlabcore_that_is_put_back_half_way_stops_the_ejection_until_it_goes(
    estate, api, leaver, one_write
):
    before, old = leaver.snapshot(), estate.instance.get()
    while api.find("GitLabCore", "gitlab") or len(estate.instance.children("Service")) == len(
        before.addresses
    ):
        assert not one_write()

    api.create({key: old[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": {"name": "gitlab"}})
    estate.instance.shows("Ready", "False", "Unmanaged")
    assert "--cascade=orphan" in leaver.refusal("--yes")
    estate.instance.delete("Orphan")
    leaver.eject("--yes")

    leaver.upgrade("10.3.0")
    assert leaver.snapshot() == before


@pytest.mark.soak
def test_the_record_goes_into_a_config_map_if_helm_looks_there(estate, api, cluster, leaver, monkeypatch):
    monkeypatch.setenv("HELM_DRIVER", "configmap")
    line = ["eject", "gitlab", "--yes", "-n", api.namespace, "--kubeconfig", str(cluster.kubeconfig)]
    assert CliRunner().invoke(app, line, catch_exceptions=False).exit_code == 0

    helm = ("env", "HELM_DRIVER=configmap", tool("helm3"), "-n", api.namespace)
    assert "REVISION: 3" in cluster.run(*helm, "upgrade", "gitlab", estate.chart(), "--reuse-values")
    assert api.list("Secret", labels={"name": "gitlab"}) == []
