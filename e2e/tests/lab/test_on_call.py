"""The state machine's person on call waits out Kubernetes' backoff, and still finds a dead end."""

from contextlib import ExitStack

import pytest

from bridge_lab.assertions.waiting import eventually
from bridge_lab.cluster.admission import pod_quota
from bridge_lab.exploration import recovery
from bridge_lab.exploration.model import Violation
from bridge_lab.exploration.moves import Moves
from bridge_lab.exploration.site import Site


@pytest.mark.soak
def test_refused_pods_are_a_dead_end_only_while_the_quota_is_full(cluster, kubelet, monkeypatch):
    with Site(cluster, kubelet) as site, ExitStack() as quota:
        moves = Moves(site)
        moves.recover()
        quota.enter_context(pod_quota(site.api))
        moves.publish("minor")
        # By the fifth refusal, Kubernetes pauses for longer than the retries take.
        eventually(lambda: len(site.api.list("Event", fields="reason=FailedCreate")) >= 5, 120)
        with monkeypatch.context() as hurried, pytest.raises(Violation, match=r"help\. PodsRefused"):
            hurried.setattr(recovery, "_PATIENCE_SECONDS", 8)
            recovery.follow_status(site)
        quota.close()
        recovery.follow_status(site)
        assert site.instance.status["version"] == "10.4.0"
