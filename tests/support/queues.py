"""Kueue's queue objects, for tests of what reads or stores them."""

V1BETA2 = "kueue.x-k8s.io/v1beta2"
V1BETA1 = "kueue.x-k8s.io/v1beta1"


def manifest(kind, version=V1BETA2, name="team", **spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def cpu_groups(nominal=4, flavors=("spot",), **limits):
    quota = {"name": "cpu", "nominalQuota": nominal, **limits}
    return [{"coveredResources": ["cpu"], "flavors": [{"name": name, "resources": [quota]} for name in flavors]}]


# Between them these set every field of each kind's spec.
FULL_FLAVOR = manifest(
    "ResourceFlavor",
    nodeLabels={"pool": "spot", "example.com/gpu": "a100"},
    nodeTaints=[{"key": "spot", "value": "true", "effect": "NoSchedule", "timeAdded": "2026-01-01T00:00:00Z"}],
    tolerations=[{"key": "gpu", "operator": "Equal", "value": "a100", "effect": "NoExecute", "tolerationSeconds": 5}],
    topologyName="racks",
)
FULL_COHORT = manifest(
    "Cohort",
    parentName="company",
    resourceGroups=cpu_groups("1500m", borrowingLimit=2, lendingLimit=3),
    fairSharing={"weight": "500m"},
)
FULL_CLUSTER_QUEUE = manifest(
    "ClusterQueue",
    cohortName="company",
    resourceGroups=cpu_groups(4, ("spot", "owned"), borrowingLimit="0.5", lendingLimit=1),
    namespaceSelector={
        "matchLabels": {"team": "ml"},
        "matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["test"]}],
    },
    queueingStrategy="StrictFIFO",
    flavorFungibility={
        "whenCanBorrow": "TryNextFlavor",
        "whenCanPreempt": "TryNextFlavor",
        "preference": "PreemptionOverBorrowing",
    },
    preemption={
        "reclaimWithinCohort": "Any",
        "withinClusterQueue": "LowerOrNewerEqualPriority",
        "borrowWithinCohort": {"policy": "LowerPriority", "maxPriorityThreshold": 100},
    },
    stopPolicy="HoldAndDrain",
    fairSharing={"weight": 2},
    admissionChecksStrategy={"admissionChecks": [{"name": "budget"}, {"name": "provision", "onFlavors": ["spot"]}]},
    admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"},
    concurrentAdmissionPolicy={
        "migration": {"mode": "TryPreferredFlavors", "constraints": {"lastAcceptableFlavorName": "spot"}}
    },
)
FULL_LOCAL_QUEUE = manifest("LocalQueue", clusterQueue="gpus", stopPolicy="Hold", fairSharing={"weight": "3"})
PRIORITY_CLASS = {
    "apiVersion": V1BETA2,
    "kind": "WorkloadPriorityClass",
    "metadata": {"name": "low"},
    "value": -5,
    "description": "Yields to everything.",
}
