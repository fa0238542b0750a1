"""Finding the objects that have drifted, and putting them back."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from prometheus_client import Counter

from bridge_shared.api.reasons.release import Reason
from bridge_shared.api.release import DriftMode
from bridge_shared.errors import ReconcileError
from bridge_shared.kube.objects import Object, is_deleting
from bridge_shared.release import apply, drift, refusals, sync
from bridge_shared.release.manifests import describe, identity, is_one_shot
from bridge_shared.release.release import Release, together

REPAIRS = Counter(
    "bridge_drift_repairs", "Objects put back after someone changed or deleted them.", ("kind",)
)

_SHOWN_FIELDS = 8
_COMPARISONS = 5


class Drift(NamedTuple):
    manifest: Object
    fields: list[str] | None  # None if the object is gone.

    def __str__(self) -> str:
        if self.fields is None:
            return f"{describe(self.manifest)} was deleted"
        more = len(self.fields) - _SHOWN_FIELDS
        listed = ", ".join(self.fields[:_SHOWN_FIELDS]) + (f" and {more} more" if more > 0 else "")
        return f"{describe(self.manifest)} was changed at {listed}"


def suspects(release: Release, manifests: Sequence[Object]) -> Iterator[Object]:
    """Of manifests that were applied, those whose objects may have drifted."""
    if release.policy.drift_detection.mode == DriftMode.OFF:
        return
    for manifest in manifests:
        live = release.live.get(identity(manifest))
        ignored = drift.ignored_paths(release.policy.drift_detection, manifest, live)
        if is_one_shot(manifest) or drift.WHOLE_OBJECT in ignored or (live and is_deleting(live)):
            continue
        expected = release.record.applied[identity(manifest)].fingerprint
        if live is None or drift.fingerprint(live, release.kube.manager, ignored) != expected:
            yield manifest


async def correct(release: Release, manifests: Sequence[Object]) -> list[Drift]:
    """Returns the drift that was only to be reported. One object's failure stops no other's repair."""
    report, left = release.run.report, []

    async def one(manifest: Object) -> None:
        with refusals.explained(release, Reason.APPLY_FAILED, manifest):
            found = await _examine(release, manifest)
        if found and release.policy.drift_detection.mode == DriftMode.CORRECT:
            REPAIRS.labels(release.owner.kind).inc()
            report.event(Reason.DRIFT_CORRECTED, f"{found}, and has been put back.", warning=True)
        elif found:
            left.append(found)

    try:
        await together(map(one, suspects(release, manifests)))
    except ReconcileError as error:
        report.failed(error)
    return left


async def _examine(release: Release, manifest: Object) -> Drift | None:
    """Find out how a suspect differs and, unless told only to warn, apply it."""
    live, conceded, fields = await _compare(release, manifest)
    if live is not None and not fields:
        sync.note_applied(release, manifest, live)
        return None
    if release.policy.drift_detection.mode == DriftMode.CORRECT:
        await release.confirm_not_deleted()
        applied = await apply.apply(release, conceded, live)
        if applied is None:
            release.run.again_in(sync.REPLACEMENT_POLL)
            return None
        sync.note_applied(release, manifest, applied)
    return Drift(manifest, fields)


async def _compare(release: Release, manifest: Object) -> tuple[Object | None, Object, list[str] | None]:
    """The live object, the manifest that concedes its ignored fields, and what applying that would change."""
    for tries_left in reversed(range(_COMPARISONS)):
        if (live := await apply.claim(release, manifest)) is None:
            break
        ignored = drift.ignored_paths(release.policy.drift_detection, manifest, release.saw(live))
        conceded = drift.conceding(manifest, live, ignored)
        if (after := await apply.rehearse(release, conceded, live)) is None:
            return live, conceded, ["/spec"]
        if not tries_left or after["metadata"]["resourceVersion"] == live["metadata"]["resourceVersion"]:
            return live, conceded, list(drift.differences(live, after))
        del release.live[identity(live)]  # Someone wrote in between, and that would show as a difference.
    return None, manifest, None
