"""Which chart version to run next: every rule of unattended upgrades, as one pure decision."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from bridge_core.gates import schedule
from bridge_core.model.progress import is_committed, remaining
from bridge_core.model.snapshot import GitLabSnapshot, VersionChoice, Waiting
from bridge_core.versions import (
    leaves_required_stop,
    newer_patch,
    parse,
    released_between,
    same_minor,
    upgrade_path,
)
from bridge_shared.api.fields.upgrade_rules import Gate, ShutGate
from bridge_shared.api.reasons.core import Reason
from bridge_shared.api.reasons.release import Operation
from bridge_shared.errors import FinalError, ReconcileError, TransientError
from bridge_shared.gitlab_record import Rejection
from bridge_shared.release.objects.manifests import digest

RECHECK_AFTER = timedelta(hours=1)


def choose_version(it: GitLabSnapshot) -> VersionChoice:
    return (it.record.upgrade and _under_way(it, it.record.upgrade.path)) or _at_rest(it)


def _under_way(it: GitLabSnapshot, path: list[str]) -> VersionChoice | None:
    """None ends the upgrade: it is complete, or it is dropped before it has changed anything."""
    if not (ahead := remaining(it.record)):
        return None
    change, hop, done = it.record.change, ahead[0], path[: -len(ahead)]
    reached = it.record.database_version or hop
    inherited = is_committed(it.record) and not it.is_installed
    if inherited and it.selected and parse(it.selected) < parse(reached):
        # The database may have been restored to that version, and the hop would go on as if it had not.
        refused = _downgrade(it, reached, it.selected)
        if refused.halt:
            return replace(refused, path=path)
    # An emergency goes only as far as it names, even if the spec asks for more.
    cut_short = it.upgrade_now == path[-1] and it.selected and parse(it.selected) > parse(path[-1])
    retargeted = it.is_static and it.selected not in (None, path[-1]) and not cut_short
    unchecked = it.record.upgrade and it.record.upgrade.retargeted
    paused = (change is None and (it.is_pinned or unchecked)) or schedule.must_stop(it)
    if not is_committed(it.record) and (retargeted or not it.is_installed or paused):
        return None
    if retargeted and it.selected:
        choice = _retarget(it, change.target.version if change else reached, reached, it.selected)
        return replace(choice, path=done + choice.path)
    failed = change is not None and change.failure is not None
    if failed and not it.is_static and not it.is_pinned and (patch := newer_patch(hop, it.catalog.versions)):
        patch, waiting = _cure(it, hop, patch, ahead[1:])
        return waiting_at(hop, waiting, path) if waiting else VersionChoice(patch, [*done, patch, *ahead[1:]])
    # The stop that has just been reached may have had another patch since the path was worked out.
    at_stop = change is None and leaves_required_stop(reached, hop)
    if at_stop and (patch := newer_patch(reached, schedule.usable_stops(it, it.now))):
        return VersionChoice(patch, [*done, patch, *ahead])
    return VersionChoice(hop, path)


def _cure(it: GitLabSnapshot, hop: str, newest: str, later: list[str]) -> tuple[str, Waiting | None]:
    """A hop that has failed before it changed anything needs no rescue, so its patch waits like any other."""
    if not schedule.is_harmless(it):
        return newest, None
    patches = reversed(released_between(hop, newest, it.catalog.versions))
    never = datetime.max.replace(tzinfo=UTC)
    verdicts = ((patch, schedule.waiting(it, [patch, *later])) for patch in patches)
    return min(verdicts, key=lambda found: (found[1].not_before or never) if found[1] else it.now)


def _retarget(it: GitLabSnapshot, hop: str, reached: str, target: str) -> VersionChoice:
    """`hop` is the version under way. It is above `reached` while it starts again on a newer patch."""
    if parse(target) < parse(reached):
        message = f"The upgrade to {reached} has begun and must complete. Set spec.version to that or newer."
        return VersionChoice(hop, [hop], refusal=FinalError(Reason.DOWNGRADE_REFUSED, message))
    if target == it.record.version:  # Another build of the same version. The way back is a hop of its own.
        return VersionChoice(hop, [hop])
    if same_minor(target, hop):
        cures = it.record.change is not None and it.record.change.failure is not None
        waiting = None if cures or target == hop else schedule.waiting(it, [target])
        return waiting_at(hop, waiting, [hop]) if waiting else VersionChoice(target, [target])
    try:
        return VersionChoice(hop, [hop, *_path(it, hop, target)])
    except ReconcileError as error:
        return VersionChoice(hop, [hop], refusal=error)


def _at_rest(it: GitLabSnapshot) -> VersionChoice:
    running = it.record.database_version
    if running is None:
        return VersionChoice(it.selected)
    if it.selected is None or it.selected == running:
        return VersionChoice(running, waits=_pinned(it))
    if parse(it.selected) < parse(running):
        return _downgrade(it, running, it.selected)
    change = it.record.change
    failed = change is not None and change.failure is not None
    if it.record.version is None and (patch := _mending_patch(it, running)):
        return VersionChoice(patch)
    if it.is_pinned:
        return VersionChoice(running, waits=_pinned(it))
    try:
        path = schedule.next_path(it, running, _path(it, running, it.selected))
    except ReconcileError as error:
        return VersionChoice(running, refusal=error)
    # A hop that was dropped leaves its change behind, and a new version may be the cure for a failed edit.
    is_hop = change is not None and change.operation == Operation.UPGRADE
    free = change is None or (it.record.upgrade is not None if is_hop else it.is_static and failed)
    if is_hop and failed and not free and (patch := _mending_patch(it, running)):
        path, free = [patch], True  # The hop of a pin, which has no path of its own.
    waiting = schedule.waiting(it, path) if schedule.is_harmless(it) else None
    # A backup can take hours, so it is taken only for an upgrade that has passed its preflight.
    if waiting and not waiting.lacks_only_a_backup(it.now):
        last = last_rejection(it, path)
        return rejected(waiting_at(running, waiting), last) if last else waiting_at(running, waiting)
    # A spec that had to be rolled back must not ride along on a hop, which cannot be.
    free = free and (it.is_static or it.record.remedy is None)
    if not it.is_installed or not free or it.blocked:
        message = f"The upgrade to chart {it.selected} starts once the release of {running} is complete."
        return VersionChoice(running, waits=(Reason.UPGRADE_PENDING, message))
    if rejection := standing_rejection(it, path):
        return rejected(VersionChoice(running), rejection)
    return VersionChoice(running, candidate=path)


def _mending_patch(it: GitLabSnapshot, running: str) -> str | None:
    """A change that has no path, as a first install or the hop of a pin, is mended by the next patch."""
    change = it.record.change
    newer = newer_patch(running, it.catalog.versions) if change and change.failure else None
    patch = (
        it.selected
        if it.is_static
        else newer or (change.target.version if change and not it.record.version else None)
    )
    return patch if patch and patch != running and same_minor(patch, running) else None


def _path(it: GitLabSnapshot, start: str, target: str) -> list[str]:
    if it.catalog.complete:
        return upgrade_path(start, target, it.catalog.versions, it.spec.upgrade.final_minors)
    if not leaves_required_stop(start, target):
        with suppress(FinalError):
            return upgrade_path(start, target, (), it.spec.upgrade.final_minors)
    # It has stops, and only the repository knows their highest patches.
    message = f"The upgrade path from {start} to {target} is unknown until the chart repository answers."
    raise TransientError(Reason.REPOSITORY_UNREACHABLE, message)


def _pinned(it: GitLabSnapshot) -> tuple[Reason, str] | None:
    pins = ", ".join(it.pins)
    message = f"No upgrade starts by itself while the values pin GitLab's version. Remove {pins}."
    if it.selected not in (None, it.record.database_version):  # The only way on for a pin that is ahead.
        message += f" Or, to change only the chart, set spec.version to Static {it.selected}."
    return (Reason.VERSION_PINNED, message) if it.is_pinned else None


def waiting_at(version: str, waiting: Waiting, path: Sequence[str] = ()) -> VersionChoice:
    return VersionChoice(version, list(path), waits=(waiting.reason, waiting.message), waiting=waiting)


def _downgrade(it: GitLabSnapshot, running: str, selected: str) -> VersionChoice:
    message = f"Chart {selected} is below {running}, which the database has been migrated to. "
    if it.is_installed:
        remedy = "Set spec.version to that or newer." if it.is_static else "The instance keeps its version."
        return VersionChoice(running, refusal=FinalError(Reason.DOWNGRADE_REFUSED, message + remedy))
    remedy = (
        f"Set spec.version to {running}. Only for a fresh database, or one restored from an older version: "
        f"delete this resource, then Secret {it.record_name}, and create the resource again."
    )
    # Reinstalling could migrate a restored database past what was asked for, unless a patch was withdrawn.
    withdrawn = not it.is_static and same_minor(selected, running)
    refusal = FinalError(Reason.DOWNGRADE_REFUSED, message + remedy)
    return VersionChoice(running if withdrawn else None, refusal=refusal)


def preflight_digest(it: GitLabSnapshot, path: list[str]) -> str:
    """Changes when a preflight is worth running again."""
    return digest(it.spec_state, [(version, version in it.catalog.versions) for version in path])


def last_rejection(it: GitLabSnapshot, path: list[str]) -> Rejection | None:
    rejection = it.record.rejection
    return rejection if rejection and rejection.checked == preflight_digest(it, path) else None


def standing_rejection(it: GitLabSnapshot, path: list[str]) -> Rejection | None:
    rejection = last_rejection(it, path)
    return rejection if rejection and it.now < rejection.at + RECHECK_AFTER else None


def rejected(choice: VersionChoice, rejection: Rejection) -> VersionChoice:
    """The choice with the gate Prerequisites shut. It is asked again in an hour, if the others are open."""
    waiting = choice.waiting or Waiting(
        rejection.version, Reason.PREFLIGHT_FAILED, [], changes_at=rejection.at + RECHECK_AFTER
    )
    gates = [*waiting.gates, ShutGate(gate=Gate.PREREQUISITES, message=rejection.message)]
    refusal = FinalError(Reason.PREFLIGHT_FAILED, rejection.message)
    return replace(choice, refusal=refusal, waiting=replace(waiting, gates=gates, backup_at=None))
