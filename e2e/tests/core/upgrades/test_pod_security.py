"""Namespaces that refuse pods: Pod Security at `restricted`, and a stand-in for OpenShift's UID rule."""

import pytest

from bridge_lab.cluster import admission
from bridge_lab.resources import restricted
from bridge_lab.resources.instance import static


@pytest.mark.soak
@pytest.mark.parametrize("openshift", [False, True])
def test_every_pod_is_admitted_with_the_manuals_settings(openshift, site, api, audit, stack):
    """Chart 9 has the hooks, and the hop to chart 10 has the check of the servers."""
    if openshift:
        stack.enter_context(admission.fixed_uids_only_for(api, restricted.ACCOUNT))
    admission.enforce_restricted(api)
    site.publish("9.11.0", "10.0.0")
    site.start()
    mark = audit.mark()

    instance = restricted.install(api, "9.11.0", openshift=openshift)
    restricted.upgrade_and_restore(instance, "9.11.0", "10.0.0")

    writes = audit.since(mark).writes(namespace=api.namespace)
    assert restricted.refused_pods(writes) == []
    charts = ("gitaly", "mailroom", "shared-secrets", "selfsign", "upgrade-check", "all", "pre", "post")
    for part in (*charts, "images", "servers", "batched", "backup", "check-", "restore"):
        assert f"-{part}" in restricted.started(writes)


@pytest.mark.soak
def test_a_gitaly_that_would_be_refused_is_not_stopped(site, api):
    instance = site.running("10.3.0")
    gitaly = api.get("Pod", "gitlab-gitaly-0")["metadata"]["uid"]
    admission.enforce_restricted(api)
    site.publish("10.4.0")

    instance.set_version(static("10.4.0"))
    status = instance.until(lambda it: "seccompProfile" in str(it["conditions"]))
    assert "PodsRefused" in str(status["conditions"])
    assert (status["upgrade"]["step"], api.get("Pod", "gitlab-gitaly-0")["metadata"]["uid"]) == (
        "Prepare",
        gitaly,
    )

    instance.edit(chart={"values": restricted.documented()["values"]})
    instance.retry()
    instance.runs("10.4.0")
