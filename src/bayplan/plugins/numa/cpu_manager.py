"""A CPU Manager that assigns exclusive CPUs and keeps containers confined to them, over any store and runtime."""

from collections.abc import Collection, Mapping
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from bayplan.model.numa import CpuOption, CpuSet
from bayplan.model.pod import Shape
from bayplan.plugins.numa.bitsets import union
from bayplan.plugins.numa.kubelet import Kubelet, Rejected


class CpuState(Struct, frozen=True):
    """What the kubelet's `cpu_manager_state` holds."""

    policy: str
    shared: CpuSet
    assigned: Mapping[str, Mapping[str, CpuSet]]  # by pod uid, then container

    def held_by(self, pod: str) -> CpuSet:
        return union(self.assigned.get(pod, {}).values())


class Store(Protocol):
    def load(self) -> CpuState | None:
        """None if nothing was ever saved."""

    def save(self, state: CpuState) -> None: ...


class RuntimeService(Protocol):
    def containers(self) -> Collection[tuple[str, str]]:
        """The pod uid and name of each container that is running or about to."""

    def set_cpus(self, pod: str, container: str, cpus: CpuSet) -> None:
        """Confine a container. One that has just ended is passed over."""


class Manager(Protocol):
    def start(self, pod: str, shape: Shape) -> Mapping[str, CpuSet]:
        """Give a pod's containers their exclusive CPUs, and apply them. Raises AdmissionError."""

    def reconcile(self) -> None:
        """Take back the CPUs of pods that have ended, and confine every container again."""


class CpuManager:
    """Whoever shares the store between processes holds a lock around each call."""

    def __init__(self, kubelet: Kubelet, store: Store, runtime: RuntimeService) -> None:
        self._kubelet = kubelet
        self._store = store
        self._runtime = runtime

    def start(self, pod: str, shape: Shape) -> Mapping[str, CpuSet]:
        assigned = self._still_running()
        if pod not in assigned:
            used = union(cpus for containers in assigned.values() for cpus in containers.values())
            outcome = self._kubelet.admit(replace(self._kubelet.idle, cpus=used), shape.containers, shape.pinnable)
            if isinstance(outcome, Rejected):
                raise outcome.error
            if outcome.holding.cpus:
                assigned[pod] = {grant.container: grant.cpus for grant in outcome.grants if grant.cpus}
        self._apply(assigned)
        return assigned.get(pod, {})

    def reconcile(self) -> None:
        self._apply(self._still_running())

    def _still_running(self) -> dict[str, Mapping[str, CpuSet]]:
        state = self._store.load()
        running = {pod for pod, _ in self._runtime.containers()}
        return {pod: cpus for pod, cpus in state.assigned.items() if pod in running} if state else {}

    def _apply(self, assigned: Mapping[str, Mapping[str, CpuSet]]) -> None:
        policies = self._kubelet.policies
        if not policies.static_cpus:
            self._store.save(CpuState("none", 0, {}))
            return
        withheld = union(cpus for containers in assigned.values() for cpus in containers.values())
        if CpuOption.STRICT_RESERVATION in policies.cpu_options:
            withheld |= policies.reserved_cpus
        state = CpuState("static", self._kubelet.machine.cpus & ~withheld, assigned)
        self._store.save(state)  # first, so that a crash leaves no CPU in use that the state calls free
        for pod, container in self._runtime.containers():
            self._runtime.set_cpus(pod, container, assigned.get(pod, {}).get(container, state.shared))
