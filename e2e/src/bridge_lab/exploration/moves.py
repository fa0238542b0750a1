"""What people and clusters do to an instance. A move that finds nothing to act on raises Missed."""

import itertools
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from typing import Literal

from bridge_lab.assertions.waiting import condition, eventually
from bridge_lab.cluster.admission import pod_quota
from bridge_lab.cluster.audit import WRITES
from bridge_lab.cluster.client import Object
from bridge_lab.cluster.proxy import Request
from bridge_lab.exploration import archives, recovery
from bridge_lab.exploration.pods import EDIT, MIGRATIONS, SERVERS, Pod, Role, Version
from bridge_lab.exploration.site import Site
from bridge_lab.resources import backups, rules
from bridge_lab.resources.instance import KIND, latest, static
from bridge_shared.api import names
from bridge_shared.charts.values import merge, nest

RECORD = "gitlab.gitlabcore.release-record"
TARGETS = {
    "migration": MIGRATIONS,
    "post-deployment migration": (Role.ALL_MIGRATIONS,),
    "batched check": (Role.BATCHED_CHECK,),
    "chart Job": (Role.CHART_JOB,),
    "image check": (Role.OTHER_JOB,),
    "check": (Role.BATCHED_CHECK, Role.OTHER_JOB),
    "server": SERVERS,
}
BACKUP_TARGETS = {
    "backup": (Role.BACKUP,),
    "restore check": (Role.RESTORE_CHECK,),
    "restore": (Role.RESTORE,),
}
REFUSABLE: dict[str, Callable[[Request], bool]] = {
    "record": lambda it: it.name == RECORD or (it.resource, it.verb) == ("secrets", "create"),
    "status": lambda it: it.subresource == "status",
    "Job": lambda it: it.resource == "jobs",
    "workload": lambda it: it.resource in ("deployments", "statefulsets"),
}
_BEFORE_THE_DATA_IS_BACK = ("Checking", "Stopping", "Restoring")
_LONGEST_SEARCH = 16  # More than the gates of a hop.
_SECONDS_TO_NEXT_GATE = 15
_SECONDS_TO_RESTORE = 180


class Missed(Exception):
    """The move could not be made, and has changed nothing."""


class Moves:
    """A move with `lasts` is undone after that many more calls of `finish_move`."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self._numbers = itertools.count(1)
        self._records: list[Object] = []
        self._kept: Object = {}
        self._false_record: Object | None = None  # What a move has left, if it has. Empty for none at all.
        self._faults: list[tuple[int, Callable[[], object]]] = []
        self._switches: dict[str, int] = {}
        self._downtime = 0

    def finish_move(self) -> None:
        """End what has lasted long enough, let the cluster react, and check the invariants."""
        self._end_faults(lambda left: left == 0)
        self._faults = [(left - 1, end) for left, end in self._faults]
        for switch in [switch for switch, left in self._switches.items() if left == 0]:
            self.site.instance.annotate(switch, None)
        self._switches = {switch: left - 1 for switch, left in self._switches.items() if left}
        self._settle()
        self._downtime = max(0, self._downtime - 1)
        self.site.model()

    def recover(self) -> None:
        """Stop the faults, then do only what the status says until it is Ready."""
        self._end_faults(lambda _: True)
        self._switches, self._downtime = {}, 0
        self.site.gates.stop_failing()
        self._settle()
        recovery.follow_status(self.site)

    def attend(self) -> None:
        """Take the step that the status names, if it names one, whether or not the faults have stopped."""
        recovery.take_step(self.site, recovery.advice(self.site.instance.get()))
        self._settle()

    def advance(self, steps: int = 1, slow: str | None = None) -> None:
        """Let every waiting pod go on, that many times, except a slow target or what is "terminating"."""
        for _ in range(steps):
            quick = [
                pod
                for pod in self._next_gate()
                if not (slow == "terminating" if pod.terminating else pod.role in TARGETS.get(slow or "", ()))
                and pod.role not in BACKUP_TARGETS.get(slow or "", ())
            ]
            if not quick:
                return
            self.site.let_through(quick)
            self._settle()

    def reach(self, target: str) -> Pod:
        """Advance until such a pod runs."""
        for _ in range(_LONGEST_SEARCH):
            waiting = self._next_gate()
            for pod in reversed(self.site.model().pods.values()):
                if pod.role in (TARGETS | BACKUP_TARGETS)[target] and pod.running and not pod.terminating:
                    return pod
            if not waiting:
                break
            # A Job's pod is seen before it runs, and must not slip through its gate.
            self.site.let_through([it for it in waiting if not _is_starting_job(it)])
            self._settle()
        raise Missed(f"No {target} runs")

    def publish(self, *releases: Literal["patch", "minor", "minor after a gap"]) -> None:
        versions = [self.site.published[-1]]
        for release in releases:
            major, minor, patch = versions[-1]
            ahead = {"patch": (minor, patch + 1), "minor": (minor + 1, 0)}.get(release, (minor + 2, 0))
            versions.append(Version(major, *ahead))
        # The batched check of the newest chart is reached well before the major would end.
        self.site.publish(*(it for it in versions[1:] if it.minor <= 7))

    def publish_patch_of_hop(self) -> None:
        """A mended release of the minor that the database is at."""
        minor = self.site.model().begun.minor
        if known := [it for it in self.site.published if it.minor == minor]:
            self.site.publish(known[-1]._replace(patch=known[-1].patch + 1))

    def select(self, back: int | None) -> None:
        """`Latest`, or `Static` on the chart that many before the newest."""
        charts = self.site.published
        self.site.instance.set_version(
            latest() if back is None else static(str(charts[-1 - back % len(charts)]))
        )

    def edit(self, what: Literal["environment", "autoscaler"]) -> None:
        """The first changes the migrations Job and every pod, and the second none."""
        number = next(self._numbers)
        edits: dict[str, Object] = {
            "environment": {f"global.extraEnv.{EDIT}": str(number)},
            "autoscaler": {"gitlab.webservice.maxReplicas": 10 + number},
        }
        self.site.instance.set_values(nest(edits[what]))

    def pin(self, minors_ahead: int | None) -> None:
        """Set `global.gitlabVersion` relative to the database, or remove it."""
        now = self.site.model().begun
        if minors_ahead:
            now = now._replace(minor=now.minor + minors_ahead, patch=0)
        self.site.instance.set_values(
            {"global": {"gitlabVersion": None if minors_ahead is None else str(now)}}
        )

    def fail(self, target: str, whole: Literal["pod", "Job"]) -> None:
        pod = self.reach(target)
        self.site.gates.fail(pod, successors=whole == "Job")
        self.site.await_moved([pod])

    def delete_pod(self, target: str) -> None:
        self.site.api.delete("Pod", self.reach(target).name, missing_ok=True)

    def delete_job(self, target: str) -> None:
        pod = self.reach(target)
        self._delete_jobs(lambda job: job["metadata"]["uid"] == pod.owner)

    def delete_finished_jobs(self) -> None:
        self._delete_jobs(lambda job: condition(job, "Complete") or condition(job, "Failed"))

    def take_backup(self) -> None:
        token = backups.ask_for_backup(self.site.instance)
        self._await_answer(lambda it: it["status"].get("backup", {}).get("request") == token)

    def require_backups(self, on: bool = True) -> None:
        """It is no fault, so it stays until the end."""
        self.site.instance.edit(upgrade={"backup": {"maxAge": "12h"} if on else None})

    def restore(self, back: int = 0, held_for: int = 20) -> None:
        """The listed backup that is that many before the newest."""
        if not (listed := self.site.instance.status.get("backups")):
            raise Missed("No backup is listed")
        self.site.instance.annotate(names.UPGRADE_NOW, None)
        backups.ask_for_restore(self.site.instance, listed[back % len(listed)]["id"])
        self._switches[names.HOLD_UPGRADES] = held_for
        self._await_answer(lambda it: archives.answer(it) is not None)

    def disturb(self, target: str, how: Literal["fail", "delete pod", "delete Job"]) -> None:
        """A pod of a backup or a restore. That work is asked for first, unless it is under way."""
        status = self.site.instance.status
        if target == "backup" and status.get("backup", {}).get("phase") not in ("Pending", "Running"):
            self.take_backup()
        elif target != "backup" and status.get("restore", {}).get("phase") not in _BEFORE_THE_DATA_IS_BACK:
            self.restore()
        if how == "fail":
            self.fail(target, "pod")
        else:
            (self.delete_pod if how == "delete pod" else self.delete_job)(target)

    def fill_quota(self, lasts: int) -> None:
        if not self.site.api.list("ResourceQuota"):
            stack = ExitStack()
            stack.enter_context(pod_quota(self.site.api))
            self._faults.append((lasts, stack.close))

    def refuse_writes(self, of: str, answer: Literal["503", "403", "lost"], times: int) -> None:
        """A lost answer is one to a write that the server has made."""

        def where(request: Request) -> bool:
            return request.verb in WRITES and not request.dry_run and REFUSABLE[of](request)

        proxy = self.site.proxy
        rule = (
            proxy.cut(times=times, where=where)
            if answer == "lost"
            else proxy.refuse(int(answer), times=times, where=where)
        )
        self._faults.append((3, rule.lift))

    def kill_controller(self, lasts: int = 0) -> None:
        self.site.controller.kill()
        self._downtime = lasts

    def kill_controller_after(self, writes: int) -> None:
        self._faults.append((3, self.site.proxy.after_write(writes, self.site.controller.kill).lift))

    def lose_record(self) -> None:
        self._require_other_trace()
        self.site.api.delete("Secret", RECORD, missing_ok=True)
        self._false_record = {}

    def rewind_record(self, fraction: float) -> None:
        """Put back one of the copies made after each step: 0 is the oldest, and 1 the last but one."""
        self._put_back(self._records[round(fraction * max(0, len(self._records) - 2))])

    def keep_record(self) -> None:
        self._kept = self.site.api.get("Secret", RECORD)

    def put_record_back(self) -> None:
        self._put_back(self._kept)

    def _put_back(self, copy: Object) -> None:
        self._require_other_trace()
        metadata = {key: copy["metadata"].get(key) for key in ("name", "labels", "annotations")}
        self.site.api.apply(copy | {"metadata": metadata})
        self._false_record = copy["data"]

    def recreate(self, how: Literal["Background", "Foreground", "Orphan"], edited: bool = False) -> None:
        """With a record that is lost or behind, an uninstall would leave no trace of the version."""
        instance, api = self.site.instance, self.site.api
        self._downtime = 0
        self._settle()
        if (api.find("Secret", RECORD) or {}).get("data", {}) == self._false_record:
            if (model := self.site.model()).restores or model.archives.checked:
                raise Missed("The status is the last trace of a restore")
            how = "Orphan"
        old = instance.get()
        api.delete(KIND, instance.name, propagation=how)

        def is_gone() -> bool:
            self._revive()
            if how == "Foreground":  # It waits for the pods.
                self.site.gates.let_through(it for it in self.site.model().pods.values() if it.terminating)
            return api.find(KIND, instance.name) is None

        eventually(is_gone, 180, what="the resource to go")
        edit = nest({f"chart.values.global.extraEnv.{EDIT}": str(next(self._numbers))} if edited else {})
        switches = dict.fromkeys(self._switches, "true")
        # As in a copy of the cluster's objects. It must start nothing.
        request = {
            key: it for key, it in old["metadata"].get("annotations", {}).items() if key == names.RESTORE
        }
        metadata = {"name": instance.name, "annotations": switches | request}
        api.create(
            {
                "apiVersion": old["apiVersion"],
                "kind": KIND,
                "metadata": metadata,
                "spec": merge(old["spec"], edit),
            }
        )

    def hold(self, lasts: int) -> None:
        self._switch_on(names.HOLD_UPGRADES, lasts)

    def shut_gate(self, gate: Literal["Freeze", "Window", "Age", "After"], lasts: int) -> None:
        shut: Object = {
            "Freeze": rules.freeze(timedelta(days=1)),
            "Window": rules.shut_window(),
            "Age": {"minimumAge": {"minor": "1d", "patch": "1d"}},
            "After": {"after": {"name": "absent"}},
        }[gate]
        self.site.instance.edit(upgrade=shut)
        self._faults.append((lasts, partial(self.site.instance.edit, upgrade=dict.fromkeys(shut))))

    def upgrade_now(self, lasts: int) -> None:
        if not (waiting := self.site.instance.status.get("nextUpgrade")):
            raise Missed("No upgrade waits")
        self.site.instance.annotate(names.UPGRADE_NOW, waiting["version"])
        self._faults.append((lasts, partial(self.site.instance.annotate, names.UPGRADE_NOW, None)))

    def suspend(self, lasts: int) -> None:
        self._switch_on(names.SUSPEND, lasts)

    def stop(self, lasts: int) -> None:
        self._switch_on(names.STOP, lasts)

    def start(self) -> None:
        self._switches.pop(names.STOP, None)
        self.site.instance.annotate(names.STOP, None)

    def restart(self, component: str | None = None) -> None:
        annotation = names.RESTART_OF + component if component else names.RESTART
        self.site.instance.annotate(annotation, f"move-{next(self._numbers)}")

    def await_stop(self) -> None:
        """Advance until the status says that it has stopped."""
        deadline = time.monotonic() + _SECONDS_TO_RESTORE
        while self.site.instance.status.get("phase") != "Stopped":  # A new resource has none yet.
            assert time.monotonic() < deadline, recovery.advice(self.site.instance.get())
            self.site.let_through(self.site.gates.waiting(self.site.model()))
            self._settle()

    def await_reason(self, reason: str) -> None:
        """Until the status gives it. A Job fails only some seconds after its first pod."""
        eventually(lambda: recovery.advice(self.site.instance.get()).startswith(f"{reason}: "), what=reason)

    def await_restore(self, phase: str, slow: str | None = None) -> None:
        """Advance until the status gives the last request that phase."""
        deadline = time.monotonic() + _SECONDS_TO_RESTORE
        while (told := archives.answer(self.site.instance.get()) or {}).get("phase") != phase:
            assert time.monotonic() < deadline, f"The restore is not {phase}: {told}"
            waiting = self.site.gates.waiting(self.site.model())
            self.site.let_through([it for it in waiting if it.role not in BACKUP_TARGETS.get(slow or "", ())])
            self._settle()

    def retry(self) -> None:
        self.site.instance.annotate(names.RETRY, f"move-{next(self._numbers)}")

    def _switch_on(self, switch: str, lasts: int) -> None:
        self.site.instance.annotate(switch, "true")
        self._switches[switch] = lasts

    def _await_answer(self, is_answered: Callable[[Object], object]) -> None:
        """Until then the status says that all is at rest. A fault may keep the answer from coming."""
        deadline = time.monotonic() + _SECONDS_TO_NEXT_GATE
        while not (self._downtime or names.SUSPEND in self._switches or time.monotonic() > deadline):
            if is_answered(self.site.instance.get()):
                return
            self._settle()

    def _next_gate(self) -> list[Pod]:
        """The waiting pods. While the status says that work goes on, a slow machine gets time for one."""
        site, deadline = self.site, time.monotonic() + _SECONDS_TO_NEXT_GATE
        while not (waiting := site.gates.waiting(site.model())) and time.monotonic() < deadline:
            if self._downtime or recovery.is_at_rest(site):
                break
            self._settle()
        return waiting

    def _delete_jobs(self, where: Callable[[Object], object]) -> None:
        for job in filter(where, self.site.api.list("Job")):
            self.site.api.delete("Job", job["metadata"]["name"], missing_ok=True)

    def _require_other_trace(self) -> None:
        """With none, no controller could tell this database from a fresh one."""
        model, told = self.site.model(), self.site.instance.status.get("restore", {})
        if told.get("unfinished"):
            return
        if self.site.instance.status.get("phase") == "Stopped" and model.begun == model.post_done:
            return  # It has no pods, but its workloads show the version.
        if model.archives.checked and told.get("phase") != "Refused":
            raise Missed("The record may be the only trace of a restore")
        servers = (it for it in model.pods.values() if it.role in SERVERS and not it.terminating)
        pinned = "gitlabVersion" in self.site.instance.get()["spec"]["chart"]["values"]["global"]
        if not any(it.version >= model.begun for it in servers if it.role is Role.RAILS or not pinned):
            raise Missed("The record is the last trace of the database's version")

    def _end_faults(self, is_due: Callable[[int], bool]) -> None:
        for left, end in self._faults:
            if is_due(left):
                end()
        self._faults = [(left, end) for left, end in self._faults if not is_due(left)]

    def _settle(self) -> None:
        self.site.settle()
        while self._revive():
            self.site.settle()
        record = self.site.api.find("Secret", RECORD)
        if record and all(record["data"] != known["data"] for known in self._records):
            self._records.append(record)

    def _revive(self) -> bool:
        controller = self.site.controller
        if self._downtime or controller.running:
            return False
        self.site.proxy.drain()
        controller.start(wait=False)
        eventually(lambda: not controller.running or controller.probe("/readyz") == 200, 180)
        return True


def _is_starting_job(pod: Pod) -> bool:
    return pod.role not in SERVERS and not pod.running
