"""What a pass over a GitLabCore reads before it plans. An Orbit that is away never holds it up."""

import re
from dataclasses import replace
from typing import Any

from bridge_core import values, versions
from bridge_core.model import progress, running_version
from bridge_core.model.inputs import Inputs, Link, OrbitLinkState, applied_link, frozen_inputs
from bridge_core.model.snapshot import GitLabSnapshot
from bridge_core.observe import backups
from bridge_core.observe.consumed import follow_consumed
from bridge_core.observe.predecessor import observe_predecessor
from bridge_core.plan.procedure import PROCEDURE
from bridge_shared.api.fields.references import SecretKeySelector
from bridge_shared.api.fields.versions import VersionType
from bridge_shared.api.gitlabcore import GitLabCore, GitLabCoreSpec
from bridge_shared.api.meta import Peer
from bridge_shared.api.orbit import OrbitStatus
from bridge_shared.api.reasons.core import Reason
from bridge_shared.charts.chart import Catalog
from bridge_shared.errors import FinalError, ReconcileError, TransientError
from bridge_shared.gitlab_record import GitLabRecord
from bridge_shared.kube.objects import CONFIG_MAP, DEPLOYMENT, ORBIT, SECRET, STATEFUL_SET, data_of
from bridge_shared.release.cluster.reads import with_kinds
from bridge_shared.release.model.inputs import Reference
from bridge_shared.release.model.snapshot import Snapshot
from bridge_shared.release.objects.manifests import capabilities_digest, digest
from bridge_shared.release.observe import sources
from bridge_shared.release.observe.release import recovered
from bridge_shared.release.plan.planner import has_unsuccessful_job
from bridge_shared.release.record.model import Record
from bridge_shared.release.status import is_available
from bridge_shared.runtime.controller import Pass

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)


async def observe_gitlab(
    run: Pass[GitLabCore], release: Snapshot, catalog: Catalog, account: str
) -> GitLabSnapshot:
    spec = run.resource.spec
    assert spec is not None
    release = await with_kinds(run.kube, release, [CONFIG_MAP, DEPLOYMENT, STATEFUL_SET])
    record = _caught_up(release)
    release = replace(release, record=record, reads_secrets=True)
    selection = await _select(run, spec, catalog)
    orbit = await observe_link(run, spec, record)
    if link := orbit and orbit.link:  # Both sides read the key only as they start, so GitLab must follow it.
        key = Reference("spec.orbitRef", "Secret", link.jwt.name, (link.jwt.key,))
        release = replace(await sources.follow(run, release, [key]), missing=None)
    inputs: Inputs | ReconcileError
    try:
        layers = await sources.values_from(run, spec.chart.values_from)
        inputs = Inputs.of(run.resource, layers, account, link)
    except FinalError as error:
        inputs = error
    in_effect = readable = inputs if isinstance(inputs, Inputs) else None
    if progress.remaining(record) and not (release.retry_asked and readable):
        in_effect = frozen_inputs(release, record) or readable
    if in_effect:
        run.report.hide(in_effect.secrets)
        release = await sources.follow(run, release, in_effect.references())
    own_values, current = in_effect.own_values() if in_effect else {}, record.current
    unfinished = current and not record.change and has_unsuccessful_job(release, current.objects)
    asked = run.resource.metadata.generation, run.retry_token, readable is not None and readable.digest()
    is_due = current and release.is_installed and (selection != record.version or record.upgrade)
    after = None if spec.version.type == VersionType.STATIC else spec.upgrade.after
    observed = GitLabSnapshot(
        **release.release_fields(),
        spec=spec,
        catalog=catalog,
        selected=selection if isinstance(selection, str) else None,
        unresolved=None if isinstance(selection, str) else selection,
        inputs=inputs,
        own_values=own_values,
        pins=values.pins(own_values),
        orbit=orbit,
        spec_state=digest(
            *asked, current and current.inputs, capabilities_digest(release.discovery.capabilities)
        ),
        blocked=bool(release.missing or not readable or unfinished),
        is_down=bool(is_due and current and not is_available(release, current.objects, PROCEDURE)),
        predecessor=await observe_predecessor(run, after) if after else None,
    )
    observed = await follow_consumed(run, await backups.with_foreign_jobs(run, observed))
    return await backups.with_secret_times(run, observed)


def _caught_up(release: Snapshot) -> GitLabRecord:
    """The record, held against the cluster before anything is decided from it."""
    status, live = release.resource.status, release.live.values()
    assert isinstance(release.record, GitLabRecord)
    release = release.after(record=(known := backups.recalled(release.record, status)))
    evidence = backups.lag_of_restore(known, status, live) or running_version.lag_behind(known, status, live)
    record = recovered(release, evidence).record
    assert isinstance(record, GitLabRecord)
    return running_version.caught_up(record, status, live, release.now)


async def _select(run: Pass[GitLabCore], spec: GitLabCoreSpec, catalog: Catalog) -> str | ReconcileError:
    if spec.version.type == VersionType.STATIC:
        try:
            return await sources.static_version(run, spec.version)
        except FinalError as error:
            return error
    # The bundled charts alone could select a version far from the one that the repository would.
    if not catalog.complete:
        message = f"No version can be selected yet. {catalog.problem}"
        return TransientError(Reason.REPOSITORY_UNREACHABLE, message)
    if selected := versions.select(spec.version, catalog.versions):
        return selected
    wanted = f"minor {spec.version.minor}" if spec.version.minor else f"major {spec.version.major}"
    message = (
        f"No chart of {wanted} is bundled or in the chart repository. Publish one, or change spec.version."
    )
    return FinalError(Reason.NO_MATCHING_VERSION, message)


async def observe_link(run: Pass[Any], spec: GitLabCoreSpec, record: Record) -> OrbitLinkState | None:
    """A link outlasts an Orbit that is away or being recreated, since dropping it would restart GitLab."""
    if spec.orbit_ref is None:
        return None
    name = spec.orbit_ref.name
    last = link if (link := applied_link(record)) and link.name == name else None
    body = await run.kube.get(ORBIT, run.namespace, name) if ORBIT in run.kube.discovery.endpoints else None
    status = Peer[OrbitStatus].model_validate(body).status if body else None
    if status is None:
        message = f"Orbit {name} does not exist. Create it, or remove spec.orbitRef."
        found = OrbitLinkState(last, Reason.ORBIT_NOT_FOUND, message)
    elif not status.grpc_endpoint or not status.jwt_secret_ref:
        # An Orbit that publishes its key is applied, so with no endpoint it has turned TLS off.
        message = (
            f"Orbit {name} does not report an endpoint yet. It will once it has been applied with spec.tls "
            "set."
        )
        kept = None if status.jwt_secret_ref else last
        found = OrbitLinkState(kept, Reason.ORBIT_ENDPOINT_PENDING, message)
    else:
        ca = await _certificates(run, status.ca_secret_ref, last)
        link = Link(name=name, endpoint=status.grpc_endpoint, jwt=status.jwt_secret_ref, ca=ca)
        found = OrbitLinkState(link, Reason.ORBIT_CONNECTED, f"GitLab connects to {link.endpoint}.")
    if found.link and not await _has_key(run, found.link.jwt):
        # Every new GitLab pod would hang on the mount.
        jwt = found.link.jwt
        message = f"Secret {jwt.name} lacks the JWT key {jwt.key}. Create it."
        return OrbitLinkState(None, Reason.ORBIT_KEY_MISSING, message)
    return found


async def _has_key(run: Pass[Any], selector: SecretKeySelector) -> bool:
    secret = await run.read(SECRET, selector.name)
    return secret is not None and selector.key in data_of(secret)


async def _certificates(run: Pass[Any], selector: SecretKeySelector | None, last: Link | None) -> str | None:
    if selector is None:
        return None
    secret = await run.read(SECRET, selector.name)
    if secret is None:  # It is being reissued, perhaps.
        return last.ca if last else None
    return only_certificates(data_of(secret).get(selector.key, b""))


def only_certificates(pem: bytes) -> str | None:
    """A private key that shares the file must not reach a ConfigMap."""
    from cryptography import x509  # It takes 9 MiB, and only an Orbit needs it.
    from cryptography.hazmat.primitives.serialization import Encoding

    found = []
    for block in _CERTIFICATE.findall(pem):
        try:
            found.append(x509.load_pem_x509_certificate(block).public_bytes(Encoding.PEM).decode())
        except ValueError:
            continue
    return "".join(found) or None
