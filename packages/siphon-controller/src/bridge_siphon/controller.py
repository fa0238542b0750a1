"""The Siphon controller: what it adds to a pass over any release."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace

from bridge_shared.addon import peers, revisions
from bridge_shared.addon.watches import addon_watches
from bridge_shared.api.reasons.siphon import ConditionType, Reason
from bridge_shared.api.siphon import Siphon, SiphonSpec
from bridge_shared.charts.registry import RegistryClient
from bridge_shared.charts.values import merge
from bridge_shared.errors import ReconcileError, TransientError
from bridge_shared.kube.objects import GITLAB_CORE, SIPHON
from bridge_shared.release.model.inputs import Wanted
from bridge_shared.release.model.plan import Plan
from bridge_shared.release.model.snapshot import Snapshot
from bridge_shared.release.observe import sources
from bridge_shared.release.reconcile import ReleaseController
from bridge_shared.runtime.controller import Key, Pass, Watch
from bridge_shared.runtime.report import Report
from bridge_siphon import rendering, slot, topology, values
from bridge_siphon.checks import pipeline
from bridge_siphon.settings import SiphonSettings
from bridge_siphon.tables.resolver import Resolver


class SiphonController(ReleaseController[Siphon]):
    name = "siphon-controller"
    model = Siphon
    finalizer = "siphon.apps.gitlab.com/finalizer"
    # Another Siphon may come to share the slot.
    watches = (*addon_watches(Siphon.KIND, GITLAB_CORE), Watch(SIPHON, status=False))
    chart = "siphon"
    procedure = rendering.PipelineProcedure()

    def __init__(self, settings: SiphonSettings) -> None:
        super().__init__(settings)
        self._registries = RegistryClient(settings.allow_http_registries, settings.siphon_tables_ca_file)
        self._tables = Resolver(self._registries, settings)
        self._checker = pipeline.PipelineChecker(settings)

    @asynccontextmanager
    async def running(self, wake_all: Callable[[], None]) -> AsyncIterator[None]:
        async with super().running(wake_all), self._registries:
            yield

    async def observe(self, run: Pass[Siphon], snapshot: Snapshot) -> Snapshot:
        spec: SiphonSpec = snapshot.resource.spec
        wanted = await self._wanted(run, snapshot, spec)
        needed = pipeline.references(spec) if spec.checks.enabled else []
        snapshot = replace(snapshot, wanted=wanted, reads_secrets=spec.checks.enabled)
        return await sources.follow(run, snapshot, needed)

    def status(self, snapshot: Snapshot, plan: Plan) -> Report:
        report = super().status(snapshot, plan)
        report.set(
            publication=topology.PUBLICATION, replication_slot=topology.SLOT, stream_name=topology.STREAM
        )
        report.set(**rendering.published(revisions.applied(snapshot), snapshot.owner.name))
        return report

    async def check_servers(self, run: Pass[Siphon], observed: Snapshot, snapshot: Snapshot) -> None:
        spec: SiphonSpec = snapshot.resource.spec
        await slot.report_risk(run, snapshot, spec.source)
        if spec.checks.enabled:
            await self._checker.check_pipeline(run, snapshot, spec)
        else:
            self._checker.switch_off(run)

    async def _wanted(
        self, run: Pass[Siphon], snapshot: Snapshot, spec: SiphonSpec
    ) -> Wanted | ReconcileError:
        gate, instance = peers.PeerGate(run, snapshot), spec.gitlab_ref.name
        try:
            gitlab = gate.admit("gitlab", peers.GitLab, instance, await peers.gitlab(run, instance))
            if not gitlab.click_house_enabled:
                message = f"GitLabCore {instance} does not use ClickHouse. Set its spec.clickhouse."
                raise gate.shut(TransientError(Reason.CLICKHOUSE_NOT_CONFIGURED, message))
            version = await sources.static_version(run, spec.version)
            layers = await sources.values_from(run, spec.chart.values_from)
            overridden = " ".join(values.overridden(merge(*layers.values, spec.chart.values), run.name))
            run.report.warning(ConditionType.VALUES_OVERRIDDEN, Reason.VALUES_OVERRIDDEN, overridden)
            image, tables = await self._tables.tables_for(run, snapshot, spec.tables, gitlab.version)
        except ReconcileError as error:
            return error
        finally:
            gate.report()
        monitored = rendering.POD_MONITOR in run.kube.discovery.endpoints
        inputs = rendering.Inputs(run.name, run.namespace, spec, layers, gitlab, image, tables, monitored)
        return inputs.wanted(version)

    async def finalize(self, run: Pass[Siphon]) -> bool:
        finished = await super().finalize(run)
        if run.resource.spec:
            await slot.warn_of_deletion(run, run.resource.spec.source)
        return finished

    def forget(self, key: Key) -> None:
        self._tables.forget(key)
        self._checker.forget(key)
