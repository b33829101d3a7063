from collections.abc import Mapping

from bayplan.model.numa import CpuSet
from bayplan.model.pod import Shape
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
