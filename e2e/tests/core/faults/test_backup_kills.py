"""SIGKILL after any write of a backup or a restore: the successor finishes alone, and runs neither twice."""

import itertools
import json
import random

import pytest

from bridge_lab.assertions.waiting import condition, eventually
from bridge_lab.exploration.history import History
from bridge_lab.kubelet import environment
from bridge_lab.resources import backups
from bridge_lab.resources.instance import WEBSERVICE, milestones, static
from bridge_shared.api import names
from bridge_shared.gitlab_record import GitLabRecord
from bridge_shared.release.record.secret import decode

SHARDS = 3
EACH = "each write that no earlier process has made"
CLIENTS = ("webservice", "sidekiq")


class Sweep:
    """An instance with a schedule of backups and the gate Backup."""

    def __init__(self, site, proxy, history):
        self.site, self.proxy, self.history = site, proxy, history
        site.start(proxy=proxy)
        self.instance = site.running(
            "10.3.0",
            values={"gitlab.migrations.backoffLimit": 0},
            components=backups.toolbox(site.api, backups.NEVER),
            upgrade={"backup": {"maxAge": "12h"}},
        )

    def survives(self, write, begin, has_ended):
        """Kill the controller after that write, or after EACH. Returns the number of kills."""
        controller, made, kills = self.site.controller, set(), 0

        def is_new(request):
            return write != EACH or content(request) not in made

        while write == EACH or not kills:
            assert kills < 300
            with self.proxy.after_write(1 if write == EACH else write, controller.kill, where=is_new) as rule:
                controller.start(wait=False) if kills else begin()
                eventually(lambda: not controller.running or has_ended(self.instance.get()), 240)
            if controller.running:
                return kills
            self.proxy.drain()
            made |= set(map(content, rule.caught))
            kills += 1
        controller.start()
        eventually(
            lambda: has_ended(self.instance.get()), 240, what=f"the end, after a kill at write {write}"
        )
        return kills

    def backup_and_hop(self, write):
        instance, before = self.instance, self.instance.status
        patch = int(before["version"].rpartition(".")[2])
        version, old, new = f"10.3.{patch + 1}", f"v19.3.{patch}", f"v19.3.{patch + 1}"
        self.site.publish(version)
        mark = self.site.audit.mark()
        kills = self.survives(
            write, lambda: instance.set_version(static(version)), lambda it: is_ready(it, version)
        )
        assert self.site.jobs(mark) == [f"backup {old}", f"images {new}", f"pre {new}", f"post {new}"]
        (job,) = self.jobs_one_by_one(mark, "backup")
        newest, *earlier = instance.status["backups"]
        assert (newest["id"], newest["chartVersion"]) == (backup_id(job), before["version"])
        assert earlier == before.get("backups", [])[: len(earlier)]
        assert self.beside_a_running_schedule(mark) == [f"job backup {old}"]
        self.check_rest()
        return kills

    def fail_a_hop(self):
        """From 10.3, in its post-deployment migrations. Returns the ID of the backup from before it."""
        instance = self.instance
        with self.site.kubelet.fail(self.site.api.namespace, name="-post-"):
            instance.set_version(static("10.4.0"))
            instance.annotate(names.HOLD_UPGRADES, None)
            instance.shows("Ready", "False", "MigrationsJobFailed", 240)
        assert self.site.image(WEBSERVICE) == "v19.4.0"
        return instance.status["backups"][0]["id"]

    def restore(self, write):
        instance, api = self.instance, self.site.api
        version, tag = instance.status["version"], self.site.image(WEBSERVICE)
        backup, asked = self.fail_a_hop(), []
        # As its autoscaler would. The count differs from that of the restore before.
        raised = 3 if self.counts()[WEBSERVICE] == 4 else 4
        api.patch("Deployment", WEBSERVICE, {"spec": {"replicas": raised}}, subresource="scale")
        counts, mark, seen = self.counts(), self.site.audit.mark(), self.history.so_far()[-1].revision

        def has_ended(resource):
            told = resource["status"].get("restore", {})
            return (told.get("request"), told.get("phase")) == (asked[0].token, "Succeeded")

        kills = self.survives(
            write, lambda: asked.append(backups.ask_for_restore(instance, backup)), has_ended
        )
        status = instance.runs(version)
        assert self.site.jobs(mark) == [f"check {tag}", f"restore {tag}"]
        (job,) = self.jobs_one_by_one(mark, "restore")
        assert backup_id(job) == backup
        assert job["spec"]["template"]["spec"]["containers"][0]["image"].endswith(f"toolbox-ee:{tag}")
        assert self.clients_beside_the_restore(seen) == set()
        assert f"job restore {tag}" not in self.beside_a_running_schedule(mark)
        assert self.counts() == counts
        assert counts[WEBSERVICE] == raised
        workloads = ((kind, it) for kind in ("Deployment", "StatefulSet") for it in instance.children(kind))
        assert {self.site.image(it["metadata"]["name"], kind) for kind, it in workloads} == {tag}
        assert status["gitlabVersion"] == tag.removeprefix("v")
        assert [it["gate"] for it in status["nextUpgrade"]["waitsFor"]] == ["Held"]
        self.check_rest()
        return kills

    def counts(self):
        return {it["metadata"]["name"]: it["spec"]["replicas"] for it in self.instance.children("Deployment")}

    def jobs_one_by_one(self, mark, work):
        """The Jobs for that work. Every Job was created only after the one before it had completed."""
        running, found = set(), []
        for write in self.site.audit.since(mark).writes(namespace=self.site.api.namespace, resource="jobs"):
            if write.verb == "create" and write.code == 201:
                assert not running
                running.add(write.name)
                found += [write.body] * write.name.startswith(f"gitlab-{work}-")
            elif write.subresource == "status" and condition(write.body, "Complete", "True"):
                running.discard(write.name)
        return found

    def beside_a_running_schedule(self, mark):
        """The Jobs made and the workloads applied while the CronJob was not suspended."""
        suspended, found = False, []
        for write in self.site.writes(mark):
            if (write.resource, write.name, write.code) == ("cronjobs", backups.SCHEDULE, 200):
                suspended = write.body["spec"]["suspend"]
            found += [] if suspended else milestones([write])
        return found

    def clients_beside_the_restore(self, revision):
        """The clients' pods that had not ended at some moment between the Job's creation and its end."""
        clients, found, restores, ended = set(), set(), False, False
        for change in self.history.so_far():
            kind, metadata = change.object["kind"], change.object["metadata"]
            over = change.type == "DELETED" or change.object.get("status", {}).get("phase") in (
                "Succeeded",
                "Failed",
            )
            if kind == "Pod" and metadata["labels"].get("app") in CLIENTS:
                (clients.discard if over else clients.add)(metadata["name"])
            elif change.revision > revision and metadata["name"].startswith("gitlab-restore-"):
                restores, ended = True, ended or over
            found |= clients if restores and not ended else set()
        assert ended
        return found

    def check_rest(self):
        assert self.site.api.get("CronJob", backups.SCHEDULE)["spec"]["suspend"] is False
        assert not condition(self.instance.get(), "RecordRecovered")
        assert self.instance.events("DriftCorrected") == []


def content(request):
    """What a write says, less the name of the process, which each successor first puts in the record."""
    if not (request.name.endswith("release-record") and request.body):
        return request.verb, request.uri, request.body
    secret = json.loads(request.body) | {"kind": "Secret", "metadata": {"name": request.name}}
    record = decode(secret, GitLabRecord)
    return record.but(change=record.change and record.change.but(holder="")).model_dump_json()


def backup_id(job):
    return environment(job["spec"]["template"])["BRIDGE_BACKUP_ID"]


def is_ready(resource, version):
    seen = condition(resource, "Ready", "True").get("observedGeneration")
    return (seen, resource["status"]["version"]) == (resource["metadata"]["generation"], version)


@pytest.fixture
def sweep(site, proxy):
    with History(site.api) as history:
        yield Sweep(site, proxy, history)


@pytest.mark.soak
def test_a_seeded_sample_of_kills_in_a_backup(sweep):
    chance = random.Random(2026)
    for write in (chance.randrange(1, 7), chance.randrange(7, 40)):  # In the backup, and in the hop.
        assert sweep.backup_and_hop(write)


@pytest.mark.soak
def test_a_seeded_sample_of_kills_in_a_restore(sweep):
    sweep.site.publish("10.4.0")
    for write in random.Random(2026).sample(range(10, 50), 2):
        assert sweep.restore(write)


@pytest.mark.soak
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("shard", range(SHARDS))
def test_a_kill_after_every_write_of_a_backup_and_its_hop(sweep, shard, capsys):
    kills = sum(itertools.takewhile(bool, map(sweep.backup_and_hop, itertools.count(shard + 1, SHARDS))))
    assert kills > 13
    report(capsys, kills, "a backup and its hop")


@pytest.mark.soak
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("shard", range(SHARDS))
def test_a_kill_after_every_write_of_a_restore(sweep, shard, capsys):
    sweep.site.publish("10.4.0")
    kills = sum(itertools.takewhile(bool, map(sweep.restore, itertools.count(shard + 1, SHARDS))))
    assert kills > 16
    report(capsys, kills, "a restore")


@pytest.mark.soak
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("work", ["restore", "backup_and_hop"])
def test_each_successor_is_killed_too(sweep, work, capsys):
    sweep.site.publish("10.4.0")
    kills = getattr(sweep, work)(EACH)
    assert kills > 40
    report(capsys, kills, f"one {work.replace('_', ' ')}")


def report(capsys, kills, what):
    with capsys.disabled():
        print(f"\nSurvived {kills} kills in {what}.")
