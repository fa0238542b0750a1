"""Checks of a NATS server."""

import asyncio
import json
import ssl
import tempfile
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from bridge_shared.addon.checks.findings import Problem, Secrets, attempt, load, problems_of
from bridge_shared.api.reasons.checks import Reason
from bridge_shared.api.siphon import QueueSpec, QueueTLSSpec

_ADVISED_PAYLOAD = 64 * 10**6


async def check(
    queue: QueueSpec, secrets: Secrets, timeout: timedelta, stream: str, *, writing: bool
) -> list[Problem]:
    """A writer also needs room for large rows."""
    await load("nats")
    url = queue.url.split(",")[0]
    server = f"NATS at {url.removeprefix('nats://').rpartition('@')[2]}"

    async def ask() -> list[Problem]:
        greeting = await _greeting(url)
        if queue.tls and not greeting.get("tls_required"):  # The client would log in without it.
            text = f"{server} does not ask for TLS. Give it a tls block, or remove the Siphon's queue.tls."
            return [Problem(Reason.NATS_UNREACHABLE, text)]
        problems = await _jetstream(url, queue, secrets, server, timeout.total_seconds(), stream)
        if writing and (payload := int(greeting["max_payload"])) < _ADVISED_PAYLOAD:
            text = f"{server} takes messages of only {payload} bytes. Configure it with: max_payload: 64MB"
            problems.append(Problem(Reason.PAYLOAD_TOO_SMALL, text))
        return problems

    return problems_of(await attempt(ask(), timeout, secrets, Reason.NATS_UNREACHABLE, server))


async def _greeting(url: str) -> dict[str, Any]:
    address = urlsplit(url)
    reader, writer = await asyncio.open_connection(address.hostname, address.port or 4222)
    try:
        line = await reader.readline()
    finally:
        writer.close()
    if not line.startswith(b"INFO {"):
        raise ValueError("it does not answer as a NATS server")
    return dict(json.loads(line.removeprefix(b"INFO ")))


async def _jetstream(
    url: str, queue: QueueSpec, secrets: Secrets, server: str, seconds: float, stream: str
) -> list[Problem]:
    from nats.aio.client import Client
    from nats.js.errors import NotFoundError, ServiceUnavailableError

    async def unlogged(_: Exception) -> None:
        """The error that matters is raised as well."""

    client = Client()
    try:
        await client.connect(
            url,
            name="bridge-checks",
            user=secrets.text(queue.auth.username_secret_ref) if queue.auth else None,
            password=secrets.text(queue.auth.password_secret_ref) if queue.auth else None,
            tls=await asyncio.to_thread(_context, queue.tls, secrets) if queue.tls else None,
            allow_reconnect=False,
            connect_timeout=int(seconds) + 1,
            error_cb=unlogged,
        )
        manager = client.jsm(timeout=seconds)
        await manager.account_info()
        await manager.stream_info(stream)
    except ServiceUnavailableError:
        text = f"{server} has no JetStream for this account. Configure it with: jetstream: enabled"
        return [Problem(Reason.JETSTREAM_OFF, text)]
    except NotFoundError:
        text = f"{server} has no stream {stream}. The Siphon's producer creates it when it starts."
        return [Problem(Reason.STREAM_MISSING, text)]
    finally:
        await client.close()
    return []


def _context(tls: QueueTLSSpec, secrets: Secrets) -> ssl.SSLContext:
    data = secrets.content[tls.secret_name]
    context = ssl.create_default_context(cadata=data[tls.ca_cert_key].decode("ascii", errors="ignore"))
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Siphon accepts a CA without key identifiers.
    with tempfile.TemporaryDirectory() as directory:  # Python loads a key only from a file.
        path = Path(directory, "client.pem")
        path.write_bytes(data[tls.client_cert_key] + b"\n" + data[tls.client_key_key])
        context.load_cert_chain(path, password="")
    return context
