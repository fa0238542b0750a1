"""The GitLabCore controller. `ReleaseController.reconcile` calls its three parts in order."""

from pydantic import Field, SecretStr, field_validator

from bridge_core.model.snapshot import GitLabSnapshot
from bridge_core.notify.notifier import Notifier
from bridge_core.notify.receivers import receivers_of
from bridge_core.observe.backups import SCHEDULED_JOBS
from bridge_core.observe.gitlab import observe_gitlab
from bridge_core.plan.planner import plan_gitlab
from bridge_core.plan.procedure import PROCEDURE
from bridge_core.status import metrics
from bridge_core.status.conditions import gitlab_status
from bridge_shared.api.gitlabcore import GitLabCore
from bridge_shared.charts.settings import ChartSettings
from bridge_shared.gitlab_record import GitLabRecord
from bridge_shared.kube.objects import ORBIT, Object
from bridge_shared.release.model.plan import Plan
from bridge_shared.release.model.snapshot import Snapshot
from bridge_shared.release.observe.watches import release_watches
from bridge_shared.release.reconcile import ReleaseController
from bridge_shared.runtime.controller import Key, Pass, Watch
from bridge_shared.runtime.report import Report
from bridge_shared.runtime.settings import Settings


class CoreSettings(Settings, ChartSettings):
    gitlab_manager_service_account: str = Field(
        "gitlab-manager",
        description="The ServiceAccount that the chart's hook Jobs run as, in each instance's namespace.",
    )
    notify_urls: SecretStr | None = Field(
        None,
        description="The Apprise URLs to notify of upgrades and faults, separated by commas or spaces.",
    )

    @field_validator("notify_urls")
    @classmethod
    def _names_receivers(cls, value: SecretStr | None) -> SecretStr | None:
        return (
            value
            if value and value.get_secret_value().strip() and receivers_of(value.get_secret_value())
            else None
        )


class CoreController(ReleaseController[GitLabCore]):
    name = "gitlabcore-controller"
    model = GitLabCore
    finalizer = "gitlabcore.apps.gitlab.com/finalizer"
    watches = (*release_watches(GitLabCore.KIND), Watch(ORBIT), SCHEDULED_JOBS)
    chart = "gitlab"
    procedure = PROCEDURE
    record_model = GitLabRecord
    keeps_record = True  # It knows what version the database is at, and the database outlives the resource.
    spec_missing = "The resource has no spec, so there is nothing to install. Add a spec with spec.version."

    def __init__(self, settings: CoreSettings) -> None:
        super().__init__(settings)
        self._account = settings.gitlab_manager_service_account
        urls = settings.notify_urls
        self._notifier = Notifier(receivers_of(urls.get_secret_value())) if urls else None

    async def observe(self, run: Pass[GitLabCore], snapshot: Snapshot) -> GitLabSnapshot:
        return await observe_gitlab(run, snapshot, await self.renders.store.catalog(), self._account)

    def plan(self, snapshot: GitLabSnapshot) -> Plan:
        return plan_gitlab(snapshot)

    def status(self, snapshot: GitLabSnapshot, plan: Plan) -> Report:
        return gitlab_status(snapshot, plan)

    def before_status(self, run: Pass[GitLabCore]) -> None:
        if self._notifier:
            self._notifier.before_status(run)

    def after_status(self, run: Pass[GitLabCore], status: Object) -> None:
        if self._notifier:
            self._notifier.after_status(run.key, status)

    def forget(self, key: Key) -> None:
        if self._notifier:
            self._notifier.forget(key)

    def measure(self, key: Key, status: Object) -> None:
        metrics.record(key, status)
