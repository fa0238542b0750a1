"""The executor. It alone writes the record, and does so before the writes that the record describes."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

from prometheus_client import Counter

from bridge_shared.api.names import API_VERSION
from bridge_shared.api.reasons.release import Reason
from bridge_shared.charts import process
from bridge_shared.errors import FinalError, ReconcileError
from bridge_shared.kube.client import together
from bridge_shared.kube.errors import ApiError, ConflictError
from bridge_shared.kube.objects import Kind, Object, is_deleting, name_of
from bridge_shared.release.cluster import apply
from bridge_shared.release.cluster.answers import Answers
from bridge_shared.release.cluster.reads import write_record
from bridge_shared.release.cluster.renders import Renders
from bridge_shared.release.model.plan import SAVE, AnySnapshot, Apply, Delete, Patch, Plan, Write
from bridge_shared.release.model.questions import Compare, Get, Question, Render, UnansweredError
from bridge_shared.release.model.snapshot import Snapshot
from bridge_shared.release.objects.manifests import identity
from bridge_shared.release.record import changes
from bridge_shared.release.record.secret import encode
from bridge_shared.release.tasks.apply import as_applied
from bridge_shared.runtime.controller import Pass, PostponedError

REPAIRS = Counter(
    "bridge_drift_repairs", "Objects put back after someone changed or deleted them.", ("kind",)
)

_MOST_ROUNDS = 2000  # Far more than any pass needs. A planner that goes in circles must not write for ever.
_MOST_JOINED = 10


class Executor:
    def __init__(self, run: Pass[Any], renders: Renders | None = None) -> None:
        self.run = run
        self.renders = renders  # An uninstall needs no chart.

    async def carry_out(
        self, planner: Callable[[AnySnapshot], Plan], snapshot: AnySnapshot
    ) -> tuple[AnySnapshot, Plan]:
        """Plan, do what the plan says, and plan again, until a plan has no work in it."""
        snapshot = replace(snapshot, hidden=frozenset(self.run.report.hidden))
        try:
            for _ in range(_MOST_ROUNDS):
                plan = next_plan(planner, snapshot)
                if plan.questions:
                    snapshot = await self.answer(snapshot, plan.questions)
                elif plan.has_work:
                    plan = _with_following(planner, snapshot, plan.unless_refused(snapshot))
                    snapshot = await self.execute(snapshot, plan)
                else:
                    return await self._save_if_worthwhile(snapshot), plan
        except (ApiError, PostponedError):
            with suppress(ApiError):
                await self._save_if_worthwhile(snapshot)
            raise
        raise RuntimeError("the planner never comes to an end")

    async def answer(self, snapshot: AnySnapshot, questions: Sequence[Question[Any]]) -> AnySnapshot:
        if self.run.is_urgent and process.is_busy() and any(isinstance(it, Render) for it in questions):
            raise PostponedError
        return await Answers(self.run, self.renders, snapshot).to(questions)

    async def execute(self, snapshot: AnySnapshot, plan: Plan) -> AnySnapshot:
        """A failed write ends the plan. The snapshot gets the error, and the planner decides what follows."""
        try:
            saves = plan.record and not plan.save_later
            snapshot = await self.save(plan.expected(snapshot)) if saves else plan.expected(snapshot)
        except (ApiError, FinalError) as error:
            return _failed(snapshot, SAVE, error)
        self.run.report.events += plan.events
        for wave in (list(writes) for _, writes in groupby(plan.writes, key=lambda it: it.wave)):
            results = await self.write_all(snapshot, wave)
            for write, result in zip(wave, results, strict=True):
                snapshot = self._after(snapshot, write, result)
            if any(isinstance(it, ApiError) for it in results):
                break
        return snapshot

    async def save(self, snapshot: AnySnapshot) -> AnySnapshot:
        if snapshot.record == snapshot.saved:
            return snapshot
        owner, data = snapshot.owner, snapshot.memo(encode, snapshot.record)
        secret = await write_record(
            self.run.kube, owner.kind, owner.namespace, owner.name, data, snapshot.secret
        )
        return snapshot.after(secret=secret, saved=snapshot.record)

    async def _save_if_worthwhile(self, snapshot: AnySnapshot) -> AnySnapshot:
        """A new resource gets no record until something is done. A lost one is written again at once,
        since the status, which is then the only trace of what has run, goes with the resource.
        """
        return await self.save(snapshot) if snapshot.secret or snapshot.record.recovery else snapshot

    async def write_all(self, snapshot: Snapshot, wave: list[Write]) -> Sequence[Object | ApiError]:
        """Each object as it is afterwards, or why it could not be written."""
        try:
            if isinstance(wave[0], Apply):
                await self.confirm_not_deleted()
        except ApiError as error:
            return [error] * len(wave)
        return await together(self._write(snapshot, write) for write in wave)

    async def confirm_not_deleted(self) -> None:
        """Before an apply, which would give the garbage collector back what it has just orphaned."""
        run, kind = self.run, self.run.resource.KIND
        found = await run.kube.get(Kind(API_VERSION, kind), run.namespace, run.name, metadata_only=True)
        if found is None or is_deleting(found):
            raise ConflictError(409, f"{kind} {run.name} was deleted during the pass")

    async def _write(self, snapshot: Snapshot, write: Write) -> Object | ApiError:
        kube = self.run.kube
        try:
            match write:
                case Apply(obj=obj, live=live):
                    return await apply.apply(kube, obj, live, snapshot.record.retired.get(identity(obj)))
                case Patch(obj=obj, patch=patch, manager=manager):
                    return await kube.patch(obj, patch, manager=manager)
                case Delete(obj=obj, propagation=propagation):
                    await kube.delete(obj, propagation)
                    return obj
            self.run.has_started_job |= write.obj["kind"] == "Job"
            return await kube.create(write.obj)
        except ApiError as error:
            return error

    def _after(self, snapshot: AnySnapshot, write: Write, result: Object | ApiError) -> AnySnapshot:
        if isinstance(result, ApiError):
            return _failed(snapshot, write.key, result)
        key, record, outcome = identity(result), snapshot.record, snapshot.outcome
        live = dict(snapshot.live)
        if not isinstance(write, Delete):
            live[key] = result
        else:
            outcome = replace(outcome, deleted={**outcome.deleted, result["metadata"]["uid"]: key})
            if write.propagation == "Background":  # Any other is still there for a while.
                live.pop(key, None)
        if isinstance(write, Apply):
            record = changes.note_applied(record, {key: as_applied(snapshot, write.manifest, result)})
            self.run.report.events += write.events
            if any(event.reason == Reason.DRIFT_CORRECTED for event in write.events):
                REPAIRS.labels(snapshot.owner.kind).inc()
        outdated = (Get(Kind.of(result), name_of(result)), Compare(key, result))
        answers = dict(snapshot.answers)
        for question in outdated:
            answers.pop(question, None)
        return snapshot.after(live=live, record=record, outcome=outcome, answers=answers)


def next_plan(planner: Callable[[AnySnapshot], Plan], snapshot: AnySnapshot) -> Plan:
    try:
        return planner(snapshot)
    except UnansweredError as unanswered:
        return Plan(questions=unanswered.questions)


def _with_following(planner: Callable[[AnySnapshot], Plan], snapshot: AnySnapshot, plan: Plan) -> Plan:
    """Steps that are entered one after another, with nothing to do in between, cost one write."""

    def only_records(it: Plan) -> bool:
        return type(it) is Plan and it.record is not None and not (it.writes or it.finishes)

    if snapshot.secret and only_records(plan) and not plan.save_later:
        with suppress(ApiError, ReconcileError):  # The next turn meets it again, once the record is written.
            for _ in range(_MOST_JOINED):
                if not only_records(following := next_plan(planner, plan.expected(snapshot))):
                    break
                plan = Plan(record=following.record, events=[*plan.events, *following.events])
    return plan


def _failed(snapshot: AnySnapshot, key: Hashable, error: Exception) -> AnySnapshot:
    return snapshot.after(outcome=replace(snapshot.outcome, errors={**snapshot.outcome.errors, key: error}))
