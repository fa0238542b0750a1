"""What a restore goes to: the backup, and the render of its version. Each refusal says what to do."""

from semver import Version

from bridge_core import versions
from bridge_core.backups import contents
from bridge_core.model.snapshot import GitLabSnapshot
from bridge_core.objects import images
from bridge_core.plan import refusals
from bridge_core.plan.backups import toolbox
from bridge_shared.api import names
from bridge_shared.api.fields.backups import RestoreRequest, read_id
from bridge_shared.api.reasons.core import Reason
from bridge_shared.errors import FinalError
from bridge_shared.gitlab_record import Backup
from bridge_shared.kube.objects import annotations_of, name_of
from bridge_shared.release.plan.begin import dry_run, rendered
from bridge_shared.release.record import secret
from bridge_shared.release.record.model import Revision


def refused(message: str) -> FinalError:
    return FinalError(Reason.RESTORE_REFUSED, message)


def backup_for(snapshot: GitLabSnapshot, request: RestoreRequest) -> Backup:
    """As the record has it. Of another instance's, or a forgotten one, only the ID and the request tell."""
    usual = read_id(request.backup)
    known = next((it for it in snapshot.record.backups if it.id == request.backup), None)
    backup = known or Backup(
        id=request.backup, gitlab_version=usual and usual.gitlab_version, started_at=request.at
    )
    if contents.DATABASE in backup.leaves_out:
        raise refused(f"Backup {backup.id} was taken with --skip db, so it has no database to restore.")
    edition = contents.edition(snapshot.spec, snapshot.own_values)
    if usual and usual.edition != edition:
        raise refused(f"Backup {backup.id} is of edition {usual.edition}. Set spec.edition to that first.")
    chart = request.chart_version or backup.chart_version or _likely_chart(snapshot, backup)
    if chart is None or not Version.is_valid(chart):
        raise refused(f"The chart version of backup {backup.id} is not known. Name it with --chart-version.")
    return backup.but(chart_version=chart)


def _likely_chart(snapshot: GitLabSnapshot, backup: Backup) -> str | None:
    """A chart's patch is usually GitLab's. `revision_for` finds out if it is not."""
    current, gitlab = snapshot.record.current, images.parse(backup.gitlab_version)
    if current and gitlab and images.parse(current.gitlab_version) == gitlab:
        return current.version
    minor = gitlab and versions.chart_minor_of(str(gitlab))
    return str(versions.parse(minor).replace(patch=gitlab.patch)) if gitlab and minor else None


def revision_for(snapshot: GitLabSnapshot, chart: str, gitlab_version: str | None) -> Revision:
    """The spec as it is now, at the backup's version. `backup-utility` would restore into any."""
    revision = rendered(snapshot, toolbox.present_inputs(snapshot).wanted(chart, snapshot.discovery))
    found, wanted = images.versions_in(revision), images.parse(gitlab_version)
    if wanted and (others := sorted({found.schema or wanted, *found.rails} - {wanted})):
        remedy = (
            f"Change {', '.join(snapshot.pins)}"
            if snapshot.pins
            else "Name its chart with --chart-version, or set global.gitlabVersion if it was pinned"
        )
        raise refused(f"The backup is of GitLab {wanted}, and chart {chart} would run {others[0]}. {remedy}.")
    current = snapshot.record.current
    refusals.refuse_losses(current.objects if current and snapshot.is_installed else [], revision)
    secret.refuse_if_too_large(snapshot.memo(secret.size_of, revision), current)
    return dry_run(snapshot, revision)


def rails_keys(snapshot: GitLabSnapshot, backup: Backup, revision: Revision) -> tuple[str, bool]:
    """The digest of the instance's keys, and whether anything here shows that they are the backup's."""
    found = toolbox.rails_secret(snapshot, revision)
    advice = "Import the secrets export of the instance that took it, with `kubectl bridge secrets import`."
    if found is None or (keys := contents.keys_digest(found)) is None:
        raise refused(f"The instance has no Rails Secret, and backup {backup.id} needs its own. {advice}")
    if backup.keys not in (None, keys):
        raise refused(f"Secret {name_of(found)} has other keys than backup {backup.id} needs. {advice}")
    is_own = any(it.id == backup.id for it in snapshot.record.backups)
    return keys, is_own or names.IMPORTED in annotations_of(found)
