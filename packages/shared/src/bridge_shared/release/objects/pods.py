"""Reading and editing the pod template of any object that has one."""

from collections.abc import Iterator
from typing import NamedTuple

import orjson

from bridge_shared.kube.objects import Object, dig

_TEMPLATE_PATHS = {
    "CronJob": ("spec", "jobTemplate", "spec", "template"),
    "DaemonSet": ("spec", "template"),
    "Deployment": ("spec", "template"),
    "Job": ("spec", "template"),
    "Pod": (),
    "StatefulSet": ("spec", "template"),
}
# The fields by which a volume, a `valueFrom` and an `envFrom` name their source.
_SOURCE_KINDS = {
    **dict.fromkeys(("secret", "secretKeyRef", "secretRef"), "Secret"),
    **dict.fromkeys(("configMap", "configMapKeyRef", "configMapRef"), "ConfigMap"),
}


def copy_of(obj: Object) -> Object:
    """Much faster than `copy.deepcopy`, which matters on a real chart's Deployments."""
    copy: Object = orjson.loads(orjson.dumps(obj))
    return copy


def template_of(obj: Object) -> Object:
    """The template itself, so an edit reaches the object. Empty for a kind that has none."""
    path = _TEMPLATE_PATHS.get(obj["kind"])
    template = {} if path is None else dig(obj, *path)
    return template if isinstance(template, dict) else {}


def maps_in(value: object, *path: str) -> list[Object]:
    """The maps in the list at `path`. Values can put anything there; the dry run says what is wrong."""
    items = dig(value, *path)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def containers_of(obj: Object) -> list[Object]:
    template = template_of(obj)
    return maps_in(template, "spec", "initContainers") + maps_in(template, "spec", "containers")


def volume_sources(obj: Object) -> Iterator[Object]:
    for volume in maps_in(template_of(obj), "spec", "volumes"):
        yield from (volume, *maps_in(volume, "projected", "sources"))


def used_by(obj: Object) -> set[tuple[str, str]]:
    """The kind and name of each Secret, ConfigMap and ServiceAccount that the object's pods need."""
    account = dig(template_of(obj), "spec", "serviceAccountName")
    named = {("ServiceAccount", account)} if account and isinstance(account, str) else set()
    return named | {(it.kind, it.name) for it in consumed_by(obj)}


class Consumed(NamedTuple):
    kind: str
    name: str
    key: str  # Empty for the whole object.

    def __str__(self) -> str:
        return "/".join(self)


def consumed_by(obj: Object) -> set[Consumed]:
    """What the object's pods read of Secrets and ConfigMaps, as files or as variables."""
    holders = list(volume_sources(obj))
    for container in containers_of(obj):
        holders += (it["valueFrom"] for it in maps_in(container, "env") if "valueFrom" in it)
        holders += maps_in(container, "envFrom")
    return {
        Consumed(_SOURCE_KINDS[field], name, str(dig(item, "key", default="")))
        for holder in holders
        if isinstance(holder, dict)
        for field, source in holder.items()
        if field in _SOURCE_KINDS
        if isinstance(name := dig(source, "secretName") or dig(source, "name"), str) and name
        for item in maps_in(source, "items") or [source]
    }


def with_env(obj: Object, variables: dict[str, str], *, container: str | None = None) -> Object:
    """A copy with these variables in the containers of that name, or in all of them."""
    obj = copy_of(obj)
    for found in containers_of(obj):
        if container in (None, found.get("name")):
            kept = [variable for variable in maps_in(found, "env") if variable.get("name") not in variables]
            found["env"] = kept + [{"name": name, "value": value} for name, value in variables.items()]
    return obj


def with_pod_metadata(obj: Object, section: str, entries: dict[str, str]) -> Object:
    """A copy whose pods carry these `labels` or `annotations`."""
    obj = copy_of(obj)
    metadata = template_of(obj).setdefault("metadata", {})
    metadata[section] = metadata.get(section, {}) | entries
    return obj


def is_of_workload(pod: Object) -> bool:
    """A workload's selector can match the pods of a Job as well, as the Toolbox's does."""
    return any(
        it["kind"] in ("ReplicaSet", "StatefulSet") for it in maps_in(pod, "metadata", "ownerReferences")
    )
