import json

import pytest

from bayplan.frontends.kueue.queues import read_cluster_queue
from bayplan.frontends.yunikorn.queues_yaml import read_config
from bayplan.objects.errors import FieldError
from tests.support import yunikorn
from tests.support.scenes import GPU, Scene, node, queue


def limited(resources):
    body = queue()[0]
    body["metadata"]["annotations"] = {"bayplan.dev/limits": f'[{{users: ["*"], maxresources: {{{resources}}}}}]'}
    return read_cluster_queue(json.dumps(body).encode())


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("cpu: 4", {"cpu": 4000}),
        ("vcore: 500m", {"cpu": 500}),
        ("cpu: 0.5, memory: 1.5Gi", {"cpu": 500, "memory": 3 * 2**29}),
        (f"requests.{GPU}: 2, cpu: 0", {GPU: 2, "cpu": 0}),
    ],
)
def test_a_users_limit_is_spelt_as_in_kubernetes_or_yunikorn(given, meant):
    parsed = limited(given)
    assert (dict(parsed.value.limits[0].resources), parsed.warnings) == (meant, ())


@pytest.mark.parametrize(
    ("given", "meant"), [("gpu", GPU), ("CPU", "cpu"), ("nvidia.com/gpus", GPU), ("mem", "memory")]
)
def test_a_limit_on_what_nobody_is_charged_for_says_so(given, meant):
    (warning,) = limited(f"{given}: 1").warnings
    assert f"maxresources[{given}] has no effect" in warning
    assert warning.endswith(f"did you mean {meant}?")


def test_cpus_cannot_be_limited_under_both_names():
    with pytest.raises(FieldError, match="limits cpu a second time"):
        limited("cpu: 1, vcore: 2")


def test_a_yunikorn_queue_warns_of_a_resource_that_no_pod_can_ask_for():
    limits = [{"users": ["sue"], "maxresources": {"vcores": 1, GPU: 1, "hugepages-2Mi": "4Mi"}}]
    (warning,) = read_config(yunikorn.config(yunikorn.leaf("a", limits=limits))["data"]["queues.yaml"]).warnings
    assert warning.endswith("maxresources[vcores] has no effect, as no pod can ask for it; did you mean vcore?")


def test_a_task_group_with_no_members_asks_for_nothing_and_its_pods_go_singly():
    head = yunikorn.task("head", app="ray", task_group_name="head", **yunikorn.gang_marks(head=1, workers=0))
    worker = yunikorn.task("worker", app="ray", task_group_name="workers", at=5)
    scene = Scene([node("a"), yunikorn.config(yunikorn.leaf("a")), head, worker]).at(10)
    assert yunikorn.running(scene) == {"ray": 2}
