"""A TLS proxy in front of the real API server, through which a test injects faults."""

import http.client
import json
import secrets
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Literal, Self, TypedDict, Unpack
from urllib.parse import parse_qs, urlsplit

from bridge_lab.assertions.waiting import eventually
from bridge_lab.cluster.audit import WRITES
from bridge_lab.cluster.control_plane import Cluster
from bridge_lab.cluster.rules import Rule
from bridge_lab.programs.processes import LOOPBACK
from bridge_lab.servers import tls
from bridge_lab.servers.serving import Exchange, Server

HOP_HEADERS = {"connection", "content-length", "transfer-encoding", "host"}
VERBS = {"GET": "get", "HEAD": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
REASONS = {410: "Expired", 500: "InternalError", 504: "Timeout"}


@dataclass(frozen=True)
class Request:
    """In the audit log's terms. Discovery and other requests for no resource have only a verb and a URI."""

    verb: str
    uri: str
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    dry_run: bool = False
    body: bytes = field(default=b"", repr=False)

    @classmethod
    def parse(cls, method: str, uri: str, body: bytes) -> Self:
        url = urlsplit(uri)
        query, parts = parse_qs(url.query), url.path.strip("/").split("/")
        parts = {"api": parts[2:], "apis": parts[3:]}.get(parts[0], [])
        namespace = ""
        if len(parts) > 2 and parts[0] == "namespaces":
            namespace, parts = parts[1], parts[2:]
        resource, name, subresource, *_ = [*parts, "", "", ""]
        verb = VERBS[method]
        if query.get("watch", [""])[0].lower() in ("true", "1"):
            verb = "watch"
        elif resource and not name:
            verb = {"get": "list", "delete": "deletecollection"}.get(verb, verb)
        return cls(verb, uri, resource, subresource, namespace, name, "dryRun" in query, body)


class Match(TypedDict, total=False):
    verb: str
    resource: str
    subresource: str
    namespace: str
    name: str  # A create has none: its name is in the body.
    dry_run: bool
    where: Callable[[Request], object]


@dataclass(frozen=True)
class Fault:
    kind: Literal["refuse", "hang", "cut", "expire", "silence", "observe"]
    status: int = 0
    retry_after: int | None = None
    then: Callable[[], object] | None = None


ProxyRule = Rule[Request, Fault]


class Proxy:
    """Passes requests on with the client's own credentials. A rule with no `times` holds until lifted."""

    def __init__(self, cluster: Cluster, *, key_identifiers: bool = True) -> None:
        self._cluster = cluster
        self._upstream_tls = ssl.create_default_context(cafile=cluster.certificate.ca)
        directory = cluster.directory / f"proxy-{secrets.token_hex(4)}"
        self.certificate = tls.issue(directory, key_identifiers=key_identifiers)
        self.requests: list[Request] = []
        self._rules: list[ProxyRule] = []
        self._lock = threading.RLock()  # A callback may lift a rule.
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        self._server = Server(self._answer, self.certificate)
        self.url = self._server.url
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._server.close()

    def write_kubeconfig(self, path: Path, token: str = "") -> Path:
        """One that leads through this proxy, by default as the administrator."""
        token = token or self._cluster.admin_token
        return self._cluster.write_kubeconfig(path, token, url=self.url, ca=self.certificate.ca)

    def refuse(
        self, status: int, *, retry_after: int | None = None, times: int | None = None, **match: Unpack[Match]
    ) -> ProxyRule:
        """Answer with an error. The server never sees the request."""
        return self._add(Fault("refuse", status, retry_after), times, match)

    def hang(self, *, times: int | None = None, **match: Unpack[Match]) -> ProxyRule:
        """Keep requests unanswered, and pass them on when the rule is lifted."""
        return self._add(Fault("hang"), times, match)

    def cut(self, *, times: int | None = None, **match: Unpack[Match]) -> ProxyRule:
        """Let the server act, then drop the connection instead of answering."""
        return self._add(Fault("cut"), times, match)

    def expire_watches(
        self, *, status: int = 410, times: int | None = None, **match: Unpack[Match]
    ) -> ProxyRule:
        """End open and new watches with an error event in the stream."""
        return self._add(Fault("expire", status), times, match)

    def silence_watches(self, *, times: int | None = None, **match: Unpack[Match]) -> ProxyRule:
        """Open and new watches stay connected and never deliver again. Lifting spares only later ones."""
        return self._add(Fault("silence"), times, match)

    def after_write(self, count: int, then: Callable[[], object], **match: Unpack[Match]) -> ProxyRule:
        """Call `then` once the server has made the `count`th matching write, before the client hears of it.

        Refused writes do not count, nor do dry runs and Leases unless matched for by name. Once the rule
        is lifted, `then` has either ended or will not be called.
        """

        def at_count() -> None:
            if len(rule.caught) == count:
                then()

        def counts(request: Request) -> bool:
            wanted = request.resource != "leases" or match.get("resource") == "leases"
            return request.verb in WRITES and wanted and _matches(request, {"dry_run": False, **match})

        rule = self._add(Fault("observe", then=at_count), count, {"where": counts})
        return rule

    def drain(self) -> None:
        """Wait until every client has gone. What a killed one had sent still reaches the server."""
        eventually(lambda: self._server.is_idle, what="the proxy's last connection to end")

    def cut_connections(self) -> None:
        """Drop every connection that is open now, watches included."""
        self._server.cut_connections()

    def _add(self, fault: Fault, times: int | None, match: Match) -> ProxyRule:
        if unknown := match.keys() - Match.__annotations__.keys():
            raise TypeError(f"Requests cannot be matched by {', '.join(unknown)}")
        rule = ProxyRule(
            fault, lambda request: _matches(request, match), times=times, on_lift=self._await_callbacks
        )
        self._rules.append(rule)
        return rule

    def _await_callbacks(self) -> None:
        """They run under the lock. A test may see a write before its callback, such as a kill, has ended."""
        with self._lock:
            pass

    def _catch(self, request: Request, *kinds: str) -> ProxyRule | None:
        with self._lock:
            for rule in reversed(self._rules):
                if rule.action.kind in kinds and rule.applies_to(request):
                    rule.caught.append(request)
                    return rule
        return None

    def _answer(self, exchange: Exchange) -> None:
        request = Request.parse(exchange.command, exchange.path, exchange.read_body())
        self.requests.append(request)
        if hang := self._catch(request, "hang"):
            while not hang.lifted:
                if self._closed.wait(0.05) or exchange.abandoned():
                    return exchange.hang_up()
        if refusal := self._catch(request, "refuse"):
            fault = refusal.action
            retry = {} if fault.retry_after is None else {"Retry-After": str(fault.retry_after)}
            body = json.dumps(_status(fault.status)).encode()
            return exchange.respond(fault.status, body, {"Content-Type": "application/json", **retry})
        upstream = http.client.HTTPSConnection(LOOPBACK, self._cluster.port, context=self._upstream_tls)
        with closing(upstream):
            try:
                return self._forward(exchange, request, upstream)
            except http.client.HTTPException:  # The server went away in mid-answer.
                return exchange.hang_up()

    def _forward(self, exchange: Exchange, request: Request, upstream: http.client.HTTPConnection) -> None:
        sent = {name: value for name, value in exchange.headers.items() if name.lower() not in HOP_HEADERS}
        upstream.request(exchange.command, request.uri, request.body or None, sent)
        response = upstream.getresponse()
        headers = {name: value for name, value in response.getheaders() if name.lower() not in HOP_HEADERS}
        if response.status < 300:
            self._observe(request)
        if self._catch(request, "cut"):
            exchange.hang_up()
        elif request.verb == "watch" and response.status == 200:
            exchange.begin(200, headers | {"Transfer-Encoding": "chunked"})
            events: SimpleQueue[bytes] = SimpleQueue()
            reader = threading.Thread(target=_read_events, args=(response, events), daemon=True)
            reader.start()
            try:
                self._stream(exchange, request, events)
            finally:
                with suppress(OSError):
                    socket.socket.shutdown(upstream.sock, socket.SHUT_RDWR)
                reader.join()
        else:
            exchange.respond(response.status, response.read(), headers)

    def _observe(self, request: Request) -> None:
        with self._lock:
            for rule in self._rules:
                if rule.action.then and rule.applies_to(request):
                    rule.caught.append(request)
                    rule.action.then()

    def _stream(self, exchange: Exchange, request: Request, events: SimpleQueue[bytes]) -> None:
        silent = False
        while not self._closed.is_set() and not exchange.abandoned():
            try:
                event = events.get(timeout=0.2)
            except Empty:
                event = None
            rule = None if silent else self._catch(request, "expire", "silence")
            if rule and rule.action.kind == "expire":
                error = {"type": "ERROR", "object": _status(rule.action.status)}
                exchange.write_chunk(json.dumps(error).encode() + b"\n")
                event = b""
            elif rule:
                silent = True
            if event is not None and not silent:
                exchange.write_chunk(event)
                if not event:
                    return
        exchange.hang_up()


def _read_events(response: http.client.HTTPResponse, events: SimpleQueue[bytes]) -> None:
    with suppress(OSError, http.client.HTTPException):
        while line := response.readline():
            events.put(line)
    events.put(b"")


def _matches(request: Request, match: Match) -> bool:
    fields = {key: value for key, value in match.items() if key != "where"}
    return all(getattr(request, key) == value for key, value in fields.items()) and (
        "where" not in match or bool(match["where"](request))
    )


def _status(code: int) -> dict[str, object]:
    return {
        "apiVersion": "v1",
        "kind": "Status",
        "metadata": {},
        "status": "Failure",
        "code": code,
        "reason": REASONS.get(code) or HTTPStatus(code).phrase.replace(" ", ""),
        "message": f"{HTTPStatus(code).phrase} (injected by the lab's proxy)",
    }
