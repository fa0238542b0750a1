"""The Secrets and ConfigMaps that GitLab's pods read, whatever names them. A change restarts the pods."""

from dataclasses import replace
from typing import Any

from bridge_core.model.secrets import generated_secrets
from bridge_core.model.snapshot import GitLabSnapshot
from bridge_core.observe.summaries import Summary, summaries
from bridge_core.tasks.backups import LOOK_AGAIN
from bridge_shared.kube.objects import CONFIG_MAP, SECRET
from bridge_shared.release.objects import pods
from bridge_shared.release.objects.manifests import identity, is_workload
from bridge_shared.release.observe.sources import counted
from bridge_shared.release.record import changes, rotations
from bridge_shared.runtime.controller import Pass

_KINDS = {kind.kind: kind for kind in (CONFIG_MAP, SECRET)}


async def follow_consumed(run: Pass[Any], snapshot: GitLabSnapshot) -> GitLabSnapshot:
    """The snapshot, with each change of content counted in its record."""
    record = snapshot.record
    objects = [*snapshot.live.values(), *(record.newest.objects if record.newest else ())]
    own = set(map(identity, objects))  # The chart restarts pods for these itself.
    consumed = {it for obj in filter(is_workload, objects) for it in pods.consumed_by(obj)}
    # A set's order differs between processes, and all of them should write the same record.
    read = sorted(it for it in consumed if f"/{it.kind}/{it.name}" not in own)
    generated = {(SECRET, name) for name in generated_secrets(record)}
    # In Prepare the chart adds what a new version needs, and the pods that need it are yet to come.
    is_preparing = record.change is not None and (record.change.step or "").startswith("Prepare")
    being_filled = generated if is_preparing else set()
    found = await summaries(run, ((_KINDS[it.kind], it.name) for it in read), afresh=being_filled)
    contents = {str(it): record.consumed[str(it)] for it in read if str(it) in record.consumed}
    for it in read:
        summary = found[subject := (_KINDS[it.kind], it.name)]
        if not isinstance(summary, Summary) or it.key not in summary.digests:  # New pods could not start.
            continue
        before, digest = contents.get(str(it)), summary.digests[it.key].hex()
        is_quiet = summary.is_muted or subject in being_filled
        if before and before.digest != digest and not is_quiet and _is_copying_data(snapshot):
            run.again_in(LOOK_AGAIN)
            continue
        contents[str(it)] = before.but(digest=digest) if before and is_quiet else counted(before, digest)
    earlier = record.earlier_rotations
    if record.recovery and record.newest is None:
        earlier = rotations.uncounted(snapshot.live.values(), record.references, contents)
    return replace(snapshot, record=changes.note_consumed(record, contents, earlier))


def _is_copying_data(snapshot: GitLabSnapshot) -> bool:
    """A restart of Gitaly would fail a backup or a restore, so the change is counted after those."""
    record, change = snapshot.record, snapshot.record.change
    restores = change and change.step == "Data" and not change.failure
    return bool(
        restores or (record.backup_run and record.backup_run.is_running) or snapshot.foreign_job_at_work
    )
