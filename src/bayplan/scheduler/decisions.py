"""What the engine tells its driver to do."""

from typing import TypeAlias

from msgspec import Struct

from bayplan.model.workload import Admission, Cause, Workload


class Admit(Struct, frozen=True):
    """Quota and allocations are already taken."""

    workload: Workload
    admission: Admission


class Preempt(Struct, frozen=True):
    """The victims keep what they hold until the driver says that they have gone. Then comes the workload's `Admit`.

    A gang that is being repaired is admitted already. A victim whose key is in `Cache.parts` gives up only that part.
    """

    workload: Workload
    admission: Admission
    victims: tuple[tuple[Workload, Cause], ...]


Decision: TypeAlias = Admit | Preempt
