"""The errors a reconcile reports. Each says what is wrong, with which object, and what to do."""

from enum import StrEnum


def plugin_command(verb: str, kind: str, name: str, namespace: str) -> str:
    """For a message to quote, exactly as it is typed."""
    resource = name if kind == "GitLabCore" else f"{kind.lower()}/{name}"
    return f"kubectl bridge {verb} {resource} -n {namespace}"


class ReconcileError(Exception):
    """A fault with a condition reason. The message reaches status and Events, so it holds no secret."""

    def __init__(self, reason: StrEnum, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message


class TransientError(ReconcileError):
    """May pass by itself, so it is retried for ever, with backoff."""


class FinalError(ReconcileError):
    """Will not pass until an input or the retry token changes."""
