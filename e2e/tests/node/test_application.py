"""The stand-in application breaks where GitLab does. Otherwise a clean upgrade would prove nothing."""

import pytest

from bridge_lab.node import pods
from bridge_lab.processes import CommandError

pytestmark = pytest.mark.node

PRE_ONLY = "SKIP_POST_DEPLOYMENT_MIGRATIONS=true"
MIGRATE = "/scripts/db-migrate"
WRITE = ("python3", "-m", "application", "database", "write_note", "note")


def as_minor(instance, minor, *command):
    return instance.run("env", f"STANDIN_VERSION=v19.{minor}.0", *command)


def test_code_and_schema_have_to_move_in_step(instance):
    as_minor(instance, 2, MIGRATE)
    with pytest.raises(CommandError, match=r"field_3.* does not exist"):
        as_minor(instance, 3, *WRITE)

    as_minor(instance, 3, PRE_ONLY, MIGRATE)
    as_minor(instance, 2, *WRITE)
    as_minor(instance, 3, *WRITE)

    as_minor(instance, 3, MIGRATE)
    with pytest.raises(CommandError, match=r"field_2.* does not exist"):
        as_minor(instance, 2, *WRITE)
    with pytest.raises(CommandError, match="needs the batched migration of 3"):
        as_minor(instance, 4, PRE_ONLY, MIGRATE)
    assert instance.sql("SELECT count(*) FROM notes") == "2"


def test_rails_fails_against_an_older_gitaly(instance):
    serve = ("python3", "-m", "application", "gitaly", "serve")
    pods.start(instance.api, "gitaly", *serve, port=8075, env={"STANDIN_VERSION": "v19.3.0"})
    call = ("python3", "-m", "application", "gitaly", "call", "gitaly")
    as_minor(instance, 2, *call)
    as_minor(instance, 3, *call)
    with pytest.raises(CommandError, match="Gitaly answered UNIMPLEMENTED"):
        as_minor(instance, 4, *call)
