"""A GitLabCore, its planner and a stand-in for the cluster, in memory."""

from datetime import UTC, datetime

from bridge_core.model.inputs import Inputs
from bridge_core.model.snapshot import GitLabSnapshot
from bridge_core.plan.planner import plan_gitlab
from bridge_core.status.conditions import gitlab_status
from bridge_shared.api.gitlabcore import GitLabCore
from bridge_shared.charts.chart import Catalog
from bridge_shared.gitlab_record import GitLabRecord
from bridge_shared.kube.discovery import Discovery, Endpoint
from bridge_shared.kube.objects import Kind
from bridge_shared.release.cluster.executor import next_plan
from bridge_shared.release.model import questions as q
from bridge_shared.release.model.plan import Apply, Delete
from bridge_shared.release.model.snapshot import Outcome
from bridge_shared.release.objects.manifests import capabilities_digest, identity
from bridge_shared.release.record import changes
from bridge_shared.release.record.model import Revision
from bridge_shared.release.tasks.apply import as_applied

NOW = datetime(2026, 1, 1, tzinfo=UTC)
VERSIONS = {"Deployment": "apps/v1", "StatefulSet": "apps/v1", "Job": "batch/v1", "CronJob": "batch/v1"}
DISCOVERY = Discovery(
    "v1.34.0", {Kind(version, kind): Endpoint("", True) for kind, version in VERSIONS.items()}
)
INPUTS = Inputs(name="gitlab", namespace="n", spec={}, service_account="manager")
RAILS_KEYS = {"projected": {"sources": [{"secret": {"name": "rails", "items": [{"key": "secrets.yml"}]}}]}}
ROLLED_OUT = {"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}
COMPLETE, FAILED = ({"conditions": [{"type": it, "status": "True"}]} for it in ("Complete", "Failed"))


def rendered(wanted, **facts):
    major, rest = wanted.version.split(".", 1)
    gitlab = f"{int(major) + 9}.{rest}"

    def part(kind, app, name):
        pod = {
            "containers": [{"name": app, "image": f"{app}:v{gitlab}"}],
            "initContainers": [{"name": "dependencies", "image": "helper"}],
        }
        metadata = {"name": name, "namespace": "n", "labels": {"app": app}}
        spec = {"template": {"spec": pod | {"volumes": [RAILS_KEYS]}}}
        return {"apiVersion": VERSIONS[kind], "kind": kind, "metadata": metadata, "spec": spec}

    return Revision(
        version=wanted.version,
        chart_digest="",
        inputs=wanted.inputs,
        capabilities=capabilities_digest(DISCOVERY.capabilities),
        objects=[
            part("Deployment", "webservice", "web"),
            part("StatefulSet", "gitaly", "gitaly"),
            part("Job", "migrations", "migrations-0"),
        ],
        gitlab_version=gitlab,
        facts={"internalURL": "", "clickHouseEnabled": False, "unsupportedFields": [], **facts},
    )


class World:
    """A stand-in for the executor and the cluster, in memory. What `stuck` names does not succeed."""

    def __init__(self):
        self.record, self.live, self.log = GitLabRecord(), {}, []
        self.stuck, self.answers, self.facts = {}, {}, {}
        self.now, self.released = NOW, ["10.1.0", "10.2.0", "10.3.0"]

    def snapshot(self, version, annotations=None, upgrade=None, **more):
        spec = {"version": {"type": "Static", "version": version}, "upgrade": upgrade or {}}
        metadata = {"name": "gitlab", "namespace": "n", "uid": "uid", "annotations": annotations or {}}
        resource = GitLabCore.model_validate({"metadata": metadata, "spec": spec})
        return GitLabSnapshot(
            resource=resource,
            spec=resource.spec,
            record=self.record,
            secret={"kind": "Secret"} if self.record.history else None,
            live=self.live,
            discovery=DISCOVERY,
            now=self.now,
            manager="bridge",
            catalog=Catalog(dict.fromkeys(self.released)),
            selected=version,
            **{"inputs": INPUTS} | more,
        )

    def one_pass(self, version, **options):
        """What it writes, and then why it stops."""
        snapshot, self.log = self.snapshot(version, **options), []
        while (plan := next_plan(plan_gitlab, snapshot)).questions or plan.has_work:
            answers = {**snapshot.answers, **{it: self._answer(it) for it in plan.questions}}
            snapshot = plan.expected(snapshot).after(answers=answers)
            for write in plan.writes:
                snapshot = self._write(snapshot, write)
        self.record, self.live, self.plan = snapshot.record, snapshot.live, plan
        self.report, self.asked = gitlab_status(snapshot, plan), list(snapshot.answers)
        self.status = self.report.fields
        change, choice = self.record.change, snapshot.choice
        causes = [choice.refusal, plan.error, change and change.failure, plan.wait]
        return (
            self.log
            + [it.reason or it.message for it in causes if it]
            + [it[0] for it in [choice.waits] if it]
        )

    def _answer(self, question):
        if (name := type(question).__name__) in self.answers:
            return self.answers[name]
        if isinstance(question, q.Render):
            return self.answers.get(question.wanted.version) or rendered(question.wanted, **self.facts)
        return {"List": [], "StillCurrent": self.now, "Read": {"data": {"secrets.yml": "a2V5"}}}.get(name)

    def _write(self, snapshot, write):
        key, name = identity(write.obj), write.obj["metadata"]["name"]
        name = name.split("-")[-2] if write.obj["kind"] == "Job" else name
        if isinstance(write, Delete):
            deleted = Outcome({**snapshot.outcome.deleted, write.obj["metadata"]["uid"]: key})
            return snapshot.after(
                live={other: it for other, it in snapshot.live.items() if other != key}, outcome=deleted
            )
        self.log.append(f"{snapshot.record.change.step if snapshot.record.change else 'Preflight'}: {name}")
        given = {
            "uid": key,
            "generation": 1,
            "creationTimestamp": self.now.isoformat(),
            "managedFields": [{"manager": "bridge"}],
        }
        counts = dict.fromkeys(ROLLED_OUT, write.obj["spec"].get("replicas", 1)) | {"observedGeneration": 1}
        status = self.stuck.get(name, COMPLETE if write.obj["kind"] == "Job" else counts)
        live, record = (
            write.obj | {"metadata": write.obj["metadata"] | given, "status": status},
            snapshot.record,
        )
        if isinstance(write, Apply):
            record = changes.note_applied(record, {key: as_applied(snapshot, write.manifest, live)})
        return snapshot.after(live={**snapshot.live, key: live}, record=record)
