"""One seeded run."""

import random
import time
from collections import Counter, deque
from itertools import count
from typing import NamedTuple

from tests.faults.faults import FAULTS
from tests.faults.rig import Rig, ViolationError
from tests.faults.striking import Blow

ROUND = 20  # faults between two times of rest


class Outcome(NamedTuple):
    faults: Counter  # those that hit, by kind
    hits: Counter
    submitted: Counter
    judged: Counter
    failovers: list[tuple[str, float]]


def schedule(seed, total, kinds):
    """Each kind comes once before any comes again."""
    chance = random.Random(f"faults {seed}")
    first = chance.sample(kinds, len(kinds))
    return [*first, *chance.choices(kinds, [FAULTS[kind][1] for kind in kinds], k=total)][:total]


def run(seed, total, folder, *, kinds=tuple(FAULTS), lease_seconds=None, say=print):
    """Raises ViolationError at the first broken promise. A fault that hit nothing is injected again."""
    began, due, numbers = time.monotonic(), deque(schedule(seed, total, kinds)), count(1)
    faults, hits = Counter(), Counter()
    with Rig(seed, folder, lease_seconds) as rig:
        while due:
            blows = []
            while due and len(blows) < ROUND:
                if (number := next(numbers)) > 2 * total + ROUND:
                    raise ViolationError(f"harmless: {due[0]} hits nothing")
                blows.append(blow := Blow(due.popleft(), f"fault {seed} {number}"))
                words = FAULTS[blow.kind][0](rig, blow)
                moment = f"{time.monotonic() - began:5.0f} s  revision {rig.checker.revision:<6}"
                say(f"{moment} {number:3} {blow.kind} {words}")
            _rest(rig)
            for blow in blows:
                hits[blow.kind] += blow.hits
                if blow.hits:
                    faults[blow.kind] += 1
                else:
                    due.append(blow.kind)
            rig.users.paused, rig.kubelets.frozen = not due, False
        rig.until_clear(rig.checker.unfinished)
        return Outcome(faults, hits, rig.users.submitted, rig.checker.counts, rig.failovers)


def _rest(rig):
    """No job comes or ends, so nothing but the scheduler can put right what is wrong."""
    rig.users.paused = rig.kubelets.frozen = True
    rig.until_repaired()
    rig.until_clear(rig.checker.unsettled)
