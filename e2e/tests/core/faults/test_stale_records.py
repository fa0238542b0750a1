"""The cluster outranks the record, and a resource's own spec outranks its predecessor's."""

import pytest

from bridge_lab.assertions.waiting import condition, eventually
from bridge_lab.cluster.manifests import incompressible_values
from bridge_lab.resources.instance import NO_MIGRATIONS, WEBSERVICE, latest, milestones, static
from bridge_shared.api import names

CHECKING = {"skipBatchedMigrationCheck": False}


def tags(site, mark):
    return {word for it in milestones(site.writes(mark)) for word in it.split() if word.startswith("v19")}


def has_recovered(status):
    return condition(status, "RecordRecovered") and status["history"][-1]["outcome"] == "Succeeded"


@pytest.mark.parametrize(
    "status_too",
    [pytest.param(False, marks=pytest.mark.soak), True],
    ids=["the record", "the record and the status"],
)
def test_nothing_older_runs_after_a_restore_of(site, api, audit, status_too):
    instance = site.running("10.3.0", latest(10))
    record, status = instance.copy_record(), instance.status
    site.publish("10.4.0")
    instance.runs("10.4.0")
    site.controller.stop()
    mark, rollouts = audit.mark(), instance.generations()

    instance.restore_record(record)
    if status_too:
        api.patch("GitLabCore", "gitlab", {"status": status}, subresource="status")
    site.controller.start()

    assert "was behind the cluster" in instance.shows("RecordRecovered", "True", "RecordWasBehind")["message"]
    instance.until(has_recovered)
    assert instance.runs("10.4.0")["gitlabVersion"] == "19.4.0"
    assert "v19.3.0" not in tags(site, mark)
    assert site.image(WEBSERVICE) == "v19.4.0"
    if not status_too:
        assert instance.generations() == rollouts


def test_a_lost_record_restarts_no_pod_that_has_followed_a_rotation(site, api):
    def rotate(password):
        before = instance.generations()
        api.patch("Secret", "postgresql", {"stringData": {"password": password}})
        eventually(lambda: instance.generations() != before)
        instance.runs("10.3.0")

    instance = site.running("10.3.0")
    rotate("the-second-password")
    rollouts = instance.generations()

    api.delete("Secret", "gitlab.gitlabcore.release-record")
    instance.retry()

    instance.until(has_recovered)
    assert instance.generations() == rollouts
    rotate("the-third-password")


@pytest.mark.soak
def test_a_record_from_before_a_hop_that_is_half_done_takes_nothing_back(site, api, kubelet, audit):
    instance = site.running("10.3.0", latest(10))
    record = instance.copy_record()
    with kubelet.hold(api.namespace, name="-post-") as migration:
        site.publish("10.4.0")
        migration.wait()
        mark = audit.mark()
        instance.restore_record(record)
        instance.retry()
        instance.shows("RecordRecovered", "True")
        instance.until(lambda it: "must end first" in it["upgrade"]["waitingFor"])
        assert site.jobs(mark) == []

    instance.runs("10.4.0")
    assert tags(site, mark) == {"v19.4.0"}
    assert "BYPASS_SCHEMA_VERSION" not in str(api.get("Deployment", WEBSERVICE)["spec"])


@pytest.mark.soak
def test_a_recreated_resource_never_migrates_its_predecessors_database(site, api, kubelet):
    instance = site.running("10.3.0", latest(10), upgrade=CHECKING)
    with kubelet.hold(api.namespace, name="-batched-", image="v19.4.0") as background:
        site.publish("10.4.0", "10.5.0")
        background.wait()
        instance.delete()

    with kubelet.hold(api.namespace, name="-pre-", image="v19.5.0") as migration:
        instance = site.create(latest(10), postgresql={"host": "other.invalid"}, upgrade=CHECKING)
        migration.wait(timeout=240)
        assert "other.invalid" in str(api.get("ConfigMap", "gitlab-migrations")["data"])
        assert "postgresql.invalid" not in str(instance.children("ConfigMap"))

    instance.runs("10.5.0")


def test_a_recreated_resource_that_is_refused_claims_no_success(site):
    site.running("10.4.0", values=NO_MIGRATIONS).delete()

    instance = site.create(static("10.3.0"), NO_MIGRATIONS)

    instance.shows("Stalled", "True", "DowngradeRefused")
    assert not condition(instance.status, "Released", "True")


def test_another_build_of_the_running_version_is_reached_in_one_hop(site):
    instance = site.running("10.3.0")
    site.publish("10.3.0+patched.1")

    instance.set_version(static("10.3.0+patched.1"))

    history = instance.runs("10.3.0+patched.1")["history"]
    assert [it["version"] for it in history] == ["10.3.0", "10.3.0+patched.1"]


@pytest.mark.soak
def test_a_release_past_the_size_limit_is_refused_at_once_and_one_within_it_has_room_for_every_change(
    site, api
):
    site.publish("10.3.0", "10.4.0")
    instance = site.create(static("10.3.0"), NO_MIGRATIONS | incompressible_values(400))
    assert "the limit is 240 kB" in instance.shows("Stalled", "True", "RecordTooLarge")["message"]
    assert instance.children("Deployment") == []

    for seed in (1, 2):
        instance.set_values(incompressible_values(215, seed))
        instance.runs("10.3.0")
    instance.set_values(incompressible_values(400))
    instance.shows("Stalled", "True", "RecordTooLarge")
    instance.repairs("Service", WEBSERVICE)

    instance.set_values(incompressible_values(215, 3))
    instance.runs("10.3.0")
    instance.edit(version=static("10.4.0"), chart={"values": incompressible_values(215, 4)})
    instance.runs("10.4.0")


def test_an_upgrade_by_hand_is_not_undone(site, api):
    instance = site.running("10.3.0")
    pod = api.get("Deployment", WEBSERVICE)["spec"]["template"]["spec"]
    old = pod["containers"][0]["image"]

    def set_image(image):
        patch = [{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}]
        api.patch("Deployment", WEBSERVICE, patch)

    set_image(old.replace("v19.3.0", "v19.4.0"))
    instance.annotate(names.RETRY, "look")
    assert WEBSERVICE in instance.shows("Stalled", "True", "NewerVersionRuns")["message"]
    assert site.image(WEBSERVICE) == "v19.4.0"

    set_image(old)
    instance.runs("10.3.0")
