"""The faults. Each returns once it has begun, and may leave its repair for later, so that faults overlap."""

import contextlib
import json
import signal
import time
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from tests.faults import cluster
from tests.faults.objects import gang_of, is_leaving, is_live, name, node_of
from tests.faults.rig import ViolationError, is_work
from tests.faults.striking import ADMITTING, STEPS, at, schedules
from tests.support.bookings import reservation
from tests.support.controlplane import wait_until
from tests.support.proxy import DROP, Reply, failure

_WATCHED = ["pods", "jobs", "workloads", "nodes", "queues", ""]


def _watches(resource):
    return lambda request: request.path.endswith(resource)


def _when(step, stored):
    return f"{'after' if stored else 'before'} {step}"


# The leader


def _fail_over(rig, blow, number):
    """Signal the leader at a write. A pod is created just then, so that the next leader has something to schedule."""
    rig.until(lambda: rig.leader and all(each.is_up for each in rig.replicas), "stalled: no leader and standby")
    chance, struck, writes = blow.chance, [], []
    step, stored, lagging = chance.choice(ADMITTING), chance.random() < 0.7, chance.choice([None, *_WATCHED])
    if lagging is not None:  # the standby takes over with a view that is out of date
        for replica in rig.replicas:
            if replica is not rig.leader:
                replica.proxy.silence_watches(_watches(lagging))
        rig.carry_on(1)

    def overhear(request):
        if schedules(request):
            writes.append(time.monotonic())

    def strike(replica, _):
        (heir,) = (each for each in rig.replicas if each is not replica)
        heir.proxy.after.append(overhear)
        struck.extend((replica, replica.scheduler.process, heir, time.monotonic()))
        replica.killed = replica.held = number == signal.SIGKILL
        replica.signal(number)
        return DROP if replica.killed else None

    at(rig, step, strike, stored=stored)
    (old, process, heir, began), probe = struck, cluster.probe(len(rig.failovers))
    rig.until(lambda: rig.api.create(probe), "stalled: the API server takes no pod")
    rig.until(lambda: _is_bound(rig, probe), "failover: the standby binds nothing")
    rig.until(lambda: writes, "failover: the standby writes nothing")
    heir.proxy.after.remove(overhear)
    old.held = False
    if lagging is not None:
        heir.proxy.expire_watches(_watches(lagging))
    rig.failovers.append((blow.kind, seconds := writes[0] - began))
    behind = "" if lagging is None else f", the standby behind on {lagging or 'everything'}"
    return old, process, f"{_when(step, stored)}{behind}: {seconds:.1f} s"


def _is_bound(rig, pod):
    return node_of(rig.checker.stored["Pod"].get(name(pod), pod))


def kill_leader(rig, blow):
    _, process, words = _fail_over(rig, blow, signal.SIGKILL)
    blow.hits += process.poll() == -signal.SIGKILL
    return words


def stop_leader(rig, blow):
    """It wakes up after another has taken over, with decisions that it has yet to write."""
    old, process, words = _fail_over(rig, blow, signal.SIGSTOP)
    rig.carry_on(blow.chance.uniform(0, 1))
    late = []

    def overhear(request):
        if is_work(request) and old.scheduler.process is process:
            late.append(f"{request.method} {request.path}")

    old.proxy.before.append(overhear)
    blow.hits += _wake(process)
    rig.until(lambda: old.scheduler.process is not process, "two leaders: the one that woke up goes on")
    old.proxy.before.remove(overhear)
    rig.checker.counts["writes by leaders that woke up"] += len(late)
    if len(late) > 1:  # the stop can come between one write's last look at the clock and its system call
        raise ViolationError(f"two leaders: the one that woke up sent {', '.join(late)}")
    return words


def pause_leader(rig, blow):
    """Too briefly to lose the default lease."""
    step, seconds, struck = blow.chance.choice(ADMITTING), blow.chance.uniform(0.5, 2), []

    def strike(replica, _):
        struck.append(replica.scheduler.process)
        replica.signal(signal.SIGSTOP)

    at(rig, step, strike, stored=True)
    rig.carry_on(seconds)
    blow.hits += sum(map(_wake, struck))
    return f"after {step}, for {seconds:.1f} s"


def _wake(process):
    """Whether the kernel had it as stopped."""

    def is_stopped():
        with contextlib.suppress(OSError):  # it has ended
            return Path(f"/proc/{process.pid}/stat").read_text().rpartition(") ")[2].startswith("T")

    wait_until(lambda: process.poll() is not None or is_stopped(), "the process to stop")
    stopped = process.poll() is None
    process.send_signal(signal.SIGCONT)
    return stopped


# The control plane


def _restart(component, rig, blow):
    step, stored, process = blow.chance.choice(ADMITTING), blow.chance.random() < 0.5, rig.plane.processes[component]
    at(rig, step, lambda *_: rig.plane.restart(component, wait=False), stored=stored)
    blow.hits += process.wait() == -signal.SIGKILL
    rig.until(lambda: rig.api.send("GET", "/readyz", None), f"stalled: {component} did not come back")
    since = rig.checker.counts["bindings"]
    rig.until(lambda: rig.checker.counts["bindings"] > since, f"stalled: no binding since {component} came back")
    return _when(step, stored)


def expire_watches(rig, blow):
    """They fall behind first, so that there is something to miss."""
    resource, seconds = blow.chance.choice(_WATCHED), blow.chance.uniform(0.5, 3)
    leader = rig.until(lambda: rig.leader and rig.leader.proxy.open_watches and rig.leader, "stalled: no leader")
    leader.proxy.silence_watches(_watches(resource))

    def expire():
        blow.hits += leader.proxy.expire_watches(_watches(resource))
        return True

    rig.repair(seconds, expire)
    return f"of {resource or 'everything'}, {seconds:.1f} s behind"


def _spoil(rig, blow, status, *, stored):
    """A status of 0 closes the connection."""
    step, times = blow.chance.choice(list(STEPS)), blow.chance.choice([1, 2, 3, 8])

    def strike(*_):
        blow.hits += 1
        headers = {"Retry-After": "1"} if status == 429 else {}
        return Reply(status, json.dumps(failure(status)).encode(), headers) if status else DROP

    at(rig, step, strike, stored=stored, times=times)
    return f"to {step}, up to {times} times"


def _refuse(status, rig, blow):
    return _spoil(rig, blow, status, stored=False)


def lose_reply(rig, blow):
    status = blow.chance.choice([0, 0, 500, 504])
    return f"{_spoil(rig, blow, status, stored=True)}, for {status or 'a closed connection'}"


# Objects


def _at_a_node(rig, blow, act):
    """The node is the one that a pod is being bound to."""
    stored, struck = blow.chance.random() < 0.5, []

    def strike(_, request):
        struck.extend(node for node in cluster.NODES if name(node) == request.json["target"]["name"] and act(node))

    while not struck:
        at(rig, "a binding", strike, stored=stored)
    return struck[0]


def delete_node(rig, blow):
    seconds, node = blow.chance.uniform(0.5, 6), _at_a_node(rig, blow, rig.api.delete)
    blow.hits += 1
    rig.repair(seconds, partial(rig.api.create, node))
    return f"{name(node)}, for {seconds:.1f} s"


def drain_node(rig, blow):
    shut = {"unschedulable": True, "taints": [{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]}
    seconds, node = blow.chance.uniform(0.5, 6), _at_a_node(rig, blow, partial(rig.api.patch, spec=shut))
    rig.carry_on(0.2)
    for pod in rig.checker.all("Pod"):
        if node_of(pod) == name(node) and is_live(pod):
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["metadata"]["name"]}}
            blow.hits += rig.api.send("POST", f"{cluster.path(pod)}/eviction", eviction)
    reopened = {"spec": dict.fromkeys(shut)}
    rig.repair(seconds, partial(rig.api.send, "PATCH", cluster.path(node), reopened, fine=(404,)))
    return f"{name(node)}, for {seconds:.1f} s"


def book_nodes(rig, blow):
    """It starts at once: on the node that a pod is being bound to for maintenance, or on any two for a queue."""
    title, seconds = f"booking-{blow.chance.getrandbits(32)}", blow.chance.randint(4, 8)
    team = blow.chance.choice([None, "red", "solo"])
    made = []

    def book(node):
        one = {"nodeSelector": {"kubernetes.io/hostname": name(node)}}
        spec = {"nodes": 2, "clusterQueues": [team]} if team else one
        made[:] = [reservation(0, seconds, title, since=datetime.now(UTC), **spec)]
        return rig.api.create(made[0])

    def status():
        return rig.checker.stored["Reservation"].get(title, {}).get("status", {})

    def ended():
        return status().get("phase") == "Ended" and rig.api.send("DELETE", cluster.path(made[0]), {}, fine=(404,))

    _at_a_node(rig, blow, book)
    rig.until(status, "stalled: a Reservation gets no status")
    blow.hits += 1
    rig.repair(seconds, ended)
    return f"for {team or 'maintenance'}, for {seconds} s"


def _delete_at(rig, blow, step, choose):
    """`choose` gives the path of what to delete, for the write that is under way."""
    stored, struck = blow.chance.random() < 0.5, []

    def strike(_, request):
        if (where := choose(request)) and rig.api.send("DELETE", where, {"propagationPolicy": "Background"}):
            struck.append(where)

    while not struck:
        at(rig, step, strike, stored=stored)
    blow.hits += 1
    return struck[0], f"{struck[0].split('/')[-1]}, {_when(step, stored)}"


def delete_pod(rig, blow):
    """The one that is being bound, or another of its gang."""
    which = blow.chance.random()

    def choose(request):
        namespace, _, title = request.path.split("/")[4:7]
        pod = rig.checker.stored["Pod"].get(f"{namespace}/{title}")
        mates = [each for each in rig.checker.pods_of(gang_of(pod)) if not is_leaving(each)] if pod else ()
        return mates and gang_of(pod) and cluster.path(mates[int(which * len(mates))])

    return _delete_at(rig, blow, "a binding", choose)[1]


def delete_job(rig, blow):
    def choose(request):
        namespace, _, title = request.path.split("/")[5:8]
        rig.checker.withdrawn.add(f"{namespace}/{title}")
        return request.path.removesuffix("/status")

    return _delete_at(rig, blow, "a Job's patch", choose)[1]


def delete_workload(rig, blow):
    return _delete_at(rig, blow, "an admission", lambda request: request.path.removesuffix("/status"))[1]


def delete_queue(rig, blow):
    """The one that is admitting a job."""
    kind, seconds = blow.chance.choice(["ClusterQueue", "LocalQueue"]), blow.chance.uniform(0.5, 4)
    queues = {each["metadata"]["name"]: each for each in cluster.QUEUES if each["kind"] == kind}

    def choose(request):
        return cluster.path(queues[request.json["status"]["admission"]["clusterQueue"]])

    where, words = _delete_at(rig, blow, "an admission", choose)
    rig.repair(seconds, partial(rig.api.create, queues[where.split("/")[-1]]))
    return f"{kind} {words}, for {seconds:.1f} s"


FAULTS = {
    "kill-leader": (kill_leader, 3),
    "stop-leader": (stop_leader, 2),
    "pause-leader": (pause_leader, 1),
    "restart-apiserver": (partial(_restart, "apiserver"), 1),
    "restart-etcd": (partial(_restart, "etcd"), 1),
    "expire-watches": (expire_watches, 5),
    "reply-409": (partial(_refuse, 409), 3),
    "reply-429": (partial(_refuse, 429), 3),
    "reply-500": (partial(_refuse, 500), 3),
    "lose-reply": (lose_reply, 6),
    "delete-node": (delete_node, 3),
    "drain-node": (drain_node, 3),
    "book-nodes": (book_nodes, 3),
    "delete-pod": (delete_pod, 3),
    "delete-queue": (delete_queue, 3),
    "delete-job": (delete_job, 1),
    "delete-workload": (delete_workload, 1),
}
"""Each with its weight."""
