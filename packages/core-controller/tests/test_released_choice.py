"""The released `steer` is given only part of a snapshot, so any gate that reads more would break it."""

from datetime import UTC, datetime

import pytest

from bridge_shared.gitlab_record import GitLabRecord

pytestmark = pytest.mark.filterwarnings("ignore:.* is deprecated:DeprecationWarning")


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize(("held", "candidate"), [(False, ["10.2.0"]), (True, [])])
def test_it_passes_every_gate_but_a_hold(static, held, candidate):
    from bridge_core.course import Situation, steer

    situation = Situation(
        record=GitLabRecord(version="10.1.0"),
        installed=True,
        static=static,
        selected="10.2.0",
        released=dict.fromkeys(["10.1.0", "10.2.0"]),
        now=datetime.now(UTC),
        held=held,
    )
    assert steer(situation).candidate == candidate
