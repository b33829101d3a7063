"""`bayplan dashboard`"""

from typing import Annotated

import typer

from bayplan.cli.options import At, Config, DashboardHistory, Example, Files, Kubeconfig, KubeContext, moment_of


def dashboard(
    files: Files = None,
    example: Example = False,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    config: Config = None,
    at: At = None,
    history: DashboardHistory = None,
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="NUMBER", help="On 127.0.0.1.")] = 8470,
) -> None:
    """Serve the dashboard, until Ctrl-C. It shows a dump, a simulation or a copy of a cluster. It only reads."""
    import asyncio
    from functools import partial

    from bayplan.api import survey
    from bayplan.cli import terminal
    from bayplan.kube.client import connect
    from bayplan.web.dashboard.routes import Dashboard

    view, notes = survey(files or (), example, kubeconfig, context, config, moment_of(at, example))
    terminal.note(*notes)

    announce = partial(print, f"The dashboard is at http://127.0.0.1:{port}/ until you press Ctrl-C.", flush=True)
    connector = partial(connect, kubeconfig, context=context)
    asyncio.run(Dashboard(view.controller, None, history).serve(("127.0.0.1", port), connector, announce))
