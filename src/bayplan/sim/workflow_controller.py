"""Plays Argo's controller: it makes each pod of a Workflow once the pods that it waits for have succeeded."""

from collections import Counter, deque
from collections.abc import Sequence
from functools import partial

from bayplan.objects import kinds
from bayplan.objects.bodies import key_of, reference_to
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json, Kind
from bayplan.plugins.volumes.objects.catalog import CLAIM
from bayplan.sim.kubelets import is_live
from bayplan.sim.store import Store
from bayplan.sim.workflows import WORKFLOW, Limit, Task, Workflow


class _Run:
    def __init__(self, workflow: Workflow) -> None:
        self.workflow = workflow
        self.awaited = [len(set(task.after)) for task in workflow.tasks]
        self.followers: list[list[int]] = [[] for _ in workflow.tasks]
        for number, task in enumerate(workflow.tasks):
            for before in dict.fromkeys(task.after):
                self.followers[before].append(number)
        self.due = deque(number for number, count in enumerate(self.awaited) if not count)
        self.parked: dict[int, dict[Limit, list[int]]] = {}  # the due tasks of branches that may not begin, by scope
        self.pods: dict[str, int] = {}  # the task of each live pod, by its key
        self.tries: Counter[int] = Counter()
        self.unfinished = Counter(limit for task in workflow.tasks for limit in task.limits)  # pods, by branch
        self.under_way: dict[int, set[Limit]] = {}  # the branches that have begun, by scope
        self.left = len(workflow.tasks)
        self.failed = False

    def blocking(self, task: Task) -> Limit | None:
        branches = ((limit, self.under_way.get(limit.scope, ())) for limit in task.limits)
        return next((limit for limit, begun in branches if limit not in begun and len(begun) >= limit.most), None)

    def complete(self, number: int) -> None:
        self.left -= 1
        for limit in self.workflow.tasks[number].limits:
            self.unfinished[limit] -= 1
            if not self.unfinished[limit]:
                self.under_way[limit.scope].discard(limit)
                if parked := self.parked.get(limit.scope):
                    self.due += parked.pop(next(iter(parked)))
        for follower in self.followers[number]:
            self.awaited[follower] -= 1
            if not self.awaited[follower]:
                self.due.append(follower)


class Workflows:
    def __init__(self, store: Store, workflows: Sequence[Workflow], notes: list[str]) -> None:
        self._store = store
        self._notes = notes
        self._by_pod: dict[str, _Run] = {}
        for workflow in workflows:
            start = store.epoch + workflow.timing.submit_at
            store.agenda.set(("begin", WORKFLOW, key_of(workflow.body)), start, self._begin, _Run(workflow))
        if workflows:
            store.listen(self._observe, kinds.POD)

    def _begin(self, run: _Run) -> None:
        store, workflow = self._store, run.workflow
        for claim in workflow.claims:
            store.create(CLAIM, claim | {"apiVersion": CLAIM.api_version, "kind": CLAIM.name})
        ends = {"activeDeadlineSeconds": store.now + workflow.deadline} if workflow.deadline else {}
        ends |= {} if workflow.timing.end_at is None else {"end-at": store.epoch + workflow.timing.end_at}
        for why, at in ends.items():
            store.agenda.set((why, WORKFLOW, key_of(workflow.body)), at, self._terminate, run, why)
        self._sync(run)

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        if not old or is_live(new) or not (run := self._by_pod.pop(key := key_of(old), None)):
            return
        number = run.pods.pop(key)
        task, end = run.workflow.tasks[number], "Failure" if new else "Error"
        if new and new["status"]["phase"] == "Succeeded":
            run.complete(number)
        elif end in task.retried_on and run.tries[number] <= task.retries:
            run.due.append(number)
        else:
            what = (
                "failed" if new else "was evicted, and no retryStrategy with retryPolicy OnError or Always retries it"
            )
            self._fail(run, f"its pod {old['metadata']['name']} {what}")
        self._store.soon(self._sync, run)

    def _sync(self, run: _Run) -> None:
        tasks, most = run.workflow.tasks, run.workflow.parallelism
        while run.due and not (run.failed or 0 < most <= len(run.pods)):
            task = tasks[number := run.due.popleft()]
            if task.pause:
                self._store.agenda.set((run, number), self._store.now + task.pause, self._resume, run, number)
            elif not task.pod:
                run.complete(number)
            elif limit := run.blocking(task):
                run.parked.setdefault(limit.scope, {}).setdefault(limit, []).append(number)
            elif not self._make_pod(run, number):
                run.due.appendleft(number)
                return

    def _resume(self, run: _Run, number: int) -> None:
        run.complete(number)
        self._sync(run)

    def _make_pod(self, run: _Run, number: int) -> bool:
        task, tries = run.workflow.tasks[number], run.tries[number]
        assert task.pod
        name = task.pod["metadata"]["name"] + (f"-retry-{tries}" if tries else "")
        pod = merged(task.pod, {"metadata": {"name": name, "ownerReferences": [reference_to(run.workflow.body)]}})
        if not self._store.submit_pod(pod, partial(self._store.soon, self._sync, run)):
            return False
        run.tries[number] += 1
        run.pods[key_of(pod)], self._by_pod[key_of(pod)] = number, run
        for limit in task.limits:
            run.under_way.setdefault(limit.scope, set()).add(limit)
        return True

    def _terminate(self, run: _Run, why: str) -> None:
        if run.left:
            self._fail(run, f"it reached its {why}")
        for key in list(run.pods):
            del self._by_pod[key], run.pods[key]
            self._store.patch(kinds.POD, key, {"status": {"phase": "Failed", "reason": "DeadlineExceeded"}})

    def _fail(self, run: _Run, why: str) -> None:
        if not run.failed:
            self._notes.append(f"{WORKFLOW.name} {key_of(run.workflow.body)}: it makes no more pods, since {why}")
        run.failed = True
