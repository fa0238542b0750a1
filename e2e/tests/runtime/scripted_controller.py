"""The real runtime, for GitLabSecrets, around a reconcile that does what the annotations say."""

import asyncio
import contextlib
import logging
from datetime import timedelta

from bridge_shared.api.gitlabsecrets import GitLabSecrets
from bridge_shared.api.reasons.runtime import Reason
from bridge_shared.errors import FinalError, TransientError
from bridge_shared.kube.objects import SECRET
from bridge_shared.runtime.controller import Controller, Watch
from bridge_shared.runtime.process import run_controller
from bridge_shared.runtime.settings import Settings, load_settings

log = logging.getLogger("script")


class Scripted(Controller[GitLabSecrets]):
    name = "scripted"
    model = GitLabSecrets
    finalizer = "example.test/scripted"
    watches = (Watch(SECRET, "owner", name_label="owner"),)

    async def reconcile(self, run):  # noqa: C901
        script = run.resource.metadata.annotations
        log.info("pass", extra={"note": script.get("note")})
        match script.get("do"):
            case "fail":
                raise TransientError(Reason.API_ERROR, f"Failed: {script.get('note')}")
            case "stall":
                raise FinalError(Reason.INVALID_RESOURCE, f"Stalled: {script.get('note')}")
            case "crash":
                run.report.hide([script["note"]])
                raise KeyError(script["note"])
            case "repeat":
                run.again_in(timedelta(seconds=0.3))
            case "wait":
                while not await run.kube.get(SECRET, run.namespace, "gate"):  # noqa: ASYNC110
                    await asyncio.sleep(0.2)
            case "dawdle":
                await asyncio.sleep(1)
            case "start-job":  # A Secret stands in for the Job, since its change also brings a pass.
                run.has_started_job = True
                await self._write(run, labels={"owner": run.name})
            case "hang":
                await asyncio.Event().wait()
            case "deadlock":
                while True:
                    with contextlib.suppress(asyncio.CancelledError):
                        await asyncio.Event().wait()
            case "write":
                while True:
                    await self._write(run)
                    await asyncio.sleep(0.05)

    async def finalize(self, run):
        if run.resource.metadata.annotations.get("do") == "linger":
            raise TransientError(Reason.API_ERROR, "Cannot clean up yet.")
        return True

    async def _write(self, run, **more):
        metadata = {"namespace": run.namespace, "name": "written", **more}
        await run.kube.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})


if __name__ == "__main__":
    run_controller(Scripted(), load_settings(Settings))
