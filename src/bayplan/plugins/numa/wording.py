"""Refusals about NUMA alignment as sentences. A refusal's `cause` names an init container that is to blame."""

from bayplan.model.refusals import Code, Refusal
from bayplan.objects.words import amount_of, listed, quantity


def sentence(r: Refusal) -> str:
    tie = r.cause and f", counting only the NUMA node that init container {r.cause} ties it to"
    if r.code is Code.KUBELET:
        return f"the kubelet of {r.where} would reject it: {r.subject}{tie}"
    free = listed([quantity(r.subject, free) for free in r.zones] or ["0"], most=16)
    return f"needs {amount_of(r.subject, r.needed)} in one NUMA node; those of {r.where} have {free} free{tie}"


def remedy(r: Refusal) -> str | None:
    if r.cause:
        scope = "or set topologyManagerScope: pod on the node"
        return f"have init container {r.cause} ask for as much as the containers after it, {scope}"
    if r.code is Code.KUBELET or (r.after and not r.preemptible):
        return None
    how = "free" if r.preemptible else "add a node with"
    return f"{how} {amount_of(r.subject, r.needed)} in one NUMA node, or ask for less"
