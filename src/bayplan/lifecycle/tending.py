"""Looking after an admitted gang: binding its pods, repairing it, and giving up in time."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from bayplan.engine.gangs import Arrival, Gang
from bayplan.engine.runs import Run
from bayplan.formats.kueue.workload_status import NOT_READY, Eviction
from bayplan.formats.meta import Meta
from bayplan.formats.times import spell_duration
from bayplan.lifecycle.context import Context
from bayplan.lifecycle.excess import Tariff
from bayplan.lifecycle.outbox import Lane, Subject
from bayplan.lifecycle.pods import TrackedPod
from bayplan.model.clock import MINUTE, SECOND, Millis
from bayplan.model.pod import Pod
from bayplan.model.refusals import Code, Refusal

_JOB_BACKOFF = 10 * MINUTE  # the longest that the job controller waits before it replaces a failed pod
_QUIET = 3 * SECOND  # pods that are created together need no word about waiting for each other


class Tender:
    """Lives as long as one admission. Its clocks start again after a restart, which only ever delays giving up."""

    def __init__(self, context: Context, subject: Subject, rank: Callable[[Meta, int], int | None]) -> None:
        """`rank` takes a pod and its pod set."""
        self._rank = rank
        self._context = context
        self._subject = subject
        self._began: dict[str, Millis] = {}  # when each present trouble was first seen
        self.shaken = True  # held seats need checking
        self.broken = False  # it lacks seats, so any freed room is of interest
        self.started = False
        self.reshaped = False  # its real pods do not fit where their template does
        self.templates: Sequence[Pod] = ()  # by pod set
        self.oversized: dict[int, Pod] = {}  # by pod set, a real pod that asks for more than it is charged
        self._present = 0
        self._newest: Millis = 0  # when the youngest of its bound pods was created

    def tend(
        self, run: Run, pods: Sequence[tuple[TrackedPod, int]], *, expects_pods: bool, staged: bool, quota_first: bool
    ) -> Eviction | None:
        """`pods` come with their pod sets. The result says why to give up, if the time has come."""
        engine = self._context.engine
        gang = engine.gang(run.workload.key)
        moved = gang.trim()
        whole = not any(gang.shortfall())
        if self.shaken or not whole:
            before = gang.plan()
            whole, self.shaken = gang.mend(), False
            moved |= gang.plan() != before
        seated = [seat for seat in engine.world.room.of(run.workload.key) if seat.uid]
        self.started |= bool(seated)
        waiting = [pair for pair in pods if pair[0].bindable]
        ranks = {pod: self._rank(pod.facts.metadata, pod_set) for pod, pod_set in waiting}
        waiting.sort(key=lambda pair: (ranks[pair[0]] or 0, pair[0].name_order))
        self._present = len(seated) + len(waiting)
        arrivals = _arrivals(gang, waiting, alone=not seated and not staged) if whole and waiting else []
        if arrivals and (eviction := self._overdrawn(run, [(pod.facts.pod, n) for pod, n in arrivals])):
            engine.reseated()
            return eviction
        if arrivals and self.within(run, run.counts):
            shapes = run.pods
            nodes = gang.seat([Arrival(pod.uid, n, pod.facts.pod, ranks[pod]) for pod, n in arrivals])
            self.reshaped |= run.pods is not shapes
            moved |= run.pods is not shapes and nodes is not None
            whole = nodes is not None
            for (pod, _), node in zip(arrivals, nodes or (), strict=False):
                pod.bind(node)
        if moved:
            engine.reseated()
        self.broken = not whole
        unbound = [pod for pod, _ in waiting if not pod.target]
        if self._lasted("waiting", bool(unbound), _QUIET):
            for pod in unbound:
                self._context.outbox.want(pod, Lane.REASON)
        held = bool(gang.held())
        # A job that works through many pods may always have a seat between two of them.
        if (newest := max((pod.facts.created for pod, _ in pods if pod.facts.node), default=0)) > self._newest:
            self._newest = newest
            self._began.pop("pods", None)
        lacks_pods = (held and expects_pods) or any(pod.target for pod, _ in pods)
        refused = any(pod.failures for pod, _ in pods if not pod.facts.node)
        if quota_first and not self.started and not whole:  # only the wait for its pods to be ready bounds this
            return self._verdict(False, False, refused=False)
        return self._verdict(not whole or (held and any(map(gang.stranded, seated))), lacks_pods, refused=refused)

    def within(self, run: Run, counts: Sequence[int]) -> bool:
        """Whether these counts would pay for the pods that it has on nodes, whose pod sets can be edited."""
        engine = self._context.engine
        gang = engine.gang(run.workload.key)
        seats = [seat for seat in engine.world.room.of(run.workload.key) if seat.uid and not gang.stranded(seat)]
        if any(pods > counts[index] for index, pods in Counter(seat.pod_set for seat in seats).items()):
            return False
        return len(counts) == 1 or not any(self._overdrafts(run, [(seat.pod, seat.pod_set) for seat in seats]))

    def _overdrafts(self, run: Run, pods: Sequence[tuple[Pod, int]]) -> Iterator[tuple[Pod, int, str]]:
        tariff = Tariff(self._context, run.admission.queue)
        for pod, index in {(pod.shape.requests, pod.devices, index): (pod, index) for pod, index in pods}.values():
            if what := tariff.overdraft(pod, self.templates[index], run.admission.grants[index]):
                yield pod, index, what

    def _overdrawn(self, run: Run, pods: Sequence[tuple[Pod, int]]) -> Eviction | None:
        """It goes back to wait at its pods' real size, which its plan carries over."""
        if not (found := list(self._overdrafts(run, pods))):
            return None
        self.oversized = {index: pod for pod, index, _ in found}
        news = any(Counter(dict(pod.shape.requests)) - Counter(dict(run.pods[n].shape.requests)) for pod, n, _ in found)
        message = f"One of its pods asks for more {found[0][2]} than it is charged for"
        return Eviction("PodsExceedQuota", message, back_off=not news)

    def refusal(self, run: Run, pod_set: int) -> Refusal:
        """Why one of its pods is not bound."""
        needed, name = sum(run.counts), run.workload.name
        gang = self._context.engine.gang(run.workload.key)
        if self.broken or not gang.held(pod_set):
            seats = 0 if self.reshaped and not self.started else sum(map(len, gang.plan()))
            return Refusal(Code.NO_SEAT, name, needed, seats)
        return Refusal(Code.GANG_INCOMPLETE, name, needed, self._present)

    def _verdict(self, lacks_room: bool, lacks_pods: bool, *, refused: bool) -> Eviction | None:
        settings = self._context.settings
        if self._lasted("room", lacks_room, settings.repair_timeout):
            within = spell_duration(settings.repair_timeout)
            if self.reshaped:
                message = f"Its pods differ from their template, and no room was found for them within {within}"
                return Eviction("PodsDoNotFit", message, back_off=True)
            return Eviction("NodeFailures", f"It lost room on a node, and could not be repaired within {within}")
        patience = settings.pods_timeout + (_JOB_BACKOFF if self.started and not refused else 0)
        if self._lasted("pods", lacks_pods and not lacks_room, patience):
            message = f"Room was held for {spell_duration(patience)}, and not all of its pods came to be bound"
            return Eviction(NOT_READY, message, back_off=True)
        return None

    def _lasted(self, trouble: str, present: bool, patience: Millis) -> bool:
        if not present:
            self._began.pop(trouble, None)
            return False
        return self._context.reached(self._subject, self._began.setdefault(trouble, self._context.now) + patience)


def _arrivals(gang: Gang, waiting: list[tuple[TrackedPod, int]], *, alone: bool) -> list[tuple[TrackedPod, int]]:
    """Those to bind now. With none of the gang on a node yet, that is all of it or nobody."""
    free = Counter(seat.pod_set for seat in gang.held())
    arrivals = []
    for pod, pod_set in waiting:
        if free[pod_set]:
            free[pod_set] -= 1
            arrivals.append((pod, pod_set))
    return [] if alone and free.total() else arrivals
