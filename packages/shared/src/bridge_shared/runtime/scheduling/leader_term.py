"""A leader's term: watches feed the queue, and each key that comes out gets a pass."""

import asyncio
import logging
import random
import time
from functools import partial
from typing import Any

from bridge_shared.api.names import API_VERSION
from bridge_shared.api.reasons.runtime import Reason
from bridge_shared.kube.client import Kube
from bridge_shared.kube.errors import ApiError, ConflictError, NotLeaderError, NotServedError
from bridge_shared.kube.objects import Kind
from bridge_shared.runtime import logs, metrics
from bridge_shared.runtime.controller import Controller, Key, PostponedError, Watch
from bridge_shared.runtime.passes import PassResult, run_pass
from bridge_shared.runtime.scheduling import heap, watches
from bridge_shared.runtime.scheduling.polls import Poller
from bridge_shared.runtime.scheduling.queue import WorkQueue
from bridge_shared.runtime.settings import Settings
from bridge_shared.runtime.streak import Streak

log = logging.getLogger(__name__)

# Passes share one core, so more at once would only slow a repair down. Each holds a whole release in memory.
_AT_ONCE = 2
_URGENT_AT_ONCE = 4
# A term's first passes seldom find work, and mostly wait for the API server.
_FIRST_AT_ONCE = 16
_HELD_UP_SECONDS = 3
# A new Job and its pod change several times at once, and Kubernetes updates the Job only a second later.
_JOB_START_SECONDS = 1
_CHECK_SECONDS = 60
_FIRST_LISTS_SECONDS = 5


class LeaderTerm:
    def __init__(self, controller: Controller[Any], kube: Kube, settings: Settings, process: str) -> None:
        self._controller = controller
        self._kube = kube
        self._settings = settings
        self._process = process
        kind = Kind(API_VERSION, controller.model.KIND)
        self._own = Watch(kind, settings.watch_label_selector, status=False, listed=True)
        self._watchers = [
            watches.Watcher(kube, group, settings.namespaces, self._notice, self._wake_all)
            for group in watches.grouped([self._own, *controller.watches])
        ]
        self._passes: dict[Key, asyncio.Task[None]] = {}
        self._queue = WorkQueue[Key]()
        self._poller = Poller(kube, self._queue.add, whole_cluster=not settings.namespaces)
        self._generations: dict[Key, int] = {}  # The resources of this shard, as their last pass saw them.
        self._requests: dict[Key, int] = {}  # A hash of the spec and annotations that their last pass saw.
        self._failures: dict[Key, Streak] = {}
        self._unchecked: set[Key] = set()  # The resources that a list has found, until their first pass.

    def problem(self) -> str | None:
        """Why a restart would help, if it would."""
        limit = self._settings.liveness_timeout.total_seconds()
        if any(watcher.health.dead_for() > limit for watcher in self._watchers):
            return "a watch keeps failing; the log says why"
        # A pass that is merely slow, as on a chart pull, has been ended by then.
        if self._queue.longest_work() > self._settings.reconcile_timeout.total_seconds() + limit:
            return "a pass is stuck"
        return None

    async def run(self) -> None:
        metrics.QUEUE_DEPTH.set_function(lambda: len(self._queue))
        for result in PassResult:
            metrics.RECONCILES.labels(self._own.kind.kind, result)  # From 0, so that the first one is a rise.
        try:
            async with self._controller.running(self._wake_all), asyncio.TaskGroup() as tasks:
                for watcher in self._watchers:
                    tasks.create_task(watcher.run())
                tasks.create_task(self._check_watches())
                tasks.create_task(heap.keep_trimmed())
                await self._first_lists()
                tasks.create_task(self._dispatch(tasks, urgent=True))
                await self._dispatch(tasks, urgent=False)
        finally:
            metrics.QUEUE_DEPTH.set_function(lambda: 0)
            self._queue.close()
            self._poller.close()
            for key in list(self._generations):
                self._forget(key)

    def _notice(self, change: watches.Change) -> None:
        if change.watch is self._own:
            key = Key(change.namespace, change.name)
            if change.listed and key not in self._generations:
                self._unchecked.add(key)
            if change.gone and key in self._passes:
                self._passes[key].cancel()  # Another shard may have taken it up.
            self._generations.setdefault(key, 0)
            self._queue.add(key)
        elif change.watch.name_label is None:
            self._wake_all(change.namespace)
        else:
            key = Key(change.namespace, change.labels.get(change.watch.name_label, ""))
            if key in self._generations:
                self._queue.nudge(key, urgent=change.foreign)

    def _wake_all(self, namespace: str | None = None) -> None:
        for key in self._generations:
            if namespace in (None, key.namespace):
                self._queue.add(key)

    async def _first_lists(self) -> None:
        """Let the first lists arrive, so that a start costs a pass for each resource, not for each kind."""
        deadline = time.monotonic() + _FIRST_LISTS_SECONDS
        while time.monotonic() < deadline:
            await asyncio.sleep(0.02)
            if all(watcher.health.all_open() for watcher in self._watchers):
                return

    async def _dispatch(self, tasks: asyncio.TaskGroup, *, urgent: bool) -> None:
        """Run a few passes at once. Those that are held up, as by a chart pull, stop counting.

        Repairs have a lane of their own, so that they do not queue behind the upgrades of a whole fleet.
        """
        running: set[asyncio.Task[None]] = set()
        held_up: set[asyncio.Task[None]] = set()
        widening = 1
        while True:
            while len(running - held_up) >= widening * self._at_once(urgent):
                ended, running = await asyncio.wait(
                    running, timeout=_HELD_UP_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                # While any pass ends, the others are only queueing, as for Helm. More would not help.
                held_up, widening = (held_up - ended, 1) if ended else (set(running), 2 * widening)
            key = await self._queue.take(urgent=urgent)
            self._unchecked.discard(key)
            heap.pace_collector(passes_at_once=self._at_once(urgent=False))
            self._passes[key] = task = tasks.create_task(self._work(key, urgent))
            task.add_done_callback(partial(self._done, key))
            running.add(task)

    def _at_once(self, urgent: bool) -> int:
        if urgent:
            return _URGENT_AT_ONCE
        return _FIRST_AT_ONCE if self._unchecked else _AT_ONCE

    def _done(self, key: Key, _: object) -> None:
        del self._passes[key]
        self._queue.done(key)

    async def _work(self, key: Key, urgent: bool) -> None:
        logs.current_resource.set(f"{self._own.kind.kind}/{key}")
        started = time.monotonic()
        result = await self._attempt(key, urgent)
        await self._poller.check_now(self._own.kind, key)
        metrics.RECONCILE_SECONDS.labels(self._own.kind.kind).observe(time.monotonic() - started)
        metrics.RECONCILES.labels(self._own.kind.kind, result).inc()
        if result is PassResult.RETRY:
            self._queue.back_off(key)
        else:
            self._queue.reset_backoff(key)

    async def _attempt(self, key: Key, urgent: bool) -> PassResult:
        try:
            return await self._reconcile(key, urgent)
        except (ConflictError, NotLeaderError, PostponedError) as error:
            log.debug("the pass starts over: %r", error)
        except ApiError as error:
            metrics.RECONCILE_ERRORS.labels(self._own.kind.kind, Reason.API_ERROR).inc()
            log.warning(error.message)
        except Exception:
            metrics.RECONCILE_ERRORS.labels(self._own.kind.kind, Reason.INTERNAL_ERROR).inc()
            log.exception("the pass failed")
        return PassResult.RETRY

    async def _reconcile(self, key: Key, urgent: bool) -> PassResult:
        # Asking with the selector lets the server say whether the resource is still in this shard.
        try:
            named = f"metadata.name={key.name}"
            found = await self._kube.list(self._own.kind, key.namespace, self._own.labels, fields=named)
        except NotServedError:
            found = []
        if not found:
            self._forget(key)
            return PassResult.DONE
        metadata = found[0]["metadata"]
        self._generations[key] = metadata["generation"]
        request = hash((metadata["uid"], metadata["generation"], *metadata.get("annotations", {}).items()))
        failures = self._failures.setdefault(key, Streak())
        run, result = await run_pass(
            self._controller,
            self._kube,
            self._settings,
            self._process,
            found[0],
            failures,
            partial(self._queue.add, key),
            unchanged=self._poller.unchanged(key) if self._requests.get(key) == request else (),
            is_urgent=urgent,
        )
        self._requests[key] = request
        self._poller.replace(key, run.polls)
        if run.has_started_job:
            self._queue.keep_quiet(key, _JOB_START_SECONDS)
        self._queue.add_after(key, self._settings.resync_interval.total_seconds() * random.uniform(0.8, 1))
        if run.next_pass is not None:
            self._queue.add_after(key, run.next_pass.total_seconds())
        return result

    def _forget(self, key: Key) -> None:
        self._generations.pop(key, None)
        self._requests.pop(key, None)
        self._failures.pop(key, None)
        self._poller.replace(key, ())
        self._controller.forget(key)
        metrics.forget(self._own.kind.kind, key)

    async def _check_watches(self) -> None:
        """Follow the cluster's APIs, and catch by a list of our own a watch that has gone silent."""
        unseen: set[tuple[Key, int]] = set()
        capabilities = self._kube.discovery.capabilities
        while True:
            await asyncio.sleep(min(_CHECK_SECONDS, self._settings.liveness_timeout.total_seconds() / 5))
            try:
                before, capabilities = capabilities, (await self._kube.discover()).capabilities
                if capabilities != before:
                    self._wake_all()
                missed, unseen = unseen, await self._list_generations() ^ set(self._generations.items())
            except ApiError as error:
                log.warning("could not check the watches: %s", error.message)
                continue
            if overlooked := {key for key, _ in missed & unseen if key not in self._queue}:
                log.warning("the watches missed a change")
                for key in overlooked:
                    self._queue.add(key)
                for watcher in self._watchers:
                    watcher.restart()

    async def _list_generations(self) -> set[tuple[Key, int]]:
        return {
            (Key(item["metadata"]["namespace"], item["metadata"]["name"]), item["metadata"]["generation"])
            for namespace in self._settings.scopes
            for item in await self._kube.list(self._own.kind, namespace, self._own.labels, metadata_only=True)
        }
