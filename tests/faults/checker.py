"""Holds the promises against a history of API objects. It imports nothing from bayplan, and never asks it anything.

`take` judges each change as it was stored, so a promise that is broken for one revision is caught. `unsettled` judges
what is only due once nothing more happens, and `unfinished` what is due at the very end.
"""

from collections import Counter, defaultdict
from itertools import combinations

from tests.faults import objects as read
from tests.faults.objects import admission, gang_of, holds, is_leaving, is_live, name, node_of, uid

_KINDS = (
    "Node",
    "Pod",
    "Job",
    "Workload",
    "ResourceFlavor",
    "Cohort",
    "ClusterQueue",
    "LocalQueue",
    "Lease",
    "Reservation",
)
_FOR_EVER = "9999"


class _Stint:
    """One admission of one gang."""

    def __init__(self, workload):
        self.workload = workload
        self.resumed = False


class Checker:
    def __init__(self):
        self.violations = []
        self.counts = Counter()  # of what was judged, to show that a run had something to judge
        self.revision = 0
        self.withdrawn = set()  # Jobs that their users delete unfinished, by namespace/name
        self.stored = {kind: {} for kind in _KINDS}  # by namespace/name
        self._by_key = {}
        self._last_known = {kind: {} for kind in ("Node", "ResourceFlavor", "Cohort", "ClusterQueue")}
        self._missed_until = {}  # by ClusterQueue: decisions up to this time may have found it deleted
        self._stints = {}  # by gang
        self._stranded = set()  # pods whose node was gone at some time, and which nobody need wait for
        self._evictions = Counter()  # by Workload uid
        self._first_booked = {}  # by Reservation uid: the nodes that it has had all along

    def take(self, revision, key, body):
        """`body` is None for a deletion."""
        self.revision, old = revision, self._by_key.pop(key, None)
        if (kind := (body or old or {}).get("kind")) not in _KINDS:
            return
        if kind == "Pod" and body and not node_of(body) and body["spec"]["schedulerName"] != "bayplan":
            return
        if body:
            self._by_key[key] = self.stored[kind][name(body)] = body
            self._last_known.get(kind, {})[name(body)] = body
        else:
            del self.stored[kind][name(old)]
        judges = {
            "Node": self._node,
            "Pod": self._pod,
            "Job": self._job,
            "Workload": self._workload,
            "ClusterQueue": self._queue,
            "Reservation": self._reservation,
        }
        for promise, problem in judges[kind](old, body) or () if kind in judges else ():
            self.violations.append(f"{promise}: {kind} {name(body or old)} at revision {revision}: {problem}")

    def all(self, kind):
        return list(self.stored[kind].values())

    def pods_of(self, gang):
        return [pod for pod in self.all("Pod") if is_live(pod) and gang_of(pod) == gang]

    def _job_of(self, gang):
        return next((job for job in self.all("Job") if uid(job) == gang), None)

    def _free(self, node):
        room = self._last_known["Node"].get(node, {}).get("status", {}).get("allocatable", {})
        free = Counter({resource: read.amount(each) for resource, each in room.items()})
        for pod in self.all("Pod"):
            if node_of(pod) == node and is_live(pod):
                free.subtract(read.requests(pod["spec"]) + Counter(pods=1))
        return free

    def _used(self, without=None):
        used = defaultdict(Counter)
        for workload in self.all("Workload"):
            if workload is not without and admission(workload):
                used[admission(workload)["clusterQueue"]].update(read.usage(workload))
        return used

    def _offers(self, node, flavor):
        labels = self._last_known["Node"].get(node, {}).get("metadata", {}).get("labels", {})
        return self._labels_of(flavor).items() <= labels.items()

    def _labels_of(self, flavor):
        return self._last_known["ResourceFlavor"][flavor].get("spec", {}).get("nodeLabels", {})

    # Each change

    def _node(self, old, new):
        if not new:
            self._stranded.update(uid(pod) for pod in self.all("Pod") if node_of(pod) == name(old))

    def _queue(self, old, new):
        """A queue's `Active` condition dates the moment by which the scheduler had seen it."""
        if not new:
            self._missed_until[name(old)] = _FOR_EVER
        elif self._missed_until.get(name(new)) == _FOR_EVER and read.condition(new, "Active"):
            self._missed_until[name(new)] = read.condition(new, "Active")["lastTransitionTime"]

    def _reservation(self, old, new):
        nodes = _booked(new)
        self.counts["nodes booked"] += len(nodes - _booked(old))
        if nodes:
            self._first_booked[uid(new)] = self._first_booked.get(uid(new), nodes) & nodes
        if new and len(nodes) > new["spec"].get("nodes", len(nodes)):
            yield "false count", f"it has {len(nodes)} nodes"

    def _intrusions(self, workload):
        """A plan is made after the scheduler has heard of a Reservation if its decision is dated after that status."""
        decided = read.condition(workload, "QuotaReserved").get("lastTransitionTime", "")
        for each in self.all("Reservation"):
            spec, known = each["spec"], read.condition(each, "Ready").get("lastTransitionTime", _FOR_EVER)
            stranger = admission(workload)["clusterQueue"] not in spec.get("clusterQueues", ())
            # A count may have changed its nodes since the decision.
            nodes = _booked(each) & self._first_booked.get(uid(each), set()) & read.nodes_planned(workload)
            if stranger and nodes and max(known, spec["start"]) < decided < spec["end"]:
                yield "booked node", f"it was admitted to {min(nodes)}, which Reservation {name(each)} has"

    def _pod(self, old, new):
        if not new:
            return
        gang, node = gang_of(new), node_of(new)
        stint = self._stints.get(gang)
        if not node or (old and node_of(old)):
            return
        self.counts["bindings"] += 1
        if node not in self.stored["Node"]:
            self._stranded.add(uid(new))
        for resource, left in self._free(node).items():
            if left < 0:
                yield "overcommitted node", f"{node} is {-left} short of {resource}"
        if not gang:
            return
        if not stint:
            yield "overcommitted quota", "it was bound, and its job is not admitted"
            return
        granted = admission(stint.workload)["podSetAssignments"]
        if not any(all(self._offers(node, flavor) for flavor in each["flavors"].values()) for each in granted):
            yield "overcommitted quota", f"{node} is not of the flavor that its job is charged for"
        needed = read.pods_needed(stint.workload)
        if (running := sum(bool(node_of(pod)) and not is_leaving(pod) for pod in self.pods_of(gang))) > needed:
            yield "started twice", f"its job has {running} pods on nodes, and is admitted for {needed}"

    def _job(self, old, new):
        if not new and not read.has_ended(old) and name(old) not in self.withdrawn:
            yield "lost", "it was deleted before it had ended"
        if not (old and new) or old["spec"]["suspend"] == new["spec"]["suspend"]:
            return
        stint = self._stints.get(uid(new))
        if new["spec"]["suspend"]:
            present = stint and name(stint.workload) in self.stored["Workload"]
            if present and not holds(stint.workload, "Evicted"):
                yield "lost", "it was suspended, though it is admitted and was not evicted"
        elif not stint:
            yield "overcommitted quota", "it was resumed, and is not admitted"
        elif stint.resumed:
            yield "started twice", "it was resumed twice on one admission"
        else:
            stint.resumed = True

    def _workload(self, old, new):
        if not new:
            return  # its stint goes on, since the scheduler may have bindings under way before it hears of this
        gang, before, after = gang_of(new), admission(old), admission(new)
        if not old:
            self._stints.pop(gang, None)
            rivals = [each for each in self.all("Workload") if gang_of(each) == gang and not holds(each, "Finished")]
            if len(rivals) > 1:
                yield "started twice", "its job has another Workload"
        elif holds(old, "Finished") and not holds(new, "Finished"):
            yield "started twice", "it had finished"
        elif holds(new, "Finished") and (job := self._job_of(gang)) and not (read.has_ended(job) or is_leaving(job)):
            yield "lost", "it is marked as finished, and its Job has not ended"
        if holds(new, "Evicted") and not (old and holds(old, "Evicted")):
            self.counts[f"evictions for {read.condition(new, 'Evicted')['reason']}"] += 1
            self._evictions[uid(new)] += 1
        said = sum(each["count"] for each in new.get("status", {}).get("schedulingStats", {}).get("evictions", ()))
        if said != self._evictions[uid(new)]:
            yield "false count", f"it says that it had {said} evictions, not {self._evictions[uid(new)]}"
        if after and not before:
            self.counts["admissions"] += 1
            self._stints[gang] = _Stint(new)
            yield from self._intrusions(new)
            if (planned := read.pods_planned(new)) < read.pods_needed(new):
                yield "partial gang", f"it was admitted with nodes for {planned} of {read.pods_needed(new)} pods"
        elif after:
            self._stints[gang].workload = new
            if after != before:
                yield "started twice", "its admission was replaced by another"
        elif before:
            self._stints.pop(gang, None)
        if more := read.usage(new) - (read.usage(old) if before else Counter()):
            yield from (("overcommitted quota", each) for each in self._past_quota(new, more))
        if before and not after and not holds(new, "Finished"):
            staying = [pod for pod in self.pods_of(gang) if node_of(pod) and uid(pod) not in self._stranded]
            if staying:
                yield "overcommitted quota", f"its quota was freed while {name(staying[0])} was on its node"

    def _past_quota(self, workload, more):
        """A deleted queue takes its quota and its debts out of its cohort. Nobody can know of that at once."""
        queue, used = admission(workload)["clusterQueue"], self._used(without=workload)
        used[queue].update(read.usage(workload) - more)
        decided = read.condition(workload, "QuotaReserved").get("lastTransitionTime", _FOR_EVER)
        missed = [key for key, until in self._missed_until.items() if decided <= until and key != queue]
        accounts = self._last_known["Cohort"] | self._last_known["ClusterQueue"]
        verdicts = [
            read.past_quota(queue, more, {key: each for key, each in accounts.items() if key not in gone}, used)
            for size in range(len(missed) + 1)
            for gone in combinations(missed, size)
        ]
        return verdicts[0] if all(verdicts) else []

    # At rest

    def unsettled(self):
        """What is not yet as it must be once faults have stopped and no job comes or ends."""
        return [*self._broken_gangs(), *self._left_waiting(), *self._false_counts()]

    def unfinished(self):
        """What is not yet as it must be once every job has had the time to run."""
        found = [f"lost: Job {name(job)} has not completed" for job in self.all("Job") if not holds(job, "Complete")]
        found += [f"lost: Pod {name(pod)} has not ended" for pod in self.all("Pod") if is_live(pod)]
        found += [
            f"lost: Workload {name(w)} has not finished" for w in self.all("Workload") if not holds(w, "Finished")
        ]
        return [*found, *self._false_counts()]

    def _broken_gangs(self):
        workloads = {gang_of(each): each for each in self.all("Workload") if not holds(each, "Finished")}
        jobs = {uid(job): job for job in self.all("Job") if not read.has_ended(job)}
        of_pods = {gang_of(pod): pod for pod in self.all("Pod") if is_live(pod) and gang_of(pod)}
        for gang, body in (of_pods | workloads | jobs).items():
            workload, label = workloads.get(gang), f"{body['kind']} {name(body)}"
            if not workload:
                yield f"lost: {label} has no Workload"
                continue
            bound = sum(node_of(pod) in self.stored["Node"] for pod in self.pods_of(gang))
            needed = read.pods_needed(workload) if admission(workload) else 0
            if bound != needed or (needed and holds(workload, "Evicted")):
                yield f"partial gang: {label} has {bound} pods on nodes, and is admitted for {needed}"

    def _left_waiting(self):
        """It knows only the suite's kind of job: pods of one shape and one resource, in BestEffortFIFO queues."""
        accounts, used = self.stored["Cohort"] | self.stored["ClusterQueue"], self._used()
        free = {name(node): self._free(name(node)) for node in self.all("Node") if not node["spec"].get("taints")}

        def room_for(each, flavor=None):
            nodes = (node for node in free if not flavor or self._offers(node, flavor))
            return sum(min(free[node][resource] // size for resource, size in each.items()) for node in nodes)

        for pod in self.all("Pod"):
            if is_live(pod) and not (gang_of(pod) or node_of(pod)) and room_for(read.requests(pod["spec"])):
                yield f"lost: Pod {name(pod)} waits, though it fits"
        for workload in filter(_waits, self.all("Workload")):
            local_queue = self.stored["LocalQueue"].get(_local_queue(workload))
            queue = local_queue and local_queue["spec"]["clusterQueue"]
            each, count, _ = next(read.pod_sets(workload))
            selector = workload["spec"]["podSets"][0]["template"]["spec"].get("nodeSelector", {})
            for flavor, resource in read.quotas(accounts.get(queue, {})):
                if not selector.items() <= self._labels_of(flavor).items():
                    continue
                wanted = {(flavor, resource): each[resource] * count}
                if room_for(each, flavor) >= count and not read.past_quota(queue, wanted, accounts, used):
                    yield f"lost: Workload {name(workload)} waits, though it fits flavor {flavor}"

    def _false_counts(self):
        workloads, local_queues = self.all("Workload"), self.stored["LocalQueue"]
        for queue in (*self.all("ClusterQueue"), *local_queues.values()):
            key = name(queue)
            if queue["kind"] == "LocalQueue":
                own = {key}
                admitted = [each for each in workloads if admission(each) and _local_queue(each) == key]
            else:
                own = {local_queue for local_queue, body in local_queues.items() if body["spec"]["clusterQueue"] == key}
                admitted = [each for each in workloads if admission(each) and admission(each)["clusterQueue"] == key]
            used = sum(map(read.usage, admitted), Counter())
            true = {
                "pendingWorkloads": sum(_waits(each) and _local_queue(each) in own for each in workloads),
                "reservingWorkloads": len(admitted),
                "admittedWorkloads": len(admitted),
                "flavorsReservation": used,
                "flavorsUsage": used,
            }
            for field, value in true.items():
                said = queue.get("status", {}).get(field)
                said = _totals(said or ()) if field.startswith("flavors") else said
                if said != value:
                    yield f"false count: {queue['kind']} {key} has {field} {said}, not {value}"


def _booked(reservation):
    status = (reservation or {}).get("status", {})
    return set(status.get("nodes", ())) if status.get("phase") == "Active" else set()


def _waits(workload):
    return workload["spec"].get("active", True) and not admission(workload) and not holds(workload, "Finished")


def _local_queue(workload):
    return f"{workload['metadata']['namespace']}/{workload['spec']['queueName']}"


def _totals(flavors):
    pairs = ((flavor["name"], each) for flavor in flavors for each in flavor["resources"])
    return +Counter({(flavor, each["name"]): read.amount(each["total"]) for flavor, each in pairs})
