"""Racks, volumes and devices as users and drivers write them."""

from collections import Counter

from bayplan.model.quantity import exact
from tests.support.queues import manifest

HOST = "kubernetes.io/hostname"
DRIVER = "gpu.example.com"
_STORAGE, _DRA = "storage.k8s.io/v1", "resource.k8s.io/v1"


def _object(version, kind, name, **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


def with_spec(job, **fields):
    job["spec"]["template"]["spec"].update(fields)
    return job


# Racks


def topology(*levels, name="racks"):
    return manifest("Topology", name=name, levels=[{"nodeLabel": level} for level in levels])


def racked_flavor(name="any", topology="racks"):
    return manifest("ResourceFlavor", name=name, nodeLabels={"pool": "a"}, topologyName=topology)


def close(job, **annotations):
    """`required_topology="rack"` stands for kueue.x-k8s.io/podset-required-topology."""
    marks = {f"kueue.x-k8s.io/podset-{key.replace('_', '-')}": str(value) for key, value in annotations.items()}
    job["spec"]["template"].setdefault("metadata", {})["annotations"] = marks
    return job


# Volumes


def storage_class(name="local", provisioner="kubernetes.io/no-provisioner", mode="WaitForFirstConsumer", **fields):
    return _object(_STORAGE, "StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, **fields)


def volume(name, node, size="10Gi", storage_class="local"):
    only = {"nodeSelectorTerms": [{"matchExpressions": [{"key": HOST, "operator": "In", "values": [node]}]}]}
    spec = {"capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"], "storageClassName": storage_class}
    source = {"csi": {"driver": "disk.example.com", "volumeHandle": name}, "nodeAffinity": {"required": only}}
    return _object("v1", "PersistentVolume", name, spec=spec | source)


def claim_spec(storage_class="local", size="1Gi", mode="ReadWriteOnce"):
    return {"accessModes": [mode], "storageClassName": storage_class, "resources": {"requests": {"storage": size}}}


def volume_claim(name, **spec):
    return _object("v1", "PersistentVolumeClaim", name, spec=claim_spec(**spec))


def mounting(claim):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]


def scratch(**spec):
    return [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec(**spec)}}}]


def attach_limit(node, count, driver="disk.example.com"):
    drivers = [{"name": driver, "nodeID": node, "allocatable": {"count": count}}]
    return _object(_STORAGE, "CSINode", node, spec={"drivers": drivers})


# Devices


def selectors(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name="gpu", driver=DRIVER, **spec):
    return _object(_DRA, "DeviceClass", name, spec={"selectors": selectors(f"device.driver == '{driver}'"), **spec})


def device(name, **fields):
    return {"name": name, **fields}


def devices(node, found, **spec):
    """`found` is a number, or the devices."""
    found = [device(f"gpu-{n}") for n in range(found)] if isinstance(found, int) else found
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    return _object(
        _DRA, "ResourceSlice", node, spec={"driver": DRIVER, "nodeName": node, "pool": pool, "devices": found} | spec
    )


def asking(count=1, **fields):
    return {"name": "gpus", "exactly": {"deviceClassName": "gpu", "count": count, **fields}}


def claim_template(name="gpus", *requests, **fields):
    spec = {"devices": {"requests": list(requests) or [asking()], **fields}}
    return _object(_DRA, "ResourceClaimTemplate", name, spec={"spec": spec})


def device_claim(name, *requests):
    return _object(_DRA, "ResourceClaim", name, spec={"devices": {"requests": list(requests) or [asking()]}})


def claiming(template="gpus"):
    return [{"name": "gpus", "resourceClaimTemplateName": template}]


def sharing(claim):
    return [{"name": "gpus", "resourceClaimName": claim}]


def allocated(claims):
    """Each allocated device as pool/name, once for each time that it is given."""
    allocations = (claim.get("status", {}).get("allocation") for claim in claims)
    results = (result for each in allocations if each for result in each["devices"]["results"])
    return sorted(f"{result['pool']}/{result['device']}" for result in results)


# Shares of cards


def shared_card(name, memory="40Gi", **fields):
    return device(name, allowMultipleAllocations=True, capacity={"memory": {"value": memory}}, **fields)


def shared_cards(node, count, memory="40Gi"):
    return devices(node, [shared_card(f"gpu-{n}", memory) for n in range(count)])


def share_template(memory, count=1):
    """A template that is named after its size, in lower case."""
    return claim_template(memory.lower(), asking(count, capacity={"requests": {"memory": memory}}))


def partition(name, card, gibibytes, *slices):
    """A MIG instance that is made on demand."""
    counters = {"memory": {"value": f"{gibibytes}Gi"}} | {f"slice-{n}": {"value": "1"} for n in slices}
    size = {"size": {"int": gibibytes}}
    return device(name, attributes=size, consumesCounters=[{"counterSet": card, "counters": counters}])


def partitioned_card(node, card="gpu-0"):
    """A card of 40Gi: whole, in halves or in quarters."""
    counters = {"memory": {"value": "40Gi"}} | {f"slice-{n}": {"value": "1"} for n in range(4)}
    parts = [partition(f"quarter-{n}", card, 10, n) for n in range(4)]
    parts += [partition(f"half-{n}", card, 20, 2 * n, 2 * n + 1) for n in range(2)]
    parts.append(partition("whole", card, 40, *range(4)))
    return devices(node, parts, sharedCounters=[{"name": card, "counters": counters}])


def partition_template(gibibytes):
    wanted = selectors(f"device.attributes['{DRIVER}'].size == {gibibytes}")
    return claim_template(f"mig-{gibibytes}", asking(selectors=wanted))


def overcommitted_devices(slices, claims):
    """The capacities of which stored claims have more than the device does."""
    used = Counter()
    for claim in claims:
        for each in claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", ()):
            for name, amount in each.get("consumedCapacity", {}).items():
                used[each["pool"], each["device"], name] += exact(amount)
    sizes = {
        (each["spec"]["pool"]["name"], device["name"], name): exact(capacity["value"])
        for each in slices
        for device in each["spec"]["devices"]
        for name, capacity in device.get("capacity", {}).items()
    }
    return [f"{'/'.join(key)} has {amount} in use" for key, amount in used.items() if amount > sizes[key]]
