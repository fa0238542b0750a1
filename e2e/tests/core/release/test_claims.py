"""A claim only grows."""

import pytest

from bridge_lab.assertions.waiting import condition, eventually
from bridge_lab.cluster import manifests
from bridge_lab.resources.instance import static
from bridge_shared.api import names

CLAIM = "PersistentVolumeClaim"


def sized(size):
    return {"resources": {"requests": {"storage": size}}}


def claim(size):
    return manifests.claim(size, labels={"chart": "{{ .Chart.Version }}"})


def size_of(obj):
    return obj["spec"]["resources"]["requests"]["storage"]


@pytest.mark.soak
def test_a_claim_that_was_enlarged_by_hand_stays_so_through_repairs_and_upgrades(quick, api):
    def provision(size):
        status = {"phase": "Bound", "capacity": {"storage": size}}
        api.patch(CLAIM, "scratch", {"status": status}, subresource="status")

    api.apply(manifests.expandable_storage_class())
    instance = quick({"extraObjects": [claim("10Gi")]})
    provision("10Gi")

    api.patch(CLAIM, "scratch", {"spec": sized("20Gi")})
    provision("20Gi")
    instance.set_version(static("10.4.0"))

    status = instance.until(lambda it: it["version"] == "10.4.0" or condition(it, "Stalled", "True"), 240)
    assert not condition(status, "Stalled", "True")
    live = api.get(CLAIM, "scratch")
    assert (size_of(live), live["metadata"]["labels"]["chart"]) == ("20Gi", "10.4.0")
    assert (
        "stays at 20Gi, though the chart asks for 10Gi"
        in eventually(lambda: instance.events("ClaimNotShrunk"))[0]
    )
    assert instance.events("DriftCorrected") == []

    api.patch(CLAIM, "scratch", {"metadata": {"labels": {"chart": "edited"}}})
    assert "at /metadata/labels/chart, and" in eventually(lambda: instance.events("DriftCorrected"))[0]

    instance.set_values({"extraObjects": [claim("30Gi")]})
    instance.runs("10.4.0")
    assert size_of(api.get(CLAIM, "scratch")) == "30Gi"


def test_a_stateful_set_that_was_recreated_with_a_larger_claim_template_keeps_it(quick, api):
    def stateful_set(size, image):
        template = {"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"]} | sized(size)}
        spec = {"volumeClaimTemplates": [template]}
        container = {"image": f"stand-in.invalid/{image}"}
        return manifests.workload("StatefulSet", "store", spec=spec, container=container)

    instance = quick({"extraObjects": [stateful_set("10Gi", "a:1")]})
    instance.annotate(names.SUSPEND, "true")
    eventually(lambda: condition(instance.get(), "Suspended", "True"))
    saved = api.get("StatefulSet", "store")
    api.delete("StatefulSet", "store", propagation="Orphan")
    eventually(lambda: api.find("StatefulSet", "store") is None)
    saved["spec"]["volumeClaimTemplates"][0]["spec"] |= sized("20Gi")
    api.create(saved | {"metadata": {"name": "store", "labels": saved["metadata"]["labels"]}})

    instance.set_values({"extraObjects": [stateful_set("10Gi", "a:2")]})
    instance.annotate(names.SUSPEND, None)

    status = instance.until(lambda it: condition(it, "Ready", "True") or condition(it, "Stalled", "True"))
    assert not condition(status, "Stalled", "True")
    spec = api.get("StatefulSet", "store")["spec"]
    assert size_of(spec["volumeClaimTemplates"][0]) == "20Gi"
    assert spec["template"]["spec"]["containers"][0]["image"].endswith("a:2")
