import asyncio
import json
import time

import pytest

from bridge_lab.cluster import manifests
from bridge_lab.cluster.proxy import Proxy
from bridge_lab.servers import tls
from bridge_lab.servers.serving import Server
from bridge_shared.kube.client import Kube, guarded
from bridge_shared.kube.errors import ApiError, ConflictError, NotLeaderError, NotServedError
from bridge_shared.kube.objects import CONFIG_MAP, ORBIT, Kind


@pytest.fixture
def kubeconfig(proxy, tmp_path):
    return proxy.write_kubeconfig(tmp_path / "kubeconfig")


@pytest.fixture
async def kube(kubeconfig):
    async with Kube.connect("test", kubeconfig=str(kubeconfig)) as kube:
        yield kube


def config_map(namespace, name="one", **data):
    return manifests.config_map(name, data, namespace=namespace)


async def test_an_apply_stores_any_text_exactly(kube, namespace):
    text = "".join(map(chr, range(1, 0x100))) + "\u2028 \u2029\ufeff\uffff\U0001f600 </a> a/b"
    assert (await kube.apply(config_map(namespace, text=text)))["data"] == {"text": text}


@pytest.mark.parametrize("name", ["", ".", "..", "one/status", "../secrets"])
async def test_a_name_never_leads_to_a_list_or_another_object(kube, namespace, name):
    await kube.create(config_map(namespace))
    assert await kube.get(CONFIG_MAP, namespace, name) is None
    with pytest.raises(ApiError, match="cannot be the name"):
        await kube.delete(
            {**config_map(namespace), "metadata": {"namespace": namespace, "name": name, "uid": "u"}}
        )


async def test_a_stale_write_or_delete_is_a_conflict(kube, namespace):
    first = await kube.create(config_map(namespace))
    await kube.delete(first)
    await kube.create(config_map(namespace, kept="yes"))
    with pytest.raises(ConflictError):
        await kube.patch(first, guarded(first, {"data": None}))
    with pytest.raises(ConflictError):
        await kube.delete(first)
    assert (await kube.get(CONFIG_MAP, namespace, "one"))["data"] == {"kept": "yes"}


async def test_a_list_has_every_page(kube, namespace, proxy, monkeypatch):
    monkeypatch.setattr("bridge_shared.kube.client._PAGE", 2)
    for name in "abcde":
        await kube.create(config_map(namespace, name))
    found = await kube.list(CONFIG_MAP, namespace, fields="metadata.name!=kube-root-ca.crt")
    assert [(it["kind"], it["metadata"]["name"]) for it in found] == [("ConfigMap", name) for name in "abcde"]
    assert sum(request.verb == "list" for request in proxy.requests) >= 3


async def test_only_a_404_means_absent(kube, namespace, proxy):
    assert await kube.get(CONFIG_MAP, namespace, "none") is None
    with proxy.refuse(403), pytest.raises(ApiError):
        await kube.get(CONFIG_MAP, namespace, "none")
    with pytest.raises(NotServedError):
        await kube.get(Kind("example.test/v1", "Unheard"), namespace, "none")


async def test_throttling_is_waited_out_and_a_write_is_fenced_at_each_try(kube, namespace, proxy):
    await kube.discover()
    started = time.monotonic()
    with proxy.refuse(429, retry_after=2, times=1):
        await kube.create(config_map(namespace))
    assert time.monotonic() - started >= 2
    with proxy.refuse(429, retry_after=0, times=1) as rule, pytest.raises(NotLeaderError):
        kube.may_write = lambda: not rule.caught
        await kube.create(config_map(namespace, "late"))
    assert await kube.get(CONFIG_MAP, namespace, "late") is None


async def test_a_server_error_is_waited_out_if_the_server_asks_and_no_write_can_have_been_made(
    kube, namespace, proxy
):
    await kube.discover()
    started = time.monotonic()
    with proxy.refuse(503, retry_after=1, times=1):
        await kube.create(config_map(namespace))
    assert time.monotonic() - started >= 1
    with proxy.refuse(504, retry_after=0, times=1):
        assert await kube.get(CONFIG_MAP, namespace, "one")
    for status, retry_after, tries in (503, None, 1), (504, 0, 1), (503, 0, 4):
        with proxy.refuse(status, retry_after=retry_after) as rule, pytest.raises(ApiError):
            await kube.create(config_map(namespace, "two"))
        assert len(rule.caught) == tries


async def test_a_kubernetes_without_aggregated_discovery_is_named_as_too_old(cluster, tmp_path, stack):
    def answer(exchange):  # A stand-in for 1.29, which falls back to the older documents.
        version = exchange.path == "/version"
        exchange.respond(200, json.dumps({"gitVersion": "v1.29.15"} if version else {"groups": []}).encode())

    certificate = tls.issue(tmp_path)
    stack.callback((old := Server(answer, certificate)).close)
    path = cluster.write_kubeconfig(tmp_path / "kubeconfig", "token", url=old.url, ca=certificate.ca)
    async with Kube.connect("test", kubeconfig=str(path)) as kube:
        with pytest.raises(ApiError, match=r"needs Kubernetes 1\.30 or later; this is v1\.29\.15"):
            await kube.discover()


async def test_another_clusters_token_is_not_taken_up(cluster, kube, kubeconfig, proxy):
    cluster.write_kubeconfig(kubeconfig, "for-another-cluster", ca=proxy.certificate.ca)
    with proxy.refuse(401, times=1) as rule:
        assert (await kube.discover()).kube_version
    assert rule.caught


async def test_a_ca_without_key_identifiers_is_accepted_and_chain_and_host_are_still_checked(
    cluster, tmp_path
):
    with Proxy(cluster, key_identifiers=False) as old:

        async def version(ca, **server):
            path = cluster.write_kubeconfig(tmp_path / "kubeconfig", cluster.admin_token, url=old.url, ca=ca)
            config = json.loads(await asyncio.to_thread(path.read_text))
            config["clusters"][0]["cluster"] |= server
            await asyncio.to_thread(path.write_text, json.dumps(config))
            async with Kube.connect("test", kubeconfig=str(path)) as kube:
                return (await kube.discover()).kube_version

        assert (await version(old.certificate.ca)).startswith("v1.")
        with pytest.raises(ApiError, match="CERTIFICATE_VERIFY_FAILED"):
            await version(cluster.certificate.ca)
        with pytest.raises(ApiError, match="Hostname mismatch"):
            await version(old.certificate.ca, **{"tls-server-name": "other.invalid"})


async def test_the_server_says_what_has_changed_until_it_has_forgotten(kube, api, namespace):
    for name in ("edited", "deleted", "untouched"):
        api.create(config_map(namespace, name))
    start = await kube.latest_version(CONFIG_MAP)
    api.create(config_map(namespace, "created"))
    api.patch("ConfigMap", "edited", {"data": {"a": "b"}})
    api.delete("ConfigMap", "deleted")

    async def ours_since(version):
        changed, later = await kube.changed_since(CONFIG_MAP, version)
        return {name for where, name in changed if where == namespace} - {"kube-root-ca.crt"}, later

    names, later = await ours_since(start)
    assert names == {"created", "edited", "deleted"}
    assert (await ours_since(later))[0] == set()
    with pytest.raises(ApiError, match="too old"):
        await kube.changed_since(ORBIT, "1")  # From before its definition was installed.
