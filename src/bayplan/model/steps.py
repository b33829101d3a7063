"""Budgets of work for searches. They count steps and not time, so that the same state gives the same answer."""

from math import inf

from bayplan.model.workload import Workload

FIRST_STEPS = 10_000
STEPS_PER_POD = 8
LAST_TURN = 2


def allowance(workload: Workload, turn: int) -> int:
    """The steps for one search. Each turn, counted from 0, has four times those of the one before."""
    return (FIRST_STEPS + STEPS_PER_POD * sum(each.count for each in workload.pod_sets)) << 2 * turn


class OutOfSteps(Exception):
    """Ends a search. Its transactions undo themselves on the way to its `Budget`."""


class Steps:
    """A step is one pod tried on the nodes, or other work of about that size."""

    __slots__ = ("candidates", "limit", "taken")

    def __init__(self) -> None:
        self.taken = 0
        self.limit = inf
        self.candidates = 0  # looked at as victims for quota, which takes one pass and so is never cut short

    @property
    def work(self) -> int:
        return self.taken + self.candidates

    def take(self, steps: int = 1) -> None:
        self.taken += steps
        if self.taken > self.limit:
            raise OutOfSteps


class Budget:
    """Leaves its `with` block early, and sets `ran_out`, once the block has taken too many steps."""

    __slots__ = ("_allowed", "_outer", "_steps", "ran_out")

    def __init__(self, steps: Steps, allowed: int) -> None:
        self._steps = steps
        self._allowed = allowed
        self._outer = steps.limit
        self.ran_out = False

    def __enter__(self) -> None:
        self._steps.limit = min(self._outer, self._steps.taken + self._allowed)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        self._steps.limit = self._outer
        self.ran_out = kind is OutOfSteps
        return self.ran_out and self._steps.taken <= self._outer  # or else the enclosing budget ends too
