"""`bayplan sandbox`"""

import os
import shlex
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from bayplan.objects.errors import InputError


def sandbox(
    nodes: Annotated[int, typer.Option(min=1, max=5000, metavar="N", help="How many make-believe GPU nodes.")] = 16,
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

    from bayplan.cli.terminal import plain
    from bayplan.sandbox.errors import SandboxError

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    try:
        _run(nodes, port, taint_gpus=taint_gpus)
    except KeyboardInterrupt:
        return
    except (SandboxError, OSError) as error:
        print("error:", "\n".join(map(plain, str(error).splitlines())), file=sys.stderr)
        raise typer.Exit(1) from None


def _run(nodes: int, port: int | None, *, taint_gpus: bool) -> None:
    from bayplan.sandbox.cluster import APISERVER_FLAGS, Sandbox
    from bayplan.sandbox.controlplane import ControlPlane
    from bayplan.sandbox.processes import is_free

    if port and not is_free(port):
        raise InputError(f"--port: cannot listen on 127.0.0.1:{port}; choose another, or leave it out")
    plane = ControlPlane(*APISERVER_FLAGS)
    print("Starting Kubernetes and bayplan...", file=sys.stderr, flush=True)
    with plane:
        box = Sandbox(plane, Path(sys.argv[0]).resolve().parent)
        box.start(nodes, port, taint_gpus=taint_gpus)
        environment, first_job, busy_day = (
            shlex.quote(str(each)) for each in (box.environment, box.first_job, box.busy_day)
        )
        print(
            f"\nThe sandbox is up, with {nodes} make-believe GPU node{'s' * (nodes > 1)}.\n\n"
            f"  dashboard   {box.dashboard}\n"
            f"  kubeconfig  {plane.kubeconfig}\n"
            f"  kubectl     {box.kubectl}\n\n"
            "In another terminal, run a first job, and then a crowd of them:\n\n"
            f"  . {environment}\n"
            f"  kubectl apply -f {first_job}\n"
            "  kubectl get workloads,pods\n"
            f"  kubectl apply -f {busy_day}\n"
            "  bayplan explain\n\n"
            "Ctrl-C stops it and removes everything.",
            flush=True,
        )
        box.watch()
