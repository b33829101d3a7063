"""`bayplan agent`."""

import re
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Annotated

import typer

from bayplan.cli.numa import KUBELET_DIR, SYSFS, Sysfs
from bayplan.cli.options import Kubeconfig, KubeContext, Level, LogLevel
from bayplan.objects.errors import InputError

if TYPE_CHECKING:
    from bayplan.agent.facts_file import Source


def agent(
    node_name: Annotated[
        str | None, typer.Option(envvar="NODE_NAME", help="This node's name. [default: the host's name]")
    ] = None,
    sysfs: Sysfs = SYSFS,
    procfs: Annotated[Path, typer.Option(help="The folder that stands for the node's /proc.")] = Path("/proc"),
    kubelet_dir: Annotated[Path, typer.Option(help="The kubelet's root folder.")] = KUBELET_DIR,
    kubelet_config: Annotated[
        Path | None, typer.Option(help="Its KubeletConfiguration, for when its command line cannot be read.")
    ] = None,
    mount: Annotated[
        list[str] | None,
        typer.Option(metavar="THERE=HERE", help="Where a folder of the node is in this container. Repeatable."),
    ] = None,
    facts_to: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Only read the node, and keep what is found in this file.")
    ] = None,
    facts_from: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Only report, from the file of another agent's --facts-to.")
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    log_level: LogLevel = Level.INFO,
) -> None:
    """Keep this node's NodeResourceTopology true."""
    from bayplan.agent.facts_file import FactsFile, keep_writing
    from bayplan.kube.logs import configure_logs

    if facts_to and facts_from:
        raise InputError("--facts-to and --facts-from are for two different processes")
    configure_logs(log_level)
    source = FactsFile(facts_from) if facts_from else _observer(sysfs, procfs, kubelet_dir, kubelet_config, mount or [])
    if facts_to:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        keep_writing(source, facts_to)
    name = node_name or socket.gethostname().lower()
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?", name):
        raise InputError(f"--node-name: {name!r} is not a node's name")
    _report(name, source, kubeconfig, context)


def _observer(sysfs: Path, procfs: Path, kubelet_dir: Path, config: Path | None, mounts: list[str]) -> "Source":
    from bayplan.agent.kubelet_process import Host
    from bayplan.agent.observer import Observer

    folders = {}
    for mount in mounts:
        there, _, here = mount.rpartition("=")
        if not (there.startswith("/") and here):
            raise InputError(f"--mount: {mount!r} is not like /etc=/host/etc")
        folders[PurePosixPath(there)] = Path(here)
    return Observer(sysfs, kubelet_dir, config, Host(procfs, folders))


def _report(node: str, source: "Source", kubeconfig: Path | None, context: str | None) -> None:
    import asyncio

    from bayplan.agent.reporter import Reporter
    from bayplan.kube.client import connect

    async def report() -> None:
        async with connect(kubeconfig, context=context, requests_per_second=20, burst=20) as client:
            await Reporter(client, node, source).run()

    async def until_stopped() -> None:
        task = asyncio.create_task(report())
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(until_stopped())
