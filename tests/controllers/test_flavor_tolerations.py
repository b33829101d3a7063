"""A flavor's tolerations reach a job's pods as they were written."""

from bayplan.objects import kinds
from tests.support.scenes import Scene, flavor, job, node, queue


def test_a_toleration_keeps_its_seconds():
    toleration = {"key": "spot", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}
    spot = flavor()
    spot["spec"]["tolerations"] = [toleration]
    scene = Scene([node("n1"), spot, *queue(), job("train")]).at(1)
    assert scene.running() == {"train": 1}
    assert scene.all(kinds.JOB)[0]["spec"]["template"]["spec"]["tolerations"] == [toleration]
