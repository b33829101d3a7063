"""`bayplan numa`: what a kubelet does with sockets, cores, memory and devices."""

from pathlib import Path
from typing import Annotated

import typer

from bayplan.cli.options import Format, Output
from bayplan.model.numa import CpuOption, TopologyPolicy

SYSFS = Path("/sys")
KUBELET_DIR = Path("/var/lib/kubelet")
KUBELET_CONFIG = KUBELET_DIR / "config.yaml"

Sysfs = Annotated[Path, typer.Option(help="The folder that stands for /sys.")]
KubeletConfig = Annotated[Path, typer.Option(help="The kubelet's KubeletConfiguration.")]
Devices = Annotated[
    list[str] | None,
    typer.Option(
        metavar="RESOURCE=0,0,1,1",
        help="Each device's NUMA node; 0+1 for one near both, none for no affinity. Repeatable.",
    ),
]
StateDir = Annotated[
    Path | None,
    typer.Option(
        envvar="BAYPLAN_STATE_DIR",
        help="Where calls of `numa exec` keep their books. [default: bayplan in $XDG_RUNTIME_DIR, or in /run]",
    ),
]

numa = typer.Typer(help="See and use NUMA placement as a kubelet does it.", no_args_is_help=True, rich_markup_mode=None)


@numa.command()
def admit(
    files: Annotated[list[str], typer.Option("--filename", "-f", help="Pods: a file, a folder, or -. Repeatable.")],
    sysfs: Sysfs = SYSFS,
    kubelet_config: KubeletConfig = KUBELET_CONFIG,
    devices: Devices = None,
    output: Output = Format.TABLE,
) -> None:
    """Say what this kubelet would do with these pods."""
    from bayplan.cli.numa_admit import admit_pods

    admit_pods(files, sysfs, kubelet_config, devices or [], as_json=output is Format.JSON)


@numa.command()
def show(
    files: Annotated[
        list[str] | None, typer.Option("--filename", "-f", help="Draw these NodeResourceTopology objects instead.")
    ] = None,
    sysfs: Sysfs = SYSFS,
    kubelet_dir: Annotated[
        Path | None, typer.Option(help="Show what the running kubelet with this root folder has given out.")
    ] = None,
    kubelet_config: Annotated[Path | None, typer.Option(help="[default: config.yaml in --kubelet-dir]")] = None,
    devices: Devices = None,
    state_dir: StateDir = None,
) -> None:
    """Draw a machine, and who holds what."""
    from bayplan.cli.numa_show import show_machines

    show_machines(files or [], sysfs, kubelet_dir, kubelet_config, devices or [], state_dir)


@numa.command("exec", context_settings={"allow_interspersed_args": False})
def execute(
    command: Annotated[list[str], typer.Argument(help="The command and its arguments, after --.")],
    cpus: Annotated[int, typer.Option(min=1, help="How many.")],
    policy: Annotated[TopologyPolicy, typer.Option(help="A Topology Manager policy.")] = TopologyPolicy.RESTRICTED,
    option: Annotated[
        list[CpuOption] | None,
        typer.Option(metavar="NAME", help=f"A CPU Manager option: {', '.join(CpuOption)}. Repeatable."),
    ] = None,
    reserved_cpus: Annotated[str, typer.Option(metavar="0-1,8", help="CPUs never to take.")] = "",
    sysfs: Sysfs = SYSFS,
    state_dir: StateDir = None,
) -> None:
    """Run a command on exclusive, aligned CPUs of this machine."""
    from bayplan.cli.numa_exec import run_pinned

    run_pinned(command, cpus, policy, frozenset(option or ()), reserved_cpus, sysfs, state_dir)
