"""The gates: each is a pure function that says why an upgrade along a path may not go on now."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from bridge_core.gates import age, backup, soak
from bridge_core.gates.calendar import Calendar
from bridge_core.model.snapshot import GitLabSnapshot
from bridge_core.versions import parse
from bridge_shared.api import names
from bridge_shared.api.base import Model
from bridge_shared.api.durations import parse_duration
from bridge_shared.api.fields.upgrade_rules import Gate
from bridge_shared.api.gitlabcore import UpgradeSpec
from bridge_shared.api.reasons.core import Reason


class Shut(NamedTuple):
    message: str
    until: datetime | None = None  # When it opens, if time alone opens it.
    reason: Reason | None = None  # In place of the gate's usual one.


def stopped(it: GitLabSnapshot, path: Sequence[str]) -> Shut | None:
    if it.stop_asked:
        return Shut(f"GitLab has been asked to stop. To undo that, run `{it.start_command}`.")
    return Shut("GitLab is starting.") if it.is_stopped else None


def held(it: GitLabSnapshot, path: Sequence[str]) -> Shut | None:
    message = (
        f"Upgrades are held by the annotation {names.HOLD_UPGRADES}. To allow them again, run "
        f"`{it.owner.command('unhold')}`."
    )
    return Shut(message) if it.is_held else None


def freeze(it: GitLabSnapshot, path: Sequence[str]) -> Shut | None:
    calendar = Calendar(it.spec.upgrade)
    if (on := calendar.freeze_at(it.now)) is None:
        return None
    why = f" ({on.reason})" if on.reason else ""
    return Shut(f"A freeze{why} lasts until {calendar.shown(on.end)}.", on.end)


def window(it: GitLabSnapshot, path: Sequence[str]) -> Shut | None:
    calendar = Calendar(it.spec.upgrade)
    opens = calendar.next_window(it.now)
    return Shut(f"The next window opens on {calendar.shown(opens)}.", opens) if opens > it.now else None


def minimum_age(it: GitLabSnapshot, path: Sequence[str]) -> Shut | None:
    due, version = max((age.old_enough_at(it, version), version) for version in path)
    if due <= it.now:
        return None
    when = Calendar(it.spec.upgrade).shown(due)
    return Shut(
        f"Chart {version} must be {age.asked_of(it, version)} old. It reaches that age on {when}.", due
    )


def after(it: GitLabSnapshot, path: Sequence[str]) -> Shut | None:
    """It is asked of the target alone, since the other instance may never have rested at a stop."""
    asked, other, version = it.spec.upgrade.after, it.predecessor, path[-1]
    if asked is None or other is None:
        return None
    if other.problem:
        return Shut(other.problem, reason=Reason.INVALID_UPGRADE_RULES)
    due = soak.soaked_at(other, version, parse_duration(asked.soak or "0s"))
    if due and due <= it.now:
        return None
    subject, runs = f"GitLabCore {other.name}", other.status.version
    if due:
        when = Calendar(it.spec.upgrade).shown(due)
        return Shut(
            f"{subject} must be Ready on chart {version} for {asked.soak}. That period ends on {when}.", due
        )
    if runs and parse(runs) > parse(version):
        command = f"{it.owner.command('upgrade')} --now"
        message = (
            f"{subject} is on chart {runs}, and was not Ready on {version} for long enough. Wait for a "
            f"version that both select, or run `{command}`."
        )
        return Shut(message, reason=Reason.VERSION_NOT_SOAKED)
    return Shut(f"{subject} {'is not Ready on' if runs == version else 'has not yet run'} chart {version}.")


def unhealthy(it: GitLabSnapshot, path: Sequence[str]) -> Shut | None:
    return (
        Shut(
            "The instance is not Available, so Bridge does not upgrade it unattended. "
            f"To see what is down, run `{it.owner.command('status')}`."
        )
        if it.is_down
        else None
    )


def recent_backup(it: GitLabSnapshot, path: Sequence[str]) -> Shut | None:
    return Shut(message) if (message := backup.why_shut(it)) else None


class Rule(NamedTuple):
    gate: Gate
    ask: Callable[[GitLabSnapshot, Sequence[str]], Shut | None]
    reason: Reason
    unattended_only: bool = False


# The gate Prerequisites costs renders and a Job. `plan.preflight` asks it once all but Backup are open.
GATES = (
    Rule(Gate.STOPPED, stopped, Reason.STOPPED),
    Rule(Gate.HELD, held, Reason.UPGRADES_HELD),
    Rule(Gate.FREEZE, freeze, Reason.UPGRADES_FROZEN),
    Rule(Gate.WINDOW, window, Reason.OUTSIDE_WINDOW),
    Rule(Gate.AGE, minimum_age, Reason.VERSION_TOO_NEW, unattended_only=True),
    Rule(Gate.AFTER, after, Reason.WAITING_FOR_SOAK, unattended_only=True),
    Rule(Gate.UNHEALTHY, unhealthy, Reason.NOT_AVAILABLE, unattended_only=True),
    Rule(Gate.BACKUP, recent_backup, Reason.WAITING_FOR_BACKUP),
)


def mistakes(spec: UpgradeSpec) -> dict[Gate, str]:
    """What is wrong with the rules, by the gate that it shuts. The API server refuses nearly all of it."""
    parts: list[tuple[Gate, str, Model | None]] = [
        *((Gate.FREEZE, f".freezes[{index}]", it) for index, it in enumerate(spec.freezes)),
        *((Gate.WINDOW, f".windows[{index}]", it) for index, it in enumerate(spec.windows)),
        (Gate.WINDOW, "", spec),
        (Gate.AGE, ".minimumAge", spec.minimum_age),
        (Gate.AFTER, ".after", spec.after),
        (Gate.BACKUP, ".backup", spec.backup),
    ]
    found = {gate: f"spec.upgrade{path}: {said}." for gate, path, it in parts for said in _broken_rules(it)}
    for index, period in enumerate([] if found else Calendar(spec).freezes):
        if period.end <= period.start:
            found[Gate.FREEZE] = f"spec.upgrade.freezes[{index}]: a freeze must not end before it starts."
    return found


def problems(it: GitLabSnapshot) -> list[str]:
    """All that would keep a gate shut for ever. It is reported before any upgrade is due."""
    unfollowable = it.predecessor.problem if it.predecessor else None
    return [*mistakes(it.spec.upgrade).values(), *filter(None, [unfollowable, backup.impossible(it)])]


def _broken_rules(model: Model | None) -> Iterator[str]:
    return (rule.message for rule in (model.RULES if model else ()) if rule.holds and not rule.holds(model))
