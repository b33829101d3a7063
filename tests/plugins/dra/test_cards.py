from tests.support.claims import (
    claim_template,
    claiming,
    device,
    device_class,
    devices,
    partition_template,
    partitioned_card,
    share_template,
    shared_card,
)
from tests.support.scenes import Scene, node, pod


def cards(objects, *templates):
    pods = [pod(f"p{n}", 0, resourceClaims=claiming(each)) for n, each in enumerate(templates)]
    view = Scene([node("a", 0), device_class(), *objects, *pods]).at().simulation.controller.context.view
    here = {alloc.id for alloc in view.allocations_on("a")}
    assert all(holder.allocation in here for card in view.cards("a") for holder in card.holders)
    return view.cards("a")


def shares(found):
    return [(card.name, card.used, sorted(each.share for each in card.holders)) for card in found]


def test_a_shared_card_has_its_model_its_numa_node_and_its_holders():
    facts = {"productName": {"string": "A100"}, "resource.kubernetes.io/numaNode": {"int": 1}}
    objects = [devices("a", [shared_card("gpu-0", attributes=facts)]), share_template("10Gi"), share_template("20Gi")]
    (card,) = found = cards(objects, "10gi", "20gi")
    assert shares(found) == [("gpu-0", 750, [250, 500])]
    assert (card.model, card.numa, card.free, card.divisible) == ("A100", 1, 250, True)


def test_a_claimed_device_is_a_whole_card():
    tainted = device("gpu-1", taints=[{"key": "broken", "effect": "NoSchedule"}])
    found = cards([devices("a", [device("gpu-0"), tainted]), claim_template()], "gpus")
    assert shares(found) == [("gpu-0", 1000, [1000]), ("gpu-1", 0, [])]
    assert [(card.divisible, card.usable) for card in found] == [(False, True), (False, False)]


def test_partitions_are_shares_of_the_card_whose_counters_they_draw_on():
    objects = [partitioned_card("a"), partition_template(10), partition_template(20)]
    assert shares(cards(objects, "mig-10", "mig-20")) == [("gpu-0", 750, [250, 500])]


def test_fixed_partitions_are_shares_of_their_parent():
    sizes = {"mig-0": "10Gi", "mig-1": "30Gi"}
    parent = {"parentUUID": {"string": "GPU-1"}}
    fixed = [device(name, attributes=parent, capacity={"memory": {"value": size}}) for name, size in sizes.items()]
    assert shares(cards([devices("a", fixed), claim_template()], "gpus")) == [("GPU-1", 250, [250])]


def test_a_network_card_is_no_gpu():
    assert not cards([devices("a", 2, driver="dra.net")])
