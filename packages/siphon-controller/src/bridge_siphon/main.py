"""The `gitlab-siphon-controller` command."""

from bridge_shared.runtime.scheduling import heap

with heap.importing():
    from bridge_shared.runtime.process import run_controller
    from bridge_shared.runtime.settings import load_settings
    from bridge_siphon.controller import SiphonController
    from bridge_siphon.settings import SiphonSettings


def main() -> None:
    settings = load_settings(SiphonSettings)
    run_controller(SiphonController(settings), settings)
