"""Node scores, from preferred node and pod affinity, ScheduleAnyway spread and PreferNoSchedule taints."""

import numpy as np

from bayplan.model.pod import Shape
from bayplan.placement.inter_pod import InterPodRules
from bayplan.placement.table import Floats, NodeTable

# The weights of kube-scheduler's default profile.
_TAINTS = 3
_NODE_AFFINITY = 2
_POD_AFFINITY = 2
_SPREAD = 2

_BOOKED = 100  # more than all of those together


def score_terms(shape: Shape, table: NodeTable, inter_pod: InterPodRules) -> list[tuple[int, Floats]]:
    """Each score that applies to the pod: its weight, and its value for every node."""
    scores: list[tuple[int, Floats | None]] = []
    if table.discourages:
        scores.append((-_TAINTS, table.discouraged(shape.tolerations)))
    if shape.preferred_node_terms:
        scores.append((_NODE_AFFINITY, table.preferred(shape.preferred_node_terms)))
    if shape.own_nodes:
        scores.append((_BOOKED, table.named(shape.own_nodes).astype(np.float64)))
    if inter_pod.applies:
        scores += (_POD_AFFINITY, inter_pod.affinity_score()), (-_SPREAD, inter_pod.spread_score())
    return [(weight, score) for weight, score in scores if score is not None]


def weighted_score(terms: list[tuple[int, Floats]], costs: Floats) -> Floats | None:
    """Each node's total score. Higher is better, and infeasible nodes are lowest. None where nothing is preferred.

    Each term is normalised to run from 0 to 1 over the feasible nodes.
    """
    if not terms:
        return None
    feasible = costs < np.inf
    if not feasible.any():
        return None
    total = np.zeros(len(costs))
    for weight, score in terms:
        among = score[feasible]
        lowest, highest = among.min(), among.max()
        if lowest < highest:
            total += (score - lowest) * (weight / (highest - lowest))
    # Rounded, so that sums which differ only by floating-point error leave the choice to packing.
    return np.where(feasible, total.round(9), -np.inf)
