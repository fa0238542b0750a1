"""Deleting and recreating a resource, and the record that outlives it."""

import base64

import pytest

from bridge_lab.assertions.waiting import eventually
from bridge_lab.cluster.control_plane import Cluster
from bridge_lab.cluster.controllers import Controller
from bridge_lab.cluster.manifests import secret
from bridge_lab.kubelet import Kubelet
from bridge_lab.resources.instance import NO_MIGRATIONS, OWNED_KINDS, Instance, latest, milestones, static
from bridge_lab.standin import gitlab
from bridge_shared.api.crds import definitions
from bridge_shared.gitlab_record import GitLabRecord
from bridge_shared.release.record.secret import SECRET_TYPE, encode, record_name

RECORD = record_name("GitLabCore", "gitlab")


def uids(api, *kinds):
    return {
        it["metadata"]["uid"]
        for kind in kinds
        for it in api.list(kind)
        if "deletionTimestamp" not in it["metadata"]
    }


def history(status):
    return [(it["action"], it["version"]) for it in status["history"]]


@pytest.mark.soak
@pytest.mark.parametrize("propagation", ["Background", "Foreground"])
def test_deletion_keeps_the_data_and_a_recreated_resource_skips_no_version(
    quick, shared_site, api, propagation
):
    instance = quick()
    data = uids(api, "Secret", "PersistentVolumeClaim")

    instance.delete(propagation)

    eventually(lambda: not any(instance.children(kind) for kind in OWNED_KINDS))
    assert uids(api, "Secret", "PersistentVolumeClaim") == data
    status = shared_site.create(latest(10), NO_MIGRATIONS).runs("10.4.0")
    assert history(status) == [("Install", "10.3.0"), ("Install", "10.3.0"), ("Upgrade", "10.4.0")]
    assert uids(api, "Secret", "PersistentVolumeClaim") == data


def test_orphaning_keeps_everything_and_a_recreated_resource_restarts_nothing(quick, api):
    instance = quick()
    everything = uids(api, *OWNED_KINDS, "Pod")

    instance.delete("Orphan")
    assert uids(api, *OWNED_KINDS, "Pod") == everything

    instance = quick()
    assert uids(api, *OWNED_KINDS, "Pod") == everything
    owners = {
        owner["uid"] for it in instance.children("Deployment") for owner in it["metadata"]["ownerReferences"]
    }
    assert owners == {instance.get()["metadata"]["uid"]}


@pytest.mark.soak
def test_deletion_lets_a_migration_finish_and_a_recreated_resource_resumes_its_hop(shared_site, api, kubelet):
    instance = shared_site.create(static("10.3.0"))
    instance.runs("10.3.0")
    with kubelet.hold(api.namespace, name="-pre-") as migration:
        instance.set_version(static("10.4.0"))
        job = migration.wait()["metadata"]["labels"]["job-name"]
        instance.delete("Foreground")
        assert "deletionTimestamp" not in api.get("Job", job)["metadata"]

        # As after a restore of the database: the hop must not go on over the older schema.
        instance = shared_site.create(static("10.3.0"))
        assert RECORD in instance.shows("Stalled", "True", "DowngradeRefused")["message"]
        assert instance.children("Deployment") == []

        instance.set_version(static("10.4.0"))
        instance.until(lambda it: it["upgrade"]["job"] == job)
        assert shared_site.image("gitlab-webservice-default") == "v19.3.0"

    instance.runs("10.4.0")
    assert milestones(shared_site.writes()).count("job pre v19.4.0") == 1


def test_an_older_version_over_a_newer_record_installs_nothing_and_says_when_to_delete_it(quick, api):
    quick(version="10.4.0").delete()

    instance = quick(wait=False)

    assert RECORD in instance.shows("Stalled", "True", "DowngradeRefused")["message"]
    eventually(lambda: instance.children("Deployment") == [])
    instance.delete()
    eventually(lambda: instance.children("ConfigMap") == [])
    api.delete("Secret", RECORD)
    quick()


def test_with_its_record_and_status_lost_it_carries_on_from_the_live_version(quick, shared_site, api):
    quick().delete("Orphan")
    api.delete("Secret", RECORD)

    status = shared_site.create(latest(10), NO_MIGRATIONS).runs("10.4.0")

    assert history(status) == [("Install", "10.3.0"), ("Upgrade", "10.4.0")]


def test_an_imported_record_makes_its_version_the_first_to_be_installed(shared_site, api):
    data = encode(GitLabRecord(version="10.3.0", guarded={"rails": "gitlab-rails-secret"}))
    api.create(secret(RECORD) | {"type": SECRET_TYPE, "data": data})

    status = shared_site.create(latest(10), NO_MIGRATIONS).runs("10.4.0")

    assert history(status) == [("Install", "10.3.0"), ("Upgrade", "10.4.0")]


def test_a_record_of_a_newer_format_is_refused_and_left_as_it_is(quick, api):
    instance = quick()
    newer = api.patch("Secret", RECORD, {"data": {"format": base64.b64encode(b"2").decode()}})

    instance.edit(domain="other.test")

    assert "has format 2" in instance.shows("Stalled", "True", "RecordUnreadable")["message"]
    instance.delete()
    assert api.get("Secret", RECORD) == newer


@pytest.mark.soak
def test_deleting_the_definitions_keeps_the_data(repository, tmp_path):
    repository.publish(gitlab.package("10.4.0", tmp_path))
    with (
        Cluster() as cluster,
        Kubelet(cluster),
        Controller(cluster, "gitlab-core-controller", repository=repository),
        Controller(cluster, "gitlab-secrets-controller"),
    ):
        api = cluster.api.within(cluster.create_namespace())
        Instance(api).create(latest(10)).runs("10.4.0")
        data, rails = uids(api, "Secret", "PersistentVolumeClaim"), api.get("Secret", "gitlab-rails-secret")

        cluster.remove_crds(definitions())
        eventually(lambda: api.list("Pod") == [])
        assert uids(api, "Secret", "PersistentVolumeClaim") == data

        cluster.install_crds(definitions())
        Instance(api).create(latest(10)).runs("10.4.0")
        assert api.get("Secret", "gitlab-rails-secret")["data"] == rails["data"]
