import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from typer.testing import CliRunner

from bayplan.cli.main import app
from bayplan.objects.errors import InputError
from bayplan.plugins.numa.cache import NumaCache
from bayplan.plugins.numa.objects.reports import write_report
from tests.support.machines import write_sysfs
from tests.support.numa import GPU, STATIC_MEMORY, TWO_SOCKETS, config, empty_report, pod, shape
from tests.support.real_kubelet import BAYPLAN


def admit(folder, pods, *flags, configuration=None, machine=TWO_SOCKETS):
    write_sysfs(machine, folder / "sys")
    (folder / "config.json").write_text(json.dumps(configuration or config(**STATIC_MEMORY)))
    arguments = ["numa", "admit", f"--sysfs={folder}/sys", f"--kubelet-config={folder}/config.json", "-f-", *flags]
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": pods})
    return CliRunner().invoke(app, arguments, input=text, env={"COLUMNS": "200"}, catch_exceptions=False)


def timed(manifest, **seconds):
    annotations = manifest["metadata"].setdefault("annotations", {})
    annotations.update({f"bayplan.dev/{key.replace('_', '-')}": f"{value}s" for key, value in seconds.items()})
    return manifest


def test_admit_plays_pods_in_order_of_arrival(tmp_path):
    pods = [timed(pod(14, 1, name="late"), submit_at=10), timed(pod(14, name="early"), run_for=10)]
    early, late = json.loads(admit(tmp_path, pods, f"--devices={GPU}=0,1", "-o", "json").stdout)["items"]
    assert (early["name"], early["cpusets"]) == ("early", {"main": "1-7,17-23"})
    assert late == early | {"name": "late", "deviceNUMA": {"main": {GPU: [0]}}, "memoryNUMA": {"main": [0]}}


def test_admit_prints_a_table_in_which_names_stay_text(tmp_path):
    pods = [pod(4, 1, name="[red]\x1bc"), pod(17, name="big"), {"apiVersion": "v1", "kind": "Service"}]
    result = admit(tmp_path, pods, f"--devices={GPU}=1,none")
    assert [" ".join(line.split()) for line in result.stdout.splitlines()] == [
        "POD VERDICT DETAIL",
        rf"[red]\x1bc Admitted main: CPUs 8-9,24-25; memory on NUMA 1; {GPU} on NUMA 1",
        "big TopologyAffinityError needs 17 cpu (free by NUMA node: 14, 12) in one NUMA node",
    ]
    assert result.stderr == "note: only pods are admitted; skipped Service\n"


@pytest.mark.parametrize(
    ("pods", "flags", "configuration", "message"),
    [
        ([pod("lots")], [], None, r"<stdin>:1: Pod pod: spec.containers\[0\].resources.*'lots' is not a quantity"),
        ([], ["--devices=gpu"], None, "--devices: 'gpu' is not like nvidia.com/gpu=0,0,1,1"),
        ([], [f"--devices={GPU}=0,2"], None, "the NUMA nodes are 0, 1, not '2'"),
        ([], [], config("strict"), "config.json:1: KubeletConfiguration: topologyManagerPolicy: must be one of"),
        ([], [], pod(1), "expected one KubeletConfiguration, but found 0"),
    ],
)
@pytest.mark.slow
def test_admit_names_bad_input(tmp_path, pods, flags, configuration, message):
    with pytest.raises(InputError, match=message):
        admit(tmp_path, pods, *flags, configuration=configuration)


def test_show_draws_a_report():
    fleet = NumaCache()
    fleet.set_report(empty_report(coresPerL3=4))
    fleet.add("n", "seat", shape(3, 1), "trainer")
    text = json.dumps(write_report(fleet.predicted_report("n")))
    drawn = CliRunner().invoke(app, ["numa", "show", "-f-"], input=text).stdout
    lines = [line.strip("│├└─ ") for line in drawn.splitlines()]
    assert lines[:9] == [
        "n: 32 CPUs, policy single-numa-node, container scope",
        "socket 0",
        "NUMA node 0 (distances 10 32): 11 of 14 CPUs free",
        "L3 cache 0, CPUs 0-3,16-19",
        "-- aa a. ..",
        "L3 cache 1, CPUs 4-7,20-23",
        ".. .. .. ..",
        "memory: 32Gi",
        f"{GPU}: 1 of 2 free",
    ]
    assert f"a trainer: CPUs 1-2,17; 1 {GPU} on NUMA 0" in lines


@pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs Linux and two CPUs")
class TestExec:
    TELL = "import os, sys; print(sorted(os.sched_getaffinity(0)), flush=True); sys.stdin.read()"

    @staticmethod
    def command(folder, cpus, *words):
        return [BAYPLAN, "numa", "exec", f"--state-dir={folder}", "--policy=none", f"--cpus={cpus}", "--", *words]

    def run(self, folder, cpus, *words):
        return subprocess.run(self.command(folder, cpus, *words), capture_output=True, text=True)

    @contextmanager
    def holding(self, folder):
        command = self.command(folder, 1, sys.executable, "-c", self.TELL)
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            yield process

    def test_concurrent_calls_get_different_cpus_which_come_back_after_a_kill(self, tmp_path):
        everything = len(os.sched_getaffinity(0))
        with self.holding(tmp_path) as first, self.holding(tmp_path) as second:
            one, other = (json.loads(process.stdout.readline()) for process in (first, second))
            assert len(one) == len(other) == 1
            assert one != other
            refused = self.run(tmp_path, everything - 1, "true")
            assert (refused.returncode, refused.stderr.split(":")[1]) == (125, " UnexpectedAdmissionError")
            drawn = CliRunner().invoke(app, ["numa", "show", f"--state-dir={tmp_path}"]).stdout
            assert f"process {first.pid}: CPUs {one[0]}" in drawn
            first.kill()
            first.wait()
            assert self.run(tmp_path, everything - 1, "true").returncode == 0

    @pytest.mark.parametrize(
        ("words", "status"),
        [(["sh", "-c", "exit 7"], 7), (["sh", "-c", "kill -PIPE $$"], -signal.SIGPIPE), (["no-such-program"], 127)],
    )
    def test_the_exit_status_is_the_commands(self, tmp_path, words, status):
        assert self.run(tmp_path, 1, *words).returncode == status

    @pytest.mark.parametrize(
        ("file", "message"), [("cpu_manager_state", "half written"), ("memory_manager_state", "a kubelet's folder")]
    )
    def test_books_that_are_corrupt_or_a_kubelets_are_left_alone(self, tmp_path, file, message):
        (tmp_path / file).write_text('{"policyName":')
        done = self.run(tmp_path, 1, "echo", "ran")
        assert (done.returncode, done.stdout, message in done.stderr) == (2, "", True)
        assert (tmp_path / file).read_text() == '{"policyName":'
