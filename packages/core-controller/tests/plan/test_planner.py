"""What the planner of a GitLabCore does next, from the choice of a version to the end of a hop."""

from dataclasses import replace
from datetime import timedelta

import pytest

from bridge_core.plan.planner import plan_gitlab
from bridge_shared.api.reasons import charts, release
from bridge_shared.errors import FinalError, TransientError
from bridge_shared.kube.objects import labels_of
from bridge_shared.release.cluster.executor import next_plan
from bridge_shared.release.model import questions as q
from bridge_shared.release.objects import pods
from bridge_shared.release.objects.readiness import Trouble

from .world import COMPLETE, DISCOVERY, FAILED, INPUTS, NOW, World, rendered


@pytest.fixture
def world():
    world = World()
    assert world.one_pass("10.1.0") == ["Migrations: web", "Migrations: gitaly", "Migrations: all"]
    return world


PREPARE = ["Prepare/Settle: batched", "Prepare/Commit: images"]
ROLLOUT = [*PREPARE, "Storage/Gitaly: gitaly", "PreMigrations: pre", "Rollout: web"]
HOP = [*ROLLOUT, "PostMigrations: post", "Restart: web", "Background: batched"]
UNRENDERED = FinalError(charts.Reason.RENDER_FAILED, "")
HOLD, RETRY = ({"annotations": {f"operator.gitlab.com/{it}": "true"}} for it in ("hold-upgrades", "retry"))

PASSES = {
    "nothing to do": ("10.1.0", {}, {}, []),
    "a whole hop": ("10.2.0", {}, {}, HOP),
    "one hop in a pass": ("10.3.0", {}, {}, HOP),
    "without the batched checks": ("10.2.0", {}, {"upgrade": {"skipBatchedMigrationCheck": True}}, HOP[1:-1]),
    "a hold": ("10.2.0", {}, HOLD, ["UpgradesHeld"]),
    "a downgrade": ("10.0.0", {}, {}, ["DowngradeRefused"]),
    "the last hop does not render": ("10.3.0", {"answers": {"10.3.0": UNRENDERED}}, {}, ["PreflightFailed"]),
    "the first is refused": (
        "10.3.0",
        {"answers": {"DryRun": FinalError(release.Reason.APPLY_REFUSED, "")}},
        {},
        ["PreflightFailed"],
    ),
    "a chart that cannot be pulled is no rejection": (
        "10.2.0",
        {"answers": {"Render": TransientError(charts.Reason.CHART_PULL_FAILED, "")}},
        {},
        ["ChartPullFailed"],
    ),
    "the Rails Secret is lost": ("10.2.0", {"answers": {"Read": None}}, {}, ["SecretLost", "UpgradePending"]),
    "a missing image stops before Gitaly": (
        "10.2.0",
        {"stuck": {"images": FAILED}},
        {},
        [*PREPARE, "ImageCheckFailed"],
    ),
    "a failed migration stops before Rails": (
        "10.2.0",
        {"stuck": {"pre": FAILED}},
        {},
        [*ROLLOUT[:-1], "MigrationsJobFailed"],
    ),
    "Rails rolls out before the last migrations": (
        "10.2.0",
        {"stuck": {"web": {}}},
        {},
        [*ROLLOUT, "Deployment web has not started to roll out"],
    ),
    "a Geo primary waits for its sites": (
        "10.2.0",
        {"facts": {"geoRole": "primary"}},
        {},
        [*ROLLOUT, "WaitingForGeo"],
    ),
}


@pytest.mark.parametrize(("version", "cluster", "options", "expected"), PASSES.values(), ids=PASSES)
def test_a_pass(world, version, cluster, options, expected):
    vars(world).update(cluster)
    assert world.one_pass(version, **options) == expected


def test_the_next_hop_is_asked_for_at_once_and_skips_the_check_that_the_last_one_made(world):
    world.one_pass("10.3.0")
    assert (world.status["version"], world.plan.again_in) == ("10.2.0", timedelta(0))
    assert world.one_pass("10.3.0") == HOP[1:]
    assert world.one_pass("10.3.0") == []
    assert (world.status["version"], world.status["upgrade"], world.record.upgrade) == ("10.3.0", None, None)


@pytest.mark.parametrize(
    ("stuck", "schema", "changed"), [("images", "10.1.0", False), ("post", "10.2.0", True)]
)
def test_the_record_has_the_schema_before_anything_can_change_it(world, stuck, schema, changed):
    world.stuck = {stuck: FAILED}
    world.one_pass("10.2.0")
    assert (world.record.database_version, world.status["upgrade"].schema_changed) == (schema, changed)


def test_a_failed_migration_runs_again_only_for_a_retry_token(world):
    world.stuck = {"pre": FAILED}
    world.one_pass("10.2.0")
    world.stuck = {}
    assert world.one_pass("10.2.0") == ["MigrationsJobFailed"]
    world.live = {key: it for key, it in world.live.items() if labels_of(it).get("app") != "migrations"}
    assert world.one_pass("10.2.0") == ["MigrationsJobFailed"]
    assert world.one_pass("10.2.0", **RETRY) == HOP[3:]


def test_skipped_migrations_that_fail_beside_a_sidecar_do_not_run_again_unasked(world):
    job = world.record.current.objects[-1]
    skipping = pods.with_env(job, {"SKIP_POST_DEPLOYMENT_MIGRATIONS": "true"})
    world.record = world.record.but(
        current=world.record.current.but(objects=[*world.record.current.objects[:-1], skipping])
    )
    world.stuck = {"all": {}}
    assert world.one_pass("10.2.0")[0] == "Prepare/Settle: all"

    running = next(it for it in world.live.values() if not it["status"])
    running["metadata"]["annotations"] = {"operator.gitlab.com/outcome": "Failed"}
    assert world.one_pass("10.2.0") == ["MigrationsJobFailed"]
    assert world.one_pass("10.2.0") == ["MigrationsJobFailed"]


def test_a_migration_whose_image_never_came_is_deleted_and_gets_a_new_job(world):
    world.stuck, world.answers = {"pre": {}}, {"Diagnose": Trouble("", image=True)}
    assert world.one_pass("10.2.0")[-1] == "ImagePullFailed"
    (key,) = (key for key, it in world.live.items() if not it["status"])
    world.live[key]["status"], world.stuck = FAILED, {"pre": {}}
    world.answers = {}
    assert world.one_pass("10.2.0")[0] == "PreMigrations: pre"
    assert (key in world.live, world.record.change.attempt) == (False, 2)


def test_a_rejection_costs_no_render_until_it_is_checked_again(world):
    world.answers = {"Render": UNRENDERED}
    world.one_pass("10.2.0")
    world.answers = {}
    assert (world.one_pass("10.2.0"), world.plan.again_in) == (["PreflightFailed"], timedelta(hours=1))
    assert world.one_pass("10.2.0", spec_state="edited") == HOP


@pytest.mark.parametrize(
    ("kind", "first"), [("Deployment", "Preflight: web"), ("StatefulSet", "Prepare/Settle: batched")]
)
def test_a_repair_comes_before_a_preflight_unless_the_deletion_may_make_way_for_it(world, kind, first):
    (manifest,) = (it for it in world.record.current.objects if it["kind"] == kind)
    world.live = {key: it for key, it in world.live.items() if it["kind"] != kind}
    world.answers = {"Compare": q.Comparison(world.snapshot("10.2.0").manifests([manifest])[0], None)}
    assert world.one_pass("10.2.0")[0] == first


def test_an_upgrade_keeps_its_inputs_and_an_edit_follows_it(world):
    world.stuck, edited = {"pre": {}}, INPUTS.model_copy(update={"spec": {"edition": "ce"}})
    world.one_pass("10.2.0")
    target = world.record.change.target
    assert world.one_pass("10.2.0", inputs=edited)[0].endswith("has not started")
    assert world.record.change.target == target

    world.live = {key: it | {"status": it["status"] or COMPLETE} for key, it in world.live.items()}
    assert world.one_pass("10.2.0", inputs=edited) == HOP[4:]
    world.one_pass("10.2.0", inputs=edited)
    assert [it.action for it in world.record.history] == ["Install", "Upgrade", "Update"]


def test_planning_changes_nothing_in_the_snapshot(world):
    snapshot = world.snapshot("10.2.0")
    before = repr(snapshot)
    assert next_plan(plan_gitlab, snapshot) == next_plan(plan_gitlab, replace(snapshot))
    assert repr(snapshot) == before


SHUT = {"upgrade": {"windows": [{"start": "12:00", "duration": "1h"}]}}
CLOSING = {"upgrade": {"windows": [{"start": "23:00", "duration": "1h1s"}]}}


def finish(world, *names):
    world.stuck = {name: it for name, it in world.stuck.items() if name not in names}
    world.live = {key: it | {"status": it["status"] or COMPLETE} for key, it in world.live.items()}


def test_a_waiting_instance_is_ready_sets_a_timer_and_takes_an_edit(world):
    world.answers = {"10.2.0": AssertionError("a waiting upgrade is not rendered")}
    assert (world.one_pass("10.2.0", **SHUT), world.plan.again_in) == (["OutsideWindow"], timedelta(hours=12))
    assert (world.report.is_ready, world.status["next_upgrade"].not_before) == (True, NOW.replace(hour=12))

    world.one_pass("10.2.0", inputs=INPUTS.model_copy(update={"spec": {"edition": "ce"}}), **SHUT)
    assert [(it.action, it.outcome) for it in world.record.history[1:]] == [("Update", "Succeeded")]


def test_a_first_install_is_not_gated():
    assert World().one_pass("10.1.0", **SHUT, **HOLD)[-1] == "Migrations: all"


@pytest.mark.parametrize(("gate", "reason"), [(HOLD, "UpgradesHeld"), (SHUT, "OutsideWindow")])
def test_a_gate_that_shuts_in_prepare_drops_the_hop(world, gate, reason):
    world.stuck = {"images": {}}
    world.one_pass("10.2.0")
    finish(world, "images")
    assert world.one_pass("10.2.0", **gate) == [reason]
    assert (world.record.database_version, world.status["upgrade"], world.report.is_ready) == (
        "10.1.0",
        None,
        True,
    )
    assert world.one_pass("10.2.0") == HOP[1:]


@pytest.mark.parametrize("by_now", [None, NOW + timedelta(seconds=1)], ids=["an edit", "the window's end"])
def test_what_happens_during_a_slow_pass_is_seen_at_the_last_harmless_moment(world, by_now):
    world.answers = {"StillCurrent": by_now}
    assert world.one_pass("10.2.0", **CLOSING) == [*PREPARE, "Bridge is checking the gates once more"]
    assert world.record.database_version == "10.1.0"


def test_past_prepare_a_hop_finishes_and_the_next_one_waits(world):
    world.stuck = {"pre": {}}
    world.one_pass("10.3.0")
    finish(world, "pre")
    assert world.one_pass("10.3.0", **SHUT) == HOP[4:]
    assert world.one_pass("10.3.0", **SHUT) == ["OutsideWindow"]
    assert (world.status["version"], world.status["upgrade"], world.report.is_ready) == ("10.2.0", None, True)


def test_a_failure_in_prepare_stays_in_sight_when_the_window_shuts(world):
    world.stuck = {"images": FAILED}
    world.one_pass("10.2.0")
    assert world.one_pass("10.2.0", **SHUT) == ["ImageCheckFailed"]


def test_the_patch_that_cures_a_failed_hop_passes_every_gate(world):
    world.stuck = {"pre": FAILED}
    world.one_pass("10.2.0")
    world.stuck = {}
    assert world.one_pass("10.2.1", **SHUT, **HOLD) == HOP[1:]


def test_an_edit_that_moves_a_pin_is_a_hop_and_waits_like_one(world):
    pinned = {"inputs": INPUTS.model_copy(update={"spec": {"pin": "19.2.0"}})}
    wanted = pinned["inputs"].wanted("10.1.0", DISCOVERY)
    world.answers = {"Render": rendered(replace(wanted, version="10.2.0")).but(version="10.1.0")}
    assert (world.one_pass("10.1.0", **pinned, **SHUT), world.plan.again_in) == (
        ["OutsideWindow"],
        timedelta(hours=12),
    )
    assert (world.status["next_upgrade"].version, world.report.is_ready, world.report.errors) == (
        "19.2.0",
        False,
        [],
    )

    world.stuck = {"images": {}}
    world.one_pass("10.1.0", **pinned)
    finish(world, "images")
    assert (world.one_pass("10.1.0", **pinned, **HOLD), world.record.change) == (["UpgradesHeld"], None)

    urgent = {"annotations": {"operator.gitlab.com/upgrade-now": "19.2.0"}}
    assert world.one_pass("10.1.0", **pinned, **SHUT, **urgent) == HOP[1:]


def test_a_kind_that_a_later_hop_needs_is_missed_before_the_first(world):
    world.answers = {"10.3.0": FinalError(release.Reason.KIND_NOT_SERVED, "No TCPRoute.")}
    assert world.one_pass("10.3.0") == ["PreflightFailed"]
    (gate,) = world.status["next_upgrade"].waits_for
    assert (gate.gate, "No TCPRoute." in gate.message, world.report.is_ready) == ("Prerequisites", True, True)

    # It stays in sight, at no cost, while another gate is shut.
    world.now, world.answers = NOW + timedelta(hours=2), {"Render": AssertionError("no render")}
    world.one_pass("10.3.0", **SHUT)
    assert [it.gate for it in world.status["next_upgrade"].waits_for] == ["Window", "Prerequisites"]


def test_every_hop_is_dry_run_before_the_first(world):
    world.stuck = {"batched": {}}
    world.one_pass("10.3.0")
    assert [it.revision.version for it in world.asked if isinstance(it, q.DryRun)] == ["10.2.0", "10.3.0"]


@pytest.fixture
def chart_9():
    world = World()
    world.one_pass("9.11.0")
    return world


def test_a_new_major_waits_for_the_check_of_the_servers_and_checks_again_each_hour(chart_9):
    world, urgent = chart_9, {"annotations": {"operator.gitlab.com/upgrade-now": "10.0.0"}}
    world.stuck = {"servers": FAILED}
    assert world.one_pass("10.0.0", **urgent) == ["Preflight: servers", "PreflightFailed"]
    assert (world.one_pass("10.0.0"), world.plan.again_in) == (["PreflightFailed"], timedelta(hours=1))
    assert world.report.is_ready

    world.now, world.stuck = NOW + timedelta(hours=1), {"servers": {}}
    assert world.one_pass("10.0.0") == ["Preflight: servers", "PreflightFailed"]
    assert world.one_pass("10.0.0") == ["PreflightFailed"]
    finish(world, "servers")
    assert world.one_pass("10.0.0") == HOP


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["Preflight: servers", *HOP]),
        ({"upgrade": {"skipServerVersionCheck": True}}, HOP),
        (SHUT, ["OutsideWindow"]),
    ],
)
def test_the_servers_are_checked_last_and_only_if_wanted(chart_9, options, expected):
    assert chart_9.one_pass("10.0.0", **options) == expected


@pytest.mark.parametrize(("outcome", "then"), [(COMPLETE, "Upgrade"), (FAILED, "Update")])
def test_an_edit_that_comes_with_a_new_major_waits_for_the_check(chart_9, outcome, then):
    world, edited = chart_9, INPUTS.model_copy(update={"spec": {"edition": "ce"}})
    world.stuck = {"servers": {}}
    assert world.one_pass("10.0.0", inputs=edited) == ["Preflight: servers", "UpgradePending"]
    assert (len(world.record.history), world.report.is_ready) == (1, False)

    world.live = {key: it | {"status": it["status"] or outcome} for key, it in world.live.items()}
    world.one_pass("10.0.0", inputs=edited)
    assert [it.action for it in world.record.history] == ["Install", then]


def test_a_version_that_is_set_in_the_middle_of_a_hop_has_its_preflight_after_that_hop():
    world = World()
    world.one_pass("9.10.0")
    world.stuck = {"pre": {}, "servers": FAILED}
    world.one_pass("9.11.0")
    world.released = ["9.10.0", "9.11.0", "10.0.0"]
    finish(world, "pre")
    assert world.one_pass("10.0.0") == HOP[4:]
    assert world.one_pass("10.0.0") == ["Preflight: servers", "PreflightFailed"]


def test_an_emergency_for_a_stop_on_the_way_is_not_begun_again_and_again(world):
    options = SHUT | {"annotations": {"operator.gitlab.com/upgrade-now": "10.2.0"}}
    world.stuck = {"images": {}}
    world.one_pass("10.3.0", **options)
    finish(world, "images")
    assert world.one_pass("10.3.0", **options) == HOP[2:]
    assert world.one_pass("10.3.0", **options) == ["OutsideWindow"]


def test_a_retry_at_a_shut_gate_runs_nothing(world):
    world.stuck = {"images": FAILED}
    world.one_pass("10.2.0")
    assert world.one_pass("10.2.0", **SHUT, **RETRY) == ["OutsideWindow"]
