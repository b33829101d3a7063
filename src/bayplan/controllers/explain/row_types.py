"""Queues, jobs and nodes as the commands and the dashboard list them."""

from collections.abc import Iterable
from enum import StrEnum
from typing import TypeAlias

from msgspec import Struct

from bayplan.controllers.explain.answers import Reason, Start

Gpus: TypeAlias = int | float
"""A share of a card is a fraction. A whole number stays an integer, also when it is read back from a report."""


class Allowance(Struct, frozen=True, rename="camel"):
    """Quota and usage of one resource, as Kubernetes quantities. A cohort's are those of its whole subtree."""

    flavor: str
    resource: str
    quota: str
    used: str
    borrowed: str
    borrowing_limit: str | None
    lending_limit: str | None
    lent: str | None = None  # what borrowers elsewhere use of it; None for a front end that does not lend quota
    lent_within: str | None = None  # of a cohort's own quota, what the queues under it use


class QueueRow(Struct, frozen=True, rename="camel", kw_only=True):
    kind: str  # Cohort, ClusterQueue, LocalQueue, or a front end's own, whose name is a dotted path
    name: str
    namespace: str | None = None
    parent: str | None
    depth: int
    active: bool = True
    message: str | None = None  # why it is not active
    pending: int
    reserving: int
    admitted: int
    weighted_share: int | None = None
    resources: tuple[Allowance, ...] = ()


class UnqueuedRow(Struct, frozen=True):
    namespace: str
    pods: int
    requests: dict[str, str]  # Kubernetes quantities


class State(StrEnum):
    PENDING = "Pending"
    RESERVED = "QuotaReserved"
    ADMITTED = "Admitted"
    EVICTING = "Evicting"
    HELD = "Held"
    INACTIVE = "Inactive"
    FINISHED = "Finished"


_STAGES = {state: number for number, state in enumerate(State)}


class JobRow(Struct, frozen=True, rename="camel", kw_only=True):
    kind: str
    namespace: str
    name: str
    local_queue: str
    cluster_queue: str | None
    state: State
    priority: int | None
    position_in_cluster_queue: int | None
    position_in_local_queue: int | None
    wait_seconds: float | None  # so far, or until it got its quota
    reasons: tuple[Reason, ...]
    start: Start | None
    gpus: Gpus | None = None  # that it is charged for, or would be. None if that is not known yet


def listing_order(row: JobRow) -> tuple[str | int, ...]:
    position = row.position_in_cluster_queue
    stage = _STAGES[row.state]
    return row.cluster_queue or "", stage, position is None, position or 0, row.namespace, row.name


class NodeReason(Struct, frozen=True):
    """Something that keeps a node, or some of its GPUs, out of use."""

    code: str
    message: str


class FreeShares(Struct, frozen=True, rename="camel"):
    """How the available GPUs are spread over cards that pods can share."""

    whole_cards: int
    largest: Gpus  # on one card


class NodeRow(Struct, frozen=True, rename="camel", kw_only=True):
    name: str
    model: str  # empty if it has no GPUs
    flavors: tuple[str, ...]
    gpus: Gpus
    free_gpus: Gpus  # that no pod has, and no admitted job is about to take
    available_gpus: Gpus  # of those, the ones that no reason keeps out of use
    reserved_gpus: Gpus = 0  # of the others, the ones that are kept for a waiting job
    shares: FreeShares | None = None  # None: it has no card that pods can share
    free_cpu: str  # Kubernetes quantities
    free_memory: str
    reasons: tuple[NodeReason, ...]


class ModelRow(Struct, rename="camel"):
    """The sum over the nodes with one model of GPU."""

    model: str
    nodes: int = 0
    gpus: Gpus = 0
    free_gpus: Gpus = 0
    available_gpus: Gpus = 0
    most_on_one_node: Gpus = 0  # of the available GPUs
    reserved_gpus: Gpus = 0
    shares: FreeShares | None = None


def by_model(nodes: Iterable[NodeRow]) -> list[ModelRow]:
    models: dict[str, ModelRow] = {}
    totals: dict[str, FreeShares] = {}
    for node in (node for node in nodes if node.gpus):
        row = models.setdefault(node.model, ModelRow(node.model))
        row.nodes += 1
        row.gpus = _sum(row.gpus, node.gpus)
        row.free_gpus = _sum(row.free_gpus, node.free_gpus)
        row.available_gpus = _sum(row.available_gpus, node.available_gpus)
        row.reserved_gpus = _sum(row.reserved_gpus, node.reserved_gpus)
        row.most_on_one_node = max(row.most_on_one_node, node.available_gpus)
        whole = int(node.available_gpus)
        own, known = node.shares or FreeShares(whole, min(1, whole)), totals.get(node.model, FreeShares(0, 0))
        totals[node.model] = FreeShares(known.whole_cards + own.whole_cards, max(known.largest, own.largest))
        if node.shares or row.shares:
            row.shares = totals[node.model]
    return [models[name] for name in sorted(models)]


def _sum(one: Gpus, other: Gpus) -> Gpus:
    total = round(one + other, 3)
    return total if total % 1 else int(total)
