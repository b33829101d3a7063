"""`bayplan agent` beside a real kubelet, with no rights but those of its role."""

import json
import subprocess

import pytest

from bayplan.install.rights import installation
from bayplan.objects.bodies import manifest
from bayplan.objects.kinds import NODE, NODE_TOPOLOGY
from bayplan.plugins.numa.cache import NumaCache
from bayplan.plugins.numa.cpu_manager import CpuState
from bayplan.plugins.numa.objects.checkpoints import encode_cpus
from bayplan.plugins.numa.objects.exact import ATTRIBUTE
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
        plane.start_controller_manager("garbagecollector")
        yield plane


@pytest.fixture
def node(plane):
    machine = TWO_SOCKETS | {"hugepagesPerNUMA": {"1Gi": 2}}
    with Kubelet(plane, machine, config("restricted", **STATIC_MEMORY), {GPU: [0, 0, 1, 1]}) as node:
        node.start_agent(plane.dir / "agent.kubeconfig")
        reported(node, lambda report: report.machine.devices)
        yield node
    gone(plane)  # with its Node


def gone(plane, name="node"):
    def names():
        return [each["metadata"]["name"] for each in plane.api("GET", NODE_TOPOLOGY.path())["items"]]

    wait_until(lambda: name not in names(), f"the report of {name} to go")
    return names()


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
    fleet = NumaCache()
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

    for body in (
        pod(2, name="init", init=[container(8, 2, "9Gi"), container(2, sidecar=True)]),
        pod(4, 1, name="gpu", **{"hugepages-1Gi": "1Gi"}),
        pod(10, name="rejected", init=[container(2)]),
        pod("500m", name="fraction"),
    ):
        name, admitted = body["metadata"]["name"], node.create(body)["admitted"]
        fleet.add("node", name, shape_of(body), node.pod(name)["metadata"]["uid"])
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


def test_drop_ins_flags_and_the_root_dir_are_learned_from_the_running_kubelet(plane):
    def drop_in(name, **fields):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps({key: config()[key] for key in ("apiVersion", "kind")} | fields))

    folder = plane.dir / "drop-ins"
    drop_in("10.conf", topologyManagerPolicy="best-effort", topologyManagerScope="container")
    drop_in("20/a.conf", topologyManagerPolicy="restricted")
    drop_in("20.conf", topologyManagerPolicy="single-numa-node", cpuManagerPolicyOptions={"full-pcpus-only": None})
    drop_in("30.yaml", topologyManagerPolicy="none")
    flags = ["--config-dir", folder, "--topology_manager_scope=pod", "--memory-manager-policy=Static"]
    flags += ["--eviction-hard=memory.available<3Gi", "--reserved-memory=0:memory=1Gi;1:memory=2Gi"]
    flags += ["--enforce-node-allocatable="]  # the kubelet's merge turns an empty list into the default
    given = config("none", "full-pcpus-only")
    with Kubelet(plane, TWO_SOCKETS, given, {GPU: [0, 1]}, flags=flags, subfolder="moved") as node:
        places = f"--sysfs={node.sysfs}", f"--kubelet-dir={node.root / 'moved'}"
        access = f"--kubeconfig={plane.dir / 'agent.kubeconfig'}"
        plane.spawn("agent-node", BAYPLAN, "agent", "--node-name=node", *places, access)
        # The kubelet's own verdicts: no whole cores are asked for, and a whole pod must fit one NUMA node.
        assert node.create(pod(3, 1, name="odd"))["admitted"]
        wide = pod(10, name="wide")
        wide["spec"]["containers"].append(wide["spec"]["containers"][0] | {"name": "second"})
        assert node.create(wide)["reason"] == "TopologyAffinityError"
        report = reported(node, lambda report: holders(report) == ["odd"])
        policies = report.policies
        assert (policies.topology, policies.scope, policies.cpu_options) == ("single-numa-node", "pod", frozenset())
        assert policies.pinnable_memory
        assert report.usage.devices == (1, 0)

        # The report that the last release's agent stored has no owner.
        node.api("PATCH", PATH, {"metadata": {"ownerReferences": None}})
        wait_until(lambda: node.api("GET", PATH)["metadata"].get("ownerReferences"), "an owner")

        drop_in("40.conf", topologyManagerPolicy="restricted")
        node.restart()
        reported(node, lambda report: report.policies.topology == "restricted")

        # What the kubelet does not run, by its own checkpoint.
        checkpoint = node.root / "moved/cpu_manager_state"
        checkpoint.write_bytes(encode_cpus(CpuState("none", 0, {})))
        gone(plane)
        wait_until(lambda: "cpu_manager_state: is of the policy none" in plane.log("agent-node"))
        plane.stop("agent-node")


def test_the_scheduler_deletes_what_the_last_release_stored_for_a_node_that_is_gone(plane):
    plane.api("POST", NODE.path(), {"metadata": {"name": "here"}})
    for name, attribute in (("foreign", "another exporter's"), ("here", ATTRIBUTE), ("lost", ATTRIBUTE)):
        body = manifest(NODE_TOPOLOGY, name, zones=[], attributes=[{"name": attribute, "value": "{}"}])
        plane.api("POST", NODE_TOPOLOGY.path(), body)
    token = plane.kubectl("create", "token", "bayplan", "--namespace=bayplan-system").strip()
    access = write_kubeconfig(plane.dir / "scheduler.kubeconfig", plane.cluster, {"token": token})
    plane.spawn("bayplan", BAYPLAN, "run", "--kubeconfig", access)
    assert gone(plane, "lost") == ["foreign", "here"]
    plane.stop("bayplan")
