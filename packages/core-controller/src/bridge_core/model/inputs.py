"""What a GitLab release is rendered from, apart from the chart: the spec, its sources and an Orbit's link."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic import Field

from bridge_core import values
from bridge_core.backups import parts as backup_parts
from bridge_core.model.progress import is_committed
from bridge_core.objects import components, images, patched, schema_checks
from bridge_core.values import OrbitLink, bundled
from bridge_shared.api import names
from bridge_shared.api.base import Model
from bridge_shared.api.fields.references import SecretKeySelector
from bridge_shared.api.gitlabcore import GitLabCore, GitLabCoreSpec, ManagedCA
from bridge_shared.api.reasons.core import Reason
from bridge_shared.api.release import Patch
from bridge_shared.charts.chart import Chart
from bridge_shared.charts.values import Values, merge, nest
from bridge_shared.gitlab_record import GitLabRecord
from bridge_shared.kube.discovery import Discovery
from bridge_shared.kube.objects import GITLAB_SECRETS, ORBIT, Object, annotations_of, dig, labels_of
from bridge_shared.release.model.inputs import Layers, Reference, Wanted
from bridge_shared.release.model.snapshot import Snapshot
from bridge_shared.release.objects import pods
from bridge_shared.release.objects.manifests import digest, is_workload
from bridge_shared.release.record.model import Record, Revision

# These are read live, and change no render.
_STEERING = ("version", "upgrade", "release")
_MANAGED_BY = "app.kubernetes.io/managed-by"
# The keys whose values end up in a database. Drafts of the chart did not mark them.
_PERSISTENT_KEYS = ("runner-registration-token", "appid", "appsecret")
_PERSISTENT_SECRETS = ("-praefect-dbsecret", "-openbao-unseal")
_CA_DIGEST = "operator.gitlab.com/managed-cas"
_UNSCHEDULED = (
    "With no schedule the backup CronJob is not rendered, but its patches still reach backups and restores."
)


class Link(Model):
    name: str
    endpoint: str
    jwt: SecretKeySelector
    ca: str | None = None  # PEM certificates, and nothing else.

    def values(self, instance: str) -> OrbitLink:
        copy = (_config_map(instance), self._key) if self.ca else (None, None)
        return OrbitLink(self.endpoint, self.jwt.name, self.jwt.key, *copy)

    def trusted_in(self, objects: Sequence[Object], instance: str, namespace: str) -> list[Object]:
        """Add the copy of the CA. Pods build their trust store as they start, so they must follow it."""
        if self.ca is None:
            return list(objects)
        metadata = {"name": _config_map(instance), "namespace": namespace}
        copy = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {self._key: self.ca}}
        stamp = {_CA_DIGEST: digest(self.ca)}
        return [copy] + [
            pods.with_pod_metadata(obj, "annotations", stamp)
            if is_workload(obj) and ("ConfigMap", _config_map(instance)) in pods.used_by(obj)
            else obj
            for obj in objects
        ]

    def managed_cas(self, instance: str) -> list[ManagedCA]:
        if self.ca is None:
            return []
        from cryptography import x509  # It takes 9 MiB, and only an Orbit needs it.

        first = x509.load_pem_x509_certificate(self.ca.encode())
        return [
            ManagedCA(
                source_kind=ORBIT.kind,
                source_name=self.name,
                config_map=_config_map(instance),
                key=self._key,
                subject=first.subject.rfc4514_string(),
                not_after=first.not_valid_after_utc,
            )
        ]

    @property
    def _key(self) -> str:
        return f"orbit-{self.name}.crt"


def _config_map(instance: str) -> str:
    return f"{instance}-operator-cas"


class OrbitLinkState(NamedTuple):
    link: Link | None
    reason: Reason
    message: str


def applied_link(record: Record) -> Link | None:
    revision = record.newest
    return Link.model_validate(found) if revision and (found := revision.facts.get("orbit")) else None


class Inputs(Model):
    """An upgrade stores a copy."""

    name: str
    namespace: str
    spec: dict[str, Any]
    values_from: list[Values] = Field(default_factory=list)
    secrets: list[str] = Field(default_factory=list)
    supplied: list[str] = Field(default_factory=list)
    service_account: str
    link: Link | None = None

    @classmethod
    def of(cls, resource: GitLabCore, layers: Layers, service_account: str, link: Link | None) -> "Inputs":
        spec = resource.spec.to_json() if resource.spec else {}
        return cls(
            name=resource.metadata.name,
            namespace=resource.metadata.namespace,
            spec={key: value for key, value in spec.items() if key not in _STEERING},
            values_from=layers.values,
            secrets=sorted(set(layers.secrets)),
            supplied=sorted(set(names.supplied_secrets(resource.metadata.annotations))),
            service_account=service_account,
            link=link,
        )

    def digest(self) -> str:
        return digest(self.to_json())

    def own_values(self) -> Values:
        """The free-form values, as the user gave them."""
        return merge(*self.values_from, dig(self.spec, "chart", "values", default={}))

    def references(self) -> list[Reference]:
        return values.references(self._typed(), self.values_from)

    def wanted(self, version: str, discovery: Discovery) -> Wanted:
        # With no GitLabSecrets in the cluster, the chart's hook Jobs make the Secrets.
        served = GITLAB_SECRETS in discovery.endpoints
        fallback = [] if served else [nest({"shared-secrets.provider": "job"})]

        def chart_values(chart: Chart) -> Values:
            return values.chart_values(
                self._typed(),
                name=self.name,
                namespace=self.namespace,
                chart=chart,
                values_from=[*fallback, *self.values_from],
                service_account=self.service_account,
                orbit=self.link.values(self.name) if self.link else None,
            )

        stored = self.to_json()
        inputs = digest(version, digest(stored))
        parts = self.spec.get("unmanagedParts", ())
        patches = list(map(Patch.model_validate, dig(self.spec, "chart", "patches", default=[])))
        wanted = Wanted(version, inputs, chart_values, self._amend, self.secrets, stored, unmanaged=parts)
        return replace(wanted, patches=patches, patch_objection=patched.objection)

    def _typed(self) -> GitLabCoreSpec:
        return GitLabCoreSpec.model_validate(self.spec | {"version": {"type": "Static"}})

    def _amend(self, revision: Revision, chart: Chart, chart_values: Values) -> Revision:
        revision = bundled.with_own_scripts(revision, self.name)
        declared = components.declared_secrets(revision.objects)
        objects = [finished(it, self.supplied) if it in declared else it for it in revision.objects]
        objects = list(map(_claimed, objects))
        if ignored := schema_checks.given(objects):
            objects = list(map(schema_checks.cleared, objects))
        link = self.link if values.ORBIT.is_met_by(chart) else None
        facts = {
            "internalURL": values.internal_url(chart_values, self.name, self.namespace),
            "clickHouseEnabled": values.clickhouse_enabled(chart_values),
            "unsupportedFields": values.unsupported_fields(self._typed(), chart),
            "ignoredVariables": ignored,
            "geoRole": values.geo_role(chart_values),
            "orbit": link.to_json() if link else None,
        }
        if (
            revision.unmatched_patches
            and backup_parts.toolbox(objects)
            and not backup_parts.schedule(objects)
        ):
            facts["patchesNote"] = _UNSCHEDULED
        return revision.but(
            objects=link.trusted_in(objects, self.name, self.namespace) if link else objects,
            gitlab_version=images.served_version(
                objects, components.gitlab_version(objects, chart.app_version)
            ),
            facts=facts,
        )


def frozen_inputs(snapshot: Snapshot, record: GitLabRecord) -> Inputs | None:
    """What the upgrade in flight began with, unless that was the spec of an earlier resource.

    Inputs that a hop took up half way count only once it has accepted them, so an edit cures a refusal.
    """
    if record.upgrade is None or not snapshot.is_ours(record.upgrade.uid):
        return None
    inputs, target = Inputs.model_validate(record.upgrade.inputs), record.change and record.change.target
    accepted = target and target.inputs == inputs.wanted(target.version, snapshot.discovery).inputs
    return inputs if accepted or not is_committed(record) else None


def _claimed(obj: Object) -> Object:
    """An adopted instance keeps the older operator's label in its values, or every pod would restart."""
    if labels_of(obj).get(_MANAGED_BY) != "gitlab-operator":
        return obj
    return obj | {"metadata": obj["metadata"] | {"labels": labels_of(obj) | {_MANAGED_BY: "bridge"}}}


def finished(declared: Object, supplied: Sequence[str]) -> Object:
    declared = deepcopy(declared)
    spec = declared.setdefault("spec", {})
    if spec.pop("policy", None) is not None:
        _update_draft(spec)
    if supplied:
        marked = {names.SUPPLIED_SECRETS: ",".join(supplied)}
        declared["metadata"]["annotations"] = annotations_of(declared) | marked
    return declared


def _update_draft(spec: Object) -> None:
    for secret in pods.maps_in(spec, "secrets"):
        for generator in pods.maps_in(secret, "generators"):
            if generator.get("encoding") == "base64-nowrap":
                generator["encoding"] = "base64"
            whole = str(secret.get("name")).endswith(_PERSISTENT_SECRETS)
            if whole or generator.get("key") in _PERSISTENT_KEYS:
                generator["persistent"] = True
    for certificates in pods.maps_in(spec, "certificates"):
        certificates.get("authority", {}).pop("expiry", None)
        certificates |= {"caDays": 1825, "certDays": 365} | certificates
