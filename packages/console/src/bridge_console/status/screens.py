"""The views as text, for `status` and `history`."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from bridge_console.status import backups
from bridge_console.status.views import Health, NextUpgradeView, Overview, Progress, UpgradeView, Versions
from bridge_console.terminal import Cell, Line, Span, Tone, argument_for, elapsed, hanging, section, table
from bridge_shared.api.release import ReleaseEntry

_TONES: dict[str, Tone] = {
    Health.READY: Tone.GOOD,
    Health.STALLED: Tone.BAD,
    Health.MISSING: Tone.BAD,
    Health.UPGRADING: Tone.BUSY,
    Health.RESTORING: Tone.BUSY,
    Health.PROGRESSING: Tone.BUSY,
    "Succeeded": Tone.GOOD,
    "Failed": Tone.BAD,
    "InProgress": Tone.BUSY,
}
_MARKS = {
    Progress.DONE: Span("✓", Tone.GOOD),
    Progress.ACTIVE: Span("▶", Tone.BUSY),
    Progress.FAILED: Span("✗", Tone.BAD),
    Progress.PENDING: Span("·", Tone.DIM),
}
# Conditions that do not keep a resource from being Ready, with the status at which they deserve a look.
_NOTICES = {
    ("CertificatesValid", "False"),
    ("ChartUnchanged", "False"),
    ("Drifted", "True"),
    ("FieldsSupported", "False"),
    ("OrbitConnected", "False"),
    ("SpecDeferred", "True"),
    ("Supported", "False"),
    ("UpgradeRulesValid", "False"),
    ("UpgradeVersionsListed", "False"),
    ("ZeroDowntime", "False"),
    *((str(type), "False") for type in backups.WARNINGS),
}
_EVENTS = 5
_LOG_LINES = 8
_BAR = 24


def fleet(rows: Sequence[Overview], now: datetime, *, namespaces: bool) -> list[Line]:
    header = ["NAMESPACE", "NAME", "STATE", "TYPE", "CHART", "GITLAB", "ADD-ONS", "AGE", "NOTE"]
    cells = [_row(it, now) for it in rows]
    return table(header, cells) if namespaces else table(header[1:], [row[1:] for row in cells])


def instance(it: Overview, now: datetime) -> list[Line]:
    links = [(f"{link.kind} {link.name}", _word(link.health), link.version or "") for link in it.chain]
    workloads = [
        (
            f"{one.kind} {one.name}",
            Span(f"{one.available}/{one.desired}", Tone.PLAIN if one.rolled_out else Tone.WARN),
            f"{one.updated}/{one.desired}",
        )
        for one in it.workloads
    ]
    noted = (one for one in it.conditions if (one.type, one.status) in _NOTICES)
    notices = [(Span(one.type, Tone.WARN), one.message) for one in noted]
    events = [
        (
            f"{elapsed(one.at, now)} ago",
            Span(one.reason, Tone.WARN if one.warning else Tone.PLAIN),
            one.message,
        )
        for one in reversed(it.events[:_EVENTS])
    ]
    advice: list[Line] = []
    for one in it.next:
        advice += [[f"  {one.why}:"], ["    ", Span(one.command, Tone.BUSY)]]
    return [
        [Span(f"{it.kind} {it.namespace}/{it.name}", Tone.BOLD), "  ", _word(it.health)],
        *table([], [(Span(label, Tone.DIM), text) for label, text in _facts(it, now)], "  "),
        *(_upgrade(it.upgrade, now) if it.upgrade else []),
        *section("Notices", table([], notices, "  ")),
        *section("Resources", table([], links, "  ") if len(links) > 1 else []),
        *section("Workloads", table(["NAME", "READY", "UP-TO-DATE"], workloads, "  ") if workloads else []),
        *section("Events", table([], events, "  ")),
        *section("Next", advice),
    ]


def history(entries: Sequence[ReleaseEntry], now: datetime) -> list[Line]:
    rows = [
        (
            str(it.revision),
            it.action,
            it.version,
            _word(it.outcome),
            f"{it.started_at:%Y-%m-%dT%H:%M:%SZ}",
            elapsed(it.started_at, it.finished_at or now),
            it.message or "",
        )
        for it in entries
    ]
    return table(["REVISION", "ACTION", "CHART", "OUTCOME", "STARTED", "TOOK", "MESSAGE"], rows)


def _word(word: str) -> Span:
    return Span(word, _TONES.get(word, Tone.WARN))


def _row(it: Overview, now: datetime) -> list[Cell]:
    versions = it.versions
    links = (link for link in it.chain if it.kind == "GitLabCore" and link.kind in ("Siphon", "Orbit"))
    addons = [link.kind + ("" if link.health == Health.READY else f"({link.health})") for link in links]
    return [
        it.namespace,
        argument_for(it.kind, it.name),
        _word(it.health),
        (versions and versions.type) or "-",
        (versions and versions.running) or "-",
        (versions and versions.gitlab) or "-",
        ",".join(addons) or "-",
        elapsed(it.created_at, now),
        ", ".join(_notes(it)),
    ]


def _notes(it: Overview) -> Iterator[str]:
    if it.outage:
        yield "DOWN"
    if it.restore and it.restore.under_way:
        yield f"restore: {it.restore.phase}"
    if up := it.upgrade:
        yield f"to {up.to_version}: {up.hop} {up.step} ({up.steps_done}/{up.steps_total})"
    if it.cause and it.health in (Health.STALLED, Health.PROGRESSING):
        yield it.cause.reason
    elif it.stalled:
        yield it.stalled.reason
    if it.versions and it.versions.unlisted:
        yield "cannot check for versions"
    if it.versions and it.versions.failed_check:
        yield f"{it.versions.failed_check.version or 'version'} refused"
    if (gated := it.next_upgrade) and gated.not_before:
        yield f"{gated.version} waits until {gated.not_before:%Y-%m-%dT%H:%M:%SZ}"
    elif it.versions and it.versions.waiting:
        yield f"{gated.version if gated else it.versions.waiting} waits"
    if it.out_of_support:
        yield "out of support"
    if it.held:
        yield "held"


def _facts(it: Overview, now: datetime) -> Iterator[tuple[str, Cell]]:
    if it.outage:
        yield "Down", Span(it.outage.message, Tone.BAD)
    if it.stalled and it.health in (Health.SUSPENDED, Health.PENDING):
        yield "Stopped by", f"{it.stalled.reason}: {it.stalled.message}"
    if it.versions:
        yield from _versions(it.versions, it.next_upgrade, now)
    yield from backups.facts(it, now)
    if it.held:
        yield "Held", Span("No new hop starts.", Tone.WARN)
    if it.retry_pending:
        yield "Retry", "Asked for, and not taken up yet."
    if it.managed_by:
        yield "Managed by", it.managed_by
    refusal = it.versions and it.versions.failed_check
    if it.health == Health.SUSPENDED:
        yield "Suspended", Span("Nothing is changed or repaired, so this status may be old.", Tone.WARN)
    elif it.health == Health.PENDING:
        yield "Waiting", "No controller has seen this spec yet. If that lasts, check that it is running."
    elif it.cause and it.health != Health.DELETING:
        if since := it.cause.since:
            state = "Ready" if it.health == Health.READY else "Not ready"
            yield state, f"for {elapsed(since, now)}, since {since:%Y-%m-%dT%H:%M:%SZ}"
        told = it.upgrade and (it.upgrade.failure or it.health == Health.UPGRADING)
        restoring = it.restore and it.restore.unfinished and it.restore.message == it.cause.message
        refused = refusal and refusal.message == it.cause.message
        if it.health != Health.READY and not (told or restoring or refused):
            label = {Health.STALLED: "Stopped by", Health.STOPPED: "State"}.get(it.health, "Waiting")
            yield label, f"{it.cause.reason}: {it.cause.message}"


def _versions(it: Versions, gated: NextUpgradeView | None, now: datetime) -> Iterator[tuple[str, Cell]]:
    gitlab = f" (GitLab {it.gitlab})" if it.gitlab else ""
    newer = f" and {it.rolling_out}" if it.rolling_out else ""
    yield "Running", f"chart {it.running}{newer}{gitlab}" if it.running else "nothing yet"
    yield "Version", f"{it.type}, {it.selector}" if it.type else "not set"
    if it.unlisted:
        last = f" It last answered {elapsed(it.listed_at, now)} ago." if it.listed_at else ""
        yield "Not checked", Span(f"{it.unlisted.message}{last}", Tone.WARN)
    if it.target not in (None, it.running):
        yield "Target", f"chart {it.target}"
    if gated:
        due = gated.not_before
        when = f", not before {due:%Y-%m-%dT%H:%M:%SZ} (in {elapsed(now, due)})" if due else ""
        what = "GitLab" if it.available == it.running else "chart"  # The edit of a pin keeps the chart.
        later = f". Chart {it.waiting} follows" if it.waiting not in (None, gated.version) else ""
        yield "Up next", Span(f"{what} {gated.version}{when}{later}.", Tone.WARN)
        refusal = it.failed_check and it.failed_check.message
        for gate in gated.waits_for:
            yield "Waits for", str(gate.gate) if gate.message == refusal else f"{gate.gate}: {gate.message}"
    elif it.waiting:
        because = f" {it.waiting_because.message}" if it.waiting_because else ""
        yield "Up next", Span(f"chart {it.waiting}.{because}", Tone.WARN)
    if it.failed_check:
        yield "Refused", Span(f"{it.failed_check.reason}: {it.failed_check.message}", Tone.BAD)


def _upgrade(it: UpgradeView, now: datetime) -> list[Line]:
    filled = _BAR * it.steps_done // it.steps_total
    progress = f" {it.steps_done} of {it.steps_total} steps, begun {elapsed(it.started_at, now)} ago"
    bar = Span("█" * filled, Tone.BUSY), Span("░" * (_BAR - filled), Tone.DIM)
    lines: list[Line] = [["  ", *bar, progress]]
    for hop in it.hops:
        lines.append(["  ", _MARKS[hop.state], f" {hop.version}"])
        for step in hop.steps if hop.version == it.hop else ():
            current = step.name == it.step
            title = f" {step.name:<15} {step.title}"
            since = f", for {elapsed(it.since, now)}" if current and it.since else ""
            tone = Tone.BOLD if current else Tone.PLAIN
            lines.append(["    ", _MARKS[step.state], Span(title, tone), since])
            lines += _details(it) if current else []
    return section(f"Upgrade from {it.from_version} to {it.to_version}", lines)


def _details(it: UpgradeView) -> list[Line]:
    indent = " " * 8
    if (failure := it.failure) is None:
        return hanging([indent], it.waiting_for) if it.waiting_for else []
    migrated = "Migrations have run. Finish the upgrade, or restore a backup."
    schema = migrated if it.schema_changed else "No migration has run."
    said = f"{failure.reason}, attempt {failure.attempt}: {failure.message}"
    tail = (failure.log_tail or "").splitlines()[-_LOG_LINES:]
    log: list[Line] = [[indent, Span("│ ", Tone.DIM), line] for line in tail]
    return [*hanging([indent], Span(said, Tone.BAD)), *log, [indent, schema]]
