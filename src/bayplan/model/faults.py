"""Exceptions that bayplan outlives: whose they are, and how many there have been."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from traceback import walk_tb
from typing import NamedTuple

from bayplan.model.refusals import Code, Refusal


class Stage(StrEnum):
    READING = "reading"
    DECIDING = "deciding"
    EXPLAINING = "explaining"
    WRITING = "writing"
    REPORTING = "reporting"  # forecasts, queues' statuses, Events and metrics, for which no job is set aside


class Fault(NamedTuple):
    stage: Stage
    what: str
    error: Exception

    def __str__(self) -> str:
        return f"a fault in bayplan while {self.stage} ({self.what}): {self.error!r}"


class Faults:
    def __init__(self, *, strict: bool) -> None:
        """`strict` lets every exception through, so that containment hides no bug from the validating mode."""
        self.strict = strict
        self.counts = Counter(dict.fromkeys(Stage, 0))
        self.firsts: list[Fault] = []  # one for each line of code that has raised; the driver takes these
        self._seen: set[object] = set()

    def record(self, stage: Stage, what: str, error: Exception) -> None:
        if self.strict:
            raise error
        self.counts[stage] += 1
        origin = stage, type(error), *[(frame.f_code, line) for frame, line in walk_tb(error.__traceback__)][-1:]
        if origin not in self._seen:
            self._seen.add(origin)
            self.firsts.append(Fault(stage, what, error))

    @contextmanager
    def guard(self, what: str, stage: Stage = Stage.REPORTING) -> Iterator[None]:
        """For work that no single object answers for, and that scheduling can do without."""
        try:
            yield
        except Exception as error:
            self.record(stage, what, error)


class Blame:
    """Marks an exception with the key of the workload in hand. The innermost mark stands."""

    __slots__ = ("_key",)

    def __init__(self, key: str) -> None:
        self._key = key

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            vars(error).setdefault("culprit", self._key)


def culprit_of(error: Exception) -> str:
    return str(vars(error).get("culprit", ""))


def refusal_for(stage: Stage, error: Exception) -> Refusal:
    """With only the exception's type, since its text may name another namespace's objects."""
    return Refusal(Code.SET_ASIDE, type(error).__name__, cause=stage.value)
