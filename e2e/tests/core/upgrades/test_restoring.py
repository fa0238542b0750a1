"""An export and an import never lead to a GitLab that is older than its database."""

import pyrage
import pytest

from bridge_lab.programs.checkout import SCRIPTS
from bridge_lab.programs.processes import run
from bridge_lab.resources.instance import static
from bridge_shared.release.record.secret import record_name

RECORD = record_name("GitLabCore", "gitlab")


@pytest.fixture
def secrets(cluster, namespace, tmp_path):
    identity, key, file = pyrage.x25519.Identity.generate(), tmp_path / "key", tmp_path / "gitlab.age"
    key.write_text(f"{identity}\n")
    arguments = {
        "export": ["gitlab", "-r", str(identity.to_public()), "-o", file],
        "import": [file, "-i", key],
    }
    program = (SCRIPTS / "kubectl-bridge", "secrets")
    return lambda verb: run(*program, verb, *arguments[verb], "-n", namespace, env=cluster.environment())


@pytest.mark.soak
def test_a_stale_record_and_a_lost_pin_do_not_take_gitlab_back(site, secrets):
    instance = site.running("10.3.0")
    stale = site.api.get("Secret", RECORD)["data"]
    site.publish("10.4.0")
    instance.edit(version=static("10.4.0"), chart={"values": {"global": {"gitlabVersion": "19.4.2"}}})
    instance.runs("10.4.0")
    site.controller.stop()
    site.api.patch("Secret", RECORD, {"data": stale})
    assert "chart 10.4.0, GitLab 19.4.2" in secrets("export")

    site.controller.start()
    instance.delete()
    site.api.delete("Secret", RECORD)
    assert "Recorded chart 10.4.0" in secrets("import")
    instance = site.create(static("10.4.0"))
    assert "migrated to 19.4.2" in instance.shows("Stalled", "True", "DowngradeRefused")["message"]
    assert instance.children("Deployment") == []
    instance.set_values({"global": {"gitlabVersion": "19.4.2"}})
    assert "19.4.2" in instance.runs("10.4.0")["gitlabVersion"]
