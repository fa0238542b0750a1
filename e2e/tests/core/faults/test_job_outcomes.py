"""Every Job is awaited, judged by its main container, and remembered after it is deleted."""

import re

import pytest

from bridge_lab.assertions.waiting import condition, consistently, eventually
from bridge_lab.cluster import admission
from bridge_lab.cluster.manifests import secret, workload
from bridge_lab.programs.checkout import SCRIPTS
from bridge_lab.programs.processes import run
from bridge_lab.resources.instance import latest

ONE_RUN = {"gitlab.migrations.backoffLimit": 0}
REGISTRY_JOB = {"labels": {"app": "registry-migrations"}}
BACKTRACE = "".join(f"/srv/gitlab/lib/step_{n}.rb:{n}:in `call'\n" for n in range(30))
RAKE_LOG = (
    "rake aborted!\nPG::UniqueViolation: ERROR:  could not create unique index\n"
    f"{BACKTRACE}Tasks: TOP => db:migrate\n(See full trace by running task with --trace)\n"
)


def with_registry_database(site, **spec):
    site.api.apply(secret("registry-storage", {"config": "s3: {}"}))
    database = {"enabled": True, "password": {"secret": "postgresql", "key": "password"}}
    values = {"registry.enabled": True, "registry.database": database | {"migrations": {"backoffLimit": 0}}}
    values["registry.storage.secret"] = "registry-storage"
    return site.running("10.3.0", latest(10), values, **spec)


@pytest.mark.soak
def test_a_failed_job_of_the_chart_stays_failed_when_it_is_deleted_until_a_retry_has_run_it(
    site, api, kubelet, proxy
):
    site.start(proxy=proxy)
    instance = with_registry_database(site)
    with kubelet.fail(api.namespace, log="error: relation exists\n", **REGISTRY_JOB):
        site.publish("10.4.0", "10.5.0")
        assert "relation exists" in instance.shows("Stalled", "True", "JobFailed")["message"]
    job = instance.status["upgrade"]["job"]

    api.delete("Job", job)
    consistently(lambda: instance.status["phase"] == "Failed" and api.find("Job", job) is None)
    assert instance.status["version"] == "10.3.0"

    with kubelet.hold(api.namespace, **REGISTRY_JOB):
        with proxy.refuse(503, verb="patch", resource="secrets") as refusal:
            instance.retry()
            refusal.wait()
        instance.until(lambda it: it["upgrade"]["waitingFor"] == f"Job {job} is running")
        instance.edit(release={"timeout": "1ms"})
        assert "failure" not in instance.until(lambda it: it["upgrade"]["job"] == job)["upgrade"]
        instance.edit(release={"timeout": "10m"})

    history = instance.runs("10.5.0")["history"][1:]
    assert [(it["version"], it["outcome"]) for it in history] == [
        ("10.4.0", "Failed"),
        ("10.4.0", "Succeeded"),
        ("10.5.0", "Succeeded"),
    ]


@pytest.mark.soak
def test_a_deleted_migration_gets_a_successor_only_when_its_pod_has_gone(site, api, kubelet):
    instance = site.running("10.3.0", latest(10))
    lingering = kubelet.hold_terminating(api.namespace, name="-pre-")
    with kubelet.hold(api.namespace, name="-pre-") as slow:
        site.publish("10.3.1")
        pod = slow.wait()["metadata"]
        eventually(lambda: api.get("Pod", pod["name"])["status"]["phase"] == "Running")

        api.delete("Job", pod["labels"]["job-name"])

        instance.until(lambda it: pod["name"] in it["upgrade"]["waitingFor"])
        assert site.jobs().count("pre v19.3.1") == 1
    lingering.lift()
    instance.runs("10.3.1")


@pytest.mark.soak
@pytest.mark.parametrize("first", [False, True], ids=["after the main container", "before it"])
def test_a_migration_is_judged_by_its_own_container_beside_a_sidecar(site, api, kubelet, cluster, first):
    instance = site.running("10.3.0", latest(10), ONE_RUN)
    migrations = {"labels": {"app": "migrations"}}
    kubelet.sidecar(api.namespace, container="mesh", **migrations)
    with admission.injected_sidecar(cluster, api.namespace, "mesh", first=first, **migrations):
        with kubelet.fail(api.namespace, name="-post-", container="migrations", log=RAKE_LOG):
            site.publish("10.3.1")
            message = instance.shows("Stalled", "True", "MigrationsJobFailed")["message"]

        failure = instance.status["upgrade"]["failure"]
        assert "failed: PG::UniqueViolation" in message
        assert f"kubectl bridge logs gitlab -n {api.namespace}" in message
        assert (failure["step"], failure["exitCode"]) == ("PostMigrations", 1)
        assert failure["logTail"].startswith("PG::UniqueViolation")

        command = re.search(r"kubectl bridge (logs \S+ -n [\w-]+)", message)[1].split()
        assert RAKE_LOG in run(SCRIPTS / "kubectl-bridge", *command, env=cluster.environment())

        instance.retry()
        instance.runs("10.3.1")


@pytest.mark.soak
def test_a_suspended_job_and_a_pod_that_runs_on_are_not_awaited(site):
    unending = [
        workload("Job", "by-hand", spec={"suspend": True}),
        workload("Pod", "console", restartPolicy="Always"),
    ]
    instance = site.running("10.3.0", latest(10), {"extraObjects": unending})
    site.publish("10.3.1")
    assert [it["action"] for it in instance.runs("10.3.1")["history"]] == ["Install", "Upgrade"]


@pytest.mark.soak
def test_a_migration_that_never_ran_says_nothing_of_the_database(site, api, kubelet):
    site.publish("10.3.0")
    kubelet.fail_pull(api.namespace, image="v19.9.0")
    typo = {"global.gitlabVersion": "19.9.0", "gitlab.migrations.activeDeadlineSeconds": 5}
    instance = site.create(latest(10), typo)
    instance.shows("Stalled", "True", "ImagePullFailed")
    eventually(lambda: len(site.jobs()) > 1, what="a Job to reach its deadline")

    instance.set_values(
        {"global": {"gitlabVersion": None}, "gitlab": {"migrations": {"activeDeadlineSeconds": None}}}
    )

    assert instance.runs("10.3.0")["gitlabVersion"] == "19.3.0"


@pytest.mark.soak
def test_the_output_of_gitlabs_own_batched_check_is_read(site, api, kubelet):
    def waiting(state):
        rows = f"  active | BackfillA,users,id,[]\n  {state} | BackfillB,issues,id,[]\n"
        return f"Still waiting on 2 batched background migration(s):\nDatabase: main\n{rows}"

    failed = (
        "Some batched background migrations are in a failed state and must be finalized manually:\n"
        "  failed | BackfillB,issues,id,[]\n"
    )
    instance = site.running("10.5.0", latest(10), upgrade={"skipBatchedMigrationCheck": False})
    with kubelet.hold(api.namespace, name="-batched-", log=waiting("active")) as check:
        site.publish("10.5.1")
        instance.until(lambda it: "2 pending (BackfillA, BackfillB)" in it["upgrade"]["waitingFor"])
        kubelet.print(api.namespace, waiting("paused"), name="-batched-")
        instance.shows("Progressing", "True", "BatchedMigrationsPaused")

        with kubelet.fail(api.namespace, name="-batched-", log=failed):
            check.lift()
            assert "BackfillB" in instance.shows("Stalled", "True", "BatchedMigrationFailed")["message"]

    assert len([it for it in api.list("Pod") if "-batched-" in it["metadata"]["name"]]) == 1
    instance.retry()
    assert not condition(instance.runs("10.5.1"), "Stalled")
