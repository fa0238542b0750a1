"""Backups around a hop, and a restore out of one, with the cluster's own Job and Deployment controllers."""

import pytest

from bridge_lab.assertions.waiting import condition, eventually
from bridge_lab.cluster import admission
from bridge_lab.kubelet import environment
from bridge_lab.resources import backups
from bridge_lab.resources.instance import WEBSERVICE, static
from bridge_lab.servers.receiver import Receiver
from bridge_shared.api import names
from bridge_shared.charts.values import nest

NO_RETRIES = {"gitlab.migrations.backoffLimit": 0}
SCHEDULED_ID = "1798500000_2026_12_29_19.3.0-ee"
DONE = f"[DONE] Backup can be found at s3://gitlab-backups/{SCHEDULED_ID}_gitlab_backup.tar\n"


def is_suspended(api):
    return api.get("CronJob", backups.SCHEDULE)["spec"]["suspend"]


def waits_for(instance, words):
    def says(status):
        [gate] = status["nextUpgrade"]["waitsFor"]
        return gate["gate"] == "Backup" and words in gate["message"]

    instance.until(says, what=f"the gate Backup to say {words}")


@pytest.mark.soak
def test_a_hop_and_the_scheduled_backups_keep_clear_of_each_other(site, api, kubelet):
    instance = site.running("10.3.0", values=NO_RETRIES, components=backups.toolbox(api, backups.NEVER))
    site.publish("10.4.0")
    mark = site.audit.mark()
    with kubelet.fail(api.namespace, name="-pre-"):
        with kubelet.hold(api.namespace, name="nightly", log=DONE) as dumping:
            backups.run_schedule(api, "nightly")
            dumping.wait()
            instance.set_version(static("10.4.0"))
            waits_for(instance, "Job nightly is running backup-utility")
            assert (site.changes(mark), instance.ready()["version"]) == ([], "10.3.0")
        instance.shows("Stalled", "True", "MigrationsJobFailed")
    [backup] = instance.status["backups"]
    assert (backup["id"], backup["chartVersion"], backup["scheduled"]) == (SCHEDULED_ID, "10.3.0", True)
    assert site.controller.total("bridge_last_backup_time_seconds") > 0
    suspensions = [it.body["spec"]["suspend"] for it in site.writes(mark, resource="cronjobs")]
    assert (suspensions, is_suspended(api)) == ([True, False], False)

    with kubelet.hold(api.namespace, name="-pre-") as migrating:
        with kubelet.hold(api.namespace, name="by-hand") as dumping:
            backups.run_schedule(api, "by-hand")
            dumping.wait()
            instance.retry()
            instance.shows("Progressing", "True", "WaitingForBackup")
            assert not migrating.caught
        migrating.wait()
        site.controller.kill()
        assert is_suspended(api)
    site.controller.start()
    instance.runs("10.4.0")
    assert (is_suspended(api), instance.events("DriftCorrected")) == (False, [])


@pytest.mark.soak
def test_a_failed_backup_is_told_and_touches_nothing_until_a_retry(site, api, kubelet, stack):
    receiver = stack.enter_context(Receiver())
    site.publish("10.3.0", "10.4.0", "10.5.0")
    site.start({"NOTIFY_URLS": receiver.url})
    instance = site.running("10.3.0", components=backups.toolbox(api), upgrade={"backup": {"maxAge": "12h"}})
    instance.shows("SecretsExported", "False", "NoSecretsExport")
    generations = instance.generations()
    with kubelet.fail(api.namespace, name="-backup-", log="Dumping\npg_dump: error: no space left\n"):
        instance.set_version(static("10.5.0"))
        assert (
            "pg_dump: error: no space left" in instance.shows("BackedUp", "False", "BackupFailed")["message"]
        )
    waits_for(instance, "The last try failed")
    instance.annotate(names.UPGRADE_NOW, "10.5.0")
    site.controller.restart()
    instance.repairs("Service", WEBSERVICE)
    assert condition(instance.ready(version="10.3.0"), "Available", "True")
    assert (instance.generations(), site.jobs()) == (generations, ["all v19.3.0", "backup v19.3.0"])

    mark = site.audit.mark()
    instance.retry()
    status = instance.runs("10.5.0")
    assert [it for it in site.jobs(mark) if it.startswith(("backup", "pre"))] == [
        *("backup v19.3.0", "pre v19.4.0"),
        *("backup v19.4.0", "pre v19.5.0"),
    ]
    assert [(it["chartVersion"], it["gitlabVersion"]) for it in status["backups"]] == [
        ("10.4.0", "19.4.0"),
        ("10.3.0", "19.3.0"),
    ]
    assert api.list("CronJob") == []
    eventually(lambda: any("10.5.0 has finished" in it for it in receiver.titles()))
    [told] = [it for it in receiver.messages if "backup on chart 10.3.0 has failed" in it["title"]]
    assert "no space left" in told["message"]


@pytest.mark.soak
def test_an_edit_and_a_retry_replace_a_backup_whose_pods_are_refused(site, api):
    instance = site.running("10.3.0", components=backups.toolbox(api))

    def refused_job(other_than=None):
        def is_refused(status):
            return status["backup"]["job"] != other_than and "exceeded quota" in status["backup"]["message"]

        return instance.until(is_refused, what="the backup's pods to be refused")["backup"]["job"]

    with admission.pod_quota(api):
        backups.ask_for_backup(instance)
        first = refused_job()
        instance.set_values(nest({"gitlab.toolbox.backups.cron.extraArgs": "--skip lfs"}))
        instance.retry()
        second = refused_job(other_than=first)
        assert api.find("Job", first) is None
        assert "--skip lfs" in str(api.get("Job", second)["spec"])

    status = instance.until(lambda it: it["backup"]["phase"] == "Succeeded")
    assert (status["backup"]["job"], len(status["backups"])) == (second, 1)


def test_a_restore_out_of_a_failed_hop(site, api, kubelet):
    instance = site.running("10.3.0", values=NO_RETRIES, components=backups.toolbox(api, backups.NEVER))
    backup = backups.back_up(instance)
    api.patch("Deployment", WEBSERVICE, {"spec": {"replicas": 3}}, subresource="scale")
    site.publish("10.4.0")
    with kubelet.fail(api.namespace, name="-post-"):
        instance.set_version(static("10.4.0"))
        instance.shows("Stalled", "True", "MigrationsJobFailed")

    mark = site.audit.mark()
    with kubelet.fail(api.namespace, name="-check-", log="Error: the bucket has no such archive.\n"):
        refused = backups.restore_reaches(instance, backups.ask_for_restore(instance, backup), "Refused")
    assert "no such archive" in refused["message"]
    assert {it.resource for it in site.changes(mark)} <= {"jobs", "configmaps"}

    with kubelet.fail(api.namespace, name="-restore-", log="Error: out of disk\n") as restoring:
        with kubelet.hold_terminating(api.namespace, labels={"app": "sidekiq"}) as lingering:
            request = backups.ask_for_restore(instance, backup)
            lingering.wait()
            instance.until(lambda it: "sidekiq" in it["restore"]["message"] and it["phase"] == "Restoring")
            assert not restoring.caught
        failed = backups.restore_reaches(instance, request, "Failed")
    assert "out of disk" in failed["message"] and "kubectl bridge retry" in failed["message"]
    assert environment(restoring.caught[0])["BRIDGE_BACKUP_ID"] == backup
    api.delete("Job", failed["job"])
    api.patch("Deployment", WEBSERVICE, {"spec": {"replicas": 1}}, subresource="scale")
    eventually(lambda: api.get("Deployment", WEBSERVICE)["spec"]["replicas"] == 0)
    assert is_suspended(api) and "kubectl scale" not in str(instance.status)

    instance.retry()
    backups.restore_reaches(instance, request, "Succeeded")
    status = instance.runs("10.3.0")
    assert condition(status, "Ready")["reason"] == "RestoreSucceeded"
    assert site.jobs(mark) == [*["check v19.3.0"] * 2, *["restore v19.3.0"] * 2]
    assert (status["gitlabVersion"], status["nextUpgrade"]["waitsFor"][0]["gate"]) == ("19.3.0", "Held")
    assert (site.image(WEBSERVICE), api.get("Deployment", WEBSERVICE)["spec"]["replicas"]) == ("v19.3.0", 3)
    assert not (is_suspended(api) or condition(status, "RecordRecovered") or api.list("Job"))

    # The same manifest, as a backup of the cluster's objects would put it back.
    old, mark = instance.get(), site.audit.mark()
    instance.delete("Orphan")
    metadata = {key: old["metadata"][key] for key in ("name", "annotations")}
    api.create({key: old[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": metadata})
    instance.runs("10.3.0")
    instance.annotate(names.HOLD_UPGRADES, None)
    instance.runs("10.4.0")
    assert not [it for it in site.jobs(mark) if it.startswith(("check", "restore", "backup"))]
