"""`kubectl-bridge status`, `history`, `logs`, `report`, the controls and backups, with a controller."""

import json
import shlex
import signal
import subprocess
import tarfile
from contextlib import contextmanager
from datetime import timedelta

import pytest
import yaml
from typer.testing import CliRunner

from bridge_console.errors import CommandError
from bridge_console.main import app
from bridge_lab.assertions.leaks import LeakCheck
from bridge_lab.assertions.waiting import eventually
from bridge_lab.cluster.audit import ADMIN
from bridge_lab.cluster.manifests import config_source, workload
from bridge_lab.programs.checkout import SCRIPTS, sample
from bridge_lab.programs.tools import tool
from bridge_lab.resources import rules
from bridge_lab.resources.instance import LEAN, Instance, static
from bridge_lab.standin import gitlab
from bridge_shared.api import names
from bridge_shared.charts.values import nest

PASSWORD = gitlab.POSTGRESQL_PASSWORD
LOG = f"== AddIndex: migrating\nconnecting with {PASSWORD}\n[red]PG::Error[/red] \x1b]0;title\x07 gone\n"


@pytest.fixture(scope="module")
def controller(start_module_controller, module_repository, tmp_path_factory):
    directory = tmp_path_factory.mktemp("charts")
    module_repository.publish(*(gitlab.package(it, directory) for it in ("10.1.0", "10.2.0", "10.3.0")))
    return start_module_controller("gitlab-core-controller")


@pytest.fixture
def install(api, kubelet, controller):
    def create(values=None, **spec):
        values = nest({"shared-secrets.enabled": False, "upgradeCheck.enabled": False} | (values or {}))
        instance = Instance(api).assume_generated_secrets(kubelet)
        instance.create(static("10.1.0"), values=values, **LEAN, **spec)
        instance.runs("10.1.0")
        return instance

    return create


@pytest.fixture
def kubeconfig(cluster, namespace, tmp_path):
    """The administrator's, with the test's namespace as that of its context."""
    return cluster.write_kubeconfig(tmp_path / "kubeconfig", cluster.admin_token, namespace=namespace)


@pytest.fixture
def bridge(kubeconfig):
    def run(command, kubeconfig=kubeconfig):
        arguments = [*shlex.split(command.removeprefix("kubectl bridge ")), "--kubeconfig", str(kubeconfig)]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "-o json" in command else result.output

    return run


@pytest.fixture
def running(kubeconfig, tmp_path):
    """Starts a command as a process, and gives it with a way to read what it has printed so far."""

    @contextmanager
    def start(*arguments):
        log = tmp_path / f"{arguments[0]}.out"
        with log.open("w") as output:
            command = [SCRIPTS / "kubectl-bridge", "--kubeconfig", kubeconfig, *arguments]
            process = subprocess.Popen(command, stdout=output, stderr=output)
        try:
            yield process, log.read_text
        finally:
            process.kill()
            process.wait()

    return start


def unpacked(path):
    with tarfile.open(path) as archive:
        return {it.name.partition("/")[2]: archive.extractfile(it).read().decode() for it in archive}


@pytest.mark.soak
def test_following_the_advice_takes_an_upgrade_through_a_hold_and_a_failure(
    install, bridge, running, api, kubelet
):
    instance = install()
    assert "is held" in bridge("hold")
    assert "already held" in bridge("hold gitlab")
    instance.set_version(static("10.3.0"))
    instance.shows("Upgradeable", "True", "UpgradesHeld")
    waiting = bridge("status gitlab -o json")
    assert (waiting["versions"]["running"], waiting["versions"]["waiting"]) == ("10.1.0", "10.3.0")
    assert "10.3.0 waits, held" in bridge("status")

    with running("status", "gitlab", "--watch") as (watch, watched):
        eventually(lambda: "No new hop starts" in watched())
        with kubelet.fail(api.namespace, name="-pre-", exit_code=7, log=LOG):
            bridge(waiting["next"][0]["command"])
            instance.until(lambda it: it["upgrade"]["failure"])
            eventually(lambda: "✗ PreMigrations" in watched())
        watch.send_signal(signal.SIGINT)
        assert watch.wait(60) == 130
        assert "Traceback" not in watched()

    failed = bridge("status gitlab -o json")
    assert [(it["version"], it["state"]) for it in failed["upgrade"]["hops"]] == [
        ("10.2.0", "Failed"),
        ("10.3.0", "Pending"),
    ]
    logs, retry = (it["command"] for it in failed["next"])
    for shown in (bridge("status gitlab"), bridge(logs)):
        assert r"[red]PG::Error[/red] \x1b]0;title\x07 gone" in shown
        assert "connecting with [redacted]" in shown
    assert "AddIndex" not in bridge("logs --tail 1")
    assert "Failed" in bridge("history").splitlines()[-1]
    for pod in api.list("Pod", labels=f"job-name={failed['upgrade']['job']}"):
        api.delete("Pod", pod["metadata"]["name"])
    assert "as the status keeps it" in eventually(lambda: (it := bridge("logs")).startswith("The Job") and it)

    with kubelet.hold(api.namespace, name="-pre-", log="== AddIndex: again\n") as hold:
        bridge(retry)
        hold.wait()
        instance.until(lambda it: it["upgrade"]["job"] != failed["upgrade"]["job"])
        assert "▶ PreMigrations" in bridge("status gitlab")
        with running("logs", "--follow") as (follow, followed):
            eventually(lambda: "AddIndex: again" in followed())
            hold.lift()
            assert follow.wait(120) == 0
            assert followed().count("AddIndex: again") == 1

    instance.runs("10.3.0")
    history = bridge("history -o json")["items"]
    assert [(it["version"], it["outcome"]) for it in history] == [
        ("10.1.0", "Succeeded"),
        ("10.2.0", "Failed"),
        ("10.2.0", "Succeeded"),
        ("10.3.0", "Succeeded"),
    ]
    done = yaml.safe_load(bridge("status gitlab -o yaml"))
    assert (done["health"], done["next"], done["retryPending"]) == ("Ready", [], False)
    assert all(it["rolledOut"] for it in done["workloads"])
    assert len(done["workloads"]) == 3

    assert "is suspended" in bridge("suspend")
    instance.shows("Suspended", "True")
    instance.set_version(static("10.2.0"))
    bridge(bridge("status gitlab -o json")["next"][0]["command"])
    instance.shows("Upgradeable", "False", "DowngradeRefused")
    assert "10.2.0 refused" in bridge("status")


@pytest.mark.soak
def test_a_report_has_the_evidence_and_no_secret(install, bridge, api, kubelet, cluster, tmp_path):
    api.apply(config_source("Secret", "private", "global: {extraEnv: {MOTTO: words-from-a-secret}}"))
    lines = [{"resource": f"GitLabCore/{it}/gitlab", "message": it} for it in (api.namespace, "other-team")]
    log = "".join(f"{json.dumps(line)}\n" for line in lines)
    kubelet.succeed(api.namespace, name="controller", log=log)
    api.create(workload("Pod", "controller", labels={"app.kubernetes.io/part-of": "bridge"}))
    sources = {"valuesFrom": [{"kind": "Secret", "name": "private"}]}
    typed = "- {op: add, path: /data/more, value: typed-into-a-patch}"
    sources["patches"] = [{"target": {"kind": "ConfigMap"}, "patch": typed}]
    instance = install({"global.extraEnv.INLINE": "typed-into-the-spec"}, chart=sources)
    kubelet.fail(api.namespace, name="-pre-", log=f"{LOG}words-from-a-secret\n")
    instance.set_version(static("10.2.0"))
    job = instance.until(lambda it: it["upgrade"]["failure"])["upgrade"]["job"]

    with LeakCheck(cluster, api.namespace):
        bridge(f"report -o {tmp_path}/report.tgz")
        files = unpacked(tmp_path / "report.tgz")
        # Where the check looks for controllers' logs.
        (checked := cluster.directory / f"lab-{api.namespace}").mkdir()
        (checked / "log").write_text(everything := "\n".join(files.values()))
    for hidden in (
        PASSWORD,
        "words-from-a-secret",
        "typed-into-the-spec",
        "typed-into-a-patch",
        "other-team",
    ):
        assert hidden not in everything
    assert "PG::Error" in next(text for name, text in files.items() if name.startswith(f"logs/{job}"))
    assert api.namespace in files["logs/controller.log"]
    assert yaml.safe_load(files["records.yaml"])[0]["act"]["step"] == "PreMigrations"
    assert "INLINE" in files["resources.yaml"]
    assert (tmp_path / "report.tgz").stat().st_mode & 0o077 == 0
    with pytest.raises(CommandError, match="was not written: File exists"):
        bridge(f"report -o {tmp_path}/report.tgz")

    reader = cluster.reader_kubeconfig(
        tmp_path / "reader", api.namespace, "gitlabcores", "jobs", "pods", "pods/log"
    )
    assert "so there are none" in bridge(f"report -o {tmp_path}/less.tgz", reader)
    assert not any(name.startswith("logs/") for name in unpacked(tmp_path / "less.tgz"))
    shown = bridge("status gitlab", reader)
    assert "MigrationsJobFailed" in shown
    assert "You may not list Deployment objects." in shown
    for command in ("suspend", "status -A"):
        with pytest.raises(CommandError, match="is forbidden"):
            bridge(command, reader)


def test_every_kind_is_found_by_its_name_and_shown_with_its_instance(api, bridge, cluster, kubeconfig):
    assert "There is no instance" in bridge("status")
    siphon, orbit = sample("Siphon"), sample("Orbit")
    api.create(siphon | {"metadata": {"name": "feed"}})
    orbit["spec"]["siphonRef"]["name"] = "feed"
    api.create(orbit | {"metadata": {"name": "graph"}})
    assert [it["name"] for it in bridge("status -o json")["items"]] == ["feed", "graph"]
    with pytest.raises(CommandError, match=r"has no GitLabCore feed\. It has: siphon/feed, orbit/graph"):
        bridge("status feed")
    with pytest.raises(CommandError, match="`hold` has no meaning for Siphon feed"):
        bridge("hold siphon/feed")
    bridge("suspend Siphons/feed")
    assert api.get("Siphon", "feed")["metadata"]["annotations"] == {names.SUSPEND: "true"}

    for name in ("gitlab", "staging"):
        Instance(api, name).create(static("10.1.0"), metadata={"annotations": {names.SUSPEND: "true"}})
    chain = bridge("status orbit/graph -o json")["chain"]
    assert [it["name"] for it in chain] == ["gitlab", "feed", "graph"]
    row = next(
        line for line in bridge("status -A").splitlines() if line.split()[:2] == [api.namespace, "gitlab"]
    )
    assert "Siphon(Suspended),Orbit(Pending)" in row
    with pytest.raises(CommandError, match="Name one: gitlab, staging"):
        bridge("retry")

    path = f"{SCRIPTS}:{tool('kubectl').parent}"
    command = ["kubectl", "__complete", "bridge", "suspend", "s"]
    environment = cluster.environment() | {"PATH": path, "KUBECONFIG": str(kubeconfig)}
    offered = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout
    assert offered.split() == ["staging", "siphon/feed", ":4"]


@pytest.mark.soak
def test_status_says_when_and_why_and_an_emergency_does_not_wait(install, bridge):
    instance = install()
    with pytest.raises(CommandError, match="No upgrade of GitLabCore gitlab waits"):
        bridge("upgrade --now")
    instance.edit(upgrade=rules.shut_window() | rules.freeze(timedelta(hours=1), "[red]Audit"))
    instance.set_version(static("10.2.0"))
    waiting = instance.until(lambda it: it["nextUpgrade"])["nextUpgrade"]

    shown = " ".join(bridge("status gitlab").split())
    assert f"chart 10.2.0, not before {waiting['notBefore']}" in shown
    assert "Waits for Freeze: A freeze ([red]Audit) lasts" in shown
    assert "Waits for Window: The next window opens" in shown
    assert f"10.2.0 waits until {waiting['notBefore']}" in bridge("status")
    overview = bridge("status gitlab -o json")
    assert overview["nextUpgrade"] == waiting
    for command, refusal in {"upgrade": "add --now", "upgrade --now --to 10.3.0": "but for 10.2.0"}.items():
        with pytest.raises(CommandError, match=refusal):
            bridge(command)
    assert "annotations" not in instance.get()["metadata"]

    assert "goes to 10.2.0" in bridge(overview["next"][0]["command"])
    assert instance.get()["metadata"]["annotations"] == {names.UPGRADE_NOW: "10.2.0"}
    instance.runs("10.2.0")


@pytest.mark.soak
def test_a_backup_is_taken_followed_and_listed(with_toolbox, controller, api, bridge, kubelet):
    instance = with_toolbox(api)
    instance.runs("10.1.0")
    assert "lists no backup" in bridge("backups")
    with kubelet.fail(api.namespace, name="-backup-", log="Bucket not found: lfs\n"):
        with pytest.raises(
            CommandError, match=r"(?s)the backup failed.*Bucket not found.*bridge logs gitlab"
        ):
            bridge("backup --wait")
        assert "Bucket not found: lfs" in bridge("logs")
        assert "Bucket not found" in bridge("backups")

    said = bridge("backup gitlab --wait")
    (taken,) = bridge("backups -o json")["items"]
    assert f"Backup {taken['id']} succeeded" in said
    assert (taken["chartVersion"], taken["gitlabVersion"]) == ("10.1.0", instance.status["gitlabVersion"])
    assert "No secrets export is known" in bridge("backups")
    assert f"Last backup {taken['id']}" in " ".join(bridge("status gitlab").split())

    with kubelet.hold(api.namespace, name="-backup-"):
        instance.edit(version=static("10.2.0"), upgrade={"backup": {"maxAge": "1ms"}})
        instance.until(lambda it: it["nextUpgrade"])
        assert "It still waits for a backup" in bridge("upgrade --now")
        bridge("suspend")
    with pytest.raises(CommandError, match="is suspended"):
        bridge("backup --wait")
    assert "It is suspended" in bridge("backup")


@pytest.mark.soak
def test_a_restore_is_refused_then_outlives_its_terminal_and_leaves_upgrades_held(
    with_toolbox, controller, api, bridge, running, kubelet, audit
):
    instance = with_toolbox(api)
    instance.runs("10.1.0")
    bridge("backup --wait")
    asking = ("restore", "--backup", instance.status["backups"][0]["id"], "--yes")
    instance.set_version(static("10.2.0"))
    instance.runs("10.2.0")
    instance.annotate(names.UPGRADE_NOW, "10.2.0")

    with kubelet.fail(api.namespace, name="-check-", log="ERROR: no such archive\n"):
        with pytest.raises(CommandError, match=r"(?s)the restore was refused.*no such archive"):
            bridge(shlex.join(asking))
        assert "no such archive" in bridge("logs")
    annotations = instance.get()["metadata"]["annotations"]
    assert (annotations.get(names.HOLD_UPGRADES), annotations[names.UPGRADE_NOW]) == (None, "10.2.0")

    mark = audit.mark()
    with kubelet.hold(api.namespace, name="-restore-", log="Restoring database\n") as hold:
        with running(*asking) as (first, printed):
            hold.wait()
            eventually(lambda: "\nRestoring " in printed())
            first.send_signal(signal.SIGINT)
            assert first.wait(60) == 130
            assert "from chart 10.2.0" in printed() and "Traceback" not in printed()
        assert bridge("status gitlab -o json")["health"] == "Restoring"
        eventually(lambda: "Restoring database" in bridge("logs"))
        with running(*asking[:-1]) as (second, printed):
            eventually(lambda: "already being restored" in printed())
            hold.lift()
            assert second.wait(180) == 0, printed()
    assert "spec.version still names chart 10.2.0" in printed()
    assert len(audit.since(mark).writes(user=ADMIN, resource="gitlabcores", namespace=api.namespace)) == 1
    assert instance.runs("10.1.0")["history"][-1]["action"] == "Restore"
    bridge(printed().splitlines()[-1].strip())
    instance.runs("10.2.0")


def test_stop_start_restart_and_both_names_of_unhold(install, bridge, api):
    instance = install()
    for verb in ("unhold", "release"):
        bridge("hold")
        bridge(verb)
        assert names.HOLD_UPGRADES not in instance.get()["metadata"].get("annotations", {})

    assert "will restart gitlab-gitaly, gitlab-sidekiq-all-in-1-v2, gitlab-webservice-default" in bridge(
        "restart"
    )
    eventually(lambda: instance.events("Restarted"))
    assert bridge("restart gitlab Sidekiq").strip().endswith("will restart gitlab-sidekiq-all-in-1-v2.")
    with pytest.raises(CommandError, match=r"no component sidekick\. It has: gitaly, sidekiq, webservice"):
        bridge("restart gitlab sidekick")
    eventually(lambda: len(instance.events("Restarted")) == 2)
    assert instance.generations() == {"gitaly": 2, "sidekiq": 3, "webservice": 2}

    bridge("stop")
    instance.shows("Stopped", "True", "Stopped")
    assert "already" in bridge("stop")
    with pytest.raises(CommandError, match=f"stopped.*kubectl bridge start gitlab -n {api.namespace}"):
        bridge("restart")
    stopped = bridge("status gitlab -o json")
    assert stopped["health"] == "Stopped"
    bridge(stopped["next"][0]["command"])
    instance.ready(phase="Running")
