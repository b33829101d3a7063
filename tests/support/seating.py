"""An engine with one admitted gang, whose pods the test makes itself."""

from itertools import count

from msgspec.structs import replace

from bayplan.model.node import Node
from bayplan.model.pod import Pod, PodTerm, Shape, Spread
from bayplan.model.selectors import NOTHING, Operator, Requirement, labels_of
from bayplan.model.settings import Settings
from bayplan.model.workload import Admission, PodSet, PodSetAssignment, Workload
from bayplan.scheduler.engine import Engine
from bayplan.scheduler.events import Arrival
from bayplan.scheduler.fit.planning import Want, plan
from tests.support.scenes import GPU, HOST


def machine(name, gpus=8, taints=(), **labels):
    return Node(name, (("cpu", 64), (GPU, gpus), ("pods", 110)), {HOST: name, **labels}, taints)


def made(gpus=1, cpus=1, *, on=None, labels=None, exclusive=None, topology_constraint=None, **rules):
    shape = Shape((("cpu", cpus), (GPU, gpus)), labels_of(on or {}), **rules)
    return Pod(shape, labels=labels or {}, exclusive=exclusive, topology_constraint=topology_constraint)


def selector(**labels):
    return tuple(Requirement(key, Operator.IN, (value,)) for key, value in labels.items())


def term(level, **labels):
    return (PodTerm(selector(**labels), level, ("default",), NOTHING),)


def spread(level, **labels):
    return (Spread(selector(**labels), level, 1),)


def pods(pod, number, apart=()):
    return PodSet("set", pod, number, number, apart=frozenset(apart))


class Floor:
    def __init__(self, *nodes):
        self.engine = Engine.empty(Settings())
        self.node_cache = self.engine._cache.node_cache
        self._uids = count()
        for node in nodes:
            self.engine.set_node(node)

    def plan(self, *sets):
        return plan(self.node_cache, [Want(each.pod, each.count, apart=each.apart) for each in sets])

    def admit(self, *sets):
        """Its plan, or None."""
        if nodes := self.plan(*sets):
            self._workload = Workload("job", "default/job", sets, "default/team")
            self._resume().hold(nodes)
        return nodes

    def expect(self, *most):
        """The operator now means to have at most so many pods in each set."""
        sets = tuple(replace(each, most=n) for each, n in zip(self._workload.pod_sets, most, strict=True))
        self._workload = replace(self._workload, pod_sets=sets)
        self._resume().trim()
        return self.gang.repair()

    def restart(self):
        """Only the real pods and the plan's nodes survive."""
        stored = self.gang.plan()
        self.engine.forget("job")
        self._resume().resume([tuple(sorted(nodes)) for nodes in stored])
        return self.gang.repair()

    def _resume(self):
        counts = tuple(each.count for each in self._workload.pod_sets)
        self.engine.resume(self._workload, Admission(None, tuple(map(PodSetAssignment, counts))), counts, leaving=False)
        return self.gang

    @property
    def gang(self):
        return self.engine._gang("job")

    def arrive(self, *real, pod_set=0, rank=None):
        return self.gang.place_each([Arrival(f"pod-{next(self._uids)}", pod_set, pod, rank) for pod in real])

    def end(self, pod_set):
        for alloc in self.node_cache.of("job"):
            if alloc.uid and alloc.pod_set == pod_set:
                self.engine.remove_pod(alloc.uid)

    def held(self, pod_set=None):
        return sorted(alloc.node for alloc in self.gang.held(pod_set))

    def free(self):
        return {name: self.node_cache.cluster.free(name)[GPU] for name in self.node_cache.cluster.nodes}
