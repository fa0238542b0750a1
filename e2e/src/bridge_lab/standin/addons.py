"""Stand-ins for the Siphon and Orbit charts, and for the image of table definitions. They run nothing."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import yaml

from bridge_lab.standin import packaging


def package(name: Literal["siphon", "orbit"], version: str, directory: Path) -> Path:
    """Writes `<name>-<version>.tgz`."""
    files = packaging.read_source(Path(__file__).with_name(name))
    description = f"A stand-in for the {name.title()} chart."
    # Like the real one, Siphon's chart names no image version and refuses an unknown key at the top.
    app_version = "" if name == "siphon" else version
    files["Chart.yaml"] = packaging.chart_yaml(name, version, app_version, description=description)
    if name == "siphon":
        known: dict[str, object] = {key: {} for key in yaml.safe_load(files["values.yaml"])}
        files["values.schema.json"] = json.dumps({"additionalProperties": False, "properties": known})
    return packaging.write_archive(name, version, files, directory)


def definitions(gitlab_version: str) -> dict[str, str]:
    """Table definitions by file name. They differ for each version."""

    def definition(table: str) -> str:
        targets = [{"name": "clickhouse_main", "target": f"siphon_{table}"}]
        fields = {"table": table, "database": "main", "replication_targets": targets}
        return f"# A stand-in for GitLab {gitlab_version}\n{yaml.safe_dump(fields)}"

    return {f"{table}.yml": definition(table) for table in ("issues", "namespaces", "projects")}


def tables_layer(files: Mapping[str, str]) -> bytes:
    return packaging.gzipped_tar(files, "db/siphon/tables")
