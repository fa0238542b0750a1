"""`kubectl-bridge adopt`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from bridge_console.adopt import Route
from bridge_console.commands.arguments import options
from bridge_console.commands.arguments.asking import check_name, confirm, say
from bridge_console.connection import Context, Kube, Kubeconfig, Namespace, with_cluster


class Output(StrEnum):
    YAML = "yaml"


def adopt(
    ctx: typer.Context,
    name: Annotated[str, typer.Argument(help="The name of the Helm release or v1beta1 GitLab.")],
    route: Annotated[Route | None, typer.Option("--from", help="What manages GitLab now.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would happen, and stop.")] = False,
    output: Annotated[
        Output | None, typer.Option("--output", "-o", help="Only print the GitLabCore it would create.")
    ] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait for a running migration, backup or Helm upgrade to end.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Hand an adopted release back to Helm.")] = False,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
    helm_charts: options.BundledCharts = None,
    dynamic_chart_repository: options.Repository = None,
    dynamic_chart_allow_http: options.AllowHttp = None,
    enable_dynamic_chart_pull: options.Pull = None,
    gitlab_manager_service_account: options.HookAccount = None,
    values: Annotated[
        list[Path] | None,
        typer.Option(
            "--values", "-f", metavar="FILE", help="With --from manifests: a values file. Repeat it for each."
        ),
    ] = None,
) -> None:
    """Let Bridge take over a running GitLab, as a GitLabCore of the same name."""
    from bridge_console import files
    from bridge_console.adopt import preview
    from bridge_console.adopt.session import Session
    from bridge_console.settings import settings_from
    from bridge_shared.charts.store import ChartStore
    from bridge_shared.release.objects.ownership import Owner

    check_name(name)
    if undo and (output or route not in (None, Route.HELM)):
        raise typer.BadParameter("goes only with --from helm, and not with --output", param_hint="--undo")
    if values and route != Route.MANIFESTS:
        raise typer.BadParameter("goes only with --from manifests", param_hint="--values")
    if not (undo or route):
        raise typer.BadParameter("say what runs GitLab now: helm, manifests or v1beta1", param_hint="--from")
    settings = settings_from(ctx.params)
    layers = [files.read_values(path) for path in values or ()]

    async def work(kube: Kube) -> None:
        owner = Owner("GitLabCore", namespace or kube.namespace, name, uid="")
        session = Session(kube, owner, say, (lambda _: None) if yes else confirm, dry_run, wait, layers)
        if undo or route is None:
            await session.undo()
            return
        async with ChartStore("gitlab", settings) as store:
            if output:
                typer.echo(preview.as_yaml(await session.drafted(route, store)), nl=False)
            else:
                await session.adopt(route, store, settings)

    with_cluster(work, kubeconfig, context)
