from functools import reduce
from itertools import product
from operator import and_

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayplan.model.numa import Policies, TopologyPolicy
from bayplan.plugins.numa.bitsets import members
from bayplan.plugins.numa.errors import Need, TopologyAffinityError
from bayplan.plugins.numa.topology import Affinity, Hints, decide, offer
from tests.support.numa import machine

DISTANCES = [[10, 30, 12, 20], [30, 10, 25, 11], [12, 25, 10, 30], [20, 11, 30, 10]]
FOUR_ZONES = machine(numaPerSocket=2, coresPerNUMA=1, distances=DISTANCES)
NEED = Need("cpu", 1000, ())


@st.composite
def hints(draw):
    possible = draw(st.lists(st.integers(1, 15), unique=True, max_size=7))
    return Hints(NEED, possible, frozenset(zones for zones in possible if draw(st.booleans())), 1)


def exhaustive(policies, offers):
    """Every combination of one hint per resource. None is a rejection."""
    single = policies.topology is TopologyPolicy.SINGLE_NUMA_NODE
    lists = [[(zones, zones in one.preferred) for zones in one.possible] or [(None, False)] for one in offers]
    if single:
        lists = [[(zones, good) for zones, good in each if good and zones.bit_count() == 1] for each in lists]
    target = max((min(z.bit_count() for z, _ in each) for each in lists if each and each[0][0]), default=0)
    merged = []
    for combination in product(*lists):
        sets = [zones for zones, _ in combination if zones]
        if overlap := reduce(and_, sets, 15):
            merged.append(Affinity(overlap, all(good for _, good in combination) and len(set(sets)) <= 1))

    def badness(affinity):
        inside = members(affinity.zones)
        size = len(inside) if affinity.preferred or len(inside) > target else -len(inside)
        distance = sum(DISTANCES[a][b] for a in inside for b in inside) * (policies.prefer_closest and not single)
        return not affinity.preferred, size, distance, affinity.zones

    best = min(merged, key=badness, default=Affinity(15, False))
    if not best.preferred and policies.topology is not TopologyPolicy.BEST_EFFORT:
        return None
    return Affinity(0, True) if single and best.zones == 15 else best


@settings(max_examples=400)
@given(st.sampled_from(list(TopologyPolicy)[1:]), st.booleans(), st.lists(hints(), max_size=4))
@pytest.mark.slow
def test_the_merge_equals_trying_every_combination(topology, closest, offers):
    policies = Policies(topology, prefer_closest=closest)
    try:
        got = decide(FOUR_ZONES, policies, offers)
    except TopologyAffinityError:
        got = None
    assert got == exhaustive(policies, offers)


def test_eight_zones_and_four_resources_that_have_billions_of_combinations():
    offers = [offer(NEED, [z for z in range(256) if z.bit_count() >= width], width) for width in (1, 2, 2, 3)]
    eight = machine(numaPerSocket=4, coresPerNUMA=1)
    assert decide(eight, Policies(TopologyPolicy.BEST_EFFORT), offers) == Affinity(0b111, preferred=False)
