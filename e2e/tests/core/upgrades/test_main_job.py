"""Install GitLab, and upgrade it unattended, with the audit log as the witness."""

import base64

import pytest
import yaml

from bridge_lab.assertions.waiting import condition, eventually
from bridge_lab.resources.instance import NO_MIGRATIONS, Instance, latest, milestones, static
from bridge_lab.standin import gitlab

OTHERS = ("gitlab-shell", "kas", "gitlab-exporter")


def hop(tag):
    """What one hop must show. Within a set, the order is free."""
    return [
        {"hook upgrade-check"},
        {f"job images {tag}"},
        {f"gitaly {tag}"},
        {f"job pre {tag}"},
        {f"webservice {tag} bypassed", f"sidekiq {tag} bypassed", *(f"{app} {tag}" for app in OTHERS)},
        {f"job post {tag}"},
        {f"webservice {tag}", f"sidekiq {tag}"},
        {f"job batched {tag}"},
    ]


def grouped_like(expected, seen):
    seen = iter(seen)
    return [{next(seen, None) for _ in group} for group in expected] + [{extra} for extra in seen]


def rails_keys(api):
    return yaml.safe_load(base64.b64decode(api.get("Secret", "gitlab-rails-secret")["data"]["secrets.yml"]))[
        "production"
    ]


def test_a_new_release_is_reached_one_minor_at_a_time_with_no_edit(site, start_controller, api, audit):
    site.publish("10.2.0")
    site.start({"RESYNC_INTERVAL": "250ms"})  # Passes in every step must change nothing.
    start_controller("gitlab-secrets-controller")
    instance = Instance(api).create(latest(10))
    created = instance.get()
    instance.runs("10.2.0")
    assert milestones(site.writes()).count("hook secrets") == 2
    assert "hook upgrade-check" not in milestones(site.writes())
    keys, mark = rails_keys(api), audit.mark()

    site.publish("10.2.1", "10.3.0", "10.3.1", "10.4.2", "10.5.0", "10.6.0-rc1", "11.0.0")
    status = instance.runs("10.5.0")

    # GitLab wants 19.2 left from its last patch.
    patch, first = hop("v19.2.1"), hop("v19.3.1")
    for early in (patch, first):  # Later charts declare a GitLabSecrets instead.
        early[1:1] = [{"hook secrets"}, {"hook secrets"}]
    expected = [{"job batched v19.2.0"}, *patch, *first, *hop("v19.4.2"), *hop("v19.5.0")]
    assert grouped_like(expected, milestones(site.writes(mark))) == expected
    assert [(it["action"], it["version"], it["outcome"]) for it in status["history"]] == [
        ("Install", "10.2.0", "Succeeded"),
        *(("Upgrade", version, "Succeeded") for version in ("10.2.1", "10.3.1", "10.4.2", "10.5.0")),
    ]
    versions = {key: status[key] for key in ("targetVersion", "availableVersion", "hooksVersion")}
    assert set(versions.values()) == {"10.5.0"}
    assert (status["gitlabVersion"], status["phase"]) == ("19.5.0", "Running")
    assert "upgrade" not in status
    assert instance.children("Job") == []

    # Two rollouts a hop for Rails, and one for the rest.
    rollouts = {app: generation - 1 for app, generation in instance.generations().items()}
    assert rollouts == {"webservice": 8, "sidekiq": 8, "gitaly": 4} | dict.fromkeys(OTHERS, 4)

    # The field that 10.5 adds was there before its first Job, and no other changed.
    after = rails_keys(api)
    assert "stand_in_added_key" in after.keys() - keys.keys()
    assert {key: after[key] for key in keys} == keys
    writes = audit.since(mark).writes(namespace=api.namespace)
    extended = [it for it in writes if (it.name, it.resource) == ("gitlab-rails-secret", "secrets")][-1]
    assert extended.time < next(
        it.time for it in writes.where(resource="jobs", verb="create") if "v19.5.0" in str(it.body)
    )

    now = instance.get()
    assert (now["spec"], now["metadata"]["generation"]) == (created["spec"], 1)
    outside_status = site.writes(resource="gitlabcores", subresource="")
    assert [set(it.body["metadata"]) for it in outside_status] == [{"finalizers", "resourceVersion"}]
    assert [set(it.body) for it in outside_status] == [{"metadata"}]
    assert not audit.forbidden(namespace=api.namespace)


@pytest.mark.soak
def test_a_settled_instance_renders_and_writes_nothing_across_passes_and_a_restart(site, api, audit):
    site.publish("10.3.0")
    controller = site.start({"RESYNC_INTERVAL": "100ms"})
    instance = Instance(api).create(latest(10))
    instance.runs("10.3.0")
    settled = site.passes()
    eventually(lambda: site.passes() > settled + 2)
    mark, renders = audit.mark(), site.renders()

    eventually(lambda: site.passes() > settled + 25)
    assert site.renders() == renders
    controller.restart()
    eventually(lambda: site.passes() > 10)

    assert site.renders() == 0
    assert site.writes(mark, dry_runs=True) == []


def test_each_version_type_installs_what_it_selects(site):
    site.publish("10.0.0", "10.1.0", "10.1.4", "10.2.9", "10.2.10", "10.3.1")
    selections = {
        "static": (static("10.1.0"), "10.1.0"),
        "patch": ({"type": "Patch", "minor": "10.0"}, "10.0.0"),
        "latest": (latest(10), "10.3.1"),
        "previous": ({"type": "Previous", "major": 10}, "10.2.10"),
        "oldest": ({"type": "OldestSupported", "major": 10}, "10.1.4"),
    }
    instances = {name: site.create(spec, NO_MIGRATIONS, name) for name, (spec, _) in selections.items()}

    for name, (_, version) in selections.items():
        assert instances[name].runs(version)["availableVersion"] == version


@pytest.mark.soak
def test_bundled_charts_serve_a_site_that_pulls_none(site, tmp_path):
    bundle = tmp_path / "bundle"
    bundle.mkdir()
    gitlab.package("9.11.0", bundle)
    site.start({"ENABLE_DYNAMIC_CHART_PULL": "false"}, charts=bundle)
    instance = site.create(latest(9))
    instance.runs("9.11.0")

    gitlab.package("9.11.1", tmp_path).rename(bundle / "gitlab-9.11.1.tgz")

    assert instance.runs("9.11.1")["gitlabVersion"] == "18.11.1"
    assert site.repository.requests == []


def test_a_value_that_the_chart_refuses_is_quoted_and_nothing_is_applied(site):
    site.publish("10.3.0")
    instance = site.create(latest(10), {"global.psql.pool": 5})

    refused = instance.shows("Initialized", "False", "RenderFailed")

    assert "REMOVALS" in refused["message"]
    assert "global.psql.pool" in refused["message"]
    assert condition(instance.get(), "Stalled", "True")["reason"] == "RenderFailed"
    assert instance.status["phase"] == "Failed"
    assert {it.resource for it in site.writes()} <= {"gitlabcores", "events"}
    assert eventually(lambda: instance.events("RenderFailed")) == [refused["message"]]

    instance.set_values({"global": {"psql": {"pool": None}}})
    instance.runs("10.3.0")
