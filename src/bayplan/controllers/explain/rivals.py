"""How conditions and Events refer to other workloads.

Whoever may read a job can read its conditions and Events, so these name only work in the same namespace. For
other work they give the queue and the number.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from bayplan.model.refusals import Code, Refusal
from bayplan.model.workload import Workload
from bayplan.scheduler.view import Forecast, View

NAMING_RIVALS = (Code.BEHIND, Code.STARTING, Code.HELD, Code.PREEMPTING, Code.FRAGMENTED)
"""Their subject lists other workloads."""


def described(view: View, rival: Workload, reader: Workload) -> str:
    """Such as "job ml/train", or "a job of queue ml" if the reader is of another namespace."""
    if not _is_in(rival.name, reader.name.partition("/")[0]):
        return _unnamed(view.queue_name(rival), 1)
    kind = "pod" if rival.is_pod else rival.group or ("application" if rival.application else "job")
    return f"{kind} {rival.name}"


def refusal_for(namespace: str, refusal: Refusal, view: View) -> Refusal:
    """The refusal as a reader in `namespace` may see it."""
    if refusal.code not in NAMING_RIVALS or not refusal.subject:
        return refusal
    names = refusal.subject.split(", ")
    if all(_is_in(name, namespace) for name in names):
        return refusal
    return replace(refusal, subject=", ".join(_redacted(names, view.rival_queues(refusal), namespace)))


def forecast_for(namespace: str, forecast: Forecast) -> Forecast:
    behind, evicts = (_redacted(names, forecast.queues, namespace) for names in (forecast.behind, forecast.evicts))
    return replace(forecast, behind=behind, evicts=evicts)


def _redacted(names: Iterable[str], queues: Mapping[str, str], namespace: str) -> tuple[str, ...]:
    own, others = [], Counter[str | None]()
    for name in names:
        if _is_in(name, namespace) or "/" not in name:  # a Reservation is in no namespace
            own.append(name)
        else:
            others[queues.get(name)] += 1
    return (*own, *(_unnamed(queue, count) for queue, count in others.items()))


def _is_in(name: str, namespace: str) -> bool:
    return name.partition("/")[0] == namespace


def _unnamed(queue: str | None, count: int) -> str:
    """Always singular, to stand where one name would. `queue` is None if it is no longer known."""
    noun, where = ("pod", "with no queue") if queue == "" else ("job", f"of queue {queue}" if queue else "elsewhere")
    return f"a {noun} {where}" if count == 1 else f"work {where} ({count} {noun}s)"
