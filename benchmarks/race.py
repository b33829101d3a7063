"""Race schedulers on a real API server: the same backlog, a fresh control plane for each.

    .venv/bin/python -m benchmarks.race plain bayplan kube-scheduler ceiling --repeat 3

Loads: `plain` (one pod shape), `mixed` (hundreds of shapes, selectors, taints, anti-affinity,
zone spread), `claims` (a device claim each, on nodes of 8 devices: give --nodes 500 --pods 4000)
and `jobs` (gang Jobs in 30 queues, made into pods by the real job controller).
`ceiling` decides nothing: it only posts Bindings or, on `jobs`, submits Jobs whose pods are born
bound. That is what the control plane allows any scheduler.
On `jobs`, `kube-scheduler` runs the Jobs with no quota and no gangs. $BAYPLAN replaces bayplan's command.

CPU per pod runs from the race's start to its last binding; `server_us_per_pod` is the API server's and etcd's.
`writes` are the scheduler's, once it has calmed down; `events_deferred` are its Events that came after the race.
"""

import argparse
import asyncio
import contextlib
import random
import re
import ssl
import time
from collections import Counter
from collections.abc import Iterable

import aiohttp
import uvloop

from benchmarks.meters import wait_for_calm, writes
from benchmarks.shared import PODS, Json, bayplan_command, compare, run_bayplan
from tests.support import claims
from tests.support.controlplane import ControlPlane

KUEUE = "kueue.x-k8s.io/v1beta2"
JOBS, WORKLOADS = "/apis/batch/v1/namespaces/default/jobs", f"/apis/{KUEUE}/namespaces/default/workloads"
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
NODE_MILLICPU, QUEUES, GANG = 32_000, 30, 8
EVENTS = "/api/v1/namespaces/default/events"
NOT_THE_SCHEDULERS = ("POST jobs", "PUT jobs/status", "POST pods", "PUT leases", "PATCH events")
VERSION_AFTER_UID = re.compile(rb"\x2a\x24[0-9a-f-]{36}\x32(.)(\d+)", re.DOTALL)  # ObjectMeta's fields 5 and 6


def node(i: int) -> Json:
    size = {"cpu": "32", "memory": "256Gi", "pods": "110"}
    return {
        "metadata": {"name": f"n{i}", "labels": {HOST: f"n{i}", ZONE: f"z{i % 3}", "pool": f"p{i % 4}"}},
        "spec": {"taints": [{"key": "reserved", "effect": "NoSchedule"}] if i % 10 == 9 else []},
        "status": {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]},
    }


def pod_spec(scheduler: str, millicpu: int = 500, mebibytes: int = 512) -> Json:
    requests = {"cpu": f"{millicpu}m", "memory": f"{mebibytes}Mi"}
    return {
        "schedulerName": scheduler,
        "restartPolicy": "Never",
        "containers": [{"name": "main", "image": "pause", "resources": {"requests": requests}}],
    }


def pods(load: str, count: int, scheduler: str) -> list[Json]:
    apps = []
    rng = random.Random(1)
    for a in range(1 if load == "plain" else max(1, count // 20)):
        spec = pod_spec(scheduler, rng.randrange(100, 4000, 50), rng.randrange(128, 8192, 128))
        own = {"matchLabels": {"app": f"a{a}"}}
        if a % 4 == 1:
            spec["nodeSelector"] = {"pool": f"p{rng.randrange(4)}"}
        if a % 5 == 2:
            spec["affinity"] = {
                "podAntiAffinity": {
                    "requiredDuringSchedulingIgnoredDuringExecution": [{"labelSelector": own, "topologyKey": HOST}]
                }
            }
        if a % 5 == 3:
            spec["topologySpreadConstraints"] = [
                {"labelSelector": own, "topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
            ]
        apps.append(spec)
    return [
        {"metadata": {"name": f"pod{i}", "labels": {"app": f"a{i % len(apps)}"}}, "spec": apps[i % len(apps)]}
        for i in range(count)
    ]


def claimed(nodes: int, count: int, scheduler: str) -> Iterable[tuple[str, Json]]:
    root = "/apis/resource.k8s.io/v1"
    yield f"{root}/deviceclasses", claims.device_class()
    yield from ((f"{root}/resourceslices", claims.devices(f"n{i}", 8)) for i in range(nodes))
    for i in range(count):
        yield f"{root}/namespaces/default/resourceclaims", claims.device_claim(f"c{i}")
        spec = pod_spec(scheduler) | {
            "resourceClaims": claims.sharing(f"c{i}"),
            "tolerations": [{"operator": "Exists"}],
        }
        yield PODS, {"metadata": {"name": f"pod{i}", "labels": {"app": "claims"}}, "spec": spec}


def queues(cpus: int = 1000) -> Iterable[tuple[str, Json]]:
    def item(kind: str, name: str, spec: Json, scope: str = "") -> tuple[str, Json]:
        return (
            f"/apis/{KUEUE}/{scope}{kind.lower()}s",
            {"apiVersion": KUEUE, "kind": kind, "metadata": {"name": name}, "spec": spec},
        )

    yield item("ResourceFlavor", "any", {})
    quota = [{"name": "cpu", "nominalQuota": str(cpus)}, {"name": "memory", "nominalQuota": "4000Gi"}]
    for q in range(QUEUES):
        yield item(
            "ClusterQueue",
            f"q{q}",
            {
                "cohortName": f"c{q % 5}",
                "namespaceSelector": {},
                "resourceGroups": [
                    {"coveredResources": ["cpu", "memory"], "flavors": [{"name": "any", "resources": quota}]}
                ],
            },
        )
        yield item("LocalQueue", f"q{q}", {"clusterQueue": f"q{q}"}, "namespaces/default/")


def jobs(count: int, spec: Json, queued: bool) -> list[Json]:
    return [
        {
            "metadata": {"name": f"job{j}", "labels": {"kueue.x-k8s.io/queue-name": f"q{j % QUEUES}"}},
            "spec": {"suspend": queued, "parallelism": GANG, "completions": GANG, "template": {"spec": spec}},
        }
        for j in range(count // GANG)
    ]


def scheduler_name(who: str) -> str:
    return "bayplan" if who == "bayplan" else "default-scheduler"


def start_scheduler(plane: ControlPlane, who: str, *flags: object) -> None:
    if who == "bayplan":
        plane.spawn("scheduler", *bayplan_command(), "run", "--kubeconfig", plane.kubeconfig, *flags)
    elif who != "ceiling":
        plane.start_scheduler()


def admin_session(plane: ControlPlane) -> aiohttp.ClientSession:
    tls = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=plane.ca))
    headers = {"Authorization": f"Bearer {plane.token}"}
    return aiohttp.ClientSession(plane.url, connector=tls, timeout=aiohttp.ClientTimeout(), headers=headers)


async def post_all(http: aiohttp.ClientSession, items: Iterable[tuple[str, Json]], width: int = 32) -> None:
    pending = iter(items)

    async def worker() -> None:
        for path, body in pending:
            async with http.post(path, json=body) as reply:
                text = await reply.read()
                if reply.status >= 400:
                    raise RuntimeError(f"{path}: {text[:400]!r}")

    await asyncio.gather(*(worker() for _ in range(width)))


async def bind_times(http: aiohttp.ClientSession, count: int, times: list[float]) -> None:
    """Note when each pod gets its node, by counting the frames of a watch without decoding them."""
    version = (await (await http.get(PODS + "?limit=1")).json())["metadata"]["resourceVersion"]
    while len(times) < count:
        query = {"watch": "1", "fieldSelector": "spec.nodeName!=", "resourceVersion": version}
        async with http.get(PODS, params=query, headers={"Accept": "application/vnd.kubernetes.protobuf"}) as watch:
            with contextlib.suppress(asyncio.IncompleteReadError):  # the server drops a watch that lags: resume
                while len(times) < count:
                    frame = await watch.content.readexactly(int.from_bytes(await watch.content.readexactly(4)))
                    if not (found := VERSION_AFTER_UID.search(frame)):
                        raise RuntimeError(f"the watch failed: {frame[:300]!r}")
                    version = found[2][: found[1][0]].decode()
                    if b"ADDED" in frame[:16]:
                        times.append(time.monotonic())


def violations(plane: ControlPlane) -> int:
    used: Counter[str] = Counter()
    alone: Counter[tuple[str, str]] = Counter()
    zones: dict[str, Counter[int]] = {}
    wrong = 0
    for pod in plane.api("GET", PODS)["items"]:
        spec, app = pod["spec"], pod["metadata"]["labels"].get("app", "")
        i = int(spec["nodeName"][1:])
        cpu = spec["containers"][0]["resources"]["requests"]["cpu"]
        used[spec["nodeName"]] += int(cpu[:-1]) if cpu.endswith("m") else int(cpu) * 1000
        wrong += i % 10 == 9 and app != "claims"
        wrong += spec.get("nodeSelector", {}).get("pool", f"p{i % 4}") != f"p{i % 4}"
        if "podAntiAffinity" in spec.get("affinity", {}):
            alone[app, spec["nodeName"]] += 1
        if "topologySpreadConstraints" in spec:
            zones.setdefault(app, Counter({0: 0, 1: 0, 2: 0}))[i % 3] += 1
    given = claims.allocated(plane.api("GET", "/apis/resource.k8s.io/v1/resourceclaims")["items"])
    return (
        wrong
        + len(given)
        - len(set(given))
        + sum(v > NODE_MILLICPU for v in used.values())
        + sum(v > 1 for v in alone.values())
        + sum(max(z.values()) - min(z.values()) > 1 for z in zones.values())
    )


def cpu_seconds(plane: ControlPlane) -> Counter[str]:
    return Counter({name: plane.cpu_seconds(name) for name in plane.processes})


def bill(plane: ControlPlane, before: Counter[str], count: int, load: str) -> Json:
    """The scheduler's writes since `before`. Call it as the race ends."""
    end = int(plane.api("GET", f"{EVENTS}?limit=1")["metadata"]["resourceVersion"])
    wait_for_calm(plane, "scheduler", seconds=2)
    made = Counter({what: n for what, n in (writes(plane) - before).items() if what not in NOT_THE_SCHEDULERS})
    # The job controller writes Events too, and only the stored ones say whose they are.
    events = plane.api("GET", f"{EVENTS}?fieldSelector=source!=job-controller,involvedObject.namespace=default")[
        "items"
    ]
    made["POST events"] = len(events)
    return {
        "writes_per_pod": round(made.total() / count, 2),
        "writes_per_job": round(made.total() / count * GANG, 2) if load == "jobs" else None,
        "events_deferred": sum(int(event["metadata"]["resourceVersion"]) > end for event in events),
        "writes": dict(made.most_common()),
    }


async def race(plane: ControlPlane, load: str, nodes: int, count: int, who: str) -> Json:
    name = scheduler_name(who)
    queued = load == "jobs" and who == "bayplan"
    if who == "bayplan":
        plane.install_crds(run_bayplan("manifests", "--crds"))
    async with admin_session(plane) as http:
        await post_all(http, (("/api/v1/nodes", node(i)) for i in range(nodes)))
        if load == "jobs":
            count -= count % GANG
            await post_all(http, queues() if queued else (), width=1)
            plane.start_controller_manager("job")
            start_scheduler(plane, who)
            await asyncio.sleep(8)
        elif load == "claims":
            await post_all(http, claimed(nodes, count, name))
        else:
            await post_all(http, ((PODS, pod) for pod in pods(load, count, name)))
        times: list[float] = []
        watching = asyncio.create_task(bind_times(http, count, times))
        written = writes(plane)
        await asyncio.sleep(1)
        cpu = cpu_seconds(plane)
        began = time.monotonic()
        if load == "jobs":
            spec = pod_spec(name) | ({"nodeName": "n0"} if who == "ceiling" else {})
            await post_all(http, ((JOBS, j) for j in jobs(count, spec, queued)), 8)
        elif who == "ceiling":
            await post_all(
                http,
                (
                    (f"{PODS}/pod{i}/binding", {"metadata": {"name": f"pod{i}"}, "target": {"name": f"n{i % nodes}"}})
                    for i in range(count)
                ),
            )
        else:
            start_scheduler(plane, who)
        while not watching.done():
            await asyncio.wait([watching], timeout=1)
            scheduler = plane.processes.get("scheduler")
            if (scheduler and scheduler.poll() is not None) or time.monotonic() - (times[-1] if times else began) > 60:
                log = plane.log("scheduler")[-1500:] if scheduler else ""
                raise RuntimeError(f"{who} stopped at {len(times)} of {count} pods:\n{log}")
        watching.result()

    scheduled = who != "ceiling"
    cpu = cpu_seconds(plane) - cpu
    costs = bill(plane, written, count, load) if scheduled else {}
    if queued:
        made = plane.api("GET", WORKLOADS)["items"]
        if (admitted := sum("admission" in w.get("status", {}) for w in made)) != count // GANG:
            raise RuntimeError(f"{who} ran {count // GANG} Jobs but admitted {admitted} Workloads")
    return {
        "who": who,
        "load": load,
        "nodes": nodes,
        "pods": count,
        "pods_per_s": round(count / (times[-1] - (began if load == "jobs" else times[0]))),
        "first_bind_s": round(times[0] - began, 2),
        "total_s": round(times[-1] - began, 2),
        "cpu_us_per_pod": round(cpu["scheduler"] / count * 1e6) if scheduled else None,
        "server_us_per_pod": round((cpu["apiserver"] + cpu["etcd"]) / count * 1e6),
        "peak_mib": plane.peak_mebibytes("scheduler") if scheduled else None,
        "violations": violations(plane) if scheduled else None,
    } | costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("load", choices=["plain", "mixed", "jobs", "claims"])
    parser.add_argument("who", nargs="+", choices=["bayplan", "kube-scheduler", "ceiling"])
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, help="default: 10,000; on `jobs`, 1,000 gangs of 8")
    parser.add_argument("--repeat", type=int, default=1, metavar="N", help="run N rounds and print medians")
    args = parser.parse_args()
    count = args.pods or (1000 * GANG if args.load == "jobs" else 10_000)

    def measure(who: str) -> Json:
        with ControlPlane() as plane:
            return uvloop.run(race(plane, args.load, args.nodes, count, who))

    compare(args.who, measure, args.repeat)


if __name__ == "__main__":
    main()
