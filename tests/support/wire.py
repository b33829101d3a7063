"""The live path without a network: a controller and a store, with nothing else to play the cluster."""

import json
from collections import defaultdict

from bayplan.controllers.catalog import READERS
from bayplan.controllers.controller import Controller
from bayplan.controllers.events import Events
from bayplan.controllers.writes import Failure
from bayplan.model.clock import SECOND
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import key_of
from bayplan.scheduler.engine import Engine
from bayplan.sim.store import Store
from tests.faults.checker import Checker
from tests.faults.objects import admission
from tests.support import jobs

KINDS = {kind.name: kind for kind in READERS} | {kinds.JOB.name: kinds.JOB}  # not Volcano's


def _requesting(resources):
    return resources | {"requests": resources.get("limits", {}) | resources.get("requests", {})}


class Wire:
    """A controller and a store, with watches that can be held back. The fault suite's checker sees every change."""

    def __init__(self, *objects, cluster=None, settings=None, checked=True):
        self.store, self.checker = Store(1_800_000_000 * SECOND, 0), Checker()
        self.settings = settings or Settings()
        self.behind = set()  # kinds
        self.lose = lambda write: False
        self.writes = []
        self.restart()
        self.store.listen(self._changed)
        if checked:
            self.store.listen(lambda kind, old, new: self.checker.take(0, (kind, key_of(new or old)), new))
        self.create(*(cluster or [*jobs.nodes(2), jobs.flavor(), *jobs.queue(gpus=4)]), *objects)

    def restart(self):
        self.controller = Controller(Engine.empty(self.settings, validating=True), Events(backlog=0))
        self.controller.advance(self.store.now)
        self._news = defaultdict(list)
        for kind, bodies in self.store.objects.items():
            for body in bodies.values():
                self._changed(kind, None, body)

    def create(self, *objects):
        for body in objects:
            kind = KINDS[body["kind"]]
            meta = body["metadata"] | ({"namespace": "ml"} if kind.namespaced else {})
            if kind is kinds.POD:  # as the API server fills in requests
                sized = [each | {"resources": _requesting(each["resources"])} for each in body["spec"]["containers"]]
                body = body | {"spec": body["spec"] | {"containers": sized}}
            self.store.create(kind, {"spec": {}, "status": {}} | body | {"metadata": meta})

    def make_pods(self, job, count, **marks):
        made = self.store.objects[kinds.JOB][f"ml/{job}"]
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": made["metadata"]["uid"]}
        for index in range(count):
            meta = {"name": f"{job}-{index}", "ownerReferences": [owner | {"controller": True}], **marks}
            self.create({"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": made["spec"]["template"]["spec"]})

    def delete(self, kind, name):
        self.checker.withdrawn.add(f"ml/{name}")
        self.store.delete(kind, f"ml/{name}")

    def run(self, seconds=10, step=0.1, play=lambda: None):
        """`play` takes its turn for the rest of the cluster at each step."""
        for _ in range(round(seconds / step)):
            self.store.now += round(step * SECOND)
            self.controller.advance(self.store.now)
            play()
            while self._deliver() or self._write() or self.controller.decide():
                pass
        assert self.checker.violations == []

    def all(self, kind):
        return list(self.store.objects[kind].values())

    def admitted(self):
        return sorted(
            each["metadata"]["ownerReferences"][0]["name"] for each in self.all(kinds.WORKLOAD) if admission(each)
        )

    def _changed(self, kind, old, new):
        self._news[kind].append((bool(new), json.dumps(new or old).encode()))

    def _deliver(self):
        intake, due = self.controller.intake, [kind for kind in self._news if kind not in self.behind]
        for kind in due:
            for present, data in self._news.pop(kind):
                (intake.changed if present else intake.deleted)(kind, data)
        return due

    def _write(self):
        if not (errand := self.controller.next_write()):
            return False
        write, (kind, key) = errand.write, errand.target
        self.writes.append(write)
        stored, knew = self.store.objects[kind].get(key), write.body.get("metadata", {}).get("resourceVersion")
        if write.name and not stored:
            self.controller.failed(errand, Failure(404, "not found"))
        elif (stored and not write.name) or (knew and knew != stored["metadata"]["resourceVersion"]):
            self.controller.failed(errand, Failure(409, "conflict"))
        elif (reply := self.store.apply(write)) and self.lose(write):
            self.controller.failed(errand, Failure(0, "no answer"))
        else:
            self.controller.done(errand, json.dumps(reply).encode())
        return True
