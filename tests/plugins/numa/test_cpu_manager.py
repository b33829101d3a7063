import pytest

from bayplan.plugins.numa.bitsets import spell_list
from bayplan.plugins.numa.cpu_manager import CpuManager
from bayplan.plugins.numa.errors import TopologyAffinityError
from bayplan.plugins.numa.fakes import FakeRuntime, MemoryStore
from bayplan.plugins.numa.kubelet import Kubelet
from tests.support.numa import config, empty_report, shape


class Host:
    def __init__(self, configuration):
        report = empty_report(configuration)
        self.runtime, self.store = FakeRuntime(), MemoryStore()
        self.manager = CpuManager(Kubelet(report.machine, report.policies), self.store, self.runtime)

    def start(self, name, cpus):
        self.runtime.cpus[name, "main"] = None
        return self.manager.start(name, shape(cpus))

    def applied(self):
        return {name: cpus and spell_list(cpus) for (name, _), cpus in self.runtime.cpus.items()}


@pytest.mark.parametrize(
    ("configuration", "web", "solver"),
    [
        pytest.param(config(), "0,3-16,19-31", "1-2,17-18", id="static"),
        pytest.param(config("none", "strict-cpu-reservation"), "3-15,19-31", "1-2,17-18", id="strict reservation"),
        pytest.param(config(cpuManagerPolicy="none"), None, None, id="none confines nothing"),
    ],
)
def test_the_shared_pool_makes_way(configuration, web, solver):
    host = Host(configuration)
    host.start("web", "500m")
    host.start("solver", 4)
    assert host.applied() == {"web": web, "solver": solver}


def test_a_pass_repairs_drift_and_takes_back_what_has_ended():
    host = Host(config())
    for name, cpus in (("web", "500m"), ("ended", 4), ("drifted", 2)):
        host.start(name, cpus)
    del host.runtime.cpus["ended", "main"]
    host.runtime.cpus["drifted", "main"] = 1
    host.manager.reconcile()
    assert host.applied() == {"web": "0-2,4-18,20-31", "drifted": "3,19"}


def test_starting_twice_gives_the_same_cpus_and_a_refusal_changes_nothing():
    host = Host(config())
    first, books = host.start("solver", 4), host.store.load()
    assert host.start("solver", 4) == first
    with pytest.raises(TopologyAffinityError, match=r"needs 17 cpu \(free by NUMA node: 10, 16\) in one NUMA node"):
        host.start("huge", 17)
    assert host.store.load() == books
