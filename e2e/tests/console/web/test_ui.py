"""The web UI in Chromium, against a real control plane and controllers, with the stand-in chart."""

import re

import pytest
import yaml
from playwright.sync_api import expect

from bridge_console.web.server import in_background
from bridge_lab.assertions.waiting import eventually
from bridge_lab.programs.checkout import SCRIPTS
from bridge_lab.resources import addons
from bridge_lab.resources.instance import LEAN, NO_MIGRATIONS, Instance, static
from bridge_lab.standin import gitlab
from bridge_shared.api import crds, names
from bridge_shared.api.gitlabcore import GitLabCore
from bridge_shared.charts.values import nest

from .browsing import MARKUP, button, fill_secret, group, health, leaves, review, save, visit


def test_an_instance_is_created_by_form_and_deleted_as_previewed(page, link, controller, api, namespace):
    gitlab.apply_prerequisites(api)
    visit(page, link, f"/?namespace={namespace}")
    expect(page.get_by_text("No instances yet")).to_be_visible()
    assert "token" not in page.url
    page.get_by_role("link", name="New instance").click()

    expect(page.get_by_role("radio", name="Latest")).to_have_accessible_name(re.compile(r"now 10\.3\.1"))
    page.get_by_role("radio", name="Previous").check()
    expect(page.get_by_label("Chart major")).to_contain_text("10 (selects 10.2.4)")
    page.get_by_label("Domain").press_sequentially("Not a domain")
    for title in ("PostgreSQL", "Redis"):
        group(page, title).get_by_label("Host").fill(f"{title.lower()}.invalid")
        fill_secret(group(page, title, "Password Secret"), title.lower(), "password")
    storage = group(page, "Connection Secret")
    for name, key, verdict in (
        ("absent", "connection", "No such Secret"),
        ("object-storage", "other", "no such key. It has: connection"),
        ("object-storage", "connection", "The Secret and its key exist"),
    ):
        fill_secret(storage, name, key)
        expect(storage.get_by_role("status")).to_contain_text(verdict)
    page.get_by_role("combobox", name="Agent server").select_option(label="Off")
    page.get_by_role("textbox", name="Values").fill("global:\n  time_zone: UTC\n")

    button(page, "Review").click()
    expect(page.get_by_label("Domain")).to_have_accessible_description(re.compile("^Enter a domain"))
    expect(page.get_by_label("Domain")).to_be_focused()
    page.get_by_label("Domain").fill("example.test")
    save(page, review(page), "Create")

    assert Instance(api).get()["spec"] == gitlab.minimal_spec({"type": "Previous", "major": 10}) | {
        "edition": "ee",
        "components": {"kas": {"enabled": False}},
        "chart": {"values": {"global": {"time_zone": "UTC"}}},
    }
    expect(health(page)).to_have_text("Ready")
    expect(page.locator("#facts")).to_contain_text("10.2.4")
    expect(page.get_by_role("region", name="Workloads")).to_contain_text("gitlab-webservice-default")

    with page.expect_response("**/deletion") as answer:
        button(page, "Delete").click()
    dialog, preview = page.get_by_role("dialog"), answer.value.json()
    expect(dialog.get_by_role("region", name="Goes")).to_contain_text("gitlab-webservice-default")
    for kept in ("repo-data-gitlab-gitaly-0", "gitlab-rails-secret", "release-record"):
        expect(dialog.get_by_role("region", name="Stays")).to_contain_text(kept)
    expect(button(dialog, "Delete")).to_be_disabled()
    dialog.get_by_label("to confirm").fill("gitlab")
    button(dialog, "Delete").click()
    eventually(lambda: api.find("GitLabCore", "gitlab") is None, 180)
    eventually(lambda: not any(api.find(it["kind"], it["name"]) for it in preview["goes"]), 180)
    assert all(api.find(it["kind"], it["name"]) for it in preview["stays"])


@pytest.mark.soak
def test_an_upgrade_is_watched_through_a_rejection_a_hold_a_failure_and_a_retry(
    page, link, controller, api, namespace, kubelet, module_repository, tmp_path
):
    instance = Instance(api).create({"type": "Patch", "minor": "10.1"}, components=LEAN["components"])
    visit(page, link, f"/gitlabs/{namespace}/gitlab")
    page.evaluate("window.neverReloaded = true")
    fleet = page.context.new_page()
    visit(fleet, link, f"/?namespace={namespace}")
    row, upgrade = fleet.get_by_role("row").last, page.get_by_role("region", name="Upgrade")
    expect(health(page)).to_have_text("Ready")
    expect(row).to_contain_text(re.compile("Patch.*minor 10.1.*Up to date"))

    module_repository.publish(gitlab.package("10.1.1", tmp_path, refusal=f"broken {MARKUP}"))
    expect(page.locator("#notices")).to_contain_text("Chart 10.1.1 was rejected. 10.1.0 keeps running")
    expect(page.locator("#notices")).to_contain_text(f"broken {MARKUP}")
    expect(row).to_contain_text("10.1.1 rejected")

    button(page, "Hold upgrades").click()
    expect(health(page)).to_contain_text("Upgrades held")
    module_repository.publish(gitlab.package("10.1.2", tmp_path))
    expect(page.locator("#notices")).to_contain_text("Chart 10.1.2 is waiting to roll out")
    expect(row).to_contain_text("10.1.2 is waiting")

    failing = kubelet.fail(namespace, name="-pre-", log=f"PG::Error: {MARKUP}\n")
    held = kubelet.hold(namespace, name="-post-")
    button(page, "Unhold upgrades").click()
    expect(upgrade.get_by_role("group", name="The end of the Job's log")).to_contain_text(MARKUP)
    expect(upgrade).to_contain_text("Run pre-deployment migrations, Failed")
    expect(health(page)).to_have_text("Stalled")
    expect(row).to_contain_text("10.1.2 failed")
    assert page.locator("main img, main b").count() == 0

    failing.lift()
    button(page, "Retry").click()
    button(page, "Suspend").focus()
    expect(upgrade).to_contain_text("Run post-deployment migrations, Active")
    expect(upgrade).to_contain_text("Run pre-deployment migrations, Done")
    expect(row).to_contain_text("Upgrading to 10.1.2")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    held.lift()
    expect(health(page)).to_have_text("Ready")
    expect(page.get_by_role("region", name="History")).to_contain_text(
        re.compile("Upgrade 10.1.2.*Succeeded")
    )
    expect(button(page, "Suspend")).to_be_focused()
    assert instance.status["version"] == "10.1.2"
    assert page.evaluate("window.neverReloaded")


@pytest.fixture
def newer_crd(cluster):
    """The CRD of a later release, with two fields that this one has never heard of."""
    newer = crds.definition(GitLabCore)
    spec = newer["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
    spec["window"] = spec["redis"]["properties"]["cluster"] = {"type": "string"}
    cluster.install_crds([newer])
    yield
    cluster.install_crds([crds.definition(GitLabCore)])


def test_a_save_keeps_the_fields_that_the_form_does_not_know(page, link, newer_crd, idle, namespace):
    eventually(lambda: idle.edit(window="Sunday", redis={"cluster": "east"}) or idle.get()["spec"]["window"])
    before = idle.get()["spec"]
    visit(page, link, f"/gitlabs/{namespace}/gitlab/edit")
    expect(page.locator("#editor")).to_contain_text("spec.redis.cluster spec.window")

    group(page, "Redis").get_by_label("Host").fill("other.invalid")
    dialog = review(page)
    expect(dialog.locator("del, ins")).to_have_text(["- host: redis.invalid", "+ host: other.invalid"])
    save(page, dialog)
    assert idle.get()["spec"] == before | {"redis": before["redis"] | {"host": "other.invalid"}}


def test_patches_are_kept_and_edited_with_their_line_breaks(page, link, idle, namespace):
    kept = {"target": {"kind": "Job"}, "patch": "- op: remove\n  path: /spec/backoffLimit\n"}
    idle.edit(chart={"patches": [kept, kept]})
    before = idle.get()["spec"]
    visit(page, link, f"/gitlabs/{namespace}/gitlab/edit")
    text = group(page, "Patches 2").get_by_role("textbox", name="Patch")
    expect(text).to_have_value(kept["patch"])

    text.fill(typed := "- op: add\n  path: /spec/backoffLimit\n  value: 1\n")
    save(page, review(page))
    assert idle.get()["spec"]["chart"] == before["chart"] | {"patches": [kept, kept | {"patch": typed}]}


def test_the_review_says_what_the_controller_will_do(page, link, idle, namespace, helm_on_path):
    page.goto(link.replace("/#", f"/gitlabs/{namespace}/gitlab/edit#"))
    page.get_by_label("Domain").fill("other.test")
    effects = review(page).get_by_role("region", name="Effects")
    expect(effects).to_contain_text("Install, chart 10.1.0.")
    expect(effects).to_contain_text("It is suspended")


def test_a_conflicting_edit_is_refused_and_both_changes_can_be_kept(page, link, idle, namespace):
    visit(page, link, f"/gitlabs/{namespace}/gitlab/edit")
    page.get_by_label("Domain").fill("mine.test")
    dialog = review(page)
    idle.edit(edition="ce", chart={"values": {"theirs": 1}})
    theirs = idle.get()["spec"]

    button(dialog, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Someone else changed this")
    assert idle.get()["spec"] == theirs

    button(page, "Reapply my changes").click()
    expect(dialog.locator("ins")).to_have_text(["+ domain: mine.test"])
    save(page, dialog)
    assert idle.get()["spec"] == theirs | {"domain": "mine.test"}


def test_lists_are_edited_and_yaml_comes_first_under_gitops(page, link, idle, namespace):
    idle.annotate("argocd.argoproj.io/tracking-id", "gitlab")
    idle.edit(certificates={"customCAs": [{"secret": "first"}, {"secret": "second"}]})
    visit(page, link, f"/gitlabs/{namespace}/gitlab/edit")
    button(page, "Remove Custom CAs 1").click()
    button(page, "Add to Custom CAs").click()
    group(page, "Custom CAs 2").get_by_label("ConfigMap").fill("third")
    group(page, "Custom CAs 2").get_by_label("Keys").press_sequentially("a.crt\nb.crt")

    dialog = review(page)
    expect(dialog).to_contain_text("Argo CD manages this resource")
    expect(dialog.locator("footer button")).to_have_text(["Keep editing", "Copy as YAML", "Save anyway"])
    button(dialog, "Copy as YAML").click()
    expect(button(dialog, "Copied")).to_be_visible()
    assert yaml.safe_load(page.evaluate("navigator.clipboard.readText()"))["spec"] == idle.get()["spec"] | {
        "certificates": {
            "customCAs": [{"secret": "second"}, {"configMap": "third", "keys": ["a.crt", "b.crt"]}]
        }
    }


@pytest.mark.soak
def test_a_siphon_and_an_orbit_are_added_from_the_chain(page, link, idle, api, namespace):
    visit(page, link, f"/gitlabs/{namespace}/gitlab")
    for title, manifest in (("Siphon", addons.siphon()), ("Orbit", addons.orbit())):
        page.get_by_role("link", name=f"Add {title}").click()
        wanted = dict(leaves(manifest["spec"], "spec"))
        for path, value in wanted.items():
            if not path.startswith(("spec.gitlabRef", "spec.siphonRef", "spec.version.type", "spec.tls")):
                page.locator(f'[id="{path}"]').fill(str(value))
        dialog = review(page)
        assert ("Sets spec.orbitRef" in dialog.inner_text()) == (title == "Orbit")
        save(page, dialog, "Create")
        expect(page.get_by_text("Waiting for the controller")).to_be_visible()

    assert api.get("Orbit", "gitlab-orbit")["spec"]["siphonRef"] == {"name": "gitlab-siphon"}
    assert idle.get()["spec"]["orbitRef"] == {"name": "gitlab-orbit"}
    page.get_by_role("region", name="Chain").get_by_role("link", name="gitlab-siphon").click()
    expect(page.get_by_role("heading", name="gitlab-siphon")).to_be_visible()
    button(page, "Delete").click()
    expect(page.get_by_role("dialog")).to_contain_text("The Orbit gitlab-orbit uses this Siphon")


@pytest.mark.soak
def test_rules_are_set_in_the_form_and_an_emergency_passes_them(
    page, link, controller, api, kubelet, namespace
):
    values = nest({"shared-secrets.enabled": False, "upgradeCheck.enabled": False} | NO_MIGRATIONS)
    instance = Instance(api).assume_generated_secrets(kubelet).create(static("10.1.0"), values=values, **LEAN)
    instance.runs("10.1.0")
    visit(page, link, f"/gitlabs/{namespace}/gitlab/edit")
    page.get_by_label("Time zone").fill("Europe/Berlin")
    button(page, "Add to Windows").click()
    window = group(page, "Windows 1")
    window.get_by_label("Days").fill("sat\nSunday")
    window.get_by_label("Start").fill("25:00")
    window.get_by_label("Duration").fill("4h")
    button(page, "Add to Freezes").click()
    for label, text in {"From": "2020-01-01", "Until": "2999-01-01", "Reason": MARKUP}.items():
        group(page, "Freezes 1").get_by_label(label).fill(text)
    button(page, "Review").click()
    expect(window).to_contain_text("This must be a time of day")
    window.get_by_label("Start").fill("02:00")
    save(page, review(page))
    assert instance.get()["spec"]["upgrade"]["windows"] == [
        {"days": ["sat", "Sunday"], "start": "02:00", "duration": "4h"}
    ]

    instance.set_version(static("10.2.4"))
    expect(page.locator("#notices")).to_contain_text(
        f"Freeze: A freeze ({MARKUP}) lasts until Wed 2999-01-02 00:00 CET."
    )
    expect(page.locator("#notices time")).to_have_attribute("datetime", "2999-01-05T01:00:00Z")
    expect(page.locator("#facts")).to_contain_text("Not before")
    button(page, "Upgrade now").click()
    button(page.get_by_role("dialog"), "Upgrade to 10.2.4").click()
    instance.runs("10.2.4")
    expect(button(page, "Upgrade now")).to_have_count(0)


def test_backups_and_a_restore_are_shown_as_text(page, link, api, idle, namespace, controller):
    """Its status is written here, so the controller must leave it alone."""
    controller.stop()
    try:
        warned = {"status": "False", "lastTransitionTime": "2026-01-02T00:00:00Z"}
        status = {
            "backups": [{"id": MARKUP, "chartVersion": "10.1.0", "leavesOut": ["ClickHouse"]}],
            "restore": {"backup": MARKUP, "phase": "Restoring", "message": MARKUP, "unfinished": True},
            "conditions": [
                warned | {"type": "BackedUp", "reason": "BackupFailed", "message": f"No bucket {MARKUP}"},
                warned | {"type": "SecretsExported", "reason": "SecretsExportOutdated", "message": "Again."},
            ],
        }
        api.patch("GitLabCore", "gitlab", {"status": status}, subresource="status")
        visit(page, link, f"/gitlabs/{namespace}/gitlab")
        backups, restore = (page.get_by_role("region", name=it) for it in ("Backups", "Restore"))
        expect(backups.get_by_role("cell")).to_have_text([MARKUP, "10.1.0", "", "ClickHouse"])
        expect(backups).to_contain_text(f"The last backup failedNo bucket {MARKUP}")
        expect(backups).to_contain_text("The secrets export is out of date")
        expect(restore).to_contain_text("Stop the database's clients, DoneRestore the data, Active")
        expect(restore.get_by_role("status")).to_contain_text(MARKUP)
        assert page.locator("main img, main b").count() == 0
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

        button(page, "Back up now").click()
        expect(backups).to_contain_text("A backup is waiting to start")
        expect(button(page, "Back up now")).to_be_disabled()
    finally:
        controller.start()


@pytest.mark.soak
def test_a_backup_is_taken_and_a_failed_restore_is_followed_and_retried(
    page, link, controller, api, kubelet, namespace, with_toolbox, cluster, helm_on_path
):
    instance = with_toolbox(api)
    instance.runs("10.1.0")
    visit(page, link, f"/gitlabs/{namespace}/gitlab/edit")
    button(page, "Set up Backup").click()
    group(page, "Backup").get_by_label("Max age").fill("12h")
    save(page, review(page))
    assert instance.get()["spec"]["upgrade"]["backup"] == {"maxAge": "12h"}

    backups, restore = (page.get_by_role("region", name=it) for it in ("Backups", "Restore"))
    expect(backups).to_contain_text("There is no backup")
    button(page, "Back up now").click()
    taken = instance.until(lambda it: it["backups"])["backups"][0]["id"]
    expect(backups.get_by_role("row").last).to_contain_text(taken)
    expect(backups).to_contain_text("No secrets export is known")

    failing = kubelet.fail(namespace, name="-restore-", log=f"ERROR: {MARKUP}\n")
    asking = ("restore", "-n", namespace, "--backup", taken, "--yes", "--no-wait")
    cluster.run(SCRIPTS / "kubectl-bridge", *asking)
    expect(restore.get_by_role("alert")).to_contain_text("The restore failed")
    expect(restore.get_by_role("alert")).to_contain_text(MARKUP)

    editor = page.context.new_page()
    visit(editor, link, f"/gitlabs/{namespace}/gitlab/edit")
    editor.get_by_label("Domain").fill("other.test")
    expect(review(editor).get_by_role("region", name="Effects")).to_contain_text("A restore is unfinished")
    editor.close()

    failing.lift()
    button(page, "Retry").click()
    expect(restore).to_contain_text("The restore succeeded")
    expect(health(page)).to_have_text("ReadyUpgrades held")


def test_a_read_only_identity_sees_its_namespace_and_can_only_draft(
    page, cluster, idle, namespace, module_repository, tmp_path
):
    kubeconfig = cluster.reader_kubeconfig(tmp_path / "config", namespace, "gitlabcores")
    with in_background(kubeconfig, module_repository.url) as link:
        visit(page, link, "/")
        expect(page.get_by_text("You may not list every namespace")).to_be_visible()
        expect(page.locator("#session")).to_contain_text(f"system:serviceaccount:{namespace}:reader")
        assert page.get_by_role("link", name="New instance").count() == 0

        page.get_by_role("link", name="gitlab", exact=True).click()
        expect(page.locator("#notices")).to_contain_text("You may not list Deployment")
        expect(page.get_by_role("region", name="Chain")).to_contain_text("None that you can see")
        for control in ("Resume", "Hold upgrades", "Delete"):
            expect(button(page, control)).to_be_disabled()

        page.get_by_role("link", name="Draft a change").click()
        expect(group(page, "Redis").get_by_role("status")).to_contain_text("Cannot be checked")
        page.get_by_label("Domain").fill("mine.test")
        dialog = review(page)
        expect(dialog).to_contain_text("You may not save this")
        expect(dialog.locator("ins")).to_have_text(["+ domain: mine.test"])
        expect(button(dialog, "Save")).to_be_disabled()

        other = page.context.new_page()
        visit(other, link, "/gitlabs/default/gitlab")
        expect(other.get_by_role("alert")).to_contain_text("You do not have access")


def test_a_page_says_when_it_lacks_its_token_or_its_server_and_recovers(page, link, idle, namespace):
    page.goto(f"{link.partition('#')[0]}gitlabs/{namespace}/gitlab")
    expect(page.get_by_role("alert")).to_contain_text("This page needs its link")
    visit(page, link, f"/gitlabs/{namespace}/gitlab")
    expect(health(page)).to_have_text("Suspended")

    page.context.set_offline(True)
    expect(page.locator("#connection")).to_contain_text("Disconnected")
    expect(health(page)).to_have_text("Suspended")
    idle.annotate(names.HOLD_UPGRADES, "true")
    page.context.set_offline(False)
    expect(health(page)).to_contain_text("Upgrades held")
    expect(page.locator("#connection")).to_be_empty()


def test_the_api_reference_needs_no_token(page, link):
    page.goto(f"{link.partition('#')[0]}docs")
    expect(page.get_by_text("/api/v1/chart-versions")).to_be_visible()
    page.locator("#SiphonSpec summary").click()
    expect(page.get_by_role("row", name="sink.port")).to_contain_text("maximum: 65535")
