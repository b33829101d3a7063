"""Judges a scene from its objects alone, with arithmetic of its own."""

from collections import Counter

from bayplan.model.quantity import exact
from bayplan.objects import kinds
from bayplan.plugins.dra.objects.catalog import CLAIM, SLICE
from tests.support import hami
from tests.support.claims import overcommitted_devices
from tests.support.scenes import GPU, owner, true


def size(spec):
    limits = spec["containers"][0]["resources"]["limits"]
    return Counter({GPU: int(limits[GPU]), "cpu": int(limits["cpu"])})


def assignment(workload):
    return workload["status"]["admission"]["podSetAssignments"][0]


def holds_quota(workload):
    return "admission" in workload.get("status", {}) and not true(workload, "Finished")


class Audit:
    def __init__(self, scene):
        self.scene = scene
        self.nodes = {each["metadata"]["name"]: each for each in scene.all(kinds.NODE)}
        self.admitted = {owner(each): each for each in scene.all(kinds.WORKLOAD) if holds_quota(each)}
        self.accounts = {}  # by name: the parent, and the GPU quota by flavor
        for each in (*scene.all(kinds.COHORT), *scene.all(kinds.CLUSTER_QUEUE)):
            spec = each["spec"]
            flavors = [flavor for group in spec.get("resourceGroups", ()) for flavor in group["flavors"]]
            quotas = {flavor["name"]: flavor["resources"][-1] for flavor in flavors}
            self.accounts[each["metadata"]["name"]] = (spec.get("cohortName") or spec.get("parentName"), quotas)

    def free(self, without=()):
        free = {
            name: Counter({resource: int(node["status"]["allocatable"][resource]) for resource in (GPU, "cpu")})
            for name, node in self.nodes.items()
        }
        for pod in self.scene.live_pods():
            if owner(pod) not in without:
                free[pod["spec"]["nodeName"]].subtract(size(pod["spec"]))
        return free

    def usage(self, without=()):
        used = Counter()
        for name, workload in self.admitted.items():
            if name not in without:
                granted = assignment(workload)
                queue = workload["status"]["admission"]["clusterQueue"]
                used[queue, granted["flavors"][GPU]] += exact(granted["resourceUsage"][GPU])
        return used

    def within_quota(self, used, flavor):
        """By balances: each account passes its parent a surplus up to its lending limit, or a debt."""
        sound = True

        def balance(name):
            nonlocal sound
            parent, quotas = self.accounts[name]
            quota = quotas.get(flavor, {})
            children = [child for child, (above, _) in self.accounts.items() if above == name]
            left = exact(quota.get("nominalQuota", 0)) - used[name, flavor] + sum(map(balance, children))
            sound &= left >= (-quota.get("borrowingLimit", 10**9) if parent else 0)
            return min(left, quota.get("lendingLimit", left))

        for name, (parent, _) in self.accounts.items():
            if not parent:
                balance(name)
        return sound

    def fitting(self, spec, flavor=None, without=()):
        """How many such pods the nodes could take."""
        wanted = +size(spec)
        return sum(
            min(free[resource] // amount for resource, amount in wanted.items())
            for name, free in self.free(without).items()
            if flavor in (None, self.nodes[name]["metadata"]["labels"]["pool"])
        )

    def could_start(self, workload, flavor, count, without=()):
        spec = workload["spec"]["podSets"][0]["template"]["spec"]
        used = self.usage(without) + Counter({(workload["spec"]["queueName"], flavor): size(spec)[GPU] * count})
        return self.within_quota(used, flavor) and self.fitting(spec, flavor, without) >= count

    def waiting_jobs(self):
        workloads = self.scene.all(kinds.WORKLOAD)
        return [w for w in workloads if not holds_quota(w) and not true(w, "Finished") and w["spec"]["active"]]

    def waiting_pods(self):
        return [pod for pod in self.scene.all(kinds.POD) if pod["status"]["phase"] == "Pending"]

    def overcommitted_cards(self):
        found = overcommitted_devices(self.scene.all(SLICE), self.scene.all(CLAIM))
        return found + hami.overcommitted_cards(self.nodes.values(), self.scene.all(kinds.POD))

    def check_admitted_means_running(self):
        assert all(min(free.values()) >= 0 for free in self.free().values())
        assert not self.overcommitted_cards()
        assert all(self.within_quota(self.usage(), flavor) for flavor in "ab")
        jobs = {each["metadata"]["name"] for each in self.scene.all(kinds.JOB)}
        running = {name: nodes for name, nodes in self.scene.nodes().items() if name in jobs}
        assert {name: len(nodes) for name, nodes in running.items()} == {
            name: assignment(workload)["count"] for name, workload in self.admitted.items()
        }
        for name, nodes in running.items():
            pools = {self.nodes[node]["metadata"]["labels"]["pool"] for node in nodes}
            assert pools == {assignment(self.admitted[name])["flavors"][GPU]}
        assert not [pod for pod in self.scene.all(kinds.POD) if pod["status"].get("reason") == "TopologyAffinityError"]
