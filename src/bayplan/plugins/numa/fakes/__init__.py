"""Stand-ins for the CPU Manager, its store and the runtime that it drives."""

from collections.abc import Collection, Mapping

from bayplan.model.numa import CpuSet
from bayplan.model.pod import Shape
from bayplan.plugins.numa.cpu_manager import CpuState
from bayplan.plugins.numa.errors import AdmissionError


class FakeManager:
    """Gives every container the same answer, and notes what it was asked."""

    def __init__(self, answer: CpuSet | AdmissionError) -> None:
        self.answer = answer
        self.started: dict[str, Shape] = {}
        self.passes = 0

    def start(self, pod: str, shape: Shape) -> Mapping[str, CpuSet]:
        if isinstance(self.answer, AdmissionError):
            raise self.answer
        self.started[pod] = shape
        return {container.name: self.answer for container in shape.containers}

    def reconcile(self) -> None:
        self.passes += 1


class FakeRuntime:
    """Runs nothing. A container runs for as long as it is a key of `cpus`, whose value is None until it is confined."""

    def __init__(self) -> None:
        self.cpus: dict[tuple[str, str], CpuSet | None] = {}

    def containers(self) -> Collection[tuple[str, str]]:
        return list(self.cpus)

    def set_cpus(self, pod: str, container: str, cpus: CpuSet) -> None:
        if (pod, container) in self.cpus:
            self.cpus[pod, container] = cpus


class MemoryStore:
    def __init__(self) -> None:
        self._state: CpuState | None = None

    def load(self) -> CpuState | None:
        return self._state

    def save(self, state: CpuState) -> None:
        self._state = state
