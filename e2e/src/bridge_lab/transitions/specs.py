"""The transitions of each kind. Between them they move every typed field, which a test checks."""

from collections.abc import Mapping
from typing import Any

from bridge_lab.cluster import manifests
from bridge_lab.cluster.client import Api, Object
from bridge_lab.programs.processes import LOOPBACK
from bridge_lab.resources import addons
from bridge_lab.standin import gitlab
from bridge_lab.transitions.values import common_values
from bridge_lab.transitions.walk import Transition
from bridge_shared.api import names
from bridge_shared.charts.values import merge, nest

OLDER_ADDON_VERSION = "1.0.0"  # Of either chart.

_BY_REFERENCE = {"type": "Static", "versionRef": {"kind": "ConfigMap", "name": "versions", "key": "chart"}}


def _key(name: str, variant: int = 1) -> Object:
    return {"name": f"{name}-{variant}", "key": f"key-{variant}"}


def _with(spec: Object, changes: Mapping[str, Any]) -> Object:
    """The keys of `changes` are dotted paths. A version replaces the earlier one whole."""
    return merge(spec, nest(changes)) | {"version": changes.get("version", spec["version"])}


def _shared_fields(variant: int) -> dict[str, Any]:
    """Those that every chart-backed kind has."""
    target = {"group": "apps", "kind": "Deployment", "name": f"other-{variant}"}
    patched = {"group": "apps", "version": "v1", "kind": "Deployment", "name": ".+", "namespace": ".+"}
    patched |= {"labelSelector": "!absent", "annotationSelector": "!absent"}
    return {
        "chart.patches": [
            {"target": patched, "patch": f"- {{op: add, path: /spec/minReadySeconds, value: {variant - 1}}}"}
        ],
        "chart.valuesFrom": [
            {"kind": ("Secret", "ConfigMap")[variant - 1], "name": "values", "valuesKey": "more.yaml"},
            {"kind": "ConfigMap", "name": "absent", "optional": True},
        ],
        "release": {
            "driftDetection": {"mode": "Warn", "ignore": [{"target": target, "paths": ["/spec/replicas"]}]},
            "test": {"enabled": variant == 1},
            "remediation": {"retries": variant, "strategy": "Rollback"},
            "timeout": f"{variant}h",
        },
    }


def _sources(api: Api, version: str, values: str) -> None:
    api.apply(manifests.config_source("ConfigMap", "versions", version, "chart"))
    for kind in ("Secret", "ConfigMap"):
        api.apply(manifests.config_source(kind, "values", values, "more.yaml"))


def _peer(api: Api, kind: str, name: str, status: Object) -> None:
    """A resource that no controller serves, with the status that one would give it."""
    api.apply({"apiVersion": names.API_VERSION, "kind": kind, "metadata": {"name": name}})
    available = {"type": "Available", "status": "True", "reason": "StandIn", "message": ""}
    conditions = [available | {"lastTransitionTime": "2026-01-01T00:00:00Z"}]
    api.patch(kind, name, {"status": status | {"conditions": conditions}}, subresource="status")


def prepare_gitlab(api: Api, version: str) -> None:
    """Create what the specs of `gitlab_core` refer to, beyond the keys of Secrets."""
    gitlab.apply_prerequisites(api)
    api.apply(manifests.expandable_storage_class())
    _sources(api, version, "global: {time_zone: Europe/Oslo}")
    for variant in (1, 2):
        authority = {"ca.crt": addons.certificate("orbit.invalid")["ca.crt"]}
        api.apply(manifests.secret(f"ca-{variant}", authority))
        api.apply(manifests.config_map(f"ca-{variant}", {"partner.crt": authority["ca.crt"]}))
        api.apply(manifests.secret(f"jwt-{variant}", {f"key-{variant}": addons.jwt_key()}))
        status = {
            "grpcEndpoint": f"tls://graph-{variant}.invalid:50054",
            "jwtSecretRef": _key("jwt", variant),
            "caSecretRef": {"name": f"ca-{variant}", "key": "ca.crt"},
        }
        _peer(api, "Orbit", f"graph-{variant}", status)


def _gitlab_fields(variant: int) -> dict[str, Any]:
    def login(name: str) -> Object:
        return {"host": f"{name}-{variant}.invalid", "passwordSecretRef": _key(name, variant)}

    def database(name: str) -> Object:
        return login(name) | {
            "port": 6000 + variant,
            "database": f"db{variant}",
            "username": f"user{variant}",
        }

    issuer = {"certManager": {"issuerRef": {"name": f"acme-{variant}", "kind": "ClusterIssuer"}}}
    networking = (
        {"envoyGatewayController": {"controllerName": "example.test/envoy"} | issuer},
        {"gatewayClass": {"name": "shared", "configureEnvoy": True} | issuer},
    )
    storage = ({"backend": "gcs", "gcpProject": "vault"}, {"backend": "azure"})[variant - 1]
    return _shared_fields(variant) | {
        "domain": f"corp-{variant}.test",
        "edition": ("ce", "ee")[variant - 1],
        "license.secretRef": _key("license", variant),
        "postgresql": login("postgresql"),
        "redis": login("redis"),
        "objectStorage.connectionSecretRef": _key("storage", variant),
        "clickhouse": {
            "url": f"https://clickhouse-{variant}.invalid:8443",
            "database": f"events{variant}",
            "username": f"analyst{variant}",
            "passwordSecretRef": _key("clickhouse", variant),
        },
        "components.pages.enabled": True,
        "components.registry": {"enabled": True, "database": database("registry")},
        "components.registry.storage.secretRef": _key("images", variant),
        "components.toolbox": {"enabled": True, "backups": {"schedule": f"{variant} 3 29 2 *"}},
        "components.toolbox.backups.storage": storage | {"secretRef": _key("backups", variant)},
        "components.openbao": {"enabled": True, "postgresql": database("openbao")},
        "components.openbao.serviceAccount.name": ("default", "gitlab-manager")[variant - 1],
        "networking": networking[variant - 1],
        "certificates.customCAs": [
            {"secret": f"ca-{variant}", "keys": ["ca.crt"]},
            {"configMap": f"ca-{variant}"},
        ],
        "orbitRef.name": f"graph-{variant}",
        "unmanagedParts": [("gitlab-runner", "nginx-ingress")[variant - 1]],
        "upgrade": {"skipBatchedMigrationCheck": True, "finalMinors": [f"8.{variant}"]},
        "upgrade.skipServerVersionCheck": True,
        "upgrade.timeZone": ("Europe/Berlin", "Asia/Tokyo")[variant - 1],
        "upgrade.windows": [
            {"days": [("Sat", "Sun")[variant - 1]], "start": f"0{variant}:00", "duration": f"{variant}h"}
        ],
        "upgrade.freezes": [
            {"from": f"2020-0{variant}-01", "until": f"9999-0{variant}-01", "reason": f"Audit {variant}"}
        ],
        "upgrade.after": {
            "name": f"staging-{variant}",
            "namespace": f"test-{variant}",
            "soak": f"{variant}d",
        },
        "upgrade.backup": {"maxAge": f"{variant}d"},
        "upgrade.minimumAge": {"minor": f"{variant}d", "patch": f"{variant}h"},
    }


def gitlab_core(version: str) -> list[Transition]:
    """For a repository that holds this chart version alone, so that every way to select one selects it."""
    major, minor, _ = version.split(".")
    least = gitlab.minimal_spec({"type": "Static", "version": version})

    def spec(fields: Mapping[str, Any], values: int, **more: Any) -> Object:
        return _with(least, {"chart.values": common_values(values), **fields, **more})

    plain = spec({}, 0)
    first = spec(_gitlab_fields(1), 1, version=_BY_REFERENCE)
    second = spec(_gitlab_fields(2), 2, version={"type": "Latest", "major": int(major)})
    email = {"enabled": True, "address": "in+%{key}@example.test", "password": {"secret": "redis"}}
    on = {"chart.values.global.appConfig.incomingEmail": email, "networking.gatewayClass.name": "shared"}
    components = ("webservice", "sidekiq", "gitaly", "gitlabShell", "kas", "gitlabExporter", "mailroom")
    off = {
        **{f"components.{name}.enabled": False for name in components},
        "chart.values.global.appConfig.incomingEmail": email,
        "chart.values.global.gitaly.external": [{"name": "default", "hostname": "gitaly.invalid"}],
        # With nothing to serve, the real chart makes no self-signed certificate, and still mounts its CA.
        "chart.values.global.ingress.tls.secretName": "wildcard",
        "networking.gateway": {"name": "edge", "namespace": "infra", "configureEnvoy": True},
        "version": {"type": "Patch", "minor": f"{major}.{minor}"},
    }
    pairs = {
        "everything-set": (plain, first),
        "everything-changed": (first, second),
        "everything-removed": (second, plain),
        "values-removed": (first, spec(_gitlab_fields(1), 0)),
        "components-off": (spec(on, 0), spec(off, 0)),
    }
    return [Transition(name, "GitLabCore", *pair) for name, pair in pairs.items()]


def prepare_siphon(api: Api) -> None:
    _prepare_addon(api, "global: {region: north}")
    api.apply(manifests.secret("pull", {".dockerconfigjson": '{"auths": {}}'}))
    api.apply(manifests.secret("nats-tls", dict.fromkeys(("ca.pem", "cert.pem", "key.pem"), "stand-in")))


def prepare_orbit(api: Api, port: int) -> None:
    _prepare_addon(api, "webserver: {replicas: 2}")
    api.apply(manifests.secret("other-tls", addons.certificate("orbit.invalid")))
    for name, instance in ((addons.SIPHON, "gitlab"), ("other", "other")):
        status = {
            "instance": instance,
            "streamName": f"stream_{name}",
            "queue": {"url": f"nats://{LOOPBACK}:{port}"},
            "sink": {"host": LOOPBACK, "database": name},
        }
        _peer(api, "Siphon", name, status)


def _prepare_addon(api: Api, values: str) -> None:
    for manifest in addons.prerequisites(str(api.namespace)):
        api.apply(manifest)
    _sources(api, OLDER_ADDON_VERSION, values)
    for name, version in (("gitlab", "19.4.0"), ("other", "19.5.0")):
        status = {
            "gitlabVersion": version,
            "internalURL": f"http://{name}.invalid",
            "clickHouseEnabled": True,
        }
        _peer(api, "GitLabCore", name, status)


def siphon(port: int) -> list[Transition]:
    """The checks connect to `port` on loopback, and to nothing else."""
    least = addons.siphon()["spec"]
    server = {"host": LOOPBACK, "port": port}
    tls = {
        "secretName": "nats-tls",
        "caCertKey": "ca.pem",
        "clientCertKey": "cert.pem",
        "clientKeyKey": "key.pem",
    }
    everything = _shared_fields(1) | {
        "gitlabRef.name": "other",
        "source": server | {"user": "replicator", "sslMode": "disable", "advisoryLockID": 7},
        "source.passwordSecretRef": _key("source"),
        "queue": {"url": f"nats://{LOOPBACK}:{port}", "tls": tls},
        "queue.auth": {"usernameSecretRef": _key("nats-user"), "passwordSecretRef": _key("nats")},
        "sink": server | {"database": "lake", "username": "writer", "ssl": True},
        "sink.passwordSecretRef": _key("sink"),
        "tables": {"source": "ImageVolume", "image": "stand-in.invalid/tables:latest"},
        "tables.pullSecretRef.name": "pull",
        "version": _BY_REFERENCE,
        "chart.values.image.tag": "latest",
        "checks": {"enabled": True, "sinkHTTPPort": port},
    }
    mounted = {"tables": {"source": "ImageVolume", "image": "stand-in.invalid/tables:v{gitlabVersion}"}}
    return [
        Transition("everything-set", "Siphon", least, _with(least, everything)),
        Transition("everything-removed", "Siphon", _with(least, everything), _with(least, mounted)),
    ]


def orbit(port: int) -> list[Transition]:
    """The checks connect to `port` on loopback, and to nothing else."""
    least = addons.orbit()["spec"]
    everything = _shared_fields(1) | {
        "gitlabRef.name": "other",
        "siphonRef.name": "other",
        "datalake": {"port": port, "user": "reader", "passwordSecretRef": _key("datalake"), "ssl": True},
        "graph": {"host": LOOPBACK, "port": port, "database": "things", "user": "writer", "ssl": True},
        "graph.passwordSecretRef": _key("writer"),
        "graph.readUser": "reader",
        "graph.readPasswordSecretRef": _key("reader"),
        "jwtSecretRef": _key("jwt"),
        "tls.secretName": "other-tls",
        "version": _BY_REFERENCE,
        "chart.values": {"image": {"tag": "latest"}, "indexer": {"pools": {"docs": {"replicas": 0}}}},
        "checks.enabled": True,
    }
    without_tls = {key: value for key, value in least.items() if key != "tls"}
    return [
        Transition("everything-set", "Orbit", least, _with(least, everything)),
        Transition("everything-removed", "Orbit", _with(least, everything), without_tls),
    ]


def gitlab_secrets() -> list[Transition]:
    def rails(env: str, *fields: Object) -> Object:
        generator = {"type": "railsSecrets", "key": "secrets.yml", "env": env, "fields": list(fields)}
        return {"name": "rails", "generators": [generator]}

    def tokens(*generators: Object) -> Object:
        return {"name": "tokens", "generators": list(generators)}

    base = {"path": "db_key_base", "shape": "scalar", "charset": "hex", "length": 128}
    token = {"type": "random", "key": "token", "charset": "hex", "length": 32}
    pair = {"type": "x509", "commonName": "a", "bits": 2048, "days": 365, "certKey": "crt", "keyKey": "key"}
    authority = {"commonName": "CA", "organization": "o", "organizationalUnit": "u", "algorithm": "ecdsa"}
    certificates = {
        "authority": authority | {"keySize": 256},
        "domain": "example.test",
        "caDays": 730,
        "certDays": 365,
        "tlsSecret": "tls",
        "caSecret": "ca",
        "caKey": "ca",
        "chainSecret": "chain",
        "chainKey": "chain",
    }
    least = {"secrets": [rails("production", base), tokens(token)]}
    more = [
        rails(
            "production",
            base,
            {"path": "signing_key", "shape": "pem", "bits": 2048},
            {"path": "primary_key", "shape": "list", "charset": "alphanumeric", "length": 32},
        ),
        tokens(
            token | {"length": 64, "encoding": "base64", "wrap": "jsonArray", "persistent": True},
            token | {"key": "password", "charset": "alphanumeric"},
            {"type": "bytes", "key": "unseal", "length": 32, "encoding": "raw", "persistent": True},
            {"type": "static", "key": "user", "value": "gitlab"},
        ),
        {"name": "keys", "type": "example.test/keys", "generators": [pair, {"type": "sshHostKeys"}]},
    ]
    everything = {"secrets": more, "certificates": [certificates]}
    other = {
        "secrets": [rails("staging", base), {"name": "renamed", "generators": [token]}],
        "certificates": [certificates | {"authority": authority | {"keySize": 384}, "certDays": 90}],
    }
    return [
        Transition("everything-set", "GitLabSecrets", least, everything),
        Transition("everything-changed", "GitLabSecrets", everything, other),
    ]
