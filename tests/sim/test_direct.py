"""The direct path gives the full path's results, and takes only the inputs for which it does."""

import random

import pytest
from msgspec.structs import replace

from bayplan.frontends.users import USER_INFO
from bayplan.model.settings import PastUsage, PodsReady, Settings, Strategy
from bayplan.scheduler.decisions import Admit
from bayplan.sim.direct import DirectSimulation, plays_directly
from bayplan.sim.journal import Journal
from bayplan.sim.reporting import Reporter
from bayplan.sim.simulation import Simulation
from bayplan.sim.trace_job import TraceJob
from tests.support.queues import manifest
from tests.support.random_scenes import LEVELS, elastic, random_scene, with_queue_limits
from tests.support.scenes import GPU, HOST, flavor, job, node, pod, priorities, queue, scenario, together
from tests.support.seeds import SEEDS

USER_LIMITS = '[{"limit": "each", "users": ["*"], "maxresources": {"nvidia.com/gpu": "8"}}]'
BY_JOB_NAME = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"labelSelector": {"matchLabels": {"job-name": "apart"}}, "topologyKey": HOST}
        ]
    }
}


def played(simulation, journal, until):
    """The report, each job's runs, and every decision with its nodes and victims."""
    decisions, engine = [], simulation.controller.engine
    schedule = engine.schedule

    def noting(now, cycles):
        made = schedule(now, cycles)
        for each in made:
            victims = None if isinstance(each, Admit) else [(victim.name, cause) for victim, cause in each.victims]
            decisions.append((now, each.workload.name, each.admission, victims))
        return made

    engine.schedule = noting
    simulation.run(until)
    runs = [(life.name, [(run.start, run.end, run.evicted) for run in life.runs]) for life in journal.lives.values()]
    report = Reporter(simulation, journal, journal.last_change).report()
    return decisions, runs, report.jobs, simulation.elapsed, report


def both_paths(objects, settings, trace=(), until=None):
    assert plays_directly(scenario(objects, settings, trace), settings)
    direct = DirectSimulation(scenario(objects, settings, trace), settings, validating=True)
    full = Simulation(scenario(objects, settings, trace), settings, validating=True)
    found, expected = played(direct, direct.journal, until), played(full, Journal(full), until)
    for one, other in zip(found, expected, strict=True):
        assert one == other
    return found[-1]


def varied(seed):
    """A random scene with each way for a Job to end, users, a trace, and the settings that bear on decisions."""
    rng = random.Random(seed)
    objects, settings = random_scene(
        seed, preemption=seed % 3 > 0, limits=seed % 2, strict=True, booked=seed % 4 in (1, 2)
    )
    queues = [each["metadata"]["name"] for each in objects if each["kind"] == "LocalQueue"]
    for each in objects:
        meta = each["metadata"]
        if each["kind"] == "ClusterQueue" and rng.random() < 0.2:
            meta["annotations"] = {"bayplan.dev/limits": USER_LIMITS}
        if each["kind"] == "ClusterQueue" and seed % 5 == 4:
            each["spec"]["admissionScope"] = {"admissionMode": "UsageBasedAdmissionFairSharing"}
        if each["kind"] != "Job":
            continue
        meta["annotations"].pop("kueue.x-k8s.io/job-min-parallelism", None)
        meta["annotations"][USER_INFO] = f'{{"user": "u{rng.randrange(3)}"}}'
        if rng.random() < 0.6:
            meta["annotations"]["bayplan.dev/run-for"] = rng.choice(("0s", "50s", "300s", "420.5s", "2000s"))
        if rng.random() < 0.2:
            each["spec"]["activeDeadlineSeconds"] = rng.choice((50, 300, 1000))
        if rng.random() < 0.1:
            meta["annotations"]["bayplan.dev/end-at"] = f"{rng.randrange(0, 3000, 50)}s"
        if rng.random() < 0.2:
            each["spec"]["template"]["spec"]["priorityClassName"] = f"p{rng.choice((*LEVELS, 404))}"
    trace = [
        TraceJob(
            name=rng.choice(("j1", "Train run", str(index))),
            user=rng.choice(("", "u0", "u1")),
            queue=rng.choice((*queues, *queues, *queues, "missing")),
            submitted=rng.randrange(0, 1_500_000, rng.choice((50_000, 250))),
            run_for=rng.choice((None, 0, 60_000, 700_000, 900_500)),
            limit=rng.choice((None, 300_000, 700_000, 1_000_100)),
            pods=rng.choice((1, 1, 2, 3)),
            requests=(("cpu", 1000), (GPU, rng.choice((1, 2, 4, 8)))),
            priority=rng.choice((0, 0, *LEVELS)),
        )
        for index in range(rng.choice((0, 10)))
    ]
    settings = replace(
        settings,
        strategy=rng.choice(list(Strategy)),
        hold_after=rng.choice((0, 60_000, 600_000, None)),
        min_run_time=rng.choice((0, 0, 120_000)),
        pods_ready=rng.choice((None, PodsReady(), PodsReady(block_admission=True))),
        past_usage=PastUsage(600_000, 60_000) if seed % 5 == 4 else None,
    )
    if seed % 3 == 1:
        objects = with_queue_limits(rng, objects)
    if seed % 4 == 3:
        objects = [each for each in objects if each["kind"] != "Node"]
    return objects, settings, trace, rng.choice((None, None, 1_000_000))


@pytest.mark.parametrize("seed", range(3 * SEEDS))
def test_both_paths_make_the_same_decisions(seed):
    assert both_paths(*varied(seed)).total.jobs


def test_a_trace_job_stops_at_its_limit_and_keeps_its_name():
    ask = {"queue": "team", "requests": ((GPU, 8),)}
    trace = [TraceJob(name="My job", run_for=90_000, limit=60_000, **ask), TraceJob(name="My job", run_for=5000, **ask)]
    report = both_paths([flavor(), *queue(gpus=8)], Settings(), trace)
    assert [(each.name, each.state, each.started, each.ended) for each in report.jobs] == [
        ("My job", "finished", 0, 60),
        ("My job", "finished", 60, 65),
    ]


def test_pods_that_already_run_keep_their_nodes():
    objects = [flavor(), node("n0"), *queue(), pod("old", 8, nodeName="n0", runs=100), job("new", runs=10)]
    assert [each.started for each in both_paths(objects, Settings()).jobs] == [100, 0]


@pytest.mark.parametrize(
    "more",
    [
        job("unqueued", queue=None),
        job("partial", pods=4, least=2),
        elastic(job("elastic")),
        job("near", affinity=together("near", HOST)),
        job("apart", affinity=BY_JOB_NAME),
        pod("apart", affinity=together("apart", HOST, "podAntiAffinity")),
        job("timed-pods", activeDeadlineSeconds=60),
        job("claims", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]),
        job("begun") | {"status": {"succeeded": 1}},
        job("system") | {"metadata": job("system")["metadata"] | {"namespace": "kube-system"}},
        pod("queued", labels={"kueue.x-k8s.io/queue-name": "team"}),
        pod("late", at=60, nodeName="n0"),
        manifest("AdmissionCheck", name="check", controllerName="example.com/check"),
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "few"}, "spec": {"hard": {"pods": "1"}}},
    ],
    ids=lambda body: body["metadata"]["name"],
)
def test_other_inputs_take_the_full_path(more):
    plain = [flavor(), node("n0"), *queue(), job("plain")]
    assert plays_directly(scenario(plain), Settings())
    assert not plays_directly(scenario([*plain, more]), Settings())


@pytest.mark.parametrize("seed", range(3))
def test_jobs_with_anti_affinity_get_the_same_on_both_paths(seed):
    rng = random.Random(seed)
    objects = [flavor(), *priorities(9), *queue(preemption={"withinClusterQueue": "LowerPriority"})]
    objects += [node(f"n{index}") for index in range(3)]
    for index in range(10):
        shunned = f"j{rng.choice([index, rng.randrange(10)])}"
        rules = {"affinity": together(shunned, HOST, "podAntiAffinity")} if index % 2 else {}
        times = {"at": 10 * index, "runs": rng.choice([35, 95]), "limit": 100}
        objects.append(job(f"j{index}", 2, rng.randint(2, 3), priority=rng.random() < 0.3 and 9, **times, **rules))
    assert all(each.started is not None for each in both_paths(objects, Settings(hold_after=0)).jobs)
