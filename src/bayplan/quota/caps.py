"""Usage against limits on a user's or group's resources, and on the applications that run in a queue."""

from collections import Counter
from collections.abc import Callable, Iterator

from bayplan.model.quantity import Amount, Sums
from bayplan.model.refusals import Code, Refusal, quota_refusal
from bayplan.model.workload import Usage, Workload


class _Tally:
    def __init__(self) -> None:
        self.used: Sums[str] = Sums()
        self.applications: Counter[str] = Counter()  # the workloads of each


class Caps:
    """The usage under every `Cap` of one tree."""

    def __init__(self) -> None:
        self._tallies: dict[tuple[str, str], _Tally] = {}
        self.applications: dict[str, Sums[str]] = {}  # what each that runs uses, and under "" its workloads
        self.watchers: dict[str, set[Callable[[str], None]]] = {}  # by application: told once of its next change

    def count(self, workload: Workload, usage: Usage, sign: int) -> None:
        if not workload.caps and not workload.application:
            return
        name, change = _name(workload), _by_resource(usage, sign)
        for tell in self.watchers.pop(name, ()):
            tell(name)
        own = self.applications.setdefault(name, Sums())
        own.add({**change, "": sign})
        if not own[""]:
            del self.applications[name]
        for cap in workload.caps:
            tally = self._tallies.setdefault((cap.queue, cap.holder), _Tally())
            tally.used.add(change)
            tally.applications[name] += sign
            if not tally.applications[name]:
                del tally.applications[name]
            if not tally.applications:
                del self._tallies[cap.queue, cap.holder]

    def allow(self, workload: Workload, usage: Usage) -> bool:
        return not workload.caps or next(self.refusals(workload, usage), None) is None

    def refusals(self, workload: Workload, usage: Usage) -> Iterator[Refusal]:
        needs = _by_resource(usage, 1)
        for cap in workload.caps:
            tally = self._tallies.get((cap.queue, cap.holder)) or _Tally()
            running, where = len(tally.applications), cap.queue
            if 0 < cap.applications <= running and _name(workload) not in tally.applications:
                most = cap.applications
                yield Refusal(Code.APPLICATIONS, "", running, most, where=where, cause=cap.holder, preemptible=True)
            for resource, most in cap.amounts:
                needed, free = needs.get(resource, 0), most - tally.used[resource]
                if needed > max(0, free):
                    ever = needed <= most
                    left = free if ever else most
                    yield quota_refusal(
                        Code.CAP, resource, needed, left, where=where, cause=cap.holder, preemptible=ever
                    )


def _name(workload: Workload) -> str:
    """The application that a workload counts as. An elastic job's growth, keyed `KEY+`, counts as the job."""
    return workload.application_key if workload.application else workload.key.removesuffix("+")


def _by_resource(usage: Usage, sign: int) -> dict[str, Amount]:
    total: dict[str, Amount] = {}
    for (_, resource), amount in usage.items():
        total[resource] = total.get(resource, 0) + amount * sign
    return total
