"""A pass over a chart-backed resource: observe, plan, execute, report."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, ClassVar

from bridge_shared.api.reasons import addons
from bridge_shared.api.reasons.release import Reason
from bridge_shared.api.release import ReleaseSpec
from bridge_shared.charts.settings import BundledChartSettings
from bridge_shared.charts.store import ChartStore
from bridge_shared.errors import FinalError
from bridge_shared.kube.errors import ApiError
from bridge_shared.release.cluster.executor import Executor
from bridge_shared.release.cluster.renders import Renders
from bridge_shared.release.model.plan import Plan
from bridge_shared.release.model.snapshot import Snapshot
from bridge_shared.release.observe import release, watches
from bridge_shared.release.plan.planner import plan_release
from bridge_shared.release.plan.procedure import Procedure
from bridge_shared.release.plan.uninstall import is_orphaned, plan_uninstall
from bridge_shared.release.record.model import Record
from bridge_shared.release.status import release_status
from bridge_shared.runtime.controller import Controller, Pass, R
from bridge_shared.runtime.redaction import redact_credentials
from bridge_shared.runtime.report import Report

_UNINSTALL_ATTEMPTS = 8  # With the backoff between them, they take about a minute.


class ReleaseController(Controller[R]):
    """A kind gives its own `observe`, and may extend `plan` and `status`, which must stay pure."""

    chart: ClassVar[str]
    procedure: ClassVar[Procedure] = Procedure()
    record_model: ClassVar[type[Record]] = Record
    keeps_record: ClassVar[bool] = False  # Whether the record outlives the resource.
    spec_missing: ClassVar[str] = (
        "The resource has no spec, so there is nothing to install. Add a spec to it."
    )
    renders: Renders

    def __init__(self, charts: BundledChartSettings) -> None:
        self._charts = charts

    async def reconcile(self, run: Pass[R]) -> None:
        observed = await self.observe(run, await self.read_release(run))
        snapshot, plan = await Executor(run, self.renders).carry_out(self.plan, observed)
        run.report.add(self.status(snapshot, plan))
        watches.schedule_next_pass(run, snapshot, plan, self.watches)
        await self.check_servers(run, observed, snapshot)

    async def read_release(self, run: Pass[Any]) -> Snapshot:
        if run.resource.spec is None:
            raise FinalError(addons.Reason.SPEC_MISSING, self.spec_missing)
        return await release.read_release(run, run.resource.spec.release, self.record_model)

    async def observe(self, run: Pass[R], snapshot: Snapshot) -> Snapshot:
        """Add what this kind needs to the snapshot: its inputs, its peers and what it asks for."""
        return snapshot

    def plan(self, snapshot: Any) -> Plan:
        return plan_release(snapshot, self.procedure)

    def status(self, snapshot: Any, plan: Plan) -> Report:
        return release_status(snapshot, plan, self.procedure)

    async def check_servers(self, run: Pass[R], observed: Snapshot, snapshot: Snapshot) -> None:
        """Report on what lies outside the cluster. It comes last, so that it holds up no change or repair."""

    async def finalize(self, run: Pass[R]) -> bool:
        await uninstall(run, keep_record=self.keeps_record)
        return True

    @asynccontextmanager
    async def running(self, wake_all: Callable[[], None]) -> AsyncIterator[None]:
        async with ChartStore(self.chart, self._charts) as store:
            self.renders = Renders(store)
            polling = asyncio.create_task(store.poll(wake_all))
            try:
                yield
            finally:
                polling.cancel()


async def uninstall(run: Pass[Any], *, keep_record: bool) -> None:
    """Raises while it is worth trying again. The last attempt only warns, so deletion never hangs."""
    if len(run.name) > release.LONGEST_NAME:
        return
    try:
        try:
            snapshot = await release.read_release(run, ReleaseSpec(), Record)
        except FinalError:  # A record that cannot be read is left alone. The status names the kinds too.
            empty = release.first_snapshot(run, ReleaseSpec(), Record(), None)
            snapshot = await release.with_recorded_kinds(run, empty)
        # It is decided once, because our own deletions would look like the traces of orphaning.
        planner = partial(plan_uninstall, orphaned=is_orphaned(snapshot), keep_record=keep_record)
        await Executor(run).carry_out(planner, snapshot.after(saved=snapshot.record))  # So it is not written.
    except ApiError as error:
        # The deletion's age says nothing of how often this has failed.
        if not run.failures.has_lasted(_UNINSTALL_ATTEMPTS - 1, run.settings.api_error_grace):
            raise
        message = f"Some objects may be left behind: {redact_credentials(error.message)}"
        run.report.event(Reason.PRUNE_FAILED, message, warning=True)
