"""What an Orbit needs of its GitLabCore and its Siphon before anything is rendered."""

import re
from typing import Any

from bridge_shared.addon import peers
from bridge_shared.api.meta import Peer
from bridge_shared.api.orbit import OrbitSpec
from bridge_shared.api.reasons.orbit import Reason
from bridge_shared.api.siphon import QueueSpec, SinkStatus, SiphonStatus
from bridge_shared.charts.values import Values, lookup
from bridge_shared.errors import FinalError, ReconcileError, TransientError
from bridge_shared.kube.objects import SECRET, SIPHON, data_of
from bridge_shared.runtime.controller import Pass

OLDEST_GITLAB = (19, 4)


class Pipeline(peers.Facts):
    instance: str
    stream: str
    queue: QueueSpec
    sink: SinkStatus


def minor_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


async def admit(gate: peers.PeerGate, spec: OrbitSpec) -> tuple[peers.GitLab, Pipeline]:
    run, instance, siphon = gate.run, spec.gitlab_ref.name, spec.siphon_ref.name
    gitlab = gate.admit("gitlab", peers.GitLab, instance, await peers.gitlab(run, instance))
    if minor_of(gitlab.version) < OLDEST_GITLAB:
        oldest = ".".join(map(str, OLDEST_GITLAB))
        message = f"GitLabCore {instance} runs GitLab {gitlab.version}, and Orbit needs {oldest}. Upgrade it."
        raise gate.shut(FinalError(Reason.GITLAB_TOO_OLD, message))
    pipeline = gate.admit("siphon", Pipeline, siphon, await _pipeline(run, siphon))
    if pipeline.instance != instance:
        message = (
            f"Siphon {siphon} streams GitLabCore {pipeline.instance}, and this Orbit serves {instance}. "
            "Correct spec.siphonRef or spec.gitlabRef."
        )
        raise gate.shut(FinalError(Reason.SIPHON_OF_ANOTHER_INSTANCE, message))
    return gitlab, pipeline


async def _pipeline(run: Pass[Any], name: str) -> Pipeline | ReconcileError:
    status = await peers.read(run, SIPHON, name, Peer[SiphonStatus])
    if status is None:
        return TransientError(Reason.SIPHON_NOT_FOUND, peers.absence(run, SIPHON, name, "spec.siphonRef"))
    if not peers.is_available(status):
        message = (
            f"Siphon {name} is not available. To see why, run `kubectl bridge status siphon/{name} -n "
            f"{run.namespace}`."
        )
        return peers.UnavailableError(Reason.SIPHON_NOT_READY, message)
    if not (status.instance and status.stream_name and status.queue and status.sink):
        message = (
            f"Siphon {name} does not report its stream, queue and sink yet. It will once Bridge has applied "
            "its chart."
        )
        return peers.UnavailableError(Reason.SIPHON_STREAM_PENDING, message)
    return Pipeline(
        name=name, instance=status.instance, stream=status.stream_name, queue=status.queue, sink=status.sink
    )


async def nats_username(run: Pass[Any], queue: QueueSpec, own_values: Values) -> str | None:
    """The chart takes the name as text, so its Secret must be read unless the values give it."""
    if queue.auth is None or lookup(own_values, "nats.username"):
        return None
    selector = queue.auth.username_secret_ref
    secret = await run.read(SECRET, selector.name)
    if secret is None or not data_of(secret).get(selector.key):
        await run.read(SECRET, selector.name, urgent=True)
        message = (
            f"Secret {selector.name} lacks the key {selector.key}, the Siphon's NATS user name. "
            "Create it, or set the chart value nats.username."
        )
        raise FinalError(Reason.NATS_USERNAME_NOT_FOUND, message)
    return data_of(secret)[selector.key].decode(errors="replace")
