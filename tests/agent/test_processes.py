import os
import subprocess
from pathlib import Path

import pytest

from bayplan.agent.checkpoint_files import FileStore
from bayplan.agent.processes import Processes, claim, identity
from bayplan.plugins.numa.cpu_manager import CpuState
from bayplan.plugins.numa.fakes import FakeManager

pytestmark = pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="needs Linux")


def test_a_claim_is_one_guaranteed_container_named_after_this_process():
    manager = FakeManager(0b110)
    assert claim(manager, 2) == 0b110
    asked = manager.started[identity(os.getpid())]
    assert (asked.pinnable, asked.containers[0].requests) == (True, (("cpu", 2000),))


def test_a_process_is_confined_while_it_lives_and_ends_before_it_is_reaped(tmp_path):
    cpu, store = min(os.sched_getaffinity(0)), FileStore(tmp_path)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        name, earlier = identity(child.pid), f"{child.pid}-1-0"
        store.save(CpuState("static", 0, {name: {"main": 1 << cpu}, earlier: {"main": 2 << cpu}}))
        runtime = Processes(store)
        assert {pod for pod, _ in runtime.containers()} == {name, identity(os.getpid())}
        runtime.set_cpus(name, "main", 1 << cpu)
        assert os.sched_getaffinity(child.pid) == {cpu}
        child.kill()
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        assert {pod for pod, _ in runtime.containers()} == {identity(os.getpid())}
