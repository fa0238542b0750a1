"""The NAME argument of a command: `gitlab`, `siphon/analytics`, or nothing where there is one instance."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from bridge_console.connection import Kube, with_cluster
from bridge_console.errors import CommandError
from bridge_console.terminal import argument_for

if TYPE_CHECKING:
    from bridge_shared.kube.objects import Object

NOT_INSTALLED = (
    "this cluster does not have Bridge's resource definitions. Install Bridge, or choose another --context."
)
_KINDS = {kind.lower().removesuffix("s"): kind for kind in ("GitLabCore", "GitLabSecrets", "Siphon", "Orbit")}


def _split(argument: str) -> tuple[str, str]:
    """The kind may be spelt as kubectl spells it: `orbit`, `Orbits`, `orbit.apps.gitlab.com`."""
    prefix, slash, name = argument.rpartition("/")
    kind = _KINDS.get(prefix.lower().partition(".")[0].removesuffix("s")) if slash else "GitLabCore"
    if kind is None or not name:
        raise typer.BadParameter(
            "give NAME for a GitLabCore, or siphon/NAME, orbit/NAME or gitlabsecrets/NAME", param_hint="NAME"
        )
    return kind, name


def _complete(ctx: typer.Context, incomplete: str) -> list[str]:
    from bridge_console.status.reading import Reader

    async def listed(kube: Kube) -> list[Object]:
        return await Reader(kube).resources(ctx.params.get("namespace") or kube.namespace)

    try:
        found = with_cluster(listed, ctx.params.get("kubeconfig"), ctx.params.get("context"))
    except CommandError:
        return []
    arguments = (argument_for(it["kind"], it["metadata"]["name"]) for it in found)
    return [argument for argument in arguments if argument.startswith(incomplete)]


def _name(help: str) -> Any:
    help = f"{help} You can leave it out if the namespace has only one GitLabCore."
    return typer.Argument(metavar="NAME", help=help, autocompletion=_complete, show_default=False)


Name = Annotated[str | None, _name("A GitLabCore's name, or siphon/NAME, orbit/NAME or gitlabsecrets/NAME.")]
CoreName = Annotated[str | None, _name("A GitLabCore's name.")]


async def find(kube: Kube, namespace: str | None, argument: str | None) -> Object:
    from bridge_console.status.reading import KINDS, Reader
    from bridge_shared.kube.errors import NotServedError

    namespace = namespace or kube.namespace
    kind, name = _split(argument) if argument is not None else ("GitLabCore", None)
    try:
        if name is None:
            found = await kube.list(KINDS[kind], namespace)
        else:
            found = [it] if (it := await kube.get(KINDS[kind], namespace, name)) else []
    except NotServedError as error:
        raise CommandError(NOT_INSTALLED if kind == "GitLabCore" else error.message) from None
    if len(found) == 1:
        return found[0]
    others = found or await Reader(kube).resources(namespace)
    listed = ", ".join(argument_for(it["kind"], it["metadata"]["name"]) for it in others)
    if found:
        raise CommandError(f"namespace {namespace} has several instances. Name one: {listed}.")
    hint = f"It has: {listed}." if others else "To look in every namespace, run: kubectl bridge status -A"
    raise CommandError(f"namespace {namespace} has no {kind}{f' {name}' if name else ''}. {hint}")


async def find_core(kube: Kube, namespace: str | None, argument: str | None, verb: str) -> Object:
    found = await find(kube, namespace, argument)
    if found["kind"] != "GitLabCore":
        raise CommandError(f"`{verb}` has no meaning for {found['kind']} {found['metadata']['name']}")
    return found
