"""What the checker reads in API objects, with arithmetic of its own."""

import json
import re
from collections import Counter
from fractions import Fraction

GROUP = "kueue.x-k8s.io/pod-group-name"
QUEUE = "kueue.x-k8s.io/queue-name"

_SUFFIXES = {"": 1, "m": Fraction(1, 1000), "k": 1000, "M": 10**6, "G": 10**9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}


def amount(quantity):
    number, suffix = re.fullmatch(r"([\d.]+)(\D*)", str(quantity)).groups()
    return Fraction(number) * _SUFFIXES[suffix]


def name(body):
    meta = body["metadata"]
    return f"{meta['namespace']}/{meta['name']}" if meta.get("namespace") else meta["name"]


def uid(body):
    return body["metadata"]["uid"]


def condition(body, kind):
    return next((each for each in body.get("status", {}).get("conditions", ()) if each["type"] == kind), {})


def holds(body, kind):
    return condition(body, kind).get("status") == "True"


def node_of(pod):
    return pod["spec"].get("nodeName")


def is_live(pod):
    return pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")


def is_leaving(body):
    return "deletionTimestamp" in body["metadata"]


def has_ended(job):
    return holds(job, "Complete") or holds(job, "Failed")


def requests(pod_spec):
    total = Counter()
    for container in pod_spec["containers"]:
        given = container.get("resources", {})
        total.update({key: amount(each) for key, each in (given.get("limits", {}) | given.get("requests", {})).items()})
    return total


def gang_of(body):
    """What a Job, its Workload and its pods have in common. None for a pod that is not queued."""
    meta = body["metadata"]
    labels, owners = meta.get("labels", {}), meta.get("ownerReferences", ())
    if body["kind"] == "Job":
        return uid(body)
    if job := next((owner["uid"] for owner in owners if owner["kind"] == "Job"), None):
        return job
    if body["kind"] == "Workload":
        return owners[0]["uid"] if owners and owners[0].get("controller") else name(body)
    if GROUP in labels:
        return f"{meta['namespace']}/{labels[GROUP]}"
    return uid(body) if QUEUE in labels else None


def admission(workload):
    """None unless it holds quota."""
    return None if not workload or holds(workload, "Finished") else workload.get("status", {}).get("admission")


def pod_sets(workload):
    """For each: what one pod requests, how many pods it still needs, and its flavors if it is admitted."""
    done = {each["name"]: each["count"] for each in workload.get("status", {}).get("reclaimablePods", ())}
    granted = {each["name"]: each for each in (admission(workload) or {}).get("podSetAssignments", ())}
    for asked in workload["spec"]["podSets"]:
        grant = granted.get(asked["name"], asked)
        count = min(grant["count"], asked["count"] - done.get(asked["name"], 0))
        yield requests(asked["template"]["spec"]), count, grant.get("flavors", {})


def pods_needed(workload):
    return sum(count for _, count, _ in pod_sets(workload))


def _plan(workload):
    plan = json.loads(workload["metadata"].get("annotations", {}).get("bayplan.dev/plan", '{"podSets": []}'))
    return [each.get("nodes", {}) for each in plan["podSets"]]


def pods_planned(workload):
    return sum(sum(nodes.values()) for nodes in _plan(workload))


def nodes_planned(workload):
    return {node for nodes in _plan(workload) for node in nodes}


def usage(workload):
    """By flavor and resource. It comes from the templates, since `resourceUsage` is only the scheduler's word."""
    used = Counter()
    for each, count, flavors in pod_sets(workload) if admission(workload) else ():
        used.update({(flavors.get(resource), resource): size * count for resource, size in each.items()})
    return +used


def quotas(account):
    """Of a ClusterQueue or Cohort, by flavor and resource."""
    groups = account.get("spec", {}).get("resourceGroups", ())
    return {
        (flavor["name"], quota["name"]): {key: amount(value) for key, value in quota.items() if key != "name"}
        for group in groups
        for flavor in group["flavors"]
        for quota in flavor["resources"]
    }


def past_quota(queue, wanted, accounts, used):
    """The accounts that would be past their limits if `queue` used `wanted` more.

    `accounts` are ClusterQueues and Cohorts by name, and `used` is each queue's usage. Each account passes its parent
    a surplus up to its lending limit, or a debt.
    """
    specs = {key: body.get("spec", {}) for key, body in accounts.items()}
    parents = {key: spec.get("cohortName") or spec.get("parentName") for key, spec in specs.items()}

    def quota(account, budget):
        return quotas(accounts.get(account, {})).get(budget, {})

    def balance(account, budget, extra):
        left = quota(account, budget).get("nominalQuota", 0) - used.get(account, {}).get(budget, 0)
        for child in (child for child, parent in parents.items() if parent == account):
            spare = balance(child, budget, extra)
            left += min(spare, quota(child, budget).get("lendingLimit", spare))
        return left - (extra if account == queue else 0)

    found = []
    for budget, extra in wanted.items():
        account = queue
        while account:
            after, parent = balance(account, budget, extra), parents.get(account)
            may_borrow = parent and (account != queue or quota(account, budget))
            debt = quota(account, budget).get("borrowingLimit", -after) if may_borrow else 0
            if after < min(-debt, balance(account, budget, 0)):
                found.append(f"{account} is {-debt - after} past its quota of {budget[1]} in flavor {budget[0]}")
            account = parent
    return found
