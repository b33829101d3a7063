"""The cluster's other parties: its admin's nodes and queues, its kubelets, and users with a stream of jobs."""

import http.client
import itertools
import time
from collections import Counter, defaultdict

from bayplan.live.standby import FEW
from tests.faults.objects import GROUP, QUEUE, gang_of, holds, is_leaving, is_live, node_of, uid
from tests.support import jobs
from tests.support.controlplane import ApiError

UNAVAILABLE = (OSError, http.client.HTTPException, ApiError)
PROBE = "probe"  # the node, and the prefix of the pods, by which a failover is timed

_TEAMS = {"red": "north", "blue": "north", "solo": "south"}  # each one's namespace
_BACKLOG = 10  # jobs that wait or run
_LONG_AGO = "2020-01-01T00:00:00Z"


def _queue(team, a, b, **spec):
    made = jobs.cluster_queue(team, flavors="ab", **spec)
    for flavor, quota in zip(made["spec"]["resourceGroups"][0]["flavors"], (a, b), strict=True):
        flavor["resources"] = [{"name": jobs.GPU, **quota}]
    return made


def _in(namespace, body):
    return body | {"metadata": body["metadata"] | {"namespace": namespace}}


_PREEMPTS = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
# Pool a has more quota than GPUs, and pool b more GPUs than quota, so that each limit is the one that binds somewhere.
NODES = [jobs.node(f"{pool}{number}", pool=pool) for pool, size in (("a", 4), ("b", 3)) for number in range(size)]
QUEUES = [
    _queue("red", {"nominalQuota": 6}, {"nominalQuota": 4, "lendingLimit": 2}, cohortName="all", preemption=_PREEMPTS),
    _queue(
        "blue", {"nominalQuota": 6, "borrowingLimit": 3}, {"nominalQuota": 2}, cohortName="all", preemption=_PREEMPTS
    ),
    _queue("solo", {"nominalQuota": 6}, {"nominalQuota": 2}, preemption={"withinClusterQueue": "LowerPriority"}),
    *(_in(namespace, jobs.local_queue(team)) for team, namespace in _TEAMS.items()),
]
FIXTURES = [
    *({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": each}} for each in sorted(set(_TEAMS.values()))),
    *(jobs.flavor(pool) for pool in "ab"),
    jobs.cohort("all"),
    jobs.job_priority("high", 100),
    jobs.pod_priority("urgent", 100),
    jobs.node(PROBE, gpus=0, pool=PROBE),
    *NODES,
    *QUEUES,
    # With so many pods, a standby that takes over catches up on its watch of them instead of listing them again.
    *(_in("default", jobs.pod(f"other-{number}", schedulerName="other")) for number in range(FEW + 1)),
]


def path(body, *, collection=False):
    version, meta, kind = body["apiVersion"], body["metadata"], body["kind"].lower()
    root = "/api/v1" if version == "v1" else f"/apis/{version}"
    scope = f"/namespaces/{meta['namespace']}" if meta.get("namespace") else ""
    return f"{root}{scope}/{kind}{'es' if kind.endswith('s') else 's'}" + ("" if collection else f"/{meta['name']}")


def probe(number):
    container = {"name": "main", "image": "none", "resources": {"requests": {"cpu": "1m"}}}
    return _in("default", jobs.pod(f"{PROBE}-{number}", nodeSelector={"pool": PROBE}, containers=[container]))


class Api:
    """Writes as an admin. Each says whether it worked, since the API server may be down or the object gone."""

    def __init__(self, plane):
        self._plane = plane

    def send(self, method, where, body, *, fine=()):
        try:
            self._plane.api(method, where, body)
        except ApiError as error:
            if error.status in (400, 422):
                raise
            return error.status in fine
        except UNAVAILABLE:
            return False
        return True

    def create(self, body):
        return self.send("POST", path(body, collection=True), body, fine=(409,))

    def patch(self, body, **fields):
        return self.send("PATCH", path(body) + ("/status" if "status" in fields else ""), fields)

    def delete(self, body, **options):
        return self.send("DELETE", path(body), {"propagationPolicy": "Background", **options})


class _Party:
    def __init__(self, api, seen, chance):
        self._api, self._seen, self._chance = api, seen, chance
        self._due = {}
        self._done = set()

    def _after(self, what, shortest, longest):
        """Whether a random while has passed since this was first asked."""
        if what not in self._due:
            self._due[what] = time.monotonic() + self._chance.uniform(shortest, longest)
        return time.monotonic() >= self._due[what]

    def _once(self, what, act):
        """What has been seen lags behind what was written."""
        if what not in self._done and act():
            self._done.add(what)


class Kubelets(_Party):
    """A gang's pods succeed only once all of them run, so a partial gang never ends by itself."""

    frozen = False  # no pod succeeds

    def step(self):
        gangs = defaultdict(list)
        for pod in self._seen.all("Pod"):
            if not (node_of(pod) or is_leaving(pod)):
                continue
            if node_of(pod) not in self._seen.stored["Node"]:  # or on none: the pod garbage collector's work, sooner
                if self._after((uid(pod), "collect"), 0, 2):
                    self._remove(pod)
            elif is_leaving(pod):
                if self._after((uid(pod), "stop"), 0, 1):
                    self._remove(pod)
            elif pod["status"]["phase"] == "Pending":
                self._report(pod, "Running")
            elif pod["status"]["phase"] == "Running":
                gangs[gang_of(pod) or uid(pod)].append(pod)
        sizes = {uid(job): _pods_at_once(job) for job in self._seen.all("Job")}
        sizes |= {gang_of(pod): _group_size(pod) for pod in self._seen.all("Pod") if _group_size(pod)}
        for gang, pods in () if self.frozen else gangs.items():
            if len(pods) >= sizes.get(gang, 1) or all((uid(pod), "run") in self._due for pod in pods):
                for pod in pods:
                    if self._after((uid(pod), "run"), 0.3, 2):
                        self._report(pod, "Succeeded")

    def _report(self, pod, phase):
        ready = {"type": "Ready", "status": str(phase == "Running")}
        conditions = [each for each in pod["status"].get("conditions", ()) if each["type"] != "Ready"]
        status = {"phase": phase, "conditions": [*conditions, ready]}
        if phase == "Failed":  # dated long ago, so that the job controller replaces it without its backoff
            ended = {"terminated": {"exitCode": 1, "finishedAt": _LONG_AGO}}
            container = {"name": "main", "image": "none", "imageID": "", "ready": False, "restartCount": 0}
            status["containerStatuses"] = [container | {"state": ended}]
        self._once((uid(pod), phase), lambda: self._api.patch(pod, metadata={"uid": uid(pod)}, status=status))

    def _remove(self, pod):
        if is_live(pod):
            self._report(pod, "Failed")
        else:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": uid(pod)}}
            self._once((uid(pod), "remove"), lambda: self._api.delete(pod, **options))


def _pods_at_once(job):
    return min(job["spec"]["parallelism"], job["spec"]["completions"] - job["status"].get("succeeded", 0))


def _group_size(pod):
    return int(pod["metadata"].get("annotations", {}).get("kueue.x-k8s.io/pod-group-total-count", 0))


class Users(_Party):
    """They keep a backlog of work, and clear away what has ended."""

    paused = False  # nothing is submitted

    def __init__(self, api, seen, chance, work):
        """`work` draws the jobs, so that they do not depend on the timing."""
        super().__init__(api, seen, chance)
        self.submitted = Counter()
        self._work = work
        self._numbers = itertools.count(1)
        self._unsent = []

    def step(self):
        pods = [pod for pod in self._seen.all("Pod") if not pod["metadata"].get("ownerReferences")]
        open_jobs = [job for job in self._seen.all("Job") if not holds(job, "Complete")]
        backlog = len(open_jobs) + len({gang_of(pod) or uid(pod) for pod in pods if is_live(pod)})
        if not (self.paused or self._unsent) and backlog < _BACKLOG:
            self._unsent = self._draw()
        while self._unsent and self._api.create(self._unsent[0]):
            del self._unsent[0]
        self._clear_away(pods)

    @property
    def submitting(self):
        return bool(self._unsent)

    def _clear_away(self, pods):
        """Only once its Workload says that it has finished, so that one that never does is noticed."""
        workloads = {gang_of(each): each for each in self._seen.all("Workload")}
        finished = {gang for gang, each in workloads.items() if holds(each, "Finished")}
        ended = [job for job in self._seen.all("Job") if holds(job, "Complete") and uid(job) in finished]
        groups = defaultdict(list)
        for pod in pods:
            groups[gang_of(pod) or uid(pod)].append(pod)
        for gang, members in groups.items():
            broken = any(is_leaving(pod) or pod["status"]["phase"] == "Failed" for pod in members)
            short = len(members) < _group_size(members[0]) and gang not in map(gang_of, self._unsent)
            over = not any(map(is_live, members)) and (gang in finished or gang not in workloads)
            if broken or over or (short and self._after((gang, "short"), 2, 2)):  # nobody replaces a group's pods
                ended += members
        for body in ended:
            self._once((uid(body), "delete"), lambda body=body: self._api.delete(body))

    def _draw(self):
        draw, number = self._work, next(self._numbers)
        team = draw.choice(list(_TEAMS))
        pods, gpus = draw.choice([(1, 1), (1, 4), (2, 1), (2, 2), (2, 3), (3, 1), (3, 2), (4, 1), (5, 1)])
        (kind,) = draw.choices(["job", "waves", "shrinkable", "group", "queued", "lone"], [10, 2, 2, 2, 1, 2])
        title, urgent = f"{kind}-{number}", draw.random() < 0.25
        self.submitted[kind] += 1
        if kind == "lone":
            made = [jobs.pod(title, gpus, **({"priorityClassName": "urgent"} if urgent else {}))]
        elif kind == "queued":
            made = [jobs.pod(title, gpus, {QUEUE: team})]
        elif kind == "group":
            made = [jobs.pod(f"{title}-{index}", gpus, {QUEUE: team, GROUP: title}) for index in range(pods)]
            for pod in made:
                pod["metadata"]["annotations"] = {"kueue.x-k8s.io/pod-group-total-count": str(pods)}
        else:
            spec = {
                "completions": pods + (kind == "waves"),
                "completionMode": draw.choice(["Indexed", "NonIndexed"]),
                "podReplacementPolicy": draw.choice(["Failed", "Failed", "Failed", "TerminatingOrFailed"]),
                "backoffLimit": 1000,
            }
            least = (pods + 1) // 2 if kind == "shrinkable" else None
            made = [jobs.job(title, pods, gpus, team, priority="high" if urgent else None, at_least=least, **spec)]
        return [_in(_TEAMS[team], body) for body in made]
