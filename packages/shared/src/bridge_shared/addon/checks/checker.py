"""Runs a resource's checks at their pace, and reports `PrerequisitesMet`. Nothing here holds a release."""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from datetime import timedelta
from typing import Any, Generic, Protocol, TypeVar

from bridge_shared.addon.checks.findings import Problem, Secrets
from bridge_shared.addon.paced import Paced
from bridge_shared.api.fields.references import SecretKeySelector
from bridge_shared.api.reasons.checks import ConditionType, Reason
from bridge_shared.api.siphon import QueueSpec
from bridge_shared.errors import TransientError
from bridge_shared.kube.objects import SECRET, data_of
from bridge_shared.release.model.inputs import Reference
from bridge_shared.release.model.snapshot import Snapshot
from bridge_shared.release.objects.manifests import digest
from bridge_shared.runtime.controller import Key, Pass


class Checked(Protocol):
    @property
    def problems(self) -> Sequence[Problem]: ...


C = TypeVar("C", bound=Checked)


def key_reference(field: str, selector: SecretKeySelector) -> Reference:
    return Reference(field, "Secret", selector.name, (selector.key,))


def queue_references(field: str, queue: QueueSpec) -> list[Reference]:
    found = []
    if auth := queue.auth:
        selectors = auth.username_secret_ref, auth.password_secret_ref
        found += [key_reference(f"{field}.auth", it) for it in selectors]
    if tls := queue.tls:
        keys = (tls.ca_cert_key, tls.client_cert_key, tls.client_key_key)
        found.append(Reference(f"{field}.tls", "Secret", tls.secret_name, keys))
    return found


class Checker(Generic[C]):
    def __init__(self, interval: timedelta) -> None:
        self._paced = Paced[C](lambda _: interval)

    def forget(self, key: Key) -> None:
        self._paced.forget(key)

    def switch_off(self, run: Pass[Any]) -> None:
        self.forget(run.key)
        run.report.drop(ConditionType.PREREQUISITES_MET)

    async def check(
        self,
        run: Pass[Any],
        snapshot: Snapshot,
        references: Sequence[Reference],
        subject: Hashable,
        check: Callable[[Secrets, C | None], Awaitable[C]],
    ) -> C | None:
        """The newest result, if there is one. A change of `subject` or of a Secret checks again at once.

        `check` is also given the result before.
        """
        if missing := snapshot.missing:
            self.forget(run.key)
            _report(run, [Problem(Reason.CREDENTIALS_NOT_FOUND, missing.message)])
            return None

        async def ask(before: C | None) -> C:
            names = sorted({reference.name for reference in references})
            found = {name: await run.kube.get(SECRET, run.namespace, name) for name in names}
            content = {name: data_of(it) for name, it in found.items() if it}
            if any(key not in content.get(it.name, ()) for it in references for key in it.keys):
                raise TransientError(
                    Reason.CREDENTIALS_NOT_FOUND, "A Secret was deleted while the check was reading it."
                )
            return await check(Secrets(content), before)

        contents = digest({entry: it.digest for entry, it in snapshot.record.references.items()})
        checked = await self._paced.answer(run, (subject, contents), ask)
        if checked:
            _report(run, checked.problems)
        return checked


def _report(run: Pass[Any], problems: Sequence[Problem]) -> None:
    report = run.report
    if problems:
        message = "\n".join(f"{problem.reason}: {problem.text}" for problem in problems)
        report.condition(ConditionType.PREREQUISITES_MET, False, problems[0].reason, message, announce=True)
    else:
        message = "Every check passed."
        report.condition(ConditionType.PREREQUISITES_MET, True, Reason.PREREQUISITES_MET, message)
