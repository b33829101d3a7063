"""Metrics in Prometheus's text, without the series that are about namespaces that the caller may not see."""

import asyncio
from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any, NamedTuple

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from bayplan.controllers.controller import Controller
from bayplan.web.access import Sight
from bayplan.web.viewer import Viewer


class _Families(NamedTuple):
    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def gauge(name: str, text: str, labels: Sequence[str], rows: Iterable[tuple[Any, ...]]) -> Metric:
    """Each row is the labels' values, then the reading."""
    return _filled(GaugeMetricFamily(name, text, labels=labels), rows)


def counter(name: str, text: str, labels: Sequence[str], rows: Iterable[tuple[Any, ...]]) -> Metric:
    return _filled(CounterMetricFamily(name, text, labels=labels), rows)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, rows: Iterable[tuple[Any, ...]]) -> Metric:
    for *values, reading in rows:
        family.add_metric(values, reading)
    return family


async def exposition(metrics: Iterable[Metric], controller: Controller, sight: Sight) -> bytes:
    """Raises ApiError. It may wait for the API server, so hold no lock that other callers need."""
    families = await asyncio.to_thread(lambda: list(metrics))
    if not sight.everything:
        viewer = await Viewer.of(controller, sight)
        families = await asyncio.to_thread(lambda: [_narrowed(family, viewer) for family in families])
    return await asyncio.to_thread(generate_latest, _Families(families))


def _narrowed(family: Metric, viewer: Viewer) -> Metric:
    def shown(labels: dict[str, str]) -> bool:
        if "namespace" in labels and not viewer.has_namespace(labels["namespace"]):
            return False
        return "queue" not in labels or viewer.has_queue(labels["queue"])

    narrowed = copy(family)
    narrowed.samples = [sample for sample in family.samples if shown(sample.labels)]
    return narrowed
