"""The state machine's invariants of backups, restores and success are shown histories that break them."""

import itertools
import json

import pytest

from bridge_lab.exploration.history import Change
from bridge_lab.exploration.model import Model, Violation
from bridge_lab.exploration.pods import BACKUP_ID, CHART_JOB, EDIT
from bridge_lab.resources.instance import KIND
from bridge_shared.api import names

OLD, NEW = "19.3.0", "19.3.1"
RUNNING = {"phase": "Running", "containerStatuses": [{"state": {"running": {}}}]}
_numbers = itertools.count()


def pod(work, version, exit_code=0, backup="one", script="/scripts/db-migrate"):
    """One that ends with that code, or with None runs on."""
    name, is_server = f"gitlab-{work}-{next(_numbers)}", work in ("gitaly", "webservice")
    env = [{"name": BACKUP_ID, "value": backup}] * (work in ("backup", "check", "restore"))
    main = {"image": f"image:v{version}", "args": [script], "env": env}
    metadata = {"name": name, "uid": name, "labels": {"app": work}}
    started = {
        "kind": "Pod",
        "metadata": metadata | {"ownerReferences": [{"name": name, "uid": name}]},
        "spec": {"restartPolicy": "Always" if is_server else "Never", "containers": [main]},
        "status": RUNNING,
    }
    state = {"terminated": {"exitCode": exit_code}}
    ended = {"phase": "Failed" if exit_code else "Succeeded", "containerStatuses": [{"state": state}]}
    ending = [] if exit_code is None else [Change("MODIFIED", started | {"status": ended})]
    return [Change("ADDED", started), *ending]


def restore_job():
    template = pod("restore", OLD)[0].object
    return [
        Change("ADDED", {"kind": "Job", "metadata": template["metadata"], "spec": {"template": template}})
    ]


def resource(type="MODIFIED", uid="uid", annotations=None, upgrade=None, **status):
    spec = {
        "version": {"type": "Latest"},
        "upgrade": upgrade or {},
        "chart": {"values": {"global": {"extraEnv": {EDIT: "0"}}}},
    }
    metadata = {"name": "gitlab", "uid": uid, "generation": 1, "annotations": annotations or {}}
    return [Change(type, {"kind": KIND, "metadata": metadata, "spec": spec, "status": status})]


REQUEST = {
    names.RESTORE: json.dumps({"backup": "one", "uid": "uid", "at": "2026-01-01T00:00:00Z"}),
    names.HOLD_UPGRADES: "true",
}
INSTALLED = [*resource("ADDED"), *pod("gitaly", OLD), *pod("migrations", OLD)]
# The gates apply from when the status shows a version that has rolled out.
WITH_RULE = [it for one in ("0", "1") for it in resource(upgrade={"backup": {}}, version=one)]
BACKUP = pod("backup", OLD)
HOP = [*pod("gitaly", NEW), *pod("migrations", NEW)]
CHECKED = [*BACKUP, *HOP, *resource(annotations=REQUEST), *pod("check", OLD)]
STOPPED = [*CHECKED, *pod("gitaly", OLD), *restore_job()]
HALF_RESTORED = [*STOPPED, *pod("restore", OLD, 1)]
SUCCEEDED = {"request": "2026-01-01T00:00:00+00:00", "backup": "one", "phase": "Succeeded"}

BROKEN = {
    "a migration beside a backup": ([*pod("backup", OLD, None), *pod("migrations", NEW)], "starts beside"),
    "a new Gitaly beside a backup": ([*pod("backup", OLD, None), *pod("gitaly", NEW)], "starts beside"),
    "a backup in the middle of a hop": ([*pod("migrations", NEW, 1), *BACKUP], "starts while migrations"),
    "a hop with no backup": ([*WITH_RULE, *HOP], "gate that is shut"),
    "a hop after a failed backup": ([*WITH_RULE, *pod("backup", OLD, 1), *HOP], "gate that is shut"),
    "a hop with an older version's backup": (
        [*BACKUP, *HOP, *WITH_RULE, *pod("gitaly", "19.3.2")],
        "gate that is shut",
    ),
    "a failed backup is listed": (
        [*pod("backup", OLD, 1), *resource(backups=[{"id": "one", "gitlabVersion": OLD}])],
        "The status lists",
    ),
    "a restore with no request": ([*BACKUP, *restore_job()], "Nobody has asked"),
    "a second restore for one request": ([*HALF_RESTORED, *restore_job()], "Nobody has asked"),
    "a restore for an earlier resource": (
        [*CHECKED, *resource("ADDED", "new", REQUEST), *restore_job()],
        "Nobody has asked",
    ),
    "a restore with no check": ([*BACKUP, *pod("restore", OLD)], "without a check"),
    "a restore with a newer Toolbox": ([*STOPPED, *pod("restore", NEW)], "restores a backup of 19.3.0"),
    "a restore with a newer Gitaly": ([*CHECKED, *pod("restore", OLD)], "with Gitaly at 19.3.1"),
    "a restore beside Rails": ([*STOPPED, *pod("webservice", NEW, None), *pod("restore", OLD)], "beside"),
    "two restores at once": ([*STOPPED, *pod("restore", OLD, None), *pod("restore", OLD)], "beside"),
    "Rails on half a database": ([*HALF_RESTORED, *pod("webservice", OLD)], "half restored"),
    "a migration on half a database": ([*HALF_RESTORED, *pod("migrations", NEW)], "half restored"),
    "a failed restore is said to have succeeded": (
        [*HALF_RESTORED, *resource(annotations=REQUEST, restore=SUCCEEDED)],
        "is said to be restored",
    ),
    "newer Rails on the restored database": (
        [*STOPPED, *pod("restore", OLD), *pod("webservice", NEW)],
        "before its pre-deployment migrations",
    ),
    "a newer migration of the restored database": (
        [*STOPPED, *pod("restore", OLD), *pod("migrations", NEW)],
        "gate that is shut",
    ),
}


@pytest.mark.parametrize(("changes", "words"), BROKEN.values(), ids=BROKEN)
def test_a_history_that_breaks_an_invariant(changes, words):
    with pytest.raises(Violation, match=words):
        Model([*INSTALLED, *changes])


def test_a_restore_that_is_retried_puts_the_backups_versions_back():
    retry = resource(annotations=REQUEST | {names.RETRY: "1"})
    again = [*retry, *restore_job(), *pod("restore", OLD), *pod("webservice", OLD, None)]
    model = Model([*INSTALLED, *WITH_RULE, *HALF_RESTORED, *again])
    assert (str(model.begun), str(model.post_done), len(model.restores)) == (OLD, OLD, 2)


def success(version, action, outcome):
    """The chart's own Job ends, and then the status reports a success, with that as its last entry."""
    released = {"type": "Released", "status": "True", "reason": "UpgradeSucceeded", "observedGeneration": 1}
    history = [{"action": action, "outcome": outcome}]
    versions = {"version": version.replace("19.", "10."), "gitlabVersion": version}
    return [*pod(CHART_JOB, version), *resource(conditions=[released], history=history, **versions)]


@pytest.mark.parametrize(
    ("hop", "version", "outcome"),
    [([], OLD, "Succeeded"), (HOP, NEW, "Succeeded"), (HOP, NEW, "Superseded"), (HOP, NEW, "Failed")],
)
def test_no_success_after_an_upgrade_until_the_batched_migrations_have_ended(hop, version, outcome):
    with pytest.raises(Violation, match="batched migrations were not seen to end"):
        Model([*INSTALLED, *hop, *success(version, "Upgrade", outcome)])
    batched = pod("migrations", version, script="wait for the batched migrations")
    model = Model([*INSTALLED, *hop, *batched, *success(version, "Upgrade", outcome)])
    assert str(model.batched_done) == version


@pytest.mark.parametrize("outcome", ["Superseded", "Failed"])
def test_an_install_whose_first_upgrade_was_dropped_owes_no_batched_migrations(outcome):
    model = Model([*INSTALLED, *success(OLD, "Upgrade", outcome)])
    assert model.batched_done < model.post_done
