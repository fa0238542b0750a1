"""Where GitLab's generated Secrets come from, and the guard against losing them."""

import pytest

from bridge_lab.assertions.waiting import condition, eventually
from bridge_lab.cluster.manifests import secret
from bridge_lab.resources.instance import Instance, latest, milestones
from bridge_shared.api import names

RAILS, HOST_KEYS = "gitlab-rails-secret", "gitlab-gitlab-shell-host-keys"


def create(site, major, **options):
    site.start()
    values = {"gitlab": {"migrations": {"enabled": False}}, "upgradeCheck": {"enabled": False}}
    off = {"kas": {"enabled": False}, "gitlabExporter": {"enabled": False}}
    return Instance(site.api).create(latest(major), values=values, components=off, **options)


def put_back(api, saved):
    api.create(secret(saved["metadata"]["name"]) | {"data": saved["data"]})


@pytest.mark.soak
@pytest.mark.parametrize("shape", ["spec", "draft"])
def test_no_job_or_workload_starts_before_the_gitlabsecrets_is_ready(site, api, start_controller, shape):
    site.publish("10.4.0", secrets_resource=shape)
    instance = create(site, 10, metadata={"annotations": {names.SUPPLIED_SECRETS: "gitlab-gitaly-secret"}})
    instance.until(lambda it: "is gitlab-secrets-controller running?" in condition(it, "Ready")["message"])

    start_controller("gitlab-secrets-controller")
    instance.until(lambda it: "gitlab-gitaly-secret" in condition(it, "Ready")["message"])
    assert [it.resource for it in site.changes()] == ["gitlabsecrets"]
    assert api.find("Secret", "gitlab-gitaly-secret") is None

    api.create(secret("gitlab-gitaly-secret", {"token": "delivered"}))
    instance.runs("10.4.0")
    assert "hook secrets" not in milestones(site.writes())
    assert "persistent" in str(api.get("GitLabSecrets", "gitlab")["spec"])


def test_on_a_chart_with_hook_jobs_a_lost_key_stops_every_hook_and_rollout(site, api, audit):
    site.publish("9.11.0")
    instance = create(site, 9)
    instance.runs("9.11.0")
    assert {RAILS, HOST_KEYS, "gitlab-wildcard-tls-chain"} <= set(instance.record().secrets)
    assert set(instance.record().secrets) <= {it["metadata"]["name"] for it in api.list("Secret")}
    rails, host_keys, mark = api.get("Secret", RAILS), api.get("Secret", HOST_KEYS), audit.mark()

    api.delete("Secret", RAILS)
    api.delete("Secret", HOST_KEYS)
    site.publish("9.11.1")
    instance.edit(domain="other.test")

    instance.shows("Stalled", "True", "SecretLost")
    instance.shows("Upgradeable", "True", "UpgradePending")
    put_back(api, host_keys)
    eventually(lambda: RAILS in condition(instance.get(), "Stalled")["message"])
    api.delete("Secret", HOST_KEYS)
    put_back(api, rails)
    eventually(lambda: HOST_KEYS in condition(instance.get(), "Stalled")["message"])
    assert site.changes(mark) == []

    put_back(api, host_keys)
    instance.runs("9.11.1")
    assert api.get("Secret", RAILS)["data"] == rails["data"]

    instance.set_values({"global": {"railsSecrets": {"secret": "elsewhere"}}})
    assert "Secret elsewhere" in instance.shows("Stalled", "True", "SecretLost")["message"]
    assert api.find("Secret", "elsewhere") is None


def test_hook_jobs_wait_for_a_secret_that_is_marked_as_supplied(site, api):
    site.publish("9.11.0")
    instance = create(site, 9, metadata={"annotations": {names.SUPPLIED_SECRETS: RAILS}})
    assert RAILS in instance.shows("Initialized", "False", "ReferenceNotFound")["message"]
    assert site.changes() == []

    api.create(secret(RAILS, {"secrets.yml": "a: b"}))

    instance.runs("9.11.0")
