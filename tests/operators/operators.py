"""Keeps each job's children in being. It acts only when asked, so a test decides when the operators have run."""

from contextlib import suppress

from bayplan.jobs.appwrapper import APP_WRAPPER
from bayplan.jobs.jobset import JOB_SET
from bayplan.jobs.raycluster import RAY_CLUSTER
from bayplan.jobs.rayjob import RAY_JOB
from bayplan.jobs.rayservice import RAY_SERVICE
from bayplan.jobs.spark import SPARK_APPLICATION
from bayplan.jobs.trainjob import TRAIN_JOB
from bayplan.objects import kinds
from tests.operators.children import CHILDREN
from tests.support.controlplane import ApiError

_SUCCESS = {JOB_SET: "Completed", TRAIN_JOB: "Complete"}


def is_suspended(job):
    spec = job["spec"]
    return spec.get("runPolicy", spec.get("rayClusterConfig", spec)).get("suspend", False)


class Operators:
    def __init__(self, plane, namespace):
        self._api, self._namespace = plane.api, namespace
        self._made = {}  # by a job's kind and name, those of its children

    def path(self, kind, name=""):
        return kind.path(self._namespace if kind.namespaced else "", name)

    def get(self, kind, name):
        return self._api("GET", self.path(kind, name))

    def submit(self, kind, body):
        self._api("POST", self.path(kind), body)
        if kind in CHILDREN:
            self._made[kind, body["metadata"]["name"]] = set()

    def sync(self):
        running = [pod["metadata"] for pod in self.get(kinds.POD, "")["items"] if pod["status"]["phase"] == "Running"]

        def ready(labels):
            return sum(labels.items() <= meta.get("labels", {}).items() for meta in running)

        for key in list(self._made):
            if key in self._made:
                self._sync(key, ready)

    def _sync(self, key, ready):
        job, made = self.get(*key), self._made[key]
        children = () if is_suspended(job) else CHILDREN[key[0]](job, ready, self.get)
        wanted = {(kind, child["metadata"]["name"]): child for kind, child in children}
        owner = {"apiVersion": job["apiVersion"], "kind": job["kind"], "controller": True}
        owner |= {"name": key[1], "uid": job["metadata"]["uid"]}
        for child in wanted.keys() - made:
            body = wanted[child]
            with suppress(ApiError):  # its namesake is still going
                self.submit(child[0], body | {"metadata": {"ownerReferences": [owner]} | body["metadata"]})
                made.add(child)
                if key[0] is RAY_SERVICE:
                    slot = "pending" if len(made) > 1 else "active"
                    self._report(key, **{f"{slot}ServiceStatus": {"rayClusterName": child[1]}})
                elif child[0] is RAY_CLUSTER:
                    self._report(key, rayClusterName=child[1])
        for child in made - wanted.keys():
            if child[0] is kinds.POD or not wanted:
                made.remove(child)
                self.delete(*child)

    def delete(self, kind, name):
        for child in self._made.pop((kind, name), ()):
            self.delete(*child)
        with suppress(ApiError):  # the garbage collector was quicker
            self._api("DELETE", self.path(kind, name), {"propagationPolicy": "Background"})

    def finish(self, kind, name):
        if kind in (RAY_CLUSTER, RAY_SERVICE):
            self.delete(kind, name)
            return
        if kind is RAY_JOB:
            self._report((kind, name), jobDeploymentStatus="Complete", jobStatus="SUCCEEDED")
        elif kind is SPARK_APPLICATION:
            self._report((kind, name), applicationState={"state": "COMPLETED"}, driverInfo={})
        elif kind is APP_WRAPPER:
            self._report((kind, name), phase="Succeeded")
        else:
            done = {"type": _SUCCESS.get(kind, "Succeeded"), "status": "True", "reason": "Done", "message": "done"}
            self._report((kind, name), conditions=[done | {"lastTransitionTime": "2026-01-01T00:00:00Z"}])
        for child in self._made.pop((kind, name)):
            self.delete(*child)

    def _report(self, key, **status):
        self._api("PATCH", f"{self.path(*key)}/status", {"status": status})
