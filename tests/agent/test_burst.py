"""The scheduler, the agents and real kubelets together."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from bayplan.install.rights import installation
from bayplan.objects import kinds
from tests.support import scenes
from tests.support.controlplane import wait_until
from tests.support.numa import GPU, STATIC_MEMORY, TWO_SOCKETS, config, container, pod
from tests.support.real_kubelet import BAYPLAN, Kubelet, isolated_plane

NODES = ("one", "two")
PODS = kinds.POD.path("default")


def burst(rng, prefix):
    """More than the nodes hold. Some init containers are larger than what follows them, and some smaller."""
    for index in range(12):
        init = [container(rng.choice((1, 2, 8)), rng.choice((0, 0, 1)))] if rng.random() < 0.6 else []
        body = pod(rng.choice((2, 4, 6, 10)), rng.choice((0, 0, 1)), name=f"{prefix}{index}", init=init)
        body["spec"]["schedulerName"] = "bayplan"
        yield PODS, body


def gang():
    body = scenes.job("gang", 1, 4)
    template = pod(4, 1, init=[container(6)])["spec"] | {"schedulerName": "bayplan", "restartPolicy": "Never"}
    body["spec"] |= {"suspend": True, "template": {"spec": template}}
    return kinds.JOB.path("default"), body


def test_no_pod_of_a_burst_is_rejected():
    rng = random.Random(3)
    with isolated_plane() as plane, ExitStack() as stack, ThreadPoolExecutor(8) as pool:
        plane.install_crds(json.dumps({"apiVersion": "v1", "kind": "List", "items": installation()}))
        plane.kubectl("apply", "-f", "-", stdin="\n".join(map(json.dumps, [scenes.flavor(), *scenes.queue()])))
        plane.start_controller_manager("job")
        one, two = (Kubelet(plane, TWO_SOCKETS, config(**STATIC_MEMORY), {GPU: [0, 0, 1, 1]}, name=n) for n in NODES)
        for kubelet in (one, two):
            stack.enter_context(kubelet).start_agent()
        reports = kinds.NODE_TOPOLOGY.path()
        wait_until(lambda: json.dumps(plane.api("GET", reports)).count(f'"{GPU}"') >= 4, "both nodes' reports")
        plane.spawn("bayplan", BAYPLAN, "run", "--validate", "--kubeconfig", plane.kubeconfig)
        wait_until(lambda: "scheduling" in plane.log("bayplan"), "the scheduler to start")

        def pods(prefix=""):
            found = plane.api("GET", PODS)["items"]
            # One that is deleted while it starts fails too, but with no reason.
            assert not [(each["metadata"]["name"], each["status"]) for each in found if "reason" in each["status"]]
            return [each for each in found if each["metadata"]["name"].startswith(prefix)]

        def running(prefix=""):
            return [each["metadata"]["name"] for each in pods(prefix) if each["status"]["phase"] == "Running"]

        def settled():
            """Each pod runs, or has been told why it cannot."""
            waiting = [each for each in pods() if each["status"]["phase"] != "Running"]
            return all("Unschedulable" in json.dumps(each["status"]) for each in waiting)

        def send(requests):
            list(pool.map(lambda request: plane.api("POST", *request), requests))

        send([gang(), *burst(rng, "a")])
        wait_until(settled, lambda: plane.log("bayplan"))
        assert len(running("a")) >= 3

        started = len(running("gang")) == 4
        with one.runtime.lock, two.runtime.lock:  # no scheduler can allow for a pod that ends unannounced
            for each in pods("a"):
                plane.api("DELETE", f"{PODS}/{each['metadata']['name']}")
        if not started:
            wait_until(lambda: len(running("gang")) == 4, "the gang to get the freed room")
        send(burst(rng, "b"))  # while the first are still leaving
        wait_until(lambda: not pods("a") and running("b") and settled(), "the second burst to settle")
