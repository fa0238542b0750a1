"""Drift: what is put back, what is left alone, and the `suspend` annotation."""

import pytest

from bridge_lab.assertions.waiting import condition, consistently, eventually
from bridge_lab.cluster.manifests import config_map
from bridge_lab.resources.instance import WEBSERVICE
from bridge_shared.api import names

CONTAINER = "/spec/template/spec/containers/0"


def web_container(api):
    return api.get("Deployment", WEBSERVICE)["spec"]["template"]["spec"]["containers"][0]


def test_a_deleted_or_edited_object_is_put_back_with_one_event_that_names_the_fields(
    quick, shared_site, api, audit
):
    instance = quick({"extraObjects": [config_map("extra", {"a": "ours"})]})
    mark, renders = audit.mark(), shared_site.renders()

    api.delete("Service", WEBSERVICE)
    api.patch(
        "ConfigMap", "extra", {"data": {"b": "theirs"}, "metadata": {"labels": {names.RELEASE_NAME: None}}}
    )
    api.patch(
        "Deployment",
        WEBSERVICE,
        [{"op": "replace", "path": f"{CONTAINER}/image", "value": "elsewhere.invalid/x:1"}],
    )

    eventually(lambda: len(instance.events("DriftCorrected")) == 3)
    label = "/metadata/labels/operator.gitlab.com~1release-name"
    assert sorted(instance.events("DriftCorrected")) == [
        f"ConfigMap extra was changed at {label}, and Bridge has put it back.",
        f"Deployment {WEBSERVICE} was changed at {CONTAINER}/image, and Bridge has put it back.",
        f"Service {WEBSERVICE} was deleted, and Bridge has put it back.",
    ]
    instance.runs("10.3.0")
    assert shared_site.image(WEBSERVICE) == "v19.3.0"
    assert api.get("ConfigMap", "extra")["data"] == {"a": "ours", "b": "theirs"}
    assert sorted(it.name for it in shared_site.changes(mark)) == ["extra", WEBSERVICE, WEBSERVICE]
    assert shared_site.renders() == renders


def test_fields_that_others_add_and_quantities_the_server_rewrites_are_no_drift(
    quick, shared_site, api, audit
):
    instance = quick()
    assert web_container(api)["resources"]["requests"]["memory"] == "2500M"
    mark = audit.mark()

    api.patch(
        "Deployment",
        WEBSERVICE,
        [{"op": "add", "path": f"{CONTAINER}/env/-", "value": {"name": "THEIRS", "value": "1"}}],
    )
    api.patch("Deployment", WEBSERVICE, {"spec": {"replicas": 3}}, subresource="scale")
    instance.edit(release={"timeout": "11m"})
    instance.runs("10.3.0")
    assert shared_site.changes(mark) == []

    instance.set_values({"gitlab": {"webservice": {"annotations": {"new": "1"}}}})
    instance.runs("10.3.0")
    assert api.get("Deployment", WEBSERVICE)["spec"]["replicas"] == 3
    assert {"name": "THEIRS", "value": "1"} in web_container(api)["env"]


@pytest.mark.soak
def test_warn_reports_off_says_nothing_and_correct_then_repairs(quick, api):
    instance = quick(
        {"extraObjects": [config_map("extra", {"a": "ours"})]}, release={"driftDetection": {"mode": "Warn"}}
    )

    api.patch("ConfigMap", "extra", {"data": {"a": "theirs"}})
    assert "ConfigMap extra was changed at /data/a" in instance.shows("Drifted", "True")["message"]
    assert len(eventually(lambda: instance.events("DriftDetected"))) == 1

    instance.edit(release={"driftDetection": {"mode": "Off"}})
    instance.runs("10.3.0")
    assert not condition(instance.get(), "Drifted")
    assert api.get("ConfigMap", "extra")["data"] == {"a": "theirs"}

    instance.edit(release={"driftDetection": {"mode": "Correct"}})
    eventually(lambda: api.get("ConfigMap", "extra")["data"] == {"a": "ours"})

    # A change brings back what is gone, or its rollout would wait for ever.
    instance.edit(release={"driftDetection": {"mode": "Off"}})
    instance.runs("10.3.0")
    api.delete("StatefulSet", "gitlab-gitaly")
    instance.set_values({"extraObjects": None})
    instance.runs("10.3.0")
    assert api.find("StatefulSet", "gitlab-gitaly")


def test_ignored_fields_and_objects_are_left_while_the_rest_is_corrected(quick, api):
    objects = [config_map(name, {"a": "ours", "b": "ours"}) for name in ("ruled", "annotated", "plain")]
    rule = {"target": {"kind": "ConfigMap", "name": "ruled"}, "paths": ["/data/a"]}
    instance = quick({"extraObjects": objects}, release={"driftDetection": {"ignore": [rule]}})
    edit = {"data": {"a": "theirs", "b": "theirs"}}

    api.patch(
        "ConfigMap", "annotated", edit | {"metadata": {"annotations": {names.DRIFT_DETECTION: "disabled"}}}
    )
    api.patch("ConfigMap", "ruled", edit)
    api.patch("ConfigMap", "plain", edit)

    eventually(lambda: len(instance.events("DriftCorrected")) == 2)
    assert api.get("ConfigMap", "plain")["data"] == {"a": "ours", "b": "ours"}
    assert api.get("ConfigMap", "ruled")["data"] == {"a": "theirs", "b": "ours"}
    assert api.get("ConfigMap", "annotated")["data"] == edit["data"]

    instance.edit(release={"driftDetection": {"ignore": None}})
    eventually(lambda: api.get("ConfigMap", "ruled")["data"]["a"] == "ours")


@pytest.mark.soak
def test_a_foreign_choice_in_a_union_field_is_cleared(quick, api):
    instance = quick({"gitlab.webservice.extraEnv": {"MINE": "ours", "ENABLE_BOOTSNAP": "0"}})
    env = web_container(api)["env"]
    assert [it["value"] for it in env if it["name"] == "ENABLE_BOOTSNAP"] == ["0"]
    index = [it["name"] for it in env].index("MINE")
    theirs = {"name": "MINE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}

    api.patch(
        "Deployment", WEBSERVICE, [{"op": "replace", "path": f"{CONTAINER}/env/{index}", "value": theirs}]
    )
    eventually(lambda: {"name": "MINE", "value": "ours"} in web_container(api)["env"])

    instance.set_values(
        {"gitlab": {"webservice": {"extraEnv": None, "deployment": {"strategy": {"type": "Recreate"}}}}}
    )
    instance.runs("10.3.0")
    assert api.get("Deployment", WEBSERVICE)["spec"]["strategy"] == {"type": "Recreate"}
    assert "MINE" not in [it["name"] for it in web_container(api)["env"]]


def test_suspend_stops_every_write_but_the_status_that_says_so(quick, shared_site, api, audit):
    instance = quick()
    mark = audit.mark()

    instance.annotate(names.SUSPEND, "true")
    eventually(lambda: condition(instance.get(), "Suspended", "True"))
    api.delete("Service", WEBSERVICE)
    instance.edit(domain="other.test")
    eventually(lambda: condition(instance.get(), "Suspended")["observedGeneration"] == 2)

    consistently(lambda: api.find("Service", WEBSERVICE) is None, 1)
    assert {(it.resource, it.subresource) for it in shared_site.writes(mark)} == {("gitlabcores", "status")}
    assert instance.status["observedGeneration"] == 1

    instance.annotate(names.SUSPEND, None)
    instance.runs("10.3.0")
    assert api.find("Service", WEBSERVICE)
    assert not condition(instance.get(), "Suspended")

    instance.annotate(names.SUSPEND, "true")
    eventually(lambda: condition(instance.get(), "Suspended", "True"))
    instance.delete()
    eventually(lambda: api.list("Deployment") == [])


def test_a_rotated_password_or_ca_rolls_its_consumers_once(quick, api):
    api.create(config_map("company", {"ca.crt": "one"}))
    instance = quick(certificates={"customCAs": [{"configMap": "company"}]})

    api.patch(
        "Secret", "redis", {"metadata": {"labels": {"only": "metadata"}}, "stringData": {"unused": "key"}}
    )
    api.patch("Secret", "postgresql", {"stringData": {"password": "a-rotated-password"}})
    eventually(lambda: instance.generations() == {"webservice": 2, "sidekiq": 2, "gitaly": 1})

    api.patch("ConfigMap", "company", {"data": {"ca.crt": "two"}})
    eventually(lambda: instance.generations() == {"webservice": 3, "sidekiq": 3, "gitaly": 2})
    consistently(lambda: instance.generations() == {"webservice": 3, "sidekiq": 3, "gitaly": 2}, 2)
