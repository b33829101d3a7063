"""The dashboard API's query parameters."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from http import HTTPStatus
from typing import Annotated, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Meta, Struct
from msgspec.inspect import IntType, LiteralType, StructType, type_info

from bayplan.jobs.names import WORK_KINDS, kind_named
from bayplan.kube.callers import Refused
from bayplan.model.pod import Pod
from bayplan.model.quantity import PODS, Sums, is_gpu, units
from bayplan.model.workload import Workload
from bayplan.objects import kinds
from bayplan.scheduler.view import View

T = TypeVar("T")
_LONGEST = 600
_Text = Annotated[str, Meta(max_length=_LONGEST)]
_NAMED_KINDS = (*WORK_KINDS, kinds.NODE, kinds.COHORT, kinds.CLUSTER_QUEUE, kinds.LOCAL_QUEUE)


class Query(Struct, frozen=True, rename="camel"):
    offset: Annotated[int, Meta(ge=0, le=10**9)] = 0
    limit: Annotated[int, Meta(ge=1)] = 1
    search: _Text = ""
    queue: _Text = ""
    local_queue: _Text = ""
    resource: _Text = ""
    domain: _Text = ""
    job: _Text = ""
    reservation: _Text = ""
    model: _Text = ""
    reason: _Text = ""
    name: _Text = ""
    kind: _Text = ""
    rows: Literal["auto", "domains", "nodes"] = "auto"
    by: Literal["queue", "user", "namespace"] = "queue"
    period: Literal["all", "1d", "7d", "30d", "90d"] = "all"
    order: Literal["position", "wait"] = "position"
    seconds: Annotated[int, Meta(ge=0, le=366 * 86400)] = 0

    def page(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.offset : self.offset + self.limit]

    def finds(self, path: str, kind: str | None = None) -> bool:
        """The search rule of every view: each word is a part of the path, or is exactly KIND/NAME, as for kubectl.

        The path ends in the name, as in namespace/name. With no `kind`, any kind that kubectl knows will do.
        """
        return not self.search or all(word.finds(path.lower(), kind) for word in _words(self.search))

    def is_job(self, name: str) -> bool:
        """Whether namespace/name passes the `job` parameter, which links use because it is exact."""
        return self.job in ("", name)


class _Word(NamedTuple):
    text: str
    before: str  # its first slash
    after: str
    kind: str | None  # that `before` spells, as job.batch spells Job

    def finds(self, path: str, kind: str | None) -> bool:
        is_kind = self.kind == kind or self.before == kind.lower() if kind else self.kind is not None
        return self.text in path or bool(is_kind and self.after and f"/{path}".endswith(f"/{self.after}"))


@lru_cache(64)
def _words(search: str) -> list[_Word]:
    found = []
    for text in search.lower().split():
        before, _, after = text.partition("/")
        kind = kind_named(before, _NAMED_KINDS)
        found.append(_Word(text, before, after, kind.name if kind else None))
    return found


class Accepts(NamedTuple):
    """A route's parameters."""

    names: tuple[str, ...] = ()
    usual: int = 1  # rows in one answer
    most: int = 1

    def read(self, given: Mapping[str, str]) -> Query:
        """Raises Refused."""
        if given.keys() - set(self.names):
            raise Refused(HTTPStatus.BAD_REQUEST, f"this path takes only: {', '.join(self.names) or 'no parameters'}")
        for name, value in given.items():
            try:
                msgspec.convert({name: value}, Query, strict=False)
            except msgspec.ValidationError:
                raise Refused(HTTPStatus.BAD_REQUEST, f"{name} must be {_expected(name, self.most)}") from None
        query = msgspec.convert({"limit": self.usual, **given}, Query, strict=False)
        if query.limit > self.most:
            raise Refused(HTTPStatus.BAD_REQUEST, f"limit can be {self.most} at most")
        return query


def _expected(parameter: str, most_rows: int) -> str:
    info = type_info(Query)
    assert isinstance(info, StructType)
    wanted = next(field.type for field in info.fields if field.encode_name == parameter)
    if isinstance(wanted, IntType):
        return f"a whole number from {wanted.ge} to {wanted.le or most_rows:,}"
    if isinstance(wanted, LiteralType):
        return " or ".join(map(str, wanted.values))
    return f"{_LONGEST} characters at most"


def requests_of(workload: Workload, counts: Iterable[int]) -> dict[str, float]:
    """A claimed GPU or a share of a card counts as what it is charged."""
    total = Sums[str]()
    for pod_set, count in zip(workload.pod_sets, counts, strict=True):
        gpus = {resource: amount for resource, amount in pod_set.charge if is_gpu(resource)}
        total.add({resource: amount * count for resource, amount in (dict(pod_set.pod.shape.requests) | gpus).items()})
    return {resource: units(resource, amount) for resource, amount in total.items() if amount}


def requests_of_pods(view: View, pods: Iterable[Pod]) -> dict[str, float]:
    total = Sums[str]()
    for pod in pods:
        total.add(dict(view.requests_with_shares(pod)))
    return {name: units(name, amount) for name, amount in total.items() if amount and name != PODS}
