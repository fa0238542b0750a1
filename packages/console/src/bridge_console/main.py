"""`kubectl-bridge`, which kubectl also runs as `kubectl bridge`."""

import os
import sys

import typer

from bridge_console import terminal
from bridge_console.commands import (
    adopt,
    controls,
    crds,
    demo,
    plan,
    prerequisites,
    report,
    secrets,
    status,
    ui,
)
from bridge_console.commands.backups import restore, taking
from bridge_console.commands.leaving import eject, values
from bridge_console.commands.pods import logs, toolbox
from bridge_console.errors import CommandError
from bridge_shared.errors import ReconcileError

_CONNECTION_OPTIONS = ("-n", "--namespace", "--context", "--kubeconfig")

# Help is plain text, as kubectl's is. Rich's tables cut long flags short in a narrow terminal.
app = typer.Typer(
    name="kubectl-bridge", no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)

app.command()(adopt.adopt)
app.command()(values.values)
app.command()(eject.eject)
for command in (status.status, status.history, logs.logs, plan.plan, *controls.COMMANDS, report.report):
    app.command()(command)
app.command(hidden=True)(controls.RELEASE)
app.command("exec")(toolbox.execute)
app.command()(taking.backup)
app.command()(taking.backups)
app.command()(restore.restore)
app.command()(crds.crds)
app.command()(prerequisites.prerequisites)
app.command()(demo.demo)
app.command()(ui.ui)
app.add_typer(secrets.app, name="secrets")
for registered in (*app.registered_commands, *secrets.app.registered_commands):
    # A summary that is given is wrapped. One that Typer derives is cut short.
    registered.short_help = str(registered.callback.__doc__).partition("\n")[0]


@app.callback()
def bridge() -> None:
    """Install GitLab on Kubernetes and keep it upgraded.

    An instance is one GitLab installation, described by a GitLabCore resource.
    """


def main() -> None:
    sys.argv[1:] = command_first(sys.argv[1:])
    try:
        app()
    except Exception as error:
        if os.environ.get("BRIDGE_TRACEBACK"):
            raise
        sys.exit(f"error: {terminal.plain(_explain(error))}")


def command_first(arguments: list[str]) -> list[str]:
    """As with kubectl, the options that choose a cluster may come before the command. The last one wins."""
    if "--" in arguments:  # What follows it belongs to another program.
        end = arguments.index("--")
        return command_first(arguments[:end]) + arguments[end:]
    arguments = [f"--namespace{it[2:]}" if it.startswith("-n=") else it for it in arguments]
    at, leading = 0, []
    while at < len(arguments) and arguments[at].partition("=")[0] in _CONNECTION_OPTIONS:
        leading.append(arguments[at : at + (1 if "=" in arguments[at] else 2)])
        at += len(leading[-1])
    rest = arguments[at:]
    repeated = {_option(it) for it in rest}
    return rest + [word for words in leading if _option(words[0]) not in repeated for word in words]


def _option(argument: str) -> str:
    return "--namespace" if argument.startswith("-n") else argument.partition("=")[0]


def _explain(error: Exception) -> str:
    if isinstance(error, CommandError | ReconcileError | OSError):
        return str(error)
    return f"unexpected {type(error).__name__}: {error}\nSet BRIDGE_TRACEBACK=1 to see where it came from."
