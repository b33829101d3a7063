"""A large cluster on which little happens, on a real API server.

    .venv/bin/python -m benchmarks.quiet pod bayplan kube-scheduler
    .venv/bin/python -m benchmarks.quiet backlog

`pod` creates one pod at a time, and times each from the request that creates it to the watch that shows it bound.
`backlog` fills the quota of 30 queues with gangs of whole-node pods, behind which 50,000 Jobs of 12 shapes have waited
for an hour. Time limits allow reservations. With leader election on, it measures the idle scheduler. Then it
ends one gang at a time, and times each from the Job's status that counts its pods as succeeded to the next Workload's
admission, both by watch.

Only one waiting Job of each queue and shape is submitted. The rest are copies of those and of their Workloads, put
straight into etcd while bayplan is stopped, which saves a quarter of a million writes. $BAYPLAN replaces its command.
"""

import argparse
import asyncio
import base64
import itertools
import json
import math
import time
import urllib.request
import uuid
from collections.abc import Callable, Iterable, Iterator

import aiohttp
import uvloop

from bayplan.frontends.kueue.workloads import ARRIVAL
from bayplan.jobs.batch import read_job
from benchmarks.meters import wait_for_calm, writes
from benchmarks.race import (
    GANG,
    JOBS,
    NODE_MILLICPU,
    QUEUES,
    WORKLOADS,
    admin_session,
    bind_times,
    node,
    pod_spec,
    post_all,
    queues,
    scheduler_name,
    start_scheduler,
)
from benchmarks.shared import PODS, Json, compare, run_bayplan
from tests.support.controlplane import ControlPlane, wait_until
from tests.support.jobs import kueue_configuration

HOUR = 3600
LIMITS = (2 * HOUR, 8 * HOUR, 24 * HOUR)
SHAPES = list(itertools.product((GANG, 4, 2, 1), LIMITS))
POD_PAUSE, END_PAUSE = 0.25, 1.0  # seconds between samples
MOST_PUTS = 128  # in one of etcd's transactions


def milliseconds(samples: list[float], *percentiles: int) -> Json:
    ordered = sorted(samples)
    ranked = {f"p{share}_ms": ordered[math.ceil(len(ordered) * share / 100) - 1] for share in percentiles}
    return {name: round(1000 * seconds, 1) for name, seconds in (ranked | {"max_ms": ordered[-1]}).items()}


async def one_pod_at_a_time(plane: ControlPlane, who: str, nodes: int, samples: int) -> Json:
    created: list[float] = []
    bound: list[float] = []
    async with admin_session(plane) as http:
        await post_all(http, (("/api/v1/nodes", node(i)) for i in range(nodes)))
        watching = asyncio.create_task(bind_times(http, samples + 1, bound))
        await asyncio.sleep(1)
        start_scheduler(plane, who)
        for i in range(samples + 1):
            created.append(time.monotonic())
            await post_all(http, [(PODS, {"metadata": {"name": f"pod{i}"}, "spec": pod_spec(scheduler_name(who))})], 1)
            async with asyncio.timeout(120):
                while True:
                    await asyncio.sleep(POD_PAUSE)
                    if len(bound) > i:
                        break
            if not i:  # the first waits for the scheduler's start, and is not counted
                wait_for_calm(plane, "scheduler")
        await watching
    waits = [end - start for start, end in zip(created[1:], bound[1:], strict=True)]
    return {"who": who, "load": "pod", "nodes": nodes, "samples": samples} | milliseconds(waits, 50, 99)


def job(name: str, queue: int, pods: int, limit: int | None) -> tuple[str, Json]:
    spec = {"suspend": True, "parallelism": pods, "completions": pods, "activeDeadlineSeconds": limit}
    return JOBS, {
        "metadata": {"name": name, "labels": {"kueue.x-k8s.io/queue-name": f"q{queue}"}},
        "spec": spec | {"template": {"spec": pod_spec("bayplan", NODE_MILLICPU)}},
    }


def waiting_models(plane: ControlPlane) -> list[tuple[Json, Json]]:
    """The Jobs that wait, with their Workloads, once both have been given a status."""
    jobs = {each["metadata"]["uid"]: each for each in plane.api("GET", JOBS)["items"]}
    pairs = (
        (jobs[workload["metadata"]["ownerReferences"][0]["uid"]], workload)
        for workload in plane.api("GET", WORKLOADS)["items"]
        if workload.get("status") and "admission" not in workload["status"]
    )
    return [(job | {"apiVersion": "batch/v1", "kind": "Job"}, workload) for job, workload in pairs if job["status"]]


def copies(models: list[tuple[Json, Json]], count: int) -> Iterator[tuple[str, Json]]:
    """Keys and values for etcd."""
    created = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - HOUR))
    texts = [(pair[0]["metadata"], json.dumps(pair)) for pair in models]
    for i in range(count):
        (model, text), name = texts[i * 7 % len(texts)], f"copy{i}"  # so that neighbours in a queue differ in size
        job, workload = json.loads(text.replace(model["name"], name).replace(model["uid"], str(uuid.uuid4())))
        for each in (job, workload):
            each["metadata"] |= {"resourceVersion": "", "creationTimestamp": created}
        own = read_job(json.dumps(job).encode()).workload_name
        workload["metadata"] |= {"name": own, "uid": str(uuid.uuid4()), "annotations": {ARRIVAL: str(i)}}
        yield f"/registry/jobs/default/{name}", job
        yield f"/registry/kueue.x-k8s.io/workloads/default/{own}", workload


def put_in_etcd(plane: ControlPlane, items: Iterable[tuple[str, Json]]) -> None:
    def encoded(text: str) -> str:
        return base64.b64encode(text.encode()).decode()

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    puts = ({"requestPut": {"key": encoded(key), "value": encoded(json.dumps(body))}} for key, body in items)
    while batch := list(itertools.islice(puts, MOST_PUTS)):
        direct.open(f"http://127.0.0.1:{plane.etcd_port}/v3/kv/txn", json.dumps({"success": batch}).encode()).close()


def pending(plane: ControlPlane) -> int:
    found = plane.api("GET", WORKLOADS.replace("workloads", "localqueues"))["items"]
    return sum(each.get("status", {}).get("pendingWorkloads", 0) for each in found)


async def build_backlog(plane: ControlPlane, nodes: int, waiting: int, *, limits: bool) -> list[str]:
    """Gives the names of the Jobs that run."""
    gangs = nodes * 9 // 10 // (GANG * QUEUES)  # in each queue; a tenth of the nodes is tainted
    running = [f"running{i}" for i in range(gangs * QUEUES)]
    config = plane.dir / "config.json"
    config.write_text(json.dumps(kueue_configuration(leaderElection={})))
    async with admin_session(plane) as http:
        await post_all(http, (("/api/v1/nodes", node(i)) for i in range(nodes)))
        await post_all(http, queues(cpus=gangs * GANG * NODE_MILLICPU // 1000), width=1)
        start_scheduler(plane, "bayplan", "--config", config)
        plane.start_controller_manager("job")
        bound = asyncio.create_task(bind_times(http, len(running) * GANG, []))
        await asyncio.sleep(1)
        ends = (2 * HOUR + i * 22 * HOUR // len(running) if limits else None for i in itertools.count())
        await post_all(http, (job(name, i % QUEUES, GANG, next(ends)) for i, name in enumerate(running)), 8)
        await asyncio.wait_for(bound, 600)
        shapes = list(itertools.product(range(QUEUES), SHAPES))
        await post_all(
            http, (job(f"model{i:03}", q, n, limit if limits else None) for i, (q, (n, limit)) in enumerate(shapes))
        )
    wait_until(lambda: len(waiting_models(plane)) == len(shapes), "the first Jobs' reasons", interval=2)
    plane.processes["scheduler"].terminate()  # so that it gives up the lease
    plane.processes["scheduler"].wait()
    put_in_etcd(plane, copies(waiting_models(plane), waiting - len(shapes)))
    start_scheduler(plane, "bayplan", "--config", config)
    wait_until(lambda: plane.check() or pending(plane) == waiting, "the queues' statuses", timeout=900, interval=2)
    wait_for_calm(plane, "scheduler", "controller-manager", seconds=5)
    return running


def idle(plane: ControlPlane, seconds: float) -> Json:
    written, cpu, began = writes(plane), plane.cpu_seconds("scheduler"), time.monotonic()
    time.sleep(seconds)
    share = (plane.cpu_seconds("scheduler") - cpu) / (time.monotonic() - began)
    written = writes(plane) - written
    leases = written.pop("PUT leases", 0)  # the API server renews one of its own too
    return {
        "seconds": seconds,
        "core_percent": round(100 * share, 2),
        "lease_writes": leases,
        "other_writes": written.total(),
    }


async def first_seen(http: aiohttp.ClientSession, path: str, version: str, wanted: Callable[[Json], object]) -> float:
    async with http.get(path, params={"watch": "1", "resourceVersion": version}) as watch:
        async for line in watch.content:
            moment = time.monotonic()
            if wanted(json.loads(line)["object"]):
                return moment
    raise RuntimeError(f"the watch of {path} ended")


async def end_one(plane: ControlPlane, http: aiohttp.ClientSession, name: str) -> float:
    """Seconds until another is admitted."""

    def ended(job: Json) -> bool:
        return job["metadata"]["name"] == name and job["status"].get("succeeded") == GANG

    def admitted(workload: Json) -> bool:
        owner = workload["metadata"]["ownerReferences"][0]["name"]
        return owner != name and "admission" in workload.get("status", {})

    watches = [
        asyncio.create_task(
            first_seen(http, path, plane.api("GET", f"{path}?limit=1")["metadata"]["resourceVersion"], is_it)
        )
        for path, is_it in ((JOBS, ended), (WORKLOADS, admitted))
    ]
    for pod in plane.api("GET", f"{PODS}?resourceVersion=0&labelSelector=job-name={name}")["items"]:
        plane.api("PATCH", f"{PODS}/{pod['metadata']['name']}/status", {"status": {"phase": "Succeeded"}})
    end, admission = await asyncio.wait_for(asyncio.gather(*watches), 120)
    if admission < end:
        raise RuntimeError(f"a job was admitted before {name} ended")
    return admission - end


async def backlog(plane: ControlPlane, nodes: int, waiting: int, samples: int, seconds: float, *, limits: bool) -> Json:
    began = time.monotonic()
    running = await build_backlog(plane, nodes, waiting, limits=limits)
    facts = {"who": "bayplan", "load": "backlog", "nodes": nodes, "running": len(running), "waiting": waiting}
    facts |= {"setup_s": round(time.monotonic() - began)}
    facts |= {f"idle_{name}": value for name, value in idle(plane, seconds).items()}
    waits = []
    async with admin_session(plane) as http:
        for name in running[:samples]:
            waits.append(await end_one(plane, http, name))
            await asyncio.sleep(END_PAUSE)
    facts |= {"ends": len(waits)} | {f"next_{name}": value for name, value in milliseconds(waits, 50, 90).items()}
    return facts | {"peak_mib": plane.peak_mebibytes("scheduler")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("load", choices=["pod", "backlog"])
    parser.add_argument("who", nargs="*", help="for `pod`: bayplan, kube-scheduler or both")
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--jobs", type=int, default=50_000, help="how many wait")
    parser.add_argument("--samples", type=int, help="pods (default 200), or jobs that end (default 30)")
    parser.add_argument("--idle", type=float, default=60, metavar="SECONDS")
    parser.add_argument("--no-limits", action="store_true", help="jobs have no time limits, so nothing is reserved")
    parser.add_argument("--repeat", type=int, default=1, metavar="N", help="run N rounds and print medians")
    args = parser.parse_args()
    if set(args.who) - ({"bayplan", "kube-scheduler"} if args.load == "pod" else {"bayplan"}):
        parser.error("`pod` takes bayplan and kube-scheduler, and `backlog` only bayplan")
    if args.load == "backlog" and (args.nodes < 300 or args.jobs < QUEUES * len(SHAPES)):
        parser.error(f"`backlog` needs at least 300 nodes and {QUEUES * len(SHAPES)} jobs")

    def measure(who: str) -> Json:
        with ControlPlane() as plane:
            if who == "bayplan":
                plane.install_crds(run_bayplan("manifests", "--crds"))
            if args.load == "pod":
                return uvloop.run(one_pod_at_a_time(plane, who, args.nodes, args.samples or 200))
            limits = not args.no_limits
            return uvloop.run(backlog(plane, args.nodes, args.jobs, args.samples or 30, args.idle, limits=limits))

    compare(args.who or ["bayplan"], measure, args.repeat)


if __name__ == "__main__":
    main()
