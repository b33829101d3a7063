"""`bayplan agent` beside a real kubelet, with no rights but those of its role."""

import json
import subprocess

import pytest

from bayplan.formats.install.rights import installation
from bayplan.formats.kinds import NODE_TOPOLOGY
from bayplan.numa.fleet import Fleet
from tests.support.controlplane import ApiError, wait_until, write_kubeconfig
from tests.support.numa import GPU, STATIC_MEMORY, TWO_SOCKETS, config, container, pod, report_from, shape_of
from tests.support.real_kubelet import BAYPLAN, Kubelet, isolated_plane

PATH = NODE_TOPOLOGY.path(name="node")


@pytest.fixture(scope="module")
def plane():
    with isolated_plane() as plane:
        plane.install_crds(json.dumps({"apiVersion": "v1", "kind": "List", "items": installation()}))
        token = plane.kubectl("create", "token", "bayplan-agent", "--namespace=bayplan-system").strip()
        write_kubeconfig(plane.dir / "agent.kubeconfig", plane.cluster, {"token": token})
        yield plane


@pytest.fixture
def node(plane):
    machine = TWO_SOCKETS | {"hugepagesPerNUMA": {"1Gi": 2}}
    with Kubelet(plane, machine, config("restricted", **STATIC_MEMORY), {GPU: [0, 0, 1, 1]}) as node:
        node.start_agent(plane.dir / "agent.kubeconfig")
        reported(node, lambda report: report.machine.devices)
        yield node
    node.api("DELETE", PATH)


def reported(node, condition):
    def report():
        try:
            found = report_from(node.api("GET", PATH))
        except ApiError as error:
            assert error.status == 404
            return None
        return found if condition(found) else None

    return wait_until(report, lambda: f"a report:\n{node.plane.log('agent-node')[-2000:]}", timeout=60)


def holders(report):
    return sorted(holder.name.removeprefix("default/") for holder in report.holders)


def test_reports_equal_the_replay_as_pods_come_and_go(node):
    fleet = Fleet()
    fleet.set_report(reported(node, bool))

    def settled():
        expected = fleet.predicted_report("node")
        held = {holder.uid: (holder.holding.cpus, holder.holding.devices) for holder in expected.holders}
        return reported(
            node,
            lambda report: (
                report.usage == expected.usage
                and {holder.uid: (holder.holding.cpus, holder.holding.devices) for holder in report.holders} == held
            ),
        )

    for manifest in (
        pod(2, name="init", init=[container(8, 2, "9Gi"), container(2, sidecar=True)]),
        pod(4, 1, name="gpu", **{"hugepages-1Gi": "1Gi"}),
        pod(10, name="rejected", init=[container(2)]),
        pod("500m", name="fraction"),
    ):
        name, admitted = manifest["metadata"]["name"], node.create(manifest)["admitted"]
        fleet.add("node", name, shape_of(manifest), node.pod(name)["metadata"]["uid"])
        assert admitted == (not fleet.misfits("node")) == (name != "rejected")
        if not admitted:
            fleet.remove("node", name)
        settled()
    assert holders(settled()) == ["fraction", "gpu", "init"]

    command = [BAYPLAN, "numa", "show", "--sysfs", node.sysfs, "--kubelet-dir", node.root]
    drawn = subprocess.run([*command, "--kubelet-config", node.config_file], capture_output=True, text=True, check=True)
    assert "NUMA node 1 (distances 32 10): 12 of 16 CPUs free" in drawn.stdout

    node.delete("init")
    fleet.remove("node", "init")
    assert holders(settled()) == ["fraction", "gpu"]


def test_it_writes_only_on_change_and_outlives_what_goes_wrong(node):
    node.create(pod(4, 1, name="first"))
    before = reported(node, lambda report: holders(report) == ["first"])
    generation = node.api("GET", PATH)["metadata"]["generation"]
    node.create({"metadata": {"name": "plain"}, "spec": {"containers": [{"name": "main", "image": "job:1"}]}})

    checkpoint = node.root / "cpu_manager_state"
    good = checkpoint.read_bytes()
    checkpoint.write_bytes(good[:30])
    wait_until(lambda: "cpu_manager_state: is corrupt or half written" in node.plane.log("agent-node"))
    assert (checkpoint.read_bytes(), node.api("GET", PATH)["metadata"]["generation"]) == (good[:30], generation)
    checkpoint.write_bytes(good)

    node.api("DELETE", PATH)
    reported(node, before.__eq__)

    node.restart()
    node.create(pod(2, name="second"))
    reported(node, lambda report: holders(report) == ["first", "second"] and report.usage.devices == (1, 0))

    agent = node.plane.processes["agent-node"]
    agent.terminate()
    assert agent.wait() == 0
