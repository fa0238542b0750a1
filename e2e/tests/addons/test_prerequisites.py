"""The checks against real PostgreSQL, real nats-server and the real ClickHouse engine."""

import asyncio
import itertools
import re
import subprocess
from contextlib import contextmanager
from datetime import timedelta

import nats as nats_client
import pytest
import yaml
from typer.testing import CliRunner

from bridge_console.main import app
from bridge_lab.assertions.waiting import condition, consistently, eventually
from bridge_lab.cluster import manifests
from bridge_lab.programs.processes import LOOPBACK, CommandError, free_port
from bridge_lab.resources import addons
from bridge_lab.resources.addons import AddOn
from bridge_lab.servers import tls
from bridge_lab.servers.serving import Server
from bridge_lab.standin.addons import definitions
from bridge_orbit.checks import Subject
from bridge_orbit.gates import Pipeline
from bridge_shared.addon.checks import queue
from bridge_shared.addon.checks.findings import Secrets
from bridge_shared.api.orbit import OrbitSpec
from bridge_shared.api.siphon import QueueSpec, SiphonSpec
from bridge_shared.charts.values import merge
from bridge_shared.kube.objects import data_of
from bridge_siphon.checks import pipeline
from bridge_siphon.settings import SiphonSettings

# Every name is awkward, so each printed statement proves its quoting by running.
ROLE, OWNER, DATABASE = "si\"ph'on; --\\ :x", "Git Lab", "git'lab $$"
LAKE, SINK_USER = "data`lake", "si`phon\\"
SQL_ROLE, SQL_LAKE = '"si""ph\'on; --\\ :x"', "`data\\`lake`"
FUNCTION = "FUNCTION public.siphon_alter_publication(text, text, integer)"
SLOT, STREAM = "siphon_producer_main_slot", "siphon_stream_main_db"
TIMEOUT = timedelta(seconds=60)
SECRETS = addons.prerequisites("test")
LOGINS = {
    SINK_USER: addons.password("siphon-sink"),
    "gkg_writer": addons.password("orbit-graph"),
    "gkg_siphon_reader": addons.password("orbit-datalake"),
}
AS_SIPHON = {"PGUSER": ROLE, "PGPASSWORD": addons.password("siphon-source")}

GITLAB_SCHEMA = """
CREATE SCHEMA gitlab_partitions_dynamic;
CREATE SCHEMA gitlab_partitions_static;
CREATE TABLE namespaces (id int PRIMARY KEY);
CREATE TABLE events (id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE gitlab_partitions_dynamic.events_1 PARTITION OF events FOR VALUES FROM (0) TO (10);
"""


class Site:
    """The three servers, and a Siphon and an Orbit that point at them."""

    def __init__(self, postgresql, nats, clickhouse, directory):
        self.postgresql, self.nats, self.clickhouse = postgresql, nats, clickhouse
        self.siphon = addons.siphon(
            source={
                "host": LOOPBACK,
                "port": postgresql.port,
                "database": DATABASE,
                "user": ROLE,
                "sslMode": "disable",
            },
            queue={"url": nats.url},
            sink={"host": LOOPBACK, "port": clickhouse.native_port, "database": LAKE, "username": SINK_USER},
            checks={"enabled": True, "sinkHTTPPort": clickhouse.port},
        )
        port = {"port": clickhouse.port}
        self.orbit = addons.orbit(graph={"host": LOOPBACK} | port, datalake=port, checks={"enabled": True})
        self.manifests = directory / "chain.yaml"
        self.manifests.write_text(yaml.safe_dump_all([self.siphon, self.orbit]))

    def printed(self, kind, server):
        name = addons.SIPHON if kind == "siphon" else addons.ORBIT
        arguments = [kind, name, "-f", str(self.manifests), "--only", server, "--owner", OWNER]
        return CliRunner().invoke(app, ["prerequisites", *arguments], catch_exceptions=False).stdout

    def sql(self, script, **env):
        return self.postgresql.psql(script, DATABASE, env)

    def set_up(self):
        self.sql(self.printed("siphon", "source"), SIPHON_DB_PASSWORD=AS_SIPHON["PGPASSWORD"])

    def grants(self, kind, server):
        """What the printed set-up grants, for the engine's one user."""
        return re.findall(r"^(GRANT .*) TO `.*;$", self.printed(kind, server), re.MULTILINE)

    def round(self, secrets=(), settings=None, before=None, **spec):
        spec = SiphonSpec.model_validate(merge(self.siphon["spec"], spec))
        settings = SiphonSettings(**{"prerequisite_check_timeout": TIMEOUT} | (settings or {}))
        return asyncio.run(pipeline.check(spec, held(*secrets), definitions("19.4.0"), settings, before))

    def problems(self, **options):
        return {problem.reason: problem.text for problem in self.round(**options).problems}

    def obstacles(self, **options):
        return [problem.reason for problem in self.round(**options).obstacles]

    def orbit_problems(self, secrets=(), **spec):
        sink = {"host": LOOPBACK, "database": LAKE}
        siphon = Pipeline(name="a", instance="b", stream=STREAM, queue={"url": self.nats.url}, sink=sink)
        spec = OrbitSpec.model_validate(merge(self.orbit["spec"], spec))
        subject = Subject(spec, "7.0.0", siphon, "orbit-tls", addons.orbit_host("test"))
        return dict(asyncio.run(subject.check(held(*secrets), TIMEOUT)).problems)

    def make_stream(self):
        async def make():
            async with await nats_client.connect(self.nats.url) as client:
                await client.jsm(timeout=60).add_stream(name=STREAM, subjects=["siphon.>"])

        asyncio.run(make())

    @contextmanager
    def reading_the_slot(self):
        """What a producer does, as Siphon's own role."""
        options = ["--slot", SLOT, "--start", "-f", "/dev/null", "--no-loop"]
        options += ["--dbname", "dbname='git\\'lab $$'"]
        options += ["-o", "proto_version=1", "-o", "publication_names=siphon_producer_main"]
        env = self.postgresql.environment(DATABASE) | AS_SIPHON
        with subprocess.Popen([self.postgresql.programs / "pg_recvlogical", *options], env=env) as reader:
            try:
                eventually(lambda: self.sql("SELECT active FROM pg_replication_slots") == "t")
                yield
            finally:
                reader.kill()
        eventually(lambda: self.sql("SELECT active FROM pg_replication_slots") == "f")


def held(*more):
    return Secrets({it["metadata"]["name"]: data_of(it) for it in [*SECRETS, *more]})


def fix_in(text):
    return text.partition(" Run: ")[2]


@pytest.fixture(scope="module")
def site(postgresql, nats, clickhouse, tmp_path_factory):
    site = Site(postgresql, nats, clickhouse, tmp_path_factory.mktemp("manifests"))
    postgresql.psql(
        f'CREATE ROLE other; CREATE ROLE "{OWNER}"; CREATE DATABASE "{DATABASE}" OWNER "{OWNER}";'
    )
    site.sql(f'SET ROLE "{OWNER}"; {GITLAB_SCHEMA}')
    site.set_up()
    clickhouse.start(LOGINS)
    clickhouse.query(f"CREATE DATABASE {SQL_LAKE}")
    clickhouse.query("CREATE DATABASE orbit")
    for table, engine in (("namespaces", "MergeTree ORDER BY id"), ("projects", "Null"), ("issues", "Null")):
        clickhouse.query(f"CREATE TABLE {SQL_LAKE}.siphon_{table} (id Int32) ENGINE = {engine}")
    return site


@pytest.fixture
def slot(site):
    """The state after a producer's first start."""
    site.make_stream()
    site.sql("SELECT siphon_alter_publication('siphon_producer_main', 'public.namespaces', 0)", **AS_SIPHON)
    site.sql(f"SELECT pg_create_logical_replication_slot('{SLOT}', 'pgoutput')", **AS_SIPHON)
    site.clickhouse.query(f"INSERT INTO {SQL_LAKE}.siphon_namespaces VALUES (1)")
    yield
    site.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
    site.sql("DROP PUBLICATION IF EXISTS siphon_producer_main")
    site.set_up()
    site.clickhouse.query(f"TRUNCATE {SQL_LAKE}.siphon_namespaces")


def test_the_printed_set_up_passes_every_check_and_can_be_run_again(site):
    assert site.problems() == {}
    site.sql(site.printed("siphon", "source"))  # With no password given, the role keeps its own.
    assert site.problems() == {}
    with pytest.raises(CommandError, match=r"connect to the database of spec\.source\.database"):
        site.postgresql.psql(site.printed("siphon", "source"))


def test_the_printed_function_publishes_a_table_and_runs_nothing_else(site):
    def call(table, operation):
        site.sql(
            f"SELECT siphon_alter_publication('siphon_producer_main', '{table}', {operation})", **AS_SIPHON
        )
        return site.sql("SELECT tablename FROM pg_publication_tables")

    assert call("public.events", 0) == call("public.events", 0) == "events_1"
    assert call("public.events", 1) == ""
    with pytest.raises(CommandError, match="invalid name syntax"):
        call("public.events; DROP TABLE namespaces", 0)
    with pytest.raises(CommandError, match="permission denied for function"):
        site.sql(
            "SET ROLE other; SELECT siphon_alter_publication('siphon_producer_main', 'public.events', 0)"
        )


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (f"ALTER ROLE {SQL_ROLE} NOREPLICATION", "RoleCannotReplicate"),
        ("DROP PUBLICATION siphon_producer_main", "PublicationMissing"),
        (f"DROP {FUNCTION}", "FunctionMissing"),
        (f"ALTER {FUNCTION} SECURITY INVOKER", "FunctionNotSecurityDefiner"),
        (f"REVOKE EXECUTE ON {FUNCTION} FROM {SQL_ROLE}", "FunctionNotCallable"),
        ("ALTER PUBLICATION siphon_producer_main OWNER TO other", "OwnerMismatch"),
        (
            f"ALTER PUBLICATION siphon_producer_main OWNER TO other; ALTER {FUNCTION} OWNER TO other",
            "OwnerMismatch",
        ),
        (f"REVOKE USAGE ON SCHEMA gitlab_partitions_dynamic FROM {SQL_ROLE}", "SchemaNotUsable"),
        (f"REVOKE USAGE ON SCHEMA public FROM PUBLIC, {SQL_ROLE}", "SchemaNotUsable"),
        (f"REVOKE SELECT ON gitlab_partitions_dynamic.events_1 FROM {SQL_ROLE}", "TablesNotReadable"),
        (
            f'SET ROLE "{OWNER}";'
            f"ALTER DEFAULT PRIVILEGES IN SCHEMA public REVOKE ALL ON TABLES FROM {SQL_ROLE}",
            "FutureTablesNotReadable",
        ),
    ],
)
def test_a_broken_prerequisite_is_named_with_the_statement_that_mends_it(site, damage, reason):
    site.sql(damage)
    found = site.problems()
    assert list(found) == [reason]
    site.sql(fix_in(found[reason]))
    assert site.problems() == {}


def test_server_settings_are_named_with_the_statements_that_mend_them(site):
    try:
        site.postgresql.start(wal_level="replica", max_replication_slots=0, max_wal_senders=0)
        found = site.round().problems
        assert [it.reason for it in found] == ["WALNotLogical", "NoReplicationRoom", "NoReplicationRoom"]
        site.sql("".join(fix_in(it.text) for it in found) + "SELECT pg_reload_conf()")
        eventually(lambda: "RestartPending" in site.problems())
        site.postgresql.start(wal_level="replica", max_replication_slots=0, max_wal_senders=0)
        assert site.problems() == {}
        site.sql("ALTER SYSTEM RESET ALL")
        site.postgresql.start(standby=True)
        assert list(site.problems()) == ["NotPrimary"]
    finally:
        site.postgresql.start()


def test_wrong_logins_and_addresses_are_named_without_the_password(site):
    wrong = [
        manifests.secret(name, {"password": "not-the-password"}) for name in ("siphon-source", "siphon-sink")
    ]
    found = site.problems(
        secrets=wrong, queue={"url": f"nats://me:not-the-password@{LOOPBACK}:{free_port()}"}
    )
    assert list(found) == ["PostgreSQLUnreachable", "NATSUnreachable", "ClickHouseUnreachable"]
    assert "password authentication failed" in found["PostgreSQLUnreachable"]
    assert "Authentication failed" in found["ClickHouseUnreachable"]
    assert "not-the-password" not in str(found)
    assert "SSL" in site.problems(source={"sslMode": "require"})["PostgreSQLUnreachable"]
    assert list(site.problems(sink={"port": site.clickhouse.port})) == ["ClickHouseWrongPort"]


def test_a_clickhouse_login_goes_to_a_proxy_only_if_no_proxy_allows(site, stack, monkeypatch):
    seen = []
    proxy = Server(lambda exchange: (seen.append(exchange.path), exchange.respond(502), exchange.hang_up()))
    stack.callback(proxy.close)
    site.make_stream()
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "example.test, 127.0.0.0/8")
    assert (site.problems(), site.orbit_problems(), seen) == ({}, {}, [])
    assert "ClickHouseUnreachable" in site.orbit_problems(graph={"host": "graph.localhost"})
    assert seen and all(it.startswith("http://graph.localhost:") for it in seen)


def test_servers_that_never_answer_time_out(site):
    with site.postgresql.frozen(), site.nats.frozen(), site.clickhouse.frozen():
        found = site.round(settings={"prerequisite_check_timeout": "500ms"}).problems
    assert len(found) == 4
    assert all("no answer within 0.5 s" in it.text for it in found)


def test_nats_needs_jetstream_room_for_large_rows_and_the_right_login(site, tmp_path):
    def reasons(spec, *secrets):
        spec = QueueSpec.model_validate({"url": site.nats.url} | spec)
        return [
            it.reason for it in asyncio.run(queue.check(spec, held(*secrets), TIMEOUT, STREAM, writing=True))
        ]

    issued = tls.issue(tmp_path)
    files = {"ca_file": issued.ca, "cert_file": issued.certificate, "key_file": issued.key}
    certificates = manifests.secret("nats-tls", {it.name: it.read_text() for it in files.values()})
    auth = {f"{key}SecretRef": {"name": "nats", "key": key} for key in ("username", "password")}
    secure = {"auth": auth, "tls": {"secretName": "nats-tls"}}
    right, wrong = (
        manifests.secret("nats", {"username": "siphon", "password": it}) for it in ("right", "wrong")
    )
    site.make_stream()
    try:
        assert reasons(secure, right, certificates) == ["NATSUnreachable"]  # The server offers no TLS.
        site.nats.start(jetstream=None, max_payload=None)
        assert reasons({}) == ["JetStreamOff", "PayloadTooSmall"]
        site.nats.start(
            authorization={"user": "siphon", "password": "right"},
            tls={key: str(it) for key, it in files.items()} | {"verify": True, "timeout": 60},
        )
        assert reasons(secure, right, certificates) == []
        assert reasons(secure, wrong, certificates) == ["NATSUnreachable"]
        assert reasons({"auth": auth}, right) == ["NATSUnreachable"]
    finally:
        site.nats.start()


def test_the_sink_needs_its_database_and_target_tables(site):
    assert (
        "CREATE DATABASE IF NOT EXISTS `absent`;"
        in site.problems(sink={"database": "absent"})["DatabaseMissing"]
    )
    missing = site.problems(sink={"database": "orbit"})["TargetTablesMissing"]
    assert "siphon_issues, siphon_namespaces, siphon_projects." in missing


def test_the_printed_clickhouse_grants_are_enough_and_a_missing_one_is_named(site):
    site.make_stream()
    grants = [
        *site.grants("siphon", "sink"),
        *site.grants("orbit", "graph"),
        *site.grants("orbit", "datalake"),
    ]
    try:
        site.clickhouse.start(LOGINS, grants)
        assert site.problems() == site.orbit_problems() == {}
        site.clickhouse.start(
            LOGINS, [it.replace(", dictGet", "").replace("TRUNCATE, ", "") for it in grants]
        )
        assert fix_in(site.problems()["GrantMissing"]) == f"GRANT dictGet ON {SQL_LAKE}.* TO `si\\`phon\\\\`;"
        assert "GrantMissing" in site.orbit_problems()
    finally:
        site.clickhouse.start(LOGINS)
    # The engine cannot make users, so these statements are only parsed.
    scripts = [
        site.printed("siphon", "sink"),
        site.printed("orbit", "graph"),
        site.printed("orbit", "datalake"),
    ]
    for line in itertools.chain.from_iterable(script.splitlines()[2:] for script in scripts):
        assert site.clickhouse.query(f"SELECT formatQuery(unhex('{line.encode().hex()}'))").startswith(
            line[:6]
        )


def test_an_orbit_needs_its_database_stream_key_and_certificate(site):
    site.make_stream()
    found = site.orbit_problems(graph={"database": "new`graph"})
    assert list(found) == ["DatabaseMissing"]
    site.clickhouse.query(fix_in(found["DatabaseMissing"]))
    assert site.orbit_problems(graph={"database": "new`graph"}) == {}
    bad = [
        manifests.secret("orbit-jwt", {"key": "c2hvcnQ="}),
        manifests.secret("orbit-tls", addons.certificate("a.test")),
    ]
    assert list(site.orbit_problems(bad)) == ["JWTKeyInvalid", "CertificateInvalid"]
    try:
        site.nats.start(jetstream={"store_dir": str(site.nats.directory / "empty")})
        assert list(site.orbit_problems()) == ["StreamMissing"]
    finally:
        site.nats.start()


def test_nothing_flows_before_the_first_start(site):
    try:
        site.nats.start(jetstream={"store_dir": str(site.nats.directory / "empty")})
        assert site.obstacles() == ["PublicationEmpty", "SlotMissing", "SinkEmpty", "StreamMissing"]
    finally:
        site.nats.start()


def test_a_slot_is_idle_then_read_then_holds_wal_then_is_lost(site, slot):
    assert site.obstacles() == ["SlotIdle"]
    with site.reading_the_slot():
        assert site.obstacles() == []
    site.sql("SELECT pg_logical_emit_message(true, 'filler', repeat('x', 2000000))")
    assert site.obstacles(settings={"siphon_retained_wal_limit": "1MiB"}) == ["WALRetained", "SlotIdle"]
    site.sql("ALTER SYSTEM SET max_slot_wal_keep_size = 0; SELECT pg_reload_conf()")
    try:
        advance = "SELECT pg_logical_emit_message(true, 'filler', 'x'); SELECT pg_switch_wal(); CHECKPOINT"
        eventually(lambda: site.sql(advance) and site.obstacles() == ["SlotLost"])
    finally:
        site.sql("ALTER SYSTEM RESET ALL; SELECT pg_reload_conf()")


@pytest.mark.soak
def test_the_controllers_report_checks_follow_rotation_and_leave_sql_that_drops_the_slot(
    site, slot, api, gitlab, lab, start_controller, audit
):
    def start(name):
        pace = {
            "PREREQUISITE_CHECK_INTERVAL": "1s",
            "PREREQUISITE_CHECK_TIMEOUT": "60s",
            "REFERENCE_POLL_INTERVAL": "1s",
        }
        return start_controller(name, wait=False, **merge(lab.options, {"env": pace}))

    def generations(addon):
        found = (it["metadata"] for it in addon.children("Deployment"))
        return {it["name"].split("-", 2)[2]: it["generation"] for it in found}

    controller, _ = start("gitlab-siphon-controller"), start("gitlab-orbit-controller")
    gitlab()
    siphon, orbit = AddOn(api, site.siphon), AddOn(api, site.orbit)
    with site.postgresql.frozen():  # A check that hangs holds nothing up.
        siphon.create().ready()
    orbit.create().ready()
    siphon.shows("PrerequisitesMet", "True")
    orbit.shows("PrerequisitesMet", "True")
    assert SLOT in siphon.shows("DataFlowing", "False", "SlotIdle")["message"]
    labels = f'{{kind="Siphon",name="pipeline",namespace="{api.namespace}"}}'
    eventually(lambda: controller.metrics()[f"bridge_siphon_slot_active{labels}"] == 0)
    metrics = controller.metrics()
    assert metrics[f"bridge_siphon_retained_wal_bytes{labels}"] > 0
    assert (
        metrics[f"bridge_siphon_slot_active{labels}"],
        metrics[f"bridge_siphon_published_tables{labels}"],
    ) == (0, 1)
    mark = audit.mark()
    consistently(lambda: not audit.since(mark).writes(user=controller.user), 2.5)
    with site.reading_the_slot():
        siphon.shows("DataFlowing", "True")

    # A new label rolls nothing, and new content rolls those that use it, once.
    api.patch("Secret", "siphon-sink", {"metadata": {"labels": {"team": "data"}}})
    api.apply(manifests.secret("siphon-source", {"password": "a-password-that-the-server-lacks"}))
    api.apply(manifests.secret("orbit-tls", addons.certificate("elsewhere.test")))
    siphon.shows("PrerequisitesMet", "False", "PostgreSQLUnreachable")
    siphon.shows("DataFlowing", "Unknown")
    assert (
        "covers only elsewhere.test"
        in orbit.shows("PrerequisitesMet", "False", "CertificateInvalid")["message"]
    )
    siphon.ready()
    assert generations(siphon) == {"producer-main": 2, "consumer-clickhouse": 1, "reconciler-clickhouse": 1}
    assert generations(orbit) == {"webserver": 2, "dispatcher": 1, "indexer-code": 1, "indexer-sdlc": 1}

    api.delete("Secret", "siphon-sink")
    siphon.shows("PrerequisitesMet", "False", "CredentialsNotFound")
    siphon.edit(checks={"enabled": False})
    siphon.ready()
    assert not condition(siphon.get(), "PrerequisitesMet") and not condition(siphon.get(), "DataFlowing")
    eventually(lambda: not [name for name in controller.metrics() if name.startswith("bridge_siphon_")])

    siphon.delete()
    assert site.sql("SELECT slot_name FROM pg_replication_slots") == SLOT
    (note,) = api.list("ConfigMap", labels="siphon.apps.gitlab.com/retained-slot")
    site.sql(note["data"]["drop.sql"])
    assert (
        site.sql("SELECT slot_name FROM pg_replication_slots UNION SELECT pubname FROM pg_publication") == ""
    )
