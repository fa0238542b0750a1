"""Reads and writes on plain JSON objects. There is no PUT: it would drop fields that we do not know."""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
import orjson

from bridge_shared.kube.credentials import Credentials
from bridge_shared.kube.discovery import Discovery, read_groups
from bridge_shared.kube.errors import ApiError, ConflictError, NotFoundError, NotLeaderError, NotServedError
from bridge_shared.kube.objects import POD, Kind, Object, Propagation, as_yaml_safe_json, name_of
from bridge_shared.kube.retry_after import seconds_asked
from bridge_shared.kube.rights import with_missing_rule

T = TypeVar("T")
Patch = Object | list[Object]
Objects = list[Object]

_JSON = "application/json"
_GROUPS = f"{_JSON};g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_METADATA = f"{_JSON};g=meta.k8s.io;v=v1;as=PartialObjectMetadata"
_TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=10)
_PAGE = 500
_THROTTLED_TRIES = 4
_LONGEST_PAUSE_SECONDS = 10


class Kube:
    """A namespace of None means every namespace. It is ignored for a cluster-scoped kind."""

    def __init__(self, credentials: Credentials, session: aiohttp.ClientSession, manager: str) -> None:
        self.manager = manager
        self.credentials = credentials
        self.server = credentials.login.server
        self.namespace = credentials.login.namespace
        self.discovery = Discovery("", {})
        self.may_write: Callable[[], bool] = lambda: True
        self._session = session
        self._slots = asyncio.Semaphore(32)

    @classmethod
    @asynccontextmanager
    async def connect(
        cls, manager: str, *, kubeconfig: str | None = None, context: str | None = None
    ) -> AsyncIterator["Kube"]:
        """A client whose writes are made under the field manager `manager`."""
        async with cls.using(await Credentials.load(kubeconfig, context), manager) as kube:
            yield kube

    @classmethod
    @asynccontextmanager
    async def using(cls, credentials: Credentials, manager: str) -> AsyncIterator["Kube"]:
        """A further client of the same cluster and user, whatever the kubeconfig says by now."""
        async with credentials.session() as session:
            yield cls(credentials, session, manager)

    async def discover(self) -> Discovery:
        """Ask again what the cluster serves. On a failure the last answer stands."""
        version = await self.request("GET", "/version")
        documents = [await self.request("GET", path, accept=_GROUPS) for path in ("/api", "/apis")]
        if any("items" not in document for document in documents):
            raise ApiError(0, f"Bridge needs Kubernetes 1.30 or later; this is {version['gitVersion']}")
        known = self.discovery.endpoints
        endpoints = {kind: at for document in documents for kind, at in read_groups(document, known)}
        found = Discovery(version["gitVersion"], endpoints)
        if found != self.discovery:
            self.discovery = found
        return self.discovery

    async def get(
        self, kind: Kind, namespace: str | None, name: str, *, metadata_only: bool = False
    ) -> Object | None:
        if not _is_segment(name):
            return None
        path = await self._path(kind, namespace, name)
        try:
            return await self.request("GET", path, accept=_METADATA if metadata_only else _JSON)
        except NotFoundError:
            return None

    async def list(
        self,
        kind: Kind,
        namespace: str | None,
        labels: str = "",
        *,
        fields: str = "",
        metadata_only: bool = False,
    ) -> Objects:
        path = await self._path(kind, namespace)
        accept = f"{_METADATA}List" if metadata_only else _JSON
        query = {"labelSelector": labels, "fieldSelector": fields, "limit": str(_PAGE)}
        found: Objects = []
        while True:
            page = await self.request("GET", path, query=query, accept=accept)
            found += (it | {"apiVersion": kind.api_version, "kind": kind.kind} for it in page["items"] or ())
            if not page["metadata"].get("continue"):
                return found
            query["continue"] = page["metadata"]["continue"]

    async def latest_version(self, kind: Kind) -> str:
        """Where `changed_since` can begin."""
        path = await self._path(kind, None)
        page = await self.request("GET", path, query={"limit": "1"}, accept=f"{_METADATA}List")
        return str(page["metadata"]["resourceVersion"])

    async def changed_since(self, kind: Kind, version: str) -> tuple[set[tuple[str, str]], str]:
        """The namespace and name of whatever has changed, and the version to ask from next time.

        It is a watch of metadata that lasts a second. It fails if the server no longer remembers `version`.
        """
        query = {"watch": "true", "resourceVersion": version, "timeoutSeconds": "1"}
        stream = await self._send("GET", await self._path(kind, None), query, {"Accept": _METADATA}, None)
        changed = set()
        try:
            for event in map(orjson.loads, stream.splitlines()):
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"]["message"])
                metadata = event["object"]["metadata"]
                changed.add((metadata.get("namespace", ""), metadata["name"]))
                version = metadata["resourceVersion"]
        except (ValueError, KeyError):
            raise ApiError(0, f"{self.server} does not answer as a Kubernetes API server") from None
        return changed, version

    async def create(self, obj: Object, *, dry_run: bool = False) -> Object:
        path = await self._path(Kind.of(obj), obj["metadata"].get("namespace"))
        return await self.request("POST", path, body=obj, query=self._writing(dry_run))

    async def apply(
        self, obj: Object, *, dry_run: bool = False, manager: str | None = None, force: bool = True
    ) -> Object:
        """Server-side apply."""
        path = await self._path(Kind.of(obj), obj["metadata"].get("namespace"), name_of(obj))
        query = self._writing(dry_run, manager) | {"force": "true" if force else ""}
        content_type = "application/apply-patch+yaml"
        return await self.request("PATCH", path, body=obj, query=query, content_type=content_type)

    async def patch(
        self,
        obj: Object,
        patch: Patch,
        *,
        subresource: str = "",
        dry_run: bool = False,
        manager: str | None = None,
    ) -> Object:
        """Send a merge patch, or a list as a JSON patch. `guarded` ties a merge patch to the version read."""
        tail = (name_of(obj), subresource) if subresource else (name_of(obj),)
        path = await self._path(Kind.of(obj), obj["metadata"].get("namespace"), *tail)
        content_type = f"application/{'json' if isinstance(patch, list) else 'merge'}-patch+json"
        query = self._writing(dry_run, manager)
        return await self.request("PATCH", path, body=patch, query=query, content_type=content_type)

    async def delete(self, obj: Object, propagation: Propagation = "Background") -> None:
        """Delete the object that was read, and never a later one of the same name."""
        path = await self._path(Kind.of(obj), obj["metadata"].get("namespace"), name_of(obj))
        options = {"propagationPolicy": propagation, "preconditions": {"uid": obj["metadata"]["uid"]}}
        try:
            await self.request("DELETE", path, body=options)
        except NotFoundError:
            return

    async def log(
        self, namespace: str, pod: str, container: str, *, lines: int, previous: bool = False
    ) -> str:
        path = await self._path(POD, namespace, pod, "log")
        query = {"container": container, "tailLines": str(lines), "limitBytes": str(lines * 4096)}
        text = await self._send("GET", path, query | {"previous": "true" if previous else ""}, {}, None)
        return text.decode(errors="replace")

    async def request(
        self,
        method: str,
        path: str,
        *,
        body: Any = None,
        query: Mapping[str, str] | None = None,
        accept: str = _JSON,
        content_type: str = _JSON,
    ) -> Object:
        data = None if body is None else as_yaml_safe_json(body)
        headers = {"Accept": f"{accept},{_JSON}", "Content-Type": content_type}
        content = await self._send(method, path, query or {}, headers, data)
        try:
            answer: Object = orjson.loads(content)
        except ValueError:
            raise ApiError(0, f"{self.server} does not answer as a Kubernetes API server") from None
        return answer

    async def _send(
        self, method: str, path: str, query: Mapping[str, str], headers: Mapping[str, str], data: bytes | None
    ) -> bytes:
        params = {key: value for key, value in query.items() if value}
        for tries_left in reversed(range(_THROTTLED_TRIES)):
            async with self._slots:
                try:
                    await self.credentials.renew_if_due()
                    if method != "GET" and not self.may_write():
                        raise NotLeaderError
                    async with self._session.request(
                        method,
                        self.server + path,
                        params=params,
                        headers=headers,
                        data=data,
                        timeout=_TIMEOUT,
                        allow_redirects=False,
                    ) as response:
                        content = await response.read()
                except (aiohttp.ClientError, TimeoutError) as error:
                    cause = str(error) or "no answer in time"
                    raise ApiError(0, f"cannot reach the API server at {self.server}: {cause}") from error
            if response.status < 300:
                return content
            if (pause := _pause(method, response)) is None or not tries_left:
                break
            await asyncio.sleep(min(pause, _LONGEST_PAUSE_SECONDS) * random.uniform(1, 1.25))
        raise _refusal(response.status, content)

    def _writing(self, dry_run: bool, manager: str | None = None) -> dict[str, str]:
        return {"fieldManager": manager or self.manager, "dryRun": "All" if dry_run else ""}

    async def _path(self, kind: Kind, namespace: str | None, *tail: str) -> str:
        for part in (namespace, *tail) if namespace else tail:
            if not _is_segment(part):
                raise ApiError(400, f"{part!r} cannot be the name of a Kubernetes object")
        endpoint = self.discovery.endpoints.get(kind) or (await self.discover()).endpoints.get(kind)
        if endpoint is None:
            raise NotServedError(0, f"the cluster does not serve {kind}")
        return "/".join([endpoint.path(kind, namespace), *(quote(part, safe="") for part in tail)])


async def together(calls: Iterable[Awaitable[T]]) -> list[T]:
    """Run calls at once. A failure is raised only when all have ended, so that none outlives its pass."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]


def guarded(obj: Object, patch: Object) -> Object:
    """A merge patch that fails with a conflict if `obj` changed since it was read."""
    version = {"resourceVersion": obj["metadata"]["resourceVersion"]}
    return patch | {"metadata": patch.get("metadata", {}) | version}


def _is_segment(name: str) -> bool:
    """Whether the name stays one step of a path, and cannot lead to a list or to another object."""
    return name not in ("", ".", "..") and "/" not in name


def _pause(method: str, response: aiohttp.ClientResponse) -> float | None:
    """How long to wait before the request is sent again, or None if it is not to be."""
    asked = seconds_asked(response.headers)
    if response.status == 429:
        return 1 if asked is None else asked
    # After another server error, such as a timeout, a write may have been made.
    return asked if response.status == 503 or (response.status >= 500 and method == "GET") else None


def _refusal(status: int, content: bytes) -> ApiError:
    try:
        answer = orjson.loads(content)
        message, details = answer["message"], answer.get("details")
    except (ValueError, KeyError, TypeError):
        # Not the API server's own answer, so a 404 here does not say that an object is absent.
        return ApiError(status, f"HTTP {status}: {content[:200].decode(errors='replace').strip()}")
    if status == 403:
        message = with_missing_rule(str(message))
    return {404: NotFoundError, 409: ConflictError}.get(status, ApiError)(status, message, details)
