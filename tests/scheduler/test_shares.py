"""Gangs, preemption, reservations and reports, with pods that each have part of a card. Cards are of 100Gi."""

import json

import msgspec
import pytest
from typer.testing import CliRunner

import bayplan
from bayplan.cli.main import app
from bayplan.controllers.explain.row_types import NodeRow
from bayplan.controllers.explain.steps import finish
from bayplan.model.cards import gpus_in
from bayplan.objects import kinds
from bayplan.scheduler.queue import known_misses
from bayplan.web.node_rows import node_rows
from tests.support import claims, hami, job_kinds
from tests.support.numa import foreign_topology
from tests.support.scenes import GPU, HOST, Scene, explained, flavor, job, node, pod, priorities, queue, together

PERCENTS = (20, 25, 40, 50, 60, 75, 100)
BASE = [flavor(), *priorities(1, 2, 9), *queue(preemption={"withinClusterQueue": "LowerPriority"})]
MAPPED = {"device_resources": {"gpu": GPU}}


class Dra:
    def nodes(self, **cards):
        templates = [claims.share_template(f"{percent}Gi") for percent in PERCENTS]
        slices = [claims.shared_cards(name, count, "100Gi") for name, count in cards.items()]
        return [claims.device_class(), *templates, *slices, *(node(name, 0) for name in cards)]

    def asking(self, body, percent):
        body["spec"].get("template", body)["spec"]["resourceClaims"] = claims.claiming(f"{percent}gi")
        return body


class Hami:
    def nodes(self, **cards):
        return [hami.registered(node(name), count) for name, count in cards.items()]

    def asking(self, body, percent):
        return hami.sharing(body, percent=percent)


@pytest.fixture(params=[Dra(), Hami()], ids=["dra", "hami"])
def way(request):
    return request.param


def jobs_on(way, on, *sizes, priority=1, first=0, **fields):
    """They arrive a second apart, and are named by node, turn and size."""
    turns = enumerate(sizes, first)
    return [way.asking(job(f"{on}{n}-{size}", 0, at=n, on=on, priority=priority, **fields), size) for n, size in turns]


def victims(way, cards, tenants, percent):
    vip = way.asking(job("vip", 0, at=100, priority=9), percent)
    scene = Scene([*BASE, *way.nodes(**cards), *tenants, vip], **MAPPED).at(101)
    assert scene.starts["vip"] == [100]
    return sorted(scene.evictions)


def test_one_large_share_is_evicted_and_not_four_newer_small_ones(way):
    assert victims(way, {"a": 2}, jobs_on(way, "a", 100, 25, 25, 25, 25), 100) == ["a0-100"]


def test_the_node_is_chosen_by_the_shares_on_its_cards(way):
    tenants = [*jobs_on(way, "a", 50, 50), *jobs_on(way, "b", 25, 25, 25, 25, first=5)]
    assert victims(way, {"a": 1, "b": 1}, tenants, 50) == ["a1-50"]


def test_the_smallest_share_that_is_enough_goes(way):
    assert victims(way, {"a": 1}, jobs_on(way, "a", 25, 75), 20) == ["a0-25"]


def test_a_lower_priority_goes_first_however_many_shares_that_is(way):
    """Node a has the lowest priority of all, but evicting only that would not do."""
    tenants = [*jobs_on(way, "a", 25), *jobs_on(way, "a", 75, priority=2, first=1), *jobs_on(way, "b", 40, 40, 20)]
    assert victims(way, {"a": 1, "b": 1}, tenants, 75) == ["b0-40", "b1-40"]


def test_nothing_is_evicted_where_the_shares_of_several_cards_would_have_to_add_up(way):
    tenants = [*jobs_on(way, "a", 60, 60, priority=9), *jobs_on(way, "a", 40, 40, first=2)]
    scene = Scene([*BASE, *way.nodes(a=2), *tenants, way.asking(job("vip", 0, at=9, priority=2), 50)], **MAPPED).at(10)
    assert (len(scene.running()), scene.evictions) == (4, [])


def test_the_free_part_of_a_card_is_kept_for_the_preemptor_while_its_victim_stops(way):
    low, vip = way.asking(pod("low", 0, priority=1), 60), way.asking(pod("vip", 0, priority=9, at=5), 100)
    scene = Scene([*BASE, *way.nodes(a=1), low, vip, way.asking(pod("small", 0, priority=2, at=6), 25)])
    delete, stopping = scene.store.delete, {"metadata": {"deletionTimestamp": "2026-01-01T00:00:35Z"}}

    def slowly(kind, key):
        body = scene.store.objects[kind][key]
        return body if "deletionTimestamp" in body["metadata"] else scene.store.patch(kind, key, stopping)

    scene.store.delete = slowly
    assert sorted(scene.at(10).running()) == ["low"]
    scene.store.delete = delete
    delete(kinds.POD, "default/low")
    assert (scene.at(11).running(), scene.evictions) == ({"vip": 1}, ["low"])


def test_a_gang_of_two_sizes_gets_cards_whichever_is_listed_first(way):
    def replicas(name, percent):
        found = job_kinds.replicated(name, 2)
        found["template"]["spec"]["template"] = way.asking(job(name, 0), percent)["spec"]["template"]
        return found

    gang = job_kinds.manifest(job_kinds.JOB_SET, "j", {"replicatedJobs": [replicas("s", 40), replicas("l", 60)]})
    scene = Scene([*BASE, *way.nodes(a=2), gang], **MAPPED).at(1)
    assert (len(scene.live_pods()), scene.evictions) == (4, [])


@pytest.mark.parametrize(
    ("limit", "cards", "start"),
    [(2000, {"a": 1}, 1000), (9000, {"a": 1}, 4200), (9000, {"a": 1, "b": 1}, 1000)],
    ids=["it ends in time", "it would delay the job", "another node has a card"],
)
def test_a_card_is_reserved_for_a_waiting_job_and_backfilled(way, limit, cards, start):
    tenants = [*jobs_on(way, "a", 75, limit=3600), *(jobs_on(way, "b", 50) if "b" in cards else ())]
    whole, small = job("whole", 0, at=10, limit=600), job("small", 0, at=1000, limit=limit)
    objects = [*BASE, *way.nodes(**cards), *tenants, way.asking(whole, 100), way.asking(small, 25)]
    for each in tenants:
        del each["metadata"]["labels"]["kueue.x-k8s.io/priority-class"]
    starts = Scene(objects, **MAPPED).at().starts
    assert (starts["whole"], starts["small"]) == ([3600], [start])


@pytest.mark.parametrize("through", ["dra", "hami"])
def test_a_pinned_pod_gets_a_card_on_its_numa_node_while_one_has_room(through):
    """Only NUMA node 1 has CPUs free, and its card holds one of the two pods."""
    topology = foreign_topology(free_cpus=(0, 32)) | {"metadata": {"name": "a"}}
    pods = [pod(name, 0, at=at) for at, name in enumerate("xy")]
    if through == "dra":
        cards = [claims.shared_card(f"a-{n}", "100Gi", attributes={"numaNode": {"int": n}}) for n in (0, 1)]
        objects = [*Dra().nodes(), node("a", 0), claims.devices("a", cards), *(Dra().asking(p, 60) for p in pods)]
    else:
        objects = [hami.registered(node("a"), [{"numa": 0}, {"numa": 1}]), *(Hami().asking(p, 60) for p in pods)]
    scene = Scene([*objects, topology])
    view = scene.simulation.controller.context.view
    assert [(card.numa, card.used) for card in scene.at(0) and view.cards("a")] == [(0, 0), (1, 600)]
    assert scene.at(1).running() == {"x": 1, "y": 1}


def test_nodes_count_a_device_plugins_mig_instances_and_leave_out_bad_cards():
    mig = node("mig", 0)
    mig["status"]["allocatable"] |= {"nvidia.com/mig-1g.10gb": "4", "nvidia.com/mig-3g.40gb": "1"}
    tenant = pod("p", 0)
    tenant["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/mig-3g.40gb"] = 1
    cards = [claims.device("good"), claims.device("hot", taints=[{"key": "hot", "effect": "NoSchedule"}])]
    scene = Scene([mig, tenant, node("dra", 0), claims.device_class(), claims.devices("dra", cards)]).at(1)
    rows = finish(node_rows(scene.simulation.controller.context.view))
    found = [(row.name, row.gpus, row.available_gpus, [each.code for each in row.reasons]) for row in rows]
    assert found == [("dra", 2, 1, ["BadCards"]), ("mig", 1, 0.571, [])]
    assert repr(msgspec.json.decode(msgspec.json.encode(rows), type=list[NodeRow])) == repr(rows)  # as in a NodeReport


@pytest.mark.parametrize(
    "profiles",
    [
        {"1g.6gb": 4},
        {"1g.6gb": 2, "2g.12gb": 1},
        {"4g.24gb": 1},
        {"1g.24gb": 2, "2g.48gb": 1},
        {"1g.12gb": 2, "2g.24gb": 1, "3g.47gb": 1},
    ],
)
def test_the_mig_instances_of_a_card_with_four_slices_or_seven_make_one_gpu(profiles):
    assert gpus_in((f"nvidia.com/mig-{name}", count) for name, count in profiles.items()) == 1


def gpu_use(report):
    use = report.total.usage[0]
    return use.resource, use.capacity, use.peak, use.mean


def test_a_card_is_in_use_once_though_its_pods_are_charged_for_more():
    sizes = {"wide": {"percent": 60, "cores": 10}, "busy": {"percent": 10, "cores": 60}}
    work = [hami.sharing(job(name, 0, runs=100 if name == "wide" else 50), **size) for name, size in sizes.items()]
    report = bayplan.simulate([*BASE, *Hami().nodes(a=2), *work])
    assert gpu_use(report) == (GPU, 2, 0.7, 0.65)
    assert report.queues[0].usage[0].peak == 1.2


def test_a_size_is_in_use_as_a_share_of_the_card_that_it_got():
    nodes = hami.registered(node("big"), 1, devmem=80000), hami.registered(node("small"), 1)
    report = bayplan.simulate([*BASE, *nodes, hami.sharing(job("j", 0, pods=12, runs=10), memory=8000)])
    assert gpu_use(report) == (GPU, 2, 2, 2)


def test_a_shared_claim_is_in_use_once_and_claimed_cards_add_to_a_device_plugins():
    cards = [claims.device_class(driver="gpu.nvidia.com"), claims.devices("dra", 1, driver="gpu.nvidia.com")]
    work = job("three", 0, pods=3, runs=10, resourceClaims=claims.sharing("one")), job("plain", 2, runs=10)
    report = bayplan.simulate([*BASE, node("dra", 0), node("plain", 2), *cards, claims.device_claim("one"), *work])
    assert gpu_use(report) == (GPU, 3, 3, 3)


def test_a_claim_that_consumes_nothing_is_not_free():
    policy = {"default": "0", "validRange": {"min": "0", "max": "40Gi", "step": "1Mi"}}
    card = claims.shared_card("gpu-0") | {"capacity": {"memory": {"value": "40Gi", "requestPolicy": policy}}}
    cluster = [flavor(), node("a", 0), claims.device_class(), claims.devices("a", [card]), claims.claim_template()]
    work = [job(name, 0, at=at, resourceClaims=claims.claiming()) for at, name in enumerate("xyz")]
    scene = Scene([*cluster, *queue(gpus=2), *work], **MAPPED).at(5)
    assert (sorted(scene.running()), scene.reason("z")[:5]) == (["x", "y"], "Quota")


def test_a_claim_that_suits_no_card_is_not_said_to_escape_quota():
    cards = [claims.device_class(driver="gpu.nvidia.com"), claims.devices("a", 1, driver="gpu.nvidia.com")]
    huge = job("huge", 0, resourceClaims=claims.claiming("200gi"))
    report = bayplan.simulate([*BASE, node("a", 0), *cards, claims.share_template("200Gi"), huge])
    assert (report.jobs[0].state, report.notes) == ("never", ())


def test_a_gang_that_can_never_fit_is_not_told_to_free_what_its_own_pods_would_have(way):
    found = explained([*BASE, *way.nodes(a=1), way.asking(job("j", 0, pods=3), 40)])["j"]
    assert (found.verdict, found.reasons[-1].remedy) == ("never", "ask for a smaller share")


def test_a_wait_gives_the_share_asked_and_the_largest_that_is_free():
    way = Dra()
    waiting = [way.asking(job("half", 0), 50), job("huge", 0, resourceClaims=claims.claiming("200gi"))]
    before = Scene([*BASE, *way.nodes(a=2), claims.share_template("200Gi"), *jobs_on(way, "a", 75, 60)]).at(5)
    found = explained([*before.dump(), *waiting])
    assert found["half"].reasons[0].message.endswith("needs 0.5 of a card of class gpu; the most free is 0.4, on a")
    assert found["huge"].reasons[0].message.endswith("needs 200Gi of memory on one device; the largest has 100Gi")
    assert (found["half"].verdict, found["huge"].verdict) == ("not now", "never")


def test_the_commands_count_shares_as_fractions(way, tmp_path):
    mapping = {"deviceClassMappings": [{"name": GPU, "deviceClassNames": ["gpu"]}]}
    config = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", "resources": mapping}
    work = [*jobs_on(way, "a", 75, 60, runs=3600), way.asking(pod("lone", 0, runs=3600, at=3), 25)]
    (tmp_path / "in.json").write_text("\n---\n".join(map(json.dumps, [*BASE, *way.nodes(a=3), *work])))
    (tmp_path / "config.json").write_text(json.dumps(config))

    def lines(*arguments):
        given = "-f", str(tmp_path / "in.json"), "--config", str(tmp_path / "config.json")
        result = CliRunner().invoke(app, [*arguments, *given], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return [line.replace(",", " ").split() for line in result.stdout.splitlines()]

    assert lines("nodes", "--at", "5s")[1][-7:] == ["1", "3", "1.4", "1.4", "1.4", "1", "1"]
    assert sorted(row[-1] for row in lines("jobs", "--at", "5s")[1:]) == ["0.6", "0.75"]
    queues = lines("queues", "--at", "5s")
    assert ["any", GPU, "1.35", "1000"] in [row[:4] for row in queues]
    assert "0.25" in queues[-1]
    assert [row[3] for row in lines("simulate", "-o", "csv")[1:3]] == ["0.75", "0.6"]


@pytest.mark.parametrize("asked", [0.5, "0.5", "500m", "1500m"])
@pytest.mark.parametrize("make", [pod, job])
def test_part_of_an_extended_resource_is_refused_with_the_way_to_ask(make, asked):
    with pytest.raises(bayplan.InputError, match=r"not [01]\.5; .*ResourceClaimTemplate.*gpumem-percentage: 50"):
        bayplan.simulate([*BASE, node("a"), make("half", asked)])


def test_pods_that_claim_alike_are_judged_once_and_each_is_told_its_own_reason(monkeypatch):
    judged, judge = [], known_misses.judge
    monkeypatch.setattr(known_misses, "judge", lambda cache, one: judged.append(one.name) or judge(cache, one))

    def asking(name, template, **more):
        return pod(name, 0, resourceClaims=claims.claiming(template), **more)

    apart = together("shunned", HOST, "podAntiAffinity")
    objects = [
        *(node("n", 0), claims.shared_cards("n", 1, "40Gi"), claims.device_class()),
        *(claims.share_template(size) for size in ("20Gi", "30Gi", "50Gi")),
        asking("first", "30gi", affinity=apart),
        *(asking(f"alike{n}", "20gi", at=1) for n in range(12)),
        *(asking("huge", "50gi", at=1), asking("shunned", "20gi", at=1)),
    ]
    scene = Scene(objects).at(2)
    assert all("needs 0.5 of a card of class gpu" in scene.reason(f"alike{n}") for n in range(12))
    assert "50Gi" in scene.reason("huge") and "affinity" in scene.reason("shunned")
    assert len({name for name in judged if "alike" in name}) == 1
