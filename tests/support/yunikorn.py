"""Queues and applications as YuniKorn's users write them."""

import json
from collections import Counter

from tests.support import scenes

DOMAIN = "yunikorn.apache.org/"


def leaf(name, guaranteed=None, most=None, *, queues=(), **fields):
    """Sizes are in CPUs. Keywords with an underscore are properties: `preemption_policy` is preemption.policy."""
    sizes = {key: {"vcore": size} for key, size in (("guaranteed", guaranteed), ("max", most)) if size is not None}
    properties = {key.replace("_", "."): str(fields.pop(key)) for key in list(fields) if "_" in key}
    return {"name": name, "resources": sizes, "properties": properties, "queues": list(queues), **fields}


def config(*queues, root=None, data=None, **partition):
    tree = {"name": "root", "submitacl": "*", "queues": list(queues), **(root or {})}
    text = json.dumps({"partitions": [{"name": "default", "queues": [tree], **partition}]})
    meta = {"name": "yunikorn-configs"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": {"queues.yaml": text, **(data or {})}}


def marked(meta, app, queue=None, user=None, groups=(), **annotations):
    """`task_group_name` stands for yunikorn.apache.org/task-group-name."""
    meta.setdefault("labels", {}).update({"applicationId": app} | ({"queue": f"root.{queue}"} if queue else {}))
    notes = {DOMAIN + key.replace("_", "-"): value for key, value in annotations.items()}
    if user:
        notes[f"{DOMAIN}user.info"] = json.dumps({"user": user, "groups": list(groups)})
    meta.setdefault("annotations", {}).update(notes)


def task(name, queue="a", *, app=None, cpus=1, at=None, runs=None, priority=None, namespace="default", **marks):
    made = scenes.pod(name, 0, cpus=cpus, at=at, runs=runs, priority=priority, schedulerName="yunikorn")
    made["metadata"]["namespace"] = namespace
    marked(made["metadata"], app or name, queue, **marks)
    return made


def batch(name, pods, queue, *, at=None, ends=None, priority=None, **marks):
    """A Job of one-CPU pods, which replaces those that are evicted."""
    spec = {"schedulerName": "yunikorn"} | ({"priorityClassName": f"p{priority}"} if priority else {})
    made = scenes.job(name, 0, pods, queue=None, cpus=1, at=at, ends=ends, **spec)
    marked(made["spec"]["template"]["metadata"], name, queue, **marks)
    return made


def gang_marks(style="Soft", timeout=60, annotations=None, **members):
    """For the first pod of a gang of one-CPU pods."""
    groups = [
        {"name": name, "minMember": count, "minResource": {"cpu": "1", "memory": "1Gi"}, "annotations": annotations}
        for name, count in members.items()
    ]
    parameters = f"gangSchedulingStyle={style} placeholderTimeoutInSeconds={timeout}"
    return {"task_groups": json.dumps(groups), "schedulingPolicyParameters": parameters}


def running(scene):
    """How many pods each application has on nodes."""
    return dict(Counter(each["metadata"]["labels"].get("applicationId") for each in scene.live_pods()))
