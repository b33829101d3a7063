"""Keeps the statuses of cohorts, ClusterQueues and LocalQueues in step with the stored Workloads."""

from collections.abc import Callable
from typing import NamedTuple

from bayplan.controllers import writes
from bayplan.controllers.context import Context
from bayplan.controllers.outbox import Lane, Subject
from bayplan.controllers.queues import Queues
from bayplan.controllers.writes import Write
from bayplan.frontends.kueue.statuses import Tally, past_usage_fields, past_usage_of, tally_fields
from bayplan.frontends.kueue.workloads import StoredWorkload, WithStatus
from bayplan.model.workload import Usage
from bayplan.objects import kinds
from bayplan.objects.conditions import set_condition
from bayplan.objects.meta import Json, Kind

_EMPTY = Tally()


class _Part(NamedTuple):
    """What one Workload adds to the tallies."""

    local_queue: str
    queue: str | None  # None while it waits
    admitted: bool
    usage: Usage


def _part(stored: StoredWorkload | None) -> _Part | None:
    if not stored or stored.finished or not (stored.admission or stored.active):
        return None
    local_queue = f"{stored.metadata.namespace}/{stored.spec.queue_name}"
    if not stored.admission:
        return _Part(local_queue, None, False, {})
    return _Part(local_queue, stored.admission.queue, stored.admitted, stored.admission.usage(stored.counts))


class _Status(Subject):
    def __init__(self, statuses: "Statuses", kind: Kind, key: str) -> None:
        super().__init__()
        self._statuses, self._kind, self._key = statuses, kind, key

    def next_chore(self) -> Write | None:
        return self._statuses.write(self._kind, self._key)


class Statuses:
    """Changes pile up until `flush`, so a burst of admissions costs each queue one write."""

    def __init__(self, context: Context, queues: Queues) -> None:
        self._context = context
        self._view = context.view
        self._queues = queues
        self._by_local_queue: dict[str, Tally] = {}  # this and the next have only the queues that Workloads name
        self._by_queue: dict[str, Tally] = {}
        self._local_queues_of: dict[str, list[str]] = {}
        self._subjects: dict[tuple[Kind, str], _Status] = {}
        self.stale: dict[tuple[Kind, str], None] = {}
        self.listener: Callable[[StoredWorkload | None, StoredWorkload | None], None] | None = None

    def count(self, old: StoredWorkload | None, new: StoredWorkload | None) -> None:
        if self.listener:
            self.listener(old, new)
        before, after = _part(old), _part(new)
        if before == after:
            return
        for part, sign in ((before, -1), (after, 1)):
            if part:
                self._add(part, sign)

    def layout_changed(self) -> None:
        """Mark every status stale, as a change to the queues can change any."""
        self._local_queues_of = {}
        for key, local_queue in self._view.layout.local_queues.items():
            self._local_queues_of.setdefault(local_queue.queue, []).append(key)
        declared = [(kind, key) for kind, known in self._queues.by_kind.items() for key in known]
        self._subjects = {name: self._subjects.get(name) or _Status(self, *name) for name in declared}
        self.stale.update(dict.fromkeys(declared))

    def recall(self) -> None:
        """Load admission fair sharing's past usage from the LocalQueues' statuses."""
        for key, declared in self._queues.local_queues.items():
            if self._view.past_usage(key) is not None and (reading := past_usage_of(declared.stored)):
                self._context.engine.recall_usage(key, *reading)

    def refresh(self) -> None:
        """Mark past usage stale: it decays with no event."""
        self.stale.update(((kinds.LOCAL_QUEUE, key), None) for key in self._view.with_past_usage)

    def flush(self) -> None:
        for name in () if self._context.under_kueue else self.stale:  # Kueue writes them
            if subject := self._subjects.get(name):
                self._context.outbox.want(subject, Lane.STATUS)
        self.stale = {}

    def write(self, kind: Kind, key: str) -> Write | None:
        if kind in (kinds.RESOURCE_FLAVOR, kinds.TOPOLOGY) or not (declared := self._queues.by_kind[kind].get(key)):
            return None
        stored, view = declared.stored, self._view
        old = stored.editable()
        if kind is kinds.COHORT:
            new = old | self._share(key, cohort=True)
        elif kind is kinds.CLUSTER_QUEUE:
            pending = sum(self._by_local_queue.get(each, _EMPTY).pending for each in self._local_queues_of.get(key, ()))
            new = old | tally_fields(self._by_queue.get(key, _EMPTY), pending, declared.value, with_borrowed=True)
            new |= self._share(key, cohort=False)
            set_condition(new, "Active", *self._queues.queue_health(key), view.now, stored.metadata.generation)
        else:
            tally = self._by_local_queue.get(key, _EMPTY)
            queue = view.layout.queues.get(view.layout.local_queues[key].queue)
            new = old | tally_fields(tally if queue else _EMPTY, tally.pending, queue, with_borrowed=False)
            set_condition(new, "Active", *self._queues.local_queue_health(key), view.now, stored.metadata.generation)
            if queue and queue.by_past_usage:
                new |= self._past_usage(key, stored, due=new != old)
        return None if new == old else writes.replace_status(kind, stored.metadata, new)

    def _share(self, name: str, *, cohort: bool) -> Json:
        if not self._context.settings.share_rules or not (share := self._view.share(name, cohort=cohort)):
            return {}
        return {"fairSharing": {"weightedShare": share.rounded}}

    def _past_usage(self, key: str, stored: WithStatus, *, due: bool) -> Json:
        """A reading goes with every change of usage. Between those it is renewed only once it is off by 1%."""
        view, rules = self._view, self._context.settings.past_usage
        if not rules or (average := view.past_usage(key)) is None:
            return {}
        if not due and (reading := past_usage_of(stored)):
            old, at = reading
            drifted = any(abs(now - old.get(name, 0)) > max(0.001, now / 100) for name, now in average.items())
            if not drifted or view.now < at + rules.sampling_interval:
                return {}
        return {"fairSharing": past_usage_fields(average, view.now)}

    def _add(self, part: _Part, sign: int) -> None:
        self.stale[kinds.LOCAL_QUEUE, part.local_queue] = None
        _count(self._by_local_queue, part.local_queue, part, sign)
        if part.queue is None:
            if local_queue := self._view.layout.local_queues.get(part.local_queue):
                self.stale[kinds.CLUSTER_QUEUE, local_queue.queue] = None
            return
        self.stale[kinds.CLUSTER_QUEUE, part.queue] = None
        if self._context.settings.share_rules:
            self.stale.update(((kinds.COHORT, cohort), None) for cohort in self._view.cohorts_above(part.queue))
        _count(self._by_queue, part.queue, part, sign)


def _count(tallies: dict[str, Tally], name: str, part: _Part, sign: int) -> None:
    tally = tallies.get(name) or tallies.setdefault(name, Tally())
    if part.queue is None:
        tally.pending += sign
    else:
        tally.reserving += sign
        tally.admitted += sign * part.admitted
    for fr, amount in part.usage.items():
        tally.reserved[fr] += sign * amount
        tally.used[fr] += sign * amount * part.admitted
    if not (tally.pending or tally.reserving):
        del tallies[name]
