"""The `gitlab-orbit-controller` command."""

from bridge_shared.runtime.scheduling import heap

with heap.importing():
    from bridge_orbit.controller import OrbitController
    from bridge_shared.addon.settings import AddOnSettings
    from bridge_shared.runtime.process import run_controller
    from bridge_shared.runtime.settings import load_settings


def main() -> None:
    settings = load_settings(AddOnSettings)
    run_controller(OrbitController(settings), settings)
