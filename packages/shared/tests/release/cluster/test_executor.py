from types import SimpleNamespace

import pytest

from bridge_shared.charts import process
from bridge_shared.release.cluster.executor import Executor
from bridge_shared.release.model.questions import Render
from bridge_shared.runtime.controller import PostponedError


class StandInRenders:
    async def render(self, snapshot, wanted, chart_digest):
        return "rendered"


@pytest.mark.parametrize("helm_is_busy", [False, True])
@pytest.mark.parametrize("is_urgent", [False, True])
async def test_only_an_urgent_pass_declines_to_queue_for_helm(is_urgent, helm_is_busy):
    while helm_is_busy and not process.is_busy():
        await process._slots().acquire()
    executor = Executor(SimpleNamespace(is_urgent=is_urgent, kube=None), StandInRenders())
    answering = executor.answer(SimpleNamespace(answers={}, after=dict), [question := Render("wanted", None)])

    if is_urgent and helm_is_busy:
        with pytest.raises(PostponedError):
            await answering
    else:
        assert await answering == {"answers": {question: "rendered"}}
