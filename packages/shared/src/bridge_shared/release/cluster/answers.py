"""Answering a planner's questions with reads, renders and dry runs. Nothing here changes the cluster."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, Generic

from bridge_shared.api.reasons.release import Reason
from bridge_shared.errors import FinalError, ReconcileError
from bridge_shared.kube.client import together
from bridge_shared.kube.errors import ApiError
from bridge_shared.kube.objects import EVENT, SECRET, VOLUME_CLAIM, Kind, Object, condition_of, dig, name_of
from bridge_shared.release.cluster import apply
from bridge_shared.release.cluster.reads import with_kinds
from bridge_shared.release.cluster.renders import Renders
from bridge_shared.release.model import questions as q
from bridge_shared.release.model.plan import AnySnapshot
from bridge_shared.release.objects import claims, drift, pods, readiness
from bridge_shared.release.objects.job_logs import texts_of
from bridge_shared.release.objects.manifests import identity, is_one_shot
from bridge_shared.release.objects.ownership import is_kept
from bridge_shared.release.objects.readiness import Trouble
from bridge_shared.release.record.model import Revision
from bridge_shared.release.tasks import refusals
from bridge_shared.release.tasks.apply import ours
from bridge_shared.runtime.controller import Pass
from bridge_shared.runtime.redaction import Masker

_LOG_LINES = 1000  # Enough to reach back past several backtraces.
_COMPARISONS = 5
# Most pods start at once, and are spared the search of Events.
_GRACE = timedelta(seconds=2)
_LONGEST_POLL = timedelta(seconds=10)
_LONGEST_QUOTE = 600


class Answers(Generic[AnySnapshot]):
    def __init__(self, run: Pass[Any], renders: Renders | None, snapshot: AnySnapshot) -> None:
        self._run = run
        self._kube = run.kube
        self._renders = renders
        self._snapshot = snapshot  # Some answers bring newer live objects with them.

    async def to(self, questions: Sequence[q.Question[Any]]) -> AnySnapshot:
        async def answer_or_error(question: q.Question[Any]) -> object:
            try:
                return await self._answer(question)
            except (ApiError, ReconcileError) as error:
                return error

        answers = dict(zip(questions, await together(map(answer_or_error, questions)), strict=True))
        return self._snapshot.after(answers={**self._snapshot.answers, **answers})

    async def _answer(self, question: q.Question[Any]) -> object:
        run = self._run
        match question:
            case q.Get(kind, name):
                return await self._kube.get(kind, run.namespace, name)
            case q.Read(kind, name, urgent):
                return await run.read(kind, name, urgent=urgent)
            case q.List(kind, labels):
                return await self._kube.list(kind, run.namespace, labels)
            case q.Diagnose(_, owner, found):
                return await _find_trouble(run, owner, found)
            case q.Log():
                return await self._log(question)
            case q.Render(wanted, chart_digest) if self._renders:
                return await self._renders.render(self._snapshot, wanted, chart_digest)
            case q.StillCurrent():
                return await self._now_unless_edited()
            case q.Compare(_, manifest):
                return await self._compare(manifest)
            case q.DryRun(inputs, revision) if self._renders:
                with self._renders.remembering_refusal(self._snapshot, inputs, revision.chart_digest):
                    await self.dry_run(revision)
            case _:
                raise TypeError(f"there is no answer to a {type(question).__name__}")
        return None

    async def _now_unless_edited(self) -> datetime | None:
        run, seen = self._run, self._run.resource.metadata
        kind = Kind(run.resource.api_version, run.resource.KIND)
        found = dig(
            await self._kube.get(kind, run.namespace, run.name, metadata_only=True), "metadata", default={}
        )
        latest = found.get("uid"), found.get("generation"), found.get("annotations", {})
        return datetime.now(UTC) if latest == (seen.uid, seen.generation, seen.annotations) else None

    async def _find_ours(self, manifest: Object) -> Object | None:
        live = self._snapshot.live.get(identity(manifest))
        live = live or await self._kube.get(Kind.of(manifest), self._run.namespace, name_of(manifest))
        return ours(self._snapshot, manifest, live)

    async def dry_run(self, revision: Revision) -> None:
        kinds = map(Kind.of, revision.objects + revision.hooks)
        self._snapshot = snapshot = await with_kinds(self._kube, self._snapshot, kinds)
        objects = revision.objects + [hook for hook in revision.hooks if not is_kept(hook)]
        # A Pod is refused until its ServiceAccount exists, which the same render may be about to create.
        manifests = [obj for obj in snapshot.manifests(objects) if obj["kind"] != "Pod"]

        # An object that is in place as it was rendered will not be written, so nothing can refuse it.
        in_place = {identity(it) for it in snapshot.split(revision.objects)[1] if not is_one_shot(it)}

        async def one(manifest: Object, live: Object | None) -> None:
            if live and identity(manifest) in in_place:
                return
            with refusals.explained(snapshot, Reason.APPLY_REFUSED, manifest):
                await apply.dry_run(self._kube, manifest, live)
            if live and live["kind"] == "StatefulSet":
                await self._dry_run_sizes(manifest, live)

        await together(map(one, manifests, await together(map(self._find_ours, manifests))))

    async def _dry_run_sizes(self, manifest: Object, live: Object) -> None:
        current = self._snapshot.record.current
        before = next(
            (it for it in (current.objects if current else ()) if identity(it) == identity(live)), None
        )
        if lowered := claims.lowered_templates(manifest, before, live):
            raise FinalError(Reason.CLAIM_NOT_SHRUNK, f"{' '.join(lowered)} Nothing was changed.")
        if not claims.grown_templates(manifest, live):
            return
        for growth in claims.growths(
            manifest, live, await self._kube.list(VOLUME_CLAIM, self._run.namespace)
        ):
            with refusals.explained_growth(self._snapshot, growth):
                await self._kube.patch(growth.claim, growth.patch, dry_run=True)

    async def _compare(self, manifest: Object) -> q.Comparison:
        key = identity(manifest)
        for tries_left in reversed(range(_COMPARISONS)):
            if (live := await self._find_ours(manifest)) is None:
                break
            self._snapshot = self._snapshot.after(live={**self._snapshot.live, key: live})
            ignored = drift.ignored_paths(self._snapshot.policy.drift_detection, manifest, live)
            conceded = drift.conceding(manifest, live, ignored)
            if (after := await apply.dry_run(self._kube, conceded, live)) is None:
                return q.Comparison(conceded, ["/spec"])
            if not tries_left or after["metadata"]["resourceVersion"] == live["metadata"]["resourceVersion"]:
                return q.Comparison(conceded, list(drift.differences(live, after)))
            # Someone wrote in between, and that would show as a difference. So read it again.
            others = {other: obj for other, obj in self._snapshot.live.items() if other != key}
            self._snapshot = self._snapshot.after(live=others)
        return q.Comparison(manifest, None)

    async def _log(self, asked: q.Log) -> str | None:
        kube, namespace, revision = self._kube, self._run.namespace, self._snapshot.record.newest
        if not (self._snapshot.reads_secrets and revision):
            return None
        used = (it for obj in revision.objects + revision.hooks for it in pods.used_by(obj))
        names = {name for kind, name in used if kind == "Secret"}
        try:
            pod, container = asked.pod, asked.container
            log = await kube.log(namespace, pod, container, lines=_LOG_LINES, previous=asked.previous)
            secrets = await together(kube.get(SECRET, namespace, name) for name in names)
        except ApiError:
            return None
        return Masker({*texts_of(filter(None, secrets)), *self._snapshot.hidden}).text(log).strip()


async def _find_trouble(run: Pass[Any], owner: Object, pods: list[Object]) -> Trouble | None:
    """Neither Events nor a workload's pods are watched, so this also asks for the next look."""
    newest = max(map(readiness.created_at, [owner, *pods]))
    run.again_in(min(max(run.now - newest, _GRACE), _LONGEST_POLL))
    if found := readiness.trouble(pods):
        return found
    if (failure := condition_of(owner, "ReplicaFailure")).get("reason") == "FailedCreate":
        return _refusal(failure.get("message", ""))
    if run.now - newest < _GRACE:
        return None
    alive = list(filter(readiness.is_alive, pods))
    if _lacks_pods(owner, alive) and (said := refusal_among(await _warnings(run, owner), pods)):
        return _refusal(said)
    pending = next((pod for pod in alive if not readiness.running_containers(pod)), None)
    if pending and (warnings := await _warnings(run, pending)):
        cause = f"{warnings[-1].get('reason')}: {warnings[-1].get('message', '')[:_LONGEST_QUOTE]}"
        return Trouble(f"pod {name_of(pending)} does not start ({cause})")
    return None


def refusal_among(warnings: Sequence[Object], pods: Sequence[Object]) -> str | None:
    """The last refusal to create a pod, unless a pod has been created since."""
    since = max((pod["metadata"]["creationTimestamp"] for pod in pods), default="")
    refusals = [it for it in warnings if it.get("reason") == "FailedCreate" and _last_seen(it) >= since]
    return refusals[-1].get("message") if refusals else None


def _lacks_pods(owner: Object, alive: Sequence[Object]) -> bool:
    if owner["kind"] == "Job":
        return not alive
    return owner["kind"] in ("StatefulSet", "DaemonSet") and len(alive) < readiness.counts(owner).desired


def _refusal(said: str) -> Trouble:
    quoted = said.removeprefix("(combined from similar events): ").removeprefix("Error creating: ")
    return Trouble(f"the API server refuses its pods ({quoted[:_LONGEST_QUOTE]})", refused=True)


def _last_seen(event: Object) -> str:
    seen = event.get("lastTimestamp") or dig(event, "series", "lastObservedTime")
    return str(seen or event["metadata"]["creationTimestamp"])


async def _warnings(run: Pass[Any], obj: Object) -> list[Object]:
    """Oldest first. Events only explain a wait, so one that cannot be read fails nothing."""
    fields = f"involvedObject.uid={obj['metadata']['uid']},type=Warning"
    with suppress(ApiError):
        return sorted(await run.kube.list(EVENT, run.namespace, fields=fields), key=_last_seen)
    return []
