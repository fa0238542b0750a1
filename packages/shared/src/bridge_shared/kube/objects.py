"""Kubernetes objects as plain JSON, so that no field is ever lost, and the names that identify them."""

import base64
import json
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from bridge_shared.api.names import API_VERSION

Object = dict[str, Any]
Propagation = Literal["Background", "Foreground", "Orphan"]

_UNSAFE_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class Kind(NamedTuple):
    api_version: str
    kind: str

    @classmethod
    def of(cls, obj: Mapping[str, Any]) -> "Kind":
        return cls(obj["apiVersion"], obj["kind"])

    @classmethod
    def parse(cls, text: str) -> "Kind":
        api_version, _, kind = text.rpartition("/")
        return cls(api_version, kind)

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def __str__(self) -> str:
        return f"{self.api_version}/{self.kind}"


AUTOSCALER = Kind("autoscaling/v2", "HorizontalPodAutoscaler")
CONFIG_MAP = Kind("v1", "ConfigMap")
DAEMON_SET = Kind("apps/v1", "DaemonSet")
DEPLOYMENT = Kind("apps/v1", "Deployment")
EVENT = Kind("v1", "Event")
JOB = Kind("batch/v1", "Job")
LEASE = Kind("coordination.k8s.io/v1", "Lease")
POD = Kind("v1", "Pod")
REPLICA_SET = Kind("apps/v1", "ReplicaSet")
SECRET = Kind("v1", "Secret")
SERVICE = Kind("v1", "Service")
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount")
STATEFUL_SET = Kind("apps/v1", "StatefulSet")
VOLUME_CLAIM = Kind("v1", "PersistentVolumeClaim")

GITLAB_CORE = Kind(API_VERSION, "GitLabCore")
GITLAB_SECRETS = Kind(API_VERSION, "GitLabSecrets")
SIPHON = Kind(API_VERSION, "Siphon")
ORBIT = Kind(API_VERSION, "Orbit")


def dig(value: Any, *path: str, default: Any = None) -> Any:
    """The value at a path of keys, or `default` where the path ends early."""
    for key in path:
        if not isinstance(value, dict) or (value := value.get(key)) is None:
            return default
    return value


def name_of(obj: Mapping[str, Any]) -> str:
    name: str = obj["metadata"]["name"]
    return name


def labels_of(obj: Mapping[str, Any]) -> dict[str, str]:
    labels: dict[str, str] = dig(obj, "metadata", "labels", default={})
    return labels


def annotations_of(obj: Mapping[str, Any]) -> dict[str, str]:
    annotations: dict[str, str] = dig(obj, "metadata", "annotations", default={})
    return annotations


def managed_fields_of(obj: Mapping[str, Any]) -> list[Object]:
    entries: list[Object] = dig(obj, "metadata", "managedFields", default=[])
    return entries


def is_deleting(obj: Mapping[str, Any]) -> bool:
    return dig(obj, "metadata", "deletionTimestamp") is not None


def condition_of(obj: Mapping[str, Any], condition_type: str) -> Object:
    """The condition of that type, or an empty one."""
    conditions = dig(obj, "status", "conditions", default=[])
    return next((c for c in conditions if c.get("type") == condition_type), {})


def data_of(obj: Mapping[str, Any]) -> dict[str, bytes]:
    """The content of a Secret or a ConfigMap."""
    text: dict[str, str] = obj.get("data") or {}
    if obj["kind"] == "Secret":
        return {key: base64.b64decode(value or "") for key, value in text.items()}
    binary = {key: base64.b64decode(value) for key, value in (obj.get("binaryData") or {}).items()}
    return binary | {key: value.encode() for key, value in text.items()}


def selector(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def as_yaml_safe_json(value: Any) -> bytes:
    """Helm and server-side apply read our JSON as YAML, which refuses or folds some characters unescaped."""
    text = json.dumps(value, ensure_ascii=False)
    return _UNSAFE_IN_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode(errors="replace")
