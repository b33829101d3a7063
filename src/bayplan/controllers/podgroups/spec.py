"""What a PodGroup asks for, whichever API it is written in."""

from typing import NamedTuple

from msgspec import Struct

from bayplan.model.clock import Millis
from bayplan.model.pod import Pod
from bayplan.model.quantity import Amounts
from bayplan.model.refusals import Refusal
from bayplan.model.workload import Protection
from bayplan.objects.meta import Kind, Meta


class Role(Struct, frozen=True):
    """Those pods of a group that have a minimum of their own, such as the pods of a Volcano task."""

    name: str
    minimum: int
    template: Pod | None = None  # with one, the gang is admitted before these pods exist
    patient: bool = False  # its pods are made only once others run, so their room is kept with no timeout


class GroupSpec(Struct, frozen=True):
    kind: Kind  # these two: the object that gets the Events, and that listings show
    metadata: Meta
    minimum: int  # pods that start together. Those beyond the roles' minima may be of any role
    roles: tuple[Role, ...] = ()
    name: str = ""  # for people, where one object defines several groups
    queue: str | None = None  # a bounded queue; None: its pods are placed without quota
    priority: int | None = None  # None: the lowest of its pods'
    may_preempt: bool = True
    protection: Protection = Protection.NONE
    obstacle: Refusal | None = None  # no more pods are bound; those that run stay charged
    min_resources: Amounts = ()  # must be free over all nodes when it starts
    patience: Millis | None = None  # how long room is kept for a missing pod, if less than the settings say
    topology_key: str = ""  # all its pods go in one domain of this node label
    together: bool = False  # running pods beyond the minimum are evicted only with the gang
    admitted: bool = False  # its status says so. After a restart it then goes ahead of every queue
    idle: bool = False  # it has run, or may be another scheduler's. With no pods it is then not listed or warned
    requeues: bool = True  # if replaced pods find no room, the running ones are evicted and it waits whole
    ignored: tuple[str, ...] = ()  # a sentence for each field that is not honoured


class Counts(NamedTuple):
    """A group's pods, including those that have ended and those that a queued job answers for."""

    pods: int
    bound: int  # on a node, or ended there
    running: int
    succeeded: int
    failed: int


class Shortfall:
    """The pods that a group still lacks for its minimum."""

    def __init__(self, by_role: dict[str, int], of_any_role: int) -> None:
        self.by_role, self.of_any_role = by_role, of_any_role

    @classmethod
    def of(cls, spec: GroupSpec) -> "Shortfall":
        by_role = {role.name: role.minimum for role in spec.roles}
        return cls(by_role, max(0, spec.minimum - sum(by_role.values())))

    @property
    def total(self) -> int:
        return sum(self.by_role.values()) + self.of_any_role

    def copy(self) -> "Shortfall":
        return Shortfall(dict(self.by_role), self.of_any_role)

    def take(self, role: str) -> bool:
        """Count one pod of this role. Returns False if the minimum does not need it."""
        if self.by_role.get(role):
            self.by_role[role] -= 1
        elif self.of_any_role:
            self.of_any_role -= 1
        else:
            return False
        return True
