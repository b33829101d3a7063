"""`bayplan agent`."""

from pathlib import Path
from typing import Annotated

import typer

from bayplan.cli.numa import KUBELET_CONFIG, KUBELET_DIR, SYSFS, KubeletConfig, Sysfs
from bayplan.cli.options import Kubeconfig, KubeContext, Level, LogLevel


def agent(
    node_name: Annotated[
        str | None, typer.Option(envvar="NODE_NAME", help="This node's name. [default: the host's name]")
    ] = None,
    sysfs: Sysfs = SYSFS,
    kubelet_dir: Annotated[Path, typer.Option(help="The kubelet's root folder.")] = KUBELET_DIR,
    kubelet_config: KubeletConfig = KUBELET_CONFIG,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    log_level: LogLevel = Level.INFO,
) -> None:
    """Keep this node's NodeResourceTopology true."""
    import asyncio
    import re
    import signal
    import socket
    from contextlib import suppress

    from bayplan.agent.observer import Observer
    from bayplan.agent.reporter import Reporter
    from bayplan.formats.errors import InputError
    from bayplan.kube.client import connect
    from bayplan.kube.logs import configure_logs

    name = node_name or socket.gethostname().lower()
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?", name):
        raise InputError(f"--node-name: {name!r} is not a node's name")
    configure_logs(log_level)
    observer = Observer(name, sysfs, kubelet_dir, kubelet_config)

    async def report() -> None:
        async with connect(kubeconfig, context=context, requests_per_second=20, burst=20) as client:
            await Reporter(client, observer).run()

    async def until_stopped() -> None:
        task = asyncio.create_task(report())
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(until_stopped())
