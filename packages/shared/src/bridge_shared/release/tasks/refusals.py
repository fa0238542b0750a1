"""What the API server said about an object, as an error that says whether to try again."""

from collections.abc import Iterator
from contextlib import contextmanager

from bridge_shared.api.reasons import runtime
from bridge_shared.api.reasons.release import Reason
from bridge_shared.errors import FinalError, ReconcileError, TransientError
from bridge_shared.kube.errors import ApiError, ConflictError
from bridge_shared.kube.objects import Object, dig, name_of
from bridge_shared.release.model.snapshot import Snapshot
from bridge_shared.release.objects.claims import Growth
from bridge_shared.release.objects.manifests import describe
from bridge_shared.release.objects.ownership import is_kept
from bridge_shared.runtime.redaction import redact_credentials

_LONGEST_QUOTE = 900


@contextmanager
def explained(snapshot: Snapshot, reason: Reason, manifest: Object) -> Iterator[None]:
    """Around a write of `manifest`."""
    try:
        yield
    except ConflictError:
        raise
    except ApiError as error:
        said = redact_credentials(snapshot.clean(error.message))[:_LONGEST_QUOTE]
        raise _refusal(snapshot, reason, manifest, error, said) from error


@contextmanager
def explained_growth(snapshot: Snapshot, growth: Growth) -> Iterator[None]:
    """Around the dry run of a claim's new size. The server itself asks the claim's storage class."""
    try:
        yield
    except ApiError as error:
        claim = growth.claim
        if dig(claim, "status", "phase") != "Bound" and error.status in (403, 422):
            cause = "it has no volume yet. Wait until it is bound"
        elif "must support resize" in error.message:
            name = dig(claim, "spec", "storageClassName")
            cause = (
                f"its storage class {name} does not allow that. If the driver can do it, set "
                "allowVolumeExpansion: true on the class"
                if name
                else "it has no storage class. Enlarge the volume by hand"
            )
        elif error.status == 403 and ' is forbidden: User "' not in error.message:
            cause = f"{error.message[:_LONGEST_QUOTE]}. Make room for it"
        else:
            raise
        raise FinalError(
            Reason.CLAIM_CANNOT_GROW,
            f"Claim {name_of(claim)} cannot grow to {growth.size}: {cause}. Nothing was changed. Undo the "
            f"edit or, once the claim can grow, run: {snapshot.retry_command}",
        ) from None


@contextmanager
def api_errors_as_transient() -> Iterator[None]:
    """Around work whose failure must not end the pass, which has drift to repair and a status to write."""
    try:
        yield
    except ConflictError:
        raise
    except ApiError as error:
        raise TransientError(runtime.Reason.API_ERROR, f"{error.message}. Bridge keeps trying.") from error


def _refusal(
    snapshot: Snapshot, reason: Reason, manifest: Object, error: ApiError, said: str
) -> ReconcileError:
    subject = f"The API server refuses {describe(manifest)}: {said}."
    if "immutable" in error.message or "updates to statefulset spec" in error.message:
        return FinalError(reason, f"{subject} {_replacing(snapshot, manifest)}")
    # The server reports a field of the wrong name or type in an apply as an error of its own.
    malformed = error.status == 500 and "typed patch object" in error.message
    if malformed or error.status in (400, 413, 422) or "denied the request" in error.message:
        return FinalError(reason, f"{subject} Correct the values that render it.")
    if error.status == 403:
        return TransientError(reason, f"{subject} Bridge keeps trying.")
    return TransientError(runtime.Reason.API_ERROR, f"{describe(manifest)}: {said}. Bridge keeps trying.")


def _replacing(snapshot: Snapshot, manifest: Object) -> str:
    if is_kept(manifest):
        return "That field cannot change, and the object holds data. Undo the change."
    owner, subject = snapshot.owner, f"{manifest['kind'].lower()} {name_of(manifest)}"
    delete = f"kubectl delete {subject} --cascade=orphan -n {owner.namespace}"
    return (
        "That field cannot change. Undo the change, or replace the object by running "
        f"`{owner.command('suspend')}`, `{delete}`, `{owner.command('retry')}` and "
        f"`{owner.command('resume')}`."
    )
