"""Whether a render can be upgraded with no failed read. docs/zero-downtime.md has the measurement."""

import re
from collections.abc import Sequence

from bridge_core.objects import components
from bridge_shared.kube.objects import Object, dig, name_of
from bridge_shared.release.objects import pods
from bridge_shared.release.objects.manifests import is_workload

_ATTEMPTS = re.compile(r"^\s*client_max_attempts: \"?(\d+)", re.MULTILINE)
_BACKOFF = re.compile(r"^\s*client_max_backoff: \"?(\d+(?:\.\d+)?)s\"?$", re.MULTILINE)
_ADVISED_SECONDS = 45
_START_SECONDS = 15


def risks(objects: Sequence[Object]) -> list[str]:
    floors = {
        dig(obj, "spec", "scaleTargetRef", "name"): dig(obj, "spec", "minReplicas")
        or dig(obj, "spec", "minReplicaCount", default=1)
        for obj in objects
        if dig(obj, "spec", "scaleTargetRef")
    }
    found = [
        f"{name_of(obj)} can scale down to one pod (raise gitlab.webservice.minReplicas)"
        for obj in objects
        if is_workload(obj)
        and components.is_webservice(obj)
        and floors.get(name_of(obj), dig(obj, "spec", "replicas", default=1)) == 1
    ]
    gitaly = next(filter(components.is_gitaly, objects), None)
    if gitaly and (remedy := _longer_retries(gitaly, objects)):
        found.append(f"Git reads fail while {name_of(gitaly)} restarts ({remedy})")
    return found


def _longer_retries(gitaly: Object, objects: Sequence[Object]) -> str | None:
    """What to do, unless Rails retries for as long as Gitaly takes to stop and to start."""
    maps = (it for it in objects if it["kind"] == "ConfigMap" and components.component(it) == "webservice")
    config = "\n".join(str(dig(obj, "data", "gitlab.yml.erb", default="")) for obj in maps)
    stopping = dig(pods.template_of(gitaly), "spec", "terminationGracePeriodSeconds", default=30)
    needed = max(_ADVISED_SECONDS, stopping + _START_SECONDS)
    attempts, backoff = _ATTEMPTS.search(config), _BACKOFF.search(config)
    if attempts and backoff and int(attempts[1]) > 1 and float(backoff[1]) >= needed:
        return None
    remedy = f"set global.gitaly.client.maxAttempts to 5 and maxBackoff to {needed}s"
    return remedy if attempts else f"{remedy}, which charts honour from 9.9 on"
