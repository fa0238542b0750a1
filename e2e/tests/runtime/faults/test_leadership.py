import os
import signal
from datetime import timedelta

import pytest

from bridge_lab.assertions.waiting import consistently, eventually

DURATION = timedelta(seconds=6)
SHORT = {"LEASE_DURATION": "6s"}


def leads(controller):
    return controller.metrics()["bridge_leader"] == 1


def work_of(audit, controller):
    return audit.writes(user=controller.user, resource="secrets")


def test_a_standby_is_live_ready_and_idle_until_sigterm_hands_the_lease_over(
    api, audit, start_controller, subject
):
    env = {"LEASE_DURATION": "1h"}  # It cannot lapse, so only a hand-over explains a new leader.
    leader = start_controller("gitlab-secrets-controller", env=env)
    one = subject(api)
    one.shows()
    standby = start_controller("gitlab-secrets-controller", home=leader.home, env=env)
    eventually(lambda: len(audit.records().where(user=standby.user, resource="leases")) >= 2)
    assert (standby.probe("/healthz"), standby.probe("/readyz")) == (200, 200)
    assert (leads(leader), leads(standby)) == (True, False)
    assert audit.writes(user=standby.user, leases=True) == []

    assert leader.stop() == 0
    one.edit().shows()
    (lease,) = api.list("Lease", leader.home)
    assert lease["metadata"]["name"] == "gitlab-secrets-controller"
    assert lease["spec"]["holderIdentity"].startswith(standby.env["POD_NAME"])
    assert lease["spec"]["leaseTransitions"] == 1


@pytest.mark.soak
def test_a_leader_that_cannot_renew_or_was_frozen_stops_writing_before_the_next_one_starts(
    api, audit, proxy, start_controller, scripted, subject
):
    first = start_controller(scripted, proxy=proxy, env=SHORT)
    subject(api, do="write")
    eventually(lambda: work_of(audit, first))
    second = start_controller(scripted, home=first.home, env=SHORT)
    eventually(lambda: leads(first) and not leads(second))

    # The worst cut: its renewals go unanswered, and its other writes would still arrive.
    with proxy.hang(resource="leases"):
        eventually(lambda: work_of(audit, second))
        renewed = audit.writes(user=first.user, leases=True, resource="leases")[-1].time
        taken = audit.writes(user=second.user, leases=True, resource="leases")[0].time
        assert work_of(audit, first)[-1].time < renewed + DURATION <= taken
        assert (first.probe("/healthz"), first.probe("/readyz"), leads(first)) == (200, 200, False)

    os.kill(second.pid, signal.SIGSTOP)
    mark = audit.mark()
    eventually(lambda: audit.since(mark).writes(user=first.user, resource="secrets"))
    mark = audit.mark()
    os.kill(second.pid, signal.SIGCONT)
    eventually(lambda: not leads(second))
    # No client can call back the one write that it had already passed on when it was frozen.
    consistently(lambda: len(audit.since(mark).writes(user=second.user, resource="secrets")) <= 1, 1)
    assert audit.since(mark).writes(user=second.user, leases=True, resource="leases", code=200) == []


@pytest.mark.soak
def test_a_conflict_over_the_lease_or_its_deletion_does_not_change_the_leader(
    api, audit, proxy, start_controller
):
    env = {"LEASE_DURATION": "12s"}
    leader = start_controller("gitlab-secrets-controller", proxy=proxy, env=env)
    eventually(lambda: leads(leader))
    standby = start_controller("gitlab-secrets-controller", home=leader.home, env=env)
    eventually(lambda: audit.records().where(user=standby.user, resource="leases"))
    conflict = proxy.refuse(409, verb="patch", resource="leases", times=1)
    conflict.wait()
    mark = audit.mark()
    eventually(lambda: audit.since(mark).writes(user=leader.user, leases=True, code=200))
    api.delete("Lease", "gitlab-secrets-controller", leader.home)
    lease = eventually(lambda: api.get("Lease", "gitlab-secrets-controller", leader.home))
    assert lease["spec"]["holderIdentity"].startswith(leader.env["POD_NAME"])
    assert leader.log().count('"leading"') == 1

    mark = audit.mark()
    eventually(lambda: len(audit.since(mark).where(user=leader.user, resource="leases")) > 1)
    assert {it.verb for it in audit.since(mark).where(user=leader.user, resource="leases")} == {"patch"}
