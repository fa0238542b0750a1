import pytest

from bridge_shared.release.objects.pods import consumed_by


def volume(**source):
    return {"volumes": [{"name": "volume", **source}]}


def container(**fields):
    return {"containers": [fields]}


def variable(value_from):
    return container(env=[{"name": "PLAIN", "value": "x"}, {"name": "READ", "valueFrom": value_from}])


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        (volume(secret={"secretName": "a"}), {"Secret/a/"}),
        (volume(configMap={"name": "a", "items": [{"key": "x"}]}), {"ConfigMap/a/x"}),
        (
            volume(projected={"sources": [{"secret": {"name": "a", "items": [{"key": "x"}, {"key": "y"}]}}]}),
            {"Secret/a/x", "Secret/a/y"},
        ),
        (volume(projected={"sources": [{"configMap": {"name": "a"}}]}), {"ConfigMap/a/"}),
        (volume(persistentVolumeClaim={"name": "a"}), set()),
        (variable({"secretKeyRef": {"name": "a", "key": "x"}}), {"Secret/a/x"}),
        (variable({"configMapKeyRef": {"name": "a", "key": "x"}}), {"ConfigMap/a/x"}),
        (variable({"fieldRef": {"fieldPath": "metadata.name"}}), set()),
        (container(envFrom=[{"secretRef": {"name": "a"}}]), {"Secret/a/"}),
        ({"initContainers": [{"envFrom": [{"configMapRef": {"name": "a"}}]}]}, {"ConfigMap/a/"}),
        # Values can put anything into a render.
        (variable("text"), set()),
        (variable({"secretKeyRef": "text"}), set()),
        (volume(secret={"secretName": 5}), set()),
        (volume(secret={"secretName": ""}), set()),
    ],
)
def test_what_pods_read(pod, expected):
    assert set(map(str, consumed_by({"kind": "Pod", "spec": pod}))) == expected
