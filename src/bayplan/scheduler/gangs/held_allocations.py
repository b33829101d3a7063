"""The seats that are held for an admitted gang's pods to come, and their repair."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from msgspec.structs import replace

from bayplan.model.pod import Pod
from bayplan.scheduler.fit.exclusive import continued, in_run, run_of, runs_by_domain, share_runs
from bayplan.scheduler.fit.planning import Plan, Want, hardest_first, plan
from bayplan.scheduler.fit.racks import domain_of, home_of, racked
from bayplan.scheduler.fit.stages import misfits, stages
from bayplan.scheduler.node_cache import Room, Seat
from bayplan.scheduler.runs import Run
from bayplan.scheduler.transaction import Trial


class HeldSeats:
    def __init__(self, room: Room, run: Run) -> None:
        self._room = room
        self._run = run
        self._key = run.workload.key
        self._stages = stages(tuple([each.apart for each in run.workload.pod_sets]))
        self.moved = False  # whether a held seat went to another node, or grew, through this view

    def held(self, pod_set: int | None = None) -> list[Seat]:
        return [seat for seat in self._room.of(self._key) if not seat.uid and pod_set in (None, seat.pod_set)]

    def stranded(self, seat: Seat) -> bool:
        """A real pod whose replacement cannot wait for its seat, since the node is gone or shut."""
        cluster = self._room.cluster
        if seat.node not in cluster.nodes:
            return True
        return seat.pod.terminating and not cluster.suits(self._run.pods[seat.pod_set].shape, seat.node)

    def plan(self) -> Plan:
        nodes: list[list[str]] = [[] for _ in self._run.counts]
        for seat in self._seats():
            nodes[seat.pod_set].append(seat.node)
        return [tuple(each) for each in nodes]

    def shortfall(self) -> list[int]:
        """By pod set, how many pods have no seat. Negative where there are seats to spare."""
        seated = Counter(seat.pod_set for seat in self._seats())
        return [count - seated[index] for index, count in enumerate(self._run.sizes)]

    def missing(self) -> list[Want]:
        """The pods that have no seat."""
        seats = self._seats()
        return [self._wanted(index, short, seats) for index, short in enumerate(self.shortfall())]

    def hold(self, nodes: Plan) -> None:
        pods = self._run.pods
        for index in hardest_first([Want(pod, len(each)) for pod, each in zip(pods, nodes, strict=True)]):
            for node in nodes[index]:
                self._room.add(Seat(pods[index], node, self._key, index))
        self._settle()

    def resume(self, nodes: Plan) -> None:
        """Hold what a stored plan has beyond the real pods. It may be stale or forged, so `mend` must follow."""
        missing: Plan = []
        for planned, taken, short in zip(nodes, self.plan(), self.shortfall(), strict=True):
            missing.append(tuple((Counter(planned) - Counter(taken)).elements())[: max(0, short)])
        self.hold(missing)

    def release(self, seats: Sequence[Seat]) -> None:
        for seat in seats:
            self._room.remove(seat)

    def trim(self) -> bool:
        """Give up the held seats that are no longer needed. Whether there were any."""
        spare = [seat for index, short in enumerate(self.shortfall()) if short < 0 for seat in self.held(index)[short:]]
        if spare:
            self.release(spare)
            self._settle()
        return bool(spare)

    def mend(self) -> bool:
        """Move the held seats that no longer fit, and add missing ones. Whether every pod now has a seat."""
        self._settle()
        self.release(self._strays())
        if bad := self._misfits():
            self.release(bad)
            self._settle()
        if not any(short > 0 for short in self.shortfall()):
            return True
        if self._add(self.shortfall()):
            if self._misfits():  # the new seats upset the affinity or spread of the old ones
                self._replan({})
            return True
        if self._replan({}):
            return True
        # Keep whatever comes free, or the rest of the queue would take it seat by seat.
        for index, short in enumerate(self.shortfall()):
            step = max(1, short // 2)
            while short > 0 and step:
                if self._add([min(step, short) * (each == index) for each in range(len(self._run.pods))]):
                    short -= step
                else:
                    step //= 2
        return False

    def _seats(self) -> list[Seat]:
        return [seat for seat in self._room.of(self._key) if not seat.uid or not self.stranded(seat)]

    def _restore(self, seats: Sequence[Seat]) -> None:
        """Go back to these seats. Only held ones may have gone since."""
        now, then = self._room.of(self._key), set(seats)
        self.release([seat for seat in now if not seat.uid or seat not in then])
        for seat in seats:
            if not seat.uid:
                self._room.add(seat)

    # Finding and replacing the seats that are no good

    def _misfits(self) -> list[Seat]:
        """Each bound pod brings a check of all that is held, so most are cleared by a look at their node's sums."""
        room, cluster = self._room, self._room.cluster
        simple = [
            room.plain(pod) and not pod.shape.ports and not cluster.related(pod) for pod in map(_bare, self._run.pods)
        ]
        held = self.held()
        sound = {
            (index, node)
            for index, node in {(seat.pod_set, seat.node) for seat in held}
            if simple[index] and cluster.suits(self._run.pods[index].shape, node) and not cluster.overcommitted(node)
        }
        # A run's seats are in one domain, so one of them tells whether another run has come into it.
        runs = {(seat.pod_set, run_of(seat, rule)): seat for seat in held if (rule := seat.full.exclusive)}
        samples = set(runs.values())
        if not (doubted := [seat for seat in held if (seat.pod_set, seat.node) not in sound or seat in samples]):
            return []
        with Trial(room) as trial:
            found = misfits(trial, self._stages, doubted, room.of(self._key))
            return found if samples.isdisjoint(found) else misfits(trial, self._stages, held, room.of(self._key))

    def _strays(self) -> list[Seat]:
        """Held seats outside the domain that their set must keep to, as after a node's labels have changed."""
        strays = []
        for index, pod in enumerate(self._run.pods):
            if pod.closeness and pod.closeness.required:
                seats = self._seats()
                asked = self._wanted(index, 0, [seat for seat in seats if seat.uid] or seats).pod.closeness
                assert asked
                home = home_of(self._room, asked)
                held = self.held(index) if home else ()
                strays += [seat for seat in held if domain_of(self._room, asked, seat.node, asked.level) != home]
        return strays

    def _wanted(self, index: int, count: int, seats: Sequence[Seat], like: Pod | None = None) -> Want:
        """More pods of a set, to be placed close to those of these seats that are of its set, group or run."""
        pods = self._run.pods
        pod = like or pods[index]
        if (asked := pod.closeness) and racked(pod):
            group = {n for n, each in enumerate(pods) if each.closeness and each.closeness.group == asked.group != ""}
            nodes = tuple(seat.node for seat in seats if seat.pod_set == index or seat.pod_set in group)
            pod = replace(pod, closeness=replace(asked, beside=nodes))
        if pod.exclusive:
            own = [seat for seat in seats if seat.pod_set == index]
            pod = replace(
                pod, exclusive=continued(pod.exclusive, set(self._named(index)), own, self._kin(index, seats))
            )
        return Want(pod, max(0, count), apart=self._run.workload.pod_sets[index].apart)

    def _add(self, counts: Sequence[int]) -> bool:
        """Hold so many more seats for each pod set, all or none."""
        seats = self._seats()
        if nodes := plan(self._room, [self._wanted(index, count, seats) for index, count in enumerate(counts)], seats):
            self.hold(nodes)
            self.moved = True
        return bool(nodes)

    def _replan(self, like: Mapping[int, Pod]) -> bool:
        """Plan afresh all that is held or missing, and some pod sets as if their pods were `like` these."""
        held, real = self.held(), [seat for seat in self._seats() if seat.uid]
        counts = Counter(seat.pod_set for seat in held)
        wants = [
            self._wanted(index, max(0, short) + counts[index], real, like.get(index))
            for index, short in enumerate(self.shortfall())
        ]
        with Trial(self._room) as trial:
            for seat in held:
                trial.lift(seat)
            nodes = plan(self._room, wants, real)
        if nodes:
            self.release(held)
            self.hold(nodes)
            self.moved = True
        return bool(nodes)

    def _reshape(self, pods: Sequence[Pod]) -> bool:
        """Hold seats for these pods from now on, on the same nodes where they fit. Whether every pod has a seat."""
        old, self._run.pods, self.moved = self._run.pods, tuple(pods), True
        for seat in self.held():
            if pods[seat.pod_set] is not old[seat.pod_set]:
                self._swap(seat, pods[seat.pod_set])
        return self.mend()

    # What a held seat is held for, where that is not simply its set's pod

    def _settle(self) -> None:
        """Give each held seat its run's label, and its share of the room that stages have in common."""
        for index, pod in enumerate(self._run.pods):
            if pod.exclusive:
                rule = replace(pod.exclusive, values=self._named(index))
                self._label(index, runs_by_domain(self._room, rule, self._kin(index, self._seats())))
        if len(self._run.pods) > 1:
            self._share({seat.node for seat in self.held() if self._stages or seat.pod is not seat.full})

    def _kin(self, index: int, seats: Sequence[Seat]) -> list[Seat]:
        pods = self._run.pods
        sets = {n for n, pod in enumerate(pods) if n == index or share_runs(pods[index], pod)}
        return [seat for seat in seats if seat.pod_set in sets]

    def _named(self, index: int) -> tuple[str, ...]:
        """The runs of a set, and of those that share any with it."""
        rules = (pod.exclusive for pod in self._run.pods if share_runs(self._run.pods[index], pod))
        return tuple(dict.fromkeys(value for rule in rules if rule for value in rule.values))

    def _label(self, index: int, runs: Mapping[Seat, str]) -> None:
        rule = self._run.pods[index].exclusive
        assert rule
        pod_of = cache(lambda pod_set, value: in_run(self._run.pods[pod_set], value))
        for seat, value in runs.items():
            if run_of(seat, rule) != value:
                self._swap(seat, pod_of(seat.pod_set, value))

    def _adopt_runs(self, real: Sequence[tuple[int, Pod]]) -> None:
        """A pod, given with its set, whose run has no seats takes over those of a run that has no pods."""
        rules = [pod.exclusive for pod in self._run.pods]
        coming = {(index, pod.labels.get(rule.label)): rule for index, pod in real if (rule := rules[index])}
        for index in dict.fromkeys(index for index, _ in coming):
            runs: dict[str | None, list[Seat]] = {}
            rule = next(rule for (each, _), rule in coming.items() if each == index)
            for seat in self._kin(index, self._seats()):
                runs.setdefault(run_of(seat, rule), []).append(seat)
            named = dict.fromkeys(value for each, value in coming if each == index and value)
            idle = (seats for value, seats in runs.items() if value not in named and not any(s.uid for s in seats))
            for value, seats in zip([value for value in named if value not in runs], idle, strict=False):
                self._label(index, dict.fromkeys(seats, value))
                self._share({seat.node for seat in seats})

    def _share(self, nodes: Iterable[str]) -> None:
        seats = [seat for node in sorted(nodes) for seat in self._room.on(node) if seat.owner == self._key]
        for seat, pod in self._stages.shares(seats):
            if pod != seat.pod:
                self._swap(seat, pod).full = seat.full

    def _swap(self, seat: Seat, pod: Pod) -> Seat:
        new = Seat(pod, seat.node, self._key, seat.pod_set)
        self._room.remove(seat)
        self._room.add(new)
        return new


def _bare(pod: Pod) -> Pod:
    """Without any run's label."""
    if not (rule := pod.exclusive):
        return pod
    return replace(pod, labels={key: value for key, value in pod.labels.items() if key != rule.label})
