"""What keeps a Secret from being ready, and how that is told."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bridge_secrets import names
from bridge_shared.api.names import SUPPLIED_SECRETS
from bridge_shared.api.reasons.secrets import Reason

_MOST_LISTED = 12

# Reason: (what is wrong with one Secret, the remedy for all of them)
_TEXTS = {
    Reason.VALUE_LOST: (
        "Secret {secret} has lost {details}.",
        "Stored data depends on what was lost, so Bridge does not generate it again. To put it back from a "
        "backup, run `kubectl bridge secrets import FILE -i KEY -n {namespace}`. To give that data up "
        f"instead, run `{{annotate}} {names.REGENERATE}={{secret}}/{{detail}}@$(date +%s)`.",
    ),
    Reason.SECRET_INCOMPLETE: (
        "In Secret {secret}, {details}.",
        "Put the missing part back from a backup, or remove what is left so that Bridge can generate all "
        f"of it again. To replace a certificate set, run `{{annotate}} {names.REISSUE}=SECRET@$(date +%s)` "
        "with the name of its Secret.",
    ),
    Reason.VALUE_UNUSABLE: (
        "Secret {secret} is left as it is: {details}.",
        "Correct that by hand, or put the Secret back from a backup.",
    ),
    Reason.SECRET_IMMUTABLE: (
        "Secret {secret} is immutable and lacks {details}.",
        "Run `kubectl bridge suspend {resource}`, so that nothing is generated while the Secret is absent. "
        "Create the Secret again with its present values and without `immutable`. "
        "Then run `kubectl bridge resume {resource}`.",
    ),
    Reason.DECLARATION_CONFLICT: (
        "In Secret {secret}, another generator already declares one key of the pair {details}.",
        "Give each generator its own keys in spec.secrets.",
    ),
    Reason.SUPPLIED_SECRET_UNKNOWN: (
        f"{SUPPLIED_SECRETS} names {{secret}}, which is not declared and does not exist.",
        "In case that is a typo, nothing is generated until it is corrected or the Secret arrives.",
    ),
    Reason.SECRET_WRITE_FAILED: (
        "Secret {secret} could not be written: {details}.",
        "Bridge keeps trying. Check its RBAC, and the namespace's quotas and admission policies.",
    ),
    Reason.WAITING_FOR_SUPPLIED_SECRET: (
        "Supplied Secret {secret} lacks {details}.",
        f"A Secret that {SUPPLIED_SECRETS} names, or that another object controls, is never written: "
        "add what it lacks at its source.",
    ),
}


@dataclass(frozen=True)
class Problem:
    reason: Reason
    secret: str
    detail: str = ""


def annotate_command(name: str, namespace: str) -> str:
    return f"kubectl annotate gitlabsecrets {name} -n {namespace} --overwrite"


def summarize(
    problems: Iterable[Problem], name: str = "NAME", namespace: str = "NAMESPACE"
) -> tuple[Reason, str]:
    """The gravest reason, and a message that tells every problem with its remedy."""
    grouped: dict[Reason, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for problem in problems:
        grouped[problem.reason][problem.secret][problem.detail] = None
    reasons = [reason for reason in Reason if reason in grouped]
    commands = {
        "annotate": annotate_command(name, namespace),
        "resource": f"gitlabsecrets/{name} -n {namespace}",
    }
    sentences = []
    for reason in reasons:
        fault, remedy = _TEXTS[reason]
        by_secret = {secret: list(details) for secret, details in grouped[reason].items()}
        faults = [fault.format(secret=it, details=listed(found)) for it, found in by_secret.items()]
        secret, details = next(iter(by_secret.items()))
        cure = remedy.format(secret=secret, detail=details[0], namespace=namespace, **commands)
        sentences += [listed(faults, " ", " And {} more Secrets."), cure]
    return reasons[0], " ".join(sentences)


def listed(items: Sequence[str], separator: str = ", ", rest: str = " and {} more") -> str:
    more = len(items) - _MOST_LISTED
    return separator.join(items[:_MOST_LISTED]) + (rest.format(more) if more > 0 else "")
