"""One pass over one resource: parse it, hand it to the controller, and write what it reports."""

import asyncio
import contextlib
import logging
import traceback
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any

from pydantic import ValidationError

from bridge_shared.api import names
from bridge_shared.api.durations import format_duration
from bridge_shared.api.meta import Resource
from bridge_shared.api.reasons.runtime import ConditionType, Reason
from bridge_shared.errors import FinalError, ReconcileError, TransientError
from bridge_shared.kube.client import Kube, guarded
from bridge_shared.kube.errors import ApiError, ConflictError, NotFoundError, NotLeaderError
from bridge_shared.kube.objects import Object
from bridge_shared.runtime import metrics
from bridge_shared.runtime.controller import Controller, Pass, Poll, PostponedError
from bridge_shared.runtime.redaction import Masker
from bridge_shared.runtime.report import Report
from bridge_shared.runtime.settings import Settings
from bridge_shared.runtime.status import send_events, write_status
from bridge_shared.runtime.streak import Streak

log = logging.getLogger(__name__)

_MAX_DEPTH = 200  # Serializers give up at 255.
_LASTING_PASSES = 3


class PassResult(StrEnum):
    DONE = "done"
    STALLED = "stalled"
    RETRY = "retry"


async def run_pass(
    controller: Controller[Any],
    kube: Kube,
    settings: Settings,
    process: str,
    body: Object,
    failures: Streak | None = None,
    wake: Callable[[], None] | None = None,
    *,
    unchanged: Sequence[Poll] = (),
    is_urgent: bool = False,
) -> tuple[Pass[Any], PassResult]:
    resource, fault = _parse(controller.model, body)
    run = Pass(resource, kube, settings, Report(), datetime.now(UTC).replace(microsecond=0), process)
    run.failures, run.wake = failures or run.failures, wake or run.wake
    run.unchanged, run.is_urgent = unchanged, is_urgent
    run.failures.follow((resource.metadata.uid, resource.metadata.deletion_timestamp, run.is_suspended))
    withheld = False
    if resource.metadata.deletion_timestamp:
        try:
            error = await _fault_of(_finalize(controller, run, body), run)
        finally:
            run.failures.note(failed=True)  # After one that succeeds, the resource is gone.
        if error is None:
            await send_events(run, run.report.events)
            return run, PassResult.DONE
        run.report.failed(error)
        status = await _conclude(controller, run, body)
    elif run.is_suspended:
        message = (
            f"Bridge does not change or repair anything while the annotation {names.SUSPEND} is set. To "
            f"resume, run: {run.command('resume')}"
        )
        run.report.condition(ConditionType.SUSPENDED, True, Reason.SUSPENDED, message)
        run.report.drop(ConditionType.RECONCILING)
        status, _ = await write_status(run, body)
    else:
        body = await _set_finalizer(kube, body, controller.finalizer, present=True)
        if error := fault or await _fault_of(controller.reconcile(run), run):
            run.report.failed(error)
        run.failures.note(failed=run.report.met_api_error)
        withheld = _may_pass(run)
        status = await (_withhold(run, body) if withheld else _conclude(controller, run, body))
    metrics.record_status(resource.KIND, run.key, status)
    controller.measure(run.key, status)
    controller.after_status(run, status)
    for met in run.report.errors:
        metrics.RECONCILE_ERRORS.labels(resource.KIND, met.reason).inc()
    if transient := [met for met in run.report.errors if not isinstance(met, FinalError)]:
        # A wait can last for days. Once the status says why, the log need not say it again.
        level = logging.DEBUG if status == body.get("status") and not withheld else logging.WARNING
        log.log(level, run.report.clean(transient[0].message), extra={"reason": transient[0].reason})
        return run, PassResult.RETRY
    return run, PassResult.STALLED if run.report.is_stalled else PassResult.DONE


def _may_pass(run: Pass[Any]) -> bool:
    """Whether API errors that have not lasted are all that would change a settled resource's status."""
    return (
        run.report.met_api_error
        and not run.failures.has_lasted(_LASTING_PASSES, run.settings.api_error_grace)
        and run.report.leaves_settled(run.resource.status, run.resource.metadata.generation)
    )


async def _withhold(run: Pass[Any], body: Object) -> Object:
    """Leave the status as it is. What the pass did is still told, since no later pass will do it again."""
    if (left := run.settings.api_error_grace - run.failures.duration) > timedelta(0):
        run.again_in(left)
    await send_events(run, run.report.events)
    status: Object = body["status"]
    return status


async def _conclude(controller: Controller[Any], run: Pass[Any], body: Object) -> Object:
    run.report.set(observed_generation=run.resource.metadata.generation)
    run.report.drop(ConditionType.SUSPENDED)
    run.report.conclude()
    controller.before_status(run)
    try:
        status, transitions = await write_status(run, body)
    except ApiError:
        await send_events(run, run.report.events)  # No later pass will do these things again.
        raise
    told = {event.reason for event in run.report.events}
    await send_events(run, run.report.events + [event for event in transitions if event.reason not in told])
    return status


def _parse(model: type[Resource], body: Object) -> tuple[Resource, FinalError | None]:
    """A resource that does not parse still gets a status that says so, and can still be deleted."""
    message = f"The spec is nested more than {_MAX_DEPTH} deep. Flatten its chart values."
    try:
        if not _is_deeper(body.get("spec"), _MAX_DEPTH):
            return model.model_validate(body), None
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        message = f"This release of Bridge cannot read {'; '.join(faults)}. Correct it, or upgrade Bridge."
    bare = model.model_validate({key: body[key] for key in ("apiVersion", "kind", "metadata")})
    with contextlib.suppress(ValidationError):
        bare = model.model_validate(body | {"spec": None})
    return bare, FinalError(Reason.INVALID_RESOURCE, message)


def _is_deeper(value: object, limit: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return limit == 0 or any(_is_deeper(item, limit - 1) for item in items)


async def _fault_of(work: Awaitable[None], run: Pass[Any]) -> ReconcileError | None:
    """Do the controller's work, and turn whatever goes wrong into something that a status can say."""
    deadline = asyncio.timeout(run.settings.reconcile_timeout.total_seconds())
    try:
        async with deadline:
            await work
    except ReconcileError as error:
        return error
    except (ConflictError, NotLeaderError, PostponedError):
        await send_events(run, run.report.events)
        raise  # The pass starts over, so it has no status to give.
    except ApiError as error:
        said = Masker(run.report.hidden).text(error.message)
        return TransientError(Reason.API_ERROR, f"{said}. Bridge keeps trying.")
    except Exception as error:
        trace = Masker(run.report.hidden).text(traceback.format_exc())
        log.error("the pass failed", extra={"traceback": trace})
        what = (
            f"did not finish a pass in {format_duration(run.settings.reconcile_timeout)} (RECONCILE_TIMEOUT)"
            if deadline.expired()
            else f"met an unexpected {type(error).__name__}"
        )
        message = f"Bridge {what} and keeps trying. The controller's log has the details."
        return TransientError(Reason.INTERNAL_ERROR, message)
    return None


async def _finalize(controller: Controller[Any], run: Pass[Any], body: Object) -> None:
    if controller.finalizer in run.resource.metadata.finalizers and await controller.finalize(run):
        # First, since losing the resource ends the pass.
        await send_events(run, run.report.events)
        run.report.events.clear()
        with contextlib.suppress(NotFoundError):
            await _set_finalizer(run.kube, body, controller.finalizer, present=False)


async def _set_finalizer(kube: Kube, body: Object, finalizer: str | None, *, present: bool) -> Object:
    found = body["metadata"].get("finalizers", [])
    if finalizer is None or (finalizer in found) == present:
        return body
    wanted = [*found, finalizer] if present else [other for other in found if other != finalizer]
    return await kube.patch(body, guarded(body, {"metadata": {"finalizers": wanted}}))
