"""The commands that set an annotation, such as `kubectl-bridge suspend`, `hold`, `stop` and `upgrade`."""

from collections.abc import Callable
from typing import Annotated

import typer

from bridge_console import terminal
from bridge_console.commands.arguments import naming
from bridge_console.commands.arguments.naming import CoreName, Name
from bridge_console.connection import Context, Kube, Kubeconfig, Namespace, with_cluster
from bridge_console.errors import CommandError

_FOR_OTHER_KINDS = ("suspend", "resume", "retry")
_NEVER_PASSED = {"Stopped": "a start", "Prerequisites": "its prerequisites", "Backup": "a backup"}


def _command(verb: str, summary: str, done: str, needless: str = "") -> Callable[..., None]:
    def command(
        name: Name = None, namespace: Namespace = None, context: Context = None, kubeconfig: Kubeconfig = None
    ) -> None:
        from bridge_console import controls
        from bridge_console.status import overview

        control = controls.Control(verb)

        async def work(kube: Kube) -> None:
            resource = await naming.find(kube, namespace, name)
            it = overview.summary(resource)
            if not controls.applies_to(control, it.kind):
                raise CommandError(f"`{verb}` has no meaning for {it.kind} {it.name}")
            changed = await controls.use(kube, control, resource)
            terminal.show([[f"{it.kind} {it.namespace}/{it.name} {done if changed else needless}"]])
            if it.suspended and verb not in ("suspend", "resume"):
                terminal.warn("It is suspended, so nothing happens until you resume it.")

        with_cluster(work, kubeconfig, context)

    if verb not in _FOR_OTHER_KINDS:
        command.__annotations__["name"] = CoreName
    command.__name__, command.__doc__ = verb, summary
    return command


def upgrade(
    name: CoreName = None,
    now: Annotated[
        bool, typer.Option("--now", help="Required. Confirms that the upgrade should start now.")
    ] = False,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="VERSION",
            help="Upgrade to this version, the one that spec.version selects, "
            "instead of an older one that is waiting.",
        ),
    ] = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Start a waiting upgrade now, overriding a hold and the schedule in spec.upgrade.

    It ignores holds, freezes, maintenance windows, minimumAge, after, and whether GitLab is healthy.

    It still waits if GitLab is stopped, if the checks before an upgrade fail, or for a backup or restore.
    """
    from bridge_console import controls
    from bridge_console.status import overview

    async def work(kube: Kube) -> None:
        resource = await naming.find(kube, namespace, name)
        it = overview.summary(resource)
        if not controls.applies_to(controls.Control.UPGRADE_NOW, it.kind) or it.versions is None:
            raise CommandError(f"`upgrade` has no meaning for {it.kind} {it.name}")
        version = controls.urgent_version(resource, to)
        gates = it.next_upgrade.waits_for if it.next_upgrade else []
        if not now:
            said = " ".join(str(gate.message) for gate in gates)
            raise CommandError(
                f"The upgrade to {version} starts by itself. {said} To start it at once, add --now."
            )
        await controls.use(kube, controls.Control.UPGRADE_NOW, resource, version)
        terminal.show(
            [[f"{it.kind} {it.namespace}/{it.name} goes to {version} as soon as its preflight passes."]]
        )
        for gate in gates:
            if awaited := _NEVER_PASSED.get(str(gate.gate)):
                terminal.warn(f"It still waits for {awaited}. {gate.message}")
        if (selected := it.versions.available) not in (None, version, it.versions.running):
            terminal.warn(
                f"Chart {selected} is newer, and keeps waiting. To take that too, add --to {selected}."
            )
        if it.suspended:
            terminal.warn("It is suspended, so nothing happens until you resume it.")

    with_cluster(work, kubeconfig, context)


def restart(
    name: CoreName = None,
    component: Annotated[
        str | None,
        typer.Argument(
            metavar="COMPONENT",
            help="Restart only this component (such as webservice, sidekiq or gitaly) or workload.",
        ),
    ] = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Restart GitLab's pods: first Gitaly, then Praefect, and then the rest."""
    from bridge_console import controls
    from bridge_console.status import overview

    async def work(kube: Kube) -> None:
        resource = await naming.find_core(kube, namespace, name, "restart")
        it, order = overview.summary(resource), await controls.restart(kube, resource, component)
        terminal.show([[f"{it.kind} {it.namespace}/{it.name} will restart {', '.join(order)}."]])
        if it.suspended:
            terminal.warn("It is suspended, so nothing happens until you resume it.")

    with_cluster(work, kubeconfig, context)


COMMANDS = (
    _command(
        "suspend",
        "Stop Bridge from changing or repairing a resource. GitLab keeps running.",
        "is suspended. Nothing is changed or repaired until you resume it.",
        "was already suspended.",
    ),
    _command("resume", "Let Bridge manage a suspended resource again.", "is resumed.", "was not suspended."),
    _command(
        "hold",
        "Pause upgrades until you run `unhold`.\n\n"
        "Bridge upgrades one minor version at a time. If the upgrade to one of them is past its first "
        "step, Prepare, Bridge finishes it and then pauses.",
        "is held. No new upgrade starts until you run `unhold`.",
        "was already held.",
    ),
    _command("unhold", "Allow upgrades again after `hold`.", "is no longer held.", "was not held."),
    _command(
        "retry",
        "Run a failed step or Job once more, with the current spec.",
        "will try again whatever has failed, with its current spec.",
    ),
    upgrade,
    _command(
        "stop",
        "Shut down GitLab's pods and keep its data.\n\n"
        "If an upgrade, a backup or a restore is in progress, Bridge first waits for a safe point.",
        "will stop. Its data is kept. To follow it, run `status`.",
        "was already asked to stop.",
    ),
    _command(
        "start",
        "Start GitLab again after `stop`.\n\n"
        "Gitaly starts first, and each workload gets back the number of replicas that it had.",
        "will start. To follow it, run `status`.",
        "was not stopped.",
    ),
    restart,
)
RELEASE = _command("release", "The earlier name of `unhold`.", "is released.", "was not held.")
