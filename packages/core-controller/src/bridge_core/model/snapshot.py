"""What a pass over a GitLabCore knows, beyond what it knows of any release."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from pydantic import AwareDatetime, TypeAdapter, ValidationError

from bridge_core.backups import parts
from bridge_core.model.inputs import Inputs, OrbitLinkState
from bridge_core.objects import stopping
from bridge_shared.api import names
from bridge_shared.api.fields.backups import RestoreRequest
from bridge_shared.api.fields.upgrade_rules import Gate, NextUpgrade, ShutGate
from bridge_shared.api.fields.versions import VersionType
from bridge_shared.api.gitlabcore import GitLabCore, GitLabCoreSpec, GitLabCoreStatus
from bridge_shared.api.reasons.core import ConditionType, Reason
from bridge_shared.charts.chart import Catalog
from bridge_shared.charts.values import Values
from bridge_shared.errors import ReconcileError, TransientError
from bridge_shared.gitlab_record import GitLabRecord
from bridge_shared.kube.objects import Object, dig
from bridge_shared.release.model.snapshot import Snapshot
from bridge_shared.release.objects import readiness

_TIME = TypeAdapter(AwareDatetime)


@dataclass(frozen=True)
class Waiting:
    """An upgrade at a shut gate."""

    version: str
    reason: Reason  # That of the first gate.
    gates: list[ShutGate]
    not_before: datetime | None = None
    changes_at: datetime | None = None  # When time alone makes any of this untrue.
    backup_at: datetime | None = None  # When Bridge takes the backup that the hop needs.

    def lacks_only_a_backup(self, now: datetime) -> bool:
        """Whether one would be taken now, and the hop would follow it."""
        return [it.gate for it in self.gates] == [Gate.BACKUP] and self.backup_at == now

    @property
    def causes(self) -> str:
        return " ".join(str(gate.message) for gate in self.gates)

    @property
    def message(self) -> str:
        return f"Chart {self.version} waits. {self.causes}"

    def as_status(self) -> NextUpgrade:
        return NextUpgrade(version=self.version, not_before=self.not_before, waits_for=self.gates)


class GateShutError(TransientError):
    def __init__(self, waiting: Waiting) -> None:
        message = f"The edit changes GitLab's version, so it waits like any upgrade. {waiting.causes}"
        super().__init__(waiting.reason, message)
        self.waiting = waiting


@dataclass(frozen=True)
class Predecessor:
    """The GitLabCore that must run each version first."""

    name: str  # With its namespace.
    status: GitLabCoreStatus = field(default_factory=GitLabCoreStatus)
    is_ready: bool = False
    problem: str | None = None  # Why it cannot be followed.


@dataclass(frozen=True)
class VersionChoice:
    version: str | None  # What the release should be at now. None means that nothing may be begun.
    path: list[str] = field(default_factory=list)  # The upgrade in flight, hops already made included.
    candidate: list[str] = field(default_factory=list)  # An upgrade that starts if its preflight passes.
    refusal: ReconcileError | None = None  # Why the selected version will not be run.
    waits: tuple[Reason, str] | None = None  # Why it is not run yet.
    waiting: Waiting | None = None  # The gates that the next upgrade waits at.
    check: Object | None = None  # The Job of the candidate's preflight.

    @property
    def is_checking(self) -> bool:
        """Whether the candidate waits for nothing but the end of its Job."""
        return self.waiting is not None and self.waiting.reason == Reason.UPGRADE_PENDING

    @property
    def halt(self) -> ReconcileError | None:
        """Why not even a change that is in flight may go on."""
        return self.refusal if self.version is None else None


@dataclass(frozen=True, kw_only=True)
class GitLabSnapshot(Snapshot):
    resource: GitLabCore
    record: GitLabRecord
    spec: GitLabCoreSpec
    catalog: Catalog
    selected: str | None  # What spec.version resolves to now.
    unresolved: ReconcileError | None = None  # Why it resolves to nothing.
    inputs: Inputs | ReconcileError  # As the spec has them now. An upgrade keeps those that it began with.
    own_values: Values = field(default_factory=dict)  # The free-form values of the inputs in effect.
    pins: Sequence[str] = ()  # Those of them that keep GitLab's version from following the chart's.
    orbit: OrbitLinkState | None = None
    spec_state: str = ""  # Changes with the spec, its sources, the retry token and the cluster's APIs.
    blocked: bool = False  # Something that the spec or the release needs is missing.
    is_down: bool = False  # Not Available. It is looked at only while an upgrade is due.
    predecessor: Predecessor | None = None
    foreign_jobs: Sequence[Object] = ()  # The backups and restores that Bridge has not started.
    secret_times: dict[str, datetime] | None = None  # When each Secret of an export last changed.
    assumes_open_gates: bool = False  # For a plan, which shows what happens once they are.
    choice: VersionChoice = field(default_factory=lambda: VersionChoice(None))  # Set by the first plan.
    chosen_for: GitLabRecord | None = None  # The record as that plan has left it.

    @property
    def is_static(self) -> bool:
        return self.spec.version.type == VersionType.STATIC

    @property
    def is_held(self) -> bool:
        return names.is_on(names.HOLD_UPGRADES, self.resource.metadata.annotations)

    @property
    def stop_asked(self) -> bool:
        return names.is_on(names.STOP, self.resource.metadata.annotations)

    @property
    def is_stopped(self) -> bool:
        """From the request for a stop until the end of the start."""
        return self.stop_asked or self.stop_has_begun

    @property
    def stop_has_begun(self) -> bool:
        """Whether a stop has begun, and is not merely waiting for a safe step."""
        return any(map(stopping.is_marked, self.live.values()))

    @property
    def restarts_done(self) -> dict[str, str]:
        """The status has them too. Without that, a lost record would restart GitLab for an old request."""
        told, asked = self.resource.status.last_handled_restarts, self.resource.metadata.annotations
        return {key: it for key, it in asked.items() if it in (told.get(key), self.record.restarts.get(key))}

    @property
    def start_command(self) -> str:
        return self.owner.command("start")

    @property
    def restarts_due(self) -> dict[str, str]:
        """The annotations that ask for a restart which has not been carried out."""
        return {
            key: token
            for key, token in self.resource.metadata.annotations.items()
            if key == names.RESTART or key.startswith(names.RESTART_OF)
            if token and key not in self.restarts_done
        }

    def since(self, type: ConditionType, *reasons: Reason) -> datetime:
        """When the condition turned, if it has one of these reasons. Otherwise that happens now."""
        found = self.resource.status.condition(type)
        return (found.last_transition_time if found and found.reason in reasons else None) or self.now

    @property
    def upgrade_now(self) -> str:
        return self.resource.metadata.annotations.get(names.UPGRADE_NOW, "").strip().removeprefix("v")

    @property
    def is_pinned(self) -> bool:
        """An unattended hop would change the chart and leave GitLab as it is."""
        return bool(self.pins) and not self.is_static

    @property
    def foreign_job_at_work(self) -> Object | None:
        unfinished = (it for it in self.foreign_jobs if readiness.outcome(it) is None)
        return next((it for it in unfinished if not dig(it, "spec", "suspend")), None)

    @property
    def uses_backups(self) -> bool:
        record = self.record
        known = record.backups or record.backup_run or record.scheduled_failure
        return bool(
            known or self.spec.upgrade.backup or (record.current and parts.schedule(record.current.objects))
        )

    @property
    def backup_token(self) -> str | None:
        return self.resource.metadata.annotations.get(names.BACKUP) or None

    @property
    def backup_asked(self) -> bool:
        return self.backup_token not in (None, self.record.backup_request)

    @property
    def restore_request(self) -> RestoreRequest | None:
        """None too for an annotation that is no request."""
        with suppress(KeyError, ValidationError):
            return RestoreRequest.model_validate_json(self.resource.metadata.annotations[names.RESTORE])
        return None

    @property
    def secrets_exported(self) -> datetime | None:
        with suppress(KeyError, ValidationError):
            return _TIME.validate_python(self.resource.metadata.annotations[names.SECRETS_EXPORTED])
        return None

    def job(self, name: str) -> Object | None:
        return self.live.get(f"batch/Job/{name}")
