"""An install and an unattended upgrade on the oldest Kubernetes that the manual names, with Helm 3."""

import os
import re
from pathlib import Path

import pytest

from bridge_lab.assertions.waiting import eventually
from bridge_lab.cluster.client import ApiError
from bridge_lab.cluster.control_plane import Cluster
from bridge_lab.cluster.controllers import Controller
from bridge_lab.kubelet import Kubelet
from bridge_lab.programs.checkout import ROOT, chart_directory
from bridge_lab.programs.tools import tool
from bridge_lab.resources import backups
from bridge_lab.resources.instance import WEBSERVICE, Instance, latest
from bridge_lab.servers.repository import chart_metadata, gitlab_archives
from bridge_lab.standin import gitlab

pytestmark = pytest.mark.soak

RULES = {
    "timeZone": "Europe/Berlin",
    "windows": [{"start": "00:00", "duration": "2d"}],
    "freezes": [{"from": "2020-12-20", "until": "2021-01-03"}],
    "backup": {"maxAge": "12h"},
}


@pytest.fixture(scope="module")
def oldest():
    with Cluster(crds=False, oldest=True) as cluster, Kubelet(cluster):
        cluster.run(tool("helm3"), "install", "bridge", chart_directory(), "-n", cluster.create_namespace())
        eventually(
            lambda: {"GitLabCore", "GitLabSecrets", "Siphon", "Orbit"} <= cluster.api.discover().keys()
        )
        yield cluster


@pytest.fixture(params=["stand-in", "real"])
def charts(request, tmp_path):
    if request.param == "stand-in":
        return [gitlab.package(it, tmp_path) for it in ("10.3.0", "10.4.0", "10.5.0")]
    if not (directory := os.environ.get("GITLAB_CHARTS")):
        pytest.skip("GitLab's chart is not in this repository: set GITLAB_CHARTS to a directory of archives")
    return gitlab_archives(Path(directory))[-2:]


def test_it_is_the_version_that_the_manual_names(oldest):
    named = re.search(r"Kubernetes (1\.\d+) or later", (ROOT / "docs/guides/install.md").read_text())[1]
    assert oldest.api.request("GET", "/version").json()["gitVersion"].startswith(f"v{named}.")


def test_the_samples_are_accepted_and_the_rules_refuse(oldest):
    for name in ("gitlab", "gitlab-staging"):
        oldest.create_namespace(name)
    assert oldest.kubectl("apply", "--dry-run=server", "--validate=strict", "-f", ROOT / "deploy/samples")
    with pytest.raises(ApiError, match="timeZone must be the name of a time zone"):
        Instance(oldest.api.within(oldest.create_namespace())).create(
            latest(), upgrade={"timeZone": "berlin"}
        )


def test_an_install_a_backup_an_upgrade_and_a_repair(oldest, charts, repository, stack):
    first, last = (chart_metadata(it)["version"] for it in (charts[0], charts[-1]))
    api = oldest.api.within(oldest.create_namespace())
    repository.publish(charts[0])
    env = {"PATH": str(tool("helm3").parent), "DYNAMIC_CHART_POLL_INTERVAL": "1s"}
    controllers = [
        stack.enter_context(
            Controller(oldest, name, namespaces=[api.namespace], repository=repository, env=env)
        )
        for name in ("gitlab-core-controller", "gitlab-secrets-controller")
    ]
    follows = latest(int(first.partition(".")[0]))
    instance = Instance(api).create(follows, upgrade=RULES, components=backups.toolbox(api))
    instance.runs(first)

    repository.publish(*charts[1:])

    assert instance.runs(last)["backups"][-1]["chartVersion"] == first
    instance.repairs("Service", WEBSERVICE)
    assert [oldest.audit.forbidden(user=it.user) for it in controllers] == [[], []]
