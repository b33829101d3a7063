"""What the scheduler tells its driver to do."""

from enum import Enum
from typing import TypeAlias

from msgspec import Struct

from bayplan.model.workload import Admission, Cause, Workload


class Phase(Enum):
    """Of a workload that holds quota or nodes."""

    PREEMPTING = "has its quota and allocations, overlapping with victims that have not gone yet"
    RUNNING = "running"
    LEAVING = "evicted or deleted, and still holding what it had"


class Admit(Struct, frozen=True):
    """Quota and allocations are already taken."""

    workload: Workload
    admission: Admission


class Preempt(Struct, frozen=True):
    """The victims keep what they hold until the driver says that they have gone. Then comes the workload's `Admit`.

    A gang that is being repaired is admitted already. A victim that is `View.shrinking` gives up only that part.
    """

    workload: Workload
    admission: Admission
    victims: tuple[tuple[Workload, Cause], ...]


Decision: TypeAlias = Admit | Preempt
