"""When the declared certificates expire, and when to warn of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from bridge_secrets import names
from bridge_secrets.plan import Found
from bridge_secrets.problems import annotate_command, listed
from bridge_secrets.storage.stored import ABSENT
from bridge_secrets.units import certificates
from bridge_shared.api.reasons.secrets import Reason

WARNING_PERIOD = timedelta(days=30)


@dataclass(frozen=True)
class Expiry:
    secret: str
    key: str
    at: datetime
    supplied: bool


def expiries(found: Found) -> list[Expiry]:
    """The soonest first. A value that is not a certificate has none."""
    dated = [
        Expiry(name, key, at, any(map(found.is_supplied, unit.secret_names)))
        for unit in found.declaration.units
        for name, key in unit.certificates
        if (at := certificates.expiry(found.secrets.get(name, ABSENT).data.get(key, b"")))
    ]
    return sorted(dated, key=lambda expiry: expiry.at)


def assess(
    dated: Sequence[Expiry], now: datetime, name: str = "NAME", namespace: str = "NAMESPACE"
) -> tuple[Reason, str]:
    due = [expiry for expiry in dated if expiry.at - WARNING_PERIOD <= now]
    if not due:
        return Reason.CERTIFICATES_VALID, f"No certificate expires within {WARNING_PERIOD.days} days."
    first = due[0]
    dates = listed([f"{it.key} in Secret {it.secret} ends at {it.at:%Y-%m-%dT%H:%M:%SZ}" for it in due])
    request = f"{names.REISSUE}={first.secret}@{first.at:%Y%m%dT%H%M%S}"
    remedy = (
        "The certificate is supplied, so renew it at its source."
        if first.supplied
        else f"To reissue it, run `{annotate_command(name, namespace)} {request}`."
    )
    reason = Reason.CERTIFICATE_EXPIRED if first.at <= now else Reason.CERTIFICATE_EXPIRING
    return reason, f"{dates}. {remedy}"


def next_change(dated: Sequence[Expiry], now: datetime) -> timedelta | None:
    """How long `assess` keeps its answer."""
    moments = [moment for expiry in dated for moment in (expiry.at - WARNING_PERIOD, expiry.at)]
    return min((moment - now for moment in moments if moment > now), default=None)
