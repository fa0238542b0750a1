import json
from datetime import datetime
from itertools import pairwise

import pytest

from bridge_lab.assertions.waiting import condition, consistently, eventually
from bridge_lab.cluster.manifests import secret
from bridge_shared.api import names

# With the finalizer in place, adding it does not bring a pass of its own.
ADDED = ["example.test/scripted"]


@pytest.fixture(scope="module")
def controller(audit, start_module_controller, scripted):
    controller = start_module_controller(scripted, env={"LEADER_ELECTION": "false"})
    eventually(lambda: len(audit.records().where(user=controller.user, verb="watch")) == 2)
    return controller


def gaps(passes):
    times = [datetime.fromisoformat(entry["time"]) for entry in passes]
    return [(later - earlier).total_seconds() for earlier, later in pairwise(times)]


def types(resource):
    return {it["type"]: it["status"] for it in resource["status"]["conditions"]}


def test_changes_during_a_pass_bring_one_more_pass(api, controller, subject):
    one = subject(api, do="wait")
    eventually(lambda: one.passes(controller))
    for note in range(20):
        one.tell(note=str(note))
    subject(api, "later", finalizers=ADDED).shows()  # The same watch has delivered all that came before.
    assert len(one.passes(controller)) == 1
    assert controller.metrics()["bridge_queue_depth"] == 1
    api.create(secret("gate"))
    eventually(lambda: len(one.passes(controller)) > 1)
    consistently(lambda: [it["note"] for it in one.passes(controller)] == [None, "19"], 1)


def test_a_transient_fault_is_retried_ever_more_slowly_and_a_final_one_not_at_all(api, controller, subject):
    failing = subject(api, "failing", finalizers=ADDED, do="fail", note="again")
    stalled = subject(api, "stalled", finalizers=ADDED, do="stall")
    stalled.shows("Stalled")
    eventually(lambda: len(failing.passes(controller)) >= 4)
    first, second, third, *_ = gaps(failing.passes(controller))
    assert first >= 0.4 and second >= 0.8 and third >= 1.6
    assert len(stalled.passes(controller)) == 1
    assert controller.log().count('"Failed: again"') == 1
    assert types(failing.get()) == {"Ready": "False", "Reconciling": "True"}
    assert types(stalled.get()) == {"Ready": "False", "Stalled": "True"}


def test_a_pass_can_ask_for_the_next_and_those_that_change_nothing_write_nothing(
    api, audit, controller, subject
):
    one = subject(api, finalizers=ADDED, do="repeat")
    one.shows()
    eventually(one.events)
    mark, before = audit.mark(), len(one.passes(controller))
    eventually(lambda: len(one.passes(controller)) >= before + 5)
    assert min(gaps(one.passes(controller))) >= 0.29
    assert audit.since(mark).writes(user=controller.user, namespace=api.namespace) == []


def test_transition_times_and_events_follow_transitions_only(api, audit, controller, subject):
    one = subject(api, do="stall", note="first")
    long_ago = "2020-01-01T00:00:00Z"
    one.shows("Stalled", saying="first")
    dated = [it | {"lastTransitionTime": long_ago} for it in one.get()["status"]["conditions"]]
    one.patch({"status": {"conditions": dated}}, subresource="status")

    one.edit().tell(note="second")
    assert one.shows("Ready", "False", saying="second")["lastTransitionTime"] == long_ago
    one.tell(do=None)
    assert one.shows()["lastTransitionTime"] != long_ago
    assert types(one.get()) == {"Ready": "True"}
    assert one.get()["status"]["observedGeneration"] == one.get()["metadata"]["generation"] == 2
    eventually(lambda: ("Normal", "Reconciled") in one.events())
    assert one.events() == [("Normal", "Reconciled"), ("Warning", "InvalidResource")]

    writes = audit.writes(user=controller.user, namespace=api.namespace, resource="gitlabsecrets")
    assert {write.verb for write in writes} == {"patch"}
    assert all("resourceVersion" in write.body["metadata"] and "spec" not in write.body for write in writes)


def test_a_suspended_resource_gets_no_pass(api, controller, subject):
    one = subject(api, **{names.SUSPEND: "true"})
    one.shows("Suspended")
    assert one.passes(controller) == []
    one.tell(**{names.SUSPEND: None})
    one.shows()
    assert not condition(one.get(), "Suspended")


def test_a_crash_is_reported_and_logged_as_json_without_the_secret_it_quoted(api, controller, subject):
    one = subject(api, do="crash", note="correct-horse")
    assert one.shows("Ready", "False", saying="KeyError")["reason"] == "InternalError"
    entries = [json.loads(line) for line in controller.log().split("\n")[:-1]]
    assert all(entry.keys() >= {"time", "level", "logger", "message"} for entry in entries)
    crash = next(entry for entry in entries if "traceback" in entry)
    assert crash["resource"] == f"GitLabSecrets/{api.namespace}/one"
    assert crash["traceback"].endswith("KeyError: '[redacted]'\n")
    errors = 'bridge_reconcile_errors_total{kind="GitLabSecrets",reason="InternalError"}'
    eventually(lambda: controller.metrics()[errors])


def test_a_deletion_that_cannot_finish_says_why(api, controller, subject):
    one = subject(api, do="linger")
    one.shows()
    api.delete("GitLabSecrets", "one")
    one.shows("Ready", "False", saying="Cannot clean up yet.")
    one.tell(do=None)
    eventually(lambda: api.find("GitLabSecrets", "one") is None)


def test_a_child_wakes_its_owner_and_no_other(api, controller, subject):
    one, other = subject(api), subject(api, "other")
    eventually(lambda: len(one.passes(controller)) == len(other.passes(controller)) == 2)
    api.create(secret("child", labels={"owner": "one"}))
    eventually(lambda: len(one.passes(controller)) == 3)
    consistently(lambda: len(other.passes(controller)) == 2, 0.5)


def test_a_change_by_someone_else_gets_its_pass_ahead_of_the_queue(api, controller, subject):
    one = subject(api, finalizers=ADDED)
    one.shows()
    queued = [subject(api, f"queued-{number}", finalizers=ADDED, do="dawdle") for number in range(10)]
    eventually(lambda: controller.metrics()["bridge_queue_depth"] >= 5)
    api.create(secret("") | {"metadata": {"name": "changed", "labels": {"owner": one.name}}})

    repair = eventually(lambda: one.passes(controller)[1])
    assert repair["time"] < eventually(lambda: queued[-2].passes(controller)[0])["time"]
    queued[-1].shows()


def test_the_pass_after_the_start_of_a_job_comes_a_second_later(api, controller, subject):
    one = subject(api, finalizers=ADDED, do="start-job")
    assert eventually(lambda: gaps(one.passes(controller)))[0] >= 1


def test_any_number_of_held_up_or_failing_resources_leaves_room_for_another(api, controller, subject):
    held = [subject(api, f"held-{number}", do="hang") for number in range(40)]
    for number in range(5):
        subject(api, f"crashing-{number}", do="crash", note="a note")
    subject(api).shows()
    # Passes start in order but reach their first line in any, so the last of these may come just after.
    eventually(lambda: all(each.passes(controller) for each in held))
    assert [len(each.passes(controller)) for each in held] == [1] * len(held)
    assert controller.probe("/healthz") == 200
