"""The chart's alerting rules, under Prometheus's own rule tester."""

import importlib
import pkgutil
import re

import pytest
import yaml
from prometheus_client import REGISTRY

from bridge_lab import debian
from bridge_lab.generate.subcharts import SUBCHARTS
from bridge_shared.api import reasons

DAY = 86400
RESOURCE = 'namespace="gitlab", name="gitlab"'


def condition(kind, type, status, reason):
    return (
        f'bridge_condition{{kind="{kind}", {RESOURCE}, type="{type}", status="{status}", reason="{reason}"}}'
    )


# An alert, a series with a value that raises it, and one that must not.
CASES = {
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
    "GitLabCoreSecretLost": (
        (condition("GitLabCore", "Ready", "False", "SecretLost"), 1),
        (condition("GitLabCore", "Ready", "False", "UpgradingRails"), 1),
    ),
    "SiphonRetainsWAL": (
        (condition("Siphon", "DataFlowing", "False", "WALRetained"), 1),
        (condition("Siphon", "DataFlowing", "False", "SinkEmpty"), 1),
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


def test_each_alert_fires_for_its_fault_only(run, groups, rules, tmp_path):
    assert rules.keys() == CASES.keys()
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": series, "values": f"{value}+0x60"}],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "1h",
                    "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if fires else [],
                }
            ],
        }
        for alert, pair in CASES.items()
        for (series, value), fires in zip(pair, (True, False), strict=True)
    ]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": groups}))
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": tests}))
    promtool = debian.program("prometheus").with_name("promtool")
    run(promtool, "test", "rules", "tests.yaml", cwd=tmp_path)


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
