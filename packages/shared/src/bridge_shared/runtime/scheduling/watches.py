"""kopf, used for its watches alone. Events are hints: a handler only says what changed.

kopf takes over signals on the main thread, cancels every task of its loop when it stops, and stops when one
watch dies. So it runs on a thread of its own, and is started again as often as needed.
"""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import aiohttp
import kopf
import orjson
import uvloop
from aiohttp import ClientHandlerType, ClientRequest, ClientResponse
from yarl import URL

from bridge_shared.kube.client import Kube
from bridge_shared.kube.discovery import Endpoint
from bridge_shared.kube.errors import ApiError
from bridge_shared.kube.objects import Kind, Object, labels_of, managed_fields_of
from bridge_shared.runtime.controller import Watch
from bridge_shared.runtime.scheduling.watch_health import WatchHealth

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 90  # How long kopf may try to open a watch before it is started afresh.
_CHECK_SECONDS = 5
_NOTHING = "metadata.namespace=bridge-none,metadata.name=bridge-none"

Served = dict[Watch, Endpoint]


class Change(NamedTuple):
    watch: Watch
    namespace: str
    name: str
    labels: dict[str, str]
    listed: bool  # Part of a list, at the start or after a gap.
    gone: bool  # Deleted, or no longer matched by the watch's selector.
    foreign: bool = False  # It looks like someone else's doing, and so may need a repair.


class Watcher:
    """Keeps watches running, and calls back on the caller's loop.

    `on_gap` comes with every list, because a list does not say what was deleted while nobody watched.
    """

    def __init__(
        self,
        kube: Kube,
        watches: Sequence[Watch],
        namespaces: Sequence[str],
        on_change: Callable[[Change], None],
        on_gap: Callable[[], None],
    ) -> None:
        self._kube = kube
        self._watches = watches
        self._namespaces = namespaces
        self._on_change = on_change
        self._loop = asyncio.get_running_loop()
        self._digests: dict[Watch, dict[str, int]] = {}
        self._at_path: dict[str, Watch] = {}
        self._stop = threading.Event()
        self.health = WatchHealth(lambda: self._on_loop(on_gap))

    def restart(self) -> None:
        """Start over if all seems well. A watch that is known to be down is being retried already."""
        if self.health.all_open():
            self._stop.set()

    async def run(self) -> None:
        while True:
            served = self._served()
            self._stop, self._digests, self._at_path = threading.Event(), {}, self._paths(served)
            self.health.expect(self._at_path)
            ended: asyncio.Future[Exception | None] = self._loop.create_future()
            threading.Thread(target=self._thread, args=(served, self._stop, ended), daemon=True).start()
            try:
                await self._supervise(served, ended)
            finally:
                self._stop.set()
            if error := await ended:
                log.warning("a watch ended and will be started again: %s", str(error) or repr(error))
                await asyncio.sleep(min(0.5 + self.health.dead_for() / 4, 15))
                with contextlib.suppress(ApiError):
                    await self._kube.discover()  # Its kind may be gone.

    async def _supervise(self, served: Served, ended: asyncio.Future[Exception | None]) -> None:
        """Return when kopf ends or gets nowhere, or when a watched kind comes or goes."""
        started = time.monotonic()
        while not ended.done() and self._served() == served:
            if min(self.health.dead_for(), time.monotonic() - started) > _PATIENCE_SECONDS:
                log.warning("a watch is refused or not answered, and will be started again")
                return
            await asyncio.wait([ended], timeout=_CHECK_SECONDS)

    def _served(self) -> Served:
        endpoints = self._kube.discovery.endpoints
        return {watch: endpoints[watch.kind] for watch in self._watches if watch.kind in endpoints}

    def _paths(self, served: Served) -> dict[str, Watch]:
        return {
            URL(self._kube.server + endpoint.path(watch.kind, namespace)).path: watch
            for watch, endpoint in served.items()
            for namespace in self._namespaces or [""]
        }

    def _thread(self, served: Served, stop: threading.Event, ended: asyncio.Future[Exception | None]) -> None:
        outcome = None
        try:
            uvloop.run(self._operate(served, stop))
        except Exception as error:
            outcome = error
        finally:
            self._on_loop(lambda: None if ended.done() else ended.set_result(outcome))

    async def _operate(self, served: Served, stop: threading.Event) -> None:
        credentials = self._kube.credentials
        registry, settings = kopf.OperatorRegistry(), _kopf_settings()
        sessions = contextlib.AsyncExitStack()

        @kopf.on.login(registry=registry)
        async def login(**_: Any) -> kopf.AiohttpSession:
            session = await sessions.enter_async_context(
                credentials.session(_retry_unauthorized, self.health.observe, self._spare_list)
            )
            return kopf.AiohttpSession(server=credentials.login.server, aiohttp_session=session)

        for watch, endpoint in served.items():
            # With no group, kopf would scan every API and die on one that is down.
            resource = (watch.kind.api_version, endpoint.plural)
            kopf.on.event(*resource, id=endpoint.plural, param=watch, registry=registry)(self._handle)
            if watch.labels:
                settings.watching.label_selectors[resource] = watch.labels
        try:
            tasks = await kopf.spawn_tasks(
                registry=registry,
                settings=settings,
                standalone=True,
                identity=cast(Any, "bridge"),  # Or kopf asks for a user name, which a container may lack.
                clusterwide=not self._namespaces,
                namespaces=self._namespaces,
                stop_flag=stop,
            )
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in ended:
                task.result()
        finally:
            stop.set()  # kopf has a thread waiting on it, and the loop cannot close before that ends.
            await _end_other_tasks()
            await sessions.aclose()

    async def _spare_list(self, request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
        """A list wakes everything anyway, so all that most watches need of one is the version to start at."""
        watch = self._at_path.get(request.url.path)
        if watch and not watch.listed and "watch" not in request.url.query:
            self._digests.pop(watch, None)
            request.url = request.url.update_query(fieldSelector=_NOTHING)
        return await send(request)

    async def _handle(self, event: Any, param: Any = None, **_: Any) -> None:
        body: Object = event["object"]
        metadata = body["metadata"]
        digest, digests = _digest(body, param), self._digests.setdefault(param, {})
        listed, gone = event["type"] is None, event["type"] == "DELETED"
        unchanged = digests.pop(metadata["uid"], None) == digest
        if not gone:
            digests[metadata["uid"]] = digest
        if listed or gone or not unchanged:
            foreign = not listed and is_foreign(body, self._kube.manager, gone=gone)
            subject = metadata["namespace"], metadata["name"], labels_of(body)
            change = Change(param, *subject, listed, gone, foreign)
            self._on_loop(lambda: self._on_change(change))

    def _on_loop(self, call: Callable[[], object]) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(call)


def grouped(watches: Sequence[Watch]) -> list[list[Watch]]:
    """The watches of as few watchers as will do: kopf has one label selector for each kind."""
    groups: list[dict[Kind, Watch]] = []
    for watch in watches:
        if all(watch.kind in group for group in groups):
            groups.append({})
        next(group for group in groups if watch.kind not in group)[watch.kind] = watch
    return [list(group.values()) for group in groups]


def is_foreign(body: Object, manager: str, *, gone: bool) -> bool:
    """Only a guess, since it decides how soon a pass comes and never whether."""
    if body["kind"] in ("Job", "Pod"):  # They are never repaired.
        return False
    writes = [it for it in managed_fields_of(body) if not it.get("subresource")]
    newest = max((it.get("time", "") for it in writes), default="")
    return gone or any(
        it.get("time", "") == newest and not it.get("manager", "").startswith(manager) for it in writes
    )


async def _retry_unauthorized(request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
    """Hide a 401 from kopf, because our session renews its own credentials.

    kopf would close the session that all its watches share, and aiohttp does not wake a request that is
    reading its response at that moment. That watch would then be down until its timeout.
    """
    response = await send(request)
    if response.status == 401:
        response.release()
        raise aiohttp.ClientConnectionError("Unauthorized")
    return response


async def _end_other_tasks() -> None:
    """kopf's own shutdown cancels once, and then waits for ever on a watch that swallowed it."""
    asyncio.get_running_loop().set_exception_handler(lambda *_: None)  # How they end is of no interest.
    while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=0.05)


def _digest(body: Object, watch: Watch) -> int:
    """Changes when something changes that the watch cares about."""
    metadata = body["metadata"] | {"resourceVersion": None, "managedFields": None}
    try:
        return hash(orjson.dumps(body | {"metadata": metadata} | ({} if watch.status else {"status": None})))
    except orjson.JSONEncodeError:  # It is nested too deeply, so every change has to count.
        return hash(body["metadata"]["resourceVersion"])


class _NoDiffs(kopf.MultiDiffBaseStorage):
    """kopf would copy each object twice, to work out a difference that an event handler is never given."""

    def build(self, **_: Any) -> Any:
        return {}


def _kopf_settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.persistence.diffbase_storage = _NoDiffs([])
    settings.persistence.progress_storage = kopf.MultiProgressStorage([])
    settings.posting.enabled = False
    settings.scanning.disabled = True
    # kopf removes the finalizer of this name from whatever it sees, so it must be nobody's.
    settings.persistence.finalizer = "operator.gitlab.com/never-set"
    settings.process.ultimate_exiting_timeout = None
    settings.watching.chunk_size = 100
    settings.watching.server_timeout = 600
    settings.watching.client_timeout = 630
    settings.watching.connect_timeout = 10
    settings.watching.reconnect_backoff = 1
    settings.networking.request_timeout = 60
    # Give up soon: we start it again with a fresh list, and liveness sees that it is failing.
    settings.networking.error_backoffs = (0.5, 1, 2)
    settings.queueing.idle_timeout = 0.5
    return settings
