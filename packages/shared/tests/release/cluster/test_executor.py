from contextlib import nullcontext
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from bridge_shared.api.release import ReleaseSpec
from bridge_shared.api.siphon import Siphon
from bridge_shared.charts import process
from bridge_shared.errors import FinalError
from bridge_shared.kube.discovery import Discovery
from bridge_shared.release.cluster.executor import Executor
from bridge_shared.release.model.plan import Create, Plan
from bridge_shared.release.model.questions import Render
from bridge_shared.release.observe.release import first_snapshot
from bridge_shared.release.record.model import Record
from bridge_shared.release.record.secret import decode
from bridge_shared.runtime.controller import PostponedError
from bridge_shared.runtime.report import Event, Report


class StandInRenders:
    async def render(self, snapshot, wanted, chart_digest):
        return "rendered"


@pytest.mark.parametrize("helm_is_busy", [False, True])
@pytest.mark.parametrize("is_urgent", [False, True])
async def test_only_an_urgent_pass_declines_to_queue_for_helm(is_urgent, helm_is_busy):
    while helm_is_busy and not process.is_busy():
        await process._slots().acquire()
    executor = Executor(SimpleNamespace(is_urgent=is_urgent, kube=None), StandInRenders())
    answering = executor.answer(SimpleNamespace(answers={}, after=dict), [question := Render("wanted", None)])

    if is_urgent and helm_is_busy:
        with pytest.raises(PostponedError):
            await answering
    else:
        assert await answering == {"answers": {question: "rendered"}}


class StandInKube:
    """Notes the order of the writes: a record by its version, and any other object by its kind."""

    manager, discovery = "me", Discovery("v1.34.0", {})

    def __init__(self):
        self.writes = []

    async def patch(self, secret, patch):
        self.writes.append(decode(patch | secret, Record).version)
        return secret

    async def create(self, obj):
        self.writes.append(obj["kind"])
        return obj


JOB = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job", "uid": "1"}}
# What the second of three plans does besides changing the record, and the writes that follow from that.
JOINED = {
    "nothing": ({}, ["3"]),
    "it creates a Job": ({"writes": [Create(JOB)]}, ["1", "2", "Job", "3"]),
    "it finishes the change": ({"finishes": True}, ["1", "2", "3"]),
    "it cannot be made": (None, ["1"]),
}


@pytest.mark.parametrize(("second", "writes"), JOINED.values(), ids=JOINED)
async def test_changes_of_the_record_share_a_write_unless_something_comes_between_them(second, writes):
    def planner(snapshot):
        number = int(snapshot.record.version) + 1
        if number == 2 and second is None:
            raise FinalError("Refused", "There is no second plan.")
        work = {"record": Record(version=str(number)), "events": [Event(str(number), "", False)]}
        return Plan(**work, **(second if number == 2 else {})) if number <= 3 else Plan()

    resource = Siphon.model_validate({"metadata": {"namespace": "n", "name": "a", "uid": "u"}})
    run = SimpleNamespace(resource=resource, kube=StandInKube(), report=Report(), now=datetime.now(UTC))
    run.process, run.has_started_job = "me", False
    secret = {"kind": "Secret", "metadata": {"name": "record", "resourceVersion": "1"}}
    with nullcontext() if second is not None else pytest.raises(FinalError):
        await Executor(run).carry_out(
            planner, first_snapshot(run, ReleaseSpec(), Record(version="0"), secret)
        )

    assert run.kube.writes == writes
    assert [it.reason for it in run.report.events] == ["1", "2", "3"][: int(writes[-1])]
    assert run.has_started_job == ("Job" in writes)
