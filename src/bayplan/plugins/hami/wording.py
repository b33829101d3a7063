"""Refusals about HAMi's cards as sentences."""

from bayplan.model.hami import GPU, GPU_MEMORY, Cause
from bayplan.model.refusals import Refusal
from bayplan.objects.hami.allocations import ALLOCATED
from bayplan.objects.words import nodes

_SURELY_BYTES = 10**6  # MiB, which is a terabyte


def _cards(count: int) -> str:
    return f"{count:,} card{'s' * (count != 1)}"


def _size(what: str, amount: int) -> str:
    return f"{amount:,} MiB" if what == "memory" else f"{amount}%"


def _needs(r: Refusal) -> str:
    cards = f"each of {_cards(r.zones[0])}" if r.zones[0] > 1 else "one card"
    return f"needs {_size(r.subject, r.needed)} of the {r.subject} of {cards}"


def sentence(r: Refusal) -> str:
    have = nodes(r.count, "has", "have")
    match Cause(r.cause):
        case Cause.SHORT:
            return f"{_needs(r)}; the most free is {_size(r.subject, r.available)}, on {r.where}"
        case Cause.TOO_SMALL:
            return f"{_needs(r)}; {have} at most {_size(r.subject, r.available)} ({r.where})"
        case Cause.TAKEN:
            return f"needs {_cards(r.needed)} to itself; the most with no pod is {r.available}, on {r.where}"
        case Cause.TOO_FEW:
            why = f"ruled out by its annotation {r.subject}" if "/" in r.subject else r.subject
            others = f": the others are {why}" if why else ""
            return f"needs {_cards(r.needed)}; {have} at most {r.available} that it can use ({r.where}){others}"
        case Cause.CROWDED:
            return f"{have} no slice free on a card with room for it"
        case Cause.NUMA_BIND:
            return f"it is numa-bind, and {have} no NUMA node with room on {_cards(r.needed)}"
        case Cause.NO_COMBINATION:
            return f"{have} no cards with room for all of its containers together"
        case Cause.MIG:
            return f"{have} cards in HAMi's mig mode, which bayplan does not allocate"
        case Cause.UNREGISTERED:
            return f"it asks for a share or a choice of cards, and {have} none registered by HAMi's device plugin"
        case Cause.UNREADABLE:
            return f"{have} cards that cannot be read, as on {r.where}: {r.subject}"
        case Cause.UNRECORDED:
            return f"{have} a GPU pod with no {ALLOCATED} or a false one, so any card may be in use ({r.where})"
        case Cause.PROMISED:
            return f"{have} cards that are kept for an admitted pod until others have left ({r.where})"
        case Cause.OTHER_VENDOR:
            return f"on {nodes(r.count, '', '')}{r.subject} is HAMi's, and bayplan allocates only its NVIDIA cards"
        case Cause.NO_COUNT:
            return f"its container {r.subject} asks for a share of a card and for no {GPU}, so it would get no card"


def remedy(r: Refusal) -> str | None:
    match Cause(r.cause):
        case Cause.SHORT if r.after and not r.preemptible:  # its own gang has the rest
            return "ask for a smaller share"
        case Cause.SHORT:
            return f"free another {_size(r.subject, r.needed - r.available)} of a card's {r.subject} on {r.where}"
        case Cause.TOO_SMALL if r.needed >= _SURELY_BYTES:
            return f"give {GPU_MEMORY} as a number of MiB, with no unit"
        case Cause.TOO_SMALL:
            return "ask for a smaller share, or add a node with larger cards"
        case Cause.TOO_FEW if "/" in r.subject:
            return f"loosen its annotation {r.subject}"
        case Cause.TOO_FEW:
            return f"ask for fewer: {GPU} counts the different cards that one container gets"
        case Cause.MIG | Cause.OTHER_VENDOR:
            return "leave this pod to hami-scheduler"
        case Cause.UNREGISTERED | Cause.UNREADABLE:
            return "see that HAMi's device plugin runs on the GPU nodes"
        case Cause.UNRECORDED:
            return f"wait for the GPU pods on {r.where} that HAMi did not allocate, or delete them"
        case Cause.NO_COUNT:
            return f"add {GPU}: 1 to the limits of {r.subject}"
        case _:
            return None
