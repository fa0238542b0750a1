from itertools import groupby

import pytest

from bridge_lab.assertions.waiting import consistently, eventually
from bridge_lab.resources.instance import LEAN, Instance, milestones, static
from bridge_lab.standin import gitlab


def two_shards(start_controller, executable, **options):
    east = start_controller(executable, env={"WATCH_LABEL_SELECTOR": "shard=east"}, **options)
    west = start_controller(executable, env={"WATCH_LABEL_SELECTOR": "shard!=east"}, home=east.home)
    return east, west


def served(controller):
    conditions = (it for it in controller.metrics() if it.startswith("bridge_condition"))
    return {series.split('name="')[1].split('"')[0] for series in conditions}


def test_two_shards_split_a_fleet_and_a_pass_ends_when_its_resource_leaves(
    api, audit, start_controller, scripted, subject
):
    east, west = two_shards(start_controller, scripted)
    fleet = [subject(api, "a", {"shard": "east"}), subject(api, "b", {"shard": "west"}), subject(api, "c")]
    eventually(lambda: (served(east), served(west)) == ({"a"}, {"b", "c"}))
    assert [(bool(it.passes(east)), bool(it.passes(west))) for it in fleet] == [
        (True, False),
        (False, True),
        (False, True),
    ]
    assert len(api.list("Lease", east.home)) == 2

    fleet[0].tell(do="write")
    eventually(lambda: audit.writes(user=east.user, resource="secrets"))
    fleet[0].patch({"metadata": {"labels": {"shard": "west"}}})
    eventually(lambda: not served(east) and audit.writes(user=west.user, resource="secrets"))
    mark = audit.mark()
    consistently(lambda: not audit.since(mark).writes(user=east.user), 1)


@pytest.mark.soak
def test_an_instance_moves_between_shards_in_the_middle_of_an_upgrade(
    api, audit, cluster, kubelet, proxy, start_controller, repository, tmp_path
):
    repository.publish(gitlab.package("10.2.0", tmp_path), gitlab.package("10.3.0", tmp_path))
    east, west = two_shards(start_controller, "gitlab-core-controller", proxy=proxy)
    instance = Instance(api).create(static("10.2.0"), metadata={"labels": {"shard": "east"}}, **LEAN)
    instance.runs("10.2.0")
    assert audit.writes(user=west.user) == []

    def move_to(shard):
        cluster.kubectl("label", "gitlabcore", "gitlab", f"shard={shard}", "--overwrite", "-n", api.namespace)

    start = audit.mark()
    with kubelet.hold(api.namespace, env={"SKIP_POST_DEPLOYMENT_MIGRATIONS": None}, name="-post-") as post:
        # It leaves in the middle of a pass, with the rollout's writes on their way.
        with proxy.hang(verb="patch", resource="deployments", dry_run=False) as rollout:
            instance.set_version(static("10.3.0"))
            rollout.wait()
            move_to("west")
            eventually(lambda: not served(east))
            left = audit.mark()
            post.wait()
        assert audit.since(left).writes(user=east.user) == []
        # And it comes back while a migration runs.
        move_to("east")
        eventually(lambda: served(east) and not served(west))
    instance.runs("10.3.0")

    writes = audit.since(start).writes(namespace=api.namespace)
    writes[:] = [write for write in writes if write.user in (east.user, west.user)]
    told = [it for it in milestones(writes) if it.startswith(("job pre", "job post", "webservice"))]
    assert told == [
        "job pre v19.3.0",
        "webservice v19.3.0 bypassed",
        "job post v19.3.0",
        "webservice v19.3.0",
    ]
    assert [user for user, _ in groupby(write.user for write in writes)] == [east.user, west.user, east.user]
