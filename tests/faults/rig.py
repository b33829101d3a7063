"""A control plane under a stream of jobs, with two replicas of bayplan that each reach it through a proxy."""

import json
import random
import time
from collections import Counter
from contextlib import ExitStack

from bayplan.install.rights import installation
from tests.faults import cluster
from tests.faults.checker import Checker
from tests.faults.history import APISERVER_FLAGS, History
from tests.support import jobs
from tests.support.controlplane import ControlPlane, write_kubeconfig
from tests.support.proxy import Proxy
from tests.support.scheduler import Scheduler

PATIENCE = 180.0  # seconds; less than `podsTimeout`, which would clear away a gang that is stuck

_TOKEN = "/api/v1/namespaces/bayplan-system/serviceaccounts/bayplan/token"
_LEASE = "kueue-system/c1f6bfd2.kueue.x-k8s.io"


class ViolationError(AssertionError):
    pass


def is_work(request):
    return request.is_write and "/leases" not in request.path


class Replica:
    def __init__(self, plane, proxy, folder, configuration):
        folder.mkdir()
        token = plane.api("POST", _TOKEN, {"spec": {"expirationSeconds": 86400}})["status"]["token"]
        self.proxy = proxy
        self.scheduler = Scheduler(write_kubeconfig(folder / "kubeconfig", proxy.cluster, {"token": token}), folder)
        self.started_at = time.monotonic()
        self.scheduler.start(*configuration)
        self.identity = None  # known once this process has written the lease
        self._asked = False  # this process has asked for the lease
        self.killed = False
        self.held = False  # it is not started again yet, so that it cannot be its own successor
        proxy.before.append(self._overhear)

    @property
    def is_up(self):
        """It leads or stands by. One that has ended is no standby, though it has yet to be started again."""
        return self._asked and not self.killed and self.scheduler.process.poll() is None

    def _overhear(self, request):
        if "/leases/" in request.path:
            self._asked = True
            if request.method == "PUT":
                self.identity = request.json["spec"].get("holderIdentity")

    def signal(self, number):
        self.scheduler.process.send_signal(number)

    def supervise(self, configuration):
        """Start it again once it has ended, as a Deployment would. Only a lost lease may end it."""
        self.proxy.requests.clear()
        if self.scheduler.process.poll() is None or self.held:
            return
        if not self.killed and "lost the lease" not in (last := self.scheduler.output[-4000:]).splitlines()[-1]:
            raise ViolationError(f"crash: a replica ended by itself:\n{last}")
        self.identity, self._asked, self.killed = None, False, False
        self.started_at = time.monotonic()
        self.scheduler.start(*configuration())


class Rig:
    def __init__(self, seed, folder, lease_seconds=None):
        """With no `lease_seconds`, the election has its default timing."""
        self.checker = Checker()
        self.failovers = []  # each with its kind of fault, in seconds
        self._seed, self._folder, self._lease_seconds = seed, folder, lease_seconds
        self._starts = Counter()  # by the number of bindings so far
        self._repairs = []  # each with the moment from which it is tried

    def __enter__(self):
        with ExitStack() as stack:
            self.plane = plane = stack.enter_context(ControlPlane(*APISERVER_FLAGS))
            self._history = stack.enter_context(History(plane.etcd_port))
            self._record = stack.enter_context((self._folder / "history.jsonl").open("w"))
            plane.install_crds(json.dumps({"apiVersion": "v1", "kind": "List", "items": installation()}))
            plane.start_controller_manager()
            self.api = cluster.Api(plane)
            self.replicas = []
            for title in ("first", "second"):
                proxy = stack.enter_context(Proxy(plane))
                self.replicas.append(replica := Replica(plane, proxy, self._folder / title, self._configuration()))
                stack.callback(replica.scheduler.stop)
            for body in cluster.FIXTURES:
                plane.api("POST", cluster.path(body, collection=True), body)
            timing = random.Random(f"timing {self._seed}")
            self.kubelets = cluster.Kubelets(self.api, self.checker, timing)
            self.users = cluster.Users(self.api, self.checker, timing, random.Random(f"work {self._seed}"))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error):
        self._stack.__exit__(*error)

    def _configuration(self):
        """For one start. A short lease doubles while starts bring no binding: a busy machine may never renew it."""
        election, bindings = {}, self.checker.counts["bindings"]
        self._starts[bindings] += 1
        if self._lease_seconds:
            seconds = self._lease_seconds * 2 ** max(0, self._starts[bindings] - (1 if bindings else 2))
            election = {"leaseDuration": f"{seconds}s", "renewDeadline": f"{seconds * 0.75}s", "retryPeriod": "250ms"}
        return jobs.settings(repairTimeout="3s"), jobs.kueue_configuration(leaderElection=election)

    @property
    def leader(self):
        holder = self.checker.stored["Lease"].get(_LEASE, {}).get("spec", {}).get("holderIdentity")
        return next((each for each in self.replicas if holder and each.identity == holder and not each.killed), None)

    def repair(self, seconds, act):
        """Undo a fault after a while, during which others may come. `act` is tried until it returns true."""
        self._repairs.append((time.monotonic() + seconds, act))

    def until_repaired(self):
        self.until(lambda: not self._repairs, "stalled: the faults were not undone")

    def until(self, predicate, problem):
        """Keep the cluster going until the predicate's first true value. `problem` may be a function."""
        deadline = time.monotonic() + PATIENCE
        while not (value := predicate()):
            if time.monotonic() > deadline:
                raise ViolationError(problem() if callable(problem) else problem)
            self._step()
        return value

    def carry_on(self, seconds):
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() >= end, "")

    def until_clear(self, judge):
        """Until the judge has found nothing wrong for a whole second."""
        wrong_at, found = time.monotonic(), []

        def is_clear():
            nonlocal wrong_at, found
            if wrong := judge() or (["stalled: a job is not yet submitted"] if self.users.submitting else []):
                wrong_at, found = time.monotonic(), wrong
            return time.monotonic() > wrong_at + 1

        self.until(is_clear, lambda: "\n".join(found))

    def _step(self):
        time.sleep(0.05)
        for change in self._history.news():
            self.checker.take(*change)
            print(json.dumps(change), file=self._record)
        if self.checker.violations:
            raise ViolationError("\n".join(self.checker.violations))
        for replica in self.replicas:
            replica.supervise(self._configuration)
        for repair in list(self._repairs):
            if time.monotonic() >= repair[0] and repair[1]():
                self._repairs.remove(repair)
        self.kubelets.step()
        self.users.step()
