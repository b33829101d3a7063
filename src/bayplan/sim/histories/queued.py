"""The histories of queued jobs, which run and use what their Workloads say."""

from collections.abc import Mapping, Sequence

import msgspec

from bayplan.controllers.job.charges import in_flavors, may_share_cards
from bayplan.controllers.job.workload_builder import WorkloadBuilder
from bayplan.frontends.kueue import labels
from bayplan.frontends.users import recorded_user
from bayplan.jobs.kinds import JOB_KINDS
from bayplan.jobs.leader_worker_set import WORKLOAD_INDEX
from bayplan.model.clock import SECOND
from bayplan.model.quantity import Amount, Sums, is_gpu, per_pod, quota_amount
from bayplan.model.workload import Usage
from bayplan.objects import kinds
from bayplan.objects.bodies import holds, label
from bayplan.objects.meta import Json, Kind
from bayplan.sim.histories.job import JobHistory
from bayplan.sim.histories.ledger import Ledger
from bayplan.sim.owners import named_owners
from bayplan.sim.simulation import Simulation


class QueuedHistories:
    def __init__(self, simulation: Simulation, ledger: Ledger) -> None:
        self._simulation = simulation
        self._store = simulation.store
        self._ledger = ledger

    def note_job(self, kind: Kind, job: Json, *, born: bool, gone: bool) -> None:
        meta = job["metadata"]
        if kind is kinds.JOB:
            over, queue = holds(job, "Complete", "Failed"), label(job, labels.QUEUE)
        else:
            read = JOB_KINDS[kind].read(msgspec.json.encode(job))
            over, queue = bool(read.outcome), "" if read.exempt else read.queue
        if born and not over and queue and not any(owner in JOB_KINDS for owner, _ in named_owners(job)):
            deadline = (
                job["spec"].get("activeDeadlineSeconds") if kind is kinds.JOB else (read.run_limit or 0) // SECOND
            )
            self._ledger.open(kind, job, f"{meta['namespace']}/{queue}").limit_to(deadline)
        elif (over or gone) and (life := self._ledger.lives.get(meta["uid"])):
            if not (life.pods or life.runs):  # it may have ended before its Workload was made
                context, read = self._simulation.controller.context, JOB_KINDS[kind].read(msgspec.json.encode(job))
                life.ask_as(WorkloadBuilder(context, read, None).read("", 0, ()))
            self._ledger.end(life)

    def note_workload(self, workload: Json, *, born: bool) -> None:
        meta, spec, status = workload["metadata"], workload["spec"], workload.get("status", {})
        finished = holds(workload, "Finished")
        life = self._ledger.of_owner(meta) or self._ledger.lives.get(meta["uid"])
        if born and finished:
            return
        if not life:
            if not born:
                return
            life = self._ledger.open(kinds.WORKLOAD, workload, f"{meta['namespace']}/{spec.get('queueName', '')}")
            if len(owners := list(named_owners(workload))) == 1 and owners[0][0] not in JOB_KINDS:
                life.kind, life.name = owners[0]
                if (group := meta.get("annotations", {}).get(WORKLOAD_INDEX)) is not None:
                    life.name += f"-{group}"
            life.user = life.user or self._owners_user(workload)
        life.priority = spec.get("priority", 0)
        if born or not life.pods:
            life.ask_for(self._ledger.pod_sets(spec["podSets"], meta["namespace"]))
            life.limit_to(spec.get("maximumExecutionTimeSeconds"))
        if finished:
            self._ledger.end(life)
        elif life.ended is not None:
            return
        elif "admission" not in status or holds(workload, "Evicted"):
            # Being stopped at its own time limit is how a job ends, and not something that was done to it.
            self._ledger.stop(life, evicted=spec.get("active", True))
        else:
            life.queue = status["admission"]["clusterQueue"]
            held = _quota_held(workload)
            if shares := self._shares(life, status["admission"]["podSetAssignments"]):
                life.gpus = sum(shares.values())
                held |= {} if any(is_gpu(name) for _, name in held) else {("", name): n for name, n in shares.items()}
            self._ledger.start(life, held, born=born)

    def _shares(self, life: JobHistory, grants: Sequence[Json]) -> Mapping[str, Amount]:
        """The GPUs of a job that claims or shares cards, which its quota may count otherwise or not at all."""
        context, total = self._simulation.controller.context, Sums[str]()
        if any(may_share_cards(pod, context) for _, pod in life.pod_sets):
            known = context.view.layout.flavors
            for (count, pod), grant in zip(life.pod_sets, grants, strict=False):
                flavors = (known[name] for name in grant.get("flavors", {}).values() if name in known)
                requests = context.view.requests_with_shares(in_flavors(pod, flavors))
                total.add({name: count * n for name, n in requests if is_gpu(name)})
        return total.positive()

    def _owners_user(self, workload: Json) -> str:
        """The user of the pods, or of the parent, that a Workload was made for."""
        owners = (self._store.objects.get(kind, {}).get(key) for kind, key in named_owners(workload))
        return next((recorded_user(owner["metadata"].get("annotations", {})) for owner in owners if owner), "")


def _quota_held(workload: Json) -> Usage:
    status = workload["status"]
    asked = {each.get("name", "main"): each.get("count", 1) for each in workload["spec"]["podSets"]}
    done = {each["name"]: each["count"] for each in status.get("reclaimablePods", ())}
    usage: Usage = {}
    for grant in status["admission"]["podSetAssignments"]:
        name = grant.get("name", "main")
        count = grant.get("count", asked.get(name, 0))
        left = max(0, min(count, asked.get(name, 0) - done.get(name, 0)))
        for resource, quantity in grant.get("resourceUsage", {}).items():
            fr = (grant.get("flavors", {}).get(resource, ""), resource)
            usage[fr] = usage.get(fr, 0) + per_pod(quota_amount(resource, quantity), max(1, count)) * left
    return usage
