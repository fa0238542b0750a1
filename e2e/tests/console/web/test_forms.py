"""The forms lose nothing, and say what a save will do and has done. In Chromium."""

import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from bridge_lab.assertions.waiting import eventually
from bridge_lab.resources import addons
from bridge_lab.resources.instance import LEAN, NO_MIGRATIONS, Instance, static
from bridge_lab.servers.repository import chart_metadata, gitlab_archives
from bridge_lab.standin import gitlab
from bridge_shared.charts.values import nest

from .browsing import button, group, health, leaves, review, save, visit

# Kubernetes makes these from the others, and removes them with the others.
DERIVED = ("Pod", "ReplicaSet", "ControllerRevision", "Endpoints", "EndpointSlice", "Event")
UNLISTED = ("Binding", "LocalSubjectAccessReview")


def edit(page, link, namespace, path="gitlabs/{}/gitlab"):
    visit(page, link, f"/{path.format(namespace)}/edit")


def field(page, path):
    return page.locator(f'[id="{path}"]')


@pytest.mark.soak
def test_two_edits_are_merged_by_key_and_only_a_true_conflict_is_asked_about(page, link, idle, namespace):
    idle.edit(certificates={"customCAs": [{"secret": "first"}]})
    edit(page, link, namespace)
    values = page.get_by_role("textbox", name="Values")
    values.fill(values.input_value() + "mine: 1\nboth: mine\n")
    button(page, "Add to Custom CAs").click()
    group(page, "Custom CAs 2").get_by_label("ConfigMap").fill("mine")
    dialog = review(page)
    cas = [{"secret": "first", "keys": ["a.crt"]}, {"secret": "theirs"}]
    idle.edit(certificates={"customCAs": cas}, chart={"values": {"theirs": 1, "both": "theirs"}})

    button(dialog, "Save").click()
    button(page, "Reapply my changes").click()
    expect(dialog.get_by_role("radiogroup")).to_have_accessible_name("spec.chart.values.both")
    expect(button(dialog, "Use these")).to_be_disabled()
    dialog.get_by_role("radio", name="Yours").check()
    button(dialog, "Use these").click()
    save(page, dialog)

    spec = idle.get()["spec"]
    assert spec["chart"]["values"] == {"big": 2**60 + 1, "off": None, "mine": 1, "theirs": 1, "both": "mine"}
    assert spec["certificates"]["customCAs"] == [*cas, {"configMap": "mine"}]


@pytest.mark.soak
def test_the_review_shows_refusals_restarts_and_hops(
    page, link, api, kubelet, namespace, start_controller, module_repository, helm_on_path
):
    start_controller("gitlab-core-controller", repository=module_repository)
    values = nest({"shared-secrets.enabled": False, "upgradeCheck.enabled": False} | NO_MIGRATIONS)
    instance = Instance(api).assume_generated_secrets(kubelet).create(static("10.1.0"), values=values, **LEAN)
    instance.runs("10.1.0")
    effects = page.get_by_role("region", name="Effects")

    def shows(text, verb):
        dialog = review(page)
        expect(effects).to_contain_text(re.compile(text, re.DOTALL))
        expect(button(dialog, verb)).to_be_enabled()
        button(dialog, "Keep editing").click()

    page.on("dialog", lambda question: question.accept())
    edit(page, link, namespace)
    page.get_by_label("Chart version").fill("10.3.1")
    shows(r"Upgrade, chart 10\.2\.4\. Restarts gitlab-gitaly.*Upgrade, chart 10\.3\.1", "Save")
    page.get_by_label("Chart version").fill("10.0.0")
    shows(r"Bridge would refuse this.*Chart 10\.0\.0 is below 10\.1\.0", "Save anyway")

    visit(page, link, f"/gitlabs/new?namespace={namespace}")
    page.get_by_role("radio", name="Latest").check()
    page.get_by_label("Domain").fill("example.test")
    field(page, "name").fill("second")
    shows("Bridge would refuse this.*(PostgreSQL|psql)", "Create anyway")
    field(page, "name").fill("n" * 54)
    shows("Bridge would refuse this.*at most 53 characters", "Create anyway")


def test_each_objection_stands_beside_its_field_in_words(page, link, idle, namespace):
    visit(page, link, f"/siphons/new?namespace={namespace}&gitlab=gitlab")
    for path, value in leaves(addons.siphon()["spec"], "spec"):
        if path != "spec.version.type":
            field(page, path).fill(value)

    def objects(typed):
        for path, (text, _) in typed.items():
            field(page, path).fill(text)
        button(page, "Review").click()
        for path, (_, words) in typed.items():
            expect(field(page, path)).to_have_accessible_description(re.compile(f"^{words}"))
        expect(page.locator("#problem")).to_have_text(re.compile(r"^\d fields? needs? attention$"))

    mistakes = {
        "spec.queue.url": ("http://nats", "Start with nats://, such as nats://"),
        "spec.source.port": ("five", "Enter a whole number from 1 to 65535, such as 5432"),
        "spec.version.version": ("v2.0", "Enter a chart version of three numbers.*such as 10"),
        "spec.sink.username": ("", "This is required"),
    }
    objects(mistakes)
    for path, text in zip(mistakes, ("nats://nats", "5432", "2.0.0", "siphon"), strict=True):
        field(page, path).fill(text)
    objects(
        {
            "spec.sink.port": ("8123", "This is the ClickHouse native protocol port.*use 9000"),
            "name": ("s" * 32, "The name must be at most 31"),
        }
    )
    field(page, "spec.sink.port").fill("")
    field(page, "name").fill("siphon")
    objects(
        {
            "spec.chart.values": (
                "a: 1\nb:\n  c: 1\n  c: 2\n",
                "A key is repeated on line 4: this key is set on line 3",
            )
        }
    )


@pytest.mark.soak
def test_input_survives_a_switch_a_failed_save_and_a_reload_and_leaving_asks(page, faulty, idle, namespace):
    (link, proxy), asked = faulty, []
    edit(page, link, namespace)
    page.get_by_label("Chart version").fill("10.1.7")
    page.get_by_role("radio", name="Latest").check()
    page.get_by_role("radio", name="Static").check()
    group(page, "Redis").get_by_label("Host").fill("typed.invalid")
    button(page, "Remove Redis").click()
    button(page, "Set up Redis").click()
    registry = page.get_by_role("combobox", name="Registry")
    registry.select_option(label="On")
    button(page, "Set up Database").click()
    field(page, "spec.components.registry.database.host").fill("registry.invalid")
    for choice in ("Default", "On"):
        registry.select_option(label=choice)
    expect(field(page, "spec.components.registry.database.host")).to_have_value("registry.invalid")
    registry.select_option(label="Default")

    def holds_the_input():
        expect(page.get_by_label("Chart version")).to_have_value("10.1.7")
        expect(group(page, "Redis").get_by_label("Host")).to_have_value("typed.invalid")

    dialog = review(page)
    with proxy.refuse(403, verb="patch", dry_run=False):
        dialog.get_by_role("button", name=re.compile("^Save")).click()
        expect(page.get_by_role("alert")).to_contain_text("Nothing was saved")
    holds_the_input()

    page.on("dialog", lambda question: (asked.append(question.type), question.accept()))
    page.reload()
    expect(page.get_by_text("Your unsaved changes are back")).to_be_visible()
    holds_the_input()
    assert asked == ["beforeunload"]

    save(page, review(page))
    assert idle.get()["spec"]["redis"]["host"] == "typed.invalid"
    edit(page, link, namespace)
    expect(page.locator("#savebar")).to_contain_text("You see the result before")


def test_a_lost_answer_is_never_called_nothing_saved(page, faulty, idle, namespace):
    link, proxy = faulty
    edit(page, link, namespace)
    page.get_by_label("Domain").fill("first.test")
    with proxy.refuse(504, verb="patch", dry_run=False):
        review(page).get_by_role("button", name=re.compile("^Save")).click()
        expect(page.get_by_role("alert")).to_contain_text(
            re.compile("not known whether.*did not have it when last asked")
        )
    with proxy.cut(verb="patch", dry_run=False):
        save(page, review(page))
    assert idle.get()["spec"]["domain"] == "first.test"

    edit(page, link, namespace)
    page.get_by_label("Domain").fill("second.test")
    page.route(
        "**/gitlabs/gitlab",
        lambda it: (it.fetch(), it.abort()) if it.request.method == "PUT" else it.continue_(),
    )
    save(page, review(page))
    assert idle.get()["spec"]["domain"] == "second.test"


def test_an_orbit_shows_its_second_write_says_when_that_fails_and_reconnects_nothing(
    page, faulty, idle, api, namespace
):
    link, proxy = faulty
    api.patch("GitLabCore", "gitlab", {"metadata": {"labels": {"app.kubernetes.io/instance": "platform"}}})
    api.create(addons.siphon())
    visit(page, link, f"/orbits/new?namespace={namespace}&gitlab=gitlab")
    for path, value in leaves(addons.orbit()["spec"], "spec"):
        if not path.startswith(("spec.version.type", "spec.tls")):
            field(page, path).fill(value)

    dialog = review(page)
    second = dialog.get_by_role("region", name="This also changes GitLabCore gitlab")
    expect(second).to_contain_text("Argo CD manages GitLabCore gitlab")
    expect(second.locator("ins")).to_have_text(["+ orbitRef:", "+ name: gitlab-orbit"])
    with proxy.refuse(403, verb="patch", resource="gitlabcores", dry_run=False):
        button(dialog, "Create anyway").click()
        expect(page.get_by_role("alert")).to_contain_text(
            "The Orbit gitlab-orbit was saved, but spec.orbitRef of gitlab was not set"
        )

    edit(page, link, namespace, "orbits/{}/gitlab-orbit")
    field(page, "spec.graph.database").fill("other")
    dialog = review(page)
    expect(dialog).to_contain_text("gitlab is not connected to this Orbit, and saving leaves it so")
    save(page, dialog)
    assert api.get("Orbit", "gitlab-orbit")["spec"]["graph"]["database"] == "other"
    assert "orbitRef" not in idle.get()["spec"]


def test_the_add_on_forms_mark_what_is_required_show_defaults_and_are_filled_in(
    page, link, idle, api, namespace
):
    idle.edit(clickhouse=addons.gitlab_fields()["clickhouse"] | {"url": "https://events.invalid:8443"})
    expected = {
        "siphons": {
            "source.host": "postgresql.invalid",
            "sink.host": "events.invalid",
            "sink.ssl": "true",
            "sink.port": "9440",
            "sink.database": addons.DATALAKE,
        },
        "orbits": {
            "siphonRef.name": addons.SIPHON,
            "datalake.port": "8443",
            "graph.host": "events.invalid",
            "graph.ssl": "true",
        },
    }
    required = {
        "siphons": ("queue.url", "source.passwordSecretRef.name"),
        "orbits": ("datalake.user", "graph.database"),
    }
    for collection, filled in expected.items():
        visit(page, link, f"/{collection}/new?namespace={namespace}&gitlab=gitlab")
        for path, value in filled.items():
            expect(field(page, f"spec.{path}")).to_have_value(value)
        for path in ("version.version", *required[collection]):
            expect(field(page, f"spec.{path}")).to_have_attribute("aria-required", "true")
        expect(page.locator('label[for="spec.version.version"]')).to_contain_text("required")
        port = "source.port" if collection == "siphons" else "graph.port"
        expect(field(page, f"spec.{port}")).to_have_attribute("placeholder", re.compile(r"Default: \d+"))
        api.apply(addons.siphon())


@pytest.mark.soak
@pytest.mark.parametrize("which", ["stand-in", "real"])
def test_the_delete_dialog_lists_exactly_what_goes_and_what_stays(
    which, page, link, api, namespace, repository, start_controller, tmp_path
):
    directory = os.environ.get("GITLAB_CHARTS")
    if which == "real" and not directory:
        pytest.skip("GitLab's chart is not in this repository: set GITLAB_CHARTS to a directory of archives")
    chart = gitlab_archives(Path(directory))[-1] if which == "real" else gitlab.package("10.6.0", tmp_path)
    repository.publish(chart)
    for name in ("core", "secrets"):
        start_controller(f"gitlab-{name}-controller")

    def everything():
        served = {kind for kind, it in api.discover().items() if it.namespaced and "." not in kind}
        kinds = served - {*DERIVED, *UNLISTED}
        return {(kind, it["metadata"]["name"]) for kind in kinds for it in api.list(kind)}

    eventually(lambda: api.find("ConfigMap", "kube-root-ca.crt") and api.find("ServiceAccount", "default"))
    unrelated, version = everything() | {("GitLabCore", "gitlab")}, chart_metadata(chart)["version"]
    Instance(api).create(static(version)).runs(version)
    before = everything() - unrelated
    visit(page, link, f"/gitlabs/{namespace}/gitlab")
    expect(health(page)).to_contain_text("Ready")
    button(page, "Delete").click()
    page.get_by_label("to confirm").fill("gitlab")

    def listed(title):
        items = page.get_by_role("region", name=title).get_by_role("listitem").all_inner_texts()
        return {(kind.partition(" · ")[0], name) for name, kind in (it.split("\n") for it in items)}

    goes, stays = listed("Goes"), listed("Stays")
    button(page.get_by_role("dialog"), "Delete").click()

    assert goes | stays == before
    eventually(lambda: everything() - unrelated == stays, 180)
