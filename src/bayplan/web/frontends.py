"""Where a front end's own HTTP API and metrics are registered. Most front ends have neither."""

from collections.abc import Coroutine, Iterator

from bayplan.controllers.controller import Controller
from bayplan.kube.client import Connector
from bayplan.model.clock import Millis
from bayplan.web.yunikorn.metrics import Readings
from bayplan.web.yunikorn.routes import Rest


def serve_apis(controller: Controller, started: Millis, connect: Connector) -> Iterator[Coroutine[None, None, None]]:
    if address := controller.context.settings.yunikorn_address:
        yield Rest(controller, started).serve(address, connect)


def collectors(controller: Controller) -> list[Readings]:
    """New ones, for one scrape."""
    return [Readings(controller)] if controller.context.settings.as_yunikorn else []
