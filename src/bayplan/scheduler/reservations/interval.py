"""Quota and nodes that are set aside from one moment to another."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from bayplan.model.clock import Millis
from bayplan.model.pod import Pod
from bayplan.model.quantity import PODS
from bayplan.model.workload import Usage, Workload
from bayplan.quota.accounts import QueueAccount

FOREVER: Millis = 2**80
"""The end of what has none, and the length of a job with no time limit."""


@dataclass(eq=False)
class Interval:
    """All that the availability profile knows of a reservation. Never changed, so that it can be told by identity."""

    start: Millis
    end: Millis  # the first moment at which it takes nothing
    leaf: QueueAccount | None
    usage: Usage
    needs: Mapping[str, Mapping[str, int]]  # by node and resource


def length_of(workload: Workload) -> Millis:
    """How long a waiting workload may run. Nothing is planned behind one that has only an estimate."""
    limit = workload.time_limit
    return FOREVER if limit is None else max(1, limit)


def needs_by_node(allocs: Iterable[tuple[Pod, str]]) -> dict[str, dict[str, int]]:
    needs: dict[str, dict[str, int]] = {}
    for pod, node in allocs:
        if (own := needs.get(node)) is None:
            needs[node] = dict((*pod.shape.requests, (PODS, 1)))
        else:
            add_pod(own, pod, 1)
    return needs


def add_pod(amounts: dict[str, int], pod: Pod, sign: int) -> None:
    for resource, amount in pod.shape.requests:
        amounts[resource] = amounts.get(resource, 0) + sign * amount
    amounts[PODS] = amounts.get(PODS, 0) + sign
