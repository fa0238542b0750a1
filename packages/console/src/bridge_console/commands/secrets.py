"""`kubectl-bridge secrets export`, `verify` and `import`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from bridge_console import terminal
from bridge_console.connection import Context, Kubeconfig, Namespace, with_cluster
from bridge_console.errors import CommandError

app = typer.Typer(no_args_is_help=True, help="Back up and restore the Secrets generated for an instance.")

File = Annotated[Path, typer.Argument(help="A file that `export` wrote.")]
Identity = Annotated[
    list[Path],
    typer.Option(
        "--identity", "-i", metavar="FILE", help="A file with the private age or SSH key. Repeatable."
    ),
]


@app.command()
def export(
    name: Annotated[str, typer.Argument(help="The name of the GitLabCore or GitLabSecrets.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    recipient: Annotated[
        list[str] | None,
        typer.Option(
            "--recipient", "-r", metavar="KEY", help="A public age or SSH key to encrypt to. Repeatable."
        ),
    ] = None,
    recipients_file: Annotated[
        list[Path] | None,
        typer.Option("--recipients-file", "-R", metavar="FILE", help="A file of public keys. Repeatable."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    allow_incomplete: Annotated[
        bool, typer.Option("--allow-incomplete", help="Export even if some Secrets lack values.")
    ] = False,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Write an instance's generated Secrets and its version to one file, encrypted with age."""
    from bridge_console.backup import age, marks
    from bridge_console.backup.instance import read_instance

    if not (recipient or recipients_file):
        raise typer.BadParameter("name a public key to encrypt to", param_hint="--recipient")
    keys = age.recipients(recipient or [], recipients_file or [])
    began = marks.now()
    live = with_cluster(lambda it: read_instance(it, namespace or it.namespace, name), kubeconfig, context)
    if live.incomplete and not allow_incomplete:
        raise CommandError(
            f"a backup would be incomplete, since these Secrets lack values: {', '.join(live.incomplete)}. "
            "The instance's status says why. To export the rest, add --allow-incomplete."
        )
    if not live.secrets:
        raise CommandError(f"namespace {live.store.namespace} has no instance {name} with generated Secrets")
    archive = live.archive()
    age.write(output, archive.dump(), keys, replace=force)
    typer.echo(f"Wrote {output}: {archive}.")
    if absent := sorted({*live.release.secrets, *live.incomplete} - live.secrets.keys()):
        typer.echo(f"Left out, because the cluster does not have them: {', '.join(absent)}", err=True)
    if live.incomplete:
        return
    try:
        with_cluster(lambda it: marks.note_export(it, live.store.namespace, name, began), kubeconfig, context)
    except CommandError as error:
        terminal.warn(f"The file is good, but the GitLabCore's status will not know of it: {error}")


@app.command()
def verify(
    file: File,
    identity: Identity,
    offline: Annotated[bool, typer.Option("--offline", help="Only check that the file can be read.")] = False,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Check that an exported file can be decrypted and matches the cluster.

    Without --namespace, it uses the namespace that the file was exported from.
    """
    from bridge_console.backup import age, archive, restore
    from bridge_console.backup.instance import read_instance

    saved = archive.load(age.read(file, identity), file)
    typer.echo(f"The file holds {saved}.")
    if offline:
        return
    where = namespace or saved.namespace
    live = with_cluster(lambda it: read_instance(it, where, saved.name, saved.secrets), kubeconfig, context)
    if found := list(restore.differences(saved, live)):
        raise CommandError("\n  ".join([f"it does not match namespace {where}:", *found]))
    typer.echo(f"It matches namespace {where}.")


@app.command("import")
def import_(
    file: File,
    identity: Identity,
    only: Annotated[
        list[str] | None, typer.Option("--only", help="Import this Secret and nothing else. Repeatable.")
    ] = None,
    overwrite: Annotated[
        bool,
        typer.Option(
            "--overwrite", help="Replace values that differ from the file. The old values are lost."
        ),
    ] = False,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Restore missing Secrets and values from an exported file.

    Without --namespace, it uses the namespace that the file was exported from.
    """
    from bridge_console.backup import age, archive, restore

    saved = archive.load(age.read(file, identity), file)
    where = namespace or saved.namespace
    work = partial(restore.restore, archive=saved, namespace=where, only=only or [], say=typer.echo)
    with_cluster(lambda kube: work(kube, overwrite=overwrite), kubeconfig, context)
    typer.echo(f"Namespace {where} holds {', '.join(only) if only else saved}.")
