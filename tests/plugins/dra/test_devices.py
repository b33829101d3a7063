import random
from collections import Counter

import pytest

from bayplan.model.devices import Measure
from bayplan.plugins.dra import cel
from bayplan.plugins.dra.objects.catalog import CLAIM
from tests.support.claims import (
    DRIVER,
    allocated,
    asking,
    claim_template,
    claiming,
    device,
    device_claim,
    device_class,
    devices,
    selectors,
    sharing,
)
from tests.support.scenes import GPU, Scene, explained, flavor, job, node, pod, priorities, queue
from tests.support.seeds import SEEDS

EVICTING = {"preemption": {"withinClusterQueue": "LowerPriority"}}
NODES = [node("a", 0), node("b", 0), device_class(), flavor(), *priorities(1, 5, 9)]
SETUP = [*NODES, *queue(**EVICTING), devices("a", 2), devices("b", 4), claim_template()]


def gang(name, pods, template="gpus", **fields):
    return job(name, 0, pods, resourceClaims=claiming(template), **fields)


def given(scene):
    return allocated(scene.all(CLAIM))


def test_a_gang_gets_devices_for_all_of_its_pods_or_none():
    scene = Scene([*SETUP, gang("seven", 7), gang("five", 5, runs=10), gang("two", 2)]).at(5)
    assert (scene.running(), len(set(given(scene)))) == ({"five": 5}, 5)
    assert "needs nodes for 2 pods at once; 1 would fit" in scene.reason("two")
    assert (scene.at().running(), len(given(scene))) == ({"two": 2}, 2)


def test_pods_that_share_a_claim_share_its_node_until_the_last_has_gone():
    pods = [pod(name, 0, runs=runs, resourceClaims=sharing("four")) for name, runs in (("x", 5), ("y", 10))]
    scene = Scene([*SETUP, device_claim("four", asking(4)), *pods, gang("next", 3, at=1)]).at(1)
    assert scene.nodes() == {"x": ["b"], "y": ["b"]}
    assert len(scene.all(CLAIM)[0]["status"]["reservedFor"]) == 2
    assert scene.at().starts["next"] == [10]


def test_preemption_frees_devices_and_no_more_than_it_needs():
    tenants = [gang(f"t{n}", 1, priority=5 if n else 1) for n in range(6)]
    scene = Scene([*SETUP, *tenants, gang("vip", 1, priority=9, at=5)]).at()
    assert (scene.evictions, scene.starts["vip"], len(set(given(scene)))) == (["t0"], [5], 6)


def test_devices_count_toward_quota():
    objects = [*NODES, *queue(gpus=3), devices("b", 4), claim_template("gpus", asking(2)), gang("x", 1), gang("y", 1)]
    scene = Scene(objects, device_resources={"gpu": GPU}).at()
    assert scene.running() == {"x": 1}
    assert "needs 2 GPUs of quota; ClusterQueue team has 1 free" in scene.reason("y")
    assert "which no entry of deviceClassMappings" in Scene(objects, device_resources={"tpu": GPU}).at().reason("x")
    unmapped = Scene(objects).at()
    assert unmapped.running() == {"x": 1, "y": 1}
    assert "count toward no quota" in unmapped.simulation.controller.context.warnings[0]


def test_the_first_alternative_that_can_be_had_is_taken():
    models = [device(model, attributes={"model": {"string": model}}) for model in ("old", "new")]
    options = [
        {
            "name": model,
            "deviceClassName": "gpu",
            "selectors": selectors(f"device.attributes['{DRIVER}'].model == '{model}'"),
        }
        for model in ("new", "old")
    ]
    template = claim_template("gpus", {"name": "gpus", "firstAvailable": options})
    scene = Scene([*NODES, *queue(), devices("a", models), template, gang("x", 1), gang("y", 1, at=5)])
    assert (given(scene.at(1)), given(scene.at())) == (["a/new"], ["a/new", "a/old"])


def test_partitions_of_one_device_exclude_each_other():
    def part(name, size):
        return device(name, consumesCounters=[{"counterSet": "gpu", "counters": {"memory": {"value": size}}}])

    counters = [{"name": "gpu", "counters": {"memory": {"value": "8"}}}]
    parts = devices("a", [part("half-0", "4"), part("whole", "8"), part("half-1", "4")], sharedCounters=counters)
    measure = {"gpu": (Measure("memory", DRIVER, "", counter=True),)}
    objects = [*NODES, *queue(), parts, claim_template(), gang("three", 3), gang("two", 2)]
    scene = Scene(objects, device_resources={"gpu": GPU}, device_measures=measure).at()
    assert (scene.running(), given(scene)) == ({"two": 2}, ["a/half-0", "a/half-1"])
    assert scene.workload("two")["status"]["admission"]["podSetAssignments"][0]["resourceUsage"][GPU] == "16"


def test_a_device_with_consumable_capacity_is_shared_up_to_it():
    policy = {"default": "1Gi", "validRange": {"min": "1Gi", "step": "1Gi"}}
    shared = device(
        "big", allowMultipleAllocations=True, capacity={"memory": {"value": "8Gi", "requestPolicy": policy}}
    )
    template = claim_template("gpus", asking(capacity={"requests": {"memory": "2500Mi"}}))
    scene = Scene([*NODES, *queue(), devices("a", [shared]), template, gang("three", 3), gang("two", 2)]).at()
    results = [each["status"]["allocation"]["devices"]["results"][0] for each in scene.all(CLAIM)]
    assert (scene.running(), [each["consumedCapacity"] for each in results]) == ({"two": 2}, [{"memory": "3Gi"}] * 2)
    assert len({each["shareID"] for each in results}) == 2


@pytest.mark.parametrize("version", ["v1alpha3", "v1beta2"])
def test_a_taint_rule_keeps_claims_away_unless_they_tolerate_it(version):
    spec = {"deviceSelector": {"pool": "a"}, "taint": {"key": "hot", "effect": "NoSchedule"}}
    rule = {
        "apiVersion": f"resource.k8s.io/{version}",
        "kind": "DeviceTaintRule",
        "metadata": {"name": "r"},
        "spec": spec,
    }
    hardy = claim_template("hardy", asking(2, tolerations=[{"key": "hot", "operator": "Exists"}]))
    scene = Scene([*SETUP, rule, hardy, gang("x", 4), gang("y", 1), gang("z", 1, "hardy")]).at()
    assert scene.nodes() == {"x": ["b"] * 4, "z": ["a"]}


def test_an_extended_resource_is_served_by_devices_or_by_a_plugin():
    backed = [node("a", 0), node("plugin", 1), device_class(extendedResourceName=GPU), flavor(), *queue(gpus=3)]
    scene = Scene([*backed, devices("a", 2), claim_template(), job("three", 1, 3, runs=5), gang("next", 2)]).at(1)
    assert (scene.nodes(), given(scene)) == ({"three": ["a", "a", "plugin"]}, ["a/gpu-0", "a/gpu-1"])
    assert scene.at().starts["next"] == [5]


def test_a_device_that_must_be_attached_is_waited_for():
    fabric = device("far", bindsToNode=True, bindingConditions=["Attached"], bindingFailureConditions=["Failed"])
    scene = Scene([*NODES, *queue(), devices("a", [fabric]), claim_template(), gang("x", 1)]).at()
    assert scene.running() == {"x": 1}
    assert scene.all(CLAIM)[0]["status"]["devices"][0]["conditions"] == [{"type": "Attached", "status": "True"}]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("device.driver ==", "a selector of its device claim gpus does not compile: 1:17: Syntax error"),
        (f"device.attributes['{DRIVER}'].nope == 1", "a selector of its device claim gpus fails: no such key: nope"),
        (
            "lists.range(999).all(a, lists.range(999).all(b, a + b >= 0))",
            "a selector of its device claim gpus fails: it costs too much",
        ),
        ("false", "needs 1 device of class gpu on one node; 2 nodes have too few that match"),
    ],
)
def test_a_bad_selector_affects_only_its_claim(expression, message):
    bad = claim_template("bad", asking(selectors=selectors(expression)))
    scene = Scene([*SETUP, bad, gang("bad", 1, "bad"), gang("good", 1)]).at()
    assert scene.running() == {"good": 1}
    assert message in scene.reason("bad")


def test_without_the_interpreter_the_reason_says_what_to_install(monkeypatch):
    monkeypatch.setattr(cel, "_environment", lambda: None)
    monkeypatch.setattr(cel, "_selector", cel._Selector)
    assert "pip install 'bayplan[dra]'" in explained([*SETUP, gang("x", 1)])["x"].reasons[0].message


@pytest.mark.slow
def test_a_search_that_is_too_hard_is_given_up():
    # No 13 of these differ in both attributes, and nothing but trying shows it.
    grid = [device(f"d{n}", attributes={"x": {"int": n % 12}, "y": {"int": n // 10}}) for n in range(128)]
    constraints = [{"distinctAttribute": f"{DRIVER}/{name}"} for name in "xy"]
    hard = claim_template("hard", asking(13), constraints=constraints)
    scene = Scene([*NODES, *queue(), devices("a", grid), claim_template(), hard, gang("hard", 1, "hard"), gang("x", 1)])
    assert scene.at().running() == {"x": 1}
    assert "was given up on 1 node after up to 50,000 steps" in scene.reason("hard")


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_device_is_given_twice_or_kept_by_nobody(seed):
    rng = random.Random(seed)
    templates = [claim_template(f"t{count}", asking(count)) for count in (1, 2, 3)]
    jobs = [
        gang(
            f"j{n}",
            rng.randint(1, 2),
            f"t{rng.randint(1, 3)}",
            at=rng.randrange(60),
            runs=rng.randint(5, 40),
            priority=rng.choice((1, 5, 9)),
        )
        for n in range(10)
    ]
    jobs += [pod(f"p{n}", 0, at=rng.randrange(60), runs=20, resourceClaims=sharing("one")) for n in range(3)]
    scene = Scene(
        [*NODES, *queue(**EVICTING), devices("a", 3), devices("b", 4), *templates, device_claim("one"), *jobs]
    )

    def audit(kind, old, new):
        assert kind is not CLAIM or max(Counter(given(scene)).values(), default=1) == 1

    scene.store.listen(audit)
    for moment in range(0, 100, 20):
        reserved = {
            each["uid"]
            for claim in scene.at(moment).all(CLAIM)
            for each in claim.get("status", {}).get("reservedFor", ())
        }
        assert reserved == {each["metadata"]["uid"] for each in scene.live_pods()}
        scene.simulation.restart()
    assert (len(scene.at().starts), given(scene)) == (13, [])
