"""Refreshes the reasons and start forecasts at the head of each queue: seldom, in small pieces, and in a lull."""

import gc
import time
from collections.abc import Iterator

from bayplan.controllers.controller import Controller
from bayplan.web.pacing import within

INTERVAL = 30.0
"""The least number of seconds between two refreshes."""

FORECAST_SECONDS = 3.0
"""Of CPU, for one refresh. Workloads that would start later than that reaches get reasons, and no forecast."""

_SETTLING = 2.0  # seconds from a change to the refresh that it causes
_PIECE = 0.005
_REST = 0.02


class Refresher:
    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._seen: object = None
        self._earliest = self._next_reading = 0.0
        self._due: float | None = None
        self._work: Iterator[None] | None = None

    def step(self, moment: float, *, calm: bool) -> float | None:
        """Gives the moment at which it wants to be called again."""
        controller, view = self._controller, self._controller.engine.view
        reading_at = None
        if rules := view.settings.past_usage:
            if moment >= self._next_reading:
                controller.statuses.refresh()
                self._next_reading = moment + max(INTERVAL, rules.sampling_interval / 1000)
            reading_at = self._next_reading
        state = view.revision
        if self._due is None and state != self._seen and (view.queued or view.preemptors):
            self._due = max(self._earliest, moment + _SETTLING)
        # A cluster that is never calm still gets its refresh, an interval late.
        if self._due is not None and moment >= self._due + (0 if calm else INTERVAL):
            if not self._work:
                self._work, self._seen = self._refresh(), state
            for _ in self._work:
                if time.monotonic() > moment + _PIECE:
                    return time.monotonic() + _REST
            self._work, self._due, self._earliest = None, None, moment + INTERVAL
            return moment
        due = None if self._due is None else max(self._due, moment + _REST * 10)
        return min((each for each in (due, reading_at) if each is not None), default=None)

    def _refresh(self) -> Iterator[None]:
        controller = self._controller
        with controller.engine.faults.guard("a forecast"):
            forecaster = controller.engine.view.forecaster(controller.reasons.fronts())
            yield
            yield from within(FORECAST_SECONDS, forecaster.steps())
            controller.refresh(forecaster.forecasts)
            del forecaster
        yield
        # Its copy of the engine is garbage in cycles. Left to pile up, that would cost a long pause at any moment.
        gc.collect(1)
