"""The part of a snapshot that every kind has: its record, and its objects as they are now."""

from typing import Any

from bridge_shared.api.reasons.release import Reason
from bridge_shared.api.release import ReleaseSpec
from bridge_shared.errors import FinalError
from bridge_shared.kube.objects import JOB, POD, SECRET, Kind, Object
from bridge_shared.release.cluster.reads import read_record, with_kinds
from bridge_shared.release.model.plan import AnySnapshot
from bridge_shared.release.model.snapshot import Snapshot
from bridge_shared.release.record import recovery
from bridge_shared.release.record.model import Record
from bridge_shared.release.record.secret import record_name
from bridge_shared.runtime.controller import Pass

LONGEST_NAME = 53  # Helm's limit for a release.


async def read_release(run: Pass[Any], policy: ReleaseSpec, model: type[Record]) -> Snapshot:
    if len(run.name) > LONGEST_NAME:
        message = (
            f"The name {run.name} is too long: Helm allows at most {LONGEST_NAME} characters. Create the "
            "resource again with a shorter name."
        )
        raise FinalError(Reason.NAME_TOO_LONG, message)
    try:
        record, secret = await read_record(run.kube, run.resource.KIND, run.namespace, run.name, model)
    except FinalError:
        await run.read(SECRET, record_name(run.resource.KIND, run.name), urgent=True)
        raise
    snapshot = first_snapshot(run, policy, record, secret)
    evidence = recovery.lag_behind(record, run.resource.status)
    return await with_recorded_kinds(run, recovered(snapshot, evidence))


def first_snapshot(run: Pass[Any], policy: ReleaseSpec, record: Record, secret: Object | None) -> Snapshot:
    return Snapshot(
        resource=run.resource,
        policy=policy,
        record=record,
        saved=record,
        secret=secret,
        live={},
        discovery=run.kube.discovery,
        now=run.now,
        process=run.process,
        manager=run.kube.manager,
    )


async def with_recorded_kinds(run: Pass[Any], snapshot: Snapshot) -> Snapshot:
    recorded = {*snapshot.record.kinds, *run.resource.status.rendered_kinds}
    one_shot = {JOB, POD} if snapshot.policy.test.enabled else {JOB}  # A chart's tests are Pods.
    return await with_kinds(run.kube, snapshot, {*one_shot, *map(Kind.parse, recorded)})


def recovered(snapshot: AnySnapshot, evidence: str | None) -> AnySnapshot:
    """Given evidence that the cluster is ahead of the record, stop believing what that says is applied."""
    if evidence is None:
        return snapshot
    state = "was behind the cluster" if snapshot.secret else "was missing"
    message = (
        f"The release record {state}: {evidence}. Bridge continues from the state of the cluster, and you "
        "do not need to do anything."
    )
    record = recovery.recovered(snapshot.record, snapshot.resource.status, message, snapshot.now)
    return snapshot.after(record=record)
