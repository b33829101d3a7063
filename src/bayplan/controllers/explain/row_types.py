"""A queue as `bayplan queues` and the dashboard show it."""

from msgspec import Struct


class Allowance(Struct, frozen=True, rename="camel"):
    """Quota and usage of one resource, as Kubernetes quantities. A cohort's are those of its whole subtree."""

    flavor: str
    resource: str
    quota: str
    used: str
    borrowed: str
    borrowing_limit: str | None
    lending_limit: str | None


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
