"""Checks of the ClickHouse database that a pipeline writes to."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from bridge_shared.addon import grants
from bridge_shared.addon.checks import clickhouse
from bridge_shared.addon.checks.findings import Problem, Secrets, listed
from bridge_shared.api.reasons.checks import Reason
from bridge_shared.api.siphon import ClickHouseSinkSpec, SiphonSpec
from bridge_shared.charts import values
from bridge_shared.errors import FinalError
from bridge_shared.release.objects.pods import maps_in
from bridge_siphon import statements

_MIGRATE = (
    "GitLab's migrations create what is missing. In its Toolbox, run: gitlab-rake gitlab:clickhouse:migrate"
)
# Every instance has a namespace, so these are empty only while nothing arrives.
_WITNESSES = ("siphon_namespaces", "siphon_projects")


class Seen(NamedTuple):
    problems: list[Problem]
    empty: bool = False  # True only if it is known that no row has arrived.


def login(spec: SiphonSpec) -> clickhouse.Login:
    sink = spec.sink
    port = spec.checks.sink_http_port or (8443 if sink.ssl else 8123)
    account = statements.sink_account(sink)
    return clickhouse.Login(sink.host, port, sink.ssl, account, sink.password_secret_ref)


def targets(definitions: Mapping[str, str]) -> set[str]:
    """The ClickHouse tables that these definitions insert into. Siphon itself judges a malformed one."""
    found = set()
    for text in definitions.values():
        with suppress(FinalError):
            for target in maps_in(values.parse(text), "replication_targets"):
                if target.get("name") == "clickhouse_main" and isinstance(target.get("target"), str):
                    found.add(target["target"])
    return found


async def check(spec: SiphonSpec, secrets: Secrets, definitions: Mapping[str, str]) -> Seen:
    database = spec.sink.database
    async with clickhouse.connected(login(spec), secrets) as client:
        remedy = f"Correct spec.sink.database, or run: {grants.create_database(database)}"
        if problems := await clickhouse.access(client, login(spec), remedy):
            return Seen(problems)
        tables = "SELECT name, engine FROM system.tables WHERE database = {database:String}"
        engines = {row[0]: row[1] for row in (await client.query(tables, {"database": database})).result_rows}
        witnesses = [name for name in _WITNESSES if engines.get(name, "Null") != "Null"]
        probes = (f"SELECT 1 FROM {grants.quoted(database)}.{name} LIMIT 1" for name in witnesses)
        filled = [bool((await client.query(probe)).result_rows) for probe in probes]
    if missing := sorted(await asyncio.to_thread(targets, definitions) - engines.keys()):
        text = f"Database {grants.quoted(database)} lacks the tables {listed(missing)}. {_MIGRATE}"
        problems.append(Problem(Reason.TARGET_TABLES_MISSING, text))
    return Seen(problems, empty=bool(filled) and not any(filled))


async def check_native_port(sink: ClickHouseSinkSpec) -> list[Problem]:
    """ClickHouse turns an HTTP request to its native port away, and its HTTP port takes it."""
    reader, writer = await asyncio.open_connection(sink.host, sink.port, ssl=sink.ssl or None)
    try:
        writer.write(b"GET /ping HTTP/1.0\r\n\r\n")
        answer = b""
        with suppress(ConnectionError):
            answer = await reader.readline()
    finally:
        writer.close()
    if answer.startswith(b"HTTP/") and b" 200 " in answer:
        text = f"Port {sink.port} speaks HTTP. Set spec.sink.port to the native one: 9000, or 9440 with ssl."
        return [Problem(Reason.CLICKHOUSE_WRONG_PORT, text)]
    return []
