"""Reasons for waiting are written some time after the attempt that found them."""

from bayplan.objects import kinds
from tests.support.scenes import Scene, flavor, job, node, queue


def test_a_reason_that_is_due_when_its_queue_is_deleted_names_the_missing_queue():
    scene = Scene([flavor(), node("n", gpus=8), *queue(gpus=8), job("a", gpus=8), job("b", gpus=8)]).at(1)
    controller = scene.simulation.controller
    (tried,) = controller.engine._state.queues.eq_classes.values()
    (name,) = scene.store.objects[kinds.CLUSTER_QUEUE]
    scene.store.delete(kinds.CLUSTER_QUEUE, name)
    scene.at(2)

    controller.engine._state.tried[tried] = None
    controller.reasons._codes.clear()
    controller.reasons.collect()
    controller.reasons.review_one()
    assert scene.reason("b").startswith("MissingReference")
