"""While the pods of a backup or a restore are refused, the command that the status names must work."""

from datetime import timedelta

import pytest

from bridge_core.model.inputs import Inputs
from bridge_shared.api import names
from bridge_shared.api.reasons import charts
from bridge_shared.errors import FinalError
from bridge_shared.release.objects.readiness import Trouble

from .toolbox_world import FIRST_ID, HOP, RULE, Site
from .world import COMPLETE, ROLLED_OUT

REFUSED = Trouble("the API server refuses its pods (violates PodSecurity)", refused=True)
UNSCHEDULED = Trouble("pod p cannot be scheduled")
RETRY = {names.RETRY: "1"}
RETRY_COMMAND = "run: kubectl bridge retry gitlab -n n"
EDITED = Inputs(name="gitlab", namespace="n", spec={"hostname": "b.example"}, service_account="manager")


def hinder(site, name, trouble):
    site.stuck, site.answers["Diagnose"] = {name: {}}, trouble


def a_minute_later(site):
    """What is made from now on succeeds. What has been made stays as it is."""
    site.stuck, site.now = {}, site.now + timedelta(minutes=1)


def unfinished_jobs(site):
    return [key for key, it in site.live.items() if it["kind"] == "Job" and not it["status"]]


BACKUPS = {
    "one that was requested": ("10.1.0", {}, {names.BACKUP: "1"}, ["backup"]),
    "one for an upgrade": ("10.2.0", RULE, {}, ["backup", *HOP]),
}


@pytest.mark.parametrize(("version", "rules", "asked", "jobs"), BACKUPS.values(), ids=BACKUPS)
def test_a_retry_replaces_a_backup_whose_pods_are_refused(version, rules, asked, jobs):
    site = Site()
    hinder(site, "backup", REFUSED)
    assert site.jobs(version, upgrade=rules, annotations=asked) == ["backup"]
    assert RETRY_COMMAND in site.status["backup"].message
    a_minute_later(site)
    assert site.jobs(version, upgrade=rules, annotations=asked) == []
    assert site.jobs(version, upgrade=rules, annotations=asked | RETRY) == jobs
    assert (site.status["backup"].phase, unfinished_jobs(site)) == ("Succeeded", [])


def test_an_edit_that_comes_with_the_retry_is_applied_before_the_backup():
    site, asked = Site(), {names.BACKUP: "1"}
    hinder(site, "backup", REFUSED)
    site.jobs("10.1.0", annotations=asked)
    a_minute_later(site)
    before = site.record.current.inputs
    site.stuck = {"backup": {}}
    site.live["apps/Deployment/web"]["status"] = {"observedGeneration": 1}
    assert site.jobs("10.1.0", annotations=asked | RETRY, inputs=EDITED) == []  # The edit is rolling out.
    site.live["apps/Deployment/web"]["status"] = ROLLED_OUT
    assert site.jobs("10.1.0", annotations=asked | RETRY, inputs=EDITED) == ["backup"]
    assert (site.record.current.inputs != before, site.record.change) == (True, None)
    assert unfinished_jobs(site) == [f"batch/Job/{site.record.backup_run.job}"]


def test_one_retry_replaces_a_backup_once():
    site, asked = Site(), {names.BACKUP: "1"}
    hinder(site, "backup", REFUSED)
    site.jobs("10.1.0", annotations=asked)
    for jobs in (["backup"], []):
        site.now += timedelta(minutes=1)
        assert site.jobs("10.1.0", annotations=asked | RETRY) == jobs


@pytest.mark.parametrize("trouble", [None, UNSCHEDULED], ids=["it is starting", "it waits for a node"])
@pytest.mark.parametrize("work", ["backup", "restore"])
def test_a_retry_leaves_work_alone_whose_pods_are_not_refused(work, trouble):
    site = Site()
    asked = site.request(site.back_up()) if work == "restore" else {names.BACKUP: "1"}
    hinder(site, work, trouble)
    assert site.jobs("10.1.0", annotations=asked)[-1] == work
    waiting, history = unfinished_jobs(site), site.record.history
    a_minute_later(site)
    assert (site.jobs("10.1.0", annotations=asked | RETRY), unfinished_jobs(site)) == ([], waiting)
    assert site.record.history == history


def restoring(name):
    site = Site()
    request = site.request(site.back_up())
    hinder(site, name, REFUSED)
    assert site.jobs("10.1.0", annotations=request)[-1] == ("check" if name == "check" else "restore")
    a_minute_later(site)
    return site, request


def test_a_retry_replaces_a_restore_job_whose_pods_are_refused():
    site, request = restoring("restore")
    assert RETRY_COMMAND in site.status["restore"].message
    assert site.jobs("10.1.0", annotations=request | RETRY) == ["restore"]
    assert (site.status["restore"].phase, unfinished_jobs(site)) == ("Succeeded", [])


def test_a_retry_takes_an_edit_to_refused_workloads_and_does_not_restore_the_data_again():
    site = Site()
    request = site.request(site.back_up())
    site.stuck = {"restore": {}}
    site.jobs("10.1.0", annotations=request)
    site.live[f"batch/Job/{site.record.restore.job}"]["status"] = COMPLETE
    hinder(site, "web", REFUSED)
    site.stuck["web"] = {"observedGeneration": 1}
    site.jobs("10.1.0", annotations=request)
    assert (site.record.restore.restored, RETRY_COMMAND in site.status["restore"].message) == (True, True)
    a_minute_later(site)
    before = site.record.change.target.inputs
    assert site.jobs("10.1.0", annotations=request | RETRY, inputs=EDITED) == []
    assert (site.status["restore"].phase, site.record.current.inputs != before) == ("Succeeded", True)


def test_a_retry_with_values_that_do_not_render_leaves_the_restore_waiting():
    site, request = restoring("restore")
    site.answers["DryRun"] = FinalError(charts.Reason.RENDER_FAILED, "Mend me.")
    waiting = unfinished_jobs(site)
    assert (site.jobs("10.1.0", annotations=request | RETRY), unfinished_jobs(site)) == ([], waiting)
    assert (site.record.retry_token, site.record.change.failure) == ("1", None)


def test_refused_checks_name_a_new_request_since_a_retry_would_run_a_failed_hop_again():
    site, _ = restoring("check")
    message = site.status["restore"].message
    assert f"run: kubectl bridge restore gitlab -n n --backup {FIRST_ID}" in message
    assert site.jobs("10.1.0", annotations=site.request()) == ["check", "restore"]
    assert (site.status["restore"].phase, unfinished_jobs(site)) == ("Succeeded", [])
