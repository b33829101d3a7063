"""`bayplan run`"""

from enum import StrEnum
from typing import Annotated

import typer

from bayplan.cli.options import Config, Kubeconfig, KubeContext


class Level(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def run(
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    config: Config = None,
    log_level: Level = Level.INFO,
    validate: Annotated[bool, typer.Option("--validate", hidden=True)] = False,
) -> None:
    """Schedule a cluster: queued Jobs as gangs, and other pods that name this scheduler."""
    import logging

    from bayplan.formats.configuration import read_configuration
    from bayplan.kube.logs import configure_logs
    from bayplan.live.service import serve

    settings, warnings = read_configuration(config)
    configure_logs(log_level.upper())
    for warning in warnings:
        logging.getLogger("bayplan").warning(warning)
    serve(kubeconfig, context, settings, validating=validate)
