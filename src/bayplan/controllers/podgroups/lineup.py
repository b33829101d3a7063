"""A group's pod sets: one for each sort of pod that exists, and one for each template."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bayplan.controllers.context import Context
from bayplan.controllers.frontends.charges import charge
from bayplan.controllers.frontends.templates import template_for
from bayplan.controllers.podgroups.members import Member
from bayplan.controllers.podgroups.spec import GroupSpec, Shortfall
from bayplan.model.pod import Pod
from bayplan.model.racks import TopologyConstraint
from bayplan.model.workload import PodSet

MOST_SORTS = 256
"""Of the pods that start together. Pods that differ in what they ask of a node are of different sorts."""


class _Sort(NamedTuple):
    role: str
    likeness: Hashable  # None for a template's, which takes any pod of its role
    pod_set: PodSet


class Intake(NamedTuple):
    """What a gang needs room for, beyond its pods that are on nodes."""

    arrivals: dict[Member, int]  # pods that wait, each with its pod set
    vacancies: Counter[int]  # by pod set, pods that do not exist now
    missing: int  # pods of the minimum that are neither. Unless this is 0, no pod may be bound
    too_varied: bool = False  # the pods are of more than MOST_SORTS sorts, and so none was taken


class Lineup:
    """A pod set keeps its index while the gang is admitted, since the engine's allocations name it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._sorts: list[_Sort] = []
        self.sizes: Counter[int] = Counter()  # by pod set, the pods that it has or keeps room for

    def __len__(self) -> int:
        return len(self._sorts)

    def pod_sets(self, counts: Counter[int]) -> tuple[PodSet, ...]:
        return tuple(replace(each.pod_set, count=counts[n], minimum=counts[n]) for n, each in enumerate(self._sorts))

    def is_template(self, index: int) -> bool:
        return self._sorts[index].likeness is None

    def role_of(self, index: int) -> str:
        return self._sorts[index].role

    def add_running(self, spec: GroupSpec, running: Sequence[Member], present: Counter[int]) -> None:
        """Give pods that are on nodes their pod sets. `present` counts the gang's other pods, and gains these."""
        for member, index in self._assign(spec, _by_likeness(running), self.sizes - present, set()).items():
            member.pod_set = index
            present[index] += 1
        self.sizes |= present

    def intake(
        self, spec: GroupSpec, lack: Shortfall, waiting: Sequence[Member], present: Counter[int], *, expired: bool
    ) -> Intake:
        """Make up the minimum from the waiting pods, then from room that is kept already, then from templates."""
        lack, vacant, used = lack.copy(), self.sizes - present, set[int]()
        alike = _by_likeness([member for member in waiting if lack.take(member.role)])
        if len(alike) > MOST_SORTS:
            return Intake({}, Counter(), lack.total + sum(map(len, alike.values())), too_varied=True)
        arrivals = self._assign(spec, alike, vacant, used)
        vacancies = Counter[int]()
        for role in spec.roles:
            if role.template and (role.patient or not expired) and (count := lack.by_role[role.name]):
                vacancies[self._index(spec, role.name, None, [role.template], used)] = count
                lack.by_role[role.name] = 0
        for index, count in () if expired else sorted(vacant.items()):
            vacancies[index] += sum(lack.take(self._sorts[index].role) for _ in range(count))
        return Intake(arrivals, +vacancies, lack.total)

    def _assign(
        self, spec: GroupSpec, alike: dict[Hashable, list[Member]], vacant: Counter[int], used: set[int]
    ) -> dict[Member, int]:
        """Each takes a vacancy for its like, or else one for its role's template. Those are taken out of `vacant`."""
        known = {(each.role, each.likeness): index for index, each in enumerate(self._sorts)}
        found: dict[Member, int] = {}
        for likeness, own in alike.items():
            role = own[0].role
            for index in (known.get((role, likeness)), known.get((role, None))):
                if index is not None and (count := min(len(own), vacant[index])):
                    found.update(dict.fromkeys(own[:count], index))
                    own, vacant[index] = own[count:], vacant[index] - count
            if own:
                index = self._index(spec, role, likeness, [member.facts.pod for member in own], used)
                found.update(dict.fromkeys(own, index))
        return found

    def _index(self, spec: GroupSpec, role: str, likeness: Hashable, pods: Sequence[Pod], used: set[int]) -> int:
        """The pod set of this sort. A new one takes the place of one that has no pods and is not `used`."""
        sorts = self._sorts
        index = next((n for n, each in enumerate(sorts) if (each.role, each.likeness) == (role, likeness)), None)
        if index is None:
            index = next((n for n in range(len(sorts)) if not self.sizes[n] and n not in used), len(sorts))
            pod = pods[0] if likeness is None else template_for(pods)
            if spec.topology_key:
                pod = replace(pod, topology_constraint=TopologyConstraint(spec.topology_key, True, group="gang"))
            name = role or next((each.name for each in reversed(pod.shape.containers)), "")
            pod_set = PodSet(name, pod, charge=charge(pod, self._context) if spec.queue else ())
            sorts[index : index + 1] = [_Sort(role, likeness, pod_set)]
        used.add(index)
        return index


def _by_likeness(members: Sequence[Member]) -> dict[Hashable, list[Member]]:
    alike: dict[Hashable, list[Member]] = {}
    for member in members:
        alike.setdefault(member.likeness, []).append(member)
    return alike
