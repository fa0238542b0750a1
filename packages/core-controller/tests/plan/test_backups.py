"""When the planner takes a backup, and what it does from the request for a restore to its end."""

from datetime import timedelta

import pytest

from bridge_core.backups import parts
from bridge_core.tasks.backups import AwaitNoBackup
from bridge_shared.api import names
from bridge_shared.api.reasons import charts
from bridge_shared.errors import FinalError
from bridge_shared.gitlab_record import Backup, BackupRun
from bridge_shared.release.model import questions as q

from .toolbox_world import FIRST_ID, HELD, HOP, RULE, Site, rails_secret
from .world import COMPLETE, FAILED, NOW, World

HOUR = timedelta(hours=1)
SATURDAY = {"windows": [{"days": ["Sat"], "start": "02:00", "duration": "4h"}]}
OPENS = NOW + timedelta(days=2, hours=2)


@pytest.fixture
def site():
    return Site()


TAKING = {
    "no rule": (None, NOW, {}, {}, HOP),
    "no backup": (None, NOW, RULE, {}, ["backup", *HOP]),
    "a recent one": (NOW, NOW + 12 * HOUR, RULE, {}, HOP),
    "an old one": (NOW, NOW + 13 * HOUR, RULE, {}, ["backup", *HOP]),
    "a hold": (None, NOW, RULE, HELD, []),
    "an emergency": (None, NOW, RULE | SATURDAY, HELD | {names.UPGRADE_NOW: "10.2.0"}, ["backup", *HOP]),
    "long before the window": (None, OPENS - 2 * HOUR, RULE | SATURDAY, {}, []),
    "an hour before it": (None, OPENS - HOUR, RULE | SATURDAY, {}, ["backup"]),
    "one that lasts until it opens": (OPENS - 11 * HOUR, OPENS - HOUR, RULE | SATURDAY, {}, []),
    "one that will be too old by then": (OPENS - 12.5 * HOUR, OPENS - HOUR, RULE | SATURDAY, {}, ["backup"]),
    "too early for a short maxAge": (None, OPENS - HOUR, {"backup": {"maxAge": "1h"}} | SATURDAY, {}, []),
    "a request comes before the hop": (None, NOW, {}, {names.BACKUP: "1"}, ["backup", *HOP]),
    "a rule that cannot be read": (
        None,
        NOW,
        {"backup": {"maxAge": "soon"}},
        {names.UPGRADE_NOW: "10.2.0"},
        [],
    ),
}


@pytest.mark.parametrize(("taken", "now", "rules", "annotations", "jobs"), TAKING.values(), ids=TAKING)
def test_when_a_backup_is_taken(site, taken, now, rules, annotations, jobs):
    if taken:
        site.now = taken
        site.back_up()
    site.now = now
    assert site.jobs("10.2.0", upgrade=rules, annotations=annotations) == jobs


def test_a_timer_brings_the_backup_before_the_window(site):
    site.now = OPENS - 5 * HOUR
    site.one_pass("10.2.0", upgrade=RULE | SATURDAY)
    assert [it.gate for it in site.status["next_upgrade"].waits_for] == ["Window", "Backup"]
    assert (site.plan.again_in, site.report.is_ready) == (4 * HOUR, True)


def test_each_hop_has_a_backup_of_the_version_that_it_leaves(site):
    for _ in range(2):
        site.now += HOUR
        assert site.jobs("10.3.0", upgrade=RULE) == ["backup", *HOP]
    assert [it.chart_version for it in site.status["backups"]] == ["10.2.0", "10.1.0"]


def test_no_backup_is_taken_for_an_upgrade_that_fails_its_preflight(site):
    site.answers["10.2.0"] = FinalError(charts.Reason.RENDER_FAILED, "")
    assert site.jobs("10.2.0", upgrade=RULE) == []


def test_the_gate_stays_shut_without_a_toolbox():
    world = World()
    world.one_pass("10.1.0")
    assert world.one_pass("10.2.0", upgrade=RULE) == ["WaitingForBackup"]
    assert "spec.components.toolbox" in world.status["next_upgrade"].waits_for[0].message
    assert world.report.status_of("UpgradeRulesValid") is False


AGAIN = {
    "not by itself in the same window": (SATURDAY, 3 * HOUR, {}, []),
    "not early for the next": (SATURDAY, 167.5 * HOUR, {}, []),
    "in the next window": (SATURDAY, 168 * HOUR, {}, ["backup", *HOP]),
    "on a retry": (SATURDAY, HOUR, {names.RETRY: "1"}, ["backup", *HOP]),
    "not soon with no windows": ({}, 5 * HOUR, {}, []),
    "later with no windows": ({}, 6 * HOUR, {}, ["backup", *HOP]),
}


@pytest.mark.parametrize(("rules", "later", "annotations", "jobs"), AGAIN.values(), ids=AGAIN)
def test_when_a_failed_backup_runs_again(site, rules, later, annotations, jobs):
    site.now, site.stuck = OPENS, {"backup": FAILED}
    assert site.jobs("10.2.0", upgrade=RULE | rules) == ["backup"]
    assert (site.report.status_of("BackedUp"), site.report.is_ready, site.record.backups) == (False, True, [])
    site.now, site.stuck = OPENS + later, {}
    assert site.jobs("10.2.0", upgrade=RULE | rules, annotations=annotations) == jobs


def test_a_second_request_within_a_second_is_not_forgotten(site):
    site.back_up()
    assert (site.jobs("10.1.0", annotations={names.BACKUP: "2"}), site.plan.again_in) == (
        [],
        timedelta(seconds=1),
    )
    site.now += site.plan.again_in
    assert site.jobs("10.1.0", annotations={names.BACKUP: "2"}) == ["backup"]


def test_a_backup_whose_job_is_deleted_has_failed(site):
    site.stuck = {"backup": {}}
    site.jobs("10.2.0", upgrade=RULE)
    del site.live[f"batch/Job/{site.record.backup_run.job}"]
    assert (site.jobs("10.2.0", upgrade=RULE), site.status["backup"].phase) == ([], "Failed")


@pytest.mark.parametrize(
    ("stuck", "suspended"),
    [
        ({"gitaly": {}}, True),
        ({"post": {}}, True),
        ({"post": FAILED}, False),
        ({"batched": {}}, False),
        ({}, False),
    ],
)
def test_the_schedule_rests_only_while_a_hop_is_at_work(site, stuck, suspended):
    site.stuck = stuck
    site.jobs("10.2.0")
    assert site.is_suspended() == suspended


def scheduled_job(status, created=NOW, labels=(("release", "gitlab"),)):
    container = {"name": "toolbox-backup", "image": "toolbox:v19.1.0", "args": ["backup-utility --skip lfs"]}
    template = {"metadata": {"labels": dict(labels)}, "spec": {"containers": [container]}}
    spec = {"selector": {"matchLabels": {"a": "b"}}, "template": template}
    metadata = {"name": "nightly", "uid": "nightly", "creationTimestamp": created.isoformat()}
    return {"kind": "Job", "metadata": metadata, "spec": spec, "status": status}


DONE = f"[DONE] Backup can be found at s3://backups/{FIRST_ID}_gitlab_backup.tar"
SKIPPED = "\x1b[34mBucket not found: uploads. Skipping backup of uploads ...\x1b[0m\n"
POD = {
    "kind": "Pod",
    "metadata": {"name": "p", "creationTimestamp": NOW.isoformat()},
    "status": {"phase": "Succeeded"},
}
SCHEDULED = {
    "a whole one opens the gate": (COMPLETE, DONE, HOP, True),
    "one that skipped a bucket does not": (COMPLETE, SKIPPED + DONE, ["backup", *HOP], False),
    "nor one whose log has no ID": (COMPLETE, "", ["backup", *HOP], False),
    "one that runs is waited for": ({}, DONE, [], False),
}


@pytest.mark.parametrize(("status", "log", "jobs", "listed"), SCHEDULED.values(), ids=SCHEDULED)
def test_a_scheduled_backup(site, status, log, jobs, listed):
    site.answers |= {"List": [POD], "Log": log}
    assert site.jobs("10.2.0", upgrade=RULE, foreign_jobs=[scheduled_job(status)]) == jobs
    assert [it.leaves_out for it in site.record.backups if it.scheduled] == [["lfs"]] * listed
    assert q.Log not in map(type, site.asked)


@pytest.mark.parametrize(
    ("labels", "waited_for", "counts"),
    [({"release": "gitlab"}, True, True), ({}, True, False), ({"release": "other"}, False, False)],
)
def test_whose_job_it_is(labels, waited_for, counts):
    job = scheduled_job({}, labels=labels)
    is_ours = parts.is_foreign_job(job, "gitlab")
    assert (is_ours, is_ours and parts.takes_backup(job)) == (waited_for, counts)


def test_a_scheduled_backup_during_a_failed_hop_belongs_to_the_new_version(site):
    site.stuck = {"post": FAILED}
    site.jobs("10.2.0")
    site.answers |= {"List": [POD], "Log": DONE.replace(FIRST_ID, "by-hand")}
    site.jobs("10.2.0", foreign_jobs=[scheduled_job(COMPLETE, NOW + HOUR)])
    assert [(it.chart_version, it.mid_upgrade) for it in site.record.backups] == [("10.2.0", True)]
    site.stuck = {}
    assert site.jobs("10.2.0", annotations=site.request("by-hand")) == ["check", "restore", "all"]


@pytest.mark.parametrize(
    ("exported", "gap"),
    [(None, True), ("yesterday", True), ("2025-12-31T23:59:59Z", True), ("2026-01-01T01:00:00+01:00", False)],
)
def test_a_secrets_export_that_is_missing_or_old_is_reported(site, exported, gap):
    annotations = {names.SECRETS_EXPORTED: exported} if exported else {}
    site.one_pass("10.1.0", annotations=annotations, secret_times={"rails": NOW})
    assert site.report.status_of("SecretsExported") == (False if gap else None)


@pytest.fixture
def failed(site):
    """Backed up on 10.1.0, and then stuck on the way to 10.3.0 with three pods."""
    site.back_up()
    site.stuck = {"post": FAILED}
    assert site.jobs("10.3.0") == HOP
    site.live["apps/Deployment/web"]["spec"] |= {"replicas": 3}
    site.stuck, site.now = {}, NOW + HOUR
    return site


def test_a_restore_lowers_the_floor_and_runs_once(failed):
    request = failed.request()
    assert failed.jobs("10.3.0", annotations=request) == ["check", "restore"]
    assert [it for it in failed.said if it.endswith(("web", "restore"))] == [
        *("Stop: web", "Data/Version: web", "Data: restore", "Start: web", "Rollout: web")
    ]
    record = failed.record
    assert (record.database_version, record.schema_gitlab_version, record.upgrade) == (
        "10.1.0",
        "19.1.0",
        None,
    )
    assert (failed.status["restore"].phase, failed.status["restore"].replicas) == ("Succeeded", {"web": 3})
    assert (failed.said[-1], failed.is_suspended()) == ("UpgradesHeld", False)
    assert not [it for it in failed.live.values() if it["kind"] == "Job"]
    assert failed.jobs("10.2.0", annotations=request | {names.HOLD_UPGRADES: "false"}) == HOP


REFUSALS = {
    "the archive is missing": ({"stuck": {"check": FAILED}}, {}, {}, "Job gitlab-check"),
    "the chart cannot be had": (
        {"10.0.4": FinalError(charts.Reason.RENDER_FAILED, "Gone.")},
        {"backup": "1700000000_2023_11_14_19.0.4-ee"},
        {},
        "Gone.",
    ),
    "other Rails keys": ({"Read": rails_secret("theirs")}, {}, {}, "has other keys"),
    "another edition": ({}, {"backup": FIRST_ID.removesuffix("-ee")}, {}, "edition ce"),
    "a chart of another GitLab": ({}, {"chart_version": "10.2.0"}, {}, "would run 19.2.0"),
    "an ID that names no version": ({}, {"backup": "friday"}, {}, "--chart-version"),
    "a chart version that is none": ({}, {"chart_version": "../x"}, {}, "--chart-version"),
    "no hold": ({}, {}, {names.HOLD_UPGRADES: "false"}, "would follow the restore at once"),
    "an emergency upgrade": ({}, {}, {names.UPGRADE_NOW: "10.3.0"}, "would follow the restore at once"),
    "an old request": ({}, {"at": NOW}, {}, "has expired"),
    "an ID that is a command": ({}, {}, {names.RESTORE: '{"backup": "a; reboot"}'}, "is not a valid request"),
}


@pytest.mark.parametrize(("given", "request_", "annotations", "words"), REFUSALS.values(), ids=REFUSALS)
def test_a_refused_restore_changes_nothing(failed, given, request_, annotations, words):
    before = failed.record
    failed.stuck, failed.answers = given.get("stuck", {}), failed.answers | given
    assert "restore" not in failed.jobs("10.3.0", annotations=failed.request(**request_) | annotations)
    assert (failed.status["restore"].phase, words in failed.status["restore"].message) == ("Refused", True)
    assert (failed.record.change, failed.record.database_version, failed.replicas()) == (
        before.change,
        "10.2.0",
        3,
    )


def test_a_backup_without_the_database_is_not_restored():
    site = Site("--skip db")
    assert site.jobs("10.1.0", annotations=site.request(site.back_up())) == []
    assert "--skip db" in site.status["restore"].message


def test_a_request_for_an_earlier_resource_is_ignored(failed):
    assert failed.jobs("10.3.0", annotations=failed.request(uid="earlier")) == []
    assert "restore" not in failed.status


@pytest.mark.parametrize(
    ("marks", "more", "vouched"),
    [({}, {}, "false"), ({names.IMPORTED: "x"}, {}, "true"), ({}, {"trust_secret": True}, "true")],
)
def test_what_vouches_for_the_keys_of_another_instances_backup(site, marks, more, vouched):
    site.answers["Read"], site.stuck = rails_secret("ours", **marks), {"check": {}}
    site.jobs("10.1.0", annotations=site.request(**more))
    [container] = site.live[f"batch/Job/{site.status['restore'].job}"]["spec"]["template"]["spec"][
        "containers"
    ]
    assert {"name": "BRIDGE_KEYS_VOUCHED", "value": vouched} in container["env"]


def test_checks_that_are_slow_are_given_up(failed):
    request, failed.stuck = failed.request(), {"check": {}}
    failed.jobs("10.3.0", annotations=request)
    failed.live[f"batch/Job/{failed.status['restore'].job}"]["status"] = COMPLETE
    failed.now += 2 * HOUR
    assert (failed.jobs("10.3.0", annotations=request), failed.status["restore"].phase) == ([], "Refused")


@pytest.mark.parametrize("deleted", [False, True], ids=["it fails", "its Job is deleted"])
def test_a_failed_restore_keeps_the_clients_stopped_until_a_retry(failed, deleted):
    request, failed.stuck = failed.request(), {"restore": {} if deleted else FAILED}
    assert failed.jobs("10.3.0", annotations=request) == ["check", "restore"]
    if deleted:
        del failed.live[f"batch/Job/{failed.record.restore.job}"]
    failed.stuck = {}
    assert failed.jobs("10.3.0", annotations={names.BACKUP: "2"}) == []  # Not even with the hold gone.
    assert (failed.replicas(), failed.is_suspended(), failed.record.database_version) == (0, True, "10.2.0")
    assert (failed.status["restore"].phase, failed.status["backup"].phase) == ("Failed", "Pending")
    assert failed.jobs("10.3.0", annotations=request | {names.RETRY: "1"}) == ["restore"]
    assert (failed.status["restore"].phase, failed.status["restore"].replicas) == ("Succeeded", {"web": 3})


def test_a_second_restore_brings_back_the_counts_from_before_the_first(failed):
    failed.stuck = {"restore": FAILED}
    failed.jobs("10.3.0", annotations=failed.request())
    failed.stuck, failed.now = {}, failed.now + HOUR
    assert failed.jobs("10.3.0", annotations=failed.request()) == ["check", "restore"]
    assert failed.status["restore"].replicas == {"web": 3}


def test_only_the_restored_backup_counts_for_the_next_hop(site):
    site.back_up()
    site.now += 11 * HOUR
    site.back_up()
    site.now += 2 * HOUR
    site.jobs("10.1.0", annotations=site.request(FIRST_ID))
    assert site.jobs("10.2.0", upgrade=RULE) == ["backup", *HOP]


def test_a_backup_from_the_checks_of_a_restore_does_not_open_the_gate(site):
    request, site.stuck = site.request(site.back_up()), {"check": {}}
    site.jobs("10.1.0", annotations=request)
    site.now += timedelta(minutes=5)
    assert site.jobs("10.1.0", annotations=request | {names.BACKUP: "late"}) == ["backup"]
    site.live[f"batch/Job/{site.status['restore'].job}"]["status"] = COMPLETE
    site.now += timedelta(minutes=5)
    assert site.jobs("10.1.0", annotations=request) == ["restore"]
    site.now = NOW + 12 * HOUR + timedelta(minutes=1)  # Only the restored backup is too old.
    assert site.jobs("10.2.0", upgrade=RULE) == ["backup", *HOP]


@pytest.mark.parametrize("work", ["backup", "restore"])
def test_a_hop_waits_for_the_pod_of_a_deleted_job(site, work):
    labels = {"batch.kubernetes.io/job-name": f"gitlab-{work}-0123abcd"}
    pod = {"metadata": {"name": "p", "labels": labels}, "spec": {"containers": [{"name": "main"}]}}
    site.answers["List"] = [POD | pod | {"status": {"phase": "Running"}}]
    assert (site.jobs("10.2.0"), site.said[-1]) == ([], "WaitingForBackup")


def test_a_retried_hop_waits_for_a_backup_whose_job_is_yet_to_be_made(site):
    site.stuck = {"images": FAILED}
    site.jobs("10.2.0")
    run = BackupRun(backup=Backup(id="b", chart_version="10.1.0", started_at=NOW, keys="k"), job="j")
    snapshot = site.snapshot("10.2.0").after(record=site.record.but(backup_run=run))
    assert AwaitNoBackup().plan(snapshot, site.record.change).reason == "WaitingForBackup"


def test_the_status_says_why_a_restore_is_not_retried(failed):
    request, failed.stuck = failed.request(), {"restore": {}}
    failed.jobs("10.3.0", annotations=request)
    del failed.live[f"batch/Job/{failed.record.restore.job}"]
    failed.jobs("10.3.0", annotations=request)
    failed.answers["DryRun"] = FinalError(charts.Reason.RENDER_FAILED, "Mend me.")
    for token in "12":
        assert failed.jobs("10.3.0", annotations=request | {names.RETRY: token}) == []
        assert failed.status["restore"].message.count("Mend me.") == 1
    assert "was deleted" in failed.status["restore"].message
