"""Tells what a pass found and did: status, Events and the expiry metric."""

from collections.abc import Sequence

from bridge_secrets import expiry
from bridge_secrets.plan import Found, Plan
from bridge_secrets.problems import Problem, listed, summarize
from bridge_secrets.units.base import Action, Step
from bridge_shared.api.gitlabsecrets import GeneratedSecretStatus, GitLabSecrets
from bridge_shared.api.reasons.secrets import ConditionType, Reason
from bridge_shared.errors import TransientError
from bridge_shared.runtime.controller import Pass
from bridge_shared.runtime.metrics import ResourceGauge

EXPIRY = ResourceGauge(
    "bridge_certificate_expiry_timestamp_seconds", "When a declared certificate expires.", ("secret", "key")
)


def report(run: Pass[GitLabSecrets], found: Found, plan: Plan, failed: Sequence[Problem]) -> None:
    statuses = [
        GeneratedSecretStatus(name=it, ready=it not in plan.unready, ready_units=plan.memory.units_of(it))
        for it in found.declaration.types
    ]
    run.report.set(secrets=statuses)
    _report_readiness(run, [*plan.problems, *failed])
    _report_expiry(run, found)


def announce(run: Pass[GitLabSecrets], written: Sequence[Step]) -> None:
    for action in Action:
        made = [f"{step.secret}/{step.subject}" for step in written if step.action is action and step.subject]
        if made:
            run.report.event(action.value, f"{action.value} {listed(made)}.")


def _report_readiness(run: Pass[GitLabSecrets], problems: Sequence[Problem]) -> None:
    if not problems:
        run.report.ready(Reason.SECRETS_READY, "Every declared Secret holds all of its keys.")
        return
    reason, message = summarize(problems, run.name, run.namespace)
    if reason in (Reason.SECRET_WRITE_FAILED, Reason.WAITING_FOR_SUPPLIED_SECRET):
        run.report.waiting(reason, message)
    else:
        run.report.stalled(reason, message)
    if any(problem.reason is Reason.SECRET_WRITE_FAILED for problem in problems):
        run.report.failed(TransientError(Reason.SECRET_WRITE_FAILED, message))


def _report_expiry(run: Pass[GitLabSecrets], found: Found) -> None:
    dated = expiry.expiries(found)
    series: dict[tuple[str, ...], float] = {(each.secret, each.key): each.at.timestamp() for each in dated}
    EXPIRY.replace(GitLabSecrets.KIND, run.key, series)
    if not dated:
        run.report.drop(ConditionType.CERTIFICATES_VALID)
        return
    reason, message = expiry.assess(dated, run.now, run.name, run.namespace)
    valid = reason is Reason.CERTIFICATES_VALID
    run.report.condition(ConditionType.CERTIFICATES_VALID, valid, reason, message, announce=not valid)
    if delay := expiry.next_change(dated, run.now):
        run.again_in(delay)
