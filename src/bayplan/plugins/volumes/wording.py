"""Refusals about volumes as sentences."""

from bayplan.model.quantity import MEMORY
from bayplan.model.refusals import Refusal
from bayplan.model.volumes import Snag
from bayplan.objects.words import nodes, quantity


def _size(amount: int) -> str:
    return quantity(MEMORY, amount)


def sentence(r: Refusal) -> str:
    claim = f"the volume claim {r.subject}"
    of_class = f"of class {r.where}" if r.where else "with no class"
    match Snag(r.cause):
        case Snag.MISSING:
            return f"{claim} does not exist"
        case Snag.UNMADE:
            return f"the ephemeral volume controller has yet to make {claim}"
        case Snag.FOREIGN:
            return f"{claim} was not made for this pod, whose ephemeral volume needs that name"
        case Snag.DELETING:
            return f"{claim} is being deleted"
        case Snag.LOST:
            return f"{claim} has lost its PersistentVolume {r.where}"
        case Snag.UNBOUND:
            return f"the volume controller has yet to bind {claim}, {of_class}"
        case Snag.NO_CLASS:
            return f"{claim} is not bound, and its StorageClass {r.where} does not exist"
        case Snag.IN_USE:
            return f"{claim} is ReadWriteOncePod, and a pod on {r.where} has it"
        case Snag.DISK_IN_USE:
            return f"{nodes(r.count, 'has', 'have')} a pod that cannot share the disk of its volume {r.subject}"
        case Snag.ATTACH_LIMIT:
            slots = f"{r.needed} attach slot{'' if r.needed == 1 else 's'} of {r.subject}"
            return (
                f"needs {slots}; {nodes(r.count, 'has', 'have')} too few free, with {r.available} at most ({r.where})"
            )
        case Snag.AFFINITY:
            return f"{nodes(r.count, 'is', 'are')} outside the node affinity of {r.where}, which {claim} has"
        case Snag.ZONE:
            return f"{nodes(r.count, 'is', 'are')} outside the zone or region of {r.where}, which {claim} has"
        case Snag.SELECTED:
            return f"{claim} is to be provisioned for {r.where}, which {nodes(r.count, 'is', 'are')} too far from"
        case Snag.NO_VOLUME:
            pending = f" ({r.available:,} still Pending)" if r.available else ""
            volume = f"free PersistentVolume {of_class}{pending}"
            return f"{nodes(r.count, 'has', 'have')} no {volume} that suits {claim}, of {_size(r.needed)}"
        case Snag.TOPOLOGY:
            return f"{nodes(r.count, 'is', 'are')} outside the allowedTopologies of class {r.where}, for {claim}"
        case Snag.CAPACITY:
            most = f"{nodes(r.count, 'has', 'have')} {_size(r.available)} at most"
            return f"{claim} needs {_size(r.needed)} {of_class}; {most}"
        case Snag.FAILED:
            return f"{nodes(r.count, 'is', 'are')} avoided for now, as provisioning {of_class} failed there"


def remedy(r: Refusal) -> str | None:
    match Snag(r.cause):
        case Snag.MISSING:
            return f"create the PersistentVolumeClaim {r.subject}"
        case Snag.UNMADE | Snag.UNBOUND:
            return f"see the events of the pod and of {r.subject}; on files, --at 0s lets the controllers act first"
        case Snag.FOREIGN:
            return f"delete the PersistentVolumeClaim {r.subject}, or rename the pod or its volume"
        case Snag.DELETING | Snag.LOST:
            return f"make the PersistentVolumeClaim {r.subject} anew"
        case Snag.NO_CLASS:
            return f"create the StorageClass {r.where}, or name another"
        case Snag.IN_USE | Snag.DISK_IN_USE:
            return f"end the pod that has {r.subject}"
        case Snag.ATTACH_LIMIT:
            return f"end a pod with volumes of {r.subject} on {r.where}" if r.preemptible else "use fewer volumes"
        case Snag.AFFINITY | Snag.ZONE:
            return f"make room on a node that can reach {r.where}"
        case Snag.SELECTED:
            return f"make room on {r.where}"
        case Snag.NO_VOLUME if r.available:
            return "wait for them to be Available; on files, --at 0s lets the controllers act first"
        case Snag.NO_VOLUME:
            return f"add a PersistentVolume of {_size(r.needed)} or more"
        case Snag.TOPOLOGY:
            return f"make room on a node that class {r.where} allows, or use another class"
        case Snag.CAPACITY:
            return f"add storage to class {r.where}, or ask for less"
        case Snag.FAILED:
            return "see the claim's events for what the provisioner said"
