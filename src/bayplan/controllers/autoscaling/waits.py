"""One admitted job's wait for pods and nodes, and when that has been in vain."""

from collections import Counter
from collections.abc import Iterable

from bayplan.controllers.autoscaling.autoscalers import Answer
from bayplan.controllers.autoscaling.placeholders import Demand
from bayplan.controllers.context import Context
from bayplan.controllers.job.steps import QueuedJob
from bayplan.controllers.outbox import Subject
from bayplan.model.clock import SECOND, Millis
from bayplan.objects.conditions import since
from bayplan.objects.pod_facts import PodFacts
from bayplan.objects.times import spell_duration
from bayplan.scheduler.view import RunView

_PROMISED = 3  # times `podsTimeout`, for nodes that are on their way: by default Cluster Autoscaler's own 15 minutes
_GRACE = 30 * SECOND  # after a restart, for nodes that are about to be ready


class Wait:
    """Lives while the job has room without pods, or lacks room."""

    def __init__(self, context: Context, job: QueuedJob, run: RunView) -> None:
        self._context = context
        self._job = job
        self.admitted = run.since
        self.began = context.now
        self.given_up = False
        self._promised = False
        self._lacking = 0
        self._progress: Millis = 0  # when it last gained an allocation

    def unmade(self, run: RunView, short: list[int]) -> list[Demand]:
        """The pods that do not exist yet, even those with an allocation, or an autoscaler would count that room twice.

        Stages that share nodes count once.
        """
        made = Counter(self._job.pod_set_of(pod.facts) for pod in self._job.pods)
        shown: dict[int, Demand] = {}
        for index in sorted(range(len(short)), key=lambda index: -short[index]):
            count, workload = run.sizes[index] - made[index], run.workload
            if count > 0 and workload.pod_sets[index].apart.isdisjoint(shown):
                shown[index] = Demand(workload.key, workload.name, index, run.pods[index], count)
        return list(shown.values())

    def in_vain(
        self, clock: Subject, lacking: int, asking: Iterable[PodFacts], answer: Answer | None, *, promised: bool
    ) -> str:
        """Why waiting longer for nodes is useless, if it is.

        `lacking` counts its pods with no allocation, and `promised` says that nodes are on their way.
        """
        context = self._context
        if lacking < self._lacking:
            self._progress = context.now
        self._lacking = lacking
        if answer and not answer.accepted:
            return f"the autoscaler declined ({answer.message})"
        self._promised |= promised or bool(answer)
        shown = min((since(pod.unscheduled) for pod in asking if pod.unscheduled), default=0) or self.began
        patience = context.settings.pods_timeout * (_PROMISED if self._promised else 1)
        due = max(max(shown, self.admitted, self._progress) + patience, self.began + min(_GRACE, patience))
        return f"no node came within {spell_duration(patience)}" if context.reached(clock, due) else ""
