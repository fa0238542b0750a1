"""`gitlab-secrets-controller`."""

from bridge_shared.runtime.scheduling import heap

with heap.importing():
    from bridge_secrets.controller import SecretsController
    from bridge_shared.runtime.process import run_controller
    from bridge_shared.runtime.settings import Settings, load_settings


def main() -> None:
    run_controller(SecretsController(), load_settings(Settings))
