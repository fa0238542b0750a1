import pytest

from bridge_shared.runtime.scheduling.watches import is_foreign

OURS, LATER = {"manager": "bridge", "time": "2027-01-01T00:00:01Z"}, "2027-01-01T00:00:02Z"
CHANGES = {
    "our own write": ("Service", [OURS], False, False),
    "a write under one of our other names": (
        "Service",
        [OURS, {"manager": "bridge-x", "time": LATER}],
        False,
        False,
    ),
    "someone's edit": ("Service", [OURS, {"manager": "kubectl", "time": LATER}], False, True),
    "an edit within the same second": ("Service", [OURS, OURS | {"manager": "kubectl"}], False, True),
    "our repair of it": ("Service", [OURS | {"time": LATER}, OURS | {"manager": "kubectl"}], False, False),
    "a status": (
        "Deployment",
        [OURS, {"manager": "k", "time": LATER, "subresource": "status"}],
        False,
        False,
    ),
    "a deletion": ("Service", [OURS], True, True),
    "a Job's deletion": ("Job", [OURS], True, False),
    "no managers at all": ("Service", [], False, False),
    "a manager with no name or time": ("Service", [{}], False, True),
}


@pytest.mark.parametrize(("kind", "managers", "gone", "expected"), CHANGES.values(), ids=CHANGES)
def test_which_changes_jump_the_queue(kind, managers, gone, expected):
    assert (
        is_foreign({"kind": kind, "metadata": {"managedFields": managers}}, "bridge", gone=gone) is expected
    )
