"""Running a controller's own planner with an executor that writes nothing.

It takes every Job to succeed, every workload to roll out, and every gate to open.
"""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from uuid import uuid4

from bridge_console.plan import kinds
from bridge_core.model.changes import reject
from bridge_core.model.snapshot import GitLabSnapshot
from bridge_shared.api import names
from bridge_shared.api.reasons import core, release, siphon
from bridge_shared.api.release import DriftDetection, DriftMode
from bridge_shared.charts.values import merge
from bridge_shared.errors import ReconcileError
from bridge_shared.kube.client import Kube, Objects
from bridge_shared.kube.discovery import Discovery
from bridge_shared.kube.errors import ApiError, NotFoundError
from bridge_shared.kube.objects import POD, SERVICE_ACCOUNT, Kind, Object, annotations_of, dig
from bridge_shared.release.cluster.executor import Executor
from bridge_shared.release.cluster.renders import Renders
from bridge_shared.release.model import questions as q
from bridge_shared.release.model.plan import AnySnapshot, Apply, Delete, Patch, Plan, Write
from bridge_shared.release.model.snapshot import Outcome, Snapshot
from bridge_shared.release.objects.readiness import OUTCOME
from bridge_shared.release.reconcile import ReleaseController
from bridge_shared.release.record import changes
from bridge_shared.release.record.model import Change
from bridge_shared.runtime.controller import Pass
from bridge_shared.runtime.report import timestamp

_TABLES_POLL_SECONDS = 0.2
_MISSING = (release.Reason.REFERENCE_NOT_FOUND, core.Reason.SECRET_LOST)
_PRESENT = {"data": {"secrets.yml": "-", "ssh_host_key": "-"}}
Given = dict[tuple[str, str | None, str], Object]  # By kind, namespace and name.


class Simulation(Executor):
    """`run.kube` must be a client that cannot write."""

    def __init__(self, controller: ReleaseController[Any], run: Pass[Any], *, checked: bool) -> None:
        super().__init__(run, Renders(controller.renders.store))
        self.controller = controller
        self.changes: dict[int, Change] = {}  # Those that make progress, by number.
        self.writes: list[tuple[Change | None, Write]] = []
        self.refusals: list[ReconcileError] = []
        self.notes: list[str] = []
        self.has_cluster = checked
        self._checked = checked  # Whether the cluster is asked for dry runs, and for the Secrets.

    async def observe(self, snapshot: Snapshot) -> Snapshot:
        """The controller's own observation, of the release as the simulation has left it."""
        change, resource = snapshot.record.change, self.run.resource
        lifted = {names.GEO_READY: str(change and change.target.gitlab_version)}
        annotations = resource.metadata.annotations | lifted
        metadata = resource.metadata.model_copy(update={"annotations": annotations})
        run = replace(self.run, resource=resource.model_copy(update={"metadata": metadata}))
        start = Snapshot(**hopeful(snapshot).release_fields() | {"resource": run.resource})
        while True:
            observed = await self.controller.observe(run, start)
            if getattr(observed.wanted, "reason", None) != siphon.Reason.TABLES_PENDING:
                break
            await asyncio.sleep(_TABLES_POLL_SECONDS)
        if not isinstance(observed, GitLabSnapshot):
            return observed
        observed = replace(observed, assumes_open_gates=True)
        return observed if self._checked else replace(observed, missing=None, blocked=False)

    async def to_the_end(self, snapshot: Snapshot) -> tuple[Snapshot, Plan]:
        """Pass after pass, until one changes nothing."""
        if isinstance(snapshot, GitLabSnapshot):  # The preflight is run afresh.
            snapshot = replace(snapshot, record=reject(snapshot.record, None))
        failed = bool(snapshot.record.change and snapshot.record.change.failure)
        while True:
            before = snapshot.record, len(self.writes), self._checked
            snapshot, plan = await self.carry_out(self.controller.plan, snapshot)
            if isinstance(snapshot, GitLabSnapshot):
                self.refusals += filter(None, [snapshot.choice.refusal or snapshot.unresolved])
            self.refusals += filter(None, [plan.error])
            # The rest of the plan is what happens once the missing Secret is there.
            self._checked &= not (plan.error and plan.error.reason in _MISSING)
            if failed and snapshot.record.change and snapshot.record.change.failure:  # Its Job is gone.
                failed, record = False, changes.clear_failure(changes.run_failed_again(snapshot.record))
                snapshot = snapshot.after(record=record)
            if (snapshot.record, len(self.writes), self._checked) == before:
                return snapshot, plan
            snapshot = await self.observe(snapshot)

    async def answer(self, snapshot: AnySnapshot, questions: Sequence[q.Question[Any]]) -> AnySnapshot:
        assumed = {it: answer for it in questions if (answer := self._assume(it)) is not ...}
        asked = [it for it in questions if it not in assumed]
        snapshot = await super().answer(snapshot, asked)
        for question in asked:
            error = snapshot.answers[question]
            said = error if isinstance(error, ApiError) else getattr(error, "__cause__", None)
            # Being refused ourselves, or a namespace that the same merge creates, is no verdict on the file.
            if isinstance(said, ApiError) and (isinstance(said, NotFoundError) or is_about_us(said)):
                assumed[question] = {q.List: [], q.Read: _PRESENT}.get(type(question))
                if isinstance(question, q.DryRun):
                    self.notes.append(f"The server did not dry-run the objects: {said.message}.")
        return snapshot.after(answers={**snapshot.answers, **assumed})

    def _assume(self, question: q.Question[Any]) -> object:
        """The answer in the cluster as it would be by now, or `...` if the real one can give it."""
        deletes = (write.obj for _, write in self.writes if isinstance(write, Delete))
        deleted = {(obj["kind"], obj["metadata"]["name"]) for obj in deletes}
        match question:
            case q.List(kind) if kind == POD:
                return []
            case q.Get(kind, name) if (kind.kind, name) in deleted:
                return None
            case q.Read(kind) if kind == SERVICE_ACCOUNT or not self._checked:
                return _PRESENT
            case q.DryRun() if not self._checked:
                return None
        return ...

    async def execute(self, snapshot: AnySnapshot, plan: Plan) -> AnySnapshot:
        before, change = snapshot.record.change, (plan.record or snapshot.record).change
        if change and (plan.writes or (before and before.step != change.step and change.step)):
            self.changes[change.number] = change
            self._checked = False  # From here on, the cluster is not as the planner takes it to be.
        self.writes += ((change, write) for write in plan.writes)
        return await super().execute(snapshot, plan)

    async def save(self, snapshot: AnySnapshot) -> AnySnapshot:
        return snapshot.after(secret=snapshot.secret or _PRESENT)

    async def write_all(self, snapshot: Snapshot, wave: list[Write]) -> list[Object]:
        def written(write: Write) -> Object:
            live = write.live if isinstance(write, Apply) else None
            obj = (
                merge(write.obj, write.patch)
                if isinstance(write, Patch) and isinstance(write.patch, dict)
                else write.obj
            )
            given = {
                "uid": dig(live, "metadata", "uid", default=str(uuid4())),
                "generation": 1,
                "creationTimestamp": timestamp(snapshot.now),
                "managedFields": [{"manager": snapshot.manager}],
            }
            return _succeeded(obj | {"metadata": given | obj["metadata"]})

        return list(map(written, wave))


def hopeful(snapshot: AnySnapshot) -> AnySnapshot:
    """The release once all that is under way has ended well. Drift is repaired whatever a file says."""
    policy = snapshot.policy.model_copy(update={"drift_detection": DriftDetection(mode=DriftMode.OFF)})
    live = {key: _succeeded(obj) for key, obj in snapshot.live.items() if not snapshot.is_going(obj)}
    renders: dict[Any, Any] = {it: snapshot.answers[it] for it in snapshot.answers if type(it) is q.Render}
    return replace(snapshot, policy=policy, live=live, answers=renders, outcome=Outcome(), missing=None)


def _succeeded(obj: Object) -> Object:
    """With a status that says so, whether it is a Job, a Pod, a workload or a GitLabSecrets."""
    generation, replicas = obj["metadata"].get("generation"), dig(obj, "spec", "replicas", default=1)
    true = {"status": "True", "observedGeneration": generation}
    conditions = [true | {"type": "Complete"}, true | {"type": "Ready"}]
    status = dict.fromkeys(("replicas", "updatedReplicas", "availableReplicas"), replicas)
    status |= {"observedGeneration": generation, "phase": "Succeeded", "conditions": conditions}
    annotations = {key: value for key, value in annotations_of(obj).items() if key != OUTCOME}
    return obj | {"metadata": obj["metadata"] | {"annotations": annotations}, "status": status}


def is_about_us(error: ApiError) -> bool:
    """RBAC's refusal. An admission policy or a quota says 403 too, and would say it to the controller."""
    return error.status == 403 and ' is forbidden: User "' in error.message


class ReadOnlyKube(Kube):
    """With no `cluster`, nothing exists but what is `given`."""

    def __init__(self, cluster: Kube | None, manager: str, given: Given) -> None:
        self.cluster = cluster
        self.manager = manager  # The controller's, so that a dry run is judged as its apply would be.
        self.discovery = cluster.discovery if cluster else kinds.BUILT_IN
        self._given = given

    async def discover(self) -> Discovery:
        return self.discovery

    async def get(self, kind: Kind, namespace: str | None, name: str, **options: Any) -> Object | None:
        given = self._given.get((kind.kind, namespace, name))
        live = await self.cluster.get(kind, namespace, name, **options) if self.cluster else None
        # A Secret in a repository is often a shell, whose values something else puts in.
        return live if given is None or (live and kind.kind == "Secret" and not given["data"]) else given

    async def list(self, kind: Kind, namespace: str | None, labels: str = "", **options: Any) -> Objects:
        found = await self.cluster.list(kind, namespace, labels, **options) if self.cluster else []
        if kind.kind != "Secret" or names.RELEASE_NAME in labels:
            return found
        # A Secret that is left out is then asked for by name, and so the given one counts.
        return [it for it in found if (kind.kind, namespace, it["metadata"]["name"]) not in self._given]

    async def request(
        self, method: str, path: str, *, query: Mapping[str, str] | None = None, **options: Any
    ) -> Object:
        if self.cluster is None or (method != "GET" and (query or {}).get("dryRun") != "All"):
            raise RuntimeError(f"a plan may not {method} {path}")
        return await self.cluster.request(method, path, query=query, **options)
