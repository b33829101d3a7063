"""Why a kubelet rejects a pod. `reason` is the word that it puts in the pod's status."""

from msgspec import Struct

from bayplan.model.quantity import spell


class Need(Struct, frozen=True, gc=False):
    """A request beside what is free, both in the resource's own unit."""

    resource: str
    amount: int
    free: tuple[int, ...]  # in each zone

    def __str__(self) -> str:
        free = ", ".join(spell(self.resource, amount) for amount in self.free)
        return f"{spell(self.resource, self.amount)} {self.resource} (free by NUMA node: {free})"


class AdmissionError(Exception):
    reason: str


class TopologyAffinityError(AdmissionError):
    """No set of zones that the policy accepts can serve all of `needs`."""

    reason = "TopologyAffinityError"

    def __init__(self, needs: tuple[Need, ...], widths: tuple[int, ...]) -> None:
        self.needs = needs
        self.widths = widths  # how many zones the policy gives each need
        wanted = [
            f"{need} in {'one NUMA node' if width == 1 else f'{width} NUMA nodes'}"
            for need, width in zip(needs, widths, strict=True)
        ]
        together = ", and the NUMA nodes must be the same" if len(needs) > 1 else ""
        super().__init__(f"needs {' and '.join(wanted)}{together}")


class SMTAlignmentError(AdmissionError):
    """Under full-pcpus-only, the CPUs cannot be given as whole cores."""

    reason = "SMTAlignmentError"

    def __init__(self, requested: int, threads_per_core: int, available: int) -> None:

        super().__init__(
            f"needs {requested} CPUs, but only whole cores of {threads_per_core} are given"
            if requested % threads_per_core
            else f"needs {requested} CPUs as whole cores; {available} are free"
        )


class UnexpectedAdmissionError(AdmissionError):
    """The policy let the pod pass, and then a manager could not serve it."""

    reason = "UnexpectedAdmissionError"

    def __init__(self, needs: tuple[Need, ...], obstacle: str = "") -> None:
        super().__init__(f"needs {' and '.join(map(str, needs))}{obstacle and f', but {obstacle}'}")


class OutOfResourceError(AdmissionError):
    """The node as a whole has too little left."""

    def __init__(self, resource: str, requested: int, used: int, capacity: int) -> None:
        self.reason = f"OutOf{resource}"

        super().__init__(
            f"needs {spell(resource, requested)} {resource}; "
            f"{spell(resource, used)} of {spell(resource, capacity)} are requested already"
        )
