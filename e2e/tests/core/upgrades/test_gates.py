"""The gates on a cluster: timers, restarts, peers and Jobs. The tables of the decisions are unit tests."""

from datetime import UTC, datetime, timedelta

import pytest

from bridge_lab.assertions.waiting import condition, eventually
from bridge_lab.cluster.foreign_crds import standin_crd
from bridge_lab.resources import rules
from bridge_lab.resources.instance import NO_MIGRATIONS, WEBSERVICE, Instance, latest, static
from bridge_shared.api import names

MONITOR = "apiVersion: monitoring.coreos.com/v1\nkind: PodMonitor\nmetadata: {name: gitlab}\n"


def waiting_at(instance, *gates):
    status = instance.until(lambda it: [one["gate"] for one in it["nextUpgrade"]["waitsFor"]] == list(gates))
    return status["nextUpgrade"]


def moment(text):
    return datetime.fromisoformat(text)


def test_a_frozen_instance_is_ready_is_repaired_takes_edits_and_wakes_by_itself(site, api):
    instance = site.running("10.1.0", values=NO_MIGRATIONS, upgrade=rules.freeze(timedelta(days=1)))
    site.publish("10.1.1", "10.2.0", "10.3.0", "10.4.0")
    instance.shows("Supported", "False")
    instance.set_version(static("10.1.1"))
    waiting = waiting_at(instance, "Freeze")
    status = instance.runs("10.1.0")
    assert "(Year end)" in waiting["waitsFor"][0]["message"]
    assert (waiting["version"], status["newestVersion"]) == ("10.1.1", "10.4.0")
    assert condition(status, "Supported", "False")["reason"] == "OutOfSupport"
    resource = f'kind="GitLabCore",name="gitlab",namespace="{api.namespace}",version="10.1.1"'
    metrics = site.controller.metrics
    assert eventually(lambda: metrics()[f'bridge_upgrade_waiting{{gate="Freeze",{resource}}}']) == 1
    assert (
        metrics()[f"bridge_next_upgrade_time_seconds{{{resource}}}"]
        == moment(waiting["notBefore"]).timestamp()
    )

    instance.repairs("Service", WEBSERVICE)
    instance.set_values({"gitlab": {"webservice": {"maxReplicas": 7}}})
    instance.runs("10.1.0")
    assert api.get("HorizontalPodAutoscaler", WEBSERVICE)["spec"]["maxReplicas"] == 7

    soon = rules.freeze(timedelta(seconds=5))
    instance.edit(upgrade=soon)
    status = instance.runs("10.1.1")
    assert moment(status["history"][-1]["startedAt"]) >= moment(soon["freezes"][0]["until"])
    assert "nextUpgrade" not in status


@pytest.mark.soak
def test_a_hold_that_is_set_in_prepare_stops_the_hop(site, api, kubelet, audit):
    instance = site.running("10.1.0", latest())
    mark, before = audit.mark(), instance.generations()
    with kubelet.hold(api.namespace, name="-images-") as check:
        site.publish("10.2.0")
        check.wait()
        instance.annotate(names.HOLD_UPGRADES, "true")

    waiting_at(instance, "Held")
    status = instance.runs("10.1.0")
    assert (status["history"][-1]["outcome"], "upgrade" in status) == ("Superseded", False)
    assert (site.jobs(mark), instance.generations()) == (["images v19.2.0"], before)

    instance.annotate(names.UPGRADE_NOW, "10.2.0")
    instance.runs("10.2.0")
    site.publish("10.2.1")
    assert waiting_at(instance, "Held")["version"] == "10.2.1"


@pytest.mark.soak
def test_an_age_outlasts_a_restart_and_a_re_index(site):
    instance = site.running("10.1.0", latest(), NO_MIGRATIONS, upgrade={"minimumAge": {"patch": "2d"}})
    site.repository.publish_date = datetime.now(UTC).replace(microsecond=0) - timedelta(days=1)
    site.publish("10.1.1")
    first = waiting_at(instance, "Age")
    assert moment(first["notBefore"]) == site.repository.publish_date + timedelta(days=2)

    site.controller.stop()
    site.repository.publish_date = None
    site.publish("10.1.1", "10.1.2")
    site.controller.start()
    assert instance.until(lambda it: it["availableVersion"] == "10.1.2")["nextUpgrade"] == first

    instance.edit(upgrade={"minimumAge": {"patch": "1d"}})
    instance.runs("10.1.1")
    assert waiting_at(instance, "Age")["version"] == "10.1.2"


@pytest.mark.soak
def test_an_instance_that_is_down_is_upgraded_once_it_is_up(site, api, kubelet):
    instance = site.running("10.1.0", latest(), NO_MIGRATIONS)
    with kubelet.never_ready(api.namespace, labels={"app": "gitaly"}):
        api.delete("Pod", "gitlab-gitaly-0")
        instance.shows("Available", "False")
        site.publish("10.1.1")
        assert "notBefore" not in waiting_at(instance, "Unhealthy")
    instance.runs("10.1.1")


@pytest.mark.soak
def test_what_cannot_be_followed_is_named_and_opens_nothing(site):
    site.publish("10.1.0")
    # With this interval, only the controller's word of its own writes can wake an instance in time.
    site.start({"REFERENCE_POLL_INTERVAL": "1h"})
    instance = site.running("10.1.0", latest(), NO_MIGRATIONS, upgrade={"after": {"name": "staging"}})
    assert (
        "staging, which spec.upgrade.after names, does not exist"
        in instance.shows("UpgradeRulesValid", "False")["message"]
    )

    staging = site.create(latest(), NO_MIGRATIONS, "staging", upgrade={"after": {"name": "gitlab"}})
    staging.runs("10.1.0")
    site.publish("10.1.1")
    for it in (instance, staging):
        it.until(lambda it: "goes in a circle" in it["nextUpgrade"]["waitsFor"][0]["message"])
        it.shows("Upgradeable", "False", "InvalidUpgradeRules", version="10.1.0")

    staging.edit(upgrade={"after": None})
    arrived = staging.runs("10.1.1")["history"][-1]["finishedAt"]
    status = instance.runs("10.1.1")
    assert status["history"][-1]["startedAt"] >= arrived
    assert not condition(status, "UpgradeRulesValid")


def test_a_predecessor_in_a_namespace_that_the_controller_may_not_read_is_named(api, start_controller):
    start_controller("gitlab-core-controller")
    after = {"name": "staging", "namespace": "default"}
    instance = Instance(api).create(latest(), upgrade={"after": after})
    assert "get gitlabcores in namespace default" in instance.shows("UpgradeRulesValid", "False")["message"]


@pytest.mark.soak
def test_a_new_major_waits_for_servers_that_are_new_enough(site, api, kubelet, audit):
    ingress = {"global.ingress.enabled": True}
    instance = site.running("9.11.0", latest(9), ingress)
    site.publish("10.0.0")
    instance.until(lambda it: it["newestVersion"] == "10.0.0")
    mark, too_old = audit.mark(), "PostgreSQL is at 16.4, and 17 or newer is needed."
    with kubelet.fail(api.namespace, name="-servers-", log=f"Redis 7.2.4 is new enough.\n{too_old}\n"):
        instance.annotate(names.UPGRADE_NOW, "10.0.0")
        instance.set_version(latest(10))
        assert too_old in instance.shows("Upgradeable", "False")["message"]
    assert too_old in waiting_at(instance, "Prerequisites")["waitsFor"][0]["message"]
    instance.runs("9.11.0")
    assert site.jobs(mark) == ["servers v18.11.0"]

    instance.retry()
    instance.runs("10.0.0")
    assert site.jobs(mark)[:3] == ["servers v18.11.0", "servers v18.11.0", "images v19.0.0"]


@pytest.mark.soak
def test_a_kind_that_only_a_later_hop_needs_is_awaited_before_the_first(site, cluster, stack, audit):
    site.publish("10.1.0")
    site.start({"LIVENESS_TIMEOUT": "10s"})  # It looks for new APIs five times in that.
    instance = site.running("10.1.0", latest(), NO_MIGRATIONS, upgrade=rules.shut_window())
    site.publish("10.2.0")
    site.publish("10.3.0", extra_templates={"monitor.yaml": MONITOR})
    instance.until(lambda it: it["nextUpgrade"]["version"] == "10.3.0")
    mark = audit.mark()
    instance.edit(upgrade={"windows": None})
    assert (
        "does not serve monitoring.coreos.com/v1/PodMonitor"
        in waiting_at(instance, "Prerequisites")["waitsFor"][0]["message"]
    )
    instance.runs("10.1.0")
    assert site.changes(mark) == []

    crds = [standin_crd("monitoring.coreos.com", "PodMonitor", ["v1"])]
    cluster.install_crds(crds)
    stack.callback(cluster.remove_crds, crds)
    instance.runs("10.3.0")


@pytest.mark.soak
@pytest.mark.parametrize("count", [3, pytest.param(100, marks=pytest.mark.timeout(1800))])
def test_waiting_instances_make_no_render_and_no_write(site, audit, count):
    site.publish("10.1.0")
    site.start({"RESYNC_INTERVAL": f"{count // 3}s", "REFERENCE_POLL_INTERVAL": "1m"})
    gates = rules.shut_window() | rules.freeze(timedelta(days=2)) | {"minimumAge": {"minor": "14d"}}
    instances = []
    for number in range(count):
        after = {"after": {"name": "gitlab-0", "soak": "3d"}} if number else {}
        instances.append(site.create(latest(), NO_MIGRATIONS, f"gitlab-{number}", upgrade=gates | after))
        instances[max(number - 4, 0)].runs("10.1.0")
    for instance in instances:
        instance.runs("10.1.0")
    renders = site.renders()
    site.publish("10.2.0")
    for instance in instances:
        instance.until(lambda it: it["nextUpgrade"]["version"] == "10.2.0")
    assert site.renders() == renders

    site.controller.restart()
    mark = audit.mark()
    eventually(lambda: site.passes() > 3 * count, 600)
    assert (site.writes(mark, dry_runs=True), site.renders()) == ([], 0)
