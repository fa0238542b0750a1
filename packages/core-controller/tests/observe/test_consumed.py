from collections import Counter
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from bridge_core.observe.consumed import follow_consumed
from bridge_core.observe.summaries import summaries
from bridge_shared.kube.errors import ApiError
from bridge_shared.kube.objects import CONFIG_MAP, SECRET
from bridge_shared.runtime.controller import Pass
from bridge_shared.runtime.report import Report
from bridge_shared.runtime.settings import Settings

from ..plan.world import World

PRESENT, ABSENT, UNREADABLE = ((SECRET, name) for name in ("present", "absent", "unreadable"))
GENERATED = [(SECRET, f"generated-{number}") for number in range(4)]
LIST = "app=gitlab,release=production"


def secret(name):
    return {"kind": "Secret", "metadata": {"name": name, "resourceVersion": "1"}, "data": {"key": "eA=="}}


class StandInKube:
    def __init__(self):
        self.reads = []
        self.may_list = True

    async def list(self, kind, namespace, labels):
        self.reads.append(labels)
        if not self.may_list:
            raise ApiError(403, "no")
        return [secret(name) for _, name in GENERATED]

    async def get(self, kind, namespace, name):
        self.reads.append((kind, name))
        if (kind, name) == UNREADABLE:
            raise ApiError(500, "no")
        return None if (kind, name) == ABSENT else secret(name)


def new_pass(unchanged=()):
    resource = SimpleNamespace(metadata=SimpleNamespace(namespace="gitlab", name="production"))
    return Pass(resource, StandInKube(), Settings(), Report(), datetime.now(UTC), "one", unchanged=unchanged)


async def test_a_pass_reads_a_secret_once():
    run = new_pass()
    await run.read(*PRESENT)
    first, second = [await summaries(run, [PRESENT]) for _ in range(2)]
    assert run.kube.reads == [PRESENT]
    assert first == second
    assert set(first[PRESENT].digests) == {"", "key"}


@pytest.mark.parametrize(
    ("subject", "afresh", "is_read_again"),
    [(PRESENT, (), False), (PRESENT, (PRESENT,), True), (ABSENT, (), True), (UNREADABLE, (), True)],
)
async def test_the_next_pass_reuses_only_a_summary_that_still_holds(subject, afresh, is_read_again):
    first = new_pass()
    await summaries(first, [subject])
    second = new_pass(unchanged=first.polls)
    await summaries(second, [subject], afresh)
    assert second.kube.reads == [subject] * is_read_again
    assert [(it.kind, it.name) for it in second.polls] == [subject]


@pytest.mark.parametrize(
    ("subjects", "may_list", "reads"),
    [
        (GENERATED, True, [LIST]),
        (GENERATED[:3], True, GENERATED[:3]),
        ([*GENERATED[:2], PRESENT, ABSENT], True, [LIST, PRESENT, ABSENT]),
        (GENERATED, False, [LIST, *GENERATED]),
        ([(CONFIG_MAP, name) for _, name in GENERATED], True, [(CONFIG_MAP, name) for _, name in GENERATED]),
    ],
)
async def test_one_list_stands_for_many_reads_and_the_rest_is_read_by_name(subjects, may_list, reads):
    run = new_pass()
    run.kube.may_list = may_list
    found = await summaries(run, subjects)
    assert Counter(run.kube.reads) == Counter(reads)
    assert {it for it, summary in found.items() if summary} == set(subjects) - {ABSENT}
    assert {(it.kind, it.name) for it in run.polls} == set(subjects)


async def test_a_listed_secret_answers_only_the_first_read_of_its_own_pass():
    run, later = new_pass(), new_pass()
    await summaries(run, GENERATED)
    assert await run.read(*GENERATED[0]) == secret("generated-0")
    assert run.kube.reads == [LIST]
    await run.read(*GENERATED[0])
    assert run.kube.reads == [LIST, GENERATED[0]]

    later.unchanged = run.polls
    await summaries(later, GENERATED)
    await later.read(*GENERATED[1])
    assert later.kube.reads == [GENERATED[1]]


async def test_every_process_records_what_pods_read_in_the_same_order():
    names = [f"secret-{number:02}" for number in range(20)]
    pod = {"volumes": [{"secret": {"secretName": name}} for name in reversed(names)]}
    workload = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}}
    world = World()
    world.live = {"web": workload | {"spec": {"template": {"spec": pod}}}}
    snapshot = await follow_consumed(new_pass(), world.snapshot("10.1.0"))
    assert list(snapshot.record.consumed) == [f"Secret/{name}/" for name in names]
