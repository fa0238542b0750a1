"""Raising the size of Gitaly's claims, on the stand-in chart and on the real one."""

import itertools
from contextlib import suppress

import pytest

from bridge_lab.assertions.waiting import condition, eventually
from bridge_lab.cluster import manifests
from bridge_lab.cluster.client import ApiError
from bridge_shared.api import names

CLAIM, NAME = "PersistentVolumeClaim", "repo-data-gitlab-gitaly-0"


@pytest.fixture
def with_class(install, api):
    def create(name, *, expands):
        api.apply(
            manifests.expandable_storage_class()
            | {"metadata": {"name": name}, "allowVolumeExpansion": expands}
        )
        instance = install({"gitlab.gitaly.persistence": {"size": "50Gi", "storageClass": name}})
        # Nothing provisions volumes here.
        api.patch(
            CLAIM, NAME, {"status": {"phase": "Bound", "capacity": {"storage": "50Gi"}}}, subresource="status"
        )
        return instance

    return create


def resize(instance, size):
    instance.set_values({"gitlab": {"gitaly": {"persistence": {"size": size}}}})


def sizes(api):
    [template] = api.get("StatefulSet", "gitlab-gitaly")["spec"]["volumeClaimTemplates"]
    return [it["spec"]["resources"]["requests"]["storage"] for it in (api.get(CLAIM, NAME), template)]


@pytest.mark.soak
def test_the_claims_grow_with_no_restart_and_never_shrink(with_class, api):
    instance = with_class("expandable", expands=True)
    instance.annotate(names.RESTART_OF + "gitaly", "1")  # It leaves a mark in the pod template.
    eventually(lambda: instance.events("Restarted"))
    pods, uid = instance.pods(), api.get(CLAIM, NAME)["metadata"]["uid"]

    resize(instance, "80Gi")
    instance.ready()
    assert sizes(api) == ["80Gi", "80Gi"]

    resize(instance, "60Gi")
    refusal = instance.shows("Stalled", "True", "ClaimNotShrunk")["message"]
    assert "stays at 80Gi, though the chart asks for 60Gi: a volume cannot shrink" in refusal
    resize(instance, "100Gi")
    instance.ready()
    api.patch("StatefulSet", "gitlab-gitaly", {"metadata": {"labels": {"app": "edited"}}})
    eventually(lambda: instance.events("DriftCorrected"))

    assert sizes(api) == ["100Gi", "100Gi"]
    assert api.get("StatefulSet", "gitlab-gitaly")["spec"]["template"]["metadata"]["annotations"][
        names.RESTART_OF + "gitaly"
    ]
    assert (instance.pods(), api.get(CLAIM, NAME)["metadata"]["uid"]) == (pods, uid)


@pytest.mark.soak
def test_a_class_that_cannot_grow_is_named_and_nothing_changes(with_class, site, api):
    instance = with_class(f"fixed-{api.namespace}", expands=False)
    mark = site.audit.mark()

    resize(instance, "80Gi")

    refusal = instance.shows("Stalled", "True", "ClaimCannotGrow")["message"]
    assert (
        f"Claim {NAME} cannot grow to 80Gi: its storage class fixed-{api.namespace} does not allow" in refusal
    )
    assert site.changes(mark) == []
    site.expected_refusals = site.audit.forbidden(user=site.controller.user)
    assert [(it.name, it.dry_run) for it in site.expected_refusals] == [(NAME, True)]
    api.patch("StorageClass", f"fixed-{api.namespace}", {"allowVolumeExpansion": True})

    def can_grow():  # The server's admission reads the class from a cache.
        with suppress(ApiError):
            return api.patch(CLAIM, NAME, {"spec": {"resources": {"requests": {"storage": "51Gi"}}}})

    eventually(can_grow)
    instance.retry()
    instance.ready()
    assert sizes(api) == ["80Gi", "80Gi"]


@pytest.mark.soak
def test_a_kill_after_every_write_of_a_growth(with_class, site, api, proxy):
    controller = site.start(proxy=proxy)
    instance = with_class("expandable", expands=True)
    instance.annotate(names.RESTART_OF + "gitaly", "1")
    eventually(lambda: instance.events("Restarted"))
    pods = instance.pods()

    for write in itertools.count(1):
        with proxy.after_write(write, controller.kill):
            resize(instance, size := f"{50 + write}Gi")
            eventually(lambda: not controller.running or is_ready(instance.get()), 240)
        if killed := not controller.running:
            controller.start()
        instance.ready()
        assert (sizes(api), instance.pods()) == ([size, size], pods)
        if not killed:
            break
    assert write > 8


def is_ready(resource):
    return (
        condition(resource, "Ready", "True").get("observedGeneration") == resource["metadata"]["generation"]
    )
