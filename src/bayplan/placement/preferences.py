"""How much a pod would like each node, by its own wishes, other pods' wishes and the nodes' taints."""

import numpy as np

from bayplan.model.pod import Shape
from bayplan.placement.neighbours import Neighbours
from bayplan.placement.table import Floats, NodeTable

# The weights of kube-scheduler's default profile.
_TAINTS = 3
_NODE_AFFINITY = 2
_POD_AFFINITY = 2
_SPREAD = 2


def wishes_of(shape: Shape, table: NodeTable, neighbours: Neighbours) -> list[tuple[int, Floats]]:
    """Each kind of wish that bears on the pod, with its weight and its score for every node."""
    scores: list[tuple[int, Floats | None]] = []
    if table.discourages:
        scores.append((-_TAINTS, table.discouraged(shape.tolerations)))
    if shape.preferred_node_terms:
        scores.append((_NODE_AFFINITY, table.preferred(shape.preferred_node_terms)))
    if neighbours.matter:
        scores += (_POD_AFFINITY, neighbours.attraction()), (-_SPREAD, neighbours.crowding())
    return [(weight, score) for weight, score in scores if score is not None]


def liking(wishes: list[tuple[int, Floats]], costs: Floats) -> Floats | None:
    """Higher is better, and a node whose cost is infinite is lowest. None where nothing is preferred.

    Each kind of wish is scaled to run from 0 to 1 over the nodes that the pod fits.
    """
    if not wishes:
        return None
    feasible = costs < np.inf
    if not feasible.any():
        return None
    total = np.zeros(len(costs))
    for weight, score in wishes:
        among = score[feasible]
        lowest, highest = among.min(), among.max()
        if lowest < highest:
            total += (score - lowest) * (weight / (highest - lowest))
    # Rounded, so that sums which differ only by floating-point error leave the choice to packing.
    return np.where(feasible, total.round(9), -np.inf)
