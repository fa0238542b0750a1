"""`kubectl-bridge secrets`, against real clusters."""

import json
import subprocess
from datetime import UTC, datetime

import pyrage
import pytest
from typer.testing import CliRunner

from bridge_console.errors import CommandError
from bridge_console.main import app
from bridge_lab.assertions.leaks import LeakCheck
from bridge_lab.cluster.control_plane import Cluster
from bridge_lab.cluster.controllers import Controller
from bridge_lab.cluster.manifests import secret
from bridge_lab.programs.checkout import SCRIPTS
from bridge_lab.resources.instance import Instance, static
from bridge_shared.api.names import IMPORTED, SECRETS_EXPORTED, SUPPLIED_SECRETS
from bridge_shared.gitlab_record import GitLabRecord
from bridge_shared.kube.objects import annotations_of, data_of
from bridge_shared.release.record.model import Change, Revision
from bridge_shared.release.record.secret import SECRET_TYPE, decode, encode, record_name

RECORD = record_name("GitLabCore", "gitlab")
MEMORY = "bridge-secrets-memory.gitlab"
RAILS = b"production:\n  db_key_base: madeByTheHookJobOfChartNine\n"


class Backup:
    def __init__(self, directory, cluster, site):
        self.cluster, self.site = cluster, site
        self.identity = pyrage.x25519.Identity.generate()
        self.key, self.file = directory / "key.txt", directory / "gitlab.age"
        self.key.write_text(f"# created: today\n{self.identity}\n")

    def run(self, *arguments, cluster=None):
        verb, *rest = map(str, arguments)
        arguments = ["secrets", verb, "--kubeconfig", str((cluster or self.cluster).kubeconfig), *rest]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    def export(self, *options):
        to = ["-r", self.identity.to_public(), "-o", self.file]
        return self.run("export", "gitlab", "-n", self.site.api.namespace, *to, *options)

    def load(self, *options, **where):
        return self.run("import", self.file, "-i", self.key, *options, **where)

    def verify(self, *options, **where):
        return self.run("verify", self.file, "-i", self.key, *options, **where)


@pytest.fixture
def backup(tmp_path, cluster, site):
    return Backup(tmp_path, cluster, site)


@pytest.fixture
def chart_nine(site):
    """Secrets that hook Jobs made, and the record that names them. No GitLabSecrets."""
    site.put("rails", {"secrets.yml": RAILS})
    site.put("token", {"token": b"alsoMadeByTheHookJob"})
    put_record(site, version="9.9.1", guarded={"rails": "rails"}, secrets=["rails", "token"])
    return site


def put_record(site, **fields):
    site.api.apply(secret(RECORD) | {"type": SECRET_TYPE, "data": encode(GitLabRecord(**fields))})


def recorded(site):
    return decode(site.api.get("Secret", RECORD), GitLabRecord)


def installing(version, **fields):
    target = Revision(version=version, chart_digest="", inputs="", capabilities="", objects=[], **fields)
    return Change(number=1, operation="Install", holder="", base=[], target=target, since=datetime.now(UTC))


@pytest.mark.soak
def test_the_restore_drill(controller, site, site_at, backup, namespace):
    site.apply().reports()
    put_record(site, uid="old", version="10.3.2", schema_version="10.3.2")
    assert "7 Secrets" in backup.export()
    assert "It matches" in backup.verify()
    assert backup.file.stat().st_mode & 0o777 == 0o600
    assert site.values()["token", "token"] not in backup.file.read_bytes()

    with Cluster() as new, Controller(new, "gitlab-secrets-controller"):
        with pytest.raises(CommandError, match=f'namespaces "{namespace}" not found'):
            backup.load(cluster=new)
        imported_first = site_at(new.api.within(new.create_namespace(namespace)))
        with LeakCheck(new, namespace):
            backup.load(cluster=new)
            assert "production.db_key_base" in str(data_of(imported_first.api.get("Secret", MEMORY)))
            imported_first.apply().reports()

        applied_first = site_at(new.api.within(new.create_namespace("other")))
        with LeakCheck(new, "other"):
            supplied = ",".join({name for name, _ in site.values()})
            applied_first.apply(annotations={SUPPLIED_SECRETS: supplied}).reports("WaitingForSuppliedSecret")
            backup.load("-n", "other", cluster=new)
            applied_first.reports()

        for restored in (imported_first, applied_first):
            assert restored.values() == site.values()
            assert restored.api.get("Secret", "tls")["type"] == "kubernetes.io/tls"
            assert (recorded(restored).database_version, recorded(restored).uid) == ("10.3.2", "")
            assert "It matches" in backup.verify("-n", restored.api.namespace, cluster=new)


def test_an_instance_on_chart_nine_is_exported_and_restored(chart_nine, backup, audit, namespace):
    before = chart_nine.values()
    assert "2 Secrets" in backup.export()
    for name in ("rails", "token", RECORD):
        chart_nine.api.delete("Secret", name)
    assert "Recorded chart 9.9.1" in backup.load()
    assert chart_nine.values() == before
    assert (recorded(chart_nine).version, recorded(chart_nine).guarded) == ("9.9.1", {"rails": "rails"})
    mark = audit.mark()
    backup.load()
    assert not audit.since(mark).writes(namespace=namespace, resource="secrets")


def test_import_replaces_a_different_value_only_when_told_to(chart_nine, backup):
    before = chart_nine.values()
    backup.export()
    chart_nine.api.delete("Secret", "rails")
    chart_nine.put("token", {"token": b"rotatedSinceTheExport"})
    with pytest.raises(CommandError, match=r"rails: not in the cluster\n  token: different: token$"):
        backup.verify()
    with pytest.raises(CommandError, match="nothing was written:\n  token: token\n"):
        backup.load()
    assert chart_nine.values() == {("token", "token"): b"rotatedSinceTheExport"}
    backup.load("--only", "rails")
    assert chart_nine.values() == before | {("token", "token"): b"rotatedSinceTheExport"}
    assert "token: replaced token" in backup.load("--overwrite")
    assert chart_nine.values() == before


def test_import_never_takes_a_recorded_version_back(chart_nine, backup):
    backup.export()
    put_record(chart_nine, version="9.11.0")
    assert "stays recorded at chart 9.11.0" in backup.load()
    assert recorded(chart_nine) == GitLabRecord(version="9.11.0")


def test_import_does_not_release_a_waiting_install_of_another_version(chart_nine, backup):
    backup.export()
    chart_nine.api.delete("Secret", "rails")
    put_record(chart_nine, change=installing("10.3.2"))
    with pytest.raises(CommandError, match=r"begun to install chart 10\.3\.2"):
        backup.load()
    assert chart_nine.api.find("Secret", "rails") is None
    put_record(chart_nine, change=installing("9.9.1"))
    backup.load()
    assert recorded(chart_nine).database_version == recorded(chart_nine).change.target.version == "9.9.1"


def test_gitlabs_version_counts_as_well_as_the_charts(chart_nine, backup):
    put_record(chart_nine, version="9.9.1", schema_gitlab_version="18.9.5", secrets=["rails"])
    assert "chart 9.9.1, GitLab 18.9.5" in backup.export()
    put_record(chart_nine, version="9.9.1", schema_gitlab_version="18.9.1", secrets=["rails"])
    with pytest.raises(CommandError, match=r"GitLab version: 18\.9\.5 in the file, 18\.9\.1 in the cluster"):
        backup.verify()
    assert "stays recorded at GitLab 18.9.1" in backup.load()
    put_record(chart_nine, change=installing("9.9.1", gitlab_version="18.9.1"))
    with pytest.raises(CommandError, match=r"begun to install GitLab 18\.9\.1"):
        backup.load()
    put_record(chart_nine, change=installing("9.9.1", gitlab_version="18.9.5"))
    backup.load()
    assert "It matches" in backup.verify()
    put_record(chart_nine, schema_version="9.9.1")
    backup.load()
    assert recorded(chart_nine).schema_gitlab_version == "18.9.5"


def test_export_spares_an_earlier_file_and_refuses_to_be_incomplete(chart_nine, backup):
    backup.file.write_bytes(b"last night's")
    with pytest.raises(CommandError, match="exists"):
        backup.export()
    chart_nine.api.delete("Secret", "rails")
    with pytest.raises(CommandError, match="lack values: rails"):
        backup.export("--force")
    assert backup.file.read_bytes() == b"last night's"
    assert "does not have them: rails" in backup.export("--force", "--allow-incomplete")
    assert list(json.loads(pyrage.decrypt(backup.file.read_bytes(), [backup.identity]))["secrets"]) == [
        "token"
    ]
    assert sorted(path.name for path in backup.file.parent.iterdir()) == ["gitlab.age", "key.txt"]


def test_only_a_complete_export_is_noted_on_the_instance(chart_nine, backup, cluster, namespace, tmp_path):
    instance = Instance(chart_nine.api).create(static("9.9.1"))
    reader = cluster.reader_kubeconfig(
        tmp_path / "reader", namespace, "gitlabcores", "gitlabsecrets", "secrets"
    )
    said = backup.export("--kubeconfig", reader)
    assert "Wrote" in said and "status will not know of it" in said and "forbidden" in said

    chart_nine.api.delete("Secret", "rails")
    backup.export("--force", "--allow-incomplete")
    assert SECRETS_EXPORTED not in annotations_of(instance.get())

    chart_nine.put("rails", {"secrets.yml": RAILS})
    began = datetime.now(UTC).replace(microsecond=0)
    backup.export("--force")
    assert (
        began <= datetime.fromisoformat(annotations_of(instance.get())[SECRETS_EXPORTED]) <= datetime.now(UTC)
    )


def test_an_import_marks_each_secret_that_is_the_exports_and_no_export_keeps_the_mark(chart_nine, backup):
    def marks():
        found = {
            it: annotations_of(chart_nine.api.get("Secret", it)).get(IMPORTED) for it in ("rails", "token")
        }
        return {name for name, at in found.items() if at and began <= datetime.fromisoformat(at)}

    began = datetime.now(UTC).replace(microsecond=0)
    backup.export()
    chart_nine.put("token", {"token": b"rotatedSinceTheExport"})
    with pytest.raises(CommandError, match="different values"):
        backup.load()
    assert marks() == set()
    backup.load("--only", "rails")
    assert marks() == {"rails"}
    chart_nine.api.delete("Secret", "rails")
    backup.load("--overwrite")
    assert marks() == {"rails", "token"}
    backup.export("--force")
    assert IMPORTED.encode() not in pyrage.decrypt(backup.file.read_bytes(), [backup.identity])


def test_a_failure_is_one_line_and_exit_code_one(cluster, backup):
    program = SCRIPTS / "kubectl-bridge"
    command = [
        program,
        "secrets",
        "export",
        "nope",
        "-r",
        str(backup.identity.to_public()),
        "-o",
        backup.file,
    ]
    done = subprocess.run(command, env=cluster.environment(), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (
        1,
        "error: namespace default has no instance nope with generated Secrets\n",
    )
