"""Inputs outside the resource: `valuesFrom`, `versionRef`, and the Secrets and ConfigMaps that it names."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import semver

from bridge_shared.api import names
from bridge_shared.api.fields.versions import StaticVersionSpec, VersionSpec
from bridge_shared.api.reasons.release import Reason
from bridge_shared.api.release import ValuesKind, ValuesReference
from bridge_shared.charts.values import parse
from bridge_shared.errors import FinalError
from bridge_shared.kube.client import together
from bridge_shared.kube.objects import CONFIG_MAP, SECRET, Kind, Object, data_of, labels_of
from bridge_shared.release.model.inputs import Layers, Reference
from bridge_shared.release.model.plan import AnySnapshot
from bridge_shared.release.record import changes, rotations
from bridge_shared.release.record.model import Content
from bridge_shared.runtime.controller import Pass, Watch
from bridge_shared.runtime.redaction import strings_in

_LABEL = f"{names.CONFIG_SOURCE}=true"

WATCHES = (Watch(CONFIG_MAP, _LABEL), Watch(SECRET, _LABEL))


class _MissingError(Exception):
    pass


async def _read(run: Pass[Any], kind: str, name: str, key: str) -> bytes:
    obj = await run.kube.get(Kind("v1", kind), run.namespace, name)
    if obj is None or labels_of(obj).get(names.CONFIG_SOURCE) != "true":
        raise _MissingError(f"{kind} {name} does not exist, or lacks the label {_LABEL}")
    if key not in (data := data_of(obj)):
        raise _MissingError(f"{kind} {name} has no key {key}")
    return data[key]


async def values_from(run: Pass[Any], references: Sequence[ValuesReference]) -> Layers:
    layers = Layers()
    for reference in references:
        try:
            text = await _read(run, reference.kind, reference.name, reference.values_key)
            layer = parse(text, f"Key {reference.values_key} of {reference.kind} {reference.name}")
        except _MissingError as missing:
            if reference.optional:
                continue
            message = f"spec.chart.valuesFrom: {missing}. Create it, or mark the entry optional."
            raise FinalError(Reason.VALUES_REFERENCE_NOT_FOUND, message) from None
        except FinalError as error:
            raise FinalError(Reason.VALUES_REFERENCE_INVALID, error.message) from None
        layers.values.append(layer)
        if reference.kind == ValuesKind.SECRET:
            layers.secrets.extend(strings_in(layer))
    run.report.hide(layers.secrets)
    return layers


async def static_version(run: Pass[Any], spec: VersionSpec | StaticVersionSpec) -> str:
    """The version that a Static spec names, or reads from its ConfigMap."""
    if (reference := spec.version_ref) is None:
        return spec.version or ""
    try:
        version = (await _read(run, reference.kind, reference.name, reference.key)).decode(errors="replace")
    except _MissingError as missing:
        message = f"spec.version.versionRef: {missing}. Create it."
        raise FinalError(Reason.VERSION_UNRESOLVED, message) from None
    if not semver.Version.is_valid(version := version.strip()):
        message = f"Key {reference.key} of ConfigMap {reference.name} must be a chart version such as 10.3.0."
        raise FinalError(Reason.VERSION_UNRESOLVED, message)
    return version


async def follow(run: Pass[Any], snapshot: AnySnapshot, references: Iterable[Reference]) -> AnySnapshot:
    """The snapshot, with each change of content counted in its record, and with what is `missing`."""
    references, record = list(references), snapshot.record
    names = sorted({(reference.kind, reference.name) for reference in references})
    found = await together(run.read(Kind("v1", kind), name) for kind, name in names)
    objects = dict(zip(names, found, strict=True))
    contents, missing = dict(record.references), []
    for reference in references:
        obj = objects[reference.kind, reference.name]
        subject = f"{reference.kind} {reference.name} ({reference.field})"
        if obj is None:
            missing.append(f"{subject} does not exist")
        elif absent := [key for key in reference.keys if key not in data_of(obj)]:
            missing.append(f"{subject} has no key {', '.join(absent)}")
            await run.read(Kind.of(obj), reference.name, urgent=True)
        elif not record.consumed:  # Once that is followed, it tells of every change, and more exactly.
            entry = f"{reference.kind}/{reference.name}/{','.join(reference.keys)}"
            contents[entry] = counted(contents.get(entry), content_digest(obj, reference.keys))
    earlier = record.earlier_rotations
    if record.recovery and record.newest is None:
        earlier = rotations.uncounted(snapshot.live.values(), contents, record.consumed)
    message = (
        f"{'; '.join(dict.fromkeys(missing))}. Create what is missing in namespace {run.namespace}, and "
        "Bridge continues by itself."
    )
    error = FinalError(Reason.REFERENCE_NOT_FOUND, message) if missing else None
    return replace(snapshot, record=changes.note_references(record, contents, earlier), missing=error)


def content_digest(obj: Object, keys: tuple[str, ...]) -> str:
    return data_digest({key: value for key, value in data_of(obj).items() if not keys or key in keys})


def data_digest(data: Mapping[str, bytes]) -> str:
    content = sorted((key, value.hex()) for key, value in data.items())
    return hashlib.sha256(repr(content).encode()).hexdigest()


def counted(before: Content | None, digest: str) -> Content:
    if before is None:
        return Content(digest=digest)
    return before if before.digest == digest else before.but(digest=digest, changes=before.changes + 1)
