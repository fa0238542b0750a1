import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from bridge_lab.cluster.client import Api, ApiError, direct_session
from bridge_lab.cluster.manifests import secret


@pytest.fixture
def client(cluster, proxy, namespace):
    return Api(proxy.url, proxy.certificate.ca, cluster.admin_token).within(namespace)


def watch(client):
    response = client.request("GET", client.path("Secret"), params={"watch": "true"}, stream=True)
    return map(json.loads, response.iter_lines(chunk_size=None))


def test_only_matching_requests_are_refused_and_only_so_often(client, proxy, api):
    proxy.refuse(429, retry_after=7, verb="create", resource="secrets", times=1)
    assert client.list("Secret") == []
    with pytest.raises(ApiError) as refusal:
        client.create(secret("a"))
    assert refusal.value.status == 429
    assert api.find("Secret", "a") is None
    assert client.create(secret("a"))["metadata"]["uid"]
    proxy.refuse(429, retry_after=7)
    with direct_session() as session:
        assert session.get(proxy.url, verify=proxy.certificate.ca).headers["Retry-After"] == "7"


def test_a_cut_write_is_made_but_never_answered(client, proxy, api):
    with proxy.cut(verb="create"), pytest.raises(requests.ConnectionError):
        client.create(secret("a"))
    assert api.find("Secret", "a")


def test_a_hung_request_goes_on_when_lifted(client, proxy, api):
    with ThreadPoolExecutor(1) as pool, proxy.hang(verb="create") as rule:
        answer = pool.submit(client.create, secret("a"))
        rule.wait()
        assert api.find("Secret", "a") is None
    assert answer.result()["metadata"]["name"] == "a"


def test_the_callback_comes_between_a_write_and_its_answer(client, proxy, api):
    steps = []
    proxy.after_write(2, lambda: steps.append(f"{len(api.list('Secret'))} stored"))
    client.create(secret("rehearsal"), dry_run=True)
    for name in "abc":
        steps.append(client.create(secret(name))["metadata"]["name"])
    assert steps == ["a", "2 stored", "b", "c"]


def test_lifting_a_rule_waits_for_a_callback_that_has_begun(client, proxy):
    steps = []

    def slowly():
        time.sleep(0.5)
        steps.append("called back")

    with ThreadPoolExecutor(1) as pool:
        with proxy.after_write(1, slowly) as rule:
            pool.submit(client.create, secret("a"))
            rule.wait()
        steps.append("lifted")
    assert steps == ["called back", "lifted"]


def test_a_watch_passes_events_until_it_is_expired(client, proxy, api):
    events = watch(client)
    api.create(secret("a"))
    assert next(events)["object"]["metadata"]["name"] == "a"
    proxy.expire_watches(resource="secrets")
    assert [(event["type"], event["object"]["code"]) for event in events] == [("ERROR", 410)]


def test_a_silenced_watch_delivers_nothing_until_it_is_cut(client, proxy, api):
    silenced = watch(client)
    proxy.silence_watches(times=1).wait()
    healthy = watch(client)
    api.create(secret("a"))
    assert next(healthy)["type"] == "ADDED"
    proxy.cut_connections()
    with pytest.raises(requests.RequestException):
        next(silenced)
