"""The planner for a resource that is being deleted. It needs the record, and no chart."""

from datetime import datetime

from bridge_shared.kube.objects import Kind, Object
from bridge_shared.release.model.plan import Delete, Patch, Plan
from bridge_shared.release.model.snapshot import Snapshot
from bridge_shared.release.objects import drift
from bridge_shared.release.objects.ownership import gets_owner_reference
from bridge_shared.release.tasks import prune

_BUILT_IN_GROUPS = ("", "apps", "autoscaling", "batch", "networking.k8s.io", "policy")


def plan_uninstall(snapshot: Snapshot, *, orphaned: bool, keep_record: bool) -> Plan:
    if orphaned:
        return Plan(writes=[_let_go(snapshot, it) for it in _children(snapshot) if _is_missed(snapshot, it)])
    made = prune.removable(snapshot, [])
    if ours := [obj for obj in made if snapshot.owner.is_referenced_by(obj) or not gets_owner_reference(obj)]:
        return Plan(writes=list(map(Delete, ours)))
    if plan := prune.delete_retired(snapshot, prune.retired_replica_sets(snapshot, ())):
        return plan
    secret = None if keep_record else snapshot.secret
    return Plan(writes=[Delete(secret)] if secret and not snapshot.is_going(secret) else [])


def is_orphaned(snapshot: Snapshot) -> bool:
    """Whether the deletion has `--cascade=orphan`. The garbage collector may have left only its traces."""
    children = _children(snapshot)
    held = list(filter(snapshot.owner.is_referenced_by, children))
    stripped = len(held) < len(children) and all(_is_missed(snapshot, obj) for obj in held)
    return stripped or "orphan" in snapshot.resource.metadata.finalizers


def _children(snapshot: Snapshot) -> list[Object]:
    return list(filter(gets_owner_reference, prune.leftovers(snapshot, [])))


def _is_missed(snapshot: Snapshot, obj: Object) -> bool:
    """Whether the garbage collector may overlook its reference. It learns of a new kind only after 30 s."""
    is_custom = Kind.of(obj).group not in _BUILT_IN_GROUPS
    return (is_custom and snapshot.owner.is_referenced_by(obj)) or _is_late(snapshot, obj)


def _is_late(snapshot: Snapshot, obj: Object) -> bool:
    """Whether its reference may come from a write of ours that was on its way when the deletion began."""
    began = snapshot.resource.metadata.deletion_timestamp or snapshot.now
    written = (it["time"] for it in drift.managed_by(obj, snapshot.manager) if "time" in it)
    return snapshot.owner.is_referenced_by(obj) and any(datetime.fromisoformat(it) >= began for it in written)


def _let_go(snapshot: Snapshot, obj: Object) -> Patch:
    at = [it["uid"] for it in obj["metadata"]["ownerReferences"]].index(snapshot.owner.uid)
    path = f"/metadata/ownerReferences/{at}"
    ours = {"op": "test", "path": f"{path}/uid", "value": snapshot.owner.uid}
    return Patch(obj, [ours, {"op": "remove", "path": path}])
