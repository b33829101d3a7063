import shutil

import pytest

from bayplan.agent.sysfs import read_machine
from bayplan.objects.errors import InputError
from bayplan.plugins.numa.bitsets import spell_list
from tests.support.machines import write_sysfs

SMALL = {"sockets": 2, "numaPerSocket": 1, "coresPerNUMA": 2, "threadsPerCore": 2, "memoryGiPerNUMA": 4}


@pytest.mark.parametrize(
    ("numbering", "zones", "cores"),
    [
        ("split", ["0-1,4-5", "2-3,6-7"], ["0,4", "1,5", "2,6", "3,7"]),
        ("interleaved", ["0,2,4,6", "1,3,5,7"], ["0,4", "1,5", "2,6", "3,7"]),
        ("adjacent", ["0-3", "4-7"], ["0-1", "2-3", "4-5", "6-7"]),
    ],
)
def test_ways_to_number_cpus(tmp_path, numbering, zones, cores):
    write_sysfs(SMALL | {"numbering": numbering}, tmp_path)
    machine = read_machine(tmp_path)
    assert [spell_list(zone.cpus) for zone in machine.zones] == list(map(spell_list, machine.sockets)) == zones
    assert list(map(spell_list, machine.cores)) == cores


@pytest.fixture
def system(tmp_path):
    write_sysfs(SMALL | {"hugepagesPerNUMA": {"2Mi": 3}}, tmp_path)
    return tmp_path / "devices/system"


def test_offline_cpus_and_gaps_in_the_numbers_of_numa_nodes(tmp_path, system):
    (system / "cpu/online").write_text("0-3\n")
    shutil.rmtree(system / "cpu/cpu7/topology")
    (system / "node/node1").rename(system / "node/node8")
    zone = read_machine(tmp_path).zones[1]
    assert (zone.id, spell_list(zone.cpus), zone.distances) == (8, "2-3", (32, 10))
    assert dict(zone.memory) == {"memory": 4 << 30, "hugepages-2Mi": 6 << 20}


def test_a_kernel_without_numa(tmp_path, system):
    shutil.rmtree(system / "node")
    assert [spell_list(zone.cpus) for zone in read_machine(tmp_path).zones] == ["0-7"]


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("cpu/online", "all", "online: 'all' is not a list"),
        ("node/node0/meminfo", "", "meminfo: has no MemTotal"),
        ("node/node0/cpulist", "0-7", "not each in one NUMA node"),
        ("cpu/online", "0-8", "cpu8/topology/physical_package_id: No such file"),
    ],
)
def test_a_broken_tree(tmp_path, system, file, text, message):
    (system / file).write_text(text)
    with pytest.raises(InputError, match=message):
        read_machine(tmp_path)
