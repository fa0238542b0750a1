"""Stopping, starting and restarting GitLab, on the stand-in chart and on the real one."""

import itertools

import pytest

from bridge_lab.assertions.waiting import condition, eventually
from bridge_lab.cluster.manifests import secret
from bridge_lab.resources import backups
from bridge_lab.resources.instance import WEBSERVICE
from bridge_shared.api import names
from bridge_shared.release.record.secret import record_name


def stop(instance):
    instance.annotate(names.STOP, "true")
    instance.shows("Stopped", "True", "Stopped", phase="Stopped")


def scale(api, name, replicas):
    api.patch("Deployment", name, {"spec": {"replicas": replicas}}, subresource="scale")


def is_suspended(api):
    return api.get("CronJob", backups.SCHEDULE)["spec"]["suspend"]


def test_a_stop_holds_and_a_start_brings_back_the_counts_with_gitaly_first(install, site, api, kubelet):
    instance = install()
    scale(api, WEBSERVICE, 4)  # As its autoscaler would under load.
    instance.has_all_pods()
    counts, claims = instance.replicas(), api.list("PersistentVolumeClaim")

    with kubelet.hold_terminating(api.namespace, name="-webservice-"):
        instance.annotate(names.STOP, "true")
        eventually(lambda: "pod gitlab-webservice" in instance.shows("Ready", "False", "Stopping")["message"])
        assert instance.replicas()["gitaly"] == 1 and not condition(instance.get(), "Stopped", "True")
    stop(instance)

    assert instance.pods() == {} and is_suspended(api)
    assert condition(instance.get(), "Available", "False")["reason"] == "Stopped"
    assert not condition(instance.get(), "Stalled")
    api.delete("Secret", record_name(instance.kind, instance.name))
    site.controller.restart()
    scale(api, WEBSERVICE, 2)
    eventually(lambda: instance.replicas()["webservice"] == 0 and not instance.pods())

    with kubelet.hold(api.namespace, name="-gitaly-"):
        instance.annotate(names.STOP, None)
        eventually(lambda: "gitlab-gitaly has" in instance.shows("Ready", "False", "Starting")["message"])
        assert instance.replicas() == dict.fromkeys(counts, 0) | {"gitaly": 1}
    status = instance.ready(phase="Running")

    assert instance.replicas() == counts and not is_suspended(api)
    assert not condition(status, "Stopped")
    assert api.list("PersistentVolumeClaim") == claims
    assert instance.events("DriftCorrected") == []


@pytest.mark.soak
def test_an_edit_waits_for_the_start_and_no_pod_starts_without_it(install, site, api, kubelet):
    instance = install()
    stop(instance)
    mark = site.audit.mark()

    instance.set_values({"global": {"extraEnv": {"DATABASE": "moved"}}})
    instance.shows("Stopped", "True", "Stopped")
    assert site.changes(mark) == []
    started = kubelet.succeed(api.namespace, name="-webservice-")
    instance.edit(
        chart={"patches": [{"target": {"kind": "Service"}, "patch": "- {op: remove, path: /absent}"}]}
    )
    instance.annotate(names.STOP, None)
    instance.shows("Stalled", "True", "PatchFailed")
    assert site.changes(mark) == []
    fixed = {
        "target": {"name": "gitlab-toolbox", "kind": "Deployment"},
        "patch": "- {op: add, path: /spec/replicas, value: 0}",
    }
    instance.edit(chart={"patches": [fixed]})
    instance.ready(phase="Running")

    assert instance.replicas()["toolbox"] == 0 and instance.events("DriftCorrected") == []
    variables = [pod["spec"]["containers"][0]["env"] for pod in started.caught]
    assert variables and all({"name": "DATABASE", "value": "moved"} in it for it in variables)


@pytest.mark.soak
def test_a_start_that_is_out_of_time_is_an_outage_and_an_old_restart_is_not_repeated(
    install, site, api, kubelet
):
    instance = install()
    stop(instance)
    instance.annotate(names.RESTART, "1")
    instance.until(lambda it: it["lastHandledRestarts"] == {names.RESTART: "1"})
    instance.edit(release={"timeout": "2s"})
    with kubelet.never_ready(api.namespace, name="-gitaly-"):
        instance.annotate(names.STOP, None)
        instance.shows("Available", "False", "WorkloadsNotReady")
    instance.edit(release=None)
    instance.ready()
    generations = instance.generations()

    api.delete("Secret", record_name(instance.kind, instance.name))
    site.controller.restart()
    instance.shows("RecordRecovered", "True")
    instance.ready()

    assert instance.generations() == generations


@pytest.mark.soak
def test_the_counts_are_repaired_again_after_a_start(install, api):
    instance = install()
    stop(instance)
    instance.annotate(names.STOP, None)
    instance.ready()

    scale(api, "gitlab-toolbox", 3)

    eventually(lambda: instance.replicas()["toolbox"] == 1)


@pytest.mark.soak
@pytest.mark.timeout(3600)
def test_a_kill_after_every_write_of_a_stop_and_a_start(install, site, api, proxy, capsys):
    controller = site.start(proxy=proxy)
    instance = install()
    scale(api, WEBSERVICE, 3)
    counts, kills = instance.replicas(), 0

    def survives(write, asked, phase):
        with proxy.after_write(write, controller.kill):
            instance.annotate(names.STOP, asked)
            eventually(lambda: not controller.running or instance.status["phase"] == phase, 240)
        if killed := not controller.running:
            controller.start()
        instance.until(lambda it: it["phase"] == phase)
        return killed

    for write in itertools.count(1):
        killed = survives(write, "true", "Stopped")
        assert instance.pods() == {}
        killed += survives(write, None, "Running")
        instance.ready()
        assert instance.replicas() == counts and not is_suspended(api)
        if not killed:
            break
        kills += killed
    assert kills > 16 and instance.events("DriftCorrected") == []
    with capsys.disabled():
        print(f"\nSurvived {kills} kills in stops and starts.")


@pytest.mark.soak
def test_a_restart_rolls_gitaly_first_and_each_pod_once(install, site, api, kubelet):
    instance = install()
    pods, generations = instance.pods(), instance.generations()

    with kubelet.hold(api.namespace, name="-gitaly-"):
        instance.annotate(names.RESTART, "1")
        eventually(lambda: "0 of 1 new pods ready" in instance.shows("Restarting", "True")["message"])
        assert instance.replaced_since(pods) == {"gitaly"}
        site.controller.restart()
    eventually(lambda: instance.events("Restarted"))
    instance.ready()
    instance.has_all_pods()
    assert instance.replaced_since(pods) == pods.keys()

    instance.annotate(names.RESTART_OF + "sidekiq", "1")
    eventually(lambda: len(instance.events("Restarted")) == 2)
    instance.set_values({"gitlab": {"webservice": {"maxReplicas": 9}}})  # It applies every object again.
    assert not condition(instance.ready(), "Restarting")
    assert instance.generations() == {app: it + 1 + (app == "sidekiq") for app, it in generations.items()}


@pytest.mark.soak
def test_a_secret_that_only_the_values_name_rolls_exactly_its_pods_once(install, site, api):
    instance = install()
    generations = instance.generations()
    workloads = [*instance.children("Deployment"), *instance.children("StatefulSet")]
    users = {it["metadata"]["labels"]["app"] for it in workloads if "'name': 'smtp'" in str(it["spec"])}
    assert {"webservice", "sidekiq"} <= users and "gitaly" not in users

    def change(metadata=None, **data):
        passes = site.passes()
        api.patch("Secret", "smtp", {"stringData": data, "metadata": metadata or {}})
        eventually(lambda: site.passes() > passes)
        site.controller.restart()  # Its first pass has seen the change for certain.
        eventually(site.passes)
        return {
            app: it - generations[app] for app, it in instance.generations().items() if it != generations[app]
        }

    assert change(unused="second-unused-value") == {}
    assert change(password="second-smtp-password") == dict.fromkeys(users, 1)
    muted = {"annotations": {names.RESTART_ON_CHANGE: "false"}}
    assert change(muted, password="third-smtp-password") == dict.fromkeys(users, 1)
    api.delete("Secret", "smtp")
    api.create(secret("smtp", {"password": "third-smtp-password"}))
    assert change(unused="third-unused-value") == dict.fromkeys(users, 1)


@pytest.mark.soak
def test_a_new_controller_finds_a_changed_generated_secret_by_a_list(install, site, api, audit):
    instance = install({"shared-secrets.enabled": True})
    generations = instance.generations()
    site.controller.stop()
    api.patch("Secret", "gitlab-gitaly-secret", {"stringData": {"token": "second-gitaly-token"}})
    mark = audit.mark()
    site.controller.start()

    eventually(lambda: instance.generations()["gitaly"] == generations["gitaly"] + 1)
    requests = audit.since(mark).where(user=site.controller.user, namespace=api.namespace)
    before_acting = itertools.takewhile(lambda it: it.verb in ("get", "list", "watch"), requests)
    read = {it.name for it in before_acting if it.resource == "secrets"}
    assert "smtp" in read and "gitlab-gitaly-secret" not in read


@pytest.mark.soak
def test_a_changed_secret_restarts_nothing_until_the_backup_has_ended(install, site, api, kubelet):
    instance = install()
    generations = instance.generations()

    with kubelet.hold(api.namespace, name="-backup-"):
        backups.ask_for_backup(instance)
        instance.until(lambda it: it["backup"]["phase"] == "Running")
        api.patch("Secret", "smtp", {"stringData": {"password": "second-smtp-password"}})
        site.controller.restart()
        eventually(site.passes)
        assert instance.generations() == generations

    eventually(lambda: instance.generations()["webservice"] == generations["webservice"] + 1)
