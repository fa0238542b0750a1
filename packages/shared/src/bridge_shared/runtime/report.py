"""What a pass has to say, and the status that follows from it. Nothing here touches the cluster."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple, TypeVar

from bridge_shared.api.base import Model
from bridge_shared.api.meta import Status
from bridge_shared.api.reasons.runtime import ConditionType, Reason
from bridge_shared.errors import FinalError, ReconcileError
from bridge_shared.kube.errors import ApiError
from bridge_shared.kube.objects import Object
from bridge_shared.runtime.redaction import redact

_Status = TypeVar("_Status", bound=Status)

_MESSAGE_LIMIT = 4096
_LIST_KEYS = ("revision", "name", "sourceName", "id", "gate", "since")


class Event(NamedTuple):
    reason: str
    message: str
    warning: bool


@dataclass(frozen=True)
class Finding:
    status: bool | None
    reason: str
    message: str
    announce: bool = False


class Report:
    """Fields and conditions that a pass does not mention stay as they are."""

    def __init__(self) -> None:
        self.fields: dict[str, Any] = {}
        self.events: list[Event] = []
        self.errors: list[ReconcileError] = []
        self.hidden: set[str] = set()
        self._conditions: dict[str, Finding | None] = {}
        self._stall: Finding | None = None
        self._wait: Finding | None = None
        self._causes: list[Finding] = []  # Every wait and stall that is not an API error.
        self._ready = Finding(True, Reason.RECONCILED, "Everything is running as the spec describes.")

    def set(self, **fields: Any) -> None:
        """Set status fields, named as in the model. None removes one."""
        self.fields |= fields

    def condition(
        self, type: StrEnum, status: bool | None, reason: str, message: str, *, announce: bool = False
    ) -> None:
        """With `announce`, a Warning Event marks the change to this status or reason."""
        self._conditions[type] = Finding(status, reason, message, announce)

    def warning(self, type: StrEnum, reason: str, message: str | None, *, status: bool = True) -> None:
        """A condition that is there only while there is a message. A Warning Event announces it."""
        self._conditions[type] = Finding(status, reason, message, announce=True) if message else None

    def drop(self, *types: StrEnum) -> None:
        self._conditions |= dict.fromkeys(types)

    def event(self, reason: str, message: str, *, warning: bool = False) -> None:
        """An Event for something this pass did. It is sent each time, so tie it to a write."""
        self.events.append(Event(reason, message, warning))

    def hide(self, secrets: Iterable[str]) -> None:
        """Keep these strings out of every message."""
        self.hidden.update(secrets)

    def ready(self, reason: str, message: str) -> None:
        """What Ready says if nothing is waiting or stalled."""
        self._ready = Finding(True, reason, message)

    def waiting(self, reason: str, message: str) -> None:
        """Not ready yet, but on its way. The first cause given is the one shown."""
        self._causes.append(Finding(False, reason, message))
        self._wait = self._wait or self._causes[-1]

    def stalled(self, reason: str, message: str) -> None:
        """Not ready until someone acts. The first cause given is the one shown."""
        self._causes.append(Finding(False, reason, message, announce=True))
        self._stall = self._stall or self._causes[-1]

    def only_waiting(self, reason: str, message: str) -> None:
        """A cause that comes before all that have been given, since none of those is worked on meanwhile."""
        self._stall = self._wait = None
        self.waiting(reason, message)

    def failed(self, error: ReconcileError) -> None:
        """Report an error without ending the pass. A transient one brings another, with backoff."""
        self.errors.append(error)
        if isinstance(error, FinalError):
            self.stalled(error.reason, error.message)
        elif _is_api_error(error):
            self._wait = self._wait or Finding(False, error.reason, error.message)
        else:
            self.waiting(error.reason, error.message)

    def retry(self, error: ReconcileError) -> None:
        """Try again with backoff, over an error that does not keep the resource from being ready."""
        self.errors.append(error)

    def add(self, other: "Report") -> None:
        """Take in another report, as if its findings were made now."""
        self.fields |= other.fields
        self.errors += other.errors
        self._conditions |= other._conditions
        self._causes += other._causes
        self._stall, self._wait = self._stall or other._stall, self._wait or other._wait
        self._ready = other._ready

    @property
    def is_stalled(self) -> bool:
        return self._stall is not None

    @property
    def is_ready(self) -> bool:
        return self._stall is None and self._wait is None

    def status_of(self, type: StrEnum) -> bool | None:
        finding = self._conditions.get(type)
        return finding.status if finding else None

    @property
    def met_api_error(self) -> bool:
        return any(map(_is_api_error, self.errors))

    def leaves_settled(self, status: Status, generation: int) -> bool:
        """Whether `status` is at rest for this generation, and the pass found no more than API errors."""
        ready = status.condition(ConditionType.READY)
        true = {condition.type for condition in status.conditions if condition.status == "True"}
        if ready is None or status.observed_generation != generation or ConditionType.SUSPENDED in true:
            return False
        if ConditionType.STALLED in true:
            return self._stall.reason == ready.reason if self._stall else not self._causes
        return ConditionType.READY in true and not self._causes

    def conclude(self) -> None:
        """Derive the kstatus conditions. Reconciling and Stalled are present only while true."""
        ready = self._stall or self._wait or self._ready
        self._conditions[ConditionType.READY] = ready
        self.drop(ConditionType.RECONCILING, ConditionType.STALLED)
        if not ready.status:
            cause = ConditionType.STALLED if self._stall else ConditionType.RECONCILING
            self.condition(cause, True, ready.reason, ready.message)

    def patch(self, status: Object, model: type[Status], generation: int, now: datetime) -> Object:
        """The merge patch that turns `status` into what was reported. Empty if it says that already."""
        wanted = {model.model_fields[name].alias or name: value for name, value in self.fields.items()}
        patch = _changes(status, {key: _json(value, status.get(key)) for key, value in wanted.items()})
        conditions = self._merge_conditions(status.get("conditions") or [], generation, now)
        return patch | _changes(status, {"conditions": conditions})

    def applied_to(self, status: _Status, generation: int, now: datetime) -> _Status:
        """The status as it will be once this report has been written."""
        stored = status.to_json()
        return type(status).model_validate(
            _patched(stored, self.patch(stored, type(status), generation, now))
        )

    def transitions(self, status: Object) -> list[Event]:
        """Events for the conditions that turn, compared with `status`."""
        before = {c["type"]: (c.get("status"), c.get("reason")) for c in status.get("conditions") or []}
        turned = {
            Event(finding.reason, finding.message, finding.announce)
            for type, finding in self._conditions.items()
            if finding
            and (finding.announce or (type == ConditionType.READY and finding.status))
            and before.get(type) != (_word(finding.status), finding.reason)
        }
        return sorted(turned)

    def clean(self, message: str) -> str:
        return cleaned(message, self.hidden)

    def _merge_conditions(self, present: list[Object], generation: int, now: datetime) -> list[Object]:
        merged = {condition["type"]: condition for condition in present}
        for type, finding in self._conditions.items():
            if finding is None:
                merged.pop(type, None)
                continue
            old = merged.get(type, {})
            since = old.get("lastTransitionTime") if old.get("status") == _word(finding.status) else None
            merged[type] = old | {
                "type": str(type),
                "status": _word(finding.status),
                "reason": str(finding.reason),
                "message": self.clean(finding.message),
                "observedGeneration": generation,
                "lastTransitionTime": since or timestamp(now),
            }
        return list(merged.values())


def cleaned(message: str, hidden: Iterable[str]) -> str:
    """The message without the hidden strings, and short enough for a condition."""
    message = redact(message, hidden)
    return message if len(message) <= _MESSAGE_LIMIT else message[: _MESSAGE_LIMIT - 1] + "…"


def _is_api_error(error: ReconcileError) -> bool:
    """A controller may give a failed call a reason of its own, such as SecretReadFailed."""
    from_server = error.reason == Reason.API_ERROR or isinstance(error.__cause__, ApiError)
    return from_server and not isinstance(error, FinalError)


def timestamp(time: datetime) -> str:
    return time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _word(status: bool | None) -> str:
    return "Unknown" if status is None else str(status)


def _json(value: Any, stored: Any) -> Any:
    """`value` as JSON, with whatever `stored` holds that our models do not know."""
    if isinstance(value, Model):
        stored = stored if isinstance(stored, dict) else {}
        known = {field.alias or name: name for name, field in type(value).model_fields.items()}
        ours = {key: _json(getattr(value, name), stored.get(key)) for key, name in known.items()}
        unknown = {key: item for key, item in stored.items() if key not in known}
        return unknown | {key: item for key, item in ours.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_json(item, _counterpart(item, stored or [])) for item in value]
    return timestamp(value) if isinstance(value, datetime) else value


def _counterpart(item: Any, stored: list[Any]) -> Any:
    given = item.to_json() if isinstance(item, Model) else {}
    key = next((key for key in _LIST_KEYS if key in given), None)
    return next((old for old in stored if key and old.get(key) == given[key]), None)


def _patched(stored: Any, patch: Any) -> Any:
    if not (isinstance(stored, dict) and isinstance(patch, dict)):
        return patch
    return {key: _patched(stored.get(key), it) for key, it in (stored | patch).items() if it is not None}


def _changes(stored: Object, wanted: Object) -> Object:
    """A merge patch for the keys of `wanted`. A nested map is given whole, so what it lacks is removed."""
    patch = {}
    for key, value in wanted.items():
        old = stored.get(key)
        if isinstance(value, dict) and isinstance(old, dict):
            if nested := _changes(old, dict.fromkeys(old) | value):
                patch[key] = nested
        elif value != old and not (value == [] and old is None):
            patch[key] = value
    return patch
