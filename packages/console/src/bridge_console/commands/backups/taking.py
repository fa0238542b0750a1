"""`kubectl-bridge backup` and `backups`."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from bridge_console import terminal
from bridge_console.commands.arguments import naming
from bridge_console.commands.arguments.naming import CoreName
from bridge_console.commands.status import Screen
from bridge_console.connection import Context, Kube, Kubeconfig, Namespace, with_cluster
from bridge_console.terminal import Output


def backup(
    name: CoreName = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Show progress, and exit with 1 if the backup fails.")
    ] = False,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Take a backup of GitLab's data now."""
    from bridge_console import controls
    from bridge_console.recovery import briefing, following, request
    from bridge_console.status import overview

    async def work(kube: Kube) -> None:
        resource = await naming.find_core(kube, namespace, name, "backup")
        it, now = overview.summary(resource), datetime.now(UTC)
        if wait:
            request.refuse_idle(resource)
        await kube.patch(resource, controls.patch_for(controls.Control.BACKUP, resource, now) or {})
        see = "" if wait else f" To see how it goes: {briefing.command('backups', resource)}"
        terminal.show([[f"Asked for a backup of {it.kind} {it.namespace}/{it.name}.{see}"]])
        if it.suspended:
            terminal.warn("It is suspended, so nothing happens until you resume it.")
        if wait:
            await following.backup(kube, resource, controls.token(now))

    with_cluster(work, kubeconfig, context)


def backups(
    name: CoreName = None,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """List the recent successful backups, newest first."""
    from bridge_console.status import backups, overview

    found = with_cluster(lambda kube: naming.find_core(kube, namespace, name, "backups"), kubeconfig, context)
    it = overview.overview(found)
    data = {"items": [entry.model_dump(mode="json") for entry in it.backups]}
    Screen(data, backups.listing(it, datetime.now(UTC)), backups.warnings(it)).show(output)
