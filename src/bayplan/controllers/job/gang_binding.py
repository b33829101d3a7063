"""Binding an admitted gang's pods, repairing it when it loses nodes, and evicting it when either takes too long.

What its operator is expected to make decides how much room is kept, and which missing pods count toward a timeout. It
never decides whether a real pod is bound: one that fits the room gets it, whether or not its siblings exist.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from bayplan.controllers.context import Context
from bayplan.controllers.job.excess import PodCharges
from bayplan.controllers.outbox import Lane, Subject
from bayplan.controllers.pod.state import TrackedPod
from bayplan.frontends.kueue.workload_status import NOT_READY, STARTING, Eviction
from bayplan.model.clock import MINUTE, SECOND, Millis
from bayplan.model.node import Effect, Taint, blocking_taint
from bayplan.model.pod import Pod
from bayplan.model.pod_admission import AssumedToleration
from bayplan.model.refusals import Code, Refusal
from bayplan.objects.meta import Meta
from bayplan.objects.times import spell_duration
from bayplan.scheduler.events import Arrival
from bayplan.scheduler.view import GangView, RunView

_JOB_BACKOFF = 10 * MINUTE  # the longest that the job controller waits before it replaces a failed pod
_GATHER = 2 * SECOND  # pods that are created together are checked together, before any is bound
_QUIET = 3 * SECOND  # pods that wait less than this for each other get no condition about it
_UNCHARGED = 5 * SECOND  # a pod's successor may be seen before its end is


class Operator(NamedTuple):
    """What a job's own spec and status say about the pods that its operator makes."""

    due: Sequence[int]  # by pod set, the pods that exist or could be made now
    healthy: bool = False  # it has all the pods that it wants
    gone: bool = False  # the job was deleted, so a gang that has not begun is bound whole or not at all


class GangBinder:
    """Lives as long as one admission. Its clocks start again after a restart, which only ever delays giving up."""

    def __init__(self, context: Context, subject: Subject, rank: Callable[[Meta, int], int | None]) -> None:
        """`rank` gives a pod's rank within the given pod set."""
        self._rank = rank
        self._context = context
        self._subject = subject
        self._began: dict[str, Millis] = {}  # by name, when each running timeout began
        self.stale = True  # held allocations need checking
        self.broken = False  # it lacks allocations, so any freed room is of interest
        self.started = False
        self.nodes_may_come = False  # an autoscaler is given its time, and another clock bounds that
        self.retrying = False  # a pod has failed, so its controller may be backing off
        self.reshaped = False  # its real pods do not fit where their template does
        self.templates: Sequence[Pod] = ()  # by pod set
        self.oversized: dict[int, Pod] = {}  # by pod set, a real pod that asks for more than it is charged
        self.unused: Counter[int] = Counter()  # by pod set, the allocations given back since nobody made their pods
        self.intolerant: set[int] = set()  # pod sets that lack room, and a toleration that they were assumed to get
        self._present = 0
        self._placed: list[TrackedPod] = []
        self._newest: Millis = 0  # when the youngest of its bound pods was created

    def sync_gang(
        self, run: RunView, pods: Sequence[tuple[TrackedPod, int]], operator: Operator, *, quota_first: bool
    ) -> Eviction | None:
        """`pods` come with their pod sets. Returns the eviction, once a timeout has passed."""
        engine, key = self._context.engine, run.workload.key
        gang = engine.view.gang(key)
        self._note_progress(pods)
        placed = Counter(pod_set for pod, pod_set in pods if pod.facts.node or pod.target)
        waiting = [pair for pair in pods if pair[0].bindable]
        unbound = Counter(pod_set for _, pod_set in waiting)
        self._present = placed.total() + len(waiting)
        due = _due(run, operator, placed, unbound)
        awaits_nodes = self.nodes_may_come or (quota_first and not self.started)
        wanted = [max(count, placed[index] + bool(unbound[index])) for index, count in enumerate(due)]
        from_queues = self.started or not awaits_nodes
        whole = engine.repair(key, recheck=self.stale, from_queues=from_queues, due=wanted if self.started else None)
        self.stale = False
        short = [] if whole else [index for index, nodes in enumerate(gang.plan()) if len(nodes) < due[index]]
        # Where nodes come on demand, a later stage's need not be there yet.
        may_begin = whole or self.started or (quota_first and not short)
        ready = [pair for pair in waiting if placed[pair[1]] or pair[1] not in short] if may_begin else []
        misfit = False
        if (arrivals := self._ordered(gang, ready)) and not self._gathering(len(arrivals), sum(due), operator):
            if eviction := self._evict_oversized(run, arrivals, spare=operator.healthy):
                engine.capacity_freed()
                return eviction
            if arrivals and self.within(run, run.counts):
                misfit = self.reshaped = not self._allocate(key, arrivals)
        self.broken = misfit or not whole
        if self._lasted("waiting", any(not pod.target for pod, _ in waiting), _QUIET):
            for pod in (pod for pod, _ in waiting if not pod.target):
                self._context.outbox.want(pod, Lane.REASON)
        if self.broken and (awaits_nodes or engine.view.repairing(key)):  # other clocks bound those waits
            self._began.pop("room", None)
            self._began.pop("pods", None)
            return None
        lacks_room = bool(short) or (self.broken and not self.started) or (misfit and not operator.healthy)
        more = any(due[index] > max(operator.due[index], placed[index]) for index in short)
        return self._out_of_room(run, gang, lacks_room, more=more) or self._out_of_pods(run, pods, due, operator)

    def _note_progress(self, pods: Sequence[tuple[TrackedPod, int]]) -> None:
        self.retrying |= any(pod.gone and pod.facts.phase != "Succeeded" for pod in self._placed)
        self._placed = [pod for pod, _ in pods if pod.facts.node]
        self.started |= bool(self._placed) or any(pod.target for pod, _ in pods)
        # A job that works through many pods may always have an allocation between two of them.
        if (newest := max((pod.facts.created for pod in self._placed), default=0)) > self._newest:
            self._newest = newest
            self._began.pop("pods", None)

    def _ordered(self, gang: GangView, waiting: list[tuple[TrackedPod, int]]) -> list[tuple[TrackedPod, Arrival]]:
        """The waiting pods by rank, as many as there are held allocations for."""
        free = Counter(alloc.pod_set for alloc in gang.held()) if waiting else Counter[int]()
        ranked = [
            (pod, Arrival(pod.uid, pod_set, pod.facts.pod, self._rank(pod.facts.metadata, pod_set)))
            for pod, pod_set in waiting
            if free[pod_set]
        ]
        chosen = []
        for pod, arrival in sorted(ranked, key=lambda pair: (pair[1].rank or 0, pair[0].name_order)):
            if free[arrival.pod_set]:
                free[arrival.pod_set] -= 1
                chosen.append((pod, arrival))
        return chosen

    def _gathering(self, here: int, due: int, operator: Operator) -> bool:
        if self.started or here >= due or self._context.snapshot:
            return False
        return operator.gone or not self._lasted("gathering", True, _GATHER)

    def _allocate(self, key: str, arrivals: Sequence[tuple[TrackedPod, Arrival]]) -> bool:
        """Whether all of them found an allocation."""
        nodes = self._context.engine.place_pods(key, [arrival for _, arrival in arrivals])
        for (pod, arrival), node in zip(arrivals, nodes, strict=True):
            if node:
                pod.bind(node)
                self.started = True
            elif _lacks_assumed_toleration(arrival.pod, self.templates[arrival.pod_set]):
                self.intolerant.add(arrival.pod_set)
        if all(nodes):
            self.intolerant.clear()
        return all(nodes)

    def within(self, run: RunView, counts: Sequence[int]) -> bool:
        """Whether quota for these counts covers its bound pods. A tenant can edit which pod set a pod names."""
        allocs = self._context.view.gang(run.workload.key).placed()
        if any(pods > counts[index] for index, pods in Counter(alloc.pod_set for alloc in allocs).items()):
            return False
        return len(counts) == 1 or not any(self._over_charge(run, [(alloc.pod, alloc.pod_set) for alloc in allocs]))

    def uncharged(self, run: RunView, pods: Sequence[tuple[TrackedPod, int]], *, elastic: bool) -> Eviction | None:
        """A pod that sets `nodeName`, or names another scheduler, does not wait for quota. So its job must stop."""
        view = self._context.view
        nodes, counts = view.nodes, Counter(dict(enumerate(run.counts)))
        if part := view.shrinking(run.workload.key):  # what it is giving up is paid for until it has gone
            counts.update(dict(enumerate(part.counts)))
        bound = [(pod, n) for pod, n in pods if pod.facts.node in nodes and not (pod.facts.deleted or pod.eviction)]
        uninvited = [(pod.facts.pod, index) for pod, index in bound if pod.uninvited]
        why = ""
        if (elastic or uninvited) and Counter(n for _, n in bound) - counts:
            why = f"It is charged for {counts.total()} pods, and has {len(bound)} on nodes"
        elif uninvited and (found := next(self._over_charge(run, uninvited), None)):
            why = f"One of its pods is on a node with more {found[2]} than it is charged for"
        # A job that has outgrown its pod sets asks for more only after a pause of its own.
        if not self._lasted("uncharged", bool(why), _UNCHARGED if elastic else 2 * _UNCHARGED):
            return None
        message = f"{why}. A pod that sets nodeName, or names another scheduler, cannot wait for quota"
        return Eviction("PodsExceedQuota", message, back_off=True)

    def _over_charge(self, run: RunView, pods: Sequence[tuple[Pod, int]]) -> Iterator[tuple[Pod, int, str]]:
        if self._context.under_kueue:  # which charges for the template, whatever the pods ask for
            return
        charges = PodCharges(self._context, run.admission.queue)
        for pod, index in {_size(pod, index): (pod, index) for pod, index in pods}.values():
            if what := charges.exceeded(pod, self.templates[index], run.admission.grants[index]):
                yield pod, index, what

    def _evict_oversized(
        self, run: RunView, arrivals: list[tuple[TrackedPod, Arrival]], *, spare: bool
    ) -> Eviction | None:
        """Evict a job whose pods are larger than it is charged for. It then waits at their size, kept in its plan.

        With `spare` it runs well without those pods, so they are only taken out of `arrivals`.
        """
        if not (found := list(self._over_charge(run, [(each.pod, each.pod_set) for _, each in arrivals]))):
            return None
        if spare:
            sizes = {_size(pod, index) for pod, index, _ in found}
            arrivals[:] = [pair for pair in arrivals if _size(pair[1].pod, pair[1].pod_set) not in sizes]
            return None
        self.oversized = {index: pod for pod, index, _ in found}
        news = any(Counter(dict(pod.shape.requests)) - Counter(dict(run.pods[n].shape.requests)) for pod, n, _ in found)
        message = f"One of its pods asks for more {found[0][2]} than it is charged for"
        return Eviction("PodsExceedQuota", message, back_off=not news)

    def refusal(self, run: RunView, pod_set: int) -> Refusal:
        """Why one of its pods is not bound."""
        needed, name = sum(run.counts), run.workload.name
        gang = self._context.view.gang(run.workload.key)
        if self.broken or self.started or not gang.held(pod_set):
            allocs = 0 if self.reshaped and not self.started else sum(map(len, gang.plan()))
            return Refusal(Code.NO_ALLOCATION, name, needed, allocs)
        return Refusal(Code.GANG_INCOMPLETE, name, needed, self._present)

    def _out_of_room(self, run: RunView, gang: GangView, lacking: bool, *, more: bool) -> Eviction | None:
        """The eviction for a gang that was not repaired. `more`: it lacks room for pods that it did not declare."""
        timeout = self._context.settings.repair_timeout
        lacking = lacking or (bool(gang.held()) and gang.has_stranded_pods())
        if not self._lasted("room", lacking, timeout):
            return None
        within = spell_duration(timeout)
        if self.intolerant:
            message = "Its pods lack tolerations for their devices' taints: the cluster did not add them"
            return Eviction("PodsDoNotFit", message, back_off=True)
        if self.reshaped or more:
            message = f"Its pods differ from those that it declares, and did not fit within {within}"
            return Eviction("PodsDoNotFit", message, back_off=True)
        return Eviction("NodeFailures", f"It lost an allocation on a node, and could not be repaired within {within}")

    def _out_of_pods(
        self, run: RunView, pods: Sequence[tuple[TrackedPod, int]], due: Sequence[int], operator: Operator
    ) -> Eviction | None:
        bound = Counter(pod_set for pod, pod_set in pods if pod.facts.node)
        expected = [min(pair) for pair in zip(operator.due, run.sizes, strict=True)] if operator.healthy else due
        missing = Counter(dict(enumerate(expected))) - bound
        refused = any(pod.failures for pod, _ in pods if not pod.facts.node)
        backs_off = self.retrying and not (refused or operator.healthy)
        patience = self._context.settings.pods_timeout + (_JOB_BACKOFF if backs_off else 0)
        if not self._lasted("pods", bool(missing) and not operator.gone and "room" not in self._began, patience):
            return None
        if operator.healthy:
            if unmade := missing - Counter(pod_set for pod, pod_set in pods if not pod.facts.node):
                self.unused += unmade
                self._context.touch(self._subject)
            return None
        index = min(missing)
        made = sum(pod_set == index for _, pod_set in pods)
        return Eviction(
            NOT_READY,
            f"Its allocations were kept for {spell_duration(patience)} with no progress: of the {due[index]} pods "
            f"of its pod set {run.workload.pod_sets[index].name} that are due, {made} were created and "
            f"{bound[index]} are bound",
            back_off=True,
            underlying_cause=STARTING,
        )

    def _lasted(self, trouble: str, present: bool, patience: Millis) -> bool:
        if not present:
            self._began.pop(trouble, None)
            return False
        return self._context.reached(self._subject, self._began.setdefault(trouble, self._context.now) + patience)


def _due(run: RunView, operator: Operator, placed: Counter[int], waiting: Counter[int]) -> list[int]:
    """By pod set, the pods that it cannot do without now."""
    if operator.healthy:
        return [min(size, placed[index]) for index, size in enumerate(run.sizes)]
    return [
        min(size, max(due, placed[index] + waiting[index]))
        for index, (size, due) in enumerate(zip(run.sizes, operator.due, strict=True))
    ]


def _size(pod: Pod, pod_set: int) -> object:
    return pod.shape.requests, pod.shape.vgpus, pod.devices, pod_set


def _lacks_assumed_toleration(pod: Pod, template: Pod) -> bool:
    assumed = (each for each in template.shape.tolerations if isinstance(each, AssumedToleration))
    taints = tuple(Taint(each.key or "", "", Effect.NO_SCHEDULE) for each in assumed)
    return bool(blocking_taint(taints, pod.shape.tolerations))
