"""What becomes of the users' jobs and pods once nothing admits them, and nothing answers to bayplan's names."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from functools import partial
from itertools import filterfalse

import msgspec

from bayplan.frontends.kueue import labels
from bayplan.jobs.base import MULTIKUEUE, OWN_LABELS
from bayplan.jobs.kinds import JOB_KINDS
from bayplan.jobs.pod import KUEUE_GATES
from bayplan.jobs.pod_marks import PARENT_KINDS, parent_templates
from bayplan.migrate.cluster import Cluster, title
from bayplan.migrate.findings import Finding, Topic
from bayplan.migrate.kueue.pods import REPLACE_PODS
from bayplan.migrate.kueue.workloads import has_quota, schedulers_of
from bayplan.migrate.removal.changes import Changes
from bayplan.objects import kinds
from bayplan.objects.bodies import controller_of, found_at, has_ended, holds, leaving, maps_at
from bayplan.objects.errors import FieldError
from bayplan.objects.merging import merged, nested
from bayplan.objects.meta import Json, Kind
from bayplan.objects.pod_owners import TEMPLATES

_KINDS = {(kind.api_version, kind.name): kind for kind in (*JOB_KINDS, *PARENT_KINDS, *TEMPLATES, kinds.WORKLOAD)}
_KEPT = ("name", "namespace", "labels", "annotations", "ownerReferences")


async def read_work(cluster: Cluster) -> list[Json]:
    return [body for kind in _KINDS.values() for body in await cluster.all(kind)]


class Work:
    """`names` are the scheduler names that nothing will answer to. Unless `released`, what waits goes on waiting."""

    def __init__(self, objects: list[Json], names: set[str], *, released: bool) -> None:
        self.findings: list[Finding] = []
        self.replacements: list[Json] = []
        self._names, self._released = names, released
        self._by_uid = {body["metadata"]["uid"]: body for body in objects}
        self._resumed: defaultdict[Kind, list[Json]] = defaultdict(list)
        self._remade: list[Json] = []
        pods = [body for body in objects if body["kind"] == kinds.POD.name and not has_ended(body)]
        self._unbound = [pod for pod in pods if not pod["spec"].get("nodeName") and not leaving(pod)]
        self._started = self._owners([pod for pod in pods if pod["spec"].get("nodeName")])
        self._short = self._owners(self._unbound)
        workloads = (body for body in objects if body["kind"] == kinds.WORKLOAD.name and not holds(body, "Finished"))
        self._workloads = {controller_of(each).get("uid"): each for each in workloads}
        for body in filterfalse(leaving, objects):
            if (kind := _KINDS[body["apiVersion"], body["kind"]]) in JOB_KINDS:
                self._judge_job(kind, body)
            elif kind not in (kinds.POD, kinds.WORKLOAD) and self._named(body) and len(list(self._lineage(body))) == 1:
                self._stuck(body, "its template names {}: take that out, and its pods are replaced")
        for pod in self._unbound:
            if pod["spec"]["schedulerName"] in names:
                self._judge_pod(pod)

    async def release(self, changes: Changes) -> None:
        for kind, jobs in self._resumed.items():
            await changes.patch("resume", kind, jobs, partial(_resumed, kind))
        await changes.patch("lift Kueue's gates from", kinds.POD, self._unbound, _ungated)
        await changes.delete(kinds.POD, self._remade, ", for its owner to make again")

    def _judge_job(self, kind: Kind, job: Json) -> None:
        if _is_over(kind, job) or any(
            _KINDS[up["apiVersion"], up["kind"]] in JOB_KINDS for up in list(self._lineage(job))[1:]
        ):
            return
        entry, uid = JOB_KINDS[kind], job["metadata"]["uid"]
        workload, suspended = self._workloads.get(uid), bool(found_at(job, entry.suspend))
        queued = labels.QUEUE in job["metadata"].get("labels", {})
        active = workload["spec"].get("active", True) if workload else queued and bool(self._named(job))
        waits = suspended and active and self._released
        if self._released and entry.managed_by and found_at(job, entry.managed_by) == MULTIKUEUE:
            if workload and has_quota(workload):
                self._caution(job, "it was sent to another cluster, and its status here will no longer follow")
            else:
                self._stuck(job, "its managedBy names MultiKueue and cannot be changed: create it again")
                self.replacements.append(merged(self._copy(job, resumed=waits), nested(entry.managed_by, None)))
        elif self._named(job) and uid in self._started and uid not in self._short:
            self._stuck(job, "it runs on, but a new pod of it would name {}, and nobody would bind that")
        elif self._named(job):
            begun = uid in self._started or job.get("status", {}).get("succeeded")
            again = "; it would start over" if begun else ""
            self._stuck(job, "its pods name {}, which cannot be changed: create it again" + again)
            self.replacements.append(self._copy(job, resumed=waits))
        elif workload and not list(entry.templates(job)) and (names := schedulers_of(workload) & self._names):
            self._stuck(job, f"its runtime names {min(names)}: take that out, and create it again")
        elif waits:
            self._resumed[kind].append(job)
        elif suspended and self._released and (workload or queued):
            why = "its Workload is deactivated" if workload else "it has no Workload"
            self._caution(job, f"it stays suspended, since {why}; resume it if it should run")

    def _judge_pod(self, pod: Json) -> None:
        owners = list(self._lineage(pod))[1:]
        if not controller_of(pod):
            self._stuck(pod, "it names {}, which cannot be changed: create it again")
            copy = self._copy(pod, resumed=False)
            self.replacements.append(merged(copy, _ungated(pod) or {}) if self._released else copy)
        elif owners and self._named(owners[-1]):
            return  # that one is listed
        elif self._released and owners and owners[0]["kind"] in REPLACE_PODS and not self._named(owners[0]):
            self._remade.append(pod)
        else:
            self._stuck(pod, "it names {}, which cannot be changed: delete it, for its owner to make again")

    def _lineage(self, body: Json) -> Iterator[Json]:
        """The object, then its chain of controllers, as far as they are known."""
        seen, current = set(), body
        while (uid := current["metadata"]["uid"]) not in seen:
            seen.add(uid)
            yield current
            current = self._by_uid.get(controller_of(current).get("uid"), current)

    def _owners(self, pods: list[Json]) -> set[str]:
        return {up["metadata"]["uid"] for pod in pods for up in self._lineage(pod)}

    def _named(self, body: Json) -> set[str]:
        return {spec.get("schedulerName", "") for spec in _specs(body)} & self._names

    def _stuck(self, body: Json, advice: str) -> None:
        name = min(self._named(body), default="")
        self.findings.append(Finding(Topic.NEEDS_BAYPLAN, title(body), advice.replace("{}", f"the scheduler {name}")))

    def _caution(self, body: Json, advice: str) -> None:
        self.findings.append(Finding(Topic.CAUTION, title(body), advice))

    def _copy(self, body: Json, *, resumed: bool) -> Json:
        """A copy of a job or pod, as its user would write it for another scheduler."""
        meta = {key: value for key, value in body["metadata"].items() if key in _KEPT}
        copy = deepcopy({key: value for key, value in body.items() if key != "status"} | {"metadata": meta})
        for spec in _specs(copy):
            if spec.get("schedulerName") in self._names:
                del spec["schedulerName"]
        if copy["kind"] == kinds.JOB.name and not copy["spec"].get("manualSelector"):  # these hold the old uid
            copy["spec"].pop("selector", None)
            for marks in (*maps_at(copy, "metadata.labels"), *maps_at(copy, "spec.template.metadata.labels")):
                for key in OWN_LABELS:
                    marks.pop(key, None)
        return merged(copy, _resumed(_KINDS[body["apiVersion"], body["kind"]], copy)) if resumed else copy


def _specs(body: Json) -> list[Json]:
    """The pod specs of an object's templates. They are not copies."""
    if (kind := _KINDS[body["apiVersion"], body["kind"]]) in JOB_KINDS:
        return JOB_KINDS[kind].pod_specs(body)
    templates = [found_at(body, TEMPLATES[kind])] if kind in TEMPLATES else parent_templates(body)
    return [spec for template in templates for spec in maps_at(template, "spec")]


def _is_over(kind: Kind, job: Json) -> bool:
    with suppress(FieldError):
        return bool(JOB_KINDS[kind].read(msgspec.json.encode(job)).outcome)
    return False


def _resumed(kind: Kind, job: Json) -> Json | None:
    path = JOB_KINDS[kind].suspend
    return nested(path, False) if found_at(job, path) else None


def _ungated(pod: Json) -> Json | None:
    gates = pod["spec"].get("schedulingGates", [])
    others = [gate for gate in gates if gate["name"] not in KUEUE_GATES]
    return None if others == gates else {"spec": {"schedulingGates": others or None}}
