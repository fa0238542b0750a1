"""`kubectl-bridge values`."""

from typing import Annotated

import typer

from bridge_console import terminal
from bridge_console.commands.arguments import naming, options
from bridge_console.commands.arguments.naming import CoreName
from bridge_console.connection import Context, Kube, Kubeconfig, Namespace, with_cluster
from bridge_console.terminal import Format, Output


def values(
    ctx: typer.Context,
    name: CoreName = None,
    show_secrets: Annotated[bool, typer.Option("--show-secrets", help="Do not mask secret values.")] = False,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
    helm_charts: options.BundledCharts = None,
    dynamic_chart_repository: options.Repository = None,
    dynamic_chart_allow_http: options.AllowHttp = None,
    enable_dynamic_chart_pull: options.Pull = None,
    gitlab_manager_service_account: options.HookAccount = None,
) -> None:
    """Print the chart values that Helm would need to run the same GitLab."""
    from bridge_console.eject import checks, instance
    from bridge_console.eject.values import masked
    from bridge_console.settings import settings_from
    from bridge_shared.charts import documents
    from bridge_shared.charts.store import ChartStore

    settings = settings_from(ctx.params)

    async def work(kube: Kube) -> instance.Instance:
        resource = await naming.find_core(kube, namespace, name, "values")
        async with ChartStore("gitlab", settings) as store:
            return await instance.read(kube, resource, store, settings)

    found = with_cluster(work, kubeconfig, context)
    shown = found.values if show_secrets else masked(found.values, found.inputs.secrets)
    if output == Format.JSON:
        terminal.show_data(shown, output)
    else:
        typer.echo(f"# For the chart gitlab {found.chart.version}.\n{documents.dump(shown)}", nl=False)
    if shown != found.values:
        terminal.warn("Some values are masked. For a file that Helm can use, add --show-secrets.")
    if found.seen.spec.chart.patches:
        terminal.warn("No value stands for spec.chart.patches. Helm needs a post-renderer for them.")
    if why := next(checks.unsettled(found.resource, found.seen.record, found.seen.now), None):
        terminal.warn(f"These are the values of the spec, which may not be what runs. {why}")
