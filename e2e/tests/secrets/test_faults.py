import base64
import json

import pytest
from cryptography import x509

from bridge_lab.assertions.waiting import condition, eventually
from bridge_lab.cluster import manifests
from bridge_lab.cluster.client import ApiError
from bridge_secrets import names
from bridge_secrets.units import keys

PROGRAM = "gitlab-secrets-controller"
NO_LEASE = {"LEADER_ELECTION": "false"}


def assert_consistent(values):
    authority, wildcard = x509.load_pem_x509_certificates(values["chain", "chain"])
    wildcard.verify_directly_issued_by(authority)
    assert values["chain", "chain"] == values["ca", "ca"] + values["tls", "tls.crt"]
    assert wildcard.public_key() == keys.load(values["tls", "tls.key"], "").public_key()
    registry = x509.load_pem_x509_certificate(values["registry", "crt"])
    assert registry.public_key() == keys.load(values["registry", "key"], "").public_key()


def test_a_read_that_fails_is_not_taken_for_absence(site, proxy, start_controller, audit, namespace):
    site.put("rails", {"secrets.yml": b"production: {db_key_base: theOnlyCopyThereIsOfIt, primary_key: [a]}"})
    before = site.values()
    controller = start_controller(PROGRAM, proxy=proxy)
    read = {"verb": "get", "resource": "secrets", "name": "rails"}
    faults = [
        (lambda: proxy.refuse(403, **read), "Secret rails could not be read: Forbidden"),
        (lambda: proxy.refuse(500, **read), "Secret rails could not be read: Internal Server Error"),
        (lambda: proxy.refuse(504, **read), "Secret rails could not be read: Gateway Timeout"),
        (lambda: proxy.refuse(503, verb="list", resource="secrets"), "The Secrets of namespace"),
        (lambda: proxy.cut(**read), "Secret rails could not be read: cannot reach"),
    ]
    rule = None
    for attempt, (inject, saying) in enumerate(faults):
        earlier, rule = rule, inject()
        if earlier:
            earlier.lift()
        site.apply(annotations={"attempt": str(attempt)}).reports("SecretReadFailed", saying)
    assert not audit.writes(user=controller.user, namespace=namespace, resource="secrets")
    rule.lift()
    site.apply().reports()
    assert site.values().items() >= before.items()


def test_a_value_that_arrives_between_read_and_write_wins(site, proxy, start_controller):
    site.put("unseal", {})
    held = [
        proxy.hang(verb="patch", name="unseal"),
        proxy.hang(verb="create", where=lambda r: b'"token"' in r.body),
    ]
    start_controller(PROGRAM, proxy=proxy)
    site.apply()
    eventually(lambda: all(rule.caught for rule in held))
    site.put("unseal", {"key": b"delivered-just-in-time"})
    site.put("token", {"token": b"delivered-just-as-well"})
    for rule in held:
        rule.lift()
    site.reports()
    assert site.values()["unseal", "key"] == b"delivered-just-in-time"
    assert site.values()["token", "token"] == b"delivered-just-as-well"


def test_a_refused_write_is_reported_without_the_value_and_retried(
    site, cluster, namespace, start_controller
):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]}
    quoting = {"expression": "!has(object.data) || !('token' in object.data)"}
    quoting["messageExpression"] = "'not ' + string(object.data.token)"
    own = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [rule], **own},
            "validations": [quoting],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": namespace, "validationActions": ["Deny"]},
    }
    for kind, spec in specs.items():
        policy = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "spec": spec}
        cluster.api.create(policy | {"metadata": {"name": namespace}})

    def enforced():
        try:
            site.api.create(manifests.secret("probe", {"token": "A"}), dry_run=True)
        except ApiError as error:
            return error.message

    start_controller(PROGRAM)
    assert eventually(enforced).endswith("not QQ==")
    site.apply().reports("SecretWriteFailed", "not [redacted]")
    assert ("unseal", "key") in site.values()
    for kind in specs:
        cluster.api.delete(kind, namespace)
    site.reports()


def test_two_racing_controllers_agree(site, proxy, start_controller):
    held = proxy.hang(verb="create", resource="secrets")
    rivals = [start_controller(PROGRAM, proxy=proxy, env=NO_LEASE, wait=False) for _ in range(2)]
    site.apply()
    # Each has made its own values for all five Secrets before either may write.
    eventually(lambda: len(held.caught) == 10, 120)
    offered = [json.loads(request.body) for request in held.caught]
    held.lift()
    site.reports()
    values = site.values()

    assert_consistent(values)
    for name in ("rails", "token", "unseal", "registry", "tls"):
        stored = {
            key: base64.b64encode(value).decode() for (secret, key), value in values.items() if secret == name
        }
        assert [body["data"] for body in offered if body["metadata"]["name"] == name].count(stored) == 1
    site.annotate(names.REISSUE, "tls@1")
    eventually(lambda: "tls@1" in site.get()["metadata"]["annotations"][names.MEMORY])
    assert_consistent(site.values())
    assert all(rival.running for rival in rivals)
    assert "ValueLost" not in {event["reason"] for event in site.api.list("Event")}


@pytest.fixture
def kill_after_every_write(site, proxy, start_controller):
    """Starts the controller again and again, and kills it at its first write. Gives the values after each."""
    controller = start_controller(PROGRAM, proxy=proxy, env=NO_LEASE, wait=False)
    controller.kill()

    def until(done):
        seen = []
        while not done():
            assert len(seen) < 30
            proxy.after_write(1, controller.kill)
            controller.start(wait=False)
            controller.wait(180)
            proxy.drain()  # A late write would be taken for the next process's first.
            seen.append(site.values())
        return seen

    return until


@pytest.mark.soak
def test_a_controller_killed_after_every_write_changes_no_value(site, kill_after_every_write):
    site.apply()
    seen = kill_after_every_write(lambda: condition(site.get(), "Ready", "True"))
    assert len(seen) > 5
    assert all(values.items() <= seen[-1].items() for values in seen)
    assert_consistent(seen[-1])

    site.annotate(names.REISSUE, "tls@1")
    later = kill_after_every_write(lambda: "tls@1" in site.get()["metadata"]["annotations"][names.MEMORY])
    assert_consistent(later[-1])
    assert {values["tls", "tls.key"] for values in later} == {later[-1]["tls", "tls.key"]}
    assert {name for (name, key), value in later[-1].items() if seen[-1][name, key] != value} == {
        "tls",
        "ca",
        "chain",
    }
