"""What the planner of any release does next, for each state that a release can be in."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from bridge_shared.api.reasons.release import Reason
from bridge_shared.api.release import ReleaseSpec
from bridge_shared.api.siphon import Siphon
from bridge_shared.errors import FinalError, TransientError
from bridge_shared.kube.discovery import Discovery, Endpoint
from bridge_shared.kube.errors import ApiError, ConflictError
from bridge_shared.kube.objects import Kind
from bridge_shared.release.cluster.executor import next_plan
from bridge_shared.release.model import questions as q
from bridge_shared.release.model.inputs import Wanted
from bridge_shared.release.model.plan import SAVE, Apply, DeleteUnwanted
from bridge_shared.release.model.snapshot import Outcome, Snapshot
from bridge_shared.release.objects.manifests import capabilities_digest, identity, kinds_of
from bridge_shared.release.plan.advance import retry_at
from bridge_shared.release.plan.planner import plan_release, remediation
from bridge_shared.release.plan.procedure import Procedure
from bridge_shared.release.plan.uninstall import is_orphaned, plan_uninstall
from bridge_shared.release.record import changes
from bridge_shared.release.record.model import Change, Failure, Record, Recovery, Remedy, Retired, Revision
from bridge_shared.release.status import release_status
from bridge_shared.release.tasks.apply import as_applied

NOW = datetime(2026, 1, 1, tzinfo=UTC)
VERSIONS = {"Deployment": "apps/v1", "Job": "batch/v1"}
KINDS = ("ConfigMap", "Deployment", "Job", "Pod", "Secret", "Service")
DISCOVERY = Discovery("v1.34.0", {Kind(VERSIONS.get(it, "v1"), it): Endpoint("", True) for it in KINDS})
POD_SPEC = {"containers": [{"name": "main", "image": "a"}], "restartPolicy": "Never"}
ROLLED_OUT = {"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}
COMPLETE, FAILED = ({"conditions": [{"type": it, "status": "True"}]} for it in ("Complete", "Failed"))


def obj(kind, name, annotations=None, **content):
    metadata = {"name": name, "namespace": "n"} | ({"annotations": annotations} if annotations else {})
    return {"apiVersion": VERSIONS.get(kind, "v1"), "kind": kind, "metadata": metadata, **content}


def web(image="a", app="web"):
    template = {"spec": {"containers": [{"name": "main", "image": image}]}}
    return obj(
        "Deployment",
        "web",
        spec={"replicas": 1, "selector": {"matchLabels": {"app": app}}, "template": template},
    )


def job(name, **annotations):
    return obj(
        "Job",
        name,
        {f"helm.sh/{key}": it for key, it in annotations.items()},
        spec={"template": {"spec": POD_SPEC}},
    )


CONFIG, NEW_CONFIG = (obj("ConfigMap", "config", data={"a": it}) for it in "12")


def revision(inputs, *objects, version="1.0.0", **more):
    served = capabilities_digest(DISCOVERY.capabilities)
    return Revision(
        version=version, chart_digest="", inputs=inputs, capabilities=served, objects=list(objects), **more
    )


OLD, NEW = revision("old", web(), CONFIG), revision("new", web("b"), NEW_CONFIG)


def wanting(target):
    return Wanted(target.version, target.inputs, lambda chart: {})


def empty(annotations=None, finalizers=(), **policy):
    metadata = {
        "name": "x",
        "namespace": "n",
        "uid": "uid",
        "annotations": annotations or {},
        "finalizers": finalizers,
    }
    return Snapshot(
        resource=Siphon.model_validate({"metadata": metadata}),
        policy=ReleaseSpec.model_validate(policy),
        record=Record(),
        live={},
        discovery=DISCOVERY,
        now=NOW,
        process="me",
        manager="bridge",
        wanted=wanting(OLD),
    )


def served(snapshot, manifest, status=None):
    """The object as the API server would return it after our write."""
    given = {"uid": f"uid-{identity(manifest)}", "generation": 1, "creationTimestamp": NOW.isoformat()}
    metadata = snapshot.owner.stamp(manifest)["metadata"] | given | {"managedFields": [{"manager": "bridge"}]}
    return manifest | {"metadata": metadata, "status": ROLLED_OUT if status is None else status}


def applied(snapshot, *objects, status=None):
    live = {identity(it): served(snapshot, it, status) for it in objects}
    entries = {
        identity(it): as_applied(snapshot, it, live[identity(it)]) for it in snapshot.manifests(objects)
    }
    return replace(snapshot, live=snapshot.live | live, record=changes.note_applied(snapshot.record, entries))


def running(current=OLD, **options):
    record = Record(uid="uid", version=current.version, current=current, kinds=kinds_of(current.objects))
    snapshot = replace(empty(**options), record=record, secret=served(empty(), obj("Secret", "record")))
    return applied(replace(snapshot, wanted=wanting(current)), *current.objects)


def changing(snapshot, target=NEW, step=None, operation="Update", **fields):
    base = snapshot.record.current.objects if snapshot.record.current else []
    given = {"holder": "me", "uid": "uid", "since": NOW} | fields
    change = Change(number=0, operation=operation, base=base, target=target, step=step, **given)
    return replace(snapshot, record=changes.begin(snapshot.record, change), wanted=wanting(target))


def with_live(snapshot, *objects, without=()):
    live = snapshot.live | {identity(it): it for it in objects}
    return replace(snapshot, live={key: it for key, it in live.items() if key not in map(identity, without)})


def with_record(snapshot, **fields):
    return replace(snapshot, record=snapshot.record.but(**fields))


def failure(reason="RolloutPaused", ago=0, **more):
    return Failure(reason=reason, message="", at=NOW - timedelta(seconds=ago), **more)


def planned(snapshot, **answers):
    """The next plan that is worth a write or ends the pass. An answer is given by its question's class."""
    answers = {"List": [], "Render": NEW, "Compare": q.Comparison(CONFIG, ["/data/a"])} | answers
    while True:
        plan = next_plan(lambda it: plan_release(it, Procedure()), snapshot)
        if plan.questions:
            given = {it: answers.get(type(it).__name__) for it in plan.questions}
            snapshot = snapshot.after(answers={**snapshot.answers, **given})
        elif plan.save_later:
            snapshot = plan.expected(snapshot)
        else:
            return plan


def told(plan):
    words = []
    if change := plan.record and plan.record.change:
        words.append(f"record {change.operation} at {change.step}, attempt {change.attempt}")
        words += [f"failed {change.failure.reason}"] if change.failure else []
    elif plan.record:
        words.append(f"record {plan.record.current.inputs} as current")
    words += [f"{type(it).__name__} {it.obj['metadata']['name']}" for it in plan.writes]
    words += [f"wait: {plan.wait.message}"] if plan.wait else []
    words += [f"error {it.reason}" for it in (plan.error, plan.repair_error) if it]
    return "; ".join([*words, *map(str, plan.drift)]) or "nothing"


UNMANAGED = TransientError(Reason.UNMANAGED, "")
REFUSED = FinalError(Reason.APPLY_REFUSED, "")
DRIFTED = served(empty(), CONFIG) | {"metadata": served(empty(), CONFIG)["metadata"] | {"managedFields": []}}
PAUSED = served(empty(), web("b"), {}) | {"spec": web("b")["spec"] | {"paused": True}}
ROLLING = applied(changing(running(), step="Rollout"), web("b"), NEW_CONFIG)
HOOKED = revision("new", web("b"), hooks=[job("one", hook="pre-install"), job("two", hook="pre-install")])
WITH_JOB = revision("job", web(), CONFIG, job("setup"))
RETRY = {"operator.gitlab.com/retry": "1"}


def hook_ran(status, run="uid/1/1"):
    made = job("one", hook="pre-install")
    made["spec"]["selector"] = {"matchLabels": {"job": "one"}}
    made["metadata"]["annotations"]["operator.gitlab.com/hook-run"] = run
    return with_live(changing(running(), HOOKED, "Prepare/Hooks"), served(empty(), made, status))


def hook_failed(earlier=None):
    policy = {"hook-delete-policy": "hook-failed"}
    target = revision("new", web("b"), hooks=[job("one", hook="pre-install", **policy)])
    snapshot = changing(running(), target, "Prepare/Hooks", failure=earlier)
    return replace(snapshot, live=hook_ran(FAILED).live)


def job_failed(*, ago=0, **options):
    snapshot = changing(
        running(**options),
        WITH_JOB,
        "Rollout",
        failure=failure("JobFailed", ago, job="setup", retry_by_hand=True),
    )
    return applied(snapshot, job("setup"), status=FAILED)


def refused(snapshot, key, error):
    return replace(snapshot, outcome=Outcome(errors={key: error}))


HOOK_FAILURE = "record Update at Prepare/Hooks, attempt 1; failed HooksFailed"
STARTED = served(empty(), obj("Pod", "one", spec=POD_SPEC), {"phase": "Failed"})
APPLYING = changing(running(), step="Rollout")
APPLY_CONFIG = Apply(NEW_CONFIG, NEW_CONFIG, None).key
LEFTOVER = served(empty(), obj("Service", "old"))

CASES = {
    "InSync: nothing": (running(), {}, "nothing"),
    "Unknown: the error is passed on": (replace(running(), wanted=REFUSED), {}, "error ApplyRefused"),
    "Absent: install": (empty(), {"Render": OLD}, "record Install at None, attempt 1"),
    "Unmanaged: nothing is touched": (empty(), {"DryRun": UNMANAGED}, "error Unmanaged"),
    "OutOfSync: an edit": (replace(running(), wanted=wanting(NEW)), {}, "record Update at None, attempt 1"),
    "OutOfSync: a new version": (
        replace(running(), wanted=wanting(NEW.but(version="2.0.0"))),
        {"Render": NEW.but(version="2.0.0")},
        "record Upgrade at None, attempt 1",
    ),
    "a refused edit leaves the release repaired": (
        with_live(replace(running(), wanted=wanting(NEW)), DRIFTED),
        {"DryRun": REFUSED},
        "Apply config",
    ),
    "new APIs that change no object begin nothing": (
        with_record(running(), current=OLD.but(capabilities="earlier")),
        {"Render": OLD},
        "nothing",
    ),
    "inputs that were rolled back are not tried again": (
        replace(
            with_record(running(), remedy=Remedy(inputs="new", operation="Rollback", failure=failure())),
            wanted=wanting(NEW),
        ),
        {},
        "nothing",
    ),
    "Locked: the change is taken over first": (
        changing(running(), step="Rollout", holder="gone"),
        {},
        "record Update at Rollout, attempt 1",
    ),
    "steps with nothing to do are skipped": (changing(running()), {}, "record Update at Rollout, attempt 1"),
    "configuration is applied before workloads": (APPLYING, {}, "Apply config; Apply web"),
    "a rollout is awaited": (
        with_live(ROLLING, served(empty(), web("b"), {})),
        {},
        "wait: Deployment web has not started to roll out",
    ),
    "a finished rollout leads to the last step": (ROLLING, {}, "record Update at Record, attempt 1"),
    "the last step prunes": (
        with_live(applied(changing(running(), step="Record"), web("b"), NEW_CONFIG), LEFTOVER),
        {},
        "DeleteUnwanted old",
    ),
    "and then makes the change current": (
        applied(changing(running(), step="Record"), web("b"), NEW_CONFIG),
        {},
        "record new as current",
    ),
    "a failed prune holds nothing up": (
        refused(with_live(running(), LEFTOVER), DeleteUnwanted(LEFTOVER).key, ApiError(403, "")),
        {},
        "nothing",
    ),
    "a Secret is never pruned": (with_live(running(), served(empty(), obj("Secret", "old"))), {}, "nothing"),
    "a changed selector is recorded before the Deployment goes": (
        changing(running(), revision("new", web(app="other"), CONFIG), "Rollout"),
        {},
        "record Update at Rollout, attempt 1; Delete web",
    ),
    "Failed: a paused rollout": (
        with_live(ROLLING, PAUSED),
        {},
        "record Update at Rollout, attempt 1; failed RolloutPaused",
    ),
    "Failed: an invalid object": (
        refused(APPLYING, APPLY_CONFIG, ApiError(422, "")),
        {},
        "record Update at Rollout, attempt 1; failed ApplyFailed",
    ),
    "a server error fails nothing": (
        refused(APPLYING, APPLY_CONFIG, ApiError(503, "")),
        {},
        "error APIError",
    ),
    "no step is entered while the record cannot be written": (
        refused(changing(running()), SAVE, ApiError(503, "")),
        {},
        "error APIError",
    ),
    "and drift is repaired meanwhile": (
        refused(with_live(changing(running()), DRIFTED), SAVE, ApiError(503, "")),
        {},
        "Apply config",
    ),
    "hooks run one at a time": (changing(running(), HOOKED, "Prepare/Hooks"), {}, "Create one"),
    "a running hook is awaited": (hook_ran({}), {}, "wait: Job one has not started"),
    "the next follows its success": (hook_ran(COMPLETE), {}, "Create two"),
    "the hook of an earlier change does not count": (hook_ran(COMPLETE, "uid/0/1"), {}, "Delete one"),
    "a failed hook fails the step": (
        hook_ran(FAILED),
        {},
        "record Update at Prepare/Hooks, attempt 1; failed HooksFailed",
    ),
    "a hook is not deleted before its failure is recorded": (hook_failed(), {}, HOOK_FAILURE),
    "nor for an earlier failure of it": (
        hook_failed(failure("HooksFailed", job="one")),
        {"List": [STARTED]},
        HOOK_FAILURE,
    ),
    "but afterwards": (
        hook_failed(failure("HooksFailed", job="one").but(message="Job one failed.")),
        {},
        "Delete one",
    ),
    "new APIs that change the render wait for the pass after a change": (
        replace(
            with_record(running(), current=OLD.but(capabilities="earlier")), outcome=Outcome(finished=True)
        ),
        {},
        "nothing",
    ),
    "and then begin an edit": (
        with_record(running(), current=OLD.but(capabilities="earlier")),
        {},
        "record Update at None, attempt 1",
    ),
    "old ReplicaSets that cannot be read do not end the pass": (
        with_record(running(), retired={"apps/Deployment/web": Retired(replica_sets=["a"], replicas=1)}),
        {"Get": ApiError(500, "")},
        "error APIError",
    ),
    "a failed Job is not retried unasked": (job_failed(ago=600, remediation={"retries": 3}), {}, "nothing"),
    "nor because it was deleted": (with_live(job_failed(), without=[job("setup")]), {}, "nothing"),
    "a retry token runs it again": (job_failed(annotations=RETRY), {}, "record Update at Rollout, attempt 2"),
    "any other failure is retried when that is due": (
        changing(running(remediation={"retries": 1}), step="Rollout", failure=failure(ago=2)),
        {},
        "record Update at Rollout, attempt 2",
    ),
    "and then rolled back": (
        job_failed(remediation={"strategy": "Rollback"}),
        {},
        "record Rollback at None, attempt 1",
    ),
    "a Job that fails after its change ended is awaited again": (
        applied(running(WITH_JOB), job("setup"), status=FAILED),
        {},
        "record Update at Rollout, attempt 1",
    ),
    "Untested: the tests run": (running(test={"enabled": True}), {}, "record Test at None, attempt 1"),
    "Drifted: corrected": (with_live(running(), DRIFTED), {}, "Apply config"),
    "Drifted: a deleted object": (
        with_live(running(), without=[CONFIG]),
        {"Compare": q.Comparison(CONFIG, None)},
        "Apply config",
    ),
    "Drifted: only reported": (
        with_live(running(driftDetection={"mode": "Warn"}), DRIFTED),
        {},
        "ConfigMap config was changed at /data/a",
    ),
    "Drifted: ignored": (with_live(running(driftDetection={"mode": "Off"}), DRIFTED), {}, "nothing"),
    "a suspect with no difference is not written": (
        with_live(running(), DRIFTED),
        {"Compare": q.Comparison(CONFIG, [])},
        "nothing",
    ),
    "a refused repair is reported": (
        refused(with_live(running(), DRIFTED), APPLY_CONFIG, ApiError(403, "")),
        {},
        "error ApplyFailed",
    ),
    "the change of an earlier resource is not carried on": (
        replace(changing(running(), step="Rollout", uid="earlier"), wanted=REFUSED),
        {},
        "error ApplyRefused",
    ),
}


@pytest.mark.parametrize(("snapshot", "answers", "expected"), CASES.values(), ids=CASES)
def test_the_next_plan(snapshot, answers, expected):
    before = repr(snapshot)
    assert told(planned(replace(snapshot), **answers)) == expected
    assert repr(snapshot) == before


def test_a_render_and_its_dry_run_are_asked_for_as_data():
    snapshot, asked = empty(), []
    while questions := next_plan(lambda it: plan_release(it, Procedure()), snapshot).questions:
        asked += questions
        snapshot = snapshot.after(answers={**snapshot.answers, questions[0]: OLD})
    assert asked == [q.Render(wanting(OLD), None), q.DryRun("old", OLD)]


def test_a_release_that_is_in_sync_asks_for_nothing():
    plan = next_plan(lambda it: plan_release(it, Procedure()), running())
    assert (plan.questions, plan.has_work, plan.objects) == ((), False, OLD.objects)


def test_a_conflict_ends_the_pass():
    with pytest.raises(ConflictError):
        planned(refused(APPLYING, APPLY_CONFIG, ConflictError(409, "")))


def test_a_failed_prune_is_in_the_status():
    snapshot = refused(with_live(running(), LEFTOVER), DeleteUnwanted(LEFTOVER).key, ApiError(403, "no"))
    (error,) = release_status(snapshot, planned(snapshot), Procedure()).errors
    assert (error.reason, error.message) == (
        "PruneFailed",
        "Service old is no longer part of the release, but Bridge could not delete it: no",
    )


def ended(snapshot, operation, outcome):
    failing = {"failure": failure("Any")} if outcome == "fails" else {}
    record = changing(snapshot, OLD, operation=operation, **failing).record
    if outcome == "succeeds":
        return replace(
            snapshot, record=changes.finish(record, record.change, uid="uid", tested=False, now=NOW)
        )
    return replace(snapshot, record=changes.abandon(record, NOW))


@pytest.mark.parametrize(
    ("later", "reason"),
    [
        ([], "InstallSucceeded"),
        ([("Upgrade", "succeeds")], "UpgradeSucceeded"),
        ([("Update", "succeeds")], "UpgradeSucceeded"),
        ([("Upgrade", "is dropped")], "InstallSucceeded"),
        ([("Upgrade", "fails")], "InstallSucceeded"),
        ([("Upgrade", "succeeds"), ("Upgrade", "is dropped")], "UpgradeSucceeded"),
    ],
)
def test_only_a_change_that_has_rolled_out_is_reported_as_a_success(later, reason):
    snapshot = running()
    for operation, outcome in [("Install", "succeeds"), *later]:
        snapshot = ended(snapshot, operation, outcome)
    report = release_status(snapshot, planned(snapshot), Procedure())
    conditions = report.applied_to(snapshot.resource.status, 1, NOW).conditions
    assert [it.reason for it in conditions if it.type == "Released"] == [reason]


def failed(snapshot, target=NEW, operation="Update", **fields):
    return changing(snapshot, target, operation=operation, **{"failure": failure("Any")} | fields)


ROLLBACK, UNINSTALL = ({"remediation": {"strategy": it}} for it in ("Rollback", "Uninstall"))
ONE_RETRY = {"remediation": {"strategy": "Rollback", "retries": 1}}
REMEDIES = {
    "nothing by default": (failed(running()), None),
    "rollback": (failed(running(**ROLLBACK)), "Rollback"),
    "retries come first": (failed(running(**ONE_RETRY)), None),
    "retries spent": (failed(running(**ONE_RETRY), retries=1), "Rollback"),
    "never across a GitLab version": (failed(running(**ROLLBACK), NEW.but(gitlab_version="19.4.0")), None),
    "not of a rollback": (failed(running(**ROLLBACK), operation="Rollback"), None),
    "not of a paused rollout": (failed(running(**ROLLBACK), failure=failure()), None),
    "nothing to go back to": (failed(empty(**ROLLBACK), operation="Install"), None),
    "uninstall": (failed(empty(**UNINSTALL), operation="Install"), "Uninstall"),
    "not a reinstall": (failed(running(**UNINSTALL), operation="Install"), None),
    "not what has run": (failed(running(**UNINSTALL)), None),
}


@pytest.mark.parametrize(("snapshot", "expected"), REMEDIES.values(), ids=REMEDIES)
def test_remediation(snapshot, expected):
    assert remediation(snapshot, Procedure()) == expected


def test_retries_back_off():
    policy = ReleaseSpec.model_validate({"remediation": {"retries": 100}})
    waits = [retry_at(failed(running(), retries=n).record.change, policy) - NOW for n in (0, 1, 2, 99)]
    assert waits == [timedelta(seconds=n) for n in (2, 4, 8, 300)]


@pytest.mark.parametrize(("operation", "runs"), [("Upgrade", True), ("Install", False)])
def test_an_upgrade_from_a_recovered_record_runs_its_hooks(operation, runs):
    target = NEW.but(hooks=[job("check", hook="pre-upgrade")])
    snapshot = changing(with_record(empty(), recovery=Recovery(revision=2)), target, operation=operation)
    assert bool(Procedure().steps(snapshot, snapshot.record.change)[0].tasks) == runs


EMPTIED = replace(running(), live={})
UNINSTALLS = {
    "children go first": (running(), False, "Delete web; Delete config"),
    "then the record": (EMPTIED, False, "Delete record"),
    "unless it is kept": (EMPTIED, True, "nothing"),
    "data and running Jobs stay": (
        with_live(EMPTIED, served(empty(), obj("Secret", "data")), served(empty(), job("migrate"), {})),
        True,
        "nothing",
    ),
    "an orphaning deletion keeps everything": (running(finalizers=["orphan"]), False, "nothing"),
}


@pytest.mark.parametrize(("snapshot", "keep_record", "expected"), UNINSTALLS.values(), ids=UNINSTALLS)
def test_uninstall(snapshot, keep_record, expected):
    assert told(plan_uninstall(snapshot, orphaned=is_orphaned(snapshot), keep_record=keep_record)) == expected


@pytest.mark.parametrize(("api_version", "orphaned"), [("gateway.networking.k8s.io/v1", True), ("v1", False)])
def test_an_orphaning_is_seen_though_the_garbage_collector_has_missed_a_new_kind(api_version, orphaned):
    stripped = served(empty(), obj("Service", "stripped"))
    del stripped["metadata"]["ownerReferences"]
    held = served(empty(), obj("Service", "held")) | {"apiVersion": api_version}
    assert is_orphaned(with_live(EMPTIED, stripped, held)) is orphaned
