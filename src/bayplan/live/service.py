"""The `bayplan run` process."""

import asyncio
import gc
import logging
import signal
from pathlib import Path

import uvloop

from bayplan.engine.engine import Engine
from bayplan.formats.errors import InputError
from bayplan.kube.client import connect
from bayplan.lifecycle.controller import Controller
from bayplan.lifecycle.events import Events
from bayplan.live.driver import Driver
from bayplan.model.settings import Settings

_log = logging.getLogger(__name__)


def serve(kubeconfig: Path | None, context: str | None, settings: Settings, *, validating: bool = False) -> None:
    """Until SIGTERM or SIGINT. Raises InputError."""
    # Nearly all that is allocated lives as long as its pod, so frequent collections would find nothing.
    gc.set_threshold(50_000, 20, 100)
    try:
        uvloop.run(_serve(kubeconfig, context, settings, validating))
    except asyncio.CancelledError:
        _log.info("stopped")
    except InputError:
        raise
    except Exception:
        _log.exception("stopped by a fault in bayplan; a restart rebuilds everything from the cluster")
        raise SystemExit(1) from None


async def _serve(kubeconfig: Path | None, context: str | None, settings: Settings, validating: bool) -> None:
    task = asyncio.current_task()
    assert task
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    rate, burst = settings.requests_per_second, settings.request_burst
    async with connect(kubeconfig, context=context, requests_per_second=rate, burst=burst) as client:
        _log.info("starting", extra={"server": client.server, "schedulerNames": settings.scheduler_names})
        await Driver(client, Controller(Engine.empty(settings, validating=validating), Events())).run()
