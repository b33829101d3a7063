"""One node over time: pods come and go, and each meets the managers first and the node's totals second."""

from collections import Counter
from collections.abc import Hashable

from bayplan.model.numa import Holding
from bayplan.model.pod import Shape
from bayplan.model.quantity import CPU, MEMORY, PODS, Amounts
from bayplan.plugins.numa.errors import OutOfResourceError
from bayplan.plugins.numa.kubelet import Admitted, Kubelet, Rejected, release
from bayplan.plugins.numa.memory import is_memory

_FIRST = {PODS: 0, CPU: 1, MEMORY: 2}


class RunningNode:
    def __init__(self, kubelet: Kubelet, allocatable: Amounts) -> None:
        self.usage = kubelet.idle
        self._kubelet = kubelet
        self._allocatable = dict(allocatable)
        self._requested: Counter[str] = Counter()
        self._pods: dict[Hashable, tuple[Holding, dict[str, int]]] = {}

    def start(self, pod: Hashable, shape: Shape) -> Admitted | Rejected:
        outcome = self._kubelet.admit(self.usage, shape.containers, shape.pinnable)
        if isinstance(outcome, Admitted):
            requests = {PODS: 1, **dict(shape.requests)}
            if error := self._shortage(requests):
                outcome = Rejected(release(outcome.usage, outcome.holding), error)
            else:
                self._requested.update(requests)
                self._pods[pod] = outcome.holding, requests
        self.usage = outcome.usage
        return outcome

    def end(self, pod: Hashable) -> None:
        if pod in self._pods:
            holding, requests = self._pods.pop(pod)
            self.usage = release(self.usage, holding)
            self._requested.subtract(requests)

    def _shortage(self, requests: dict[str, int]) -> OutOfResourceError | None:
        for resource in sorted(requests, key=lambda name: _FIRST.get(name, len(_FIRST))):
            # The kubelet lets extended resources that it has never heard of pass.
            if requests[resource] and (resource in self._allocatable or is_memory(resource)):
                used, capacity = self._requested[resource], self._allocatable.get(resource, 0)
                if used + requests[resource] > capacity:
                    return OutOfResourceError(resource, requests[resource], used, capacity)
        return None
