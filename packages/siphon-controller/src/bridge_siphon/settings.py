"""The Siphon controller's own settings."""

from datetime import timedelta
from pathlib import Path

from pydantic import ByteSize, Field, field_validator

from bridge_shared.addon.settings import AddOnSettings
from bridge_shared.charts.settings import RegistrySettings
from bridge_shared.runtime.settings import Duration
from bridge_siphon.tables import definitions


class SiphonSettings(AddOnSettings, RegistrySettings):
    siphon_tables_image: str = Field(
        f"registry.gitlab.com/gitlab-org/build/cng/gitlab-siphon-tables:v{definitions.VERSION_PLACEHOLDER}",
        description="The image with the table definitions, for a Siphon that does not name one.",
    )
    siphon_tables_ca_file: Path | None = Field(
        None, description="A PEM file with further CAs to trust for the registry of that image."
    )
    siphon_tables_check_interval: Duration = Field(
        timedelta(minutes=5),
        description="How often Bridge checks whether the image's tag points to new content.",
    )
    siphon_retained_wal_limit: ByteSize = Field(
        ByteSize(10 * 2**30),
        description="DataFlowing becomes False when the replication slot retains more WAL than this.",
    )

    @field_validator("siphon_tables_image")
    @classmethod
    def _names_an_image(cls, value: str) -> str:
        definitions.image_for(value, "0.0.0")
        return value
