"""What the controllers of both add-ons read."""

from datetime import timedelta

from pydantic import Field

from bridge_shared.charts.settings import BundledChartSettings
from bridge_shared.runtime.settings import Duration, Settings


class AddOnSettings(Settings, BundledChartSettings):
    prerequisite_check_interval: Duration = Field(
        timedelta(minutes=1),
        description="How often the servers of a resource with spec.checks.enabled are checked.",
    )
    prerequisite_check_timeout: Duration = Field(
        timedelta(seconds=15), description="How long the checks of one server may take."
    )
