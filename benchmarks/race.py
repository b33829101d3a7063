"""Race schedulers on a real API server: the same backlog, a fresh control plane for each.

    .venv/bin/python -m benchmarks.race plain bayplan kube-scheduler ceiling --repeat 3

Loads: `plain` (one pod shape), `mixed` (hundreds of shapes, selectors, taints, anti-affinity,
zone spread), `claims` (a device claim each, on nodes of 8 devices: give --nodes 500 --pods 4000)
and `jobs` (gang Jobs in 30 queues, made into pods by the real job controller).
`ceiling` decides nothing: it only posts Bindings or, on `jobs`, submits Jobs whose pods are born
bound. That is what the control plane allows any scheduler.
On `jobs`, `kube-scheduler` runs the Jobs with no quota and no gangs. $BAYPLAN replaces bayplan's command.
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

from benchmarks.shared import PODS, Json, bayplan_command, compare, run_bayplan
from tests.support import claims
from tests.support.controlplane import ControlPlane

KUEUE = "kueue.x-k8s.io/v1beta2"
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
NODE_MILLICPU, QUEUES, GANG = 32_000, 30, 8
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


def queues() -> Iterable[tuple[str, Json]]:
    def item(kind: str, name: str, spec: Json, scope: str = "") -> tuple[str, Json]:
        return (
            f"/apis/{KUEUE}/{scope}{kind.lower()}s",
            {"apiVersion": KUEUE, "kind": kind, "metadata": {"name": name}, "spec": spec},
        )

    yield item("ResourceFlavor", "any", {})
    quota = [{"name": "cpu", "nominalQuota": "1000"}, {"name": "memory", "nominalQuota": "4000Gi"}]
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


async def race(plane: ControlPlane, load: str, nodes: int, count: int, who: str) -> Json:
    name = "bayplan" if who == "bayplan" else "default-scheduler"
    queued = load == "jobs" and who == "bayplan"

    def start() -> None:
        if who == "bayplan":
            plane.spawn("scheduler", *bayplan_command(), "run", "--kubeconfig", plane.kubeconfig)
        elif who != "ceiling":
            plane.start_scheduler()

    if who == "bayplan":
        plane.install_crds(run_bayplan("manifests", "--crds"))
    tls = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=plane.ca))
    async with aiohttp.ClientSession(
        plane.url, connector=tls, timeout=aiohttp.ClientTimeout(), headers={"Authorization": f"Bearer {plane.token}"}
    ) as http:
        await post_all(http, (("/api/v1/nodes", node(i)) for i in range(nodes)))
        if load == "jobs":
            count -= count % GANG
            await post_all(http, queues() if queued else (), width=1)
            plane.start_controller_manager("job")
            start()
            await asyncio.sleep(8)
        elif load == "claims":
            await post_all(http, claimed(nodes, count, name))
        else:
            await post_all(http, ((PODS, pod) for pod in pods(load, count, name)))
        times: list[float] = []
        watching = asyncio.create_task(bind_times(http, count, times))
        await asyncio.sleep(1)
        began = time.monotonic()
        if load == "jobs":
            spec = pod_spec(name) | ({"nodeName": "n0"} if who == "ceiling" else {})
            await post_all(http, (("/apis/batch/v1/namespaces/default/jobs", j) for j in jobs(count, spec, queued)), 8)
        elif who == "ceiling":
            await post_all(
                http,
                (
                    (f"{PODS}/pod{i}/binding", {"metadata": {"name": f"pod{i}"}, "target": {"name": f"n{i % nodes}"}})
                    for i in range(count)
                ),
            )
        else:
            start()
        while not watching.done():
            await asyncio.wait([watching], timeout=1)
            scheduler = plane.processes.get("scheduler")
            if (scheduler and scheduler.poll() is not None) or time.monotonic() - (times[-1] if times else began) > 60:
                log = plane.log("scheduler")[-1500:] if scheduler else ""
                raise RuntimeError(f"{who} stopped at {len(times)} of {count} pods:\n{log}")
        watching.result()

    if queued:
        made = plane.api("GET", f"/apis/{KUEUE}/workloads")["items"]
        if (admitted := sum("admission" in w.get("status", {}) for w in made)) != count // GANG:
            raise RuntimeError(f"{who} ran {count // GANG} Jobs but admitted {admitted} Workloads")
    scheduled = who != "ceiling"
    return {
        "who": who,
        "load": load,
        "nodes": nodes,
        "pods": count,
        "pods_per_s": round(count / (times[-1] - (began if load == "jobs" else times[0]))),
        "first_bind_s": round(times[0] - began, 2),
        "total_s": round(times[-1] - began, 2),
        "cpu_s": round(plane.cpu_seconds("scheduler"), 1) if scheduled else None,
        "peak_mib": plane.peak_mebibytes("scheduler") if scheduled else None,
        "violations": violations(plane) if scheduled else None,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("load", choices=["plain", "mixed", "jobs", "claims"])
    parser.add_argument("who", nargs="+", choices=["bayplan", "kube-scheduler", "ceiling"])
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=10_000)
    parser.add_argument("--repeat", type=int, default=1, metavar="N", help="run N rounds and print medians")
    args = parser.parse_args()

    def measure(who: str) -> Json:
        with ControlPlane() as plane:
            return uvloop.run(race(plane, args.load, args.nodes, args.pods, who))

    compare(args.who, measure, args.repeat)


if __name__ == "__main__":
    main()
