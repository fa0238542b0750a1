"""Messages through Apprise to receivers on loopback."""

import time

import pytest

from bridge_lab.assertions.waiting import eventually
from bridge_lab.resources import rules
from bridge_lab.resources.instance import NO_MIGRATIONS, WEBSERVICE, latest
from bridge_lab.servers.receiver import TOKEN, Receiver


@pytest.fixture
def receiver(stack):
    return stack.enter_context(Receiver())


def heard(receiver, count):
    """The titles, without the instance, once there are that many."""
    eventually(lambda: len(receiver.messages) >= count, 120, what=f"{count} messages")
    return [title.partition(": ")[2] for title in receiver.titles()]


@pytest.mark.soak
def test_each_message_comes_once_whenever_the_controller_dies(site, api, kubelet, receiver):
    site.publish("10.1.0")
    site.start({"NOTIFY_URLS": receiver.url, "LOG_LEVEL": "debug"})
    instance = site.running(
        "10.1.0", latest(), {"gitlab.migrations.backoffLimit": 0}, upgrade=rules.shut_window()
    )

    def then_restart(count):
        heard(receiver, count)
        site.controller.kill()
        site.controller.start()

    site.publish("10.2.0")
    then_restart(1)
    with kubelet.fail(api.namespace, name="-pre-", log="PG::Error: no <b>column</b>\n"):
        instance.edit(upgrade={"windows": None})
        then_restart(2)
        then_restart(3)
    instance.retry()
    then_restart(4)
    site.publish("10.5.0")
    then_restart(6)
    instance.repairs("Service", WEBSERVICE)

    assert heard(receiver, 6) == [
        "an upgrade to 10.2.0 is scheduled",
        "the upgrade to chart 10.2.0 has started",
        "the upgrade to chart 10.2.0 has failed",
        "the upgrade to chart 10.2.0 has finished",
        "it needs a person on chart 10.2.0 (MissingIntermediateChart)",
        "chart 10.2.0 is out of support",
    ]
    assert all(title.startswith(f"GitLab {api.namespace}/gitlab: ") for title in receiver.titles())
    assert (receiver.messages[2]["type"], "no <b>column</b>" in receiver.messages[2]["message"]) == (
        "failure",
        True,
    )
    assert [it["unsent"] for it in instance.status["notifications"]] == [[]] * 6
    assert TOKEN not in str(
        [site.controller.log(), instance.get(), api.list("Event"), site.controller.metrics()]
    )


@pytest.mark.soak
def test_a_silent_and_a_broken_receiver_hold_up_nothing_and_miss_nothing(site, stack, receiver):
    silent, broken = stack.enter_context(Receiver()), stack.enter_context(Receiver())
    silent.answering.clear()
    broken.status = 500
    site.publish("10.1.0")
    site.start({"NOTIFY_URLS": f"{silent.url}, {broken.url}\r\n\r\n{receiver.url}\n", "LOG_LEVEL": "debug"})
    instance = site.running("10.1.0", latest(), NO_MIGRATIONS)

    site.publish("10.1.1")
    instance.runs("10.1.1")
    both = ["the upgrade to chart 10.1.1 has started", "the upgrade to chart 10.1.1 has finished"]
    assert (heard(receiver, 2), heard(silent, 1)[0]) == (both, both[0])
    # After the fourth failure it rests for 16 s, so the stop does not meet an attempt.
    seen = max(broken.refused, 3)
    eventually(lambda: broken.refused > seen and instance.status["notifications"][0]["unsent"] == [2], 120)
    assert "receiver 2 of NOTIFY_URLS could not be sent" in site.controller.log()
    assert TOKEN not in site.controller.log()

    began = time.monotonic()
    assert site.controller.stop() == 0
    assert time.monotonic() - began < 20  # A receiver has 30 s to answer.
    silent.answering.set()
    broken.status = 200
    site.controller.start()
    assert (heard(broken, 2), heard(silent, 2), heard(receiver, 2)) == (both, both, both)


def test_a_resource_that_cannot_be_read_is_told_of_once(site, receiver):
    site.start({"NOTIFY_URLS": receiver.url, "RESYNC_INTERVAL": "500ms"})
    site.create(latest(), {".".join("a" * 210): 1}).shows("Stalled", "True", "InvalidResource")
    heard(receiver, 1)
    passes = site.passes()
    eventually(lambda: site.passes() > passes + 5)
    assert heard(receiver, 1) == ["it needs a person (InvalidResource)"]


def test_a_url_with_several_targets_repeats_nothing_to_those_that_work(site, receiver):
    receiver.status = 403
    address = receiver.url.replace("json", "ntfy").removesuffix(TOKEN)
    site.start({"NOTIFY_URLS": f"{address}ops/typo?mode=private"})
    instance = site.create(latest(7))
    eventually(
        lambda: site.controller.metrics()['bridge_notifications_total{receiver="1",result="uncertain"}']
    )
    assert (receiver.refused, instance.status["notifications"][0]["unsent"]) == (2, [])


@pytest.mark.parametrize("wrong", [" nonsense://", ", slack:/"])
def test_a_url_that_is_no_use_stops_the_start_and_is_not_quoted(site, receiver, wrong):
    controller = site.start({"NOTIFY_URLS": f"{receiver.url}{wrong}{TOKEN}"}, wait=False)
    assert controller.wait() == 2
    assert "bad setting NOTIFY_URLS: URL 2 is not" in controller.log()
    assert TOKEN not in controller.log()
