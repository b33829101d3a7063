"""Refusals about volumes as sentences."""

from bayplan.model.quantity import MEMORY
from bayplan.model.refusals import Refusal
from bayplan.model.volumes import VolumeCause
from bayplan.objects.words import nodes, quantity


def _size(amount: int) -> str:
    return quantity(MEMORY, amount)


def sentence(r: Refusal) -> str:
    claim, have, are = f"the volume claim {r.subject}", nodes(r.count, "has", "have"), nodes(r.count, "is", "are")
    of_class = f"of class {r.where}" if r.where else "with no class"
    match VolumeCause(r.cause):
        case VolumeCause.MISSING:
            return f"{claim} does not exist"
        case VolumeCause.UNMADE:
            return f"the ephemeral volume controller has yet to make {claim}"
        case VolumeCause.FOREIGN:
            return f"{claim} was not made for this pod, whose ephemeral volume needs that name"
        case VolumeCause.DELETING:
            return f"{claim} is being deleted"
        case VolumeCause.LOST:
            return f"{claim} has lost its PersistentVolume {r.where}"
        case VolumeCause.UNBOUND:
            return f"the volume controller has yet to bind {claim}, {of_class}"
        case VolumeCause.NO_CLASS:
            return f"{claim} is not bound, and its StorageClass {r.where} does not exist"
        case VolumeCause.IN_USE:
            return f"{claim} is ReadWriteOncePod, and a pod on {r.where} has it"
        case VolumeCause.DISK_IN_USE:
            return f"{have} a pod that cannot share the disk of its volume {r.subject}"
        case VolumeCause.ATTACH_LIMIT:
            slots = f"{r.needed} attach slot{'' if r.needed == 1 else 's'} of {r.subject}"
            return f"needs {slots}; {have} too few free, with {r.available} at most ({r.where})"
        case VolumeCause.AFFINITY:
            return f"{are} outside the node affinity of {r.where}, which {claim} has"
        case VolumeCause.ZONE:
            return f"{are} outside the zone or region of {r.where}, which {claim} has"
        case VolumeCause.SELECTED:
            return f"{claim} is to be provisioned for {r.where}, which {are} too far from"
        case VolumeCause.NO_VOLUME:
            pending = f" ({r.available:,} still Pending)" if r.available else ""
            return f"{have} no free PersistentVolume {of_class}{pending} that suits {claim}, of {_size(r.needed)}"
        case VolumeCause.TOPOLOGY:
            return f"{are} outside the allowedTopologies of class {r.where}, for {claim}"
        case VolumeCause.CAPACITY:
            return f"{claim} needs {_size(r.needed)} {of_class}; {have} {_size(r.available)} at most"
        case VolumeCause.FAILED:
            return f"{are} avoided for now, as provisioning {of_class} failed there"


def remedy(r: Refusal) -> str | None:
    match VolumeCause(r.cause):
        case VolumeCause.MISSING:
            return f"create the PersistentVolumeClaim {r.subject}"
        case VolumeCause.UNMADE | VolumeCause.UNBOUND:
            return f"see the events of the pod and of {r.subject}; on files, --at 0s lets the controllers act first"
        case VolumeCause.FOREIGN:
            return f"delete the PersistentVolumeClaim {r.subject}, or rename the pod or its volume"
        case VolumeCause.DELETING | VolumeCause.LOST:
            return f"make the PersistentVolumeClaim {r.subject} anew"
        case VolumeCause.NO_CLASS:
            return f"create the StorageClass {r.where}, or name another"
        case VolumeCause.IN_USE | VolumeCause.DISK_IN_USE:
            return f"end the pod that has {r.subject}"
        case VolumeCause.ATTACH_LIMIT:
            return f"end a pod with volumes of {r.subject} on {r.where}" if r.preemptible else "use fewer volumes"
        case VolumeCause.AFFINITY | VolumeCause.ZONE:
            return f"free capacity on a node that can reach {r.where}"
        case VolumeCause.SELECTED:
            return f"free capacity on {r.where}"
        case VolumeCause.NO_VOLUME if r.available:
            return "wait for them to be Available; on files, --at 0s lets the controllers act first"
        case VolumeCause.NO_VOLUME:
            return f"add a PersistentVolume of {_size(r.needed)} or more"
        case VolumeCause.TOPOLOGY:
            return f"free capacity on a node that class {r.where} allows, or use another class"
        case VolumeCause.CAPACITY:
            return f"add storage to class {r.where}, or ask for less"
        case VolumeCause.FAILED:
            return "see the claim's events for what the provisioner said"
