"""The rules of unattended upgrades. docs/upgrades.md states them."""

import pytest

from bridge_lab.assertions.waiting import condition, eventually
from bridge_lab.cluster.manifests import config_map
from bridge_lab.resources.instance import NO_MIGRATIONS, WEBSERVICE, latest, milestones, static
from bridge_lab.standin import gitlab
from bridge_shared.api import names


def more_passes(site, instance, count=2):
    """Wake the instance, so that a test can say what a further pass does not do."""
    for _ in range(count):
        before = site.passes()
        instance.annotate("test/wake", str(before))
        eventually(lambda: site.passes() > before)  # noqa: B023


@pytest.mark.soak
def test_a_major_upgrade_starts_only_when_the_major_is_raised(site):
    instance = site.running("9.11.0", latest(9), NO_MIGRATIONS | {"global.ingress.enabled": True})
    site.publish("10.1.0", "9.11.1")
    assert instance.runs("9.11.1")["availableVersion"] == "9.11.1"

    instance.set_version(latest(10))
    instance.shows("Ready", "False", "MissingIntermediateChart")
    site.publish("10.0.0")

    assert [it["version"] for it in instance.runs("10.1.0")["history"]] == [
        "9.11.0",
        "9.11.1",
        "10.0.0",
        "10.1.0",
    ]


@pytest.mark.soak
def test_a_version_below_the_running_one_is_refused_and_the_instance_keeps_running(site, api, audit):
    instance = site.running("10.2.0", latest(10), NO_MIGRATIONS)
    site.publish("10.1.0")
    mark = audit.mark()

    site.repository.withdraw("10.2.0")
    assert "10.1.0 is below 10.2.0" in instance.shows("Upgradeable", "False", "DowngradeRefused")["message"]
    assert instance.runs("10.2.0")["targetVersion"] == "10.2.0"

    instance.set_version(static("10.1.0"))
    instance.shows("Stalled", "True", "DowngradeRefused")
    assert (instance.status["phase"], instance.status["version"]) == ("Running", "10.2.0")
    assert condition(instance.get(), "Available", "True")
    assert site.changes(mark) == []
    instance.repairs("Service", WEBSERVICE)


@pytest.mark.soak
def test_a_missing_minor_blocks_before_any_change_until_it_is_published(site, audit):
    instance = site.running("10.1.0", latest(10), NO_MIGRATIONS)
    mark = audit.mark()

    site.publish("10.3.0")
    assert "10.2" in instance.shows("Upgradeable", "False", "MissingIntermediateChart")["message"]
    assert (instance.status["targetVersion"], instance.status["availableVersion"]) == ("10.1.0", "10.3.0")
    assert site.changes(mark) == []

    site.publish("10.2.0")
    instance.runs("10.3.0")


@pytest.mark.soak
def test_a_version_that_fails_its_preflight_is_rejected_until_the_spec_changes_or_a_newer_appears(
    site, api, audit
):
    instance = site.running("10.1.0", latest(10), NO_MIGRATIONS)
    mark = audit.mark()
    site.repository.publish(
        gitlab.package("10.2.0", site.directory),
        gitlab.package("10.3.0", site.directory, refusal="needs a moat"),
    )

    assert "needs a moat" in instance.shows("Upgradeable", "False", "PreflightFailed")["message"]
    status = instance.runs("10.1.0")
    assert (status["rejectedVersion"], status["availableVersion"], status["targetVersion"]) == (
        "10.3.0",
        "10.3.0",
        "10.1.0",
    )
    assert site.changes(mark) == []
    instance.repairs("Service", WEBSERVICE)
    assert len(eventually(lambda: instance.events("DriftCorrected"))) == 1

    site.controller.restart()
    more_passes(site, instance)
    assert site.renders() == 0
    assert instance.status["rejectedAt"] == status["rejectedAt"]

    instance.edit(release={"timeout": "11m"})
    instance.runs("10.1.0")
    assert site.renders() == 1

    site.publish("10.3.1")
    assert "rejectedVersion" not in instance.runs("10.3.1")


@pytest.mark.soak
def test_a_version_whose_objects_the_cluster_refuses_is_rejected(site, audit):
    instance = site.running("10.1.0", latest(10), NO_MIGRATIONS)
    mark = audit.mark()
    service = "{apiVersion: v1, kind: Service, metadata: {name: bad}, spec: {ports: [{port: 99999}]}}"

    site.publish("10.1.1", extra_templates={"bad.yaml": service})

    message = instance.shows("Upgradeable", "False", "PreflightFailed")["message"]
    assert "Service bad" in message
    assert "spec.ports[0].port" in message
    assert site.changes(mark) == []


@pytest.mark.soak
def test_an_upgrade_keeps_its_target_and_its_spec_and_then_takes_up_both(site, api, kubelet):
    instance = site.running("10.1.0", latest(10))
    with kubelet.hold(api.namespace, name="-pre-") as migration:
        site.publish("10.1.1")
        migration.wait()
        site.publish("10.2.0")
        instance.set_values({"gitlab": {"webservice": {"minReplicas": 2}}})

        instance.shows("SpecDeferred", "True")
        status = instance.until(lambda it: it["availableVersion"] == "10.2.0")
        assert (status["targetVersion"], status["version"], status["phase"]) == (
            "10.1.1",
            "10.1.0",
            "Upgrading",
        )
        assert (
            status["upgrade"].items()
            >= {"path": ["10.1.1"], "hop": "10.1.1", "step": "PreMigrations"}.items()
        )
        assert condition(instance.get(), "Ready", "False")["reason"] == "RunningPreMigrations"
        instance.annotate(names.HOLD_UPGRADES, "true")

    instance.shows("Upgradeable", "True", "UpgradesHeld")
    status = instance.runs("10.1.1")
    assert [it["action"] for it in status["history"]] == ["Install", "Upgrade", "Update"]
    assert api.get("HorizontalPodAutoscaler", WEBSERVICE)["spec"]["minReplicas"] == 2
    assert not condition(instance.get(), "SpecDeferred")

    instance.annotate(names.HOLD_UPGRADES, None)
    instance.runs("10.2.0")


def test_holding_upgrades_lets_the_hop_finish_and_starts_no_other(site, api, kubelet):
    instance = site.running("10.1.0", latest(10), NO_MIGRATIONS)
    with kubelet.never_ready(api.namespace, labels={"app": "webservice"}) as rollout:
        site.publish("10.2.0", "10.3.0")
        rollout.wait()
        instance.annotate(names.HOLD_UPGRADES, "true")

    status = instance.runs("10.2.0")

    assert (status["targetVersion"], status["availableVersion"]) == ("10.2.0", "10.3.0")
    assert condition(instance.get(), "Upgradeable")["reason"] == "UpgradesHeld"


@pytest.mark.soak
def test_a_static_change_abandons_a_hop_that_is_still_in_its_first_step(site, api, kubelet, audit):
    instance = site.running("10.1.0")
    site.publish("10.2.0", "10.1.5")
    mark = audit.mark()
    check = kubelet.hold(api.namespace, name="-images-", image="v19.2.0")
    instance.set_version(static("10.2.0"))
    check.wait()

    instance.set_version(static("10.1.5"))

    status = instance.runs("10.1.5")
    assert [(it["version"], it["outcome"]) for it in status["history"][1:]] == [
        ("10.2.0", "Superseded"),
        ("10.1.5", "Succeeded"),
    ]
    assert [it for it in milestones(site.writes(mark)) if "v19.2.0" in it] == ["job images v19.2.0"]
    assert instance.children("Job") == []


@pytest.mark.soak
def test_past_its_first_step_a_hop_completes_whatever_static_says(site, api, kubelet):
    instance = site.running("10.1.0")
    site.publish("10.2.0", "10.3.0")
    with kubelet.hold(api.namespace, name="-pre-") as migration:
        instance.set_version(static("10.3.0"))
        migration.wait()

        instance.set_version(static("10.1.0"))
        assert "10.2.0 has begun" in instance.shows("Upgradeable", "False", "DowngradeRefused")["message"]
        assert instance.status["upgrade"]["path"] == ["10.2.0"]

    instance.until(lambda it: it["version"] == "10.2.0" and "upgrade" not in it)
    instance.shows("Stalled", "True", "DowngradeRefused")


def test_a_version_reference_is_followed_and_its_loss_changes_nothing(site, api):
    site.publish("10.1.0", "10.1.1")
    reference = {"kind": "ConfigMap", "name": "versions", "key": "gitlab"}
    instance = site.create({"type": "Static", "versionRef": reference}, NO_MIGRATIONS)
    api.create(config_map("versions", {"gitlab": "10.1.0\n"}))
    assert names.CONFIG_SOURCE in instance.shows("Initialized", "False", "VersionUnresolved")["message"]

    api.patch("ConfigMap", "versions", {"metadata": {"labels": {names.CONFIG_SOURCE: "true"}}})
    instance.runs("10.1.0")
    api.patch("ConfigMap", "versions", {"data": {"gitlab": "10.1.1"}})
    instance.runs("10.1.1")
    api.delete("ConfigMap", "versions")

    instance.shows("Upgradeable", "False", "VersionUnresolved")
    assert (instance.status["version"], instance.status["targetVersion"]) == ("10.1.1", "10.1.1")
    instance.repairs("Service", WEBSERVICE)


@pytest.mark.soak
def test_with_the_repository_down_and_no_cache_the_instance_stays_ready_and_repaired(site, api, tmp_path):
    instance = site.running("10.1.0", latest(10), NO_MIGRATIONS)
    site.controller.stop()
    site.repository.down()
    site.controller.env["DYNAMIC_CHART_CACHE_DIRECTORY"] = str(tmp_path / "empty")
    site.controller.start()

    instance.shows("UpgradeVersionsListed", "False", "RepositoryUnreachable")
    instance.repairs("Service", WEBSERVICE)
    instance.runs("10.1.0")
    assert condition(instance.get(), "Available", "True")
    assert condition(instance.get(), "Upgradeable")["status"] != "False"
    assert site.controller.probe("/healthz") == 200

    site.publish("10.1.1")
    site.repository.up()
    instance.runs("10.1.1")


@pytest.mark.soak
def test_a_chart_that_cannot_be_pulled_yet_is_reported_and_tried_for_ever(site):
    instance = site.running("10.1.0", latest(10), NO_MIGRATIONS)
    archive = gitlab.package("10.1.1", site.directory)
    site.repository.down()
    site.repository.publish(archive)
    site.repository.lose(f"/{archive.name}")
    site.repository.up()

    assert "404" in instance.shows("Upgradeable", "Unknown", "ChartPullFailed")["message"]
    status = instance.runs("10.1.0")
    assert (status["availableVersion"], status.get("rejectedVersion")) == ("10.1.1", None)
    eventually(lambda: sum(archive.name in str(it) for it in site.repository.requests) > 2)

    site.repository.publish(archive)
    instance.runs("10.1.1")


def test_a_republished_version_is_reported_and_not_rolled_out(site, api):
    instance = site.running("10.1.0", latest(10), NO_MIGRATIONS)
    surprise = "{apiVersion: v1, kind: ConfigMap, metadata: {name: surprise}}"

    site.publish("10.1.0", extra_templates={"surprise.yaml": surprise})

    instance.shows("ChartUnchanged", "False", "ChartDigestChanged")
    instance.set_values({"gitlab": {"webservice": {"minReplicas": 2}}})
    instance.runs("10.1.0")
    assert api.get("HorizontalPodAutoscaler", WEBSERVICE)["spec"]["minReplicas"] == 2
    assert api.find("ConfigMap", "surprise") is None
