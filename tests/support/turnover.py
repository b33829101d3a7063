"""Short Jobs that come, wait, run, finish and are deleted, on a controller that is set up as `bayplan run` has it."""

import msgspec

from bayplan.controllers.catalog import READERS
from bayplan.controllers.controller import Controller
from bayplan.controllers.events import Events
from bayplan.model.clock import SECOND
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import key_of
from bayplan.scheduler.engine import Engine
from bayplan.sim.store import Store
from bayplan.web.metrics import Metrics
from tests.support import jobs

WAVE = 50  # Jobs that arrive together. Four of them have to wait for quota.
YEAR = 365 * 24 * 3600
_KINDS = {(kind.api_version, kind.name): kind for kind in READERS}
_COMPLETE = {"conditions": [{"type": "Complete", "status": "True"}], "succeeded": 1}


class Turnover:
    """One Job stays throughout, with the earliest deadline, so that no timer is dropped just for being the next due."""

    def __init__(self):
        self.store = store = Store(1_800_000_000 * SECOND, 0)
        self.controller = controller = Controller(Engine.empty(Settings()), Events())
        self.metrics = Metrics(controller, lambda: store.now)
        self.ended = 0
        self._started, self._bound = [], []
        controller.advance(store.now)
        store.listen(self._changed)
        for body in (*jobs.nodes(8, gpus=8), jobs.flavor(), *jobs.queue(gpus=WAVE - 3)):
            self._create(body)
        self._create(jobs.job("stays", gpus=1, limit=YEAR // 2))
        [pod] = self._start_pods()
        store.patch(kinds.POD, pod, {"status": {"phase": "Running"}})

    def wave(self):
        store, controller = self.store, self.controller
        for number in range(self.ended, self.ended + WAVE):
            self._create(jobs.job(f"short-{number}", gpus=1, limit=YEAR))
        while pods := self._start_pods():
            controller.refresh(controller.engine.view.forecaster(controller.reasons.fronts()).run())
            self._chores()
            store.now += 10 * SECOND
            controller.advance(store.now)
            for pod in pods:
                store.patch(kinds.POD, pod, {"status": {"phase": "Succeeded"}})
                store.patch(kinds.JOB, pod, {"status": _COMPLETE})
            self.ended += len(pods)
        for kind in (kinds.JOB, kinds.WORKLOAD, kinds.POD):
            for key in [key for key in store.objects[kind] if "short-" in key]:
                store.delete(kind, key)
        self._settle()
        self._chores()

    def _create(self, body):
        kind = _KINDS[body["apiVersion"], body["kind"]]
        meta = body["metadata"] | ({"namespace": "ml"} if kind.namespaced else {})
        self.store.create(kind, {"spec": {}, "status": {}} | body | {"metadata": meta})

    def _start_pods(self):
        """Each pod has its Job's name, and labels of its own as the job controller gives them."""
        self._settle()
        while self._started:
            job = self._started.pop()
            name, uid, spec = job["metadata"]["name"], job["metadata"]["uid"], job["spec"]["template"]["spec"]
            owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid, "controller": True}
            meta = {"name": name, "labels": {"job-name": name, "controller-uid": uid}, "ownerReferences": [owner]}
            sized = [each | {"resources": {"requests": each["resources"]["limits"]}} for each in spec["containers"]]
            self._create({"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec | {"containers": sized}})
        self._settle()
        bound, self._bound = self._bound, []
        return bound

    def _changed(self, kind, old, new):
        intake = self.controller.intake
        (intake.changed if new else intake.deleted)(kind, msgspec.json.encode(new or old))
        if old and new and kind is kinds.JOB and old["spec"]["suspend"] and not new["spec"]["suspend"]:
            self._started.append(new)
        elif old and new and kind is kinds.POD and "nodeName" in new["spec"] and "nodeName" not in old["spec"]:
            self._bound.append(key_of(new))

    def _settle(self):
        while True:
            decisions = []
            if self.controller.decide(decisions.append):
                self.metrics.counters.attempted(decisions, 0)
            elif errands := list(iter(self.controller.next_write, None)):
                for errand in errands:
                    self._carry_out(errand)
            else:
                return

    def _chores(self):
        self.controller.statuses.flush()
        while self.controller.has_chores:
            if errand := self.controller.next_chore():
                self._carry_out(errand)

    def _carry_out(self, errand):
        if errand.subject:  # an Event is not kept
            self.controller.done(errand, msgspec.json.encode(self.store.apply(errand.write)))
