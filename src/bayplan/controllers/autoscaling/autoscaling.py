"""All that the scheduler does for autoscalers. With none, and no front end's gang that waits, it does nothing."""

from collections.abc import Collection
from typing import Any

from bayplan.controllers.autoscaling import task_gangs
from bayplan.controllers.autoscaling.answers import Answers
from bayplan.controllers.autoscaling.autoscalers import ANSWER, NODE_POOL, READERS, Autoscaler
from bayplan.controllers.autoscaling.kept_nodes import KeptNodes
from bayplan.controllers.autoscaling.placeholder_pods import LABEL
from bayplan.controllers.autoscaling.placeholders import Demand, Placeholders
from bayplan.controllers.autoscaling.pools import Pools
from bayplan.controllers.autoscaling.waits import Wait
from bayplan.controllers.context import Context
from bayplan.controllers.frontends.controller import FrontEndController, PodGang, Stage
from bayplan.controllers.job.checks import flavors_in, flavors_of
from bayplan.controllers.job.steps import QueuedJob
from bayplan.controllers.outbox import Subject
from bayplan.controllers.queues import Queues
from bayplan.frontends.kueue.workload_status import Eviction
from bayplan.model.clock import SECOND, Millis
from bayplan.model.growth import demand_key, growable
from bayplan.model.queues import Flavor
from bayplan.objects import kinds
from bayplan.objects.meta import Encoded, Kind, Object, decode
from bayplan.scheduler.decisions import Phase
from bayplan.scheduler.view import RunView

NOT_PROVISIONED = "NodesNotProvisioned"

_QUIET = 3 * SECOND  # a job whose pods come at once, as most do, costs no write
_PACE = SECOND  # between looks at all who wait


class Autoscaling(Subject):
    def __init__(self, context: Context, queues: Queues, front_ends: Collection[FrontEndController]) -> None:
        super().__init__()
        self._context = context
        self._queues = queues
        self._front_ends = front_ends
        self.pools = Pools(context, queues)
        self._placeholders = Placeholders(context)
        self._kept = KeptNodes(context)
        self._waits: dict[QueuedJob, Wait] = {}
        self._gangs: dict[PodGang, Millis] = {}  # since when each has had pods to come
        self._answers = Answers()
        self._news = False  # whatever the engine's state, a look is due
        self._seen: object = None
        self._next_look: Millis = 0

    @property
    def active(self) -> bool:
        """Whether any flavor may grow. Only then are autoscalers' Events worth watching."""
        return bool(self._queues.growths) and not self._context.under_kueue

    def observe(self, kind: Kind, key: str, value: Any, data: Encoded = b"") -> bool:
        """Sees every object, with None for one that is gone. Returns whether only autoscaling needs it."""
        if kind is kinds.POD:
            return self._observe_pod(key, value)
        if kind is kinds.NODE:
            self._news |= self._kept.observe(key, decode(data, Object).metadata.annotations if value else {})
        elif kind is kinds.RESOURCE_FLAVOR:
            self._context.touch(self.pools)
        elif kind in READERS:
            self._observe_autoscaler(kind, key, value)
            return True
        return False

    def _observe_pod(self, key: str, pod: Any) -> bool:
        namespace, _, name = key.partition("/")
        if namespace != self._context.settings.namespace:
            return False
        if group := pod and pod.metadata.labels.get(LABEL):
            self._placeholders.put(name, group, pod)
        elif not self._placeholders.remove(name):
            return False
        self._news = True
        return bool(group or not pod)

    def _observe_autoscaler(self, kind: Kind, key: str, value: Any) -> None:
        if kind is ANSWER:
            self._news |= self._answers.put(key, value) and bool(self._waits)
            return
        pools = self.pools
        before = pools.status, dict(pools.node_pools)
        if kind is not NODE_POOL:
            pools.status = value
        elif value:
            pools.node_pools[key] = value
        else:
            pools.node_pools.pop(key, None)
        if before != (pools.status, pools.node_pools):
            self._news = True
            self._context.touch(pools)

    def follow(self, job: QueuedJob) -> None:
        """Start or continue an admitted job's wait for nodes. Call before its `sync_gang`."""
        if not (gang_binder := job.gang_binder):
            return
        if not self.active or not (run := job.run) or not any(self._flavors(run, n) for n in range(len(run.counts))):
            gang_binder.nodes_may_come = False
            return
        if not (wait := self._waits.get(job)) or wait.admitted != run.since:
            wait = self._waits[job] = Wait(self._context, job, run)
        gang_binder.nodes_may_come, self._news = not wait.given_up, True

    def review(self) -> bool:
        """Update placeholders and kept nodes, once every gang is synced. Whether there was anything to do."""
        context, engine = self._context, self._context.engine
        if context.under_kueue:
            return False
        if not (self._news or self._waits or self._gangs or any(each.expecting for each in self._front_ends)):
            return False
        state = engine.view.revision, engine.busy
        if state == self._seen and not self._news:
            return False
        if due := context.reached(self, self._next_look):
            self._seen, self._news, self._next_look, self.alarm = state, False, context.now + _PACE, None
            self._look()
        context.arm(self)
        return due

    def sync(self) -> None:
        self._news = True

    def _look(self) -> None:
        view = self._context.view
        demands: list[Demand] = []
        kept: set[str] = set()
        short = False
        for job, wait in sorted(self._waits.items(), key=lambda pair: (pair[1].admitted, pair[0].key)):
            run, gang_binder = job.run, job.gang_binder
            if not (self.active and run and gang_binder) or run.phase is not Phase.RUNNING or view.boundless:
                del self._waits[job]
                continue
            gang = view.gang(job.key)
            lacking = [max(0, count) for count in gang.shortfall()] if gang_binder.broken else [0] * len(run.counts)
            if not (held := gang.held()) and not gang_binder.broken:
                del self._waits[job]
                continue
            overdue = self._context.reached(self, wait.began + _QUIET)
            kept.update(alloc.node for alloc in held if overdue or alloc.node in self._kept)
            if not (job.stored and job.stored.admitted):
                continue  # no node is asked for until its checks have passed
            if gang_binder.broken and not wait.given_up:
                self._judge(job, wait, run, lacking)
            short |= gang_binder.broken and not wait.given_up
            if not wait.given_up:
                unmade = (each for each in wait.unmade(run, lacking) if self._flavors(run, each.pod_set))
                demands += (each for each in unmade if overdue or self._placeholders.exist(each))
        gangs = self._due_gangs(kept)
        lacked = task_gangs.demands_of(self._context.engine, gangs, self._placeholders)
        # Room that is held looks free to an autoscaler. So while anyone lacks nodes, all who hold some show it.
        placed = (gang for gang in gangs if gang.stage is Stage.PLACED and not gang.broken)
        demands += (*lacked, *(demand for gang in placed for demand in task_gangs.unmade(gang)))
        self._placeholders.show(demands if short or lacked else ())
        self._kept.keep(kept)

    def _judge(self, job: QueuedJob, wait: Wait, run: RunView, lacking: list[int]) -> None:
        """Give up on nodes that do not come. A job that has begun is not evicted, but repaired as on a fixed pool."""
        assert job.gang_binder
        pools, sets = self.pools, [index for index, count in enumerate(lacking) if count] or range(len(lacking))
        flavors = [flavor for index in sets for flavor in self._flavors(run, index) if flavor.growth]
        pods = (*(pod.facts for pod in job.pods), *self._placeholders.of(job.key))
        asking, asked = [pod for pod in pods if not pod.node and not pod.deleted], pools.autoscalers_of(flavors)
        # A pod that stays through an eviction may still have the answer to an earlier admission.
        answer = self._answers.decisive(asking, wait.admitted - SECOND, asked)
        # An autoscaler that is not recognised may be at work without a word.
        promised = not asked or bool(pools.status and pools.status.growing)
        if not (why := wait.in_vain(self, sum(lacking), asking, answer, promised=promised)):
            return
        names = sorted({flavor.name for flavor in flavors})
        # Every tenant is told why a flavor is fixed, and Karpenter's refusals quote the pod's selectors and claims.
        private = answer and not answer.accepted and answer.by is Autoscaler.KARPENTER
        for name in names:
            pools.asked_in_vain(name, demand_key(run.workload), "Karpenter declined" if private else why)
        wait.given_up = True
        message = f"It waited for nodes of flavor {', '.join(names or sorted(flavors_of(run.admission)))}, and {why}"
        if job.gang_binder.started:
            job.record(NOT_PROVISIONED, message, warning=True)
            job.touch()
        else:
            job.evict(Eviction(NOT_PROVISIONED, message))

    def _flavors(self, run: RunView, pod_set: int) -> list[Flavor]:
        """A pod set's flavors, if they may grow. Where an admission check finds the nodes, they are left to it."""
        layout, admission = self._context.view.layout, run.admission
        flavors = flavors_in(layout, admission.grants[pod_set])
        checked = any((admission.queue, flavor.name) in layout.deferred for flavor in flavors)
        return flavors if growable(flavors) and not checked else []

    def _due_gangs(self, kept: set[str]) -> list[PodGang]:
        """The task gangs that need placeholders, by rank. Adds the nodes of their held allocations to `kept`."""
        context, engine = self._context, self._context.engine
        expecting = (gang for each in self._front_ends for gang in each.expecting.values())
        if not (self.pools.recognised or self.active):  # YuniKorn makes placeholders anyway, and Volcano never does
            expecting = (gang for gang in expecting if not (gang.workload and gang.workload.group))
        self._gangs = {gang: self._gangs.get(gang, context.now) for gang in expecting}
        due = []
        for gang, began in self._gangs.items():
            overdue = context.reached(self, began + _QUIET)
            if self.pools.recognised:
                held = (alloc.node for alloc in engine.view.allocations_of(gang.key) if not alloc.uid)
                kept.update(node for node in held if overdue or node in self._kept)
            if overdue or any(map(self._placeholders.exist, task_gangs.unmade(gang))):
                due.append(gang)
        return sorted(due, key=lambda gang: gang.workload.rank if gang.workload else ())
