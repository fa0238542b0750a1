"""Every way an upgrade can fail: old pods keep serving, and the status says what broke and what to do."""

import pytest

from bridge_lab.assertions.waiting import condition, eventually
from bridge_lab.kubelet import environment
from bridge_lab.resources.instance import WEBSERVICE, latest, milestones, static
from bridge_shared.api import names

ONE_RUN = {"gitlab.migrations.backoffLimit": 0}
MIGRATION_LOG = """\
main: == 20260101120000 AddUniqueIndexToNamespacesPathAndParent2: migrating
connecting with stand-in-postgresql-password to postgres://gitlab:hunter2hunter2@db/gitlab
PG::UniqueViolation: ERROR:  could not create unique index
"""


def created_jobs(site, step):
    return [it for it in milestones(site.writes()) if it.startswith(f"job {step} ")]


def test_a_failed_migration_is_explained_leaves_old_pods_whole_and_is_retried_on_request(site, api, kubelet):
    instance = site.running(
        "10.1.0", latest(10), ONE_RUN, release={"remediation": {"retries": 3, "strategy": "Rollback"}}
    )
    config = api.get("ConfigMap", "gitlab-webservice")["data"]
    with kubelet.fail(api.namespace, name="-pre-", exit_code=7, log=MIGRATION_LOG):
        site.publish("10.2.0", default_values={"global": {"psql": {"port": 6432}}})
        upgrade = instance.until(lambda it: it["upgrade"]["failure"])["upgrade"]

    failure = upgrade["failure"]
    expected = {"reason": "MigrationsJobFailed", "step": "PreMigrations", "attempt": 1, "exitCode": 7}
    assert failure.items() >= expected.items()
    assert "AddUniqueIndexToNamespacesPathAndParent2" in failure["logTail"]
    assert "with [redacted] to postgres://gitlab:[redacted]@db" in failure["logTail"]
    assert upgrade["schemaChanged"] is True
    assert (instance.status["phase"], instance.status["targetVersion"]) == ("Failed", "10.2.0")
    for part in (failure["job"], "PG::UniqueViolation", f"kubectl bridge retry gitlab -n {api.namespace}"):
        assert part in condition(instance.get(), "Stalled", "True")["message"]
    assert condition(instance.get(), "Progressing", "False")["reason"] == "MigrationsJobFailed"
    assert condition(instance.get(), "Available", "True")
    failed = (
        f'bridge_upgrade_failed{{kind="GitLabCore",name="gitlab",namespace="{api.namespace}",'
        'reason="MigrationsJobFailed",step="PreMigrations"}'
    )
    eventually(lambda: site.controller.metrics()[failed])

    # What the hop has not reached is repaired to the old version, and deleting the Job asks for nothing.
    api.delete("Job", failure["job"])
    api.delete("Deployment", WEBSERVICE)
    api.delete("ConfigMap", "gitlab-webservice")
    assert eventually(lambda: site.image(WEBSERVICE)) == "v19.1.0"
    assert eventually(lambda: api.get("ConfigMap", "gitlab-webservice"))["data"] == config
    instance.shows("Available", "True")
    assert instance.status["upgrade"]["failure"] == failure
    assert created_jobs(site, "pre") == ["job pre v19.2.0"]

    instance.annotate(names.RETRY, "after-the-fix")
    assert instance.runs("10.2.0")["lastHandledRetry"] == "after-the-fix"
    assert created_jobs(site, "pre") == ["job pre v19.2.0"] * 2
    assert api.get("ConfigMap", "gitlab-webservice")["data"] != config


@pytest.mark.soak
def test_a_failed_unattended_upgrade_moves_on_to_a_newer_patch_and_no_further(site, api, kubelet):
    instance = site.running("10.1.0", latest(10), ONE_RUN)
    kubelet.fail(api.namespace, name="-post-", image="v19.2.0")
    site.publish("10.2.0")
    instance.until(lambda it: it["upgrade"]["failure"]["step"] == "PostMigrations")

    site.publish("10.3.0")
    status = instance.until(lambda it: it["availableVersion"] == "10.3.0")
    assert (status["targetVersion"], status["upgrade"]["hop"], status["phase"]) == (
        "10.2.0",
        "10.2.0",
        "Failed",
    )

    site.publish("10.2.1")
    assert [(it["version"], it["outcome"]) for it in instance.runs("10.3.0")["history"][1:]] == [
        ("10.2.0", "Failed"),
        ("10.2.1", "Succeeded"),
        ("10.3.0", "Succeeded"),
    ]


@pytest.mark.soak
def test_a_failed_static_upgrade_waits_for_its_version_to_change(site, api, kubelet):
    instance = site.running("10.1.0", None, ONE_RUN)
    kubelet.fail(api.namespace, name="-pre-", image="v19.2.0")
    site.publish("10.2.0", "10.2.1")
    instance.set_version(static("10.2.0"))
    instance.shows("Stalled", "True", "MigrationsJobFailed")
    instance.edit(release={"timeout": "11m"})
    assert instance.until(lambda it: it["upgrade"]["failure"])["upgrade"]["hop"] == "10.2.0"

    instance.set_version(static("10.2.1"))

    instance.runs("10.2.1")


def test_a_slow_migration_is_never_doubled_or_killed(site, api, kubelet):
    instance = site.running("10.1.0", release={"timeout": "1h"})
    site.publish("10.2.0", "10.2.1")
    with kubelet.hold(api.namespace, name="-pre-", image="v19.2.0") as slow:
        instance.set_version(static("10.2.0"))
        job = slow.wait()["metadata"]["labels"]["job-name"]

        site.controller.kill()
        site.controller.start()
        instance.edit(release={"timeout": "1s"}, domain="other.test")
        assert "failure" not in instance.until(lambda it: it["upgrade"]["job"] == job)["upgrade"]
        instance.annotate(names.RETRY, "1")
        instance.edit(release={"timeout": "1h"})
        instance.set_version(static("10.2.1"))

        upgrade = instance.until(lambda it: it["upgrade"]["hop"] == "10.2.1")["upgrade"]
        assert (upgrade["step"], upgrade["waitingFor"]) == ("Prepare", f"Job {job} must end first")
        assert created_jobs(site, "pre") == ["job pre v19.2.0"]
        assert site.writes(verb="delete", name=job) == []

    instance.runs("10.2.1")
    # The first patch's success does not count for the second.
    assert created_jobs(site, "pre") == ["job pre v19.2.0", "job pre v19.2.1"]
    assert "other.test" in str(api.get("ConfigMap", "gitlab-webservice")["data"])


@pytest.mark.soak
def test_a_job_with_tries_left_has_not_failed(site, api, kubelet):
    instance = site.running("10.1.0", latest(10))
    first = []

    def is_first(pod):
        first.append(pod["metadata"]["uid"])
        return pod["metadata"]["uid"] == first[0]

    kubelet.fail(api.namespace, name="-pre-", exit_code=5, where=is_first)
    with kubelet.hold(api.namespace, name="-pre-", where=lambda pod: not is_first(pod)):
        site.publish("10.1.1")
        message = instance.shows("Progressing", "True", "RetryingPreMigrations")["message"]
        assert "1 of 7 runs failed, the last with exit code 5" in message
        assert instance.status["phase"] == "Upgrading"

    instance.runs("10.1.1")


@pytest.mark.soak
def test_a_missing_image_is_named_kills_no_pod_and_the_upgrade_resumes_when_it_appears(site, api, kubelet):
    instance = site.running("10.1.0", latest(10))
    gitaly = api.get("Pod", "gitlab-gitaly-0")["metadata"]["uid"]
    toolbox = kubelet.fail_pull(api.namespace, image="toolbox-ee:v19.2.0")
    with kubelet.fail_pull(api.namespace, image="gitaly:v19.2.0"):
        site.publish("10.2.0")
        failure = instance.until(lambda it: it["upgrade"]["failure"])["upgrade"]["failure"]
        assert (failure["reason"], failure["step"]) == ("ImagePullFailed", "Prepare")
        assert "gitaly:v19.2.0" in failure["message"]
        assert api.get("Pod", "gitlab-gitaly-0")["metadata"]["uid"] == gitaly

    upgrade = instance.until(lambda it: it["upgrade"]["failure"]["step"] == "PreMigrations")["upgrade"]
    assert (upgrade["failure"]["reason"], upgrade["schemaChanged"]) == ("ImagePullFailed", False)
    assert "No migration has run" in condition(instance.get(), "Progressing")["message"]
    assert site.image(WEBSERVICE) == "v19.1.0"

    toolbox.lift()
    instance.runs("10.2.0")


@pytest.mark.soak
def test_slow_pods_fail_the_rollout_with_no_rollback_and_a_late_success_clears_it(site, api, kubelet):
    instance = site.running("10.1.0", latest(10), release={"remediation": {"strategy": "Rollback"}})
    api.patch("Deployment", WEBSERVICE, {"spec": {"progressDeadlineSeconds": 1}})
    with kubelet.never_ready(api.namespace, labels={"app": "webservice"}):
        site.publish("10.2.0")
        failure = instance.until(lambda it: it["upgrade"]["failure"])["upgrade"]["failure"]
        assert (failure["reason"], failure["step"]) == ("RolloutFailed", "Rollout")
        assert WEBSERVICE in failure["message"]
        assert site.image(WEBSERVICE) == "v19.2.0"
        assert condition(instance.get(), "Available", "True")
        assert not condition(instance.get(), "Remediated")

    assert instance.runs("10.2.0")["history"][-1]["outcome"] == "Succeeded"


@pytest.mark.soak
def test_each_step_waits_for_the_pods_before_it(site, api, kubelet):
    workers = {"gitlab.sidekiq.pods": [{"name": "all-in-1"}], "global.praefect.enabled": True}
    instance = site.running("10.1.0", latest(10), workers)
    dropped = {"gitlab": {"webservice": {"deployments": {"web": {}}}}}
    gitaly = kubelet.never_ready(api.namespace, labels={"app": "gitaly"})
    praefect = kubelet.never_ready(api.namespace, labels={"app": "praefect"})
    old_sidekiq = kubelet.hold_terminating(api.namespace, labels={"app": "sidekiq"})
    old_web = kubelet.hold_terminating(api.namespace, name=WEBSERVICE)
    site.publish("10.2.0", default_values=dropped)

    instance.until(lambda it: "StatefulSet gitlab-gitaly" in it["upgrade"]["waitingFor"])
    assert site.image("gitlab-praefect", "StatefulSet") == "v19.1.0"
    gitaly.lift()
    instance.until(lambda it: "StatefulSet gitlab-praefect" in it["upgrade"]["waitingFor"])
    assert created_jobs(site, "pre") == []
    praefect.lift()

    instance.until(
        lambda it: (
            f"Deployment {WEBSERVICE}, which the new chart no longer has" in it["upgrade"]["waitingFor"]
        )
    )
    assert api.get("Deployment", "gitlab-webservice-web")["status"]["availableReplicas"] == 1
    old_web.lift()
    instance.until(lambda it: "is still terminating" in it["upgrade"]["waitingFor"])
    assert created_jobs(site, "post") == []
    old_sidekiq.lift()

    instance.runs("10.2.0")
    assert api.find("Service", WEBSERVICE) is None


@pytest.mark.soak
def test_batched_migrations_hold_the_hop_each_with_its_own_reason(site, api, kubelet):
    checking = {"upgrade": {"skipBatchedMigrationCheck": False}}
    instance = site.running("10.1.0", latest(10), ONE_RUN, **checking)
    new = {"name": "-batched-", "image": "v19.1.1"}
    active = kubelet.hold(api.namespace, log="pending=2 paused=0 failed=0 names=BackfillA,BackfillB\n", **new)
    site.publish("10.1.1")

    waiting = instance.until(lambda it: "BackfillA" in it["upgrade"]["waitingFor"])["upgrade"]
    assert (waiting["step"], instance.status["version"]) == ("Background", "10.1.0")
    assert "waited under a minute" in waiting["waitingFor"]
    assert "activeDeadlineSeconds" not in api.get("Job", waiting["job"])["spec"]
    instance.edit(release={"timeout": "1ms"})
    instance.repairs("Service", WEBSERVICE)
    instance.shows("Progressing", "True", "WaitingForBatchedMigrations")
    assert condition(instance.get(), "Available", "True")
    instance.edit(release={"timeout": "10m"})

    paused = kubelet.hold(api.namespace, log="pending=1 paused=1 failed=0 names=BackfillB\n", **new)
    active.lift()
    instance.shows("Progressing", "True", "BatchedMigrationsPaused")

    with kubelet.fail(api.namespace, exit_code=3, log="pending=1 paused=0 failed=1 names=BackfillB\n", **new):
        paused.lift()
        assert "BackfillB" in instance.shows("Progressing", "False", "BatchedMigrationFailed")["message"]
    with kubelet.fail(api.namespace, exit_code=1, log="could not connect\n", **new):
        instance.annotate(names.RETRY, "1")
        instance.shows("Progressing", "False", "BatchedMigrationsCheckFailed")
    assert instance.status["upgrade"]["failure"]["attempt"] == 2

    instance.edit(upgrade={"skipBatchedMigrationCheck": True})
    instance.runs("10.1.1")


@pytest.mark.parametrize(
    ("has_its_own", "command"), [(True, "wait-for-batched-background"), (False, "gitlab-rails runner")]
)
def test_the_wait_uses_the_charts_job_where_it_has_one(site, api, kubelet, has_its_own, command):
    site.publish("10.1.0", batched_check=has_its_own)
    instance = site.create(latest(10), upgrade={"skipBatchedMigrationCheck": False})
    instance.runs("10.1.0")
    assert [it for it in milestones(site.writes()) if it.startswith("job")] == ["job all v19.1.0"]
    wait = kubelet.hold(api.namespace, name="-batched-")

    site.publish("10.1.1", batched_check=has_its_own)

    assert command in wait.wait()["spec"]["containers"][0]["args"][-1]


@pytest.mark.soak
def test_a_failed_first_migration_is_reported_as_such_and_mended_by_the_next_patch(site, api, kubelet):
    kubelet.fail(
        api.namespace, name="-all-", image="v19.1.0", exit_code=4, log="FATAL: database does not exist\n"
    )
    site.publish("10.1.0")
    instance = site.create(latest(10), ONE_RUN)

    message = instance.shows("Stalled", "True", "InstallMigrationsFailed")["message"]
    assert "exited with code 4" in message
    assert "database does not exist" in message
    assert "version" not in instance.status

    site.publish("10.2.0")
    assert instance.until(lambda it: it["availableVersion"] == "10.2.0")["targetVersion"] == "10.1.0"
    site.publish("10.1.1")
    assert [it["version"] for it in instance.runs("10.2.0")["history"]] == ["10.1.0", "10.1.1", "10.2.0"]


@pytest.mark.soak
def test_a_failed_upgrade_check_stops_the_hop_before_anything_changes(site, api, kubelet):
    instance = site.running("10.1.0", latest(10), {"upgradeCheck.enabled": True})
    with kubelet.fail(api.namespace, name="upgrade-check", log="It is required to upgrade to 19.0 first\n"):
        site.publish("10.2.0")
        assert "required to upgrade" in instance.shows("Initialized", "False", "HooksFailed")["message"]
    assert site.image("gitlab-gitaly", "StatefulSet") == "v19.1.0"
    assert (instance.status["hooksVersion"], instance.status["upgrade"]["schemaChanged"]) == ("10.1.0", False)

    instance.annotate(names.RETRY, "1")
    assert instance.runs("10.2.0")["hooksVersion"] == "10.2.0"


@pytest.mark.soak
def test_a_jobs_deadline_restarts_one_that_never_ran_and_fails_one_that_did(site, api, kubelet):
    instance = site.running("10.1.0", latest(10))
    slow = kubelet.hold(api.namespace, name="-post-")

    def run_out_of_time():
        api.patch("Job", instance.status["upgrade"]["job"], {"spec": {"activeDeadlineSeconds": 1}})

    with kubelet.fail_pull(api.namespace, image="toolbox-ee:v19.1.1"):
        site.publish("10.1.1")
        instance.shows("Progressing", "False", "ImagePullFailed")
        run_out_of_time()
        instance.until(lambda it: it["upgrade"]["failure"]["attempt"] == 2)

    slow.wait()
    instance.until(lambda it: "-post-" in it["upgrade"]["job"])
    run_out_of_time()
    assert "deadline" in instance.shows("Stalled", "True", "MigrationsJobFailed")["message"]
    assert len(created_jobs(site, "post")) == 1


@pytest.mark.soak
def test_fifty_passes_in_each_step_change_nothing(site, api, kubelet, audit):
    site.start({"RESYNC_INTERVAL": "1ms"})
    instance = site.running("10.1.0", latest(10), upgrade={"skipBatchedMigrationCheck": False})
    namespace, new = api.namespace, "v19.1.1"

    def is_bypassed(pod):
        return "BYPASS_SCHEMA_VERSION" in environment(pod)

    holds = {
        "Prepare": kubelet.hold(namespace, name="-images-"),
        "Storage": kubelet.never_ready(namespace, labels={"app": "gitaly"}),
        "PreMigrations": kubelet.hold(namespace, name="-pre-"),
        "Rollout": kubelet.never_ready(namespace, name=WEBSERVICE, where=is_bypassed),
        "PostMigrations": kubelet.hold(namespace, name="-post-"),
        "Restart": kubelet.never_ready(namespace, name=WEBSERVICE, where=lambda pod: not is_bypassed(pod)),
        "Background": kubelet.hold(namespace, name="-batched-", image=new),
    }
    site.publish("10.1.1")

    for step, hold in holds.items():
        hold.wait()
        instance.until(lambda it, step=step: it["upgrade"]["step"] == step)
        mark, passes = audit.mark(), site.passes()
        eventually(lambda passes=passes: site.passes() > passes + 50, 120)
        assert (instance.status["upgrade"]["step"], site.changes(mark)) == (step, [])
        hold.lift()

    instance.runs("10.1.1")
    assert api.get("Deployment", WEBSERVICE)["metadata"]["generation"] == 3


@pytest.mark.soak
def test_a_webhook_that_is_down_delays_an_upgrade_and_stops_no_repair(site, api, proxy):
    site.start(proxy=proxy)
    instance = site.running("10.1.0", latest(10))

    with proxy.refuse(422, verb="create", resource="jobs"):
        with proxy.refuse(500, resource="deployments", dry_run=True):
            site.publish("10.1.1")
            instance.shows("Upgradeable", "Unknown", "APIError")
            instance.repairs("Service", WEBSERVICE)
            instance.runs("10.1.0")
        assert (
            instance.until(lambda it: it["upgrade"]["failure"])["upgrade"]["failure"]["reason"]
            == "ApplyFailed"
        )
        instance.repairs("Service", WEBSERVICE)

    instance.annotate(names.RETRY, "1")
    instance.runs("10.1.1")
