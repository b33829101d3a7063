"""`bayplan sandbox`"""

import os
import shlex
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from bayplan.cli.options import Config
from bayplan.objects.errors import InputError


def sandbox(
    files: Annotated[
        list[str] | None,
        typer.Option("-f", "--filename", metavar="PATH", help="A cluster's dump, in place of the example. Repeatable."),
    ] = None,
    config: Config = None,
    nodes: Annotated[
        int | None, typer.Option(min=1, max=5000, metavar="N", help="How many make-believe GPU nodes. [default: 16]")
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, metavar="N", help="The dashboard's port. By default, a free one.")
    ] = None,
    taint_gpus: Annotated[
        bool, typer.Option("--taint-gpus", help="Taint the GPU nodes as a cloud does, and add nodes with no GPU.")
    ] = False,
) -> None:
    """Start a throwaway cluster on this machine. It has make-believe GPU nodes, queues and the dashboard."""
    if os.name != "posix":
        raise InputError("the sandbox does not run on Windows itself; use WSL")
    if files and (nodes or taint_gpus):
        raise InputError("--nodes and --taint-gpus shape the example, and do not go with -f; add Nodes to the files")

    from bayplan.cli.terminal import plain
    from bayplan.sandbox.errors import SandboxError

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    try:
        _run(files, config, nodes or 16, port, taint_gpus=taint_gpus)
    except KeyboardInterrupt:
        return
    except (SandboxError, OSError) as error:
        print("error:", "\n".join(map(plain, str(error).splitlines())), file=sys.stderr)
        raise typer.Exit(1) from None


def _run(files: list[str] | None, config: Path | None, nodes: int, port: int | None, *, taint_gpus: bool) -> None:
    from bayplan.cli import terminal
    from bayplan.configuration import configuration_documents, settings_from
    from bayplan.sandbox.cluster import APISERVER_FLAGS, Sandbox
    from bayplan.sandbox.configuration import set_aside
    from bayplan.sandbox.controlplane import ControlPlane
    from bayplan.sandbox.dump import Dump, counted
    from bayplan.sandbox.processes import is_free

    if port and not is_free(port):
        raise InputError(f"--port: cannot listen on 127.0.0.1:{port}; choose another, or leave it out")
    given, dump = configuration_documents(config) if config else [], Dump(files) if files else None
    settings, warnings = settings_from(given)
    if settings.beside_kueue:
        raise InputError("--config: besideKueue needs a running Kueue, and the sandbox has none")
    terminal.note(*warnings, *set_aside(given), *(dump.notes if dump else ()))
    plane = ControlPlane(*APISERVER_FLAGS)
    print("Starting Kubernetes and bayplan...", file=sys.stderr, flush=True)
    with plane:
        box = Sandbox(plane, Path(sys.argv[0]).resolve().parent, given)
        environment, first_job, busy_day = (
            shlex.quote(str(each)) for each in (box.environment, box.first_job, box.busy_day)
        )
        if dump:
            restore = box.start_from(dump, port)
            terminal.note(*restore.notes)
            contents, aim = counted(restore.made), "see what bayplan makes of them"
            commands = ["bayplan queues", "bayplan jobs -A", "bayplan explain"]
        else:
            box.start(nodes, port, taint_gpus=taint_gpus)
            contents = f"{nodes} make-believe GPU node{'s' * (nodes > 1)}"
            aim = "run a first job, and then a crowd of them"
            commands = [f"kubectl apply -f {first_job}", "kubectl get workloads,pods"]
            commands += [f"kubectl apply -f {busy_day}", "bayplan explain"]
        print(
            f"\nThe sandbox is up, with {contents}.\n\n"
            f"  dashboard   {box.dashboard}\n"
            f"  kubeconfig  {plane.kubeconfig}\n"
            f"  kubectl     {box.kubectl}\n\n"
            f"In another terminal, {aim}:\n",
            *(f"  {each}" for each in (f". {environment}", *commands)),
            "\nCtrl-C stops it and removes everything.",
            sep="\n",
            flush=True,
        )
        box.watch()
