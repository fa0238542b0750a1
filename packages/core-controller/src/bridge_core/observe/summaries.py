"""What passes need to know of the dozens of Secrets and ConfigMaps that a GitLab reads but does not own.

A summary is kept with the poll of its object, so an object is read again only when it has changed.
"""

import sys
from collections.abc import Container, Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from bridge_shared.api import names
from bridge_shared.kube.client import together
from bridge_shared.kube.errors import ApiError
from bridge_shared.kube.objects import (
    SECRET,
    Kind,
    Object,
    annotations_of,
    data_of,
    dig,
    managed_fields_of,
    name_of,
)
from bridge_shared.release.observe.sources import data_digest
from bridge_shared.runtime.controller import Pass, Poll

Subject = tuple[Kind, str]

_WORTH_A_LIST = 4  # A list goes through all Secrets of the namespace, so a few are read by name.


class Summary(NamedTuple):
    digests: dict[str, bytes]  # By key. That of the whole object is under "".
    is_muted: bool  # Whether it asks that its changes restart nothing.
    written_at: datetime  # When its data last changed.


async def summaries(
    run: Pass[Any], subjects: Iterable[Subject], afresh: Container[Subject] = ()
) -> dict[Subject, Summary | ApiError | None]:
    """None for an object that does not exist."""
    earlier = (it for it in run.unchanged if (it.kind, it.name) not in afresh)
    known = {(it.kind, it.name): it for it in (*earlier, *run.polls) if it.summary}
    subjects = set(subjects)
    run.polls += (known[it] for it in subjects & known.keys())
    unknown = list(subjects - known.keys())
    if sum(it[0] == SECRET and _at_hand(run, it) is None for it in unknown) >= _WORTH_A_LIST:
        await _list_generated(run)
    found = dict(zip(unknown, await together(_read(run, *it) for it in unknown), strict=True))
    return {it: found[it] if it in found else known[it].summary for it in subjects}


async def _list_generated(run: Pass[Any]) -> None:
    """The chart labels the Secrets that it generates. Any that this list does not bring is read by name."""
    with suppress(ApiError):
        secrets = await run.kube.list(SECRET, run.namespace, f"app=gitlab,release={run.name}")
        run.listed |= {(SECRET, name_of(it)): it for it in secrets}


def _at_hand(run: Pass[Any], subject: Subject) -> Object | None:
    return run.found.get(subject) or run.listed.get(subject)


async def _read(run: Pass[Any], kind: Kind, name: str) -> Summary | ApiError | None:
    every = run.settings.reference_poll_interval
    try:
        obj = _at_hand(run, (kind, name)) or await run.kube.get(kind, run.namespace, name)
    except ApiError as error:
        run.poll(kind, name, None, every)
        return error
    summary = _summary(obj, run.now) if obj else None
    # The instances of a fleet use much the same names.
    run.polls.append(
        Poll(kind, sys.intern(name), dig(obj, "metadata", "resourceVersion"), every, None, summary)
    )
    return summary


def _summary(obj: Object, now: datetime) -> Summary:
    data = data_of(obj)
    parts = {"": data} | {sys.intern(key): {key: value} for key, value in data.items()}
    writers = (it for it in managed_fields_of(obj) if "f:data" in it.get("fieldsV1", {}) and "time" in it)
    # An object in a file that is only being planned has not been created.
    created = dig(obj, "metadata", "creationTimestamp", default=now.isoformat())
    return Summary(
        {key: bytes.fromhex(data_digest(part)) for key, part in parts.items()},
        annotations_of(obj).get(names.RESTART_ON_CHANGE, "").lower() == "false",
        max(map(datetime.fromisoformat, [created, *(it["time"] for it in writers)])),
    )
