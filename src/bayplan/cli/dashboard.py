"""`bayplan dashboard`"""

from typing import Annotated

import typer

from bayplan.cli.options import At, Config, Example, Files, Kubeconfig, KubeContext

_BINDING_SECONDS = 0.2  # in which a port that is taken shows itself


def dashboard(
    files: Files = None,
    example: Example = False,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    config: Config = None,
    at: At = None,
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="NUMBER", help="On 127.0.0.1.")] = 8470,
) -> None:
    """Serve the dashboard on a dump, a simulation or a copy of a cluster, until Ctrl-C. It only reads."""
    import asyncio
    from functools import partial

    from bayplan.api import survey
    from bayplan.cli import terminal
    from bayplan.kube.client import connect
    from bayplan.web.dashboard.routes import Dashboard

    view, notes = survey(files or (), example, kubeconfig, context, config, "11h" if at is None and example else at)
    terminal.note(*notes)

    async def serve() -> None:
        listener = Dashboard(view.controller, None).serve(("127.0.0.1", port), partial(connect, kubeconfig))
        serving = asyncio.create_task(listener)
        await asyncio.wait([serving], timeout=_BINDING_SECONDS)
        if not serving.done():
            print(f"The dashboard is at http://127.0.0.1:{port}/ until you press Ctrl-C.", flush=True)
        await serving

    asyncio.run(serve())
