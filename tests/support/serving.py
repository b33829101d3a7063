"""Pod groups and serving kinds as users write them, and a stand-in for LeaderWorkerSet's operator."""

import contextlib

from bayplan.frontends.kueue import labels
from bayplan.jobs import pod_marks as marks
from tests.support import jobs
from tests.support.controlplane import ApiError

_GROUP = "leaderworkerset.x-k8s.io"
_LABEL = "leaderworkerset.sigs.k8s.io/"
_ANYTHING = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
LEADER_WORKER_SET_CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": f"leaderworkersets.{_GROUP}"},
    "spec": {
        "group": _GROUP,
        "scope": "Namespaced",
        "names": {"kind": "LeaderWorkerSet", "plural": "leaderworkersets"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": _ANYTHING}],
    },
}


def member(name, total, gpus=4, group="group"):
    made = jobs.pod(name, gpus, {labels.QUEUE: "team", marks.GROUP: group})
    made["metadata"]["annotations"] = {marks.TOTAL: str(total)}
    return made


def template(gpus):
    return {"metadata": {"labels": {"app": "it"}}, "spec": jobs.pod_spec(gpus, restartPolicy="Always")}


def _parent(version, kind, name, **spec):
    metadata = {"name": name, "labels": {labels.QUEUE: "team"}}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}


def deployment(name, replicas, gpus=4):
    selector = {"matchLabels": {"app": "it"}}
    return _parent("apps/v1", "Deployment", name, replicas=replicas, selector=selector, template=template(gpus))


def stateful_set(name, replicas, gpus=4):
    return deployment(name, replicas, gpus) | {"kind": "StatefulSet"}


def leader_worker_set(name, replicas):
    templates = {"size": 3, "leaderTemplate": template(1), "workerTemplate": template(2)}
    return _parent(f"{_GROUP}/v1", "LeaderWorkerSet", name, replicas=replicas, leaderWorkerTemplate=templates)


class LeaderWorkerOperator:
    """Makes each group's leader, and its workers once the leader runs, as `startupPolicy: LeaderReady` does."""

    def __init__(self, site):
        self._site = site
        self.path = f"/apis/{_GROUP}/v1/namespaces/{site.namespace}/leaderworkersets"

    def step(self):
        site = self._site
        pods = {pod["metadata"]["name"]: pod for pod in site.all("Pod")}
        wanted = dict(pod for each in site.plane.api("GET", self.path)["items"] for pod in self._wanted(each, pods))
        site.create([pod for name, pod in wanted.items() if name not in pods])
        for name in pods.keys() - wanted.keys():
            with contextlib.suppress(ApiError):
                site.delete("Pod", name)
        return True

    def _wanted(self, parent, pods):
        name, templates = parent["metadata"]["name"], parent["spec"]["leaderWorkerTemplate"]
        for group in range(parent["spec"]["replicas"]):
            leader = f"{name}-{group}"
            ready = leader in pods and pods[leader]["status"]["phase"] == "Running"
            for index in range(templates["size"] if ready else 1):
                given = templates["workerTemplate" if index else "leaderTemplate"]
                own = {"name": name, "group-index": str(group), "worker-index": str(index)}
                meta = {
                    "name": f"{leader}-{index}" if index else leader,
                    "labels": given["metadata"]["labels"] | {_LABEL + key: value for key, value in own.items()},
                    "annotations": given["metadata"]["annotations"]
                    | ({f"{_LABEL}leader-name": leader} if index else {}),
                }
                yield meta["name"], {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": given["spec"]}
