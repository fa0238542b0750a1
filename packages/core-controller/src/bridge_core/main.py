"""The `gitlab-core-controller` command."""

from bridge_shared.runtime.scheduling import heap

with heap.importing():
    from bridge_core.controller import CoreController, CoreSettings
    from bridge_shared.runtime.process import run_controller
    from bridge_shared.runtime.settings import load_settings


def main() -> None:
    settings = load_settings(CoreSettings)
    run_controller(CoreController(settings), settings)
