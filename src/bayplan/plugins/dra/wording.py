"""Refusals about devices as sentences."""

from bayplan.model.cards import WHOLE
from bayplan.model.dra import MOST_RESULTS, Cause
from bayplan.model.quantity import MEMORY
from bayplan.model.refusals import Refusal
from bayplan.objects.words import nodes, quantity, share_of_card


def _devices(count: int) -> str:
    return f"{count:,} device{'s' * (count != 1)}"


def sentence(r: Refusal) -> str:
    claim = f"its device claim {r.where}" if r.where else "the claim for its extended resources"
    needs, have = f"needs {_devices(r.needed)} of class {r.subject}", nodes(r.count, "has", "have")
    match Cause(r.cause):
        case Cause.SHORT:
            return f"{needs} on one node; the most free is {r.available:,}, on {r.where}"
        case Cause.SHARE:
            times, free = f"{r.zones[0]:,} times " * (r.zones[0] > 1), f"{r.available / WHOLE:g}"
            most = f"the nearest that it lacks has {free} free" if times else f"the most free is {free}"
            return f"needs {times}{share_of_card(r.needed)} of class {r.subject}; {most}, on {r.where}"
        case Cause.TOO_LARGE if not r.available:
            return f"asks for the capacity {r.subject}, which no device that it selects has"
        case Cause.TOO_LARGE:
            asked, most = (quantity(MEMORY if "memory" in r.subject else r.subject, n) for n in r.amounts)
            return f"needs {asked} of {r.subject} on one device; the largest has {most}"
        case Cause.ABSENT:
            return f"{needs} on one node; {have} too few that match, with {r.available:,} at most ({r.where})"
        case Cause.TAINTED:
            return f"{needs} on one node; {have} enough only with those whose taints it does not tolerate"
        case Cause.CONSTRAINT:
            return f"{have} no free devices that meet the constraint on {r.subject} in {claim}"
        case Cause.NO_COMBINATION:
            return f"{have} no combination of free devices for all that it claims"
        case Cause.INVALID_POOL:
            return f"{have} devices that cannot be used: {r.subject}"
        case Cause.TOO_HARD:
            return f"the search for {claim} was given up on {nodes(r.count, '', '')}after up to {r.needed:,} steps"
        case Cause.ELSEWHERE:
            return f"{claim} is allocated already, with devices that {nodes(r.count, 'does', 'do')} not reach"
        case Cause.SELECTOR:
            return f"a selector of {claim} {r.subject}"
        case Cause.NO_CEL:
            return f"{claim} has selectors, which need the CEL interpreter: pip install 'bayplan[dra]'"
        case Cause.INCOMPLETE_POOL:
            return f"{claim} asks for all devices, and the pool {r.subject} has not published all its slices"
        case Cause.ALL_DIFFER:
            return f"{claim} asks for all devices, and {r.subject} breaks its constraint"
        case Cause.TOO_MANY:
            return f"{claim} needs {_devices(r.needed)}; a claim can have {MOST_RESULTS}"
        case Cause.CROWDED:
            return f"{claim} is shared by {r.available} pods, which is the most that one can have"
        case Cause.UNUSABLE:
            return f"{claim} {r.subject}"
        case Cause.PENDING:
            return f"the claim controller has yet to make {claim} from its template"
        case Cause.MISSING:
            return f"{r.subject}, which {claim} needs, does not exist"
        case Cause.UNMAPPED:
            return f"{claim} is for DeviceClass {r.subject}, which no entry of deviceClassMappings charges to quota"
        case Cause.UNMEASURED:
            return f"it is charged by {r.subject}, which none of the devices that it selects in class {r.where} has"


def remedy(r: Refusal) -> str | None:
    match Cause(r.cause):
        case Cause.SHORT | Cause.SHARE if r.after and not r.preemptible:  # its own gang has them
            return "ask for a smaller share" if r.cause == Cause.SHARE else None
        case Cause.SHORT:
            return f"free another {_devices(r.needed - r.available)} of class {r.subject} on {r.where}"
        case Cause.SHARE:
            return f"free {share_of_card(r.needed - r.available)} on {r.where}, or ask for a smaller share"
        case Cause.TOO_LARGE:
            return "ask for a capacity that the class's ResourceSlices list, and for no more than one device has"
        case Cause.ABSENT:
            return "loosen its selectors, ask for fewer devices, or add a node that has them"
        case Cause.TAINTED:
            return "tolerate the devices' taints in its claim, or remove them"
        case Cause.CONSTRAINT | Cause.ALL_DIFFER | Cause.TOO_HARD | Cause.TOO_MANY:
            return "ask for fewer devices, or with fewer constraints"
        case Cause.INVALID_POOL | Cause.INCOMPLETE_POOL:
            return "see to the driver that publishes the pool"
        case Cause.ELSEWHERE:
            return f"free capacity where the devices of {r.where} are"
        case Cause.SELECTOR:
            return "mend the selector, in the claim or in its DeviceClass"
        case Cause.NO_CEL:
            return "pip install 'bayplan[dra]'"
        case Cause.MISSING:
            return f"create {r.subject}"
        case Cause.UNMAPPED:
            return f"list {r.subject} under resources.deviceClassMappings in the Configuration"
        case _:
            return None
