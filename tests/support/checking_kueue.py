"""The writes that Kueue v0.19 makes for a Job whose ClusterQueue has an admission check, one step at a time."""

from copy import deepcopy
from datetime import datetime, timedelta

from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.own_check import CHECK_NAME
from tests.support.jobs import GPU
from tests.support.kueue import apply_status, true_condition
from tests.support.queues import V1BETA2

_PENDING = {"name": CHECK_NAME, "state": "Pending", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}


class CheckingKueue:
    def __init__(self, site):
        self._site = site

    def check(self, job):
        return next(iter(self._site.workload(job).get("status", {}).get("admissionChecks", ())), {})

    def submit(self, job, *, checked=True, **assignment):
        """Creates the Job and its Workload, and reserves quota."""
        site, name = self._site, job["metadata"]["name"]
        site.create(job)
        stored = site.get("Job", name)
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": stored["metadata"]["uid"]}
        pod_set = {"name": "main", "count": job["spec"]["parallelism"], "template": deepcopy(job["spec"]["template"])}
        metadata = {"name": f"job-{name}-12345", "ownerReferences": [owner | {"controller": True}]}
        spec = {"queueName": job["metadata"]["labels"][labels.QUEUE], "podSets": [pod_set]}
        site.create({"apiVersion": V1BETA2, "kind": "Workload", "metadata": metadata, "spec": spec})
        self.reserve(name, checked=checked, **assignment)

    def reserve(self, job, *, checked=True, **assignment):
        spec = self._site.workload(job)["spec"]
        (pod_set,) = spec["podSets"]
        gpus = int(pod_set["template"]["spec"]["containers"][0]["resources"]["limits"][GPU]) * pod_set["count"]
        grant = {"name": "main", "count": pod_set["count"], "flavors": {GPU: "a"}, "resourceUsage": {GPU: str(gpus)}}
        admission = {"clusterQueue": spec["queueName"], "podSetAssignments": [grant | assignment]}
        checks = [self.check(job) or _PENDING] if checked else []
        self._apply(job, ["QuotaReserved"], admission=admission, admissionChecks=checks)

    def admit(self, job):
        """Starts the Job, with what its flavor and its check add to its pods."""
        workload = self._site.workload(job)
        status = {key: value for key, value in workload["status"].items() if key != "conditions"}
        self._apply(job, ["QuotaReserved", "Admitted"], **status)
        (update,) = self.check(job).get("podSetUpdates", [{}])
        marks = {
            "labels": {labels.POD_SET: "main"} | update.get("labels", {}),
            "annotations": {labels.WORKLOAD: workload["metadata"]["name"]} | update.get("annotations", {}),
        }
        template = {"metadata": marks, "spec": {"nodeSelector": {"pool": "a"}}}
        self._site.patch("Job", job, spec={"suspend": False, "template": template})

    def requeue(self, job):
        """Follows a `Retry` through, and returns the seconds for which the job is then told to back off."""
        site, old = self._site, self.check(job)
        assert not old["requeueAfterSeconds"], "Kueue would keep the quota reserved for that long"
        reset = _PENDING | {"message": "Reset", "retryCount": old.get("retryCount", 0) + 1}
        site.patch("Job", job, spec={"suspend": True})
        self._apply(job, ["Evicted"], admissionChecks=[reset])
        check = site.until(lambda: (now := self.check(job))["state"] == "Retry" and now)
        until = datetime.fromisoformat(check["lastTransitionTime"]) + timedelta(seconds=check["requeueAfterSeconds"])
        self._apply(job, ["Evicted"], admissionChecks=[check], requeueState={"requeueAt": until.isoformat()})
        # Kueue gives no quota to a Workload whose check says `Retry`.
        site.until_equal(lambda: [self.check(job)[key] for key in ("state", "message")], ["Pending", old["message"]])
        return check["requeueAfterSeconds"]

    def set_checks(self, job, *, checked):
        """As when the check is added to its ClusterQueue, or taken off."""
        self._site.patch_workload(job, status={"admissionChecks": [_PENDING] if checked else None})

    def _apply(self, job, conditions, **status):
        site = self._site
        path = site.path("Workload", site.workload(job)["metadata"]["name"])
        status["conditions"] = [true_condition(kind) for kind in conditions]
        apply_status(site.plane, path, "kueue-admission", status)
