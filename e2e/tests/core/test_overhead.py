"""What Bridge does not ask of the API server, and that it misses nothing for it."""

from bridge_lab.assertions.waiting import eventually
from bridge_lab.cluster.manifests import secret
from bridge_lab.resources.instance import WEBSERVICE
from bridge_shared.runtime.scheduling.polls import MANY


def test_of_many_secrets_only_the_changed_one_is_read_again_and_restarts_its_pods(
    quick, shared_site, api, audit
):
    names = {f"many-{number}" for number in range(MANY)}
    for name in names:
        api.create(secret(name, {"key": "its-first-value"}))
    sources = ", ".join(f"{{secretRef: {{name: {name}}}}}" for name in sorted(names))
    patch = f"- {{op: add, path: /spec/template/spec/containers/0/envFrom, value: [{sources}]}}"
    instance = quick(
        chart={"patches": [{"target": {"kind": "Deployment", "name": WEBSERVICE}, "patch": patch}]}
    )

    def requests(since, verb):
        return audit.since(since).where(user=shared_site.controller.user, verb=verb, resource="secrets")

    installed = audit.mark()
    eventually(lambda: len(requests(installed, "watch")) >= 3)
    mark, before = audit.mark(), instance.generations()
    api.patch("Secret", "many-7", {"stringData": {"key": "its-second-value"}})

    eventually(lambda: instance.generations() == before | {"webservice": before["webservice"] + 1})
    assert {it.name for it in requests(mark, "get")} & names == {"many-7"}


def test_an_edit_dry_runs_only_what_it_changes(quick, shared_site, audit):
    instance, mark = quick(), audit.mark()
    instance.set_values({"gitlab": {"webservice": {"maxReplicas": 21}}})
    instance.runs("10.3.0")

    asked = [(it.resource, it.dry_run) for it in shared_site.writes(mark, dry_runs=True, name=WEBSERVICE)]
    assert asked == [("horizontalpodautoscalers", True), ("horizontalpodautoscalers", False)]
