"""A person on call who knows only what the status says, and does that."""

import re
import secrets
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from bridge_lab.assertions.waiting import condition
from bridge_lab.cluster.client import Object
from bridge_lab.exploration import archives
from bridge_lab.exploration.model import Violation
from bridge_lab.exploration.pods import Version
from bridge_lab.exploration.site import FIRST, Site
from bridge_lab.resources import backups
from bridge_lab.resources.instance import static
from bridge_shared.api import names

_PATIENCE_SECONDS = 90  # With nothing happening. The controller's longest backoff is a minute.
_LONGEST_SECONDS = 900
_SAME_ADVICE = 3
_VERSION = r"\d+\.\d+\.\d+"


def _retry(site: Site, found: re.Match[str]) -> None:
    site.instance.annotate(names.RETRY, secrets.token_hex(4))


def _publish(site: Site, found: re.Match[str]) -> None:
    site.publish(Version(FIRST.major, int(found["minor"]), 0))


def _select(site: Site, found: re.Match[str]) -> None:
    site.instance.set_version(static(found["version"]))


def _pin(site: Site, found: re.Match[str]) -> None:
    site.instance.set_values({"global": {"gitlabVersion": found.groupdict().get("version")}})


def _pin_minor(site: Site, found: re.Match[str]) -> None:
    site.instance.set_values({"global": {"gitlabVersion": f"{found['minor']}.0"}})


def _restore(site: Site, found: re.Match[str]) -> None:
    site.instance.annotate(names.UPGRADE_NOW, None)
    backups.ask_for_restore(site.instance, found["backup"])


def _remove(annotation: str) -> Callable[..., None]:
    return lambda site, found: site.instance.annotate(annotation, None)


# The words that name a step, and the step.
_STEPS: dict[str, Callable[..., None]] = {
    rf"kubectl bridge resume|{names.SUSPEND}": _remove(names.SUSPEND),
    rf"kubectl bridge unhold|{names.HOLD_UPGRADES}": _remove(names.HOLD_UPGRADES),
    r"kubectl bridge start": _remove(names.STOP),
    rf"kubectl bridge retry|{names.RETRY}=": _retry,
    r"kubectl bridge restore \S+ -n \S+ --backup (?P<backup>\S+)": _restore,
    rf"The backup is of GitLab (?P<version>{_VERSION}).*global\.gitlabVersion": _pin,
    r"must stop at \d+\.(?P<minor>\d+), but no chart": _publish,
    rf"Set spec\.version to (?P<version>{_VERSION})": _select,
    rf"(?:is below|The upgrade to) (?P<version>{_VERSION}).*Set spec\.version to that": _select,
    rf"Set global\.gitlabVersion or an image tag to (?P<version>{_VERSION})": _pin,
    r"Set global\.gitlabVersion to the last patch of (?P<minor>\d+\.\d+)": _pin_minor,
    r"Remove global\.gitlabVersion": _pin,
    rf"set spec\.version to Static (?P<version>{_VERSION})": _select,
}


def _named_steps(said: str) -> list[Callable[[Site], None]]:
    matches = ((step, re.search(pattern, said, re.S)) for pattern, step in _STEPS.items())
    return [partial(step, found=found) for step, found in matches if found]


def take_step(site: Site, said: str, earlier_tries: int = 0) -> bool:
    """Returns whether the text names a step. If it names several, each gets its turn."""
    if steps := _named_steps(said):
        steps[earlier_tries % len(steps)](site)
    return bool(steps)


def follow_status(site: Site) -> None:
    """Return once it is Ready on the selected chart, or raise Violation at a dead end."""
    taken: Counter[str] = Counter()
    start = time.monotonic()
    while time.monotonic() - start < _LONGEST_SECONDS:
        site.settle()
        seen = len(site.history)
        if waiting := site.gates.waiting(site.model()):
            site.let_through(waiting)
            continue
        resource = site.instance.get()
        if _has_arrived(site, resource):
            site.model()
            return
        said = advice(resource)
        # A Job's name or an attempt's number does not make it new advice.
        key = re.sub(r"-\w+|(?<![.\d])\d+(?![.\d])", "", said)
        if taken[key] >= _SAME_ADVICE and _kubernetes_tries_again(site, said):
            continue
        if take_step(site, said, taken[key]):
            taken[key] += 1
            if taken[key] > _SAME_ADVICE:
                raise Violation(f"A dead end: this step does not help. {said}")
            _await_other(lambda: site.instance.status, resource["status"])
        elif not _await_other(lambda: len(site.history), seen):
            raise Violation(f"A dead end: nothing happens, and no step is named. {said}")
    raise Violation(f"It does not come to an end. {advice(site.instance.get())}")


def _kubernetes_tries_again(site: Site, said: str) -> bool:
    """Where the status promises that, wait for it: a refused pod is made again only after a backoff."""
    return "Kubernetes tries again" in said and _await_other(
        lambda: (bool(site.gates.waiting(site.model())), advice(site.instance.get())), (False, said)
    )


def is_at_rest(site: Site) -> bool:
    """Whether the status says that there is nothing to do, or that the next step is a person's."""
    resource = site.instance.get()
    waits = "nextUpgrade" in resource["status"] and condition(resource, "Ready", "True")
    idle = waits and not _is_busy_with_backups(resource)
    return _has_arrived(site, resource) or bool(idle or _named_steps(advice(resource)))


def _is_busy_with_backups(resource: Object) -> bool:
    """It stays Ready through a backup, and through the checks of a restore."""
    backup = resource["status"].get("backup", {})
    return backup.get("phase") in ("Pending", "Running") or _awaits_checks(resource)


def _awaits_checks(resource: Object) -> bool:
    told = archives.answer(resource)
    return told is None or told.get("phase") == "Checking"


def _has_arrived(site: Site, resource: Object) -> bool:
    ready = condition(resource, "Ready", "True")
    return (
        ready.get("observedGeneration") == resource["metadata"]["generation"]
        and resource["status"]["version"] == site.selected(resource)
        and not _is_busy_with_backups(resource)
        and not {names.SUSPEND, names.STOP} & resource["metadata"].get("annotations", {}).keys()
    )


def advice(resource: Object) -> str:
    """Why it is not Ready or, if it is, why it is behind. A status of an older spec or retry says nothing."""
    found = (
        condition(resource, "Suspended", "True")
        or condition(resource, "Ready", "False")
        or condition(resource, "Ready", "Unknown")
        or condition(resource, "Upgradeable")
    )
    current = found.get("observedGeneration") == resource["metadata"]["generation"]
    token = resource["metadata"].get("annotations", {}).get(names.RETRY)
    if found.get("type") != "Suspended" and token not in (
        None,
        resource.get("status", {}).get("lastHandledRetry"),
    ):
        return ""
    if not current or (found["type"] != "Suspended" and _awaits_checks(resource)):
        return ""
    told = archives.answer(resource) or {}
    # Why the restore that would end an unfinished one was refused.
    refusal = f" {told['message']}" if told.get("unfinished") and told["phase"] == "Refused" else ""
    return f"{found['reason']}: {found['message']}{refusal}"


def _await_other(read: Callable[[], object], before: object) -> bool:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while read() == before:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True
