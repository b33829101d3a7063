"""Flavors that an autoscaler may grow, and what a job asks of one."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

import msgspec

from bayplan.model.pod import Shape
from bayplan.model.queues import Flavor
from bayplan.model.workload import Workload


def demand_key(workload: Workload) -> str:
    """The same for jobs that ask an autoscaler for the same nodes, in every process."""
    return _digest(tuple((each.count, each.pod.shape) for each in workload.pod_sets))


@lru_cache(maxsize=1024)
def _digest(sets: tuple[tuple[int, Shape], ...]) -> str:
    asked = [(count, shape.requests, shape.node_selector, shape.node_terms) for count, shape in sets]
    return hashlib.sha256(msgspec.json.encode(asked)).hexdigest()[:12]


def growable(flavors: Sequence[Flavor]) -> bool:
    """Whether a node may be made that is of all these flavors at once."""
    if any(flavor.autoscaled for flavor in flavors):
        return all(flavor.autoscaled is not False for flavor in flavors)
    return bool(flavors) and all(flavor.growth for flavor in flavors)
