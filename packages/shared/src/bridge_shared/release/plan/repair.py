"""Finding the objects that have drifted, and putting them back."""

from collections.abc import Iterator, Sequence

from bridge_shared.api.reasons.release import Reason
from bridge_shared.api.release import DriftMode
from bridge_shared.errors import ReconcileError
from bridge_shared.kube.objects import Object
from bridge_shared.release.model.plan import Apply, Plan, noting
from bridge_shared.release.model.questions import Compare
from bridge_shared.release.model.snapshot import Snapshot
from bridge_shared.release.objects import drift
from bridge_shared.release.objects.manifests import identity, is_one_shot
from bridge_shared.release.plan.advance import wanted_now
from bridge_shared.release.plan.procedure import Procedure
from bridge_shared.release.record import changes
from bridge_shared.release.tasks import apply, refusals
from bridge_shared.runtime.report import Event


def repair(snapshot: Snapshot, procedure: Procedure) -> Plan:
    _, applied = snapshot.split([] if snapshot.is_inherited else wanted_now(snapshot, procedure))
    found = ((manifest, snapshot.live.get(identity(manifest))) for manifest in suspects(snapshot, applied))
    return correct(snapshot, [it for it, live in found if not (live and procedure.is_left_alone(live, it))])


def correct(snapshot: Snapshot, manifests: Sequence[Object]) -> Plan:
    """One object's failure stops no other's repair."""
    questions = [Compare(identity(it), it) for it in suspects(snapshot, manifests)]
    snapshot.need(questions)
    unchanged, repairs, left, errors = {}, [], [], []
    for question in questions:
        manifest, live = question.manifest, snapshot.live.get(question.identity)
        try:
            with refusals.explained(snapshot, Reason.APPLY_FAILED, manifest):
                conceded, fields = snapshot.ask(question)
                found = drift.Drift(manifest, fields)
                if live and not fields:
                    unchanged[question.identity] = apply.as_applied(snapshot, manifest, live)
                elif snapshot.policy.drift_detection.mode == DriftMode.CORRECT:
                    event = Event(Reason.DRIFT_CORRECTED, f"{found}, and Bridge has put it back.", True)
                    repairs.append(apply.apply_one(snapshot, Apply(conceded, manifest, live, [event])))
                else:
                    left.append(found)
        except ReconcileError as error:
            errors.append(error)
    progress = apply.combined([*repairs, noting(snapshot, changes.note_applied(snapshot.record, unchanged))])
    if isinstance(progress, Plan):
        return progress
    return Plan(drift=left, repair_error=next(iter(errors), None), again_in=progress and progress.again_in)


def suspects(snapshot: Snapshot, manifests: Sequence[Object]) -> Iterator[Object]:
    """Of manifests that were applied, those whose objects may have drifted."""
    policy = snapshot.policy.drift_detection
    for manifest in () if policy.mode == DriftMode.OFF else manifests:
        live = snapshot.live.get(identity(manifest))
        ignored = drift.ignored_paths(policy, manifest, live)
        if is_one_shot(manifest) or drift.WHOLE_OBJECT in ignored or (live and snapshot.is_going(live)):
            continue
        expected = snapshot.record.applied[identity(manifest)].fingerprint
        if live is None or drift.fingerprint(live, snapshot.manager, ignored) != expected:
            yield manifest
