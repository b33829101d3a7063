"""A refresh, on a simulated cluster and a made-up CPU clock."""

import itertools
import time

import pytest

from bayplan.live.refresher import FORECAST_SECONDS, Refresher
from tests.support.scenes import Scene, flavor, job, node, queue


@pytest.mark.parametrize(("step_seconds", "forecasts"), [(0, 3), (FORECAST_SECONDS, 0)])
def test_a_forecast_ends_with_its_cpu_and_the_numbers_are_renewed_anyway(monkeypatch, step_seconds, forecasts):
    jobs = [job(f"j{i}", gpus=8, at=i, limit=3600) for i in range(4)]
    controller = Scene([node("n1"), flavor(), *queue(gpus=8), *jobs]).at(10).simulation.controller
    monkeypatch.setattr(time, "thread_time", itertools.count(0, step_seconds).__next__)
    refresher, moment = Refresher(controller), time.monotonic()
    while (moment := refresher.step(moment, calm=True)) is not None:
        pass
    assert len(controller.context.forecasts) == forecasts
    assert [controller.registry.jobs[each.key].refresh for each in controller.engine._queues] == [True] * 3
