"""Volcano's objects, and scenes that have them."""

import os
from collections import Counter
from pathlib import Path

import yaml

from bayplan.frontends.volcano import keys
from bayplan.objects import kinds
from bayplan.objects.merging import merged
from tests.support import scenes
from tests.support.scenes import GPU

SOURCE = Path(os.environ["BAYPLAN_VOLCANO"]) if os.environ.get("BAYPLAN_VOLCANO") else None
"""A checkout of Volcano, for the optional tests."""

_DISK = {"status": {"allocatable": {"ephemeral-storage": "1Ti"}}}
AMPLE_NODES = [merged(scenes.node(name, cpus=256, **{"kubernetes.io/os": "linux"}), _DISK) for name in ("n1", "n2")]


def examples():
    return sorted(SOURCE.glob("example/**/*.yaml"))


def _object(kind, name, annotations=None, **fields):
    meta = {"name": name, "annotations": annotations or {}}
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": meta, **fields}


def queue(name, *, capability=None, deserved=None, guarantee=None, state=None, **spec):
    """The three amounts are of GPUs."""
    spec |= {"capability": {GPU: capability}} if capability is not None else {}
    spec |= {"deserved": {GPU: deserved}} if deserved is not None else {}
    spec |= {"guarantee": {"resource": {GPU: guarantee}}} if guarantee is not None else {}
    return _object(keys.QUEUE, name, spec=spec, **{"status": {"state": state}} if state else {})


def conf(actions, *plugins):
    tiers = [{"plugins": [each if isinstance(each, dict) else {"name": each} for each in plugins]}]
    text = yaml.safe_dump({"actions": f"enqueue, allocate, {actions}", "tiers": tiers})
    return _object(keys.CONF, keys.CONF_NAME, data={"volcano-scheduler.conf": text})


def task(name="worker", replicas=1, gpus=1, *, runs=None, after=(), **fields):
    made = scenes.pod(name, gpus, runs=runs)
    template = {"metadata": {"annotations": made["metadata"]["annotations"]}, "spec": made["spec"]}
    return {"name": name, "replicas": replicas, "template": template, **fields} | (
        {"dependsOn": {"name": list(after)}} if after else {}
    )


def job(name, replicas=1, gpus=1, *, tasks=None, at=None, runs=None, annotations=None, **spec):
    notes = scenes.pod(name, at=at, runs=runs)["metadata"]["annotations"] | (annotations or {})
    return _object(keys.JOB, name, notes, spec={"tasks": tasks or [task("worker", replicas, gpus)], **spec})


def pod_group(name, minimum, gpus=None, **spec):
    spec |= {"minResources": {GPU: gpus}} if gpus else {}
    return _object(keys.POD_GROUP, name, spec={"minMember": minimum, **spec})


def member(name, group, gpus=1, *, annotations=None, **more):
    made = scenes.pod(name, gpus, schedulerName="volcano", **more)
    made["metadata"]["annotations"] |= ({keys.GROUP_NAME: group} if group else {}) | (annotations or {})
    return made


def deployment(name, replicas, annotations, on_pods):
    own = {"labels": {"app": name}, "annotations": on_pods}
    template = {"metadata": own, "spec": member(name, None)["spec"] | {"restartPolicy": "Always"}}
    spec = {"replicas": replicas, "selector": {"matchLabels": own["labels"]}, "template": template}
    return _object(kinds.DEPLOYMENT, name, annotations, spec=spec)


class Scene(scenes.Scene):
    def group(self, name):
        """The PodGroup of that name, or of that Job."""
        self.dump()
        return next(each for each in self.all(keys.POD_GROUP) if name in (scenes.owner(each), each["metadata"]["name"]))

    def phase(self, name):
        return self.group(name).get("status", {}).get("phase", "Pending")

    def why(self, name):
        return scenes.true(self.group(name), "Unschedulable")["message"]

    def job_phase(self, name):
        return self.store.objects[keys.JOB][f"default/{name}"]["status"]["state"]["phase"]

    def made(self):
        """By owner, how many pods exist."""
        return Counter(map(scenes.owner, self.all(kinds.POD)))

    @property
    def warnings(self):
        return self.simulation.controller.context.warnings
