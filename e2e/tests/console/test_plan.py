"""`kubectl-bridge plan`, held against what the controller then does."""

import json
import os
from collections import Counter
from functools import partial

import pytest
import yaml
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from bridge_console.errors import CommandError
from bridge_console.main import app
from bridge_lab.assertions.waiting import eventually
from bridge_lab.cluster import manifests
from bridge_lab.cluster.audit import ADMIN
from bridge_lab.cluster.manifests import config_source
from bridge_lab.programs.checkout import SCRIPTS
from bridge_lab.programs.processes import LOOPBACK, free_port
from bridge_lab.resources import addons, rules
from bridge_lab.resources.instance import LEAN, NO_MIGRATIONS, Instance, latest, static
from bridge_lab.standin import addons as standin
from bridge_lab.standin import gitlab
from bridge_shared.api import names
from bridge_shared.charts.values import merge, nest
from bridge_shared.release.objects import pods

NO_HOOK_SECRETS = {"chart": {"values": nest({"shared-secrets.enabled": False})}}
NO_JOBS = {"chart": {"values": nest(NO_MIGRATIONS | {"upgradeCheck.enabled": False})}}
KINDS = (
    "ConfigMap",
    "Deployment",
    "HorizontalPodAutoscaler",
    "PodDisruptionBudget",
    "Service",
    "StatefulSet",
)
EXTRA = """
{{- range $name, $data := .Values.extra }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ $name }} }, data: {{ toJson $data }} }
{{- end }}
"""


@pytest.fixture(scope="module")
def charts(module_repository, tmp_path_factory):
    directory = tmp_path_factory.mktemp("charts")
    for version in ("10.1.0", "10.2.0", "10.2.3", "10.3.0"):
        module_repository.publish(gitlab.package(version, directory, extra_templates={"extra.yaml": EXTRA}))
    module_repository.publish(gitlab.package("10.0.0", directory, refusal="this chart is broken"))
    return module_repository


@pytest.fixture(scope="module")
def controller(charts, start_module_controller):
    return start_module_controller("gitlab-core-controller", env={"REFERENCE_POLL_INTERVAL": "1s"})


@pytest.fixture
def plan(charts, helm_on_path, tmp_path, monkeypatch):
    """Plans the documents. With no kubeconfig among the options, there is no cluster."""
    for name, value in {
        "KUBECONFIG": tmp_path / "absent",
        "XDG_CACHE_HOME": tmp_path,
        "HELM_CHARTS": tmp_path,
        "DYNAMIC_CHART_REPOSITORY": charts.url,
        "DYNAMIC_CHART_ALLOW_HTTP": "true",
        "ENABLE_DYNAMIC_CHART_PULL": "true",
    }.items():
        monkeypatch.setenv(name, str(value))

    def run(documents, *options, code=0, text=False):
        (file := tmp_path / "site.yaml").write_text(yaml.safe_dump_all(documents))
        arguments = ["plan", "-f", str(file), *map(str, options), *([] if text else ["-o", "json"])]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.stdout if text else json.loads(result.stdout)["items"][0]

    return run


class Site:
    def __init__(self, api, cluster, audit, controller, plan):
        self.api, self.audit, self.controller, self.instance = api, audit, controller, Instance(api)
        self._cluster, self._plan, self._revisions = cluster, plan, Counter()

    def plan(self, *documents, kubeconfig=None, **options):
        mark = self.audit.mark()
        where = ["-n", self.api.namespace, "--kubeconfig", kubeconfig or self._cluster.kubeconfig]
        found = self._plan(documents, *where, **options)
        assert not self.audit.since(mark).writes(user=ADMIN, namespace=self.api.namespace)
        return found

    def merge(self, *documents):
        self._cluster.kubectl(
            "apply", "-n", self.api.namespace, "-f", "-", stdin=yaml.safe_dump_all(documents)
        )

    def objects(self):
        """Each object of the release, as far as the release sets it."""
        return {
            (kind, it["metadata"]["name"]): (it.get("spec"), it.get("data"), it["metadata"]["labels"])
            for kind in KINDS
            for it in self.instance.children(kind)
        }

    def fulfils(self, *documents):
        """Plans, merges, and checks each promise against the cluster and the audit log."""
        plan = self.plan(*documents)
        before, mark = self.objects(), self.audit.mark()
        done = len(self.instance.status.get("history", [])) if plan["running"] else 0
        self.merge(*documents)
        self.instance.until(lambda it: len(it["history"]) >= done + len(plan["stages"]))
        history = self.instance.runs(plan["stages"][-1]["version"])["history"][done:]
        eventually(
            lambda: not {(it["kind"], it["name"]) for it in effects(plan, "Removed")} & {*self.objects()}
        )
        after = self.objects()

        assert [(it["action"], it["version"]) for it in history] == [
            (it["action"], it["version"]) for it in plan["stages"]
        ]
        happened = dict.fromkeys(after.keys() - before.keys(), "Added")
        happened |= dict.fromkeys(before.keys() - after.keys(), "Removed")
        happened |= {key: "Changed" for key in before.keys() & after.keys() if before[key] != after[key]}
        for_hooks = {("ConfigMap", name): "Added" for name in tasks(plan, "Creates")}
        assert happened == for_hooks | {(it["kind"], it["name"]): it["effect"] for it in plan["changes"]}

        writes = self.audit.since(mark).writes(user=self.controller.user, namespace=self.api.namespace)
        jobs = [it.body for it in writes.where(resource="jobs", verb="create")]
        assert [it["metadata"]["name"] for it in jobs] == tasks(plan, "Runs")
        templates = {
            name: [spec["template"]]
            for (_, name), (spec, _, _) in before.items()
            if "template" in (spec or {})
        }
        assert self.rollouts(templates) == Counter(tasks(plan, "Restarts"))
        applied = [*jobs, *(it.body for it in writes if it.resource in ("deployments", "statefulsets"))]
        images = {
            it["image"]
            for obj in applied
            if "kind" in obj and "spec" in obj
            for it in pods.containers_of(obj)
        }
        assert images <= set(plan["images"])
        return plan

    def rollouts(self, earlier):
        """How many pod templates Kubernetes itself has counted since the last call."""
        revisions = Counter(
            owner["name"]
            for kind in ("ReplicaSet", "ControllerRevision")
            for it in self.api.list(kind)
            for owner in it["metadata"]["ownerReferences"]
        )
        new, self._revisions = revisions - self._revisions, revisions
        return Counter({name: count for name, count in new.items() if name in earlier})


@pytest.fixture
def site(api, cluster, audit, kubelet, controller, plan):
    gitlab.apply_prerequisites(api)
    Instance(api).assume_generated_secrets(kubelet)
    return Site(api, cluster, audit, controller, plan)


def core(version, *more):
    spec = merge(gitlab.minimal_spec(version), LEAN, NO_HOOK_SECRETS, *more)
    return {
        "apiVersion": names.API_VERSION,
        "kind": "GitLabCore",
        "metadata": {"name": "gitlab"},
        "spec": spec,
    }


def values(flat):
    return {"chart": {"values": nest(flat)}}


def effects(plan, effect):
    return [it for it in plan["changes"] if it["effect"] == effect]


def tasks(plan, does):
    return [it["name"] for stage in plan["stages"] for it in stage["tasks"] if it["does"] == does]


def reasons(plan):
    return [it["reason"] for it in plan["refusals"]]


def test_what_plan_predicts_is_what_then_happens(site):
    generated = partial(manifests.secret, "gitlab-gitaly-secret")
    site.api.create(generated({"token": "a-token"}, labels={"app": "gitlab", "release": "gitlab"}))
    exporter = {"components": {"gitlabExporter": {"enabled": True}}}
    install = site.fulfils(core(static("10.1.0"), exporter, values({"extra.old.a": "b"})))
    assert len(effects(install, "Added")) > 10

    edited = core(static("10.1.0"), values({"extra.new.a": "b", "gitlab.webservice.extraEnv.COLOUR": "teal"}))
    edit = site.fulfils(edited)
    assert tasks(edit, "Restarts") == ["gitlab-webservice-default"]
    assert {"old", "gitlab-gitlab-exporter"} <= {it["name"] for it in effects(edit, "Removed")}
    assert "value: teal" in "\n".join(line for it in edit["changes"] for line in it["diff"] if line[0] == "+")
    assert site.plan(edited, text=True).endswith("Plan: no object changes.\n")

    following = core(latest(), values({"extra.new.a": "c"}))
    upgrade = site.fulfils(following)
    assert [it["version"] for it in upgrade["charts"]] == ["10.2.3", "10.3.0"]
    assert Counter(tasks(upgrade, "Restarts"))["gitlab-webservice-default"] == 4

    rotated = manifests.secret("redis", {"password": "another-password"})
    restarts = Counter(tasks(site.plan(following, rotated), "Restarts"))
    assert restarts
    assert "gitlab-gitaly" in tasks(site.plan(following, generated({"token": "another"})), "Restarts")
    site.merge(rotated)
    seen = Counter()
    eventually(lambda: seen.update(site.rollouts(restarts.keys() | {"gitlab-gitaly"})) or seen == restarts)


def by_object(writes):
    """The writes to each object in their order. Those to different objects may be made at once."""
    return sorted(writes, key=lambda it: it[1:])


def check_the_writes(site, examples):
    """Each example edits what the one before has left, and some move on to a newer chart."""
    versions, site.version = ["10.1.0", "10.2.0", "10.2.3", "10.3.0"], 0
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "stand-in.invalid/hook"}]}
    hook = {"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": {"spec": pod}}}
    annotations = st.sampled_from(["before-hook-creation", "hook-succeeded"]).map(
        lambda policy: {"helm.sh/hook": "pre-install", "helm.sh/hook-delete-policy": policy}
    )
    flat = {
        "extra.one.a": st.sampled_from("ab"),
        "extra.two.a": st.sampled_from("ab"),
        "gitlab.webservice.extraEnv.COLOUR": st.sampled_from(["teal", "red"]),
        "global.extraEnv.SHARED": st.just("yes"),
        "gitlab.migrations.enabled": st.booleans(),
        "upgradeCheck.enabled": st.booleans(),
        "extraObjects": annotations.map(lambda it: [hook | {"metadata": {"name": "own", "annotations": it}}]),
    }
    seen = Counter()

    @settings(max_examples=examples, derandomize=True, deadline=None, phases=[Phase.generate], database=None)
    @given(st.fixed_dictionaries({}, optional=flat), st.booleans(), st.booleans(), st.integers(0, 2))
    def one_edit(flat, exporter, batched, ahead):
        site.version = min(site.version + ahead, len(versions) - 1)
        more = {
            "components": {"gitlabExporter": {"enabled": exporter}},
            "upgrade": {"skipBatchedMigrationCheck": not batched},
        }
        resource = core(static(versions[site.version]), values(flat), more)
        plan, mark = site.plan(resource), site.audit.mark()
        promised = [
            (it["verb"], f"{it['kind'].lower()}s".replace("sss", "sses"), it["name"]) for it in plan["writes"]
        ]

        site.merge(resource)
        site.instance.runs(versions[site.version])
        made = [
            ("Apply" if it.verb == "patch" else it.verb.title(), it.resource, it.name)
            for it in site.audit.since(mark).writes(user=site.controller.user, namespace=site.api.namespace)
            if it.resource not in ("gitlabcores", "events") and not it.name.endswith(".release-record")
        ]
        assert by_object(made) == by_object(promised)
        assert [it for it in made if it[0] == "Create"] == [it for it in promised if it[0] == "Create"]
        seen.update([verb for verb, _, _ in made] + [it["action"] for it in plan["stages"]])

    one_edit()
    assert seen.keys() == {"Apply", "Create", "Delete", "Install", "Update", "Upgrade"}


@pytest.mark.soak
@pytest.mark.parametrize("examples", [8, pytest.param(60, marks=pytest.mark.timeout(1800))])
def test_plan_lists_exactly_the_writes_that_the_controller_then_makes(site, examples):
    check_the_writes(site, examples)


@pytest.mark.soak
def test_what_would_be_refused_is_named_with_the_controllers_reason(site, cluster, tmp_path):
    site.merge(core(static("10.2.0"), NO_JOBS))
    site.instance.runs("10.2.0")

    def refused(version, *more):
        return site.plan(core(static(version), NO_JOBS, *more), code=1)

    assert reasons(refused("10.1.0")) == ["DowngradeRefused"]
    assert reasons(refused("11.1.0")) == ["MissingIntermediateChart"]
    assert reasons(refused("10.2.0", {"redis": {"passwordSecretRef": {"name": "x"}}})) == [
        "ReferenceNotFound"
    ]
    assert reasons(refused("10.2.0", values({"global.railsSecrets.secret": "empty"}))) == ["SecretLost"]
    invalid = values({"extra.Not_A_Name.a": "b"})
    assert reasons(refused("10.3.0", invalid)) == ["PreflightFailed", "ApplyRefused"]

    predicted = refused("10.2.0", invalid)["refusals"]
    site.merge(core(static("10.2.0"), NO_JOBS, invalid))
    stalled = site.instance.shows("Stalled", "True")
    assert predicted == [{"reason": stalled["reason"], "message": stalled["message"]}]

    site.instance.annotate(names.HOLD_UPGRADES, "true")
    reader = cluster.reader_kubeconfig(tmp_path / "reader", site.api.namespace, "*")
    shown = site.plan(core(static("10.3.0"), NO_JOBS), kubeconfig=reader, text=True)
    assert "The server did not dry-run the objects" in shown
    assert "Upgrades are held" in shown
    assert "Plan: 10.2.0 -> 10.2.3 -> 10.3.0:" in shown


@pytest.mark.soak
def test_a_plan_says_what_the_upgrade_will_wait_for(site):
    site.merge(core(static("10.2.0")))
    site.instance.runs("10.2.0")
    gated = core(latest())
    gated["spec"]["upgrade"] = (
        gated["spec"]["upgrade"] | rules.shut_window() | {"minimumAge": {"patch": "1h", "minor": "9d"}}
    )

    plan, shown = site.plan(gated), site.plan(gated, text=True)
    site.merge(gated)

    assert plan["nextUpgrade"] == site.instance.until(lambda it: it["nextUpgrade"])["nextUpgrade"]
    assert [it["gate"] for it in plan["nextUpgrade"]["waitsFor"]] == ["Window", "Age"]
    assert [it["version"] for it in plan["stages"]] == ["10.2.3", "10.3.0"]
    assert f"The upgrade to 10.2.3 starts no sooner than {plan['nextUpgrade']['notBefore']}." in shown


@pytest.mark.soak
def test_a_plan_goes_on_past_a_failed_job_that_was_deleted(site, kubelet):
    site.merge(core(static("10.2.0")))
    site.instance.runs("10.2.0")
    with kubelet.fail(site.api.namespace, name="-pre-"):
        site.merge(core(static("10.2.3")))
        failure = site.instance.until(lambda it: it["upgrade"]["failure"])["upgrade"]["failure"]
    site.api.delete("Job", failure["job"])

    plan = site.plan(core(static("10.2.3")))
    assert [name.split("-")[-2] for name in tasks(plan, "Runs")] == ["pre", "post"]
    assert "The change in progress has failed" in " ".join(plan["notes"])


def test_a_hop_that_would_remove_every_route_is_refused(plan, tmp_path):
    for version in ("9.11.0", "10.0.1"):
        gitlab.package(version, tmp_path)

    refused = plan([core(static("10.0.1"))], "--from", "9.11.0", code=1)
    assert "global.ingress.enabled" in refused["refusals"][0]["message"]
    assert (
        reasons(plan([core(static("10.0.1"), values({"global.ingress.enabled": True}))], "--from", "9.11.0"))
        == []
    )


def test_no_old_or_new_value_of_a_secret_is_shown(site):
    def secret(word):
        notes = f"extra: {{notes: {{line: 'say {word}', word: {word}}}}}"
        return config_source("Secret", "private", notes)

    resource = core(
        static("10.2.0"), NO_JOBS, {"chart": {"valuesFrom": [{"kind": "Secret", "name": "private"}]}}
    )
    site.merge(secret("first-hidden-word"), resource)
    site.instance.runs("10.2.0")

    shown = site.plan(resource, secret("second-hidden-word"), text=True)
    assert "~ ConfigMap notes" in shown
    assert "-   word: [redacted]" in shown
    assert "hidden" not in shown

    # Now the cluster no longer holds the value that was applied.
    site.instance.annotate(names.SUSPEND, "true")
    site.instance.shows("Suspended", "True")
    site.merge(secret("third-hidden-word"))
    shown = site.plan(resource, text=True)
    assert "~ ConfigMap notes" in shown
    assert "It is suspended" in shown
    assert "hidden" not in shown


def test_with_no_cluster_it_renders_and_lists_the_path_for_a_mirror(plan):
    reference = {"type": "Static", "versionRef": {"kind": "ConfigMap", "name": "pin", "key": "version"}}
    other = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "gitlab"}}
    documents = [other, core(reference), config_source("ConfigMap", "pin", "10.3.0\n", "version")]

    shown = plan(documents, "--diff", "all", text=True)
    assert "Install 10.3.0 (GitLab 19.3.0)" in shown
    assert "+ kind: StatefulSet" in shown
    assert "No cluster was used" in shown
    assert "Ignored: Namespace gitlab" in shown

    path = plan(documents, "--from", "10.1.0")
    assert [it["version"] for it in path["charts"]] == ["10.2.3", "10.3.0"]
    assert {"stand-in.invalid/gitaly:v19.2.3", "stand-in.invalid/gitaly:v19.3.0"} <= set(path["images"])

    assert reasons(plan(documents[:2], code=1)) == ["VersionUnresolved"]
    assert "this chart is broken" in plan([core(static("10.0.0"))], code=1, text=True)


@pytest.mark.soak
def test_a_plan_shows_what_patches_do_and_which_match_nothing(site, plan):
    def patched(*operations, name="gitlab-webservice-default"):
        patch = {"target": {"kind": "Deployment", "name": name}, "patch": json.dumps(operations)}
        return core(static("10.3.0"), NO_JOBS, {"chart": {"patches": [patch]}})

    site.fulfils(core(static("10.3.0"), NO_JOBS))
    links = {"op": "add", "path": "/spec/template/spec/enableServiceLinks", "value": False}

    idle = site.plan(patched(links, name="typo"))
    assert idle["changes"] == []
    assert any("matches spec.chart.patches[0] (kind Deployment, name typo)" in it for it in idle["notes"])
    assert reasons(site.plan(patched({"op": "remove", "path": "/absent"}), code=1)) == ["PatchFailed"]

    only_now = {"op": "test", "path": "/metadata/labels/chart", "value": "webservice-10.1.0"}
    path = plan([patched(only_now)], "--from", "10.1.0", code=1)
    assert "failed its preflight. spec.chart.patches[0]" in path["refusals"][0]["message"]

    done = site.fulfils(patched(links))
    [change] = done["changes"]
    assert [it.split() for it in change["diff"] if it[0] in "+-"] == [["+", "enableServiceLinks:", "false"]]
    assert tasks(done, "Restarts") == ["gitlab-webservice-default"]


def test_a_cluster_that_does_not_answer_is_not_taken_for_none(plan, cluster, tmp_path):
    dead = cluster.write_kubeconfig(tmp_path / "absent", "token", url=f"https://{LOOPBACK}:{free_port()}")
    assert os.environ["KUBECONFIG"] == str(dead)
    with pytest.raises(CommandError, match=r"(?s)cannot reach the API server.*--offline"):
        plan([core(static("10.3.0"))])
    assert plan([core(static("10.3.0"))], "--offline")["rendered"]


def test_add_ons_are_rendered_from_what_the_same_file_makes_of_their_gitlab(
    plan, charts, tmp_path, monkeypatch
):
    gitlab.package("10.4.0", tmp_path)
    monkeypatch.setenv("SIPHON_TABLES_IMAGE", f"{LOOPBACK}:{free_port()}/tables:v{{gitlabVersion}}")
    siphon = addons.siphon(tables={"source": "ImageVolume"})
    both = [addons.orbit(), siphon, *addons.prerequisites("default")]
    instance = core(static("10.4.0"), addons.gitlab_fields())

    assert plan([*both, instance], text=True).count("It is valid, but was not rendered") == 2
    standin.package("siphon", addons.SIPHON_VERSION, tmp_path)
    standin.package("orbit", addons.ORBIT_VERSION, tmp_path)
    shown = plan([*both, instance], text=True)
    assert shown.count("\nPlan: ") == 3
    assert "/tables:v19.4.0" in shown
    assert "ClickHouseNotConfigured" in plan([siphon, core(static("10.4.0"))], code=1, text=True)


@pytest.mark.soak
def test_a_plan_starts_no_backup_and_sees_an_unfinished_restore_through(
    controller, with_toolbox, plan, api, cluster, kubelet
):
    instance = with_toolbox(api, upgrade={"backup": {"maxAge": "12h"}})
    instance.runs("10.1.0")

    def planned(version):
        document = {key: instance.get()[key] for key in ("apiVersion", "kind", "spec")}
        document["spec"]["version"] = static(version)
        where = ("--kubeconfig", cluster.kubeconfig, "-n", api.namespace)
        return " ".join(plan([document | {"metadata": {"name": "gitlab"}}], *where, text=True).split())

    said = planned("10.2.0")
    assert (
        "Upgrade to 10.2.0" in said and "Backup There is no backup" in said and "gitlab-backup-" not in said
    )
    instance.set_version(static("10.2.0"))
    backup = instance.runs("10.2.0")["backups"][0]["id"]
    with kubelet.hold(api.namespace, name="-restore-") as hold:
        asking = ("restore", "-n", api.namespace, "--backup", backup, "--yes", "--no-wait")
        cluster.run(SCRIPTS / "kubectl-bridge", *asking)
        hold.wait()
        said = planned("10.2.3")
    assert "A restore is unfinished" in said
    assert said.index("Restore 10.1.0") < said.index("Upgrade to 10.2.3")
