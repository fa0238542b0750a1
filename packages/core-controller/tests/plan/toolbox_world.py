"""The stand-in for the cluster, with what backups and restores need."""

import base64

from bridge_shared.api import names
from bridge_shared.api.fields.backups import RestoreRequest
from bridge_shared.kube.objects import dig
from bridge_shared.release.model import questions as q

from .world import World

RULE = {"backup": {"maxAge": "12h"}}
HOP = ["pre", "post"]
FIRST_ID = "1767225600_2026_01_01_19.1.0-ee"
HELD = {names.HOLD_UPGRADES: "true"}


def rails_secret(key, **annotations):
    text = base64.b64encode(f"production:\n  db_key_base: {key}\n".encode()).decode()
    return {
        "kind": "Secret",
        "metadata": {"name": "rails", "annotations": annotations},
        "data": {"secrets.yml": text},
    }


class Site(World):
    """Its chart has a Toolbox with a schedule."""

    def __init__(self, extra_args=""):
        super().__init__()
        self.extra_args, self.answers = extra_args, {"Read": rails_secret("ours")}
        self.one_pass("10.1.0")

    def _answer(self, question):
        answer = super()._answer(question)
        if not isinstance(question, q.Render) or isinstance(answer, Exception):
            return answer
        image, command = f"toolbox:v{answer.gitlab_version}", f"backup-utility {self.extra_args}"
        container = {"name": "toolbox-backup", "image": image, "args": ["/bin/bash", "-c", command]}
        metadata = {"name": "toolbox", "namespace": "n", "labels": {"app": "toolbox"}}
        spec = {"template": {"spec": {"containers": [container]}}}
        cron_job = {"apiVersion": "batch/v1", "kind": "CronJob", "spec": {"jobTemplate": {"spec": spec}}}
        toolbox = {"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"template": {"spec": {}}}}
        return answer.but(
            objects=[*answer.objects, *(it | {"metadata": metadata} for it in (cron_job, toolbox))]
        )

    def jobs(self, version, **options):
        """The backups, checks, restores and migrations that three passes start."""
        self.said = [it for _ in range(3) for it in self.one_pass(version, **options)]
        started = (it.rpartition(": ")[2] for it in self.said)
        return [it for it in started if it in ("backup", "check", "restore", "pre", "post", "all")]

    def back_up(self, version="10.1.0"):
        assert self.jobs(version, annotations={names.BACKUP: str(self.now)}) == ["backup"]
        return self.record.backups[0].id

    def request(self, backup=FIRST_ID, **more):
        request = RestoreRequest(**{"backup": backup, "uid": "uid", "at": self.now} | more)
        return HELD | {names.RESTORE: request.model_dump_json(by_alias=True)}

    def replicas(self):
        return dig(self.live["apps/Deployment/web"], "spec", "replicas")

    def is_suspended(self):
        return bool(self.live["batch/CronJob/toolbox"]["spec"].get("suspend"))
