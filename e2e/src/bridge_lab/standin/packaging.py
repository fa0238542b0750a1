"""Writes a Helm chart archive whose bytes depend on its content alone."""

import gzip
import io
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml


def read_source(source: Path) -> dict[str, str]:
    """Every file of a chart's source directory, by its path inside the chart."""
    return {p.relative_to(source).as_posix(): p.read_text() for p in source.rglob("*") if p.is_file()}


def chart_yaml(name: str, version: str, app_version: str, **fields: Any) -> str:
    return yaml.safe_dump(
        {"apiVersion": "v2", "name": name, "version": version, "appVersion": app_version, **fields}
    )


def gzipped_tar(files: Mapping[str, str], prefix: str) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(f"{prefix}/{path}")
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return gzip.compress(buffer.getvalue(), mtime=0)


def write_archive(name: str, version: str, files: Mapping[str, str], directory: Path) -> Path:
    """Writes `<name>-<version>.tgz`. It appears whole, since a repository may be serving the directory."""
    # Shallow files first, as `helm package` has them.
    ordered = {path: files[path] for path in sorted(files, key=lambda path: (path.count("/"), path))}
    directory.mkdir(parents=True, exist_ok=True)
    target = directory / f"{name}-{version}.tgz"
    partial = target.with_suffix(".partial")
    partial.write_bytes(gzipped_tar(ordered, name))
    return partial.replace(target)
