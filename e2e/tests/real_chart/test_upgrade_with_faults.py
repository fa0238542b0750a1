"""An unattended upgrade of GitLab's own chart, with faults on the way. The pods are simulated."""

import shlex

import pytest
from semver import Version

from bridge_lab.assertions.waiting import condition, consistently
from bridge_lab.cluster import admission
from bridge_lab.programs.checkout import SCRIPTS
from bridge_lab.resources.instance import Instance, latest, milestones
from bridge_lab.servers.repository import chart_metadata

REGISTRY_DATABASE = {
    "enabled": True,
    "password": {"secret": "postgresql", "key": "password"},
    "migrations": {"backoffLimit": 0},
}


@pytest.mark.timeout(1800)
def test_each_fault_is_named_and_the_named_step_gets_the_upgrade_going_again(
    real_charts, cluster, api, kubelet, audit, repository, start_controller
):
    first, *later = map(chart_metadata, real_charts)
    by_minor = {Version.parse(it["version"]).minor: it for it in later}
    stops = [chart for minor, chart in by_minor.items() if minor > Version.parse(first["version"]).minor]
    if len(stops) < 3:
        pytest.skip("Each of the three faults needs a hop: put four minors of the chart in GITLAB_CHARTS")
    repository.publish(real_charts[0])
    controller = start_controller("gitlab-core-controller", env={"DYNAMIC_CHART_POLL_INTERVAL": "1s"})
    start_controller("gitlab-secrets-controller")
    values = {"registry": {"enabled": True, "database": REGISTRY_DATABASE}}
    instance = Instance(api).create(latest(Version.parse(first["version"]).major), values=values)
    instance.runs(first["version"])
    old_record, mark = instance.copy_record(), audit.mark()

    def pause(chart, step):
        return kubelet.hold(api.namespace, name=f"-{step}-", image=chart["appVersion"])

    pauses = [
        pause(stops[0], "pre"),
        pause(stops[1], "pre"),
        pause(stops[-1 if len(stops) == 3 else -2], "post"),
    ]
    repository.publish(*real_charts[1:])

    pauses[0].wait(timeout=300)
    with kubelet.fail(api.namespace, labels={"app": "registry-migrations"}, log="error: relation exists\n"):
        pauses[0].lift()
        message = instance.shows("Stalled", "True", "JobFailed", 300)["message"]
    job = instance.status["upgrade"]["job"]
    assert f"Job {job} failed: error: relation exists" in message
    api.delete("Job", job)
    consistently(lambda: instance.status["phase"] == "Failed" and api.find("Job", job) is None)
    assert instance.status["version"] == first["version"]
    cluster.run(SCRIPTS / "kubectl-bridge", *shlex.split(message.rpartition("run: kubectl bridge ")[2]))

    pauses[1].wait(timeout=300)
    with admission.pod_quota(api):
        pauses[1].lift()
        message = instance.shows("Progressing", "True", "PodsRefused", 300)["message"]
        assert "exceeded quota: pods" in message
        assert "Raise the quota" in message

    pauses[2].wait(timeout=900)
    instance.restore_record(old_record)
    pauses[2].lift()
    message = instance.shows("RecordRecovered", "True", "RecordWasBehind", 300)["message"]
    assert "Bridge continues from the state of the cluster" in message

    status = instance.runs(stops[-1]["version"], 600)
    assert status["gitlabVersion"] == stops[-1]["appVersion"].removeprefix("v")
    assert not condition(status, "Stalled")
    assert instance.get()["metadata"]["generation"] == 1
    writes = audit.since(mark).writes(user=controller.user)
    assert len([it for it in writes if it.name == job and it.code == 201]) == 2
    seen = [it.removesuffix(" bypassed") for it in milestones(writes)]
    gitlab = [it for it in seen if it.startswith(("job pre", "job post", "gitaly", "webservice", "sidekiq"))]
    versions = [Version.parse(it.rpartition(" v")[2]) for it in gitlab]
    assert versions == sorted(versions)
    migrations = list(dict.fromkeys(it for it in gitlab if it.startswith("job")))
    assert migrations == [f"job {step} {it['appVersion']}" for it in stops for step in ("pre", "post")]
    assert not audit.forbidden(user=controller.user)
