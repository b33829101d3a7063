"""What autoscalers have said about pods."""

from collections.abc import Iterable, Set

from bayplan.controllers.autoscaling.autoscalers import Answer, Autoscaler
from bayplan.model.clock import Millis
from bayplan.objects.pod_facts import PodFacts
from bayplan.placement.indexes import unfile


class Answers:
    def __init__(self) -> None:
        self._by_event: dict[str, Answer] = {}
        self._by_pod: dict[str, dict[str, Answer]] = {}

    def put(self, key: str, answer: Answer | None) -> bool:
        """`key` is the Event's. Returns whether anything changed."""
        if old := self._by_event.pop(key, None):
            unfile(self._by_pod, old.pod, key)
        if answer:
            self._by_event[key] = self._by_pod.setdefault(answer.pod, {})[key] = answer
        return old != answer

    def decisive(self, pods: Iterable[PodFacts], since: Millis, asked: Set[Autoscaler]) -> Answer | None:
        """A refusal of one pod by every `asked` autoscaler (by any, if none is known), or else any acceptance."""
        promise = None
        for pod in pods:
            heard = self._by_pod.get(f"{pod.metadata.namespace}/{pod.metadata.uid}", {}).values()
            latest = {each.by: each for each in sorted(heard, key=lambda each: each.at) if each.at >= since}
            if accepted := next((each for each in latest.values() if each.accepted), None):
                promise = accepted
            elif latest and asked <= latest.keys():
                return latest[min(asked or latest)]
        return promise
