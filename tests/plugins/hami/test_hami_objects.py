"""HAMi's annotations and resources, as its device plugin and scheduler spell them."""

import json

import pytest

from bayplan.model.hami import RegisteredCard, Slice, Vgpu
from bayplan.objects.hami import allocations
from bayplan.objects.meta import decode
from bayplan.objects.nodes import NodeObject, node_of
from bayplan.objects.pod_facts import read_pod
from tests.support import hami
from tests.support.hami import CORES, GPU, MEMORY, PERCENT

T4 = RegisteredCard("GPU-a", 10, 15360, 100, "NVIDIA-Tesla T4", 0)
SICK = RegisteredCard("GPU-b", 10, 30720, 300, "NVIDIA-Tesla T4", 1, healthy=False)


def node(text, slices=10, capacity=20, **more):
    status = {"allocatable": {GPU: str(slices)}, "capacity": {GPU: str(capacity)}}
    body = {"metadata": {"name": "n", "annotations": {hami.REGISTER: text, **more}}, "status": status}
    return node_of(decode(json.dumps(body).encode(), NodeObject))


@pytest.mark.parametrize(
    "text",
    [
        '[{"id":"GPU-b","index":1,"count":10,"devmem":30720,"devcore":300,"type":"NVIDIA-Tesla T4","numa":1,'
        '"mode":"hami-core"},{"id":"GPU-a","count":10,"devmem":15360,"devcore":100,"type":"NVIDIA-Tesla T4",'
        '"mode":"hami-core","health":true,"devicepairscore":{}}]',
        "GPU-b,10,30720,300,NVIDIA-Tesla T4,1,false,1,hami-core:GPU-a,10,15360,100,NVIDIA-Tesla T4,0,true,0,hami-core:",
        "GPU-a,10,15360,100,NVIDIA-Tesla T4,0,true:GPU-b,10,30720,300,NVIDIA-Tesla T4,1,false:",
    ],
    ids=["JSON", "nine fields", "seven fields"],
)
def test_each_encoding_gives_the_same_cards_and_slices_are_not_counted_as_gpus(text):
    found = node(text)
    assert (found.hami.cards, found.hami.slices, found.allocatable) == ((T4, SICK), 10, ((GPU, 1),))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[{", "truncated"),
        ('[{"id":"a","devmem":-1}]', "devmem"),
        ('[{"id":"a"},{"id":"a"}]', "an id of its own"),
        ('[{"id":"a;b"}]', "an id of its own"),
        ("a,10,lots,100,T4,0,true:", "'lots' is not a size"),
        ("a,10,1,100,T4,0,yes:", "true or false"),
        ("a,10:", "7 or 9 fields"),
        (json.dumps([{"id": str(n)} for n in range(65)]), "the limit is 64"),
        ("[" * 100_000, ""),
    ],
    ids=range(9),
)
def test_a_registration_that_cannot_be_read_gives_no_cards_and_says_why(text, problem):
    found = node(text).hami
    assert found.cards == ()
    assert found.problem.startswith(hami.REGISTER)
    assert problem in found.problem


def test_a_registration_that_outlived_its_device_plugin_is_ignored():
    found = node("a,10,1,100,T4,0,true:b,10,1,100,T4,0,true:", slices=2, capacity=2)
    assert (found.hami, found.allocatable) == (None, ((GPU, 2),))


@pytest.mark.parametrize(
    ("asked", "requests", "vgpu"),
    [
        ({GPU: 2}, {GPU: 2}, None),
        ({GPU: 2, CORES: 100}, {GPU: 2}, None),  # as HAMi's webhook leaves it
        ({GPU: 2, PERCENT: 100, CORES: 100, "nvidia.com/priority": 1}, {GPU: 2}, None),
        ({GPU: 1, MEMORY: 0, PERCENT: 0}, {GPU: 1}, None),
        ({GPU: 0, MEMORY: 3000}, {GPU: 0}, None),
        ({GPU: 2, MEMORY: "3k"}, {}, Vgpu(0, 2, 3000, 100, 0)),
        ({GPU: 1, MEMORY: 3000, PERCENT: 10, CORES: 250}, {}, Vgpu(0, 1, 3000, 100, 100)),
        ({GPU: 1, PERCENT: 50}, {}, Vgpu(0, 1, 0, 50, 0)),
        ({GPU: 1, CORES: 30}, {}, Vgpu(0, 1, 0, 100, 30)),
        ({MEMORY: 3000}, {}, Vgpu(0, 0, 3000, 100, 0)),
    ],
)
def test_a_container_gets_hamis_defaults_and_only_whole_cards_stay_requests(asked, requests, vgpu):
    pod = read_pod(json.dumps({"spec": {"containers": [{"resources": {"requests": asked}}]}}).encode()).pod
    assert (dict(pod.shape.requests), pod.shape.vgpus) == (requests, (vgpu,) if vgpu else ())
    assert {f"requests.{name}" for name in asked} <= dict(pod.footprint.amounts).keys()


def test_containers_keep_their_positions_in_an_allocation():
    slices = ((Slice("GPU-a", 3000, 30), Slice("GPU-b", 3000, 30)), (Slice("GPU-a", 1, 0),))
    text = allocations.spell_slices([(), slices[0], (), slices[1]])
    assert text == ";GPU-a,NVIDIA,3000,30:GPU-b,NVIDIA,3000,30:;;GPU-a,NVIDIA,1,0:;"
    assert allocations.read_slices(text) == slices
    assert [allocations.read_slices(each) for each in ("a,NVIDIA:;", "a,NVIDIA,-1,0:;", "")] == [()] * 3


def test_a_lock_is_read_in_each_form():
    assert allocations.spell_lock("ml", "train", 1500) == "1970-01-01T00:00:01Z,ml,train"
    assert allocations.read_lock("1970-01-01T08:00:01+08:00,ml,train") == (1000, "ml/train")
    assert allocations.read_lock("1970-01-01T00:00:01Z") == (1000, "")
    assert allocations.read_lock("soon") == allocations.read_lock("1970-01-01T00:00:01Z,ml") == (None, "")
