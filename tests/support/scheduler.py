"""A `bayplan run` process, and checks of its work that use API objects alone."""

import json
import subprocess
import sys
import time
from collections import Counter
from functools import cache
from pathlib import Path

from bayplan.model.quantity import exact
from bayplan.objects.hami.requests import OWN_RESOURCES
from tests.support.controlplane import wait_until
from tests.support.forked import Forked
from tests.support.jobs import GPU

BAYPLAN = Path(sys.executable).with_name("bayplan")


def bayplan(*arguments, stdin=None):
    return subprocess.run([BAYPLAN, *arguments], input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


@cache
def own_crds():
    return bayplan("manifests", "--crds")


class Scheduler:
    def __init__(self, kubeconfig, folder):
        self.process = None
        self.command = [BAYPLAN, "run", "--validate"]
        self.starts, self.started_at = 0, 0.0
        self._kubeconfig = kubeconfig
        self._config, self._log = folder / "config.yaml", folder / "bayplan.log"
        self._log.touch()
        self._killed = False

    def start(self, *configuration):
        """With no configuration, that of the last start."""
        if configuration:
            self._config.write_text("\n---\n".join(map(json.dumps, configuration)))
        self.starts, self.started_at = self.starts + 1, time.monotonic()
        options = ["--config", self._config] if self._config.exists() else []
        command = [*self.command, "--kubeconfig", self._kubeconfig, *options]
        if command[0] == BAYPLAN:
            self.process = Forked(command[1:], self._log)
            return
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def kill(self):
        """SIGKILL. `keep_alive` starts it again, as a Deployment would."""
        self.stop()
        self._killed = True

    def stop(self):
        if process := self.process:
            self.process = None
            process.kill()
            process.wait()

    def keep_alive(self):
        if self._killed:
            self._killed = False
            self.start()
        elif (process := self.process) and process.poll() is not None and process is self.process:
            raise AssertionError(f"bayplan run ended by itself:\n{self.output[-4000:]}")

    @property
    def output(self):
        return self._log.read_text()

    @property
    def log(self):
        return [json.loads(line) for line in self.output.split("\n")[:-1]]

    def wait_for_log(self, text):
        wait_until(lambda: self.keep_alive() or text in self.output, lambda: f"{text!r} in:\n{self.output}")


def condition(body, kind):
    """Empty if it has none."""
    return next((each for each in body.get("status", {}).get("conditions", ()) if each["type"] == kind), {})


def holds(body, kind):
    return condition(body, kind).get("status") == "True"


def is_live(pod):
    return pod["status"]["phase"] not in ("Succeeded", "Failed")


def overcommitted_nodes(nodes, pods):
    used = Counter()
    for pod in filter(is_live, pods):
        mappings = pod["status"].get("extendedResourceClaimStatus", {}).get("requestMappings", ())
        claimed = {each["resourceName"] for each in mappings}  # these come from devices, which no node counts
        for container in pod["spec"]["containers"]:
            for resource, amount in container["resources"].get("requests", {}).items():
                if resource not in claimed and resource not in OWN_RESOURCES:
                    used[pod["spec"].get("nodeName"), resource] += exact(amount)
    room = {node["metadata"]["name"]: node["status"]["allocatable"] for node in nodes}
    return [
        f"node {name} has {amount} {resource} in use"
        for (name, resource), amount in used.items()
        if name in room and amount > exact(room[name][resource])
    ]


def _admission(workload):
    return None if holds(workload, "Finished") else workload.get("status", {}).get("admission")


def _pods_needed(workload, index=0):
    asked = workload["spec"]["podSets"][index]
    done = sum(each["count"] for each in workload["status"].get("reclaimablePods", ()) if each["name"] == asked["name"])
    return min(_admission(workload)["podSetAssignments"][index]["count"], asked["count"] - done)


def _usage(workloads):
    """GPUs by flavor, of admitted Workloads."""
    used = Counter()
    for workload in workloads:
        for index, granted in enumerate(_admission(workload)["podSetAssignments"]):
            (container, *_) = workload["spec"]["podSets"][index]["template"]["spec"]["containers"]
            limits = container["resources"]["limits"]
            whole = OWN_RESOURCES.isdisjoint(limits)
            each = int(limits[GPU]) if whole else exact(granted["resourceUsage"][GPU]) / granted["count"]
            used[granted["flavors"][GPU]] += each * _pods_needed(workload, index)
    return used


def _admitted_by(name, workloads):
    return [each for each in workloads if _admission(each) and _admission(each)["clusterQueue"] == name]


def overcommitted_quota(cohorts, cluster_queues, workloads):
    parents = {each["metadata"]["name"]: each["spec"].get("parentName") for each in cohorts}
    spare = Counter()
    for queue in cluster_queues:
        name, spec = queue["metadata"]["name"], queue["spec"]
        used, root = _usage(_admitted_by(name, workloads)), spec.get("cohortName", name)
        for _ in parents:
            root = parents.get(root) or root
        for flavor in spec["resourceGroups"][0]["flavors"]:
            nominal = max(0, int(flavor["resources"][0]["nominalQuota"]))
            spare[root, flavor["name"]] += nominal - used[flavor["name"]]
    return [f"{name} is {-left} past its quota of {flavor}" for (name, flavor), left in spare.items() if left < 0]


def broken_gangs(jobs, workloads, pods):
    def owner(body):
        return body["metadata"].get("ownerReferences", [{}])[0].get("uid")

    bound = Counter(owner(pod) for pod in pods if is_live(pod) and pod["spec"].get("nodeName"))
    needed = Counter({owner(each): _pods_needed(each) for each in workloads if _admission(each)})
    return [
        f"job {meta['name']} has {bound[meta['uid']]} pods bound, and is admitted for {needed[meta['uid']]}"
        for meta in (job["metadata"] for job in jobs)
        if bound[meta["uid"]] != needed[meta["uid"]]
    ]


def false_counts(cluster_queues, local_queues, workloads):
    def waiting_in(names):
        waiting = (each for each in workloads if not _admission(each) and not holds(each, "Finished"))
        return [each for each in waiting if each["spec"]["active"] and each["spec"]["queueName"] in names]

    def check(queue, waiting, admitted):
        status = queue.get("status", {})
        said = [status.get(f"{word}Workloads") for word in ("pending", "reserving", "admitted")]
        for field in ("flavorsReservation", "flavorsUsage"):
            said.append(+Counter({each["name"]: int(each["resources"][0]["total"]) for each in status.get(field, ())}))
        true = [len(waiting), len(admitted), len(admitted), +_usage(admitted), +_usage(admitted)]
        return [] if said == true else [f"{queue['kind']} {queue['metadata']['name']} says {said}, not {true}"]

    faults = []
    for queue in cluster_queues:
        name = queue["metadata"]["name"]
        names = [each["metadata"]["name"] for each in local_queues if each["spec"]["clusterQueue"] == name]
        faults += check(queue, waiting_in(names), _admitted_by(name, workloads))
    for queue in local_queues:
        name = queue["metadata"]["name"]
        admitted = [each for each in workloads if _admission(each) and each["spec"]["queueName"] == name]
        faults += check(queue, waiting_in([name]), admitted)
    return faults
