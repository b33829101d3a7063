"""Refusals about racks as sentences."""

import re

from bayplan.model.quantity import PODS
from bayplan.model.racks import HOSTNAME, Rule
from bayplan.model.refusals import Refusal
from bayplan.objects.words import amount_of, pods, quantity


def _noun(level: str) -> str:
    """Such as "rack" for cloud.provider.com/topology-rack."""
    return "node" if level == HOSTNAME else re.sub(r".*(?:/|topology-)", "", level)


def sentence(r: Refusal) -> str:
    level, _, domain = r.where.partition("=")
    match Rule(r.cause):
        case Rule.DOMAIN if not r.where:
            return f"needs {amount_of(r.subject, r.needed)} on nodes that have every level of its topology"
        case Rule.DOMAIN if r.subject == PODS:
            has = f"{domain} has capacity for {r.available:,}"
            return f"needs capacity for {pods(r.needed)} in one {_noun(level)}; {has}"
        case Rule.DOMAIN:
            has = f"{quantity(r.subject, r.available)} {'free' if r.preemptible else 'at most'}"
            return f"needs {amount_of(r.subject, r.needed)} in one {_noun(level)}; {domain} has {has}"
        case Rule.SLICES:
            slices = f"{r.needed:,} slice{'s' * (r.needed != 1)} of {pods(r.count)}, each in one {_noun(r.subject)}"
            within = f" and all in one {_noun(level)}; {domain} has" if r.where else "; there is"
            return f"needs {slices}{within} capacity for {r.available:,}"
        case Rule.UNLABELLED:
            return f"0 nodes have all the labels {r.subject}"
        case Rule.NO_TOPOLOGY:
            return "it asks for a topology, and the flavor has no topologyName"
        case Rule.NO_LEVEL:
            return f"Topology {r.where} has no level {r.subject}"
        case Rule.LEVEL_ORDER:
            return f"its slices' level {r.subject} is wider than {r.where}, which they must be within"
        case Rule.ONLY_ON_REQUEST:
            return f"the flavor has the Topology {r.where}, and in this queue is only for jobs that ask for one"
        case Rule.TWO_TOPOLOGIES:
            return f"flavor {r.where} has another Topology, and a pod set is placed by one"


def remedy(r: Refusal) -> str | None:
    domain = r.where.partition("=")[2]
    match Rule(r.cause):
        case Rule.DOMAIN | Rule.SLICES if not r.preemptible:
            return "ask for a wider level or a preferred one, or run fewer pods"
        case Rule.DOMAIN if domain:
            more = amount_of(r.subject, r.needed - r.available)
            return f"free {'capacity for ' * (r.subject == PODS)}another {more} in {domain}"
        case Rule.SLICES:
            return f"free capacity for {pods(r.count)} in one {_noun(r.subject)}"
        case Rule.UNLABELLED:
            return "label the nodes"
        case Rule.NO_TOPOLOGY:
            return f"set topologyName on ResourceFlavor {r.flavor}, or drop the topology annotations"
        case Rule.NO_LEVEL | Rule.LEVEL_ORDER:
            return "name levels of the flavor's Topology, from the widest down"
        case Rule.ONLY_ON_REQUEST:
            return 'annotate its pod template with kueue.x-k8s.io/podset-unconstrained-topology: "true"'
        case _:
            return None
