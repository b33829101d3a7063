"""One application: its queue, its state, and its gang's timeout."""

from collections import deque
from collections.abc import Callable
from enum import StrEnum

from msgspec.structs import replace

from bayplan.controllers.context import Context
from bayplan.controllers.explain import wording
from bayplan.controllers.frontends.charges import grant_for
from bayplan.controllers.frontends.controller import PodOwner, Stage
from bayplan.controllers.yunikorn.gangs import TaskGang
from bayplan.controllers.yunikorn.hierarchy import Hierarchy, QueuePolicy
from bayplan.controllers.yunikorn.tasks import Task
from bayplan.frontends.users import NOBODY
from bayplan.frontends.yunikorn.placement import Refused
from bayplan.frontends.yunikorn.pods import Ask, ProblemKind
from bayplan.model import workload
from bayplan.model.clock import SECOND, Millis
from bayplan.model.queues import User
from bayplan.model.refusals import Code, Refusal
from bayplan.objects import kinds
from bayplan.objects.meta import Kind, Meta
from bayplan.objects.times import spell_duration
from bayplan.objects.words import amount_of, quantity

MOST_COUNTS = 50_000  # of changes of state, by queue and state
COMPLETING_TIMEOUT = 30 * SECOND
"""An application with no pods keeps its queue and user this long, for those that a controller is about to make."""

_LONGEST_LOG = 64


class State(StrEnum):
    NEW = "New"
    ACCEPTED = "Accepted"
    RUNNING = "Running"
    RESUMING = "Resuming"
    COMPLETING = "Completing"
    COMPLETED = "Completed"
    REJECTED = "Rejected"
    FAILING = "Failing"
    FAILED = "Failed"


class Application(PodOwner):
    def __init__(
        self,
        context: Context,
        hierarchy: Hierarchy,
        key: str,
        namespace: str,
        name: str,
        synced: Callable[["Application"], None],
    ) -> None:
        super().__init__()
        self.context = context
        self._hierarchy = hierarchy
        self._synced = synced
        self.namespace, self.id = namespace, name
        self.identity = workload.Application(key, context.now)
        self.user: User = NOBODY
        self.originator = ""
        self.asked_queue = ""
        self.queue = ""  # it is kept after the end
        self.policy: QueuePolicy | None = None
        self.refusal: Refusal | None = Refusal(Code.NOT_ADMITTED, name)
        self.hold: Refusal | None = None
        self.tasks: dict[str, Task] = {}  # by uid
        self.running: set[str] = set()  # the uids of those that are on nodes
        self.failed_pods: set[str] = set()  # the uids of existing pods that its gang's timeout failed
        self.gang: TaskGang | None = None
        self.log: deque[tuple[Millis, State]] = deque([(context.now, State.NEW)], _LONGEST_LOG)
        self.ended: Millis | None = None
        self.stale = True  # its queue or policy must be worked out again

    @property
    def state(self) -> State:
        return self.log[-1][1]

    @property
    def about(self) -> tuple[Kind, Meta] | None:
        task = self.tasks.get(self.originator) or next(iter(self.tasks.values()), None)
        return task.pod.about if task else None

    @property
    def engine_key(self) -> str:
        return self.identity.key

    @property
    def version(self) -> object:
        return len(self.tasks)

    def step_aside(self) -> None:
        self.next_chore()

    def retry(self) -> None:
        self.stale = True

    def touch(self) -> None:
        self.context.touch(self)

    def sync(self) -> None:
        if self.ended is not None:
            return
        if self.stale and self.tasks:
            self.stale = False
            self._place()
        self._sync_failure()
        if self.gang and self.policy:
            if (deadline := self.gang.deadline) is not None and self.context.reached(self, deadline):
                self._time_out(self.gang)
            self.gang.sync()
            if (deadline := self.gang.deadline) is not None:
                self.context.reached(self, deadline)
        self._update_state()
        self._synced(self)

    def next_chore(self) -> None:
        """Write the gang's reason for waiting on its pods."""
        refresh, self.refresh = self.refresh, False
        for pod in self.gang.pods if self.gang else ():
            pod.refresh |= refresh
            pod.explain()

    # Its queue

    def _place(self) -> None:
        hierarchy = self._hierarchy
        if self.policy and not hierarchy.has_leaf(self.queue):
            self._leave()
        if self.policy:
            self._set(hierarchy.policy(self.queue, self.user), self.refusal)
            return
        tasks = sorted(self.tasks.values(), key=lambda task: (task.ask.placeholder, task.age))
        first, declaring = tasks[0], next((task for task in tasks if task.ask.task_groups), None)
        self.user, self.originator = first.ask.user, first.pod.uid
        self.identity = workload.Application(self.identity.key, first.facts.created)
        # A running pod's queue comes first, since a waiting pod can be edited.
        self.asked_queue = next((task for task in tasks if task.pod.node), first).ask.queue
        ask = replace(first.ask, queue=self.asked_queue)
        if why := self._rejection(tasks) or self._enter(ask, declaring.ask if declaring and not self.running else None):
            self._set(None, Refusal(Code.REJECTED, self.id, where=why))
            return
        self.gang = TaskGang(self, declaring.ask, f"{self.namespace}/{self.id}") if declaring else None
        self._set(hierarchy.policy(self.queue, self.user), None)
        self._set_state(State.ACCEPTED)

    def _rejection(self, tasks: list[Task]) -> str:
        if not self._hierarchy.configured:
            return f"the configuration is refused: {self._hierarchy.problem}"
        problems = (each for each in tasks[0].ask.problems if each.fatal or each.kind is ProblemKind.TASK_GROUPS)
        return "" if self.running else str(next(problems, ""))

    def _enter(self, ask: Ask, gang: Ask | None) -> str:
        """Place it in a queue. Returns why it is rejected, or an empty string."""
        path = self._hierarchy.enter(ask, self.namespace)
        if isinstance(path, Refused):
            return path.message
        if gang and (why := self._over_maximum(gang, path)):
            self._hierarchy.leave(path)
            return why
        self.queue = path
        return ""

    def _over_maximum(self, gang: Ask, path: str) -> str:
        charges = [group.pod.shape.requests for group in gang.task_groups for _ in range(group.min_member)]
        needs = grant_for(charges, 0).amounts
        for queue in self._hierarchy.lineage(path):
            for resource, most in queue.maximum:
                if needs.get(resource, 0) > most:
                    needed, allowed = amount_of(resource, needs[resource]), quantity(resource, most)
                    return f"its task groups need {needed}, and the maximum of queue {queue.path} is {allowed}"
        return ""

    def _leave(self) -> None:
        if self.gang:
            self.gang.dissolve()
        if self.policy:
            self._hierarchy.leave(self.queue)
        self.gang = self.policy = None

    def _set(self, policy: QueuePolicy | None, refusal: Refusal | None) -> None:
        if (policy, refusal) != (self.policy, self.refusal):
            news, self.policy, self.refusal = refusal != self.refusal, policy, refusal
            for task in self.tasks.values():
                task.pod.told &= not news
                task.pod.refresh |= news and bool(refusal)
                task.pod.touch()

    # Timeouts

    def _time_out(self, gang: TaskGang) -> None:
        waited = spell_duration(gang.timeout)
        if gang.stage is Stage.PLACED:
            self._warn("GangSeatsReleased", f"{sum(gang.reserved)} of its gang's pods did not come in {waited}")
            gang.give_up_allocations()
            return
        gang.expired = [group.min_member for group in gang.groups]
        gang.dissolve()
        if not gang.hard:
            self._warn("GangSchedulingFailed", f"its Soft gang did not fit within {waited}, so its pods go one by one")
            self._set_state(State.RESUMING)
            self._set_state(State.ACCEPTED)
            return
        refusal = Refusal(Code.TIMED_OUT, self.id, gang.timeout)
        for task in self.tasks.values():
            if not task.placed:
                task.failure_message = wording.sentence(refusal)
                message = f"Application {self.id} has failed: its Hard gang did not fit within {waited}"
                self._event(task, "ApplicationFailed", message)
        self._set(self.policy, refusal)

    def _sync_failure(self) -> None:
        """It stays failed while one of its failed pods exists, so that their replacements are not failed in turn."""
        failed = bool(self.refusal and self.refusal.code is Code.TIMED_OUT)
        if self.failed_pods and self.policy and not failed:
            self._set(self.policy, Refusal(Code.TIMED_OUT, self.id, self.gang.timeout if self.gang else 0))
            if self.gang:
                self.gang.dissolve()
        elif failed and self.tasks and not self.failed_pods and not self._failing:
            self._leave()
            self._place()

    @property
    def _failing(self) -> bool:
        return any(task.failure_message and not task.placed for task in self.tasks.values())

    def _warn(self, reason: str, what: str) -> None:
        if task := self.tasks.get(self.originator) or next(iter(self.tasks.values()), None):
            self._event(task, reason, f"Application {self.id}: {what}")

    def _event(self, task: Task, reason: str, message: str) -> None:
        self.context.events.record(kinds.POD, task.facts.metadata, reason, message, self.context.now, warning=True)

    # States

    def _update_state(self) -> None:
        code = self.refusal and self.refusal.code
        if code is Code.REJECTED:
            self._set_state(State.REJECTED)
        elif code is Code.TIMED_OUT or self.failed_pods:
            self._set_state(State.FAILING if self._failing else State.FAILED)
        elif self.running or (self.tasks and self.state is State.COMPLETING):
            self._set_state(State.RUNNING)
        elif not self.tasks:
            self._set_state(State.COMPLETING)
        if self.tasks:
            return
        if self.state is State.COMPLETING:
            if not self.context.reached(self, self.log[-1][0] + COMPLETING_TIMEOUT):
                return
            self._set_state(State.COMPLETED)
        self._leave()
        self.stale, self.ended = True, None if self.failed_pods else self.context.now

    def _set_state(self, state: State) -> None:
        if state is not self.state:
            self.log.append((self.context.now, state))
            counts = self.context.transitions
            counts[self.queue, state] += 1
            if len(counts) > MOST_COUNTS:  # dynamic queues come and go, so the oldest lives on only in the totals
                oldest = next(key for key in counts if key[0])
                counts["", oldest[1]] += counts.pop(oldest)
