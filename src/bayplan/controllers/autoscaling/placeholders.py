"""Keeping as many placeholder pods as there are pods to show, each marked as autoscalers want it."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import msgspec

from bayplan.controllers import writes
from bayplan.controllers.autoscaling.placeholder_pods import PREFIX, placeholder
from bayplan.controllers.context import Context
from bayplan.controllers.outbox import Lane, Subject
from bayplan.controllers.writes import Failure, Verb, Write
from bayplan.model.clock import SECOND
from bayplan.model.pod import Pod
from bayplan.objects import kinds
from bayplan.objects.meta import Meta
from bayplan.objects.pod_facts import SCHEDULED, PodFacts
from bayplan.objects.times import spell_time
from bayplan.objects.words import gang_digest

MOST_PLACEHOLDERS = 1000
"""Placeholders at one time. The highest ranks go first, and the rest follow as those get nodes."""


class Demand(NamedTuple):
    """Pods of one set that do not exist yet."""

    key: str  # their workload's
    name: str
    pod_set: int
    pod: Pod
    pods: int
    of_gang: bool = False  # a front end's gang has no uid

    @property
    def owner(self) -> str:
        """Placeholders are in bayplan's namespace, so they give a job's uid and not its name."""
        return gang_digest(self.name) if self.of_gang else self.key.rpartition("/")[2]

    @property
    def group(self) -> str:
        shape = self.pod.shape
        identity = self.key, self.pod_set, shape.requests, shape.node_selector, shape.node_terms, shape.tolerations
        return hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:16]


class _Set(Subject):
    """The placeholders of one pod set. Their names follow from it, so a restart finds them again."""

    def __init__(self, context: Context, group: str) -> None:
        super().__init__()
        self._context = context
        self._group = group
        self.demand: Demand | None = None
        self.pods: dict[str, PodFacts] = {}  # by name

    def sync(self) -> Lane | None:
        return Lane.ROUTINE

    def next_write(self) -> Write | None:
        demand, context = self.demand, self._context
        names = dict.fromkeys(f"{PREFIX}{self._group}-{index}" for index in range(demand.pods if demand else 0))
        for name, pod in self.pods.items():
            if pod.deleted:
                continue
            if name not in names or pod.node or pod.finished:
                return writes.delete(kinds.POD, pod.metadata)
            if demand and not pod.unscheduled:
                condition = {"type": SCHEDULED, "status": "False", "reason": "Unschedulable"} | {
                    "message": "It stands for a pod that has yet to be made, and is never bound",
                    "lastTransitionTime": spell_time(context.now // SECOND * SECOND),
                }
                return writes.pod_status(pod.metadata, {"conditions": [condition]})
        if demand and (missing := next((name for name in names if name not in self.pods), None)):
            body = placeholder(missing, self._group, demand.owner, demand.pod, context.settings)
            return writes.create(kinds.POD, body)
        return None

    def failed(self, write: Write, failure: Failure) -> None:
        if write.verb is Verb.CREATE and failure.refused and self.failures == 1 and self.demand:
            meta = Meta(write.body["metadata"]["name"], write.namespace)
            self._context.warn(kinds.POD, meta, f"no autoscaler sees what {self.demand.name} needs: {failure.message}")


class Placeholders:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._sets: dict[str, _Set] = {}
        self._by_name: dict[str, _Set] = {}
        self._by_key: dict[str, list[_Set]] = {}

    def put(self, name: str, group: str, pod: PodFacts) -> None:
        if self._by_name.get(name) is not (own := self._set(group)):
            self.remove(name)
        own.pods[name], self._by_name[name] = pod, own

    def remove(self, name: str) -> bool:
        """Whether the pod was a placeholder."""
        if own := self._by_name.pop(name, None):
            del own.pods[name]
        return bool(own)

    def exist(self, demand: Demand) -> bool:
        return bool((own := self._sets.get(demand.group)) and own.pods)

    def of(self, key: str) -> Iterator[PodFacts]:
        return (pod for own in self._by_key.get(key, ()) for pod in own.pods.values())

    def show(self, demands: Iterable[Demand]) -> None:
        """Have placeholders for exactly these demands."""
        left, self._by_key = MOST_PLACEHOLDERS, {}
        for own in self._sets.values():
            own.demand = None
        for demand in islice(demands, MOST_PLACEHOLDERS):
            if pods := min(left, demand.pods):
                left -= pods
                own = self._set(demand.group)
                own.demand = demand._replace(pods=pods)
                self._by_key.setdefault(demand.key, []).append(own)
        self._sets = {group: own for group, own in self._sets.items() if own.demand or own.pods or own.busy}
        for own in self._sets.values():
            self._context.touch(own)

    def _set(self, group: str) -> _Set:
        if group not in self._sets:
            self._sets[group] = _Set(self._context, group)
        return self._sets[group]
