"""The database as the pods that ran have left it, and the invariants that every change must keep."""

from collections.abc import Iterable

from bridge_lab.assertions.waiting import condition
from bridge_lab.cluster.client import Object
from bridge_lab.exploration.archives import Archives, Contents, Requests
from bridge_lab.exploration.history import Change
from bridge_lab.exploration.pods import BACKUP_ID, EDIT, MIGRATIONS, SERVERS, Pod, Role, Version
from bridge_lab.exploration.upgrade_gates import Passage, is_shut
from bridge_lab.kubelet import environment
from bridge_lab.standin.gitlab import application_version

_EMPTY = Version(0, 0, 0)


class Violation(AssertionError):
    """An invariant does not hold."""


class Model:
    """Replays a history, and raises Violation at the first change that breaks an invariant."""

    def __init__(self, changes: Iterable[Change]) -> None:
        # The newest GitLab for which each of these has happened. A migration that fails has still begun.
        self.begun = _EMPTY
        self.pre_done = _EMPTY
        self.post_begun = _EMPTY
        self.post_done = _EMPTY
        self.batched_done = _EMPTY
        self._installed = _EMPTY  # The first version, which no hop has led to.
        self._gitaly = _EMPTY  # It follows the chart, since `global.gitlabVersion` does not reach its image.
        self.archives = Archives()
        self.restores: list[Pod] = []  # Those that have started.
        self._half_restored = False  # From the start of a restore until one succeeds.
        self._requests = Requests()
        self.pods: dict[str, Pod] = {}  # Those that exist and have not ended, oldest first.
        self._started: set[str] = set()
        self._chart_jobs_done: set[Version] = set()
        self._served: set[tuple[str, Version, str | None]] = set()
        self._resource: Object = {}
        self._edits: set[str | None] = set()  # All that the present resource has asked for.
        self._passage = Passage()
        for change in changes:
            {"Pod": self._pod, "Job": self._job}.get(change.object["kind"], self._gitlab)(change)
            self._note_gates()

    def passes_schema_check(self, pod: Pod) -> bool:
        """Whether the chart's `dependencies` container would let the pod start."""
        if pod.role is not Role.RAILS or self._half_restored:  # The table of versions may be back already.
            return True
        return self.begun != _EMPTY if pod.skips_schema_check else self.post_done >= pod.version

    def _note_gates(self) -> None:
        if self._resource:
            by_pin = "gitlabVersion" in _values(self._resource) or self.post_done != self._gitaly
            checking = any("-images-" in it.name and not it.terminating for it in self.pods.values())
            backed_up = self.archives.has_one_of(self.post_done, self._gitaly)
            shut = is_shut(self._resource, by_pin=by_pin, backed_up=backed_up)
            self._passage.note(shut=shut, checking=checking)

    def _pod(self, change: Change) -> None:
        if (pod := Pod.of(change.object)) is None:
            return
        was_live = pod.uid in self.pods
        self.pods[pod.uid] = pod
        if pod.has_started and pod.uid not in self._started:
            self._started.add(pod.uid)
            self._start(pod)
        if pod.ended or change.type == "DELETED":
            del self.pods[pod.uid]
        if was_live and pod.exit_code == 0:
            self._succeed(pod)
        migrations = [it for it in self.pods.values() if it.role in MIGRATIONS]
        _require(len(migrations) <= 1, f"Two migration pods exist: {_names(migrations)}")
        old = [it for it in self._running(Role.RAILS) if it.version < self.post_begun]
        _require(
            not old,
            f"Old code runs after the post-deployment migrations of {self.post_begun} began: {_names(old)}",
        )

    def _start(self, pod: Pod) -> None:
        if pod.role in (*MIGRATIONS, Role.RAILS, Role.BACKUP):
            _require(not self._half_restored, f"{pod} starts on a database that is half restored")
        if self._moves_version(pod):
            busy = self._running(Role.BACKUP, Role.RESTORE)
            _require(not busy, f"{pod} starts beside {_names(busy)}")
        if pod.role is Role.BACKUP:
            self._start_backup(pod)
        elif pod.role is Role.RESTORE:
            self._start_restore(pod)
        elif pod.role is Role.GITALY and self.archives.explains_gitaly(pod.version):
            self._gitaly = pod.version
        else:
            self._start_gitlab(pod)

    def _moves_version(self, pod: Pod) -> bool:
        """The migration of an edit has nothing to do, and does not count."""
        if pod.role is Role.GITALY:
            return pod.version != self._gitaly
        return pod.role in MIGRATIONS and pod.version != self.post_done

    def _start_backup(self, pod: Pod) -> None:
        _require(
            pod.version == self.begun == self.post_done,
            f"{pod} starts while migrations have ended for {self.post_done} and begun for {self.begun}",
        )
        versions = self.begun, self.pre_done, self.post_begun, self.post_done, self.batched_done
        self.archives.begin(pod, Contents(*versions, self._gitaly))

    def _start_restore(self, pod: Pod) -> None:
        _require(pod.backup in self.archives.checked, f"{pod} starts without a check of {pod.backup}")
        contents = self.archives.stored[pod.backup]
        _require(pod.version == contents.begun, f"{pod} restores a backup of {contents.begun}")
        _require(self._gitaly == contents.gitaly, f"{pod} starts with Gitaly at {self._gitaly}")
        others = [it for it in self._running(Role.RAILS, Role.BACKUP, Role.RESTORE, *MIGRATIONS) if it != pod]
        _require(not others, f"{pod} starts beside {_names(others)}")
        _require(all(it.owner != pod.owner for it in self.restores), f"{pod} is the second of its Job")
        self.restores.append(pod)
        self._half_restored = True

    def _put_back(self, contents: Contents) -> None:
        self.begun, self.pre_done, self.post_begun, self.post_done, self.batched_done, _ = contents
        self._half_restored = False
        self._passage.arrive()

    def _start_gitlab(self, pod: Pod) -> None:
        newest = (
            self.begun if pod.role in MIGRATIONS else self._gitaly if pod.role is Role.GITALY else pod.version
        )
        if pod.version > newest != _EMPTY:
            _require(self._passage.may_change_gitlab, f"A hop has gone through a gate that is shut: {pod}")
        if pod.role in MIGRATIONS:
            self._start_migration(pod)
        elif pod.role is Role.RAILS:
            _require(pod.version <= self.pre_done, f"{pod} starts before its pre-deployment migrations ended")
            self._served.add((pod.app, pod.version, pod.edit))
        elif pod.role is Role.GITALY:
            _require(pod.version >= self._gitaly, f"Gitaly goes down from {self._gitaly}: {pod}")
            self._gitaly = pod.version

    def _start_migration(self, pod: Pod) -> None:
        _require(pod.version >= self.begun, f"A migration goes down from {self.begun}: {pod}")
        if self.begun != _EMPTY and pod.version.minor != self.begun.minor:
            before = pod.version.minor - 1
            _require(self.begun.minor == before, f"A minor is skipped after {self.begun}: {pod}")
            _require(
                self.post_done.minor == before, f"{pod} starts before the migrations of {self.begun} ended"
            )
            _require(
                self.batched_done == self.post_done,
                f"{pod} starts before the batched migrations of {self.post_done} were seen to end",
            )
        if self.begun == _EMPTY:
            self._installed = pod.version
        self.begun = pod.version
        if pod.role is Role.ALL_MIGRATIONS:
            self.post_begun = pod.version

    def _succeed(self, pod: Pod) -> None:
        if pod.role in MIGRATIONS:
            self.pre_done = pod.version
        if pod.role is Role.ALL_MIGRATIONS:
            self.post_done = pod.version
        if pod.role is Role.BATCHED_CHECK:
            self.batched_done = self.post_done
        if pod.role is Role.CHART_JOB:
            self._chart_jobs_done.add(pod.version)
        if pod.role is Role.BACKUP:
            self.archives.store(pod)
        if pod.role is Role.RESTORE_CHECK:
            _require(
                pod.backup in self.archives.stored, f"Backup {pod.backup} is listed, and was never taken"
            )
            self.archives.checked.add(pod.backup)
        if pod.role is Role.RESTORE:
            self._put_back(self.archives.put_back(pod))

    def _job(self, change: Change) -> None:
        variables = environment(change.object["spec"]["template"])
        name = change.object["metadata"]["name"]
        if change.type == "ADDED" and "-restore-" in name:
            _require(self._requests.spend(variables[BACKUP_ID]), f"Nobody has asked for Job {name}")
        if change.type == "ADDED" and EDIT in variables:
            _require(
                variables[EDIT] in self._edits, f"Job {name} is made from the spec of an earlier resource"
            )

    def _gitlab(self, change: Change) -> None:
        before, resource = self._resource, change.object
        self._resource = resource
        if change.type == "ADDED":
            self._edits, self._passage, self._requests = set(), Passage(), Requests()
        self._requests.note(before, resource)
        self._edits.add(_values(resource)["extraEnv"][EDIT])
        # A status can only be held to the moment at which it is written.
        if change.type == "MODIFIED" and resource.get("status") != before.get("status"):
            explained = self._passage.status_is_explained(before.get("status", {}), resource["status"])
            _require(
                explained,
                f"A hop has begun or gone on at a gate that is shut: {resource['status'].get('upgrade')}",
            )
            self._check_backups(before.get("status", {}), resource["status"])
            self._check_status(resource)

    def _check_backups(self, before: Object, status: Object) -> None:
        for listed in status.get("backups", []):
            contents = self.archives.stored.get(listed["id"])
            _require(
                contents is not None and str(contents.begun) == listed["gitlabVersion"],
                f"The status lists {listed}, and the archive holds {contents}",
            )
        old, new = (it.get("restore", {}) for it in (before, status))
        if new.get("phase") == "Succeeded" and (old.get("request"), old.get("phase")) != (
            new["request"],
            "Succeeded",
        ):
            last = self.restores[-1].backup if self.restores and not self._half_restored else None
            _require(last == new["backup"], f"{new['backup']} is said to be restored, and the data is {last}")
            self.archives.checked.clear()

    def _check_status(self, resource: Object) -> None:
        """Raise Violation unless each success that it reports for its present spec is true now."""

        def says(type: str) -> Object:
            found = condition(resource, type, "True")
            return found if found.get("observedGeneration") == resource["metadata"]["generation"] else {}

        status = resource.get("status", {})
        if condition(resource, "Suspended", "True"):  # The other conditions then stay as they were.
            return
        if says("Stopped").get("reason") == "Stopped":
            busy = self._running(*SERVERS, *MIGRATIONS, Role.BACKUP, Role.RESTORE)
            _require(not busy, f"Stopped, beside {_names(busy)}")
        if says("Released").get("reason") == "UpgradeSucceeded":
            self._check_success("UpgradeSucceeded", status)
        if not says("Ready"):
            return
        version = self._check_success("Ready", status)
        asked = resource["spec"]["version"].get("version", status["version"])
        _require(
            asked in (status["version"], status.get("nextUpgrade", {}).get("version")),
            f"Ready on chart {status['version']}, and the spec asks for {asked}",
        )
        pin = _values(resource).get("gitlabVersion", str(version))
        _require(pin == str(version), f"Ready on {version}, and the spec pins {pin}")
        edit = _values(resource)["extraEnv"][EDIT]
        for app in ("webservice", "sidekiq"):
            _require(
                (app, version, edit) in self._served, f"Ready before {app} ran {version} with edit {edit}"
            )

    def _check_success(self, claim: str, status: Object) -> Version:
        version = Version.parse(status["gitlabVersion"])
        claim = f"{claim} on {version}"
        _require(not self._half_restored, f"{claim}, but the database is half restored")
        _require(
            version == self.post_done == self.begun,
            f"{claim}, but migrations have ended for {self.post_done} and begun for {self.begun}",
        )
        _require(version in self._chart_jobs_done, f"{claim}, but the chart's own Job has not succeeded")
        due = {Role.RAILS: version, Role.GITALY: Version.parse(application_version(status["version"]))}
        others = [it for it in self._running(*SERVERS) if it.version != due[it.role] and not it.terminating]
        _require(not others, f"{claim}, beside {_names(others)}")
        last = status["history"][-1] if status["history"] else {}
        # An install waits for no batched migrations, and a first hop may be dropped before it has asked.
        is_as_installed = version == self._installed and last.get("outcome") in ("Superseded", "Failed")
        if last.get("action") == "Upgrade" and not is_as_installed:
            _require(
                self.batched_done == version, f"{claim}, but its batched migrations were not seen to end"
            )
        return version

    def _running(self, *roles: Role) -> list[Pod]:
        return [pod for pod in self.pods.values() if pod.running and pod.role in roles]


def _values(resource: Object) -> Object:
    values: Object = resource["spec"]["chart"]["values"]["global"]
    return values


def _names(pods: Iterable[Pod]) -> str:
    return ", ".join(map(str, pods))


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Violation(otherwise)
