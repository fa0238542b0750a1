"""`kubectl-bridge restore`."""

import sys
from datetime import UTC, datetime
from typing import Annotated

import typer

from bridge_console import terminal
from bridge_console.commands.arguments import naming
from bridge_console.commands.arguments.naming import CoreName
from bridge_console.connection import Context, Kube, Kubeconfig, Namespace, with_cluster
from bridge_console.errors import CommandError


def restore(
    backup: Annotated[str, typer.Option(metavar="ID", help="The backup's ID, as `backups` lists it.")],
    name: CoreName = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
    chart_version: Annotated[
        str | None,
        typer.Option(metavar="VERSION", help="The backup's chart version, if no instance lists the backup."),
    ] = None,
    trust_secret: Annotated[
        bool,
        typer.Option(
            "--trust-secret",
            help="Continue even if Bridge cannot confirm that the Rails Secret, "
            "which holds GitLab's encryption keys, matches the backup.",
        ),
    ] = False,
    wait: Annotated[
        bool, typer.Option("--wait/--no-wait", help="Show progress until the restore ends.")
    ] = True,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Restore a backup, and move GitLab to the version that the backup was taken with.

    This replaces GitLab's data: everything written since the backup began is lost.
    """
    import semver

    from bridge_console.recovery import briefing, choice, following, request
    from bridge_console.recovery.drill.survey import Survey
    from bridge_shared.api.fields.backups import ARCHIVE_SUFFIX
    from bridge_shared.kube.objects import Object, name_of

    if (id := choice.backup_id(backup)) is None:
        raise typer.BadParameter(
            f"give the archive's name without its bucket or {ARCHIVE_SUFFIX}. "
            "It has at most 128 letters, digits and - + . _ and starts with a letter or a digit",
            param_hint="--backup",
        )
    if chart_version is not None and not semver.Version.is_valid(chart_version):
        raise typer.BadParameter("must be a chart version such as 10.3.1", param_hint="--chart-version")

    async def prepare(kube: Kube) -> tuple[Object, choice.Choice | str]:
        """What to restore, or the token of its restore if that is under way."""
        resource = await naming.find_core(kube, namespace, name, "restore")
        request.refuse_idle(resource)
        if token := request.under_way(resource, id, datetime.now(UTC)):
            return resource, token
        survey = Survey(kube, resource)
        await survey.find_others()
        chosen = choice.choose(id, resource, survey.others, chart_version)
        site = await survey.refuse_sharing()
        terminal.show([*briefing.before(resource, site, chosen, survey.unchecked, datetime.now(UTC)), []])
        return resource, chosen

    # The question is asked between two connections: inside an event loop, Ctrl-C would not end it.
    resource, chosen = with_cluster(prepare, kubeconfig, context)
    if not isinstance(chosen, str) and not yes:
        _confirm(name_of(resource))

    async def carry_out(kube: Kube) -> None:
        if isinstance(chosen, str):
            token, said = chosen, f"Backup {id} is already being restored."
        else:
            token = await request.send(kube, resource, chosen, trust_secret)
            said = f"Asked for the restore of backup {id}, and held upgrades."
        watch = f"{briefing.command('status', resource)} --watch"
        terminal.show([[said], [f"It goes on without this terminal. From another, run: {watch}"]])
        if wait:
            await following.restore(kube, resource, token)

    with_cluster(carry_out, kubeconfig, context)


def _confirm(name: str) -> None:
    if not sys.stdin.isatty():
        raise CommandError("there is no terminal to ask on, so nothing was changed. In a script, add --yes.")
    try:
        typed = typer.prompt(f"To restore, type the instance's name ({name})", default="", show_default=False)
    except typer.Abort:
        typed = ""
    if typed.strip() != name:
        raise CommandError(f"you did not type {name}, so nothing was changed.")
