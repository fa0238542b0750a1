"""A release with the chart's own servers. They are stand-ins, with a workload, a Service and a claim each."""

import pytest

from bridge_lab.assertions.waiting import condition
from bridge_lab.cluster.audit import ADMIN
from bridge_lab.resources.adoption import section
from bridge_lab.resources.instance import WEBSERVICE, Instance, static
from bridge_lab.standin import gitlab
from bridge_shared.charts.values import nest

BUNDLED = {
    **dict.fromkeys(("postgresql.install", "redis.install", "global.minio.enabled"), True),
    "nginx-ingress.enabled": True,
    "global.psql.host": "",
    "global.redis.host": "",
}
SERVERS = ["gitlab-minio-svc", "gitlab-postgresql", "gitlab-redis-master"]
NAMES = {*SERVERS, "gitlab-postgresql-init-db", "gitlab-nginx-ingress-controller"}


@pytest.mark.soak
def test_they_stay_untouched_and_in_use_until_chart_10_needs_them_gone(
    estate, api, audit, start_controller, tmp_path
):
    for version in ("9.9.0", "9.10.0", "9.11.0", "10.0.0"):
        gitlab.package(version, tmp_path)
    controller = start_controller("gitlab-core-controller", charts=tmp_path)
    before, instance = estate.install("helm", BUNDLED, version="9.9.0"), estate.instance
    mark = audit.mark()

    preview = estate.adopt("--from", "helm", "--yes")

    assert [section(preview, it) for it in ("Changes", "Restarts", "Deleted")] == [[]] * 3
    assert {line.split()[1] for line in section(preview, "Left")} == NAMES
    assert "bundled PostgreSQL, Redis, MinIO and NGINX, which Bridge does not manage" in preview
    status = instance.runs("9.9.0")
    assert estate.snapshot() == before
    assert "MinIO and NGINX" in condition(status, "UnmanagedParts", "True")["message"]
    assert not condition(status, "ValuesOverridden")

    instance.edit(version=static("9.10.0"), chart={"values": nest({"global.time_zone": "Europe/Oslo"})})
    instance.runs("9.10.0")
    assert 'host: "gitlab-postgresql"' in str(api.get("ConfigMap", "gitlab-webservice")["data"])

    instance.edit(version=static("10.0.0"), chart={"values": nest({"global.ingress.enabled": True})})
    status = instance.until(lambda it: it["nextUpgrade"]["waitsFor"] and condition(it, "Ready", "True"))
    [gate] = status["nextUpgrade"]["waitsFor"]
    assert (gate["gate"], status["version"]) == ("Prerequisites", "9.10.0")
    assert "drops the bundled PostgreSQL, Redis and MinIO" in gate["message"]

    own = gitlab.minimal_spec(static("10.0.0"))
    instance.edit(
        **own,
        unmanagedParts=["nginx-ingress"],
        chart={"values": nest({"global.psql.host": None, "global.redis.host": None})},
    )
    instance.runs("10.0.0")
    after = estate.snapshot()
    assert f"Deployment {WEBSERVICE}" in after.restarted_since(before)
    assert not {it.split()[1] for it in after.restarted_since(before)} & NAMES
    assert before.uids.items() >= {it: after.uids[it] for it in before.uids if it.split()[1] in NAMES}.items()
    users = (controller.user, ADMIN)
    assert [it for user in users for it in audit.since(mark).writes(user=user) if it.name in NAMES] == []


@pytest.mark.soak
def test_a_part_that_bridge_has_installed_cannot_be_called_unmanaged(api, start_controller, charts):
    start_controller("gitlab-core-controller", charts=charts)
    instance = Instance(api)
    instance.create(static("9.9.0"), values=nest({"redis.install": True}))
    instance.runs("9.9.0")
    uid = api.get("StatefulSet", "gitlab-redis-master")["metadata"]["uid"]

    instance.edit(unmanagedParts=["redis"])

    instance.shows("Ready", "False", "PartIsManaged")
    assert api.get("StatefulSet", "gitlab-redis-master")["metadata"]["uid"] == uid
