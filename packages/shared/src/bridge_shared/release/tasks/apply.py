"""Which writes bring a set of objects to the cluster, when some of them cannot be changed in place."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from bridge_shared.api.reasons.release import Reason
from bridge_shared.errors import TransientError
from bridge_shared.kube.objects import (
    REPLICA_SET,
    VOLUME_CLAIM,
    Object,
    annotations_of,
    dig,
    labels_of,
    name_of,
    selector,
)
from bridge_shared.release.model.plan import Apply, Delete, Patch, Plan, Wait, Write
from bridge_shared.release.model.questions import List
from bridge_shared.release.model.snapshot import Snapshot
from bridge_shared.release.model.steps import Progress
from bridge_shared.release.objects import claims, drift, pods, readiness
from bridge_shared.release.objects.manifests import describe, digest, hook_events, identity, is_one_shot
from bridge_shared.release.objects.ownership import is_kept, keeping_evidence
from bridge_shared.release.record import changes
from bridge_shared.release.record.model import Applied, Retired
from bridge_shared.release.tasks import jobs, refusals
from bridge_shared.runtime.report import Event

DELETION_POLL = timedelta(milliseconds=500)


def apply_all(snapshot: Snapshot, objects: Sequence[Object]) -> Progress:
    """Apply those that the record does not show as applied."""
    unapplied, _ = snapshot.split(objects)
    snapshot.need_objects(unapplied)
    found = []
    for manifest in unapplied:
        earlier = _await_earlier_runs(snapshot, manifest) if manifest["kind"] == "Job" else None
        with refusals.explained(snapshot, Reason.APPLY_FAILED, manifest):
            found.append(earlier or _apply(snapshot, manifest))
    return combined(found)


def _apply(snapshot: Snapshot, manifest: Object) -> Plan | Wait:
    live = ours(snapshot, manifest, snapshot.find(manifest))
    return apply_one(snapshot, Apply(keeping_evidence(manifest, live), manifest, live))


def combined(parts: Sequence[Progress]) -> Progress:
    """All their writes as one plan, or else the first wait. A change of the record is made by itself."""
    plans = [it for it in parts if isinstance(it, Plan)]
    writes: list[Write] = [write for plan in plans for write in plan.writes]
    if plans:
        writes.sort(key=lambda it: 1 + it.wave if isinstance(it, Apply) else 0)
        return next((plan for plan in plans if plan.record), Plan(writes=writes))
    return min((it for it in parts if isinstance(it, Wait)), key=lambda it: not it.again_in, default=None)


def ours(snapshot: Snapshot, manifest: Object, live: Object | None) -> Object | None:
    """The live object that the manifest would change. One that is not this release's is an error."""
    if live is None or snapshot.owner.has_labelled(live):
        return live
    # Labels can be stripped from an object of ours, and Helm leaves its hooks behind with no owner.
    known = identity(live) in snapshot.record.applied or (hook_events(live) and hook_events(manifest))
    if why := snapshot.owner.rival(live) or (None if known else snapshot.owner.stranger(live)):
        raise TransientError(Reason.UNMANAGED, f"{describe(live)} {why}")
    return live


def apply_one(snapshot: Snapshot, write: Apply) -> Plan | Wait:
    """The apply itself, or first the removal of a live object that cannot be changed in place."""
    manifest, live = write.obj, write.live
    if live is None:
        return Plan(writes=[write]).unless_refused(snapshot)
    wait = Wait(f"the earlier {describe(manifest)} is still being deleted", again_in=DELETION_POLL)
    if snapshot.is_going(live):
        return wait
    entry = snapshot.record.applied.get(identity(live))
    # With another UID, it is the new Job already, and the record was not written in time to say so.
    earlier_run = is_one_shot(manifest) and entry and entry.uid in (None, live["metadata"]["uid"])
    if earlier_run and live["kind"] == "Job" and readiness.outcome(live) is None:
        return wait
    if earlier_run or headless_changed(manifest, live):
        return Plan(writes=[Delete(live)]).unless_refused(snapshot)
    if selector_changed(manifest, live):
        return _retire(snapshot, live).unless_refused(snapshot)
    if claims.grown_templates(manifest, live):
        return _grow(snapshot, manifest, live).unless_refused(snapshot)
    kept = [Event(Reason.CLAIM_NOT_SHRUNK, message, True) for message in claims.kept_sizes(manifest, live)]
    return Plan(writes=[replace(write, events=[*kept, *write.events])]).unless_refused(snapshot)


def as_applied(snapshot: Snapshot, manifest: Object, live: Object) -> Applied:
    """The record's entry for a manifest, given what the server has made of it."""
    ignored = drift.ignored_paths(snapshot.policy.drift_detection, manifest, live)
    return Applied(
        manifest=snapshot.memo(digest, manifest),
        fingerprint=drift.fingerprint(live, snapshot.manager, ignored),
        uid=live["metadata"]["uid"] if is_one_shot(live) else None,
    )


def selector_changed(manifest: Object, live: Object) -> bool:
    differs: bool = dig(manifest, "spec", "selector") != dig(live, "spec", "selector")
    return differs and manifest["kind"] == "Deployment"


def headless_changed(manifest: Object, live: Object) -> bool:
    """The server refuses to take a Service's address away, and never gives one to a headless Service."""
    wanted, found = (dig(it, "spec", "clusterIP") == "None" for it in (manifest, live))
    return wanted != found and identity(live).startswith("/Service/") and not is_kept(live)


def _retire(snapshot: Snapshot, deployment: Object) -> Plan:
    """Delete the Deployment and keep its pods. The record notes them, so that they are removed later."""
    key, uid = identity(deployment), deployment["metadata"]["uid"]
    labels = selector(dig(deployment, "spec", "selector", "matchLabels", default={}))
    names = set(snapshot.record.retired[key].replica_sets if key in snapshot.record.retired else ())
    for replica_set in snapshot.ask(List(REPLICA_SET, labels)):
        if any(it["uid"] == uid for it in replica_set["metadata"].get("ownerReferences", ())):
            names.add(name_of(replica_set))
    retired = Retired(replica_sets=sorted(names), replicas=deployment["spec"]["replicas"])
    return Plan(record=changes.retire(snapshot.record, key, retired), writes=[Delete(deployment, "Orphan")])


def _grow(snapshot: Snapshot, manifest: Object, stateful_set: Object) -> Plan:
    """Enlarge the claims. Then delete the StatefulSet and keep its pods, which its successor adopts."""
    found = (snapshot.live.get(identity(it), it) for it in snapshot.ask(List(VOLUME_CLAIM, "")))
    if growths := claims.growths(manifest, stateful_set, found):
        return Plan(writes=[Patch(it.claim, it.patch, f"{snapshot.manager}-growth") for it in growths])
    # Without these annotations the successor's pod template would differ, and its pods would restart.
    path = "fieldsV1", "f:spec", "f:template", "f:metadata", "f:annotations"
    own = {
        key for it in drift.managed_by(stateful_set, snapshot.manager) for key in dig(it, *path, default={})
    }
    annotations = annotations_of(pods.template_of(stateful_set))
    retired = Retired(
        replica_sets=[],
        replicas=stateful_set["spec"]["replicas"],
        pod_annotations={key: value for key, value in annotations.items() if f"f:{key}" not in own},
    )
    message = f"Bridge has raised the size of the claims of {describe(manifest)}. Its pods keep running."
    return Plan(
        record=changes.retire(snapshot.record, identity(manifest), retired),
        writes=[Delete(stateful_set, "Orphan")],
        events=[Event(Reason.CLAIM_GROWN, message, False)],
    )


def _await_earlier_runs(snapshot: Snapshot, job: Object) -> Progress:
    """A chart renames a Job when its values change, so an earlier run is known by its `app` label too."""
    key, app = identity(job), labels_of(job).get("app")
    wanted = set(map(identity, snapshot.latest.objects if snapshot.latest else ())) - {key}
    earlier = [
        live
        for other, live in snapshot.live.items()
        if (entry := snapshot.record.applied.get(other))
        and entry.uid in (None, live["metadata"]["uid"])
        and other not in wanted
        and (other == key or (app and labels_of(live).get("app") == app))
    ]
    progress = jobs.await_jobs(snapshot, earlier)
    return progress or (None if key in snapshot.live else jobs.await_namesake(snapshot, job))
