"""Values that bear on an upgrade: pins, variables that skip migrations, routes, Geo, and cures."""

import re

import pytest

from bridge_lab.assertions.waiting import condition, consistently
from bridge_lab.kubelet import environment
from bridge_lab.resources.instance import NO_MIGRATIONS, WEBSERVICE, latest, milestones, static
from bridge_shared.charts.values import nest

CHECKING = {"skipBatchedMigrationCheck": False}
PIN = "global.gitlabVersion"


@pytest.mark.soak
def test_a_pinned_gitlab_version_is_named_holds_upgrades_and_is_left_a_minor_at_a_time(site, audit):
    instance = site.running("10.4.0", latest(10), {PIN: "19.2.0"})
    site.publish("10.4.1")
    status = instance.until(lambda it: it["availableVersion"] == "10.4.1")
    assert (status["version"], status["gitlabVersion"], status.get("upgrade")) == ("10.4.0", "19.2.0", None)
    assert condition(status, "Upgradeable", "False")["reason"] == "VersionPinned"
    assert PIN in condition(status, "VersionPinned", "True")["message"]
    mark = audit.mark()

    instance.set_values(nest({PIN: None}))
    assert "skip 19.3" in instance.shows("Stalled", "True", "VersionChangeRefused")["message"]
    instance.set_values(nest({PIN: "19.1.0"}))
    instance.shows("Stalled", "True", "DowngradeRefused")
    assert site.changes(mark) == []

    instance.set_values(nest({PIN: "19.3.0"}))
    instance.ready(gitlabVersion="19.3.0")
    instance.set_values(nest({PIN: None}))
    assert not condition(instance.ready(version="10.4.1", gitlabVersion="19.4.1"), "VersionPinned")
    migrations = [it for it in site.jobs(mark) if not it.startswith("images")]
    assert migrations[:2] == ["pre v19.3.0", "post v19.3.0"]
    assert migrations[-2:] == ["pre v19.4.1", "post v19.4.1"]


@pytest.mark.soak
def test_the_failed_hop_of_a_pin_moves_on_to_the_next_patch(site, api, kubelet):
    instance = site.running("10.4.0", latest(10), {PIN: "19.3.0", "gitlab.migrations.backoffLimit": 0})
    kubelet.fail(api.namespace, name="-pre-", image="v19.4.0")
    instance.set_values(nest({PIN: None}))
    instance.shows("Stalled", "True", "MigrationsJobFailed")

    site.publish("10.4.1")

    assert instance.runs("10.4.1")["gitlabVersion"] == "19.4.1"


@pytest.mark.soak
def test_a_mistyped_pin_can_be_taken_back_though_there_is_no_migrations_job(site, api, kubelet):
    instance = site.running("10.3.0", values=NO_MIGRATIONS)
    kubelet.fail_pull(api.namespace, image="v19.3.99")
    instance.set_values(nest({f"gitlab.{it}.image.tag": "v19.3.99" for it in ("webservice", "sidekiq")}))
    instance.shows("Stalled", "True", "ImagePullFailed")
    assert site.image(WEBSERVICE) == "v19.3.0"

    instance.set_values(nest({f"gitlab.{it}.image.tag": None for it in ("webservice", "sidekiq")}))

    assert instance.runs("10.3.0")["gitlabVersion"] == "19.3.0"


@pytest.mark.soak
def test_the_next_major_follows_one_that_ended_early_once_the_spec_says_where(site):
    instance = site.running("9.10.0", latest(9), NO_MIGRATIONS | {"global.ingress.enabled": True})
    site.publish("10.0.0")
    instance.set_version(latest(10))
    assert "finalMinors" in instance.shows("Upgradeable", "False", "MissingIntermediateChart")["message"]

    instance.edit(upgrade={"finalMinors": ["9.10"]})

    instance.runs("10.0.0")


@pytest.mark.soak
def test_values_cannot_skip_migrations_and_the_status_names_what_was_overridden(site, api, kubelet):
    left_over = {"SKIP_POST_DEPLOYMENT_MIGRATIONS": "false", "BYPASS_SCHEMA_VERSION": "true"}
    instance = site.running(
        "10.3.0", latest(10), {"global.extraEnv": left_over, "nginx-ingress.enabled": True}
    )

    with kubelet.hold(api.namespace, name="-post-") as migration:
        site.publish("10.3.1")
        assert "SKIP_POST_DEPLOYMENT_MIGRATIONS" not in environment(migration.wait())

    message = condition(instance.runs("10.3.1"), "ValuesOverridden", "True")["message"]
    assert all(name in message for name in (*left_over, "nginx-ingress.enabled is forced to false"))
    assert not left_over.keys() & environment(api.get("Deployment", WEBSERVICE)["spec"]["template"]).keys()


@pytest.mark.soak
def test_a_chart_whose_defaults_drop_every_route_fails_its_preflight_until_the_values_keep_them(site, audit):
    instance = site.running("9.11.0")
    routes, mark = [it["metadata"]["uid"] for it in instance.children("Ingress")], audit.mark()
    assert routes
    site.publish("10.0.0")

    instance.set_version(static("10.0.0"))
    # Until the controller has listed the new chart, the preflight fails for want of it.
    status = instance.until(lambda it: "global.ingress.enabled" in condition(it, "Upgradeable")["message"])
    assert condition(status, "Upgradeable", "False")["reason"] == "PreflightFailed"
    assert site.changes(mark) == []

    instance.set_values(nest({"global.ingress.enabled": True}))
    instance.runs("10.0.0")
    assert [it["metadata"]["uid"] for it in instance.children("Ingress")] == routes


@pytest.mark.soak
def test_a_geo_primary_waits_for_a_persons_word_before_its_post_deployment_migrations(site, audit):
    instance = site.running("10.3.0", latest(10), {"global.geo.enabled": True, "global.geo.nodeName": "main"})
    instance.annotate("operator.gitlab.com/geo-ready", "19.3.0")
    mark = audit.mark()
    site.publish("10.4.0")

    message = instance.shows("Progressing", "True", "WaitingForGeo")["message"]
    assert "every Geo secondary runs GitLab 19.4.0" in message
    assert (site.image(WEBSERVICE), site.jobs(mark)[-1]) == ("v19.4.0", "pre v19.4.0")

    instance.annotate(*re.search(r"--overwrite (\S+)=(\S+)$", message).groups())
    instance.runs("10.4.0")


@pytest.mark.soak
def test_geo_still_waits_when_the_values_can_no_longer_be_read(site, api):
    instance = site.running(
        "10.4.0", values={PIN: "19.3.0", "global.geo": {"enabled": True, "nodeName": "main"}}
    )
    instance.set_values(nest({PIN: None}))
    instance.shows("Progressing", "True", "WaitingForGeo")

    instance.edit(chart={"valuesFrom": [{"kind": "ConfigMap", "name": "missing"}]})
    instance.retry()

    instance.until(lambda it: it["lastHandledRetry"])
    consistently(lambda: site.jobs()[-1] == "pre v19.4.0")


@pytest.mark.soak
def test_a_higher_memory_limit_reaches_the_first_hops_batched_check(site, api, kubelet):
    def limit(size):
        return {"gitlab.migrations.resources.limits.memory": size, "gitlab.migrations.backoffLimit": 0}

    def is_small(pod):
        return pod["spec"]["containers"][0]["resources"]["limits"]["memory"] == "1Gi"

    instance = site.running("10.3.0", latest(10), limit("1Gi"), upgrade=CHECKING)
    kubelet.fail(api.namespace, name="-batched-", where=is_small, exit_code=137, reason="OOMKilled")
    site.publish("10.3.1")
    assert "OOMKilled" in instance.shows("Stalled", "True", "BatchedMigrationsCheckFailed")["message"]

    instance.set_values(nest(limit("4Gi")))
    instance.retry()

    instance.runs("10.3.1")


@pytest.mark.soak
def test_an_edit_that_is_taken_up_in_the_background_step_repeats_no_migration_and_no_rollout(
    site, api, kubelet, audit
):
    instance = site.running("10.3.0", latest(10), upgrade=CHECKING)
    with kubelet.hold(api.namespace, name="-batched-", image="v19.4.0"):
        site.publish("10.4.0")
        status = instance.until(lambda it: it["upgrade"]["step"] == "Background")
        # Peers, such as Siphon for its tables, need not wait for days.
        assert (status["gitlabVersion"], status["upgrade"]["running"]) == ("19.4.0", ["10.4.0"])
        mark, rollouts = audit.mark(), instance.generations()

        instance.set_values(nest({"gitlab.webservice.maxReplicas": 7}))
        assert "kubectl bridge retry" in instance.shows("SpecDeferred", "True")["message"]
        instance.retry()
        instance.until(lambda it: len(it["history"]) == 3 and it["upgrade"]["step"] == "Background")
        assert api.get("HorizontalPodAutoscaler", WEBSERVICE)["spec"]["maxReplicas"] == 7

    instance.runs("10.4.0")
    assert set(milestones(site.writes(mark))) <= {"job batched v19.4.0"}
    assert instance.generations() == rollouts
