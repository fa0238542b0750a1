"""Seeded runs of random moves. `bridge_lab.exploration.model` holds the invariants.

A failure prints its moves, which `play` repeats. `EXPLORATION_SEEDS=100-120` chooses other long runs.
"""

import os
import sys
import time
from contextlib import ExitStack, contextmanager

import pytest
from hypothesis import HealthCheck, Phase, assume, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from bridge_lab.exploration.moves import BACKUP_TARGETS, REFUSABLE, TARGETS, Missed, Moves
from bridge_lab.exploration.site import Site

JOBS = [it for it in TARGETS if it != "server"]
GATES = ("Freeze", "Window", "Age", "After")
FIRST_SEED, LAST_SEED = map(int, os.environ.get("EXPLORATION_SEEDS", "1-20").split("-"))


class Game:
    def __init__(self, site):
        self.site, self.moves, self.played = site, Moves(site), []

    def play(self, name, *arguments):
        self.played.append((name, *arguments))
        print(time.strftime("%T"), self.played[-1], flush=True)
        getattr(self.moves, name)(*arguments)
        if name not in (
            "attend",
            "advance",
            "reach",
            "await_reason",
            "await_restore",
            "await_stop",
            "keep_record",
        ):
            self.moves.finish_move()


@contextmanager
def installed(cluster, kubelet):
    with Site(cluster, kubelet) as site:
        game = Game(site)
        try:
            game.moves.recover()
            yield game
        except AssertionError as error:
            error.add_note(f"Moves: {game.played}\n{site.describe()}")
            raise
        assert not cluster.audit.forbidden(user=site.controller.user)


def one_of(*choices):
    return st.sampled_from(choices)


def move(name, *arguments):
    """A rule that first lets the upgrade go on a little, so that moves meet each of its steps."""

    def play(self, attended, steps, slow, arguments):
        if attended:
            self.game.play("attend")
        if steps:
            self.game.play("advance", steps, slow)
        try:
            self.game.play(name, *arguments)
        except Missed as missed:
            print(f"  Missed: {missed}")

    play.__name__ = name
    slow = one_of(None, None, None, "terminating", "chart Job")
    return rule(
        attended=one_of(False, False, True),
        steps=one_of(0, 0, 1, 2, 3, 5),
        slow=slow,
        arguments=st.tuples(*arguments),
    )(play)


class Upgrades(RuleBasedStateMachine):
    """No choice depends on what the cluster shows, so a seed always gives the same moves."""

    def __init__(self, cluster, kubelet, failures):
        super().__init__()
        self.lab, self.failures, self.stack, self.game = (cluster, kubelet), failures, ExitStack(), None

    @initialize(
        releases=one_of((), ("minor", "minor"), ("patch", "minor", "minor"), ("minor",) * 3),
        first=one_of("take_backup", "require_backups"),  # So that there is something to restore.
    )
    def begin(self, releases, first):
        assume(releases)  # Hypothesis starts with the simplest run, which repeats one move.
        if self.failures:  # It also repeats a failed one, which takes minutes and depends on timing.
            raise self.failures[0]
        self.game = self.stack.enter_context(installed(*self.lab))
        self.game.play(first)
        self.game.play("publish", *releases)

    publish = move("publish", one_of("minor", "patch", "minor after a gap"))
    publish_patch_of_hop = move("publish_patch_of_hop")
    select = move("select", one_of(None, None, 0, 1, 2, 3))
    edit = move("edit", one_of("environment", "autoscaler"))
    pin = move("pin", one_of(None, None, 0, 0, 1, 2, -1))
    fail = move("fail", one_of(*JOBS), one_of("Job", "Job", "pod"))
    delete_pod = move("delete_pod", one_of(*TARGETS))
    delete_job = move("delete_job", one_of(*JOBS))
    delete_finished_jobs = move("delete_finished_jobs")
    fill_quota = move("fill_quota", one_of(1, 2))
    refuse_writes = move("refuse_writes", one_of(*REFUSABLE), one_of("503", "403", "lost"), one_of(1, 2, 3))
    kill_controller = move("kill_controller", one_of(0, 1, 2))
    kill_controller_after = move("kill_controller_after", one_of(1, 2, 3, 5, 8))
    lose_record = move("lose_record")
    rewind_record = move("rewind_record", one_of(0, 0.3, 0.6, 0.8, 1))
    recreate = move("recreate", one_of("Background", "Orphan", "Foreground"), one_of(False, True))
    hold = move("hold", one_of(2, 5, 20))
    shut_gate = move("shut_gate", one_of(*GATES), one_of(1, 2, 5))
    upgrade_now = move("upgrade_now", one_of(1, 3))
    suspend = move("suspend", one_of(1, 2, 3))
    retry = move("retry")
    stop = move("stop", one_of(1, 2, 5))
    start = move("start")
    restart = move("restart", one_of(None, "gitaly", "sidekiq"))
    take_backup = move("take_backup")
    require_backups = move("require_backups", one_of(True, True, False))
    restore = move("restore", one_of(0, 0, 1, 2), one_of(20, 3, 1))
    disturb = move("disturb", one_of("restore", *BACKUP_TARGETS), one_of("fail", "delete pod", "delete Job"))

    def teardown(self):
        with self.stack:
            if error := sys.exception():  # Hypothesis calls this after a failure too.
                if self.game:
                    self.failures.append(error)
                    self.stack.__exit__(*sys.exc_info())
            elif self.game:
                try:
                    self.game.play("recover")
                except Exception as error:
                    self.failures.append(error)
                    raise


def explore(cluster, kubelet, number, *, moves):
    options = settings(
        max_examples=1,
        stateful_step_count=moves,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(HealthCheck),
    )
    failures = []
    machine = seed(number)(lambda: Upgrades(cluster, kubelet, failures))
    try:
        run_state_machine_as_test(machine, settings=options)
    finally:
        if failures:  # Hypothesis would report only that it could not repeat the run.
            raise failures[0] from None


@pytest.mark.soak
def test_a_short_run_keeps_the_invariants(cluster, kubelet):
    explore(cluster, kubelet, 0, moves=12)


@pytest.mark.soak
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("number", range(FIRST_SEED, LAST_SEED + 1))
def test_long_runs_keep_the_invariants(cluster, kubelet, number):
    explore(cluster, kubelet, number, moves=16)


UPGRADE = ("publish", "minor")
TWO_HOPS = ("publish", "minor", "minor")
STATIC = ("select", 0)
SEQUENCES = {
    "an old record is put back": [TWO_HOPS, ("recover",), ("rewind_record", 0.2)],
    "the resource is recreated with an edit": [
        TWO_HOPS,
        ("reach", "post-deployment migration"),
        ("recreate", "Background", True),
    ],
    "a pin is removed": [("pin", 0), TWO_HOPS, STATIC, ("recover",), ("pin", None)],
    "the chart's failed Job is deleted": [
        UPGRADE,
        ("fail", "chart Job", "Job"),
        ("await_reason", "JobFailed"),
        ("delete_finished_jobs",),
    ],
    "a running migration's Job is deleted": [UPGRADE, ("delete_job", "migration")],
    "the record is lost before the rollout": [UPGRADE, ("reach", "migration"), ("lose_record",)],
    "a pin moves on in the middle of its hop": [STATIC, ("pin", 1), ("reach", "migration"), ("pin", 1)],
    "the resource is recreated with a newer pin": [
        STATIC,
        ("suspend", 1),
        ("pin", 1),
        ("recreate", "Background"),
    ],
    "the resource is recreated with an edit in the hop of a pin": [
        STATIC,
        ("pin", 1),
        ("reach", "migration"),
        ("recreate", "Background", True),
        ("advance", 3, "terminating"),
    ],
    "a recreated resource brings a refused pin into a hop": [
        UPGRADE,
        ("reach", "migration"),
        ("pin", -1),
        ("recreate", "Orphan"),
        ("await_reason", "DowngradeRefused"),
    ],
    "a record from before a pin meets a recreated resource": [
        ("pin", 1),
        ("recover",),
        ("suspend", 1),
        ("rewind_record", 0.2),
        ("recreate", "Orphan"),
    ],
    "a pin is ahead of the newest chart": [("pin", 1), ("recover",), ("publish", "patch")],
    "a failed migration is retried with an edit that is refused": [
        UPGRADE,
        ("fail", "migration", "Job"),
        ("await_reason", "MigrationsJobFailed"),
        ("pin", -1),
    ],
    "a hold is set in Prepare": [UPGRADE, ("reach", "image check"), ("hold", 5), ("advance", 4)],
    "a window shuts between two hops": [
        TWO_HOPS,
        ("reach", "migration"),
        ("shut_gate", "Window", 5),
        ("advance", 16),
    ],
    "a freeze stops the hop of a pin": [
        STATIC,
        ("pin", 1),
        ("reach", "image check"),
        ("shut_gate", "Freeze", 5),
        ("advance", 4),
    ],
    "a record is lost at a shut gate": [
        ("shut_gate", "Age", 9),
        UPGRADE,
        ("lose_record",),
        ("advance", 8),
        ("upgrade_now", 3),
        ("advance", 3),
    ],
}


@pytest.mark.soak
@pytest.mark.parametrize("sequence", SEQUENCES)
def test_a_sequence_that_once_broke_an_invariant(cluster, kubelet, sequence):
    with installed(cluster, kubelet) as game:
        for played in [*SEQUENCES[sequence], ("recover",)]:
            game.play(*played)


BACKED_UP = [("take_backup",), ("recover",)]
FAILED_HOP = [
    ("require_backups",),
    UPGRADE,
    ("fail", "post-deployment migration", "Job"),
    ("await_reason", "MigrationsJobFailed"),
]
RESTORING = [("restore",), ("reach", "restore")]
RESTORED = [*RESTORING, ("await_restore", "Succeeded")]
INTERRUPTED = ("await_reason", "RestoreInterrupted")
# The moves, and how many restore pods have run once it is Ready again.
RESTORES = {
    "out of a failed hop": ([*FAILED_HOP, *RESTORED], 1),
    "the resource is recreated during it and after it": (
        [
            *BACKED_UP,
            *RESTORING,
            ("recreate", "Background"),
            INTERRUPTED,
            ("restore",),
            ("advance", 3, "terminating"),
            ("recover",),
            ("recreate", "Orphan"),
        ],
        2,
    ),
    "the record is lost during it": ([*FAILED_HOP, *RESTORING, ("lose_record",), INTERRUPTED], 2),
    "the record is lost, and then the resource": (
        [*BACKED_UP, *RESTORING, ("lose_record",), INTERRUPTED, ("recreate", "Orphan"), INTERRUPTED],
        2,
    ),
    "the record is lost after it": ([*FAILED_HOP, *RESTORED, ("lose_record",), ("advance", 3)], 1),
    "a record from before it is put back during it": (
        [*FAILED_HOP, ("keep_record",), *RESTORING, ("put_record_back",), INTERRUPTED],
        2,
    ),
    "a record from its first step is put back during it": (
        [
            *BACKED_UP,
            ("take_backup",),
            ("restore",),
            ("advance", 1, "backup"),
            ("await_restore", "Stopping", "backup"),
            ("keep_record",),
            ("reach", "restore"),
            ("put_record_back",),
            ("advance", 2, "restore"),
        ],
        2,
    ),
    "a record of the failed hop is put back after it": (
        [*FAILED_HOP, ("keep_record",), *RESTORED, ("put_record_back",), ("advance", 3)],
        1,
    ),
    "a record from its middle is put back after it": (
        [*FAILED_HOP, *RESTORING, ("keep_record",), RESTORED[-1], ("put_record_back",), ("advance", 3)],
        1,
    ),
    "the record is lost during the checks of a second one": (
        [
            *BACKED_UP,
            *BACKED_UP,
            *RESTORED,
            ("restore", 1),
            ("reach", "restore check"),
            ("lose_record",),
            ("await_restore", "Refused"),
        ],
        1,
    ),
    "a record from its checks is put back after they have failed": (
        [
            *BACKED_UP,
            ("restore",),
            ("reach", "restore check"),
            ("keep_record",),
            ("disturb", "restore check", "fail"),
            ("await_restore", "Refused"),
            ("kill_controller", 2),
            ("delete_finished_jobs",),
            ("put_record_back",),
        ],
        0,
    ),
    "its Job is deleted, and it is retried while the pod runs on": (
        [
            *BACKED_UP,
            ("disturb", "restore", "delete Job"),
            ("await_reason", "RestoreFailed"),
            ("retry",),
            ("advance", 3, "terminating"),
        ],
        2,
    ),
    "it fails, and a pin is set before the retry": (
        [*BACKED_UP, ("disturb", "restore", "fail"), ("await_reason", "RestoreFailed"), ("pin", 1)],
        2,
    ),
    "a backup's Job is deleted, and its pod runs on into a hop": (
        [("disturb", "backup", "delete Job"), UPGRADE, ("advance", 4, "backup")],
        0,
    ),
    "the gate's backup fails": (
        [("require_backups",), UPGRADE, ("fail", "backup", "pod"), ("advance", 4)],
        0,
    ),
}


@pytest.mark.soak
@pytest.mark.parametrize("sequence", RESTORES)
def test_a_sequence_around_a_restore(cluster, kubelet, sequence):
    moves, restores = RESTORES[sequence]
    with installed(cluster, kubelet) as game:
        for played in [*moves, ("recover",)]:
            game.play(*played)
        assert len(game.site.model().restores) == restores


STOPPED = [("stop", 99), ("await_stop",)]
STOPS = {
    "between two hops": [TWO_HOPS, ("reach", "migration"), *STOPPED, ("kill_controller", 1), ("start",)],
    "in Prepare": [UPGRADE, ("reach", "image check"), *STOPPED, ("upgrade_now", 2), ("advance", 2)],
    "in a failed hop": [*FAILED_HOP, *STOPPED, ("retry",), ("start",), ("advance", 2)],
    "the record is lost meanwhile": [*STOPPED, UPGRADE, ("lose_record",), ("await_reason", "Stopped")],
    "the resource is recreated meanwhile": [*STOPPED, ("recreate", "Background", True), ("await_stop",)],
    "an edit waits, and the start is interrupted": [
        *STOPPED,
        ("edit", "environment"),
        ("start",),
        ("advance", 2),
        *STOPPED,
    ],
    "during a restore": [*BACKED_UP, *RESTORING, *STOPPED],
    "during a restart": [("restart",), ("advance", 1), *STOPPED],
}


@pytest.mark.soak
@pytest.mark.parametrize("sequence", STOPS)
def test_a_sequence_around_a_stop(cluster, kubelet, sequence):
    with installed(cluster, kubelet) as game:
        for played in [*STOPS[sequence], ("recover",)]:
            game.play(*played)
