"""Settings are environment variables, each with a flag of the same name. A bad one stops the start."""

import argparse
import re
import socket
import sys
from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, ByteSize, Field, ValidationError, field_validator
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, SettingsConfigDict

from bridge_shared.api.durations import format_duration, parse_duration

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_ADDRESS = re.compile(r"\[?(?P<host>[\w.:-]*?)\]?:(?P<port>\d{1,5})")


def _duration(value: Any) -> Any:
    duration = parse_duration(value) if isinstance(value, str) else value
    if duration == timedelta(0):
        raise ValueError("must be longer than 0s")
    return duration


Duration = Annotated[timedelta, BeforeValidator(_duration)]


class Settings(BaseSettings):
    """What every controller reads."""

    model_config = SettingsConfigDict(env_ignore_empty=True)

    watch_namespace: str = Field(
        "", description="The namespaces to manage, separated by commas. If empty, all of them."
    )
    watch_label_selector: str = Field(
        "",
        description="Manage only the resources that match this label selector: one shard of a fleet.",
    )
    health_bind_address: str = Field(":8081", description="Where /healthz, /readyz and /metrics are served.")
    leader_election: bool = Field(
        True, description="Elect a leader with a Lease, so that only one replica is active."
    )
    lease_duration: Duration = Field(
        timedelta(seconds=15),
        description="How long a standby waits for a leader that has stopped renewing the Lease. At least 1s.",
    )
    pod_name: str = Field(
        default_factory=socket.gethostname,
        description="The name of this process in the Lease. By default, the host name.",
    )
    pod_namespace: str = Field(
        "", description="The namespace of the Lease. By default, that of the credentials."
    )
    resync_interval: Duration = Field(
        timedelta(minutes=30),
        description="How often each resource is checked in full, even if no change was noticed.",
    )
    reference_poll_interval: Duration = Field(
        timedelta(minutes=1),
        description="How often referenced Secrets and ConfigMaps are checked for a change.",
    )
    reconcile_timeout: Duration = Field(
        timedelta(minutes=15),
        description="How long one reconcile, with its chart pull and render, may take before it restarts.",
    )
    api_error_grace: Duration = Field(
        timedelta(seconds=30),
        description="How long API errors must last before the status of a healthy resource shows them.",
    )
    liveness_timeout: Duration = Field(
        timedelta(minutes=5),
        description="How long a watch may be down, or a reconcile overdue, before /healthz fails.",
    )
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = Field(
        "info", description="The least severe level that is logged: debug, info, warning or error."
    )

    @property
    def namespaces(self) -> list[str]:
        return _split(self.watch_namespace)

    @property
    def scopes(self) -> list[str | None]:
        """The namespaces to list, where None stands for all of them."""
        return [*self.namespaces] or [None]

    @property
    def health_address(self) -> tuple[str | None, int]:
        return _address(self.health_bind_address)

    @field_validator("watch_namespace")
    @classmethod
    def _names_namespaces(cls, value: str) -> str:
        for name in _split(value):
            if not _NAMESPACE.fullmatch(name):
                raise ValueError(f"{name!r} is not a namespace name")
        return value

    @field_validator("lease_duration")
    @classmethod
    def _lasts_a_second(cls, value: timedelta) -> timedelta:
        if value < timedelta(seconds=1):
            raise ValueError("must be at least 1s")
        return value

    @field_validator("health_bind_address")
    @classmethod
    def _names_a_port(cls, value: str) -> str:
        _address(value)
        return value


def _split(value: str) -> list[str]:
    return sorted({name.strip() for name in value.split(",") if name.strip()})


def _address(value: str) -> tuple[str | None, int]:
    match = _ADDRESS.fullmatch(value)
    if not match or int(match["port"]) > 65535:
        raise ValueError(f"{value!r} is not an address such as :8081 or 127.0.0.1:8081")
    return match["host"] or None, int(match["port"])


def written_default(field: FieldInfo) -> str:
    """A setting's default as a user would write it, or nothing."""
    match field.default:
        case timedelta():
            return format_duration(field.default)
        case ByteSize():
            return field.default.human_readable().replace(".0", "")
        case bool():
            return str(field.default).lower()
    return "" if field.default_factory or not field.default else str(field.default)


def complaints(error: ValidationError) -> Iterator[str]:
    """A line for each bad setting. None quotes its value, which may be a password."""
    for fault in error.errors(include_input=False):
        name = f" {str(fault['loc'][0]).upper()}" if fault["loc"] else ""
        yield f"bad setting{name}: {fault['msg'].removeprefix('Value error, ')}"


S = TypeVar("S", bound=Settings)


def load_settings(model: type[S]) -> S:
    """Read the environment and the command line, or exit naming each bad setting."""
    parser = argparse.ArgumentParser(
        epilog="Each flag is an environment variable too: --log-level is LOG_LEVEL. A flag wins.",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    for name, field in sorted(model.model_fields.items()):
        default = written_default(field)
        text = f"{field.description}{default and f' Default: {default}'}"
        parser.add_argument(f"--{name.replace('_', '-')}", metavar="VALUE", help=text.replace("%", "%%"))
    try:
        return model(**vars(parser.parse_args()))
    except ValidationError as error:
        print(*complaints(error), sep="\n", file=sys.stderr)
        raise SystemExit(2) from None
