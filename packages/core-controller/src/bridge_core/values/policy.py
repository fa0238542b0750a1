"""The values that Bridge sets whatever the typed fields say: defaults, and a few that are forced."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bridge_core.values import support
from bridge_shared.charts import values


@dataclass(frozen=True)
class Policy:
    settings: Mapping[str, Any]
    why: str
    majors: tuple[int, ...] = support.MAJORS


DEFAULTS = (
    Policy(
        {"shared-secrets.provider": "controller"},
        "The secrets controller generates the Secrets. A chart without this key runs its hook Jobs, "
        "and `job` selects them on any chart.",
    ),
    Policy(
        {"shared-secrets.rbac.create": False, "shared-secrets.serviceAccount.create": False},
        "Bridge creates no RBAC.",
    ),
    Policy(
        {"shared-secrets.securityContext.runAsUser": "", "shared-secrets.securityContext.fsGroup": ""},
        "OpenShift assigns both.",
    ),
    Policy(
        {"registry.enabled": False, "gitlab.toolbox.enabled": False},
        "The registry and the Toolbox each need storage of their own.",
    ),
    Policy({"global.gatewayApi.enabled": False}, "`networking` turns it on."),
    Policy({"prometheus.install": False}, "Prometheus needs RBAC objects, which Bridge does not create."),
    Policy(
        {"postgresql.install": False, "redis.install": False, "global.minio.enabled": False},
        "Chart 10 has none of these servers, so an instance that used them could not be upgraded.",
        majors=(9,),
    ),
    Policy(
        {"global.ingress.configureCertmanager": False},
        "The chart's own issuer needs an ACME email address.",
        majors=(9,),
    ),
)

FORCED = (
    Policy({"installCertmanager": False}, "cert-manager serves the whole cluster."),
    Policy({"gitlab-runner.install": False}, "Runners have a life cycle and an operator of their own."),
    Policy(
        {
            "nginx-ingress.enabled": False,
            "nginx-ingress-geo.enabled": False,
            "haproxy.install": False,
            "traefik.install": False,
            "global.gatewayApi.installEnvoy": False,
        },
        "Bridge installs no network controller.",
    ),
    Policy(
        {"global.gatewayApi.configureCertmanager": False},
        "Name an existing issuer in the networking mode's `certManager`.",
    ),
)


def values_of(policies: tuple[Policy, ...], major: int) -> values.Values:
    return values.merge(*(values.nest(policy.settings) for policy in policies if major in policy.majors))
