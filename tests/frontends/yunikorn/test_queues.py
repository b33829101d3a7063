"""Placement, access, limits, order and preemption in YuniKorn's queues."""

import base64
import gzip
import json

import pytest

import bayplan
from bayplan.objects import kinds
from bayplan.objects.errors import InputError
from tests.support import scenes
from tests.support.scenes import Scene, explained, node, priorities
from tests.support.yunikorn import DOMAIN, batch, config, leaf, marked, running, task


def queues_of(objects):
    return {
        job.name: job.queue if job.state == "running" else job.reasons[0].message
        for job in bayplan.simulate(objects).jobs
    }


def test_the_first_rule_that_gives_a_usable_queue_wins():
    rules = [
        {"name": "provided", "filter": {"type": "allow", "users": ["admin"]}},
        {
            "name": "user",
            "create": True,
            "filter": {"groups": ["staff"]},
            "parent": {"name": "fixed", "value": "people"},
        },
        {"name": "tag", "value": "namespace"},
        {"name": "fixed", "value": "root.rest"},
    ]
    tree = config(leaf("a"), leaf("people", parent=True), leaf("dev"), leaf("rest"), placementrules=rules)
    pods = [
        task("asked", user="admin"),
        task("personal", user="sue.b", groups=["staff"]),
        task("spaced", namespace="dev"),
        task("other"),
    ]
    expected = {"asked": "root.a", "personal": "root.people.sue_dot_b", "spaced": "root.dev", "other": "root.rest"}
    assert queues_of([tree, *pods]) == expected


def test_a_refused_pod_is_told_the_rule_and_the_access_list():
    tree = config(leaf("a", submitacl="sue"), leaf("b", adminacl=" ops"), root={"submitacl": ""})
    pods = [
        task("sue", user="sue"),
        task("op", "b", user="kim", groups=["ops"]),
        task("kim", user="kim"),
        task("lost", "c"),
    ]
    found = queues_of([tree, *pods])
    assert (found["sue"], found["op"]) == ("root.a", "root.b")
    assert "rule 1 (provided): no submitacl or adminacl of root.a or a queue above it lists the user" in found["kim"]
    assert "root.c does not exist, and the rule may not create it" in found["lost"]


def test_every_maximum_on_the_way_to_the_root_holds():
    tree = config(leaf("p", most=5, queues=[leaf("a", most=3), leaf("b")]))
    scene = Scene([tree, node("n"), batch("x", 9, "p.a"), batch("y", 9, "p.b", at=1)]).at()
    assert running(scene) == {"x": 3, "y": 2}
    assert scene.reason("x-3").startswith("QueueMaximum: needs 1 CPU; queue root.p.a has 0 left under its maximum")


def test_maxapplications_counts_applications_and_not_pods():
    scene = Scene(
        [config(leaf("a", maxapplications=1)), node("n"), batch("x", 3, "a", ends=50), batch("y", 2, "a", at=1)]
    )
    assert running(scene.at(10)) == {"x": 3}
    assert "queue root.a runs 1 of at most 1 applications" in scene.reason("y-0")
    assert running(scene.at()) == {"y": 2}


def test_limits_hold_for_each_user_and_for_a_group_as_a_whole():
    limits = [
        {"users": ["sue"], "maxresources": {"vcore": 3}},
        {"groups": ["ops"], "maxresources": {"vcore": 3}},
        {"users": ["*"], "maxresources": {"vcore": 2}},
    ]
    work = [
        batch(name, 5, "a", user=name, groups=["ops"] * name.startswith("op"), at=at)
        for at, name in enumerate(("sue", "kim", "op1", "op2"))
    ]
    scene = Scene([config(leaf("a", limits=limits)), node("n"), *work]).at()
    assert running(scene) == {"sue": 3, "kim": 2, "op1": 2, "op2": 1}
    assert "group ops has 0 left under the limit in queue root.a" in scene.reason("op2-1")


def test_a_dynamic_queue_takes_its_template_or_its_namespaces_quota():
    rules = [{"name": "tag", "value": "namespace", "create": True}]
    tree = config(root={"childtemplate": {"resources": {"max": {"vcore": 1}}}}, placementrules=rules)
    space = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "big"}}
    space["metadata"]["annotations"] = {f"{DOMAIN}namespace.quota": '{"cpu": "3"}'}
    pods = [task(f"{name}{n}", None, app=name, namespace=name) for name in ("big", "small") for n in range(4)]
    assert running(Scene([tree, space, node("n"), *pods]).at()) == {"big": 3, "small": 1}


@pytest.mark.parametrize(("policy", "expected"), [("fifo", {"x": 4}), ("fair", {"x": 2, "y": 2})])
def test_applications_are_sorted(policy, expected):
    objects = [config(leaf("a", application_sort_policy=policy)), node("n", cpus=4), task("wall", cpus=4, runs=10)]
    assert running(Scene([*objects, batch("x", 4, "a", at=1), batch("y", 4, "a", at=2)]).at()) == expected


def test_an_offset_counts_up_to_its_fence():
    fenced = leaf("t", priority_policy="fence", queues=[leaf("a", priority_offset=900), leaf("b", priority_offset=500)])
    tree = config(fenced, leaf("s", priority_offset=10))
    work = [batch(name, 3, queue) for name, queue in (("b", "t.b"), ("a", "t.a"), ("s", "s"))]
    assert running(Scene([tree, node("n", cpus=5), *work]).at()) == {"s": 3, "a": 2}


@pytest.mark.parametrize(("policy", "nodes"), [("fair", 2), ("binpacking", 1)])
def test_nodes_are_sorted(policy, nodes):
    tree = config(leaf("a"), nodesortpolicy={"type": policy})
    assert len(set(Scene([tree, node("m"), node("n"), batch("x", 2, "a")]).at().nodes()["x"])) == nodes


PREEMPTION = {
    "up to the guarantee": (
        [leaf("p", most=12, queues=[leaf("a", 5), leaf("b", 5)])],
        [batch("a", 10, "p.a"), batch("b", 10, "p.b", at=1)],
        {"a": 7, "b": 5},
    ),
    "never below the victim's guarantee": (
        [leaf("p", most=12, queues=[leaf("a", 9), leaf("b", 3)]), leaf("c", 6)],
        [batch("a", 12, "p.a"), batch("b", 10, "p.b", at=1)],
        {"a": 9, "b": 3},
    ),
    "those that opt out go last": (
        [leaf("p", most=16, queues=[leaf("a", 3), leaf("b", 3), leaf("c", 3)])],
        [batch("a", 8, "p.a"), batch("b", 8, "p.b", allow_preemption="false", at=1), batch("c", 8, "p.c", at=2)],
        {"a": 5, "b": 8, "c": 3},
    ),
    "never a higher priority": (
        [leaf("p", most=4, queues=[leaf("a"), leaf("b", 2)])],
        [batch("a", 4, "p.a", priority=5), batch("b", 4, "p.b", at=1)],
        {"a": 4},
    ),
    "never out of a fence": (
        [leaf("p", most=6, queues=[leaf("f", preemption_policy="fence", queues=[leaf("a"), leaf("b", 4)]), leaf("c")])],
        [batch("c", 4, "p.c"), batch("a", 2, "p.f.a"), batch("b", 4, "p.f.b", at=1)],
        {"c": 4, "b": 2},
    ),
    "not from a queue where it is disabled": (
        [leaf("p", most=4, queues=[leaf("a", preemption_policy="disabled"), leaf("b", 2)])],
        [batch("a", 4, "p.a"), batch("b", 4, "p.b", at=1)],
        {"a": 4},
    ),
}


@pytest.mark.parametrize("case", PREEMPTION)
def test_preemption(case):
    queues, work, expected = PREEMPTION[case]
    assert running(Scene([config(*queues), node("n"), *priorities(5), *work]).at()) == expected


def test_preemption_waits_for_its_delay_and_takes_only_the_executors_that_it_needs():
    tree = config(leaf("a"), leaf("b", 2, preemption_delay="45s"))
    spark = [task("driver", app="spark"), *(task(f"exec-{n}", app="spark", at=1) for n in range(3))]
    scene = Scene([tree, node("n", cpus=4), *spark, task("vip", "b", cpus=2, at=10)]).at()
    assert (scene.starts["vip"], running(scene)) == ([55], {"spark": 2, "vip": 1})
    assert "driver" not in scene.evictions


def reconfigure(scene, new):
    scene.store.patch(kinds.CONFIG_MAP, "yunikorn/yunikorn-configs", {"data": new["data"]})
    return scene.at(scene.simulation.elapsed / 1000 + 1)


def test_changes_apply_at_once_a_removed_queue_drains_and_a_broken_one_changes_nothing():
    later = [task("late", "b", at=100), task("mate", "b", app="y", at=100)]
    scene = Scene([config(leaf("a", most=1), leaf("b")), node("n"), batch("x", 3, "a"), task("y", "b"), *later]).at(1)
    assert running(reconfigure(scene, config(leaf("a", most=2)))) == {"x": 2, "y": 1}
    assert running(reconfigure(scene, config(leaf("a", 9, 3))).at()) == {"x": 2, "y": 2}
    assert "root.b has been removed and is draining" in scene.reason("late")
    (warning,) = scene.simulation.controller.context.warnings
    assert "queue root.a: resources.guaranteed" in warning
    assert warning.endswith("the last good one stays in force")


@pytest.mark.parametrize(
    ("tree", "problem"),
    [
        (config(leaf("a", most=2, queues=[leaf("b", most=3)])), "queue root.a.b: resources.max"),
        (config(leaf("a"), leaf("A")), "queue root"),
        (config(leaf("a", maxapps=1)), "queue root.a: maxapps: unknown field"),
        (config(leaf("a b")), "queue root.a b: name: must be"),
        (config(leaf("a", limits=[{"users": ["sue"]}])), "queue root.a: limits[0]: must set maxresources"),
        (config(placementrules=[{"name": "guess"}]), "placementrules[0].name"),
    ],
)
def test_what_yunikorn_refuses_is_refused_by_path_and_field(tree, problem):
    with pytest.raises(InputError) as refused:
        Scene([tree])
    assert problem in str(refused.value)


@pytest.mark.parametrize("form", ["{}", "queues.yaml: |\n  {}", "\ufeff# ours\r\n---\r\n{}\r\n"])
def test_a_bare_file_or_a_fragment_stands_for_the_config_map(tmp_path, form):
    (tmp_path / "queues.yaml").write_text(
        form.format("partitions: [{name: default, queues: [{name: root, submitacl: '*', queues: [{name: no}]}]}]")
    )
    assert queues_of([tmp_path / "queues.yaml", task("x", "no")]) == {"x": "root.no"}


def test_the_queues_may_be_gzipped():
    tree = config(leaf("a"))
    packed = gzip.compress(tree.pop("data")["queues.yaml"].encode())
    tree["binaryData"] = {"queues.yaml.gz": base64.b64encode(packed).decode()}
    assert queues_of([tree, task("x")]) == {"x": "root.a"}


def test_explain_names_the_queue_and_the_start():
    first = task("first")
    first["spec"] |= {"nodeName": "n", "activeDeadlineSeconds": 600}
    answer = explained([config(leaf("a", most=1)), node("n"), first, task("second")])["second"]
    assert (answer.queue, answer.verdict, answer.reasons[0].code) == ("root.a", "not now", "QueueMaximum")
    assert (answer.start.in_seconds, answer.start.behind) == (600, ("default/first",))


def test_both_kinds_of_queue_share_the_nodes_and_evict_only_their_own():
    kueue = [scenes.flavor(), *scenes.queue(preemption={"withinClusterQueue": "LowerPriority"}), *priorities(9)]
    work = [task("ours", cpus=2), scenes.job("theirs", 0), scenes.job("vip", 0, 2, priority=9, at=5)]
    scene = Scene(
        [config(leaf("a"), leaf("b", 4)), *kueue, node("n", cpus=4), *work, task("sure", "b", cpus=4, at=5)]
    ).at()
    assert (scene.running(), scene.evictions) == ({"ours": 1, "theirs": 1}, [])


def test_a_pod_in_no_queue_evicts_from_both_kinds():
    kueue = [scenes.flavor(), *scenes.queue(), *priorities(9), scenes.job("theirs", 0, cpus=1)]
    urgent = scenes.pod("urgent", 0, cpus=2, priority=9, at=5)
    urgent["metadata"]["namespace"] = "kube-system"  # elsewhere the webhook would give it an application
    scene = Scene([config(leaf("a")), *kueue, node("n", cpus=2), task("ours"), urgent]).at()
    assert (scene.running(), sorted(scene.evictions)) == ({"urgent": 1}, ["ours", "theirs"])


def test_user_limits_in_a_cluster_queue():
    queue, local_queue = scenes.queue()
    queue["metadata"]["annotations"] = {
        "bayplan.dev/limits": json.dumps([{"users": ["*"], "maxresources": {scenes.GPU: 2}}])
    }
    jobs = [scenes.job(name, 2) for name in ("sue-1", "sue-2", "kim-1")]
    for job in jobs:
        marked(job["metadata"], "", user=job["metadata"]["name"][:3])
    scene = Scene([scenes.flavor(), queue, local_queue, node("n"), *jobs]).at()
    assert scene.running() == {"sue-1": 1, "kim-1": 1}
    assert "UserLimit: needs 2 GPUs; user sue has 0 left under the limit in queue team" in scene.reason("sue-2")
