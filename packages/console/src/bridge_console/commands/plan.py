"""`kubectl-bridge plan`."""

from __future__ import annotations

import os
import shutil
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bridge_console import terminal
from bridge_console.commands.arguments import options
from bridge_console.connection import Context, Kubeconfig, Namespace, with_cluster
from bridge_console.errors import CommandError
from bridge_console.terminal import Format, Output

if TYPE_CHECKING:
    from bridge_console.plan.checking import Contents
    from bridge_console.plan.result import Plan


class Diff(StrEnum):
    CHANGED = "changed"
    ALL = "all"
    NONE = "none"


_DIFFED = {Diff.CHANGED: ("Changed",), Diff.ALL: ("Changed", "Added"), Diff.NONE: ()}
_MOST_FAULTS = 50


def plan(
    ctx: typer.Context,
    filename: Annotated[
        list[Path],
        typer.Option(
            "--filename", "-f", metavar="FILE", help="A file, a directory, or - for stdin. Repeatable."
        ),
    ],
    offline: Annotated[
        bool, typer.Option("--offline", help="Validate and render without a cluster.")
    ] = False,
    from_version: Annotated[
        str | None,
        typer.Option("--from", help="Use no cluster, and plan as if this chart version were running."),
    ] = None,
    diff: Annotated[Diff, typer.Option(help="Which objects to print a diff for.")] = Diff.CHANGED,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
    helm_charts: options.BundledCharts = None,
    dynamic_chart_repository: options.Repository = None,
    dynamic_chart_allow_http: options.AllowHttp = None,
    enable_dynamic_chart_pull: options.Pull = None,
    gitlab_manager_service_account: options.HookAccount = None,
) -> None:
    """Show what applying a file would do, without changing anything.

    It lists the upgrade steps, changed objects, restarts, charts and images, and what would be refused.

    It exits with 1 if the file has a mistake, or if anything would be refused.
    """
    contents = _read(filename)
    if shutil.which("helm") is None:
        raise CommandError("the file is valid, but rendering it takes `helm`, which is not on PATH")

    import asyncio

    import semver

    from bridge_console.plan import planner
    from bridge_console.plan.kinds import KUBE_VERSION
    from bridge_console.settings import settings_from

    if from_version is not None and not semver.Version.is_valid(from_version):
        raise typer.BadParameter("give a chart version, such as 10.3.1", param_hint="--from")
    settings = settings_from(ctx.params)
    notes = [f"Ignored: {', '.join(contents.ignored)}."] if contents.ignored else []
    if online := not (offline or from_version) and bool(kubeconfig or context or _has_credentials()):
        try:
            plans = with_cluster(
                lambda it: planner.plan_all(it, contents, settings, namespace), kubeconfig, context
            )
        except CommandError as error:
            hint = "\nTo validate and render with no cluster, add --offline." if error.__cause__ else ""
            raise CommandError(f"{error}{hint}") from error
    else:
        plans = asyncio.run(planner.plan_all(None, contents, settings, namespace, from_version))
        notes.append(
            f"No cluster was used: rendered for the built-in kinds of Kubernetes {KUBE_VERSION}, "
            "with no dry run and no check of the referenced Secrets."
        )
    _show(plans, notes, online, output, diff)
    if any(it.refusals for it in plans):
        raise typer.Exit(1)


def _read(paths: list[Path]) -> Contents:
    from bridge_console import files
    from bridge_console.plan import checking

    contents = checking.sort(files.read(paths))
    if faults := contents.faults:
        more = [f"and {len(faults) - _MOST_FAULTS} more"] if len(faults) > _MOST_FAULTS else []
        head = [f"{len(faults)} mistakes:"] if len(faults) > 1 else []
        raise CommandError("\n  ".join([*head, *faults[:_MOST_FAULTS], *more]))
    if not contents.resources:
        where = ", ".join(map(str, paths))
        raise CommandError(f"there is no GitLabCore, GitLabSecrets, Siphon or Orbit in {where}")
    return contents


def _has_credentials() -> bool:
    """A cluster that is configured and does not answer is an error: a plan without it would promise less."""
    paths = (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    account = Path("/var/run/secrets/kubernetes.io/serviceaccount/token")
    in_pod = "KUBERNETES_SERVICE_HOST" in os.environ and not os.environ.get("KUBECONFIG") and account.exists()
    return in_pod or any(it.is_file() and it.stat().st_size for it in (Path(p).expanduser() for p in paths))


def _show(plans: list[Plan], notes: list[str], online: bool, output: Format | None, diff: Diff) -> None:
    from pydantic_core import to_jsonable_python

    from bridge_console.plan import text

    if output:
        terminal.show_data({"cluster": online, "items": to_jsonable_python(plans), "notes": notes}, output)
        return
    blocks = [text.lines(it, _DIFFED[diff]) for it in plans] + [terminal.hanging([], note) for note in notes]
    terminal.show([line for block in blocks for line in ([], *block)][1:])
