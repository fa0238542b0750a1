"""Released functions that took a `Release` or a `Situation`. Each runs the one that has taken its place."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any

from bridge_core import values
from bridge_core.model import inputs, progress
from bridge_core.model.inputs import Inputs
from bridge_core.model.snapshot import GitLabSnapshot, VersionChoice
from bridge_core.observe.gitlab import observe_gitlab, observe_link
from bridge_core.plan import loss_guard, planner, steps, version_choice
from bridge_core.plan.procedure import PROCEDURE
from bridge_core.status.conditions import add_gitlab_status
from bridge_shared._released import actions
from bridge_shared._released.engine import Procedure, Release, Result, once, partial_snapshot, settle
from bridge_shared.api.gitlabcore import GitLabCoreSpec, UpgradeSpec, UpgradeStep
from bridge_shared.charts.chart import Catalog
from bridge_shared.errors import ReconcileError
from bridge_shared.gitlab_record import GitLabRecord, Rejection
from bridge_shared.kube.objects import Object
from bridge_shared.release.cluster.renders import Renders
from bridge_shared.release.model.inputs import Reference, Wanted
from bridge_shared.release.model.plan import Wait, noting
from bridge_shared.release.model.steps import Step
from bridge_shared.release.objects.ownership import Owner
from bridge_shared.release.record.model import Change
from bridge_shared.runtime.controller import Pass

Course = VersionChoice
Sighting = inputs.OrbitLinkState


@dataclass(frozen=True, kw_only=True)
class Situation:
    record: GitLabRecord
    installed: bool
    static: bool
    selected: str | None
    released: Mapping[str, str | None]
    now: datetime
    record_name: str = ""
    spec_state: str = ""
    listed: bool = True
    held: bool = False
    blocked: bool = False
    pins: Sequence[str] = ()
    final_minors: Sequence[str] = ()

    def snapshot(self) -> Any:
        return partial_snapshot(
            **vars(self),
            is_installed=self.installed,
            is_static=self.static,
            is_held=self.held,
            is_pinned=bool(self.pins) and not self.static,
            catalog=Catalog(self.released, complete=self.listed),
            spec=partial_snapshot(upgrade=UpgradeSpec(final_minors=list(self.final_minors))),
            owner=Owner("GitLabCore", "NAMESPACE", "NAME", ""),  # Only the commands in messages name it.
            live={},
            upgrade_now="",
            predecessor=None,
            is_down=False,
            stop_asked=False,
            is_stopped=False,
            foreign_job_at_work=None,
            backup_asked=False,
            retry_asked=False,
            assumes_open_gates=False,
        )


@dataclass(frozen=True)
class Observation:
    catalog: Catalog
    situation: Situation
    unresolved: ReconcileError | None
    inputs: Inputs | ReconcileError
    orbit: Sighting | None
    missing: ReconcileError | None
    own_values: dict[str, Any] = field(default_factory=dict)

    def snapshot(self, release: Release, course: Course) -> GitLabSnapshot:
        it, known = self.situation, {name: it for name, it in vars(self).items() if name != "situation"}
        known |= {
            "selected": it.selected,
            "pins": it.pins,
            "spec_state": it.spec_state,
            "blocked": it.blocked,
        }
        return _snapshot(release, choice=course, **known)


def _snapshot(release: Release, **known: Any) -> GitLabSnapshot:
    unknown: dict[str, Any] = {
        "spec": release.run.resource.spec,
        "catalog": Catalog({}),
        "selected": None,
        "inputs": None,
    }
    return GitLabSnapshot(**release.snapshot().release_fields() | unknown | known)


def steer(it: Situation) -> Course:
    return version_choice.choose_version(it.snapshot())


def checked(it: Situation, path: list[str]) -> str:
    return version_choice.preflight_digest(it.snapshot(), path)


def standing_rejection(it: Situation, path: list[str]) -> Rejection | None:
    return version_choice.standing_rejection(it.snapshot(), path)


async def observe(
    run: Pass[Any], spec: GitLabCoreSpec, release: Release, catalog: Catalog, account: str
) -> Observation:
    release.absorb(it := await observe_gitlab(run, release.snapshot(), catalog, account))
    situation = Situation(
        **{
            name: getattr(it, name) for name in ("record", "selected", "now", "spec_state", "blocked", "pins")
        },
        installed=it.is_installed,
        static=it.is_static,
        released=catalog.versions,
        record_name=it.record_name,
        listed=catalog.complete,
        held=it.is_held,
        final_minors=spec.upgrade.final_minors,
    )
    return Observation(catalog, situation, it.unresolved, it.inputs, it.orbit, it.missing, it.own_values)


def applied_link(release: Release) -> inputs.Link | None:
    return inputs.applied_link(release.record)


async def observe_orbit(release: Release, spec: GitLabCoreSpec) -> Sighting | None:
    found = await observe_link(release.run, spec, release.record)
    if jwt := found and found.link and found.link.jwt:
        await actions.follow(release, [Reference("spec.orbitRef", "Secret", jwt.name, (jwt.key,))])
    return found


async def check(release: Release, supplied: Sequence[str]) -> None:
    inputs = Inputs(name="", namespace="", spec={}, service_account="", supplied=list(supplied))

    def work(snapshot: GitLabSnapshot) -> Any:
        if (plan := noting(snapshot, loss_guard.with_secrets_seen(snapshot))) is None:
            loss_guard.check(snapshot)
        return plan

    await settle(release, work, start=_snapshot(release, inputs=inputs))


def step_of(act: Change | None) -> UpgradeStep:
    return progress.step_of(act)


def reason(act: Change | None, wait: Wait | None) -> str:
    return progress.reason(act, wait)


def all_at_once(record: GitLabRecord, act: Change, objects: Sequence[Object]) -> list[Step]:
    return steps.all_at_once(record, act, objects)


def hop(
    record: GitLabRecord,
    act: Change,
    objects: Sequence[Object],
    *,
    skip_batched: bool,
    own_values: Any = None,
) -> list[Step]:
    spec, own = (
        partial_snapshot(upgrade=partial_snapshot(skip_batched_migration_check=skip_batched)),
        own_values or {},
    )
    return steps.hop(
        partial_snapshot(
            record=record, spec=spec, own_values=own, pins=values.pins(own), assumes_open_gates=True
        ),
        act,
        objects,
    )


class GitLabProcedure(Procedure):
    successor = PROCEDURE

    def __init__(
        self, *, skip_batched: bool, obstacle: ReconcileError | None, supplied: Sequence[str]
    ) -> None:
        self._skip_batched, self._obstacle, self._supplied = skip_batched, obstacle, supplied
        self.own_values: dict[str, Any] = {}

    async def check(self, release: Release) -> None:
        await check(release, self._supplied)
        if self._obstacle:
            raise self._obstacle

    def change(self, record: GitLabRecord, act: Change, objects: Sequence[Object]) -> list[Step]:
        is_hop = progress.hop_of(record.but(change=act))
        walk = (
            partial(hop, skip_batched=self._skip_batched, own_values=self.own_values)
            if is_hop
            else all_at_once
        )
        return walk(record, act, objects)

    def snapshot_of(self, release: Release, **more: Any) -> GitLabSnapshot:
        return _snapshot(release, **more)


def procedure_for(spec: GitLabCoreSpec, seen: Observation, course: Course) -> GitLabProcedure:
    procedure = GitLabProcedure(
        skip_batched=bool(spec.upgrade.skip_batched_migration_check),
        obstacle=course.halt or seen.missing,
        supplied=seen.inputs.supplied if isinstance(seen.inputs, Inputs) else (),
    )
    procedure.own_values = seen.own_values
    return procedure


async def commit(
    release: Release, seen: Observation, course: Course, procedure: Procedure, renders: Renders
) -> Course:
    start = seen.snapshot(release, course)
    # The rest of a released program would prune the Job of that check.
    upgrade = start.spec.upgrade.model_copy(update={"skip_server_version_check": True})
    start = start.after(spec=start.spec.model_copy(update={"upgrade": upgrade}))
    (plan,) = await settle(release, lambda it: [planner.plan_version(it, course)], renders, start)
    await once(release, plan, seen.snapshot(release, course))
    chosen: Course = plan.choice
    return chosen


def wanted(release: Release, seen: Observation, course: Course) -> Wanted | ReconcileError:
    return planner.wanted_for(seen.snapshot(release, course))


async def follow_up(release: Release, before: GitLabRecord, result: Result) -> None:
    idle = replace(result.as_plan(), objects=())
    await settle(release, lambda it: planner.follow_up(it, before, idle), start=_snapshot(release))


def report(release: Release, spec: GitLabCoreSpec, seen: Observation, course: Course, result: Result) -> None:
    add_gitlab_status(release.run.report, seen.snapshot(release, course), result.as_plan())
