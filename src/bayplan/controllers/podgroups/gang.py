"""A PodGroup's minimum, admitted as one workload. Each sync works out anew which pods make it up."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Protocol

from msgspec.structs import replace

from bayplan.controllers.frontends.charges import grant_for
from bayplan.controllers.frontends.controller import PodGang, Stage
from bayplan.controllers.outbox import Subject
from bayplan.controllers.podgroups import choices
from bayplan.controllers.podgroups.lineup import MOST_SORTS, Intake, Lineup
from bayplan.controllers.podgroups.members import Member, MemberOwner
from bayplan.controllers.podgroups.spec import GroupSpec, Shortfall
from bayplan.frontends.users import recorded_user
from bayplan.model.clock import Millis
from bayplan.model.endings import DELETED, End, Ending, outcome_ending
from bayplan.model.quantity import Amount, Amounts, Charge, Sums
from bayplan.model.refusals import Code, Refusal, quota_refusal
from bayplan.model.workload import Protection, Workload
from bayplan.objects.pod_facts import PodFacts
from bayplan.objects.times import spell_duration
from bayplan.scheduler.events import Arrival

_NOTHING = Intake({}, Counter(), 0)


class GangOwner(MemberOwner, Protocol):
    key: str
    created: Millis
    known: dict[str, PodFacts]
    members: dict[str, Member]

    def shortfall(self, spec: GroupSpec) -> Shortfall: ...
    def set_wait(self, wait: Refusal | None) -> None: ...
    def touch(self) -> None: ...


class GroupGang(PodGang):
    def __init__(self, group: GangOwner) -> None:
        super().__init__(group.context, group.key, group.name)
        assert isinstance(group, Subject)
        self._group: GangOwner = group
        self._subject: Subject = group
        self._lineup = Lineup(group.context)
        self._intake = _NOTHING
        self.stale = False  # its held allocations need checking
        self.eviction = ""
        self.has_choices = False  # it waits, and other pods of the group could make up its minimum
        self._order: dict[Hashable, int] = {}  # by likeness, which of those come first
        self._unpaid: dict[str, Amount] = {}  # the quota that it lacks for more pods
        self._beyond_pods: Amounts = ()  # of its minResources, those that its pods do not ask for anyway
        self._expired = False  # it has waited long enough for missing pods, and keeps no room for them
        self._vacant_since: tuple[Millis, int] | None = None  # and how many were missing then
        self._ran_on: dict[str, str] = {}  # by uid, the nodes of the pods that last made it up
        self._cramped_since: Millis | None = None  # since when its pods have lacked room

    # What its pods call

    def touch(self) -> None:
        self._group.touch()

    def pod_set_of(self, pod: PodFacts) -> int:
        return self._group.members[pod.metadata.uid].pod_set or 0

    def pod_refusal(self, pod_set: int) -> Refusal:
        if self.stage is not Stage.PLACED:
            return Refusal(Code.NOT_ADMITTED, self.name)
        allocs = len(self._engine.view.allocations_of(self.key))
        return Refusal(Code.NO_ALLOCATION, self.name, self._lineup.sizes.total(), allocs, preemptible=True)

    def unmade(self) -> list[int]:
        pod_sets = range(len(self.workload.pod_sets) if self.workload else 0)
        return [self._intake.vacancies[index] * self._lineup.is_template(index) for index in pod_sets]

    # Decisions

    def admitted(self) -> None:
        self.stage, self.began, self.has_choices = Stage.PLACED, self._context.now, False
        self.touch()

    def evict(self, why: str, preemptor: str = "") -> None:
        """Pods beyond the minimum go too, unless they are enough to make it up."""
        self.stage, self.eviction, spec = Stage.LEAVING, why, self._group.spec
        others = [each for each in self._group.members.values() if each.placed and each.pod_set is None]
        lack = self._group.shortfall(spec) if spec else Shortfall({}, 0)
        for member in others:
            if not member.leaving:
                lack.take(member.role)
        for member in (*self._members(), *(others if lack.total else ())):
            member.pod.evict(why, preemptor)
        self.touch()

    def respecified(self, old: GroupSpec | None) -> None:
        """A gang that has no pod on a node yet starts again. One that has keeps them, unless the group is another."""
        spec, self.name, self._expired = self._group.spec, self._group.name, False
        same = old and spec and (old.metadata.uid, old.queue) == (spec.metadata.uid, spec.queue)
        if self.stage is Stage.PLACED and (not same or (self._group.refusal and not self._members())):
            self._release()

    def _release(self) -> None:
        """Give up its quota and held allocations. Any pods that it still has are looked at as after a restart."""
        for member in self._members():
            member.pod.unbind()
            if node := member.pod.target:  # its binding may be stored
                self._engine.add_pod(member.pod.uid, member.facts.pod, node, "")
            member.pod_set = None
            member.pod.touch()
        (self._engine.release if self.eviction else self._engine.forget)(self.key, self._ending())
        self._ran_on = {}
        self.stage, self.began, self.workload, self.eviction = Stage.WAITING, None, None, ""
        self._lineup, self._intake = Lineup(self._context), _NOTHING
        self._unpaid, self._vacant_since, self._cramped_since = {}, None, None

    def _ending(self) -> Ending | None:
        """None if no pod of it has run."""
        phases = {facts.phase for uid in self._ran_on if (facts := self._group.known.get(uid))}
        if not self._ran_on or self._group.members.keys() & self._ran_on:
            return None
        if self.eviction or not phases:
            ending = Ending(End.STOPPED, "Evicted" if self.eviction else DELETED, self.eviction)
        else:
            ending = outcome_ending("Failed" if "Failed" in phases else "Succeeded", "")
        return replace(ending, kind=self._group.kind, nodes=tuple(self._ran_on.values()))

    # Facts

    def _members(self) -> list[Member]:
        """The pods that have its allocations."""
        return [each for each in self._group.members.values() if each.pod_set is not None]

    def _waiting(self, order: dict[Hashable, int]) -> list[Member]:
        found = sorted((each for each in self._group.members.values() if each.pod.bindable), key=lambda m: m.age)
        return sorted(found, key=lambda member: order.get(member.likeness, 0)) if order else found

    def sync(self) -> None:
        group, nodes = self._group, self._engine.view.nodes
        for member in group.members.values():
            pod, facts = member.pod, member.pod.facts
            member.leaving = bool(facts.deleted or pod.eviction or (facts.node and nodes and facts.node not in nodes))
            if pod.overdue or not member.placed:
                member.pod_set = None
        if self.stage is Stage.LEAVING and not self._members():
            self._release()
        self.has_choices, self._beyond_pods, wait = False, (), None
        if not (spec := group.spec):
            self._release()
        else:
            lack = self._count_running(spec)
            if self.stage is Stage.PLACED:
                wait = self._sync_placed(spec, lack)
            if self.stage is Stage.LEAVING:
                self._take_in(_NOTHING)
            elif self.stage is not Stage.PLACED:
                wait = self._sync_waiting(spec, lack)
        group.set_wait(wait)
        whole = self.stage is Stage.OVER or (self.stage is Stage.PLACED and not (wait or self._intake.arrivals))
        for member in group.members.values():
            member.set_in_gang(in_gang=member.pod_set is not None or not (whole or member.placed))

    def _count_running(self, spec: GroupSpec) -> Shortfall:
        """What it lacks beyond its pods on nodes. Pods that ran alone join the gang where that needs them."""
        lack, present = self._group.shortfall(spec), self._present()
        for member in self._members():
            if not member.leaving:
                lack.take(member.role)
        others = [each for each in self._group.members.values() if each.placed and each.pod_set is None]
        others.sort(key=lambda member: (not member.pod.node, member.facts.started, member.age))
        needed = [each for each in others if not each.leaving and (lack.take(each.role) or spec.together)]
        joining = [each for each in needed if each.pod.node]
        if self.stage is Stage.NEW:
            spare = lack.copy()
            leaving = (each for each in others if each.leaving and not each.pod.overdue)
            joining += [each for each in leaving if spare.take(each.role) or spec.together]
        if not joining or self.stage is Stage.LEAVING:
            return lack
        if self.stage is not Stage.PLACED:
            self._release()
            self.stage, self.began = Stage.PLACED, min(member.facts.started for member in joining)
        self._lineup.add_running(spec, joining, present)
        for member in joining:
            self._engine.release(member.pod.uid)
            member.pod.touch()
        self._resume(self._workload(self._lineup, _NOTHING), self._charges(_NOTHING))
        if victim := next((member.pod for member in joining if member.pod.eviction), None):
            self.evict(victim.eviction, victim.preemptor)
        return lack

    def _present(self) -> Counter[int]:
        return Counter(each.pod_set or 0 for each in self._members() if not each.leaving)

    # While it waits

    def _sync_waiting(self, spec: GroupSpec, lack: Shortfall) -> Refusal | None:
        """Queue the pods that make up the minimum. Returns what keeps it out of the queue, if anything."""
        engine, waiting = self._engine, self._waiting(self._order)
        first = (self.stage is Stage.NEW and spec.admitted) or self.key in engine.view.preemptors
        self.stage, self.workload, wait = Stage.WAITING if lack.total else Stage.OVER, None, None
        self._lineup, self._intake = Lineup(self._context), _NOTHING
        if lack.total and not self._group.refusal:
            intake = self._lineup.intake(spec, lack, waiting, Counter(), expired=self._expired)
            self.workload = self._workload(self._lineup, intake) if _sizes(intake) else None  # listings show a part too
            if not (wait := self._incomplete(spec, intake)) and self.workload:
                self._intake, self._lineup.sizes = intake, _sizes(intake)
                sorts = len({member.likeness for member in waiting}) if len(waiting) > len(intake.arrivals) else 0
                self.has_choices = 1 < sorts <= MOST_SORTS
                self._beyond_pods = () if first else choices.beyond_pods(spec.min_resources, self.workload)
                wait = self._short_of_resources()
        if wait or not self.workload:
            engine.forget(self.key)
            return wait
        engine.submit(self.workload)
        if first and self.key not in engine.view.preemptors:
            engine.entitle(self.key)
        return None

    def _incomplete(self, spec: GroupSpec, intake: Intake) -> Refusal | None:
        if intake.too_varied:
            return Refusal(Code.INVALID, f"its group has more than {MOST_SORTS} sorts of pod, which is the limit")
        if not intake.missing:
            return None
        needed, holds = Shortfall.of(spec).total, (member.pod.hold for member in self._group.members.values())
        incomplete = Refusal(Code.GANG_INCOMPLETE, self.name, needed, needed - intake.missing)
        return next(filter(None, holds), incomplete)

    def _short_of_resources(self) -> Refusal | None:
        return choices.short_of(self._beyond_pods, self._engine.view) if self._beyond_pods else None

    def probe(self) -> bool:
        """Where the oldest pods do not fit, see whether others of the group would."""
        spec, view = self._group.spec, self._engine.view
        if spec and self.has_choices and view.pending_workload(self.key):
            lack = self._count_running(spec)
            order = choices.best_order(view, self._waiting({}), lambda each: self._candidate(spec, lack, each))
            if order != self._order:
                self._order = order
                self.touch()
        return self.has_choices

    def _candidate(self, spec: GroupSpec, lack: Shortfall, waiting: Sequence[Member]) -> Workload:
        lineup = Lineup(self._context)
        return self._workload(lineup, lineup.intake(spec, lack, waiting, Counter(), expired=self._expired))

    # Once it is admitted

    def _sync_placed(self, spec: GroupSpec, lack: Shortfall) -> Refusal | None:
        """Keep room for the pods that it lacks. Returns why its waiting pods cannot have that room, if they cannot."""
        lineup, present, waiting = self._lineup, self._present(), self._waiting(self._order)
        self._expired = bool(lack.total) and (self._expired or self._vacancies_expired(spec))
        intake = lineup.intake(spec, lack, waiting, present, expired=self._expired)
        wait = self._incomplete(spec, intake)
        declared = any(map(lineup.is_template, intake.vacancies))
        if not self._members() and (wait or not (intake.arrivals or declared) or (intake.vacancies and not declared)):
            self._release()
            return None
        self._unpaid = {} if wait else self._unaffordable(intake)
        if wait or self._unpaid:
            intake = lineup.intake(spec, lack, (), present, expired=self._expired)
            intake = _NOTHING if self._unaffordable(intake) else intake
        self._take_in(intake)
        self._note_vacancies(spec)
        if self._unpaid and not wait:
            resource, amount = max(self._unpaid.items(), key=lambda pair: not self._affords(dict([pair])))
            return quota_refusal(Code.MAXIMUM, resource, amount, where=spec.queue or "", preemptible=True)
        return wait or (self.pod_refusal(0) if intake.arrivals and self._cramped_since is not None else None)

    def _take_in(self, intake: Intake) -> None:
        self._intake, self._lineup.sizes = intake, self._present() + _sizes(intake)
        self._lineup.sizes |= Counter(member.pod_set or 0 for member in self._members())
        self._resume(self._workload(self._lineup, intake), self._charges(intake))
        on_nodes = {member.pod.uid: member.facts.node for member in self._members() if member.facts.node}
        if not on_nodes.keys() <= self._ran_on.keys():
            self._ran_on = on_nodes

    def _charges(self, intake: Intake) -> list[list[Charge]]:
        """By pod set, each pod's charge. A pod that is leaving and the one that replaces it are charged as one."""
        pod_sets = self._lineup.pod_sets(intake.vacancies)
        coming = [[each.charge] * each.count for each in pod_sets]
        for member, index in intake.arrivals.items():
            coming[index].append(member.charge)
        staying, leaving = ([list[Charge]() for _ in pod_sets] for _ in range(2))
        for member in self._members():
            (leaving if member.leaving else staying)[member.pod_set or 0].append(member.charge)
        return [[*own, *new, *old[len(new) :]] for own, new, old in zip(staying, coming, leaving, strict=True)]

    def _unaffordable(self, intake: Intake) -> dict[str, Amount]:
        """The quota that it would need beyond what it has, if its queue cannot give that."""
        run = self._engine.view.runs[self.key]
        if not run.admission.queue:
            return {}
        more = Sums(grant_for([each for own in self._charges(intake) for each in own], 0).amounts)
        more.add({resource: -amount for (_, resource), amount in run.usage.items()})
        return {} if self._affords(more) else more.positive()

    def _patience(self, spec: GroupSpec) -> Millis:
        """A tenant may only shorten it, since held room counts against no ResourceQuota."""
        longest = self._context.settings.pods_timeout
        return min(spec.patience or longest, longest)

    def _vacancies_expired(self, spec: GroupSpec) -> bool:
        return bool(self._vacant_since and self._vacant_since[0] + self._patience(spec) <= self._context.now)

    def _note_vacancies(self, spec: GroupSpec) -> None:
        """The wait for missing pods starts again whenever one comes, and only once those that they replace are gone."""
        patient = {role.name for role in spec.roles if role.patient}
        missing = sum(n for index, n in self._intake.vacancies.items() if self._lineup.role_of(index) not in patient)
        if not missing or any(member.facts.deleted for member in self._members()):
            self._vacant_since = None
            return
        since, before = self._vacant_since or (0, 0)
        self._vacant_since = (since if 0 < before <= missing else self._context.now), missing
        self._context.reached(self._subject, self._vacant_since[0] + self._patience(spec))

    def sync_gang(self) -> None:
        """Hold an allocation for each pod to come, and bind those that are here: all of them, or none."""
        self.broken = bool(self._beyond_pods or self._unpaid)
        if self._beyond_pods and self.stage is Stage.WAITING and self.key not in self._engine.view.preemptors:
            if self._short_of_resources() != self._group.wait:
                self.touch()
        elif self._unpaid and self._affords(self._unpaid):
            self.touch()
        if self.stage is not Stage.PLACED or self.key not in self._engine.view.runs:
            return
        arrivals, members = self._intake.arrivals, self._members()
        whole = self._engine.repair(self.key, recheck=self.stale, from_queues=True, due=self._due(members))
        self.stale = False
        turning_over = any(member.facts.deleted for member in members)
        bound = whole and bool(arrivals) and self._bind(arrivals)
        self.broken |= not whole or (bool(arrivals) and not bound)
        cramped = not bound and not turning_over and (bool(arrivals) or not (whole or members))
        if not cramped or self._engine.view.repairing(self.key):
            self._cramped_since = None
        else:
            self._give_up_in_time(members)

    def _due(self, members: Sequence[Member]) -> list[int] | None:
        """By pod set, the pods for which others may be evicted. Nobody is for a replacement that may never come."""
        if not members:
            return None
        waits = bool(self._intake.arrivals) and not any(member.facts.deleted for member in members)
        return [self._lineup.sizes[index] * waits for index in range(len(self._lineup))]

    def _bind(self, arrivals: dict[Member, int]) -> bool:
        view = self._engine.view
        held = Counter(alloc.pod_set for alloc in view.gang(self.key).held())
        ready = all(member.pod.bindable and member.pod.owning_gang is self for member in arrivals)
        if not ready or not (view.boundless or Counter(arrivals.values()) <= held):
            return False
        wanted = [Arrival(member.pod.uid, index, member.facts.pod) for member, index in arrivals.items()]
        if not (nodes := self._engine.place_all_pods(self.key, wanted)):
            return False
        for (member, index), node in zip(arrivals.items(), nodes, strict=True):
            member.pod_set = index
            member.pod.bind(node)
        self._intake = self._intake._replace(arrivals={})
        self.touch()
        return True

    def _give_up_in_time(self, members: Sequence[Member]) -> None:
        """It waits whole again. Running pods are evicted for that only if their controllers would make them anew."""
        context, spec, timeout = self._context, self._group.spec, self._context.settings.repair_timeout
        may_evict = spec and spec.requeues and not context.settings.beside_kueue
        if self._cramped_since is None:
            self._cramped_since = context.now
            self.touch()
        if not context.reached(self._subject, self._cramped_since + timeout):
            context.arm(self._subject)
        elif not members:
            self._release()
            self.touch()
        elif may_evict and all(member.facts.metadata.controller for member in members):
            self.evict(f"{self.name} is below its minimum, and found no room within {spell_duration(timeout)}")

    def _workload(self, lineup: Lineup, intake: Intake) -> Workload:
        group, members = self._group, self._members()
        known = [member.facts for member in (*members, *intake.arrivals)]
        counts = Counter(member.pod_set or 0 for member in members if not member.leaving) + _sizes(intake)
        owners = (*(each.metadata for each in known), *([group.spec.metadata] if group.spec else ()))
        declared = any(map(lineup.is_template, range(len(lineup))))
        workload = Workload(
            self.key,
            self.name,
            lineup.pod_sets(counts),
            pod_priority=min((each.priority for each in known), default=0),
            queued_at=group.created if declared else min((each.created for each in known), default=group.created),
            run_limit=None if intake.vacancies else self._run_limit(known),
            may_preempt=all(each.may_preempt for each in known),
            user=next(filter(None, (recorded_user(each.annotations) for each in owners)), ""),
            protection=Protection.VITAL,
            group=group.kind,
        )
        return group.queued(workload)


def _sizes(intake: Intake) -> Counter[int]:
    return Counter(intake.arrivals.values()) + intake.vacancies
