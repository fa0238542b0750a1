"""Whether data moves, from what one round of checks saw. Sizes go to metrics, so a message stays the same."""

from datetime import timedelta

from bridge_shared.addon.checks.findings import Problem
from bridge_shared.api.reasons.siphon import Reason
from bridge_siphon.checks.source import Catalog
from bridge_siphon.slot import DROP_SLOT
from bridge_siphon.topology import PUBLICATION, SLOT

# The producer acknowledges nothing while it merges its first snapshots, which takes some 15 minutes.
_PATIENCE = timedelta(minutes=30)
_SEGMENT_BYTES = 16 * 2**20


def obstacles(catalog: Catalog, *, unmoved_for: timedelta, wal_limit: int, sink_empty: bool) -> list[Problem]:
    """The most pressing first. `unmoved_for` is how long the slot has been seen behind, at one position."""
    slot, found = catalog.slot, []
    if slot and slot.lost:
        text = (
            f"Slot {SLOT} has lost WAL that it needs. Stop the producer, and to start over run: {DROP_SLOT}"
        )
        found.append(Problem(Reason.SLOT_LOST, text))
    if slot and slot.retained_bytes > wal_limit:
        text = (
            f"Slot {SLOT} holds back more than {wal_limit / 2**30:.3g} GiB of WAL, which can fill the disk. "
            f"Fix the producer or, to abandon the pipeline, run: {DROP_SLOT}"
        )
        found.append(Problem(Reason.WAL_RETAINED, text))
    if not catalog.published_tables:
        text = (
            f"Publication {PUBLICATION} has no table. The producer adds them, once PrerequisitesMet is True."
        )
        found.append(Problem(Reason.PUBLICATION_EMPTY, text))
    if slot is None:
        text = (
            f"Slot {SLOT} does not exist. The producer should have created it, and its log says why it has "
            "not."
        )
        found.append(Problem(Reason.SLOT_MISSING, text))
    elif not slot.active and not slot.lost:
        text = (
            f"Nothing reads slot {SLOT}, so WAL piles up. Start the producer or, to abandon the pipeline, "
            f"run: {DROP_SLOT}"
        )
        found.append(Problem(Reason.SLOT_IDLE, text))
    elif slot.lag_bytes > _SEGMENT_BYTES and unmoved_for >= _PATIENCE:
        text = f"Slot {SLOT} is behind, and has not moved for 30 minutes. The producer's log says why."
        found.append(Problem(Reason.SLOT_STALLED, text))
    if sink_empty:
        text = "No row has reached ClickHouse. The consumer's log says why."
        found.append(Problem(Reason.SINK_EMPTY, text))
    return found
