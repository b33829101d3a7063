"""How stored text refers to other work.

Whoever may read a job can read its conditions and Events, so they name only work of the same namespace. Of the rest
they give the queue and the number.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from bayplan.model.refusals import Code, Refusal
from bayplan.model.workload import Workload
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.engine import Engine
from bayplan.scheduler.reservations.forecast import Forecast

NAMING_RIVALS = (Code.BEHIND, Code.STARTING, Code.HELD, Code.PREEMPTING)  # in their subject


def described(cache: Cache, rival: Workload, reader: Workload) -> str:
    """Such as "job ml/train", or "a job of queue ml" if the reader is of another namespace."""
    if not _is_in(rival.name, reader.name.partition("/")[0]):
        return _unnamed(cache.queue_name(rival), 1)
    kind = (
        "pod"
        if rival.local_queue is None
        else "job"
        if not rival.application
        else "pod"
        if rival.single
        else "application"
    )
    return f"{kind} {rival.name}"


def refusal_for(namespace: str, refusal: Refusal, engine: Engine) -> Refusal:
    if refusal.code not in NAMING_RIVALS or not refusal.subject:
        return refusal
    names, cache = refusal.subject.split(", "), engine.cache
    if all(_is_in(name, namespace) for name in names):
        return refusal
    if refusal.code is Code.BEHIND:
        queues = dict.fromkeys(names, refusal.where)
    else:
        if refusal.code is Code.HELD:
            suspects = [holder for holder, _ in engine.reservations.holders()]
        else:
            keys = cache.starting if refusal.code is Code.STARTING else cache.leaving
            suspects = [run.workload for key in keys if (run := cache.runs.get(key))]
        queues = {each.name: cache.queue_name(each) for each in suspects if each.name in names}
    return replace(refusal, subject=", ".join(_told(names, queues, namespace)))


def forecast_for(namespace: str, forecast: Forecast) -> Forecast:
    behind, evicts = (_told(names, forecast.queues, namespace) for names in (forecast.behind, forecast.evicts))
    return replace(forecast, behind=behind, evicts=evicts)


def _told(names: Iterable[str], queues: Mapping[str, str], namespace: str) -> tuple[str, ...]:
    own, others = [], Counter[str | None]()
    for name in names:
        if _is_in(name, namespace):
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
