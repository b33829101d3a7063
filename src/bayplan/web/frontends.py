"""Where a front end's own HTTP API and metrics are registered. Most front ends have neither."""

from collections.abc import Coroutine, Iterator

from bayplan.controllers.controller import Controller
from bayplan.kube.client import Connector
from bayplan.model.clock import Millis
from bayplan.web.yunikorn.metrics import QueueMetrics
from bayplan.web.yunikorn.routes import RestApi


def serve_apis(controller: Controller, started: Millis, connect: Connector) -> Iterator[Coroutine[None, None, None]]:
    if address := controller.context.settings.yunikorn_address:
        yield RestApi(controller, started).serve(address, connect)


def collectors(controller: Controller) -> list[QueueMetrics]:
    """New ones, for one scrape."""
    return [QueueMetrics(controller)] if controller.context.settings.as_yunikorn else []
