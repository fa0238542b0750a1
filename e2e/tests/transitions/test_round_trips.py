"""Each kind from A to B and back, on the stand-in charts. `make soak` runs all but each add-on's first."""

import socket

import pytest

from bridge_lab.cluster.foreign_crds import standin_crds
from bridge_lab.plugin import skip_or_fail
from bridge_lab.programs.processes import LOOPBACK
from bridge_lab.resources import addons
from bridge_lab.standin import addons as standin
from bridge_lab.standin import gitlab
from bridge_lab.transitions import specs
from bridge_lab.transitions.walk import check

VERSION = "10.5.0"


def each(transitions):
    cases = [
        pytest.param(index, id=it.name, marks=[pytest.mark.soak] if index else [])
        for index, it in enumerate(transitions)
    ]
    return pytest.mark.parametrize("index", cases)


@pytest.fixture(scope="module")
def foreign_kinds(cluster):
    cluster.install_crds(standin_crds())
    yield
    cluster.remove_crds(standin_crds())


@pytest.fixture(scope="module")
def lab():
    with addons.AddOns() as lab:
        if lab.fallback:
            skip_or_fail(lab.fallback)
        lab.publish_tables("19.4.0")
        for chart in ("siphon", "orbit"):
            standin.package(chart, specs.OLDER_ADDON_VERSION, lab.charts)
        yield lab


@pytest.fixture
def port():
    """One of ours that refuses every connection."""
    with socket.socket() as held:
        held.bind((LOOPBACK, 0))
        yield held.getsockname()[1]


@pytest.mark.soak
@each(specs.gitlab_core(VERSION))
def test_gitlab_core(index, foreign_kinds, api, kubelet, repository, start_controller, tmp_path):
    repository.publish(gitlab.package(VERSION, tmp_path))
    start_controller("gitlab-secrets-controller", wait=False)
    start_controller("gitlab-core-controller", wait=False)
    specs.prepare_gitlab(api, VERSION)

    check(api, specs.gitlab_core(VERSION)[index], "gitlab")


@each(specs.siphon(port=1))
@pytest.mark.soak
def test_siphon(index, api, lab, port, start_controller):
    start_controller("gitlab-siphon-controller", wait=False, **lab.options)
    specs.prepare_siphon(api)

    check(api, specs.siphon(port)[index], addons.SIPHON)


@each(specs.orbit(port=1))
@pytest.mark.soak
def test_orbit(index, api, lab, port, start_controller):
    start_controller("gitlab-orbit-controller", wait=False, **lab.options)
    specs.prepare_orbit(api, port)

    check(api, specs.orbit(port)[index], addons.ORBIT)


@each(specs.gitlab_secrets())
def test_gitlab_secrets(index, api, start_controller):
    start_controller("gitlab-secrets-controller", wait=False)

    check(api, specs.gitlab_secrets()[index], "gitlab")
