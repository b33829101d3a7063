"""`bayplan simulate`"""

import sys
from typing import Annotated

import typer

from bayplan.cli.options import Config, Files, Format, Output


def simulate(
    files: Files = None,
    at: Annotated[list[str] | None, typer.Option("--at", metavar="TIME")] = None,
    config: Config = None,
    output: Output = Format.TABLE,
) -> None:
    """Run the scheduler on files, in virtual time."""
    import msgspec

    from bayplan.formats.configuration import read_configuration
    from bayplan.formats.documents import read_documents
    from bayplan.formats.times import parse_duration
    from bayplan.sim.scenario import Scenario
    from bayplan.sim.simulation import Simulation

    simulation = Simulation(Scenario(read_documents(files or ())), read_configuration(config)[0])
    for moment in map(parse_duration, at) if at else [None]:
        simulation.run(moment)
        items = list(simulation.objects())
        sys.stdout.buffer.write(msgspec.json.encode({"apiVersion": "v1", "kind": "List", "items": items}) + b"\n")
