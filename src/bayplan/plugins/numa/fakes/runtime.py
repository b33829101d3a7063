from collections.abc import Collection

from bayplan.model.numa import CpuSet


class FakeRuntime:
    """Runs nothing. A container runs for as long as it is a key of `cpus`, whose value is None until it is confined."""

    def __init__(self) -> None:
        self.cpus: dict[tuple[str, str], CpuSet | None] = {}

    def containers(self) -> Collection[tuple[str, str]]:
        return list(self.cpus)

    def set_cpus(self, pod: str, container: str, cpus: CpuSet) -> None:
        if (pod, container) in self.cpus:
            self.cpus[pod, container] = cpus
