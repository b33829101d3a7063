"""`bayplan explain`"""

import sys

from bayplan.cli.options import Config, Files, Format, Output


def explain(files: Files = None, config: Config = None, output: Output = Format.TABLE) -> None:
    """Say why pods and jobs wait."""
    import msgspec

    from bayplan.formats.configuration import read_configuration
    from bayplan.formats.documents import read_documents
    from bayplan.sim.explanation import Explainer
    from bayplan.sim.scenario import Scenario

    items = Explainer(Scenario(read_documents(files or ())), read_configuration(config)[0]).everything()
    sys.stdout.buffer.write(msgspec.json.encode({"items": items}) + b"\n")
