import sys
from datetime import timedelta

import pytest

from bridge_shared.charts.settings import ChartSettings
from bridge_shared.runtime.settings import Settings, load_settings, written_default


class Both(Settings, ChartSettings):
    pass


@pytest.fixture
def load(monkeypatch):
    def load(*flags, **variables):
        monkeypatch.setattr(sys, "argv", ["controller", *flags])
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return load_settings(Both)

    return load


def test_a_flag_wins_over_its_variable_and_an_empty_variable_is_unset(load):
    settings = load(
        "--lease-duration=1m",
        "--leader-election",
        "false",
        LEASE_DURATION="5s",
        WATCH_NAMESPACE="b, a,",
        HEALTH_BIND_ADDRESS="[::1]:90",
        LOG_LEVEL="",
    )
    assert (settings.lease_duration, settings.leader_election) == (timedelta(minutes=1), False)
    assert (settings.namespaces, settings.health_address, settings.log_level) == (
        ["a", "b"],
        ("::1", 90),
        "info",
    )


def test_chart_settings_are_parsed_and_the_password_is_not_shown(load):
    settings = load(
        "--allow-http-registries=a.test:5000,b.test",
        DYNAMIC_CHART_POLL_INTERVAL="500ms",
        DYNAMIC_CHART_CACHE_SIZE="1GiB",
        DYNAMIC_CHART_KEYRING="",
        DYNAMIC_CHART_PASSWORD="hunter2",
    )
    assert settings.allow_http_registries == ("a.test:5000", "b.test")
    assert settings.dynamic_chart_poll_interval.total_seconds() == 0.5
    assert settings.dynamic_chart_cache_size == 2**30
    assert settings.dynamic_chart_keyring is None
    assert settings.chart_credentials().password == "hunter2"
    assert "hunter2" not in repr(settings)


@pytest.mark.parametrize("as_flag", [False, True], ids=["variable", "flag"])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("WATCH_NAMESPACE", "Not_One"),
        ("HEALTH_BIND_ADDRESS", "8081"),
        ("HEALTH_BIND_ADDRESS", ":70000"),
        ("LEADER_ELECTION", "perhaps"),
        ("LEASE_DURATION", "15"),
        ("LEASE_DURATION", "10ms"),
        ("RESYNC_INTERVAL", "0s"),
        ("LOG_LEVEL", "loud"),
        ("DYNAMIC_CHART_REPOSITORY", "charts.test"),
        ("DYNAMIC_CHART_REPOSITORY", "file:///charts"),
        ("DYNAMIC_CHART_REPOSITORY", "https://user:hunter2@charts.test"),
        ("DYNAMIC_CHART_REPOSITORY", "https://user:hunter2/x@charts.test"),
        ("DYNAMIC_CHART_REPOSITORY", "https://charts.test/?token=hunter2"),
        ("DYNAMIC_CHART_REPOSITORY", "oci://registry.test/gitlab:10.0.0"),
        ("DYNAMIC_CHART_POLL_INTERVAL", "0s"),
        ("ALLOW_HTTP_REGISTRIES", "http://registry.test"),
    ],
)
def test_a_bad_setting_stops_the_start_and_is_named(load, capsys, name, value, as_flag):
    with pytest.raises(SystemExit, match="2"):
        load(f"--{name.lower().replace('_', '-')}={value}") if as_flag else load(**{name: value})
    printed = capsys.readouterr().err
    assert printed.startswith(f"bad setting {name}: ")
    assert "hunter2" not in printed


def test_an_unknown_flag_stops_the_start_and_is_named(load, capsys):
    with pytest.raises(SystemExit, match="2"):
        load("--lease=5s")
    assert "unrecognized arguments: --lease=5s" in capsys.readouterr().err


def test_help_describes_every_setting_whatever_the_environment_holds(load, capsys):
    with pytest.raises(SystemExit, match="0"):
        load("--help", LOG_LEVEL="loud")
    printed = " ".join(capsys.readouterr().out.split())
    assert all(f"--{name.replace('_', '-')} " in printed for name in Both.model_fields)
    assert "renewing the Lease. At least 1s. Default: 15s" in printed


def test_every_default_is_shown_as_it_can_be_given(load):
    shown = {name.upper(): written_default(field) for name, field in Both.model_fields.items()}
    assert load() == load(**shown)
