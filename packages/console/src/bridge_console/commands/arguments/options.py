"""Options that stand for the controllers' settings. A parameter must be named after its setting."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _setting(help: str) -> Any:
    return typer.Option(help=f"{help} Also read from the environment.")


BundledCharts = Annotated[Path | None, _setting("A directory of charts named <name>-<version>.tgz.")]
Repository = Annotated[str | None, _setting("The Helm repository or OCI registry of GitLab's chart.")]
AllowHttp = Annotated[bool | None, _setting("Allow a repository without TLS.")]
Pull = Annotated[bool | None, _setting("Pull charts from the repository. If off, use only --helm-charts.")]
HookAccount = Annotated[str | None, _setting("The ServiceAccount that the chart's hook Jobs run as.")]
