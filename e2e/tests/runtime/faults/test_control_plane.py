"""These disturb the control plane, so they have one of their own."""

import json

import pytest

from bridge_lab.assertions.waiting import eventually
from bridge_lab.cluster.control_plane import Cluster
from bridge_lab.cluster.controllers import Controller
from bridge_shared.api import crds
from bridge_shared.api.gitlabsecrets import GitLabSecrets

DEFINITION = [crds.definition(GitLabSecrets)]


@pytest.fixture(scope="module")
def own():
    with Cluster(crds=False) as cluster:
        yield cluster


@pytest.fixture
def controller(own):
    controller = Controller(own, "gitlab-secrets-controller", env={"LEASE_DURATION": "6s"})
    yield controller
    controller.kill()


@pytest.mark.soak
def test_it_waits_for_its_definition_and_rides_out_an_api_server_restart(own, controller, subject):
    api = own.api.within(own.create_namespace())
    controller.start(wait=False)
    first = json.loads(eventually(lambda: controller.log().split("\n")[:-1], 180)[0])
    assert "CustomResourceDefinition gitlabsecrets.apps.gitlab.com is not installed" in first["message"]
    assert "kubectl bridge crds" in first["message"]
    assert (controller.probe("/healthz"), controller.probe("/readyz")) == (200, 503)

    own.install_crds(DEFINITION)
    one = subject(api)
    one.shows()
    assert controller.probe("/readyz") == 200

    own.stop_api_server()
    eventually(lambda: controller.metrics()["bridge_leader"] == 0)
    assert controller.probe("/healthz") == 200
    own.start_api_server()
    one.edit().shows()

    own.remove_crds(DEFINITION)
    eventually(lambda: not any(series.startswith("bridge_condition") for series in controller.metrics()))
    own.install_crds(DEFINITION)
    subject(api, "again").shows()
    assert controller.stop() == 0
