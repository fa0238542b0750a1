"""What a simulation has written, as the plan that users read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bridge_console.plan import diffs
from bridge_console.plan.result import ChartUsed, Does, Plan, PlannedWrite, Refusal, Stage, Task
from bridge_console.plan.simulation import Simulation
from bridge_core import values
from bridge_core.gates import rules, schedule
from bridge_core.model.changes import reject
from bridge_core.model.inputs import Inputs
from bridge_core.model.snapshot import GitLabSnapshot
from bridge_core.objects import schema_checks
from bridge_core.plan.procedure import PROCEDURE
from bridge_core.plan.version_choice import choose_version
from bridge_core.values import bundled
from bridge_shared.api import names
from bridge_shared.api.fields.upgrade_rules import NextUpgrade
from bridge_shared.api.reasons.release import Operation
from bridge_shared.kube.objects import Kind, Object, dig, name_of
from bridge_shared.release.model.inputs import Wanted
from bridge_shared.release.model.plan import Apply, Create
from bridge_shared.release.model.snapshot import Snapshot
from bridge_shared.release.objects import pods
from bridge_shared.release.objects.manifests import identity, is_one_shot, is_workload
from bridge_shared.release.plan.advance import wanted_now
from bridge_shared.release.record import rotations
from bridge_shared.release.record.model import Record, Revision
from bridge_shared.release.status import is_available, unmatched_patches
from bridge_shared.runtime.redaction import Masker


async def summarize(plan: Plan, simulation: Simulation, release: Snapshot, past: Snapshot | None) -> Snapshot:
    """Fills the plan, and returns the release as it ends. `past` is the resource as the cluster has it."""
    run, first = simulation.run, await simulation.observe(release)
    before = with_rotations(wanted_now(first, simulation.controller.procedure), release.record)
    last, verdict = await simulation.to_the_end(first)
    wanted, known = last.wanted if isinstance(last.wanted, Wanted) else None, _wanted_as_applied(past)
    hidden = {*run.report.hidden, *(secret for it in (wanted, known) if it for secret in it.secrets)}
    masker = Masker(hidden)
    # What is applied may have come from a Secret whose content the cluster no longer has.
    is_known = known and first.latest and known.inputs == first.latest.inputs
    explained = first.latest is None or (is_known and not first.record.change)
    hide_old = bool(hidden or run.is_suspended) and not explained

    plan.running = first.record.version
    refusals = (Refusal(str(it.reason), masker.known(it.message)) for it in simulation.refusals)
    plan.refusals += dict.fromkeys(refusals)
    plan.notes += dict.fromkeys(simulation.notes)
    plan.writes = [PlannedWrite(it.verb, it.obj["kind"], name_of(it.obj)) for _, it in simulation.writes]
    if isinstance(first, GitLabSnapshot):
        if first.record.is_restoring:
            plan.notes.append("A restore is unfinished. Edits and upgrades wait until it has succeeded.")
        plan.nextUpgrade = _next_upgrade(simulation, first, release)
        plan.notes += rules.problems(first if simulation.has_cluster else replace(first, predecessor=None))
    if last.latest and (simulation.changes or (wanted and not verdict.error) or before != verdict.objects):
        revisions = [it.target for it in simulation.changes.values()] or [last.latest]
        plan.rendered = True
        plan.stages = _stages(simulation, before, last.latest.version)
        after = with_rotations(verdict.objects, last.record)
        plan.changes = diffs.changes(before, after, masker, hide_old=hide_old)
        chart = simulation.controller.chart
        plan.charts = list(dict.fromkeys(ChartUsed(chart, it.version, it.chart_digest) for it in revisions))
        plan.images = sorted(map(masker.known, _images(revisions, [it.obj for _, it in simulation.writes])))
        plan.notes += _notes(plan, simulation, first, last, hide_old)
        plan.notes += _render_notes(last, last.latest)
        plan.notes += dict.fromkeys(filter(None, map(unmatched_patches, revisions)))
    return last


def _next_upgrade(simulation: Simulation, first: GitLabSnapshot, release: Snapshot) -> NextUpgrade | None:
    """The simulation has gone through the gates, and taken every workload to be up. This does neither."""
    current = first.record.current
    is_down = current is not None and not is_available(release, current.objects, PROCEDURE)
    real = replace(first, assumes_open_gates=False, is_down=is_down, record=reject(first.record, None))
    waiting, change = choose_version(real).waiting, next(iter(simulation.changes.values()), None)
    moves_pin = (
        change and change.operation == Operation.UPGRADE and change.target.version == real.record.version
    )
    if change and moves_pin and schedule.is_harmless(real):
        waiting = schedule.edit_waiting(real, change.target)
    path = [it.target.version for it in simulation.changes.values() if it.operation == Operation.UPGRADE]
    if waiting is None and path and not moves_pin and schedule.is_harmless(real):
        # The controller tells of a missing backup only once the preflight has passed.
        found = schedule.waiting(real, path)
        waiting = found if found and found.lacks_only_a_backup(real.now) else None
    return waiting.as_status() if waiting else None


def with_rotations(objects: Sequence[Object], record: Record) -> list[Object]:
    return [rotations.stamped(obj, record) for obj in objects]


def _wanted_as_applied(snapshot: Snapshot | None) -> Wanted | None:
    if isinstance(snapshot, GitLabSnapshot) and isinstance(snapshot.inputs, Inputs) and snapshot.latest:
        return snapshot.inputs.wanted(snapshot.latest.version, snapshot.discovery)
    return snapshot.wanted if snapshot and isinstance(snapshot.wanted, Wanted) else None


def _stages(simulation: Simulation, before: Sequence[Object], version: str) -> list[Stage]:
    stages = {
        number: Stage(str(it.operation), it.target.version, it.target.gitlab_version, [])
        for number, it in simulation.changes.items()
    }
    rotation = Stage("Restart", version, None, [])
    templates = {identity(obj): pods.template_of(obj) for obj in before}
    for place, (change, write) in enumerate(simulation.writes):
        obj, does = write.obj, None
        if isinstance(write, Create) or (isinstance(write, Apply) and is_one_shot(obj)):
            does = Does.RUN if is_one_shot(obj) else Does.CREATE
        elif isinstance(write, Apply) and is_workload(obj):
            does = Does.RESTART if templates.get(identity(obj)) not in (None, pods.template_of(obj)) else None
            templates[identity(obj)] = pods.template_of(obj)
        if does:
            step = change.step.partition("/")[0] if change and change.step else "Rollout"
            stage = stages[change.number] if change else rotation
            if change is None and does == Does.RUN:  # It belongs to the hop that follows it.
                later = (it for it, _ in simulation.writes[place:] if it)
                step, stage = "Preflight", next((stages[it.number] for it in later), rotation)
            stage.tasks.append(Task(step, does, obj["kind"], name_of(obj)))
    return [*stages.values(), *([rotation] if rotation.tasks else [])]


def _images(revisions: Sequence[Revision], written: Sequence[Object]) -> set[str]:
    made = [obj for obj in written if obj["kind"] == "Job" and "managedFields" not in obj["metadata"]]
    objects = [*made, *(obj for it in revisions for obj in (*it.objects, *it.hooks))]
    images = {it.get("image") for obj in objects for it in pods.containers_of(obj)}
    images |= {dig(it, "image", "reference") for obj in objects for it in pods.volume_sources(obj)}
    images |= {it.facts.get("tablesImage") for it in revisions}
    return {image for image in images if isinstance(image, str)}


def _notes(
    plan: Plan, simulation: Simulation, first: Snapshot, last: Snapshot, hide_old: bool
) -> Iterator[str]:
    if simulation.run.is_suspended:
        yield "It is suspended, so none of this happens until you resume it."
    held = names.is_on(names.HOLD_UPGRADES, simulation.run.resource.metadata.annotations)
    if held and any(stage.action == Operation.UPGRADE for stage in plan.stages):
        yield "Upgrades are held, so no new hop starts until you release it."
    if isinstance(first, GitLabSnapshot) and first.record.upgrade:
        yield "An upgrade is under way. It keeps the spec it began with, and edits follow it."
    if first.record.change and first.record.change.failure:
        yield "The change in progress has failed. This plan assumes that you have fixed the cause."
    if last.record.remedy:
        yield f"This spec has failed before, and was undone. To try it again, run: {last.retry_command}"
    if hide_old and plan.changes:
        yield "Old values are masked: they may have come from a Secret that has since changed."


def _render_notes(snapshot: Snapshot, revision: Revision) -> Iterator[str]:
    yield from revision.facts.get("unsupportedFields", [])
    if isinstance(snapshot, GitLabSnapshot):
        yield from values.overridden(snapshot.own_values, snapshot.spec.unmanaged_parts)
        yield from values.pinning(snapshot.own_values)
        yield from filter(None, [bundled.told(revision.unmanaged)])
    yield from schema_checks.told(revision)
    if revision.left_out:
        yield f"Bridge never applies these: {'; '.join(revision.left_out)}."
    served = snapshot.discovery.endpoints
    if unknown := sorted({str(Kind.of(obj)) for obj in revision.objects if Kind.of(obj) not in served}):
        yield f"The cluster must also serve: {', '.join(unknown)}."
