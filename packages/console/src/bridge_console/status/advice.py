"""The next command to run, chosen by reasons and structured status."""

import shlex
from collections.abc import Iterator, Sequence

from bridge_console.status.views import Advice, Health, Link, RestoreView, Summary
from bridge_console.terminal import argument_for
from bridge_shared.api.fields.backups import BackupPhase, RestorePhase
from bridge_shared.api.fields.upgrade_rules import Gate
from bridge_shared.api.gitlabcore import GitLabCoreStatus
from bridge_shared.api.reasons import core, release

_RETRIED = {
    core.Reason.MIGRATIONS_JOB_FAILED,
    core.Reason.INSTALL_MIGRATIONS_FAILED,
    core.Reason.BATCHED_MIGRATION_FAILED,
    core.Reason.BATCHED_MIGRATIONS_CHECK_FAILED,
    core.Reason.IMAGE_CHECK_FAILED,
    release.Reason.HOOKS_FAILED,
    release.Reason.JOB_FAILED,
    release.Reason.TEST_FAILED,
}
_PODS = {
    release.Reason.IMAGE_PULL_FAILED,
    release.Reason.ROLLOUT_FAILED,
    release.Reason.WORKLOADS_NOT_READY,
    core.Reason.RESTART_STUCK,
}


def next_steps(it: Summary, status: GitLabCoreStatus, chain: Sequence[Link]) -> list[Advice]:
    if it.health == Health.DELETING:
        return []
    if it.suspended:
        return [_control(it, "resume", "Let the controller act again")]
    if it.health == Health.STOPPED:
        return [_control(it, "start", "Bring its pods back")]
    if it.restore and (it.restore.under_way or it.restore.unfinished):
        # Nothing else moves meanwhile, and releasing the hold would be bad advice.
        return list(_for_restore(it, it.restore))
    found = [*_for_failure(it), *_for_backup(it, status), *_for_versions(it, status), *_for_chain(it, chain)]
    if it.outage:
        found.append(_pods(it))
    if it.health in (Health.UPGRADING, Health.PROGRESSING, Health.PENDING):
        found.append(Advice(why="Follow it", command=f"{_command('status', it)} --watch"))
    return list({advice.command: advice for advice in found}.values())


def _command(verb: str, it: Summary, link: Link | None = None) -> str:
    subject = link or it
    return f"kubectl bridge {verb} {argument_for(subject.kind, subject.name)} -n {it.namespace}"


def _control(it: Summary, control: str, why: str) -> Advice:
    """Programs know `unhold` by its earlier name."""
    return Advice(why=why, command=_command(control, it), control={"unhold": "release"}.get(control, control))


def _pods(it: Summary) -> Advice:
    return Advice(why="Find the pods that do not start", command=f"kubectl get pods -n {it.namespace}")


def _edit(it: Summary, why: str) -> Advice:
    return Advice(why=why, command=f"kubectl edit {it.kind.lower()} {it.name} -n {it.namespace}")


def _for_failure(it: Summary) -> Iterator[Advice]:
    reason = it.cause.reason if it.cause else ""
    if it.health != Health.STALLED:
        if it.upgrade and it.upgrade.job:
            yield Advice(why="See what the Job is doing", command=_command("logs", it))
    elif reason in _RETRIED:
        yield Advice(why="See why it failed", command=_command("logs", it))
        yield _control(it, "retry", "Once you have fixed the cause")
    elif reason in _PODS:
        yield _pods(it)
    elif reason == core.Reason.SECRET_LOST:
        command = f"kubectl bridge secrets import FILE --identity KEY -n {it.namespace}"
        yield Advice(why="Restore it from a backup", command=command)
    elif reason in (release.Reason.APPLY_FAILED, release.Reason.PODS_REFUSED):
        yield _control(it, "retry", "Once you have fixed the cause")


def _for_restore(it: Summary, restore: RestoreView) -> Iterator[Advice]:
    if restore.job:
        why = "See what the Job is doing" if restore.under_way else "See why it failed"
        yield Advice(why=why, command=_command("logs", it))
    if restore.under_way:
        yield Advice(why="Follow it", command=f"{_command('status', it)} --watch")
        return
    if it.cause and it.cause.reason == core.Reason.RESTORE_INTERRUPTED:
        again = f"{_command('restore', it)} --backup {shlex.quote(restore.backup or 'ID')}"
        yield Advice(why="Restore it again", command=again)
    elif restore.phase == RestorePhase.FAILED:
        yield _control(it, "retry", "Run the restore again, once you have fixed the cause")
    yield Advice(why="Choose a backup to restore", command=_command("backups", it))


def _for_backup(it: Summary, status: GitLabCoreStatus) -> Iterator[Advice]:
    """Only while it is the latest news: a scheduled backup may have succeeded since."""
    said, last = status.condition(core.ConditionType.BACKED_UP), status.backup
    if said and said.reason == core.Reason.BACKUP_FAILED and last and last.phase == BackupPhase.FAILED:
        if last.job and not it.upgrade:
            yield Advice(why="See why the backup failed", command=_command("logs", it))
        yield _control(it, "backup", "Take another, once you have fixed the cause")


def _for_versions(it: Summary, status: GitLabCoreStatus) -> Iterator[Advice]:
    if it.versions and (failed := it.versions.failed_check):
        if failed.reason == core.Reason.PREFLIGHT_FAILED:
            yield _control(it, "retry", f"Check {failed.version} again, once you have fixed the cause")
        elif failed.reason == core.Reason.VERSION_PINNED:
            yield _edit(it, "Remove the pin from the values")
        else:
            yield _edit(it, "Choose another version")
    gates = {gate.gate for gate in it.next_upgrade.waits_for} if it.next_upgrade else set()
    if status.condition(core.ConditionType.UPGRADE_RULES_VALID):
        yield _edit(it, "Correct spec.upgrade")
    if it.next_upgrade and gates - {Gate.HELD, Gate.PREREQUISITES, Gate.BACKUP} and Gate.STOPPED not in gates:
        why = f"In an emergency, go to {it.next_upgrade.version} without waiting"
        yield Advice(why=why, command=f"{_command('upgrade', it)} --now", control="upgrade-now")
    if it.held and gates - {Gate.HELD}:
        yield _control(it, "unhold", "Let the upgrade start once the other gates are open")
    elif it.held and it.versions and it.versions.waiting:
        yield _control(it, "unhold", f"Start the upgrade to {it.versions.waiting}")
    elif it.held and it.upgrade and it.upgrade.hop != it.upgrade.to_version:
        yield _control(it, "unhold", "Let the upgrade go on after this hop")
    if status.condition(core.ConditionType.SPEC_DEFERRED) and it.health != Health.STALLED:
        yield _control(it, "retry", "Take up the edited spec before the upgrade ends")


def _for_chain(it: Summary, chain: Sequence[Link]) -> Iterator[Advice]:
    for link in chain:
        if link.health == Health.STALLED and (link.kind, link.name) != (it.kind, it.name):
            yield Advice(why=f"See why {link.kind} {link.name} stalled", command=_command("status", it, link))
