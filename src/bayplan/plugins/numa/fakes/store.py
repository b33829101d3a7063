from bayplan.plugins.numa.cpu_manager import CpuState


class MemoryStore:
    def __init__(self) -> None:
        self._state: CpuState | None = None

    def load(self) -> CpuState | None:
        return self._state

    def save(self, state: CpuState) -> None:
        self._state = state
