"""The allocations that are held for an admitted gang's pods to come, and their repair."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from msgspec.structs import replace

from bayplan.model.pod import Pod
from bayplan.scheduler.cards import entering_order
from bayplan.scheduler.fit.exclusive import continued, in_run, run_of, runs_by_domain, share_runs
from bayplan.scheduler.fit.planning import Plan, Want, plan
from bayplan.scheduler.fit.racks import domain_of, home_of, racked
from bayplan.scheduler.fit.stages import misfits, stages
from bayplan.scheduler.node_cache import Allocation, NodeCache
from bayplan.scheduler.runs import Run
from bayplan.scheduler.transaction import Transaction


class HeldAllocations:
    def __init__(self, node_cache: NodeCache, run: Run) -> None:
        self._node_cache = node_cache
        self._run = run
        self._key = run.workload.key
        self._stages = stages(tuple([each.apart for each in run.workload.pod_sets]))
        self.moved = False  # whether this object has moved a held allocation to another node, or enlarged it

    def held(self, pod_set: int | None = None) -> list[Allocation]:
        return [alloc for alloc in self._node_cache.of(self._key) if not alloc.uid and pod_set in (None, alloc.pod_set)]

    def placed(self) -> list[Allocation]:
        """The allocations of its real pods, except the stranded ones."""
        return [alloc for alloc in self._allocs() if alloc.uid]

    def has_stranded_pods(self) -> bool:
        return any(self._stranded(alloc) for alloc in self._node_cache.of(self._key) if alloc.uid)

    def _stranded(self, alloc: Allocation) -> bool:
        """Whether a real pod's node is gone or cordoned, so that its replacement needs another allocation."""
        cluster = self._node_cache.cluster
        if alloc.node not in cluster.nodes:
            return True
        return alloc.pod.terminating and not cluster.suits(self._run.pods[alloc.pod_set].shape, alloc.node)

    def plan(self) -> Plan:
        nodes: list[list[str]] = [[] for _ in self._run.counts]
        for alloc in self._allocs():
            nodes[alloc.pod_set].append(alloc.node)
        return [tuple(each) for each in nodes]

    def shortfall(self) -> list[int]:
        """By pod set, how many pods have no allocation. Negative where there are allocations to spare."""
        placed = Counter(alloc.pod_set for alloc in self._allocs())
        return [count - placed[index] for index, count in enumerate(self._run.sizes)]

    def missing(self) -> list[Want]:
        """The pods that have no allocation."""
        allocs = self._allocs()
        return [self._wanted(index, short, allocs) for index, short in enumerate(self.shortfall())]

    def hold(self, nodes: Plan) -> None:
        pods = self._run.pods
        for index in entering_order(self._node_cache, pods, nodes):
            for node in nodes[index]:
                self._node_cache.add(Allocation(pods[index], node, self._key, index))
        self._settle()

    def resume(self, nodes: Plan) -> None:
        """Hold what a stored plan has beyond the real pods. It may be stale or forged, so `repair` must follow."""
        missing: Plan = []
        for planned, taken, short in zip(nodes, self.plan(), self.shortfall(), strict=True):
            missing.append(tuple((Counter(planned) - Counter(taken)).elements())[: max(0, short)])
        self.hold(missing)

    def release(self, allocs: Sequence[Allocation]) -> None:
        for alloc in allocs:
            self._node_cache.remove(alloc)

    def trim(self) -> bool:
        """Give up the held allocations that are no longer needed. Returns whether there were any."""
        spare = [
            alloc for index, short in enumerate(self.shortfall()) if short < 0 for alloc in self.held(index)[short:]
        ]
        if spare:
            self.release(spare)
            self._settle()
        return bool(spare)

    def repair(self) -> bool:
        """Move the held allocations that no longer fit, and add missing ones. Returns whether each pod has one."""
        self._settle()
        self.release(self._strays())
        if bad := self._misfits():
            self.release(bad)
            self._settle()
        if not any(short > 0 for short in self.shortfall()):
            return True
        if self._add(self.shortfall()):
            if self._misfits():  # the new allocations upset the affinity or spread of the old ones
                self._replan({})
            return True
        if self._replan({}):
            return True
        # Keep whatever comes free, or the rest of the queue would take it allocation by allocation.
        for index, short in enumerate(self.shortfall()):
            step = max(1, short // 2)
            while short > 0 and step:
                if self._add([min(step, short) * (each == index) for each in range(len(self._run.pods))]):
                    short -= step
                else:
                    step //= 2
        return False

    def _allocs(self) -> list[Allocation]:
        return [alloc for alloc in self._node_cache.of(self._key) if not alloc.uid or not self._stranded(alloc)]

    def _restore(self, allocs: Sequence[Allocation]) -> None:
        """Go back to these allocations. Only held ones may have gone since."""
        now, then = self._node_cache.of(self._key), set(allocs)
        self.release([alloc for alloc in now if not alloc.uid or alloc not in then])
        for alloc in allocs:
            if not alloc.uid:
                self._node_cache.add(alloc)

    # Finding and replacing the allocations that are no good

    def _misfits(self) -> list[Allocation]:
        """The held allocations that no longer fit. This runs for each binding, so most pass on their node's sums."""
        node_cache, cluster = self._node_cache, self._node_cache.cluster
        simple = [
            node_cache.plain(pod) and not pod.shape.ports and not cluster.related(pod)
            for pod in map(_bare, self._run.pods)
        ]
        held = self.held()
        sound = {
            (index, node)
            for index, node in {(alloc.pod_set, alloc.node) for alloc in held}
            if simple[index] and cluster.suits(self._run.pods[index].shape, node) and not cluster.overcommitted(node)
        }
        # A run's allocations are in one domain, so one of them tells whether another run has come into it.
        runs = {(alloc.pod_set, run_of(alloc, rule)): alloc for alloc in held if (rule := alloc.full.exclusive)}
        samples = set(runs.values())
        if not (doubted := [alloc for alloc in held if (alloc.pod_set, alloc.node) not in sound or alloc in samples]):
            return []
        with Transaction(node_cache) as txn:
            found = misfits(txn, self._stages, doubted, node_cache.of(self._key))
            return found if samples.isdisjoint(found) else misfits(txn, self._stages, held, node_cache.of(self._key))

    def _strays(self) -> list[Allocation]:
        """Held allocations outside the domain that their set must keep to, as after a node's labels have changed."""
        strays = []
        for index, pod in enumerate(self._run.pods):
            if pod.topology_constraint and pod.topology_constraint.required:
                allocs = self._allocs()
                asked = self._wanted(
                    index, 0, [alloc for alloc in allocs if alloc.uid] or allocs
                ).pod.topology_constraint
                assert asked
                home = home_of(self._node_cache, asked)
                held = self.held(index) if home else ()
                strays += [
                    alloc for alloc in held if domain_of(self._node_cache, asked, alloc.node, asked.level) != home
                ]
        return strays

    def _wanted(self, index: int, count: int, allocs: Sequence[Allocation], like: Pod | None = None) -> Want:
        """More pods of a set, to be placed close to those of these allocations that are of its set, group or run."""
        pods = self._run.pods
        pod = like or pods[index]
        if (asked := pod.topology_constraint) and racked(pod):
            group = {
                n
                for n, each in enumerate(pods)
                if each.topology_constraint and each.topology_constraint.group == asked.group != ""
            }
            nodes = tuple(alloc.node for alloc in allocs if alloc.pod_set == index or alloc.pod_set in group)
            pod = replace(pod, topology_constraint=replace(asked, beside=nodes))
        if pod.exclusive:
            own = [alloc for alloc in allocs if alloc.pod_set == index]
            pod = replace(
                pod, exclusive=continued(pod.exclusive, set(self._named(index)), own, self._kin(index, allocs))
            )
        return Want(pod, max(0, count), apart=self._run.workload.pod_sets[index].apart)

    def _add(self, counts: Sequence[int]) -> bool:
        """Hold so many more allocations for each pod set, all or none."""
        allocs = self._allocs()
        if nodes := plan(
            self._node_cache, [self._wanted(index, count, allocs) for index, count in enumerate(counts)], allocs
        ):
            self.hold(nodes)
            self.moved = True
        return bool(nodes)

    def _replan(self, like: Mapping[int, Pod]) -> bool:
        """Plan afresh all that is held or missing, and some pod sets as if their pods were `like` these."""
        held, real = self.held(), self.placed()
        counts = Counter(alloc.pod_set for alloc in held)
        wants = [
            self._wanted(index, max(0, short) + counts[index], real, like.get(index))
            for index, short in enumerate(self.shortfall())
        ]
        with Transaction(self._node_cache) as txn:
            for alloc in held:
                txn.lift(alloc)
            nodes = plan(self._node_cache, wants, real)
        if nodes:
            self.release(held)
            self.hold(nodes)
            self.moved = True
        return bool(nodes)

    def _reshape(self, pods: Sequence[Pod]) -> bool:
        """Hold allocations for these pods instead, on the same nodes if they fit. Returns as `repair` does."""
        old, self._run.pods, self.moved = self._run.pods, tuple(pods), True
        for alloc in self.held():
            if pods[alloc.pod_set] is not old[alloc.pod_set]:
                self._swap(alloc, pods[alloc.pod_set])
        return self.repair()

    # What a held allocation is held for, where that is not simply its set's pod

    def _settle(self) -> None:
        """Give each held allocation its run's label, and its share of the capacity that stages have in common."""
        for index, pod in enumerate(self._run.pods):
            if pod.exclusive:
                rule = replace(pod.exclusive, values=self._named(index))
                self._label(index, runs_by_domain(self._node_cache, rule, self._kin(index, self._allocs())))
        if len(self._run.pods) > 1:
            self._share({alloc.node for alloc in self.held() if self._stages or alloc.pod is not alloc.full})

    def _kin(self, index: int, allocs: Sequence[Allocation]) -> list[Allocation]:
        pods = self._run.pods
        sets = {n for n, pod in enumerate(pods) if n == index or share_runs(pods[index], pod)}
        return [alloc for alloc in allocs if alloc.pod_set in sets]

    def _named(self, index: int) -> tuple[str, ...]:
        """The runs of a set, and of those that share any with it."""
        rules = (pod.exclusive for pod in self._run.pods if share_runs(self._run.pods[index], pod))
        return tuple(dict.fromkeys(value for rule in rules if rule for value in rule.values))

    def _label(self, index: int, runs: Mapping[Allocation, str]) -> None:
        rule = self._run.pods[index].exclusive
        assert rule
        pod_of = cache(lambda pod_set, value: in_run(self._run.pods[pod_set], value))
        for alloc, value in runs.items():
            if run_of(alloc, rule) != value:
                self._swap(alloc, pod_of(alloc.pod_set, value))

    def _adopt_runs(self, real: Sequence[tuple[int, Pod]]) -> None:
        """A pod, given with its set, whose run has no allocations takes over those of a run that has no pods."""
        rules = [pod.exclusive for pod in self._run.pods]
        coming = {(index, pod.labels.get(rule.label)): rule for index, pod in real if (rule := rules[index])}
        for index in dict.fromkeys(index for index, _ in coming):
            runs: dict[str | None, list[Allocation]] = {}
            rule = next(rule for (each, _), rule in coming.items() if each == index)
            for alloc in self._kin(index, self._allocs()):
                runs.setdefault(run_of(alloc, rule), []).append(alloc)
            named = dict.fromkeys(value for each, value in coming if each == index and value)
            idle = (allocs for value, allocs in runs.items() if value not in named and not any(s.uid for s in allocs))
            for value, allocs in zip([value for value in named if value not in runs], idle, strict=False):
                self._label(index, dict.fromkeys(allocs, value))
                self._share({alloc.node for alloc in allocs})

    def _share(self, nodes: Iterable[str]) -> None:
        allocs = [alloc for node in sorted(nodes) for alloc in self._node_cache.on(node) if alloc.owner == self._key]
        for alloc, pod in self._stages.shares(allocs):
            if pod != alloc.pod:
                self._swap(alloc, pod).full = alloc.full

    def _swap(self, alloc: Allocation, pod: Pod) -> Allocation:
        new = Allocation(pod, alloc.node, self._key, alloc.pod_set)
        self._node_cache.remove(alloc)
        self._node_cache.add(new)
        return new


def _bare(pod: Pod) -> Pod:
    """The pod without any run's label."""
    if not (rule := pod.exclusive):
        return pod
    return replace(pod, labels={key: value for key, value in pod.labels.items() if key != rule.label})
