import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from bridge_lab.assertions.waiting import consistently, eventually
from bridge_lab.cluster.manifests import secret
from bridge_lab.resources.instance import LEAN, Instance, static
from bridge_lab.standin import gitlab

# Some 10^12 empty turns: it renders for ever, in no memory.
ENDLESS = (
    "{{- $n := until 10000 }}{{- range $n }}{{- range $n }}{{- range $n }}{{- end }}{{- end }}{{- end }}"
)


def children(parent):
    """The command of each child process, by its id."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It has ended.
            if f"PPid:\t{parent}\n" in (process / "status").read_text():
                found[int(process.name)] = (process / "cmdline").read_bytes()
    return found


def test_a_selector_that_the_server_refuses_stops_the_start_and_is_named(start_controller):
    controller = start_controller(
        "gitlab-secrets-controller", wait=False, env={"WATCH_LABEL_SELECTOR": "a in b"}
    )
    assert controller.wait(180) != 0
    assert "bad setting WATCH_LABEL_SELECTOR" in controller.log()


@pytest.mark.soak
def test_a_pass_that_overruns_starts_over_and_only_one_that_will_not_stop_fails_liveness(
    api, start_controller, scripted, subject
):
    controller = start_controller(scripted, env={"RECONCILE_TIMEOUT": "1s", "LIVENESS_TIMEOUT": "3s"})
    slow = subject(api, "slow", do="hang")
    slow.shows("Ready", "False", saying="did not finish a pass in 1s (RECONCILE_TIMEOUT)")
    eventually(lambda: len(slow.passes(controller)) >= 4 and controller.probe("/healthz") == 200)
    subject(api, "stuck", do="deadlock")
    eventually(lambda: controller.probe("/healthz") == 503)
    consistently(lambda: controller.probe("/healthz") == 503, 1)


def test_a_child_that_goes_back_to_how_it_was_before_a_gap_in_the_watch_wakes_its_owner(
    api, proxy, start_controller, scripted, subject
):
    controller = start_controller(scripted, proxy=proxy, env={"LEADER_ELECTION": "false"})
    one = subject(api)

    def set_child(value):
        api.apply(secret("child", {"key": value}, labels={"owner": "one"}))

    @contextmanager
    def waking():
        """Once the passes have ended, so that no earlier cause can account for the next one."""
        passes = None
        while passes != (passes := len(one.passes(controller))):
            time.sleep(1)
        yield
        eventually(lambda: len(one.passes(controller)) > passes, 20)

    one.shows()
    with waking():
        set_child("a")
    with waking(), proxy.hang(verb="list", resource="secrets") as gap:
        proxy.expire_watches(resource="secrets", times=1)
        gap.wait()
        set_child("b")
    with waking():
        set_child("a")


def test_a_repository_that_is_down_or_a_slow_render_fails_no_probe_and_sigterm_leaves_no_child(
    api, start_controller, repository, tmp_path
):
    repository.publish(gitlab.package("10.3.0", tmp_path, extra_templates={"endless.yaml": ENDLESS}))
    repository.down()
    env = {"LIVENESS_TIMEOUT": "3s", "DYNAMIC_CHART_POLL_INTERVAL": "500ms"}
    controller = start_controller("gitlab-core-controller", env=env)
    instance = Instance(api).create(static("10.3.0"), **LEAN)
    instance.shows("Ready", "False")
    eventually(lambda: controller.probe("/healthz") == 200)
    consistently(lambda: controller.probe("/healthz") == controller.probe("/readyz") == 200, 3.5)

    repository.up()

    def renders():
        return [pid for pid, command in children(controller.pid).items() if b"template" in command]

    (helm,) = eventually(renders)
    consistently(lambda: controller.probe("/healthz") == 200, 3.5)
    assert renders() == [helm]
    assert controller.stop() == 0
    assert not Path(f"/proc/{helm}").exists()
    assert list((controller.directory / "tmp").iterdir()) == []
    assert "holderIdentity" not in api.list("Lease", controller.home)[0]["spec"]
    assert '"ERROR"' not in controller.log()
