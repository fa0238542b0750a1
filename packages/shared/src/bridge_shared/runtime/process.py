"""A controller as a process: start, wait for the Lease, work, and stop cleanly on SIGTERM."""

import asyncio
import contextlib
import functools
import gc
import logging
import secrets
import signal
from typing import Any

import uvloop

from bridge_shared.api.names import API_VERSION, GROUP
from bridge_shared.kube.client import Kube
from bridge_shared.kube.credentials import CredentialsError
from bridge_shared.kube.errors import ApiError
from bridge_shared.kube.objects import Kind
from bridge_shared.runtime import health, logs, metrics
from bridge_shared.runtime.controller import Controller
from bridge_shared.runtime.scheduling import heap
from bridge_shared.runtime.scheduling.leader_term import LeaderTerm
from bridge_shared.runtime.scheduling.lease import Lease, lease_name
from bridge_shared.runtime.settings import Settings

log = logging.getLogger(__name__)

_START_RETRY_SECONDS = 2


def run_controller(controller: Controller[Any], settings: Settings) -> None:
    logs.configure(settings.log_level)
    gc.freeze()  # What was imported lives for ever, so the collector need not walk it again.
    heap.pace_collector(passes_at_once=1)
    try:
        uvloop.run(Process(controller, settings).run())  # Its TLS takes less CPU and memory than asyncio's.
    except CredentialsError as error:
        raise SystemExit(str(error)) from None
    except Exception:
        log.exception("the controller failed")
        raise SystemExit(1) from None


class Process:
    def __init__(self, controller: Controller[Any], settings: Settings) -> None:
        self._controller = controller
        self._settings = settings
        self._name = f"{settings.pod_name}_{secrets.token_hex(4)}"
        self._unready: str | None = "starting"
        self._term: LeaderTerm | None = None

    async def run(self) -> None:
        work = asyncio.create_task(self._serve())
        cancel_once = functools.cache(work.cancel)  # A second signal must not cut the hand-over short.
        for stop in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(stop, cancel_once)
        with contextlib.suppress(asyncio.CancelledError):
            await work
        log.info("stopped")

    async def _serve(self) -> None:
        probes = health.serving(
            *self._settings.health_address,
            live=lambda: self._term.problem() if self._term else None,
            ready=lambda: self._unready,
        )
        async with probes, Kube.connect(self._controller.name) as kube:
            await self._await_definition(kube)
            if self._settings.leader_election:
                await self._campaign(kube)
            else:
                await self._lead(kube)

    async def _await_definition(self, kube: Kube) -> None:
        while problem := await self._obstacle(kube):
            if problem != self._unready:
                log.error(problem)
            self._unready = problem
            await asyncio.sleep(_START_RETRY_SECONDS)
        self._unready = None

    async def _obstacle(self, kube: Kube) -> str | None:
        model, shard = self._controller.model, self._settings.watch_label_selector
        kind = Kind(API_VERSION, model.KIND)
        try:
            if kind not in (await kube.discover()).endpoints:
                return (
                    f"The CustomResourceDefinition {model.PLURAL}.{GROUP} is not installed. Waiting for it. "
                    "Install it with: kubectl bridge crds | kubectl apply --server-side -f -"
                )
            if shard:
                await kube.list(kind, self._settings.scopes[0], shard, metadata_only=True)
        except ApiError as error:
            if error.status == 400:
                raise SystemExit(f"bad setting WATCH_LABEL_SELECTOR: {error.message}") from None
            return f"Waiting for the API server: {error.message}"
        return None

    async def _campaign(self, kube: Kube) -> None:
        settings = self._settings
        name = lease_name(self._controller.name, settings.watch_label_selector)
        # With a client of its own, the Lease never queues behind the work, and is not fenced by itself.
        async with Kube.using(kube.credentials, self._controller.name) as own:
            namespace = settings.pod_namespace or kube.namespace
            lease = Lease(own, namespace, name, self._name, settings.lease_duration)
            kube.may_write = lease.is_held
            try:
                while True:
                    log.info("waiting for the Lease %s", name)
                    await lease.acquire()
                    async with asyncio.TaskGroup() as tasks:
                        leading = tasks.create_task(self._lead(kube))
                        await lease.keep()
                        leading.cancel()
                    log.warning("the Lease %s could not be renewed, so work has stopped", name)
            finally:
                await lease.release()

    async def _lead(self, kube: Kube) -> None:
        log.info("leading", extra={"holder": self._name})
        with contextlib.suppress(ApiError):
            await kube.discover()  # A standby's may be days old.
        self._term = LeaderTerm(self._controller, kube, self._settings, self._name)
        metrics.LEADER.set(1)
        try:
            await self._term.run()
        finally:
            metrics.LEADER.set(0)
            self._term = None
