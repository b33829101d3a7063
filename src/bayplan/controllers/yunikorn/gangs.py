"""An application's task groups: admitted as one workload, whose allocations its pods take as they come."""

from collections.abc import Sequence

from msgspec.structs import replace

from bayplan.controllers.frontends.charges import grant_for
from bayplan.controllers.frontends.controller import PodGang, Stage
from bayplan.controllers.yunikorn.pod_sets import pod_set_for
from bayplan.controllers.yunikorn.tasks import Task, TaskOwner, queued
from bayplan.frontends.users import recorded_user
from bayplan.frontends.yunikorn.keys import ALLOCATION
from bayplan.frontends.yunikorn.pods import Ask
from bayplan.model.clock import Millis
from bayplan.model.endings import End, Ending
from bayplan.model.quantity import Amount, Charge
from bayplan.model.refusals import Code, Refusal
from bayplan.model.workload import PodSet, Protection, Workload
from bayplan.objects.pod_facts import PodFacts
from bayplan.scheduler.decisions import Phase
from bayplan.scheduler.events import Arrival


class TaskGang(PodGang):
    """An allocation is taken once: when its pod ends it is freed, and later pods of the group go one by one."""

    def __init__(self, app: TaskOwner, ask: Ask, name: str) -> None:
        super().__init__(app.context, app.identity.key, name)
        self._app = app
        self._indexes = {group.name: index for index, group in enumerate(ask.task_groups)}
        self.groups, self.hard, self.timeout = ask.task_groups, ask.hard, ask.timeout
        self.reserved = [0] * len(self.groups)  # allocations that no pod has taken yet
        self.expired = [0] * len(self.groups)  # allocations given up at the timeout
        self._pod_sets: tuple[PodSet, ...] = ()
        self._unchecked: list[int] = []  # reserved before a restart, and not yet checked against quota
        self._ending: Ending | None = None  # of the first member that did not succeed, or else of the last
        self._ran_on: set[str] = set()

    # What its pods call

    def touch(self) -> None:
        self._app.touch()

    def pod_set_of(self, pod: PodFacts) -> int:
        return self._indexes.get(self._app.tasks[pod.metadata.uid].ask.task_group, 0)

    def pod_refusal(self, pod_set: int) -> Refusal:
        if self.stage is not Stage.PLACED:
            return Refusal(Code.NOT_ADMITTED, self.name)
        allocs = len(self._engine.view.allocations_of(self.key))
        return Refusal(Code.NO_ALLOCATION, self.name, sum(group.min_member for group in self.groups), allocs)

    def member_ended(self, ending: Ending) -> None:
        self._ran_on.update(ending.nodes)
        if not self._ending or self._ending.how is End.ENDED:
            self._ending = ending

    def _take_ending(self) -> Ending | None:
        """How its run ended, going by its members. None if none has."""
        ending, nodes, self._ending, self._ran_on = self._ending, tuple(self._ran_on), None, set()
        return ending and replace(ending, kind="", nodes=nodes)

    def might_place(self, task: Task) -> bool:
        """Whether a new pod waits for the gang, until `sync` has seen it."""
        return self.stage is not Stage.OVER and not task.placed

    # Decisions

    def admitted(self) -> None:
        self.stage, self.began = Stage.PLACED, self._context.now
        self.reserved = [group.min_member for group in self.groups]
        self.touch()

    def evict(self, why: str, preemptor: str = "") -> None:
        self.stage, self.reserved = Stage.LEAVING, [0] * len(self.groups)
        for task in self._members():
            task.pod.evict(why, preemptor)
        self.touch()

    def dissolve(self) -> None:
        if self.stage is Stage.OVER and not self.workload:
            return
        self.stage, self.workload, self.reserved = Stage.OVER, None, [0] * len(self.groups)
        self._app.hold = None
        self._engine.forget(self.key, self._take_ending())
        for task in self._app.tasks.values():
            task.alloc = 0
            task.set_in_gang(in_gang=False)

    def give_up_allocations(self) -> None:
        self.expired, self.reserved = self.reserved, [0] * len(self.groups)

    # Facts

    @property
    def deadline(self) -> Millis | None:
        """When the placeholder timeout ends: first for finding room, and then for its pods to take it."""
        pending = any(self.reserved) or (self.stage is Stage.WAITING and self.key not in self._engine.view.preemptors)
        return self.began + self.timeout if pending and self.began is not None else None

    def sync(self) -> None:
        if self.stage is Stage.NEW:
            self._recover()
        for task in self._members():
            if task.pod.overdue or not task.placed:
                self.reserved[self._indexes[task.ask.task_group]] += self.stage is Stage.PLACED and not task.placed
                task.alloc = 0
        members = self._members()
        if self.stage is Stage.LEAVING and not members:
            self._engine.release(self.key, self._take_ending())
            self.stage, self.began = Stage.WAITING, None
            if any(task.placed for task in self._grouped()):
                self.stage = Stage.OVER
        if self.stage is Stage.OVER or not self._app.tasks or not (members or self.expects_pods):
            self.dissolve()
            return
        self._sync_hold()
        waiting = self._waiting()
        if self.stage is Stage.WAITING:
            self._pod_sets = self._planned(waiting)
        groups = zip(waiting, self._open_allocations(), strict=True)
        next_up = {task for tasks, allocs in groups for task in tasks[:allocs]}
        for task in self._app.tasks.values():
            behind = self.stage is not Stage.PLACED and not task.placed
            task.set_in_gang(in_gang=bool(task.alloc) or task in next_up or behind)
        self.workload = self._workload([*members, *next_up])
        if self.stage is not Stage.WAITING:
            self._resume(self.workload, self._charges())
        elif not self._app.hold and any(not task.pod.obstacle for task in self._app.tasks.values()):
            self._engine.submit(self.workload)
        else:
            self._engine.forget(self.key)

    def _sync_hold(self) -> None:
        """A hold on one pod keeps the whole waiting gang out of its queue. Its timeout starts anew on release."""
        tasks = self._app.tasks.values() if self.stage is Stage.WAITING else ()
        holds = (task.pod.hold for task in tasks if not (task.placed or task.facts.deleted))
        if (hold := next(filter(None, holds), None)) != self._app.hold:
            self._app.hold = hold
            for task in self._app.tasks.values():
                task.pod.told = False
                task.pod.touch()
        if hold:
            self.began = None

    def sync_gang(self) -> None:
        engine, self.broken = self._engine, False
        run = engine.view.runs.get(self.key)
        if not run or run.phase is Phase.PREEMPTING:
            return
        if self._unchecked:
            self._reserve_again()
            return
        self.broken = not engine.hold_only(self.key, self.reserved)
        if not self.broken or self._members():
            self._place_arrivals()

    def probe(self) -> bool:
        if self.stage is Stage.WAITING and self._could_begin():
            self.began = self._context.now
            self.touch()
        return self.stage is Stage.WAITING and self.began is None

    def _could_begin(self) -> bool:
        """Whether one of its pods would find room now. That is when YuniKorn would start the clock."""
        if self._app.hold or not (workload := self.workload):
            return False
        ones = (replace(each, count=1, minimum=1) for each in workload.pod_sets)
        return any(self._engine.view.could_start(replace(workload, pod_sets=(one,))) for one in ones)

    def unmade(self) -> list[int]:
        groups = zip(self._open_allocations(), self._waiting(), strict=True)
        return [0 if self._app.hold else max(0, allocs - len(tasks)) for allocs, tasks in groups]

    @property
    def expects_pods(self) -> bool:
        return self.stage is Stage.WAITING or any(self.reserved) or any(self._unchecked)

    def _open_allocations(self) -> list[int]:
        if self.stage is Stage.WAITING:
            return [group.min_member for group in self.groups]
        return self._unchecked or self.reserved

    def _members(self) -> list[Task]:
        return [task for task in self._app.tasks.values() if task.alloc]

    def _grouped(self) -> list[Task]:
        tasks = self._app.tasks.values()
        return [task for task in tasks if task.ask.task_group in self._indexes and not task.ask.placeholder]

    def _waiting(self) -> list[list[Task]]:
        """The unplaced pods of each group, by age and then by index."""
        found: list[list[Task]] = [[] for _ in self.groups]
        for task in self._grouped():
            if not task.placed and not task.facts.deleted:
                found[self._indexes[task.ask.task_group]].append(task)
        return [sorted(tasks, key=lambda task: (task.facts.created, *task.pod.name_order)) for tasks in found]

    def _planned(self, known: Sequence[Sequence[Task]]) -> tuple[PodSet, ...]:
        pairs = zip(self.groups, known, strict=True)
        return tuple(pod_set_for(group, tasks[: group.min_member], self._context) for group, tasks in pairs)

    def _recover(self) -> None:
        """Rebuild the state from running pods. One with no allocation number went alone, or YuniKorn placed it."""
        running = sorted((task for task in self._grouped() if task.pod.node), key=lambda task: task.age)
        if not running:
            self.stage = Stage.WAITING
        members: list[list[Task]] = [[] for _ in self.groups]
        for task in running:
            index, alloc = self._indexes[task.ask.task_group], task.facts.metadata.annotations.get(ALLOCATION, "")
            number = int(alloc) if alloc.isdecimal() and len(alloc) < 10 else 0
            if number and len(members[index]) < self.groups[index].min_member:
                task.alloc = number
                members[index].append(task)
        if not any(members):
            if running:
                self.dissolve()
            return
        self.stage, self.began = Stage.PLACED, min(task.facts.started for task in self._members())
        self._pod_sets = self._planned([[*own, *more] for own, more in zip(members, self._waiting(), strict=True)])
        taken = [max(len(own), *(task.alloc for task in own), 0) for own in members]
        left = [max(0, group.min_member - count) for group, count in zip(self.groups, taken, strict=True)]
        if victim := next((task.pod for task in self._members() if task.pod.eviction), None):
            self.evict(victim.eviction, victim.preemptor)
        elif any(left) and self._context.now < self.began + self.timeout:
            self._unchecked = left

    def _reserve_again(self) -> None:
        """After a restart, reserve the rest only if the queue has room: allocation numbers can be edited or lost."""
        left, self._unchecked = self._unchecked, []
        charges = [each.charge for each, allocs in zip(self._pod_sets, left, strict=True) for _ in range(allocs)]
        if self.stage is Stage.PLACED and self._affords(grant_for(charges, 0).amounts):
            self.reserved = left
        self.touch()

    def _workload(self, known: list[Task]) -> Workload:
        """`known` are the pods that have its allocations, or are here to take them."""
        app = self._app
        assert app.policy
        first = app.tasks.get(app.originator) or min(app.tasks.values(), key=lambda task: task.age)
        complete = len(known) == len(self._members()) + sum(self._open_allocations())
        workload = Workload(
            self.key,
            self.name,
            self._pod_sets,
            pod_priority=first.facts.priority,
            queued_at=first.facts.created,
            run_limit=self._run_limit([task.facts for task in known]) if complete else None,
            may_preempt=first.facts.may_preempt,
            user=recorded_user(first.facts.metadata.annotations),
            protection=Protection.VITAL_AND_OPTED_OUT if any(task.opted_out for task in known) else Protection.VITAL,
        )
        return queued(workload, app, app.policy)

    def _charges(self) -> list[list[Charge]]:
        """It is charged for what its pods ask, and for its open allocations."""
        charges = [[each.charge] * allocs for each, allocs in zip(self._pod_sets, self.reserved, strict=True)]
        for task in self._members():
            charges[self._indexes[task.ask.task_group]].append(task.charge)
        return charges

    def _place_arrivals(self) -> None:
        engine = self._engine
        gang, boundless = engine.view.gang(self.key), engine.view.boundless
        arrivals: list[tuple[Task, int]] = []
        more: dict[str, Amount] = {}
        for index, tasks in enumerate(self._waiting()):
            allocs = self.reserved[index] if boundless else len(gang.held(index))
            for task in [task for task in tasks if task.pod.bindable and task.pod.owning_gang is self][:allocs]:
                arrivals.append((task, index))
                for sign, amounts in ((1, task.charge), (-1, self._pod_sets[index].charge)):
                    more.update((resource, more.get(resource, 0) + sign * amount) for resource, amount in amounts)
        if not arrivals:
            return
        nodes = None
        if self._affords(more):
            wanted = [Arrival(task.pod.uid, index, task.facts.pod) for task, index in arrivals]
            nodes = engine.place_all_pods(self.key, wanted)
        if not nodes:
            self.broken = True
            for task, _ in arrivals:
                task.pod.explain()
            return
        for (task, index), node in zip(arrivals, nodes, strict=True):
            self.reserved[index] -= 1
            task.alloc = self.groups[index].min_member - self.reserved[index]
            task.pod.bind(node)
        self.touch()
