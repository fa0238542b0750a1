"""Reading the GitLabCore that `spec.upgrade.after` names. Like any peer, it is seen by its status alone."""

from typing import Any

from pydantic import ValidationError

from bridge_core.model.snapshot import Predecessor
from bridge_shared.api.fields.upgrade_rules import After
from bridge_shared.api.gitlabcore import GitLabCoreStatus
from bridge_shared.api.meta import Peer
from bridge_shared.api.reasons.runtime import ConditionType
from bridge_shared.kube.errors import ApiError
from bridge_shared.kube.objects import GITLAB_CORE
from bridge_shared.runtime.controller import Pass

_LONGEST_CHAIN = 16


async def observe_predecessor(run: Pass[Any], after: After) -> Predecessor:
    first = await _read(run, f"{after.namespace or run.namespace}/{after.name}")
    chain, other = [str(run.key), first.name], first
    while other.status.upgrades_after and chain[-1] not in chain[:-1] and len(chain) < _LONGEST_CHAIN:
        other = await _read(run, other.status.upgrades_after)
        chain.append(other.name)
    if chain[-1] != chain[0]:
        return first
    problem = f"spec.upgrade.after goes in a circle: {' → '.join(chain)}. Remove it from one of them."
    return Predecessor(first.name, problem=problem)


async def _read(run: Pass[Any], key: str) -> Predecessor:
    namespace, _, name = key.partition("/")
    subject, every = (
        f"GitLabCore {key}, which spec.upgrade.after names,",
        run.settings.reference_poll_interval,
    )
    try:
        body = await run.kube.get(GITLAB_CORE, namespace, name)
    except ApiError as error:
        if error.status != 403:
            raise
        run.again_in(every)
        problem = (
            f"{subject} cannot be read. Give the core controller permission to get gitlabcores in namespace "
            f"{namespace}."
        )
        return Predecessor(key, problem=problem)
    if key != str(run.key):  # Its own writes would keep waking it.
        run.poll(GITLAB_CORE, name, body, every, namespace)
    if body is None:
        return Predecessor(key, problem=f"{subject} does not exist. Create it, or correct the name.")
    try:
        peer = Peer[GitLabCoreStatus].model_validate(body)
    except ValidationError:
        return Predecessor(key, problem=f"{subject} has a status that cannot be read. Upgrade Bridge.")
    true = {it.type for it in peer.status.conditions if it.status == "True"}
    # A suspended instance keeps the conditions that it had.
    is_current = (
        peer.status.observed_generation == peer.metadata.generation and ConditionType.SUSPENDED not in true
    )
    return Predecessor(key, peer.status, is_ready=is_current and ConditionType.READY in true)
