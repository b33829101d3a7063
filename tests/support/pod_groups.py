"""PodGroups of scheduler-plugins and of Kubernetes, and their pods and Jobs."""

from bayplan.objects import kinds
from bayplan.objects.bodies import key_of
from tests.support.scenes import job, pod

LABEL = "scheduling.x-k8s.io/pod-group"


def pod_group(name, minimum, **spec):
    meta, spec = {"name": name}, {"minMember": minimum, **spec}
    return {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": meta, "spec": spec}


def native_group(name, minimum, version="v1beta1", **spec):
    spec["schedulingPolicy"] = {"gang": {"minCount": minimum}} if minimum else {"basic": {}}
    return {"apiVersion": f"scheduling.k8s.io/{version}", "kind": "PodGroup", "metadata": {"name": name}, "spec": spec}


def members(group, count, gpus=8, *, first=0, native=False, **more):
    """Bare pods, named for their group and numbered."""
    more |= {"schedulingGroup": {"podGroupName": group}} if native else {"labels": {LABEL: group}}
    return [pod(f"{group}-{number}", gpus, **more) for number in range(first, first + count)]


def grouped_job(name, gpus=8, pods=2, *, group=None, queue=None, priority=None, **more):
    """A Job with no queue, whose controller replaces its pods."""
    more |= {"priorityClassName": f"p{priority}"} if priority else {}
    body = job(name, gpus, pods, queue=queue, **more)
    body["spec"]["template"]["metadata"]["labels"][LABEL] = group or name
    return body


def lose_node(scene, name):
    scene.store.delete(kinds.NODE, name)
    for each in scene.all(kinds.POD):
        if each["spec"].get("nodeName") == name:
            scene.store.delete(kinds.POD, key_of(each))
