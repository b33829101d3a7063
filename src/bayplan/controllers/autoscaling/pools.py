"""Which flavors may grow, and which were asked in vain. The latter is kept on the flavor, to outlast a restart."""

from collections.abc import Sequence

from msgspec.structs import replace

from bayplan.controllers import writes
from bayplan.controllers.autoscaling.autoscalers import EXPENDABLE_BELOW, Autoscaler, NodePool, Status
from bayplan.controllers.autoscaling.marks import NOT_GROWN, NotGrown, read_not_grown
from bayplan.controllers.context import Context
from bayplan.controllers.outbox import Lane, Subject
from bayplan.controllers.queues import Queues
from bayplan.controllers.writes import Write
from bayplan.model.clock import HOUR, MINUTE, SECOND, Millis
from bayplan.model.queues import Flavor, Growth
from bayplan.objects import kinds

FIXED_FOR = 5 * MINUTE
"""How long a flavor that did not grow counts as fixed for every job. Short, since one odd job can cause it."""

FIRST_BAR, LONGEST_BAR = 15 * MINUTE, HOUR
"""How long it counts as fixed for jobs like the one that asked. This doubles with each try."""

MOST_BARS = 500  # on one flavor; past it those that end soonest are dropped


class Pools(Subject):
    def __init__(self, context: Context, queues: Queues) -> None:
        super().__init__()
        self._context = context
        self._queues = queues
        self.status: Status | None = None
        self.node_pools: dict[str, NodePool] = {}
        self._unwritten: dict[str, NotGrown] = {}  # by flavor

    @property
    def recognised(self) -> bool:
        return bool(self.status or self.node_pools)

    def autoscalers_of(self, flavors: Sequence[Flavor]) -> set[Autoscaler]:
        """Where both run, each declines the pods that are for the other's nodes."""
        pools = self.node_pools.values()
        if not any(pool.could_make(flavor.node_labels) for pool in pools for flavor in flavors):
            return {Autoscaler.CLUSTER_AUTOSCALER} if self.recognised else set()
        return set(Autoscaler) if self.status else {Autoscaler.KARPENTER}

    def asked_in_vain(self, flavor: str, demand: str, why: str) -> None:
        record, now = self._record(flavor), self._context.now // SECOND * SECOND
        tries, until = record.jobs.get(demand, (0, 0))
        if until > now:
            return
        bars = record.jobs | {demand: (tries + 1, now + min(LONGEST_BAR, FIRST_BAR << min(tries, 8)))}
        latest = dict(sorted(bars.items(), key=lambda bar: -bar[1][1])[:MOST_BARS])
        # That the same job is declined again says nothing new about the others.
        self._unwritten[flavor] = NotGrown(record.until if tries else now + FIXED_FOR, why, latest)
        self._context.touch(self)

    def sync(self) -> Lane | None:
        growths = {}
        for name, declared in self._queues.flavors.items():
            record = self._record(name)
            recent = {key: bar for key, bar in record.jobs.items() if self._ahead(bar[1] + LONGEST_BAR)}
            if len(recent) < len(record.jobs):
                self._unwritten[name] = replace(record, jobs=recent)
            if declared.value and (growth := self._growth(declared.value)):
                barred = frozenset((key, until) for key, (_, until) in recent.items() if self._ahead(until))
                fixed_until = record.until if self._ahead(record.until) else 0
                why = record.why if barred or fixed_until else ""
                growths[name] = replace(growth, fixed_until=fixed_until, barred=barred, why=why)
        self._queues.set_growths(growths)
        self._unwritten = {
            name: record
            for name, record in self._unwritten.items()
            if name in self._queues.flavors and record.spelt() != self._stored(name).spelt()
        }
        return Lane.UNDER_WAY if self._unwritten else None

    def next_write(self) -> Write | None:
        for name, record in self._unwritten.items():
            if declared := self._queues.flavors.get(name):
                changes = {"metadata": {"annotations": {NOT_GROWN: record.spelt()}}}
                return writes.merge(kinds.RESOURCE_FLAVOR, declared.stored.metadata, changes, guarded=False)
        return None

    def _growth(self, flavor: Flavor) -> Growth | None:
        if flavor.autoscaled is not None:
            return Growth(known=True) if flavor.autoscaled else None
        if flavor.topology:  # as in Kueue, racks are planned only on nodes that exist
            return None
        if any(pool.could_make(flavor.node_labels) for pool in self.node_pools.values()):
            # A flavor with only labels that any node has may stand for a fixed pool as well.
            named = {rule.key for pool in self.node_pools.values() for rule in pool.rules}
            return Growth(known=bool(flavor.node_labels) and named >= dict(flavor.node_labels).keys())
        return Growth(lowest_priority=EXPENDABLE_BELOW) if self.status else None

    def _ahead(self, moment: Millis) -> bool:
        return not self._context.reached(self, moment)

    def _record(self, flavor: str) -> NotGrown:
        return self._unwritten.get(flavor) or self._stored(flavor)

    def _stored(self, flavor: str) -> NotGrown:
        declared = self._queues.flavors.get(flavor)
        return read_not_grown(declared.stored.metadata.annotations) if declared else NotGrown()
