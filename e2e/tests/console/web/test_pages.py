"""The pages tell the truth when something is wrong, and their controls act once. In Chromium."""

import re
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from bridge_console.web.app import Sources
from bridge_console.web.server import in_background, serve
from bridge_lab.cluster.proxy import Proxy
from bridge_lab.resources.instance import LEAN, Instance, static
from bridge_lab.standin import gitlab
from bridge_shared.charts.settings import ChartSettings
from bridge_shared.charts.values import nest

from .browsing import button, health, report, visit

BACKTRACE = "".join(f"/srv/gitlab/lib/step_{it}.rb:{it}:in `run'\n" for it in range(300))


@pytest.fixture
def running(api, kubelet, link, repository, start_controller, tmp_path):
    """An instance with a controller and a chart repository of its own."""
    repository.publish(*(gitlab.package(it, tmp_path) for it in ("10.1.0", "10.2.0")))
    start_controller("gitlab-core-controller", env={"DYNAMIC_CHART_POLL_INTERVAL": "500ms"})
    values = nest(
        {"shared-secrets.enabled": False, "upgradeCheck.enabled": False, "gitlab.migrations.backoffLimit": 0}
    )
    instance = Instance(api).assume_generated_secrets(kubelet)
    instance.create({"type": "Patch", "minor": "10.1"}, values=values, **LEAN).runs("10.1.0")
    return instance


def both_pages(page, link, namespace):
    fleet = page.context.new_page()
    visit(fleet, link, f"/?namespace={namespace}")
    visit(page, link, f"/gitlabs/{namespace}/gitlab")
    return fleet, fleet.get_by_role("row").last


@pytest.mark.soak
def test_an_outage_is_loudest_and_a_stop_is_none(page, link, running, api, kubelet, namespace, repository):
    fleet, row = both_pages(page, link, namespace)
    with kubelet.never_ready(namespace, name="-webservice-"):
        for pod in api.list("Pod", labels={"app": "webservice"}):
            api.delete("Pod", pod["metadata"]["name"])
        expect(page.locator("#notices > :first-child")).to_contain_text(
            re.compile("gitlab is down.*no ready pod")
        )
        expect(health(page)).to_contain_text("Down")
        button(fleet, "Ready 0").click()  # No filter hides it.
        expect(fleet.get_by_role("alert")).to_contain_text(f"{namespace}/gitlab has been down")
        expect(fleet).to_have_title(re.compile("^1 down"))
        button(fleet, "Need attention 1").click()
        expect(row).to_contain_text("Down")
    expect(health(page)).to_have_text("Ready")

    button(fleet, "All 1").click()
    button(page, "Stop").click()
    button(page.get_by_role("dialog"), "Stop GitLab").click()
    expect(health(page)).to_have_text("Stopped")
    expect(row).to_contain_text("Stopped")
    expect(fleet.locator("#outages")).to_be_empty()
    expect(button(page, "Restart")).to_be_disabled()
    button(page, "Start").click()
    expect(health(page)).to_have_text("Ready")

    generations = running.generations()
    button(page, "Restart").click()
    page.get_by_label("Component").select_option("sidekiq")
    button(page, "Restart pods").click()
    expect(page.get_by_role("region", name="Events")).to_contain_text("Restarted gitlab-sidekiq")
    assert running.generations() == generations | {"sidekiq": generations["sidekiq"] + 1}

    expect(row).to_contain_text("Up to date")
    repository.down()
    expect(row).to_contain_text(re.compile(r"Version check failsLast checked \d+\ss ago"))
    expect(page.locator("#notices")).to_contain_text("The check for new versions fails")
    repository.up()
    expect(row).to_contain_text("Up to date")


@pytest.mark.soak
def test_a_failure_leads_with_its_error_has_its_whole_log_and_outlasts_a_suspension(
    page, link, running, kubelet, namespace
):
    log = f"== first line\nPG::UndefinedTable: no users, with {gitlab.POSTGRESQL_PASSWORD}\n{BACKTRACE}"
    kubelet.fail(namespace, name="-pre-", log=log)
    running.set_version(static("10.2.0"))
    _, row = both_pages(page, link, namespace)
    upgrade = page.get_by_role("region", name="Upgrade")
    expect(upgrade.get_by_role("group")).to_have_text(
        re.compile(r"^PG::UndefinedTable: no users, with \[redacted\]")
    )

    button(upgrade, "Show the whole log").click()
    whole = page.get_by_role("dialog").get_by_role("group")
    expect(whole).to_have_text(
        re.compile(r"== first line.*\[redacted\].*step_0\.rb.*step_299\.rb", re.DOTALL)
    )
    button(page, "Close").click()

    button(page, "Suspend").click()
    running.shows("Suspended", "True")
    expect(health(page)).to_have_text("SuspendedUpgrade failed")
    expect(upgrade.get_by_role("alert")).to_contain_text("PG::UndefinedTable")
    expect(row).to_contain_text(re.compile("SuspendedUpgrade failed.*10.2.0 failed"))


def test_a_suspension_hides_no_other_failure_either(page, link, idle, api, namespace):
    report(
        api, version="10.1.0", conditions=["Ready=False SecretLost: Gone.", "Stalled=True SecretLost: Gone."]
    )
    fleet, _ = both_pages(page, link, namespace)

    expect(health(page)).to_have_text("SuspendedStalled")
    expect(page.locator("#notices")).to_contain_text("Secret lostGone.")
    expect(button(fleet, "Need attention 1")).to_be_visible()


def test_a_cluster_that_never_answers_marks_the_page_within_seconds(page, faulty, idle, namespace):
    link, proxy = faulty
    visit(page, link, f"/gitlabs/{namespace}/gitlab")
    expect(health(page)).to_have_text("Suspended")

    with proxy.hang():
        # The UI's own call to the cluster gives up only after 30 seconds.
        expect(page.locator("#connection")).to_contain_text(
            "has not answered for some seconds", timeout=20_000
        )
        expect(page.locator("#content")).to_have_class(re.compile("stale"))
    expect(page.locator("#connection")).to_be_empty()


def test_a_tab_never_writes_to_a_cluster_that_it_does_not_name(page, cluster, idle, namespace, tmp_path):
    """The second cluster is the same one under another address, so that a write would have succeeded."""
    charts = ChartSettings(helm_charts=tmp_path, enable_dynamic_chart_pull=False)
    form = page.context.new_page()
    with serve(Sources(charts, str(cluster.kubeconfig)), port=0) as first:
        visit(page, first.url, f"/gitlabs/{namespace}/gitlab")
        visit(form, first.url, f"/gitlabs/{namespace}/gitlab/edit")
        form.get_by_label("Domain").fill("other.test")
        button(form, "Review").click()
        expect(form.get_by_role("button", name=re.compile("^Save"))).to_be_enabled()
        expect(page.locator("#session")).to_contain_text(urlsplit(first.cluster).netloc)

    with ExitStack() as stack:
        other = stack.enter_context(Proxy(cluster)).write_kubeconfig(tmp_path / "other")
        second = stack.enter_context(
            serve(Sources(charts, str(other)), port=urlsplit(first.origin).port, token=first.token)
        )
        form.get_by_role("button", name=re.compile("^Save")).click()
        expect(form.get_by_role("alert")).to_contain_text(f"now acts on {second.cluster}")
        expect(page.get_by_role("alert")).to_contain_text("The UI now acts on another cluster")
        for tab in (page, form):
            expect(tab.locator("#session")).not_to_contain_text(urlsplit(first.cluster).netloc)
        assert idle.get()["spec"]["domain"] == "example.test"

        button(page, "Reload").click()
        expect(page.locator("#session")).to_contain_text(urlsplit(second.cluster).netloc)


@pytest.mark.parametrize(("name", "opposite"), [("Hold upgrades", "Unhold upgrades"), ("Suspend", "Resume")])
def test_a_double_click_takes_effect_once(page, link, api, audit, namespace, name, opposite):
    Instance(api).create(static("10.1.0"))
    visit(page, link, f"/gitlabs/{namespace}/gitlab")
    box, mark = button(page, name).bounding_box(), audit.mark()

    page.mouse.click(box["x"] + box["width"] - 5, box["y"] + 5)
    expect(
        button(page, opposite)
    ).to_be_enabled()  # The worst case: the opposite is there for the second click.
    button(page, opposite).hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)

    for _ in range(2):
        page.wait_for_event("response", lambda it: it.url.endswith("/overview"))
    assert len(audit.since(mark).writes(namespace=namespace, resource="gitlabcores")) == 1
    expect(button(page, opposite)).to_be_visible()


def test_the_filter_is_in_the_address_and_survives_the_way_back(page, link, api, namespace):
    for name in ("code", "code-staging", "other"):
        Instance(api, name).create(static("10.1.0"))
        report(api, name, conditions=[f"Ready={name != 'code'} Some: Message."])
    visit(page, link, f"/?namespace={namespace}")
    page.get_by_role("searchbox").fill("code")
    button(page, "Ready 2").click()
    assert urlsplit(page.url).query == f"namespace={namespace}&search=code&show=Ready"

    page.get_by_role("link", name="code-staging").click()
    expect(page.get_by_role("region", name="Chain")).to_be_visible()
    page.go_back()

    expect(page.get_by_role("searchbox")).to_have_value("code")
    expect(page.locator("a.name")).to_have_text(["code-staging"])


@pytest.mark.parametrize(
    ("status", "sentence"),
    [
        (401, "Log in to the cluster again"),
        (403, "ask the cluster's administrator"),
        (500, "API server has failed. Try again"),
    ],
)
def test_an_error_of_the_cluster_is_a_sentence_with_what_to_do(
    page, faulty, idle, namespace, status, sentence
):
    link, proxy = faulty
    proxy.refuse(status, resource="gitlabcores")

    visit(page, link, f"/gitlabs/{namespace}/gitlab")

    expect(page.get_by_role("alert")).to_contain_text(sentence)
    expect(page.locator(".detail code")).to_be_hidden()


def test_a_lack_of_rights_and_a_fault_of_the_page_are_sentences_too(
    page, cluster, idle, namespace, module_repository, link, tmp_path
):
    kubeconfig = cluster.reader_kubeconfig(tmp_path / "config", namespace, "gitlabcores")
    with in_background(kubeconfig, module_repository.url) as limited:
        visit(page, limited, "/gitlabs/default/gitlab")
        expect(page.get_by_role("alert")).to_contain_text(
            "may not get gitlabcores in the namespace default. Ask"
        )

    page.route("**/openapi.json", lambda route: route.fulfill(json={}))
    visit(page, link, "/gitlabs/new")
    expect(page.get_by_role("alert")).to_contain_text("This is a fault in Bridge. Reload the page")
    expect(page.get_by_text("TypeError")).to_be_hidden()
