"""The loss guard: nothing starts while a key that the database or users' SSH clients depend on is missing.

The chart's hook Jobs generate a new `db_key_base` when they find none, which would lock the old data away.
"""

from bridge_core.model import changes
from bridge_core.model.inputs import Inputs
from bridge_core.model.snapshot import GitLabSnapshot
from bridge_core.objects import components
from bridge_shared.api.reasons.core import Reason
from bridge_shared.api.reasons.release import Reason as ReleaseReason
from bridge_shared.errors import FinalError
from bridge_shared.gitlab_record import GitLabRecord
from bridge_shared.kube.objects import SECRET, Object
from bridge_shared.release.model.questions import Read

_STAKES = {
    components.RAILS_SECRET: "the keys that GitLab's database is encrypted with",
    components.HOST_KEYS: "the SSH host keys that users' clients trust",
}


def _is_whole(role: str, secret: Object | None) -> bool:
    keys = [key for key, value in ((secret or {}).get("data") or {}).items() if value]
    is_rails = role == components.RAILS_SECRET
    return "secrets.yml" in keys if is_rails else any(key.endswith("_key") for key in keys)


def _irreplaceable(snapshot: GitLabSnapshot) -> dict[str, str]:
    """The names are those about to be applied, so pointing the values at an empty Secret is caught too."""
    revision = snapshot.record.newest
    names = snapshot.memo(components.irreplaceable_secrets, revision.objects) if revision else {}
    snapshot.need(Read(SECRET, name) for name in names.values())
    return names


def with_secrets_seen(snapshot: GitLabSnapshot) -> GitLabRecord:
    names = _irreplaceable(snapshot).items()
    whole = {role: name for role, name in names if _is_whole(role, snapshot.ask(Read(SECRET, name)))}
    return changes.guard_secrets(snapshot.record, whole)


def check(snapshot: GitLabSnapshot) -> None:
    """Raises if an irreplaceable Secret that did exist no longer does, or a supplied one is late."""
    record, owner, inputs = snapshot.record, snapshot.owner, snapshot.inputs
    for role, name in _irreplaceable(snapshot).items():
        existed = role in record.guarded or (role == components.RAILS_SECRET and record.version)
        if existed and not _is_whole(role, snapshot.ask(Read(SECRET, name))):
            snapshot.ask(Read(SECRET, name, urgent=True))
            raise FinalError(
                Reason.SECRET_LOST,
                f"Secret {name}, with {_STAKES[role]}, is missing or empty. Bridge starts no hook or "
                "rollout until you restore it: run `kubectl bridge secrets import FILE -i KEY -n "
                f"{owner.namespace}` with your export. Only for a fresh database: delete this resource, "
                f"then Secrets {snapshot.record_name} and bridge-secrets-memory.{owner.name}, and create "
                "the resource again.",
            )
    # A GitLabSecrets waits for these itself. A hook Job would make them up.
    by_hooks = record.newest and not components.declared_secrets(record.newest.objects)
    for name in inputs.supplied if by_hooks and isinstance(inputs, Inputs) else ():
        if snapshot.ask(Read(SECRET, name)) is None:
            message = (
                f"Secret {name} is marked as supplied, but does not exist yet. Bridge waits until it does."
            )
            raise FinalError(ReleaseReason.REFERENCE_NOT_FOUND, message)
