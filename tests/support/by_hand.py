"""A cluster whose operators the test itself plays, one write at a time."""

import copy

from bayplan.objects import kinds
from bayplan.objects.bodies import condition, holds, reference_to
from bayplan.objects.merging import merged
from tests.support import job_kinds, jobs
from tests.support.wire import Wire


class ByHand(Wire):
    """Bound pods run. The queue has `gpus`, and preempts for a higher priority."""

    def __init__(self, *objects, gpus=8):
        queue = job_kinds.queue(gpus=gpus, preemption={"withinClusterQueue": "LowerPriority"})
        cluster = [*jobs.nodes(3), jobs.flavor(), *queue]
        self.evictions = []
        super().__init__(*objects, cluster=cluster, checked=False)
        self.store.create(kinds.WORKLOAD_PRIORITY_CLASS, jobs.job_priority("high", 100))
        self.store.listen(self._note, kinds.WORKLOAD)
        self.play()

    def play(self, seconds=15):
        self.run(seconds, step=seconds / 15, play=self._kubelets)

    def get(self, kind, name="j"):
        return self.store.objects[kind][f"ml/{name}"]

    def patch(self, kind, name="j", **fields):
        self.store.patch(kind, f"ml/{name}", fields)

    def child(self, owner, body, **metadata):
        self.create(merged(copy.deepcopy(body), {"metadata": {"ownerReferences": [reference_to(owner)], **metadata}}))

    def pod(self, owner, name, template, **metadata):
        self.child(owner, {"apiVersion": "v1", "kind": "Pod", **template}, name=name, **metadata)

    def delete_pods(self, prefix=""):
        for key in [key for key in self.store.objects[kinds.POD] if key.startswith(f"ml/{prefix}")]:
            self.store.delete(kinds.POD, key)

    def running(self):
        return sorted(pod["metadata"]["name"] for pod in self.all(kinds.POD) if pod["spec"].get("nodeName"))

    def workload(self, name="j"):
        return next(each for each in self.all(kinds.WORKLOAD) if each["metadata"]["ownerReferences"][0]["name"] == name)

    def granted(self, name="j"):
        """Of a Workload's spec and its admission, the smaller count is what it is charged for."""
        workload = self.workload(name)
        grants = workload.get("status", {}).get("admission", {}).get("podSetAssignments", ())
        return [min(a["count"], b["count"]) for a, b in zip(grants, workload["spec"]["podSets"], strict=False)]

    def _kubelets(self):
        for pod in self.all(kinds.POD):
            if pod["spec"].get("nodeName") and not pod["status"].get("phase"):
                self.patch(kinds.POD, pod["metadata"]["name"], status={"phase": "Running"})

    def _note(self, kind, old, new):
        if new and holds(new, "Evicted") and not holds(old, "Evicted"):
            self.evictions.append(condition(new, "Evicted")["reason"])
