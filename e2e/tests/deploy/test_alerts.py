"""The chart's alerting rules, under Prometheus's own rule tester."""

import importlib
import pkgutil
import re

import pytest
import yaml
from prometheus_client import REGISTRY

from bridge_lab.generate.subcharts import SUBCHARTS
from bridge_lab.programs import debian
from bridge_shared.api import reasons

DAY = 86400
RESOURCE = 'namespace="gitlab", name="gitlab"'


def condition(kind, type, status, reason):
    return (
        f'bridge_condition{{kind="{kind}", {RESOURCE}, type="{type}", status="{status}", reason="{reason}"}}'
    )


RELEASE_KINDS = ("GitLabCore", "Siphon", "Orbit")
INSTALLED = [f'bridge_installed{{kind="{kind}", {RESOURCE}}}' for kind in RELEASE_KINDS]

# An alert, a series with a value that raises it, and one that must not.
CASES = {
    **{
        f"{kind}Unavailable": (
            (condition(kind, "Available", "False", "WorkloadsNotReady"), 1),
            (condition(kind, "Available", "True", "WorkloadsReady"), 1),
        )
        for kind in RELEASE_KINDS
    },
    **{
        f"{kind}Stalled": (
            (condition(kind, "Stalled", "True", "RenderFailed"), 1),
            (condition(kind, "Stalled", "False", "Reconciled"), 1),
        )
        for kind in ("GitLabCore", "GitLabSecrets", "Siphon", "Orbit")
    },
    "GitLabUpgradeFailed": (("bridge_upgrade_failed", 1), ("bridge_upgrade_start_time_seconds", 1)),
    "GitLabUpgradeBlocked": (
        (condition("GitLabCore", "Upgradeable", "False", "PreflightFailed"), 1),
        (condition("GitLabCore", "Upgradeable", "Unknown", "ChartPullFailed"), 1),
    ),
    "GitLabOutOfSupport": (
        (condition("GitLabCore", "Supported", "False", "OutOfSupport"), 1),
        (condition("GitLabCore", "Supported", "True", "Supported"), 1),
    ),
    "GitLabBackupOld": (
        ("bridge_last_backup_time_seconds", -2 * DAY),
        ("bridge_last_backup_time_seconds", -DAY),
    ),
    "GitLabBackupFailed": (
        (condition("GitLabCore", "BackedUp", "False", "BackupFailed"), 1),
        (condition("GitLabCore", "BackedUp", "False", "NoBackup"), 1),
    ),
    "GitLabCoreSecretLost": (
        (condition("GitLabCore", "Ready", "False", "SecretLost"), 1),
        (condition("GitLabCore", "Ready", "False", "UpgradingRails"), 1),
    ),
    "SiphonRetainsWAL": (
        (condition("Siphon", "DataFlowing", "False", "WALRetained"), 1),
        (condition("Siphon", "DataFlowing", "False", "SinkEmpty"), 1),
    ),
    "SiphonSlotLost": (
        (condition("Siphon", "DataFlowing", "False", "SlotLost"), 1),
        (condition("Siphon", "DataFlowing", "False", "SlotMissing"), 1),
    ),
    "GitLabSecretLost": (
        (condition("GitLabSecrets", "Ready", "False", "ValueLost"), 1),
        (condition("GitLabSecrets", "Ready", "False", "WaitingForSuppliedSecret"), 1),
    ),
    "GitLabCertificateExpiring": (
        ("bridge_certificate_expiry_timestamp_seconds", 29 * DAY),
        ("bridge_certificate_expiry_timestamp_seconds", 31 * DAY),
    ),
}


@pytest.fixture(scope="module")
def groups(render):
    objects = render({"global": {"monitoring": {"alerts": True}}})
    return [group for obj in objects if obj["kind"] == "PrometheusRule" for group in obj["spec"]["groups"]]


@pytest.fixture(scope="module")
def rules(groups):
    return {rule["alert"]: rule["expr"] for group in groups for rule in group["rules"]}


@pytest.fixture
def check(run, groups, tmp_path):
    """Takes pairs: series with a value for each minute, and the alerts that fire after an hour of them."""

    def check(cases, **more):
        tests = [
            {
                "interval": "1m",
                "input_series": [{"series": name, "values": values} for name, values in series.items()],
                "promql_expr_test": [
                    {
                        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                        "eval_time": "1h",
                        "exp_samples": [{"labels": f'{{alertname="{it}"}}', "value": 1} for it in firing],
                    }
                ],
                **more,
            }
            for series, firing in cases
        ]
        (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": groups}))
        (tmp_path / "tests.yaml").write_text(yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": tests}))
        promtool = debian.program("prometheus").with_name("promtool")
        run(promtool, "test", "rules", "tests.yaml", cwd=tmp_path)

    return check


@pytest.mark.soak
def test_each_alert_fires_for_its_fault_only(check, rules):
    assert rules.keys() == CASES.keys()
    check(
        (dict.fromkeys(INSTALLED, "1+0x60") | {series: f"{value}+0x60"}, firing)
        for alert, pair in CASES.items()
        for (series, value), firing in zip(pair, ([alert], []), strict=True)
    )


@pytest.mark.parametrize("kind", RELEASE_KINDS)
def test_unavailability_is_no_alert_in_a_first_install_or_for_a_moment(check, kind):
    down = condition(kind, "Available", "False", "WorkloadsNotReady")
    installed = dict.fromkeys(INSTALLED, "1+0x60")
    neighbour = f'bridge_installed{{kind="{kind}", namespace="gitlab", name="other"}}'
    on_new_leader = down.replace("}", ', pod="new"}')
    check(
        [
            ({down: "1+0x60", neighbour: "1+0x60"}, []),
            (installed | {down: "_x58 1 1 1"}, []),
            (installed | {down: "1+0x57 stale", on_new_leader: "_x58 1 1 1"}, [f"{kind}Unavailable"]),
        ]
    )


def test_a_gitlab_that_was_stopped_raises_no_alert(check):
    stopped = [condition("GitLabCore", it, "False", "Stopped") for it in ("Available", "Ready")]
    check([(dict.fromkeys([*INSTALLED, *stopped], "1+0x60"), [])])


def on_pod(series, pod):
    return series.replace("}", f', pod="{pod}"}}') if "{" in series else f'{series}{{pod="{pod}"}}'


@pytest.mark.soak
def test_no_timer_restarts_when_another_pod_leads(check):
    def handed_over(series, value):
        return {on_pod(series, "old"): f"{value}+0x59 stale", on_pod(series, "new"): f"_x60 {value}"}

    installed = {name: values for it in INSTALLED for name, values in handed_over(it, 1).items()}
    check((installed | handed_over(*fault), [alert]) for alert, (fault, _) in CASES.items())


def test_no_long_timer_restarts_while_no_pod_leads(check, groups):
    def with_gap(series, value):
        return {on_pod(series, "old"): f"{value}+0x56 stale", on_pod(series, "new"): f"_x59 {value} {value}"}

    installed = {name: values for it in INSTALLED for name, values in with_gap(it, 1).items()}
    slow = [rule["alert"] for group in groups for rule in group["rules"] if rule["for"] != "1m"]
    assert len(slow) > len(CASES) / 2
    check((installed | with_gap(*CASES[alert][0]), [alert]) for alert in slow)


def test_no_timer_restarts_when_the_reason_changes(check):
    def changed(before, after):
        return {before: "1+0x59 stale", after: "_x60 1"}

    varied = [it for it in CASES if it.endswith(("Stalled", "Blocked", "Unavailable", "Support"))]
    faults = {alert: CASES[alert][0][0] for alert in varied}
    pairs = {alert: (it, re.sub(r'reason="\w+"', 'reason="Other"', it)) for alert, it in faults.items()}
    pairs["GitLabUpgradeFailed"] = [f'bridge_upgrade_failed{{reason="{it}"}}' for it in ("One", "Other")]
    pairs["SiphonRetainsWAL"] = (
        condition("Siphon", "DataFlowing", "False", "SlotIdle"),
        condition("Siphon", "SlotAtRisk", "True", "ReplicationSlotRetained"),
    )
    installed = dict.fromkeys(INSTALLED, "1+0x60")
    check((installed | changed(*pair), [alert]) for alert, pair in pairs.items())


def test_an_alert_ends_with_its_fault_or_soon_after_its_resource(check):
    (stalled, _), (sound, _) = CASES["OrbitStalled"]
    (lost, _), _ = CASES["GitLabSecretLost"]
    check(
        [
            ({stalled: "1+0x59 stale", sound: "_x60 1"}, []),
            ({stalled: "1+0x55 stale"}, []),
            ({lost: "_x58 1 stale"}, []),
        ]
    )


def test_a_summary_has_the_reason_that_its_own_resource_has_now(check):
    def stalled(reason, name="gitlab"):
        return condition("Orbit", "Stalled", "True", reason).replace('name="gitlab"', f'name="{name}"')

    series = {stalled("Old"): "1+0x59 stale", stalled("New"): "_x60 1", stalled("Theirs", "other"): "_x60 1"}
    alert = {
        "exp_labels": {"kind": "Orbit", "namespace": "gitlab", "name": "gitlab", "severity": "warning"},
        "exp_annotations": {
            "summary": "Orbit gitlab/gitlab is stalled (New).",
            "description": "Nothing changes until someone acts. "
            "The message of its Stalled condition says how.",
        },
    }
    expected = [{"eval_time": "1h", "alertname": "OrbitStalled", "exp_alerts": [alert]}]
    check([(series, ["OrbitStalled"])], alert_rule_test=expected)


def test_every_metric_condition_and_reason_in_a_rule_exists(rules):
    for name in SUBCHARTS:
        importlib.import_module(f"bridge_{name.removesuffix('-controller')}.main")
    words = set()
    for module in pkgutil.iter_modules(reasons.__path__, f"{reasons.__name__}."):
        for enum in ("ConditionType", "Reason"):
            words.update(getattr(importlib.import_module(module.name), enum, ()))
    metrics = {metric.name for metric in REGISTRY.collect()}
    for alert, expression in rules.items():
        used = set(re.findall(r"bridge_\w+", expression))
        assert used and used <= metrics, alert
        for choices in re.findall(r'(?:type|reason)=~?"([^"]+)"', expression):
            assert set(choices.split("|")) <= words, alert
