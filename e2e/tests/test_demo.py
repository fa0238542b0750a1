"""The demo on a terminal. The tests of the wheel run it without one."""

import os
import pty
import re
import signal
import subprocess
from pathlib import Path

import pytest

from bridge_lab.cluster.client import direct_session
from bridge_lab.programs.checkout import SCRIPTS
from bridge_lab.programs.tools import tool


def read_until(terminal, end):
    output = ""
    while end not in output:
        try:
            output += os.read(terminal, 4096).decode(errors="replace")
        except OSError:
            raise AssertionError(f"The demo ended early:\n{output}") from None
    return re.sub(r"\x1b\[[\d;]*m", "", output)


@pytest.mark.soak
def test_the_demo_tells_its_story_stays_up_and_leaves_nothing_behind():
    terminal, theirs = pty.openpty()
    command = [SCRIPTS / "kubectl-bridge", "demo"]
    env = {name: value for name, value in os.environ.items() if name != "GITLAB_CHARTS"}
    demo = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env)
    os.close(theirs)
    try:
        output = read_until(terminal, " status -n gitlab")
        story = [
            "The pods are simulated",
            "The chart is a stand-in",
            "Ready on chart 10.3.0",
            "Publishing charts 10.3.1, 10.4.2, 10.5.0",
            "Chart 10.5.0 waits. A freeze (Release day) lasts until",
            "10.3.0 -> 10.4.2  PreMigrations",
            "10.4.2 -> 10.5.0  PostMigrations",
            "Ready on chart 10.5.0",
            "an upgrade to 10.5.0 is scheduled",
            "the upgrade to chart 10.5.0 has finished",
            "was deleted, and Bridge has put it back",
            "GitLab is connected to it",
        ]
        assert re.search(".*".join(map(re.escape, story)), output, re.DOTALL), output

        kubeconfig = Path(re.search(r"KUBECONFIG=(\S+)", output)[1])
        listed = subprocess.check_output(
            [tool("kubectl"), "--kubeconfig", kubeconfig, "--cache-dir=", "get", "gitlabcores", "-A"]
        )
        assert b"10.5.0" in listed
        with direct_session() as session:
            assert "<html" in session.get(re.search(r"http://127\S+", output)[0]).text

        demo.send_signal(signal.SIGINT)
        assert demo.wait(120) == 0
        assert not kubeconfig.exists()
    finally:
        demo.kill()
        os.close(terminal)
