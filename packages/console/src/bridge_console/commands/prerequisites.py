"""`kubectl-bridge prerequisites`."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from bridge_console.connection import Context, Kube, Kubeconfig, Namespace, with_cluster
from bridge_console.errors import CommandError

if TYPE_CHECKING:
    from bridge_shared.api.base import Model

Spec = TypeVar("Spec", bound="Model")


class AddOn(StrEnum):
    SIPHON = "siphon"
    ORBIT = "orbit"


class Server(StrEnum):
    SOURCE = "source"
    SINK = "sink"
    GRAPH = "graph"
    DATALAKE = "datalake"


_SERVERS = {AddOn.SIPHON: (Server.SOURCE, Server.SINK), AddOn.ORBIT: (Server.GRAPH, Server.DATALAKE)}


def prerequisites(
    kind: Annotated[AddOn, typer.Argument(case_sensitive=False, help="The kind of resource.")],
    name: Annotated[str, typer.Argument(help="The resource's name.")],
    only: Annotated[
        Server | None, typer.Option(help="Print only the SQL for the server in this field of the spec.")
    ] = None,
    files: Annotated[
        list[Path] | None,
        typer.Option(
            "--filename",
            "-f",
            metavar="FILE",
            help="Read a file, a directory or - (stdin) instead of the cluster. Repeatable.",
        ),
    ] = None,
    owner: Annotated[str, typer.Option(help="The PostgreSQL role that owns GitLab's tables.")] = "gitlab",
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Print the SQL that prepares PostgreSQL and ClickHouse for a Siphon or an Orbit."""
    if only and only not in _SERVERS[kind]:
        raise typer.BadParameter(f"with {kind} it is {' or '.join(_SERVERS[kind])}", param_hint="--only")
    objects = (
        _read(files) if files else with_cluster(lambda it: _list(it, namespace, kind), kubeconfig, context)
    )
    print("\n".join(_script(it, objects, name, owner) for it in ([only] if only else _SERVERS[kind])), end="")


def _script(server: Server, objects: list[Any], name: str, owner: str) -> str:
    from bridge_orbit import statements as orbit_sql
    from bridge_shared.api.orbit import OrbitSpec
    from bridge_shared.api.siphon import SiphonSpec
    from bridge_siphon import statements as siphon_sql

    if server == Server.SOURCE:
        return siphon_sql.postgresql_set_up(_spec(objects, "Siphon", name, SiphonSpec).source, owner)
    if server == Server.SINK:
        return siphon_sql.clickhouse_set_up(_spec(objects, "Siphon", name, SiphonSpec).sink)
    orbit = _spec(objects, "Orbit", name, OrbitSpec)
    if server == Server.GRAPH:
        return orbit_sql.graph_set_up(orbit)
    siphon = _spec(objects, "Siphon", orbit.siphon_ref.name, SiphonSpec)
    return orbit_sql.datalake_set_up(orbit, siphon.sink.database)


async def _list(kube: Kube, namespace: str | None, kind: AddOn) -> list[Any]:
    from bridge_shared.kube.objects import ORBIT, SIPHON

    kinds = [SIPHON, ORBIT] if kind == AddOn.ORBIT else [SIPHON]
    return [obj for it in kinds for obj in await kube.list(it, namespace or kube.namespace)]


def _read(paths: list[Path]) -> list[Any]:
    from bridge_console import files

    return [document.body for document in files.read(paths)]


def _spec(objects: list[Any], kind: str, name: str, model: type[Spec]) -> Spec:
    from pydantic import ValidationError

    from bridge_shared.kube.objects import dig

    for obj in objects:
        if (dig(obj, "kind"), dig(obj, "metadata", "name")) == (kind, name):
            try:
                return model.model_validate(obj.get("spec") or {})
            except ValidationError as error:
                faults = (f"spec.{'.'.join(map(str, it['loc']))}: {it['msg']}" for it in error.errors())
                raise CommandError(f"{kind} {name} is not valid: {'; '.join(faults)}") from None
    hint = "Check --namespace, or give its manifest with --filename."
    raise CommandError(f"{kind} {name} was not found. {hint}")
