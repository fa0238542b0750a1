"""API errors change nothing about a resource until they last: neither its status nor its deletion."""

import itertools
import time

import pytest

from bridge_lab.assertions.waiting import eventually
from bridge_lab.resources import addons
from bridge_lab.resources.instance import LEAN, NO_MIGRATIONS, Instance, static
from bridge_lab.resources.subject import Subject
from bridge_lab.standin import gitlab
from bridge_shared.api import names
from bridge_shared.charts.values import nest
from bridge_shared.release.record.secret import record_name

BARE = nest({"shared-secrets.enabled": False, "upgradeCheck.enabled": False} | NO_MIGRATIONS)
READ_OF_RECORD = {"verb": "get", "resource": "secrets", "name": record_name("GitLabCore", "gitlab")}
POKES = itertools.count()


def poke(resource):
    """Bring a pass, and leave the generation as it is."""
    resource.annotate("example.test/poke", str(next(POKES)))


def passes(controller, result):
    series = controller.metrics().items()
    return sum(n for name, n in series if name.startswith("bridge_reconciles_total") and result in name)


@pytest.fixture
def start(start_controller, proxy, repository, tmp_path):
    repository.publish(gitlab.package("10.4.0", tmp_path))

    def start(name, grace="1h", env=None, **options):
        env = {"LEADER_ELECTION": "false", "API_ERROR_GRACE": grace} | (env or {})
        return start_controller(f"gitlab-{name}-controller", proxy=proxy, env=env, **options)

    return start


@pytest.fixture
def install(api, kubelet):
    def install(**spec):
        instance = Instance(api).assume_generated_secrets(kubelet)
        instance.create(static("10.4.0"), values=BARE, **LEAN, **spec).runs("10.4.0")
        return instance

    return install


@pytest.fixture
def survives(audit, proxy):
    """Fails one matching request, and checks that nothing was said of it."""

    def survives(controller, settled, cause=poke, **match):
        eventually(lambda: settled.events("InstallSucceeded") or settled.events("SecretsReady"))
        mark, failed = audit.mark(), passes(controller, "retry")
        with proxy.refuse(500, times=1, **match):
            cause(settled)
            eventually(lambda: passes(controller, "retry") > failed)
        done = passes(controller, "done")
        poke(settled)
        eventually(lambda: passes(controller, "done") > done)
        writes = audit.since(mark).writes(user=controller.user)
        assert [it.body for it in writes if it.subresource == "status"] == []
        assert {it.body["reason"] for it in writes if it.resource == "events"} <= {"DriftCorrected"}
        assert "Internal Server Error" in controller.log()

    return survives


@pytest.mark.soak
def test_one_error_leaves_each_kind_as_it_was(api, start, install, survives, subject, stack):
    lab = stack.enter_context(addons.AddOns())
    lab.publish_tables("19.4.0")
    core, secrets = start("core"), start("secrets")
    siphon, orbit = start("siphon", **lab.options), start("orbit", **lab.options)
    for manifest in lab.manifests(api.namespace):
        api.apply(manifest)
    instance = install(clickhouse=addons.gitlab_fields()["clickhouse"])
    subject(api).shows()

    for controller, kind, name in ((orbit, "Orbit", addons.ORBIT), (siphon, "Siphon", addons.SIPHON)):
        (resource := Subject(api, kind, name)).ready()
        survives(controller, resource, verb="get", resource="secrets", name=record_name(kind, name))
    survives(secrets, Subject(api, "GitLabSecrets", "one"), name="bridge-secrets-memory.one")
    survives(core, instance, **READ_OF_RECORD)

    # The release engine reports this one itself, and finishes its pass.
    service = "gitlab-gitaly"
    survives(core, instance, lambda _: api.delete("Service", service), verb="patch", name=service)
    assert api.get("Service", service)


@pytest.mark.soak
def test_errors_show_once_they_last_and_at_once_after_an_edit(start, install, proxy):
    core = start("core")
    instance = install()
    with proxy.refuse(500, **READ_OF_RECORD):
        instance.edit(domain="other.test")
        instance.shows("Ready", "False", "APIError")
    instance.ready()

    core.env["API_ERROR_GRACE"] = "2s"
    core.restart()
    with proxy.refuse(500, **READ_OF_RECORD) as rule:
        poke(instance)
        instance.shows("Ready", "False", "APIError")
        assert len(rule.caught) >= 3
    instance.ready()


def test_a_deletion_is_given_up_after_eight_failed_attempts(api, start, install, proxy):
    core = start("core", grace="1ms")
    instance = install()
    instance.annotate(names.SUSPEND, "true")  # So that only the deletion reads the record.
    instance.shows("Suspended", "True")
    before = passes(core, "retry")
    with proxy.refuse(500, **READ_OF_RECORD) as rule:
        api.delete("GitLabCore", "gitlab")
        for failed in range(1, 8):
            eventually(lambda n=failed: passes(core, "retry") - before >= n)
            if len(rule.caught) == failed:
                poke(instance)  # Sooner than the backoff.
        eventually(lambda: api.find("GitLabCore", "gitlab") is None)
        assert len(rule.caught) == 8
    assert "may be left behind" in instance.events("PruneFailed")[0]


@pytest.mark.soak
def test_a_deletion_in_a_long_outage_still_cleans_up(api, start, install, proxy):
    start("core", grace="30s")
    instance = install()
    with proxy.refuse(503):
        api.delete("GitLabCore", "gitlab")
        time.sleep(65)
        first_try = proxy.refuse(500, times=1, **READ_OF_RECORD)
    eventually(lambda: api.find("GitLabCore", "gitlab") is None, 240)
    assert first_try.caught
    assert instance.events("PruneFailed") == []
