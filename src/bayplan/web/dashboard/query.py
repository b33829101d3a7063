"""The dashboard API's query parameters."""

from collections.abc import Iterable, Mapping, Sequence
from http import HTTPStatus
from typing import Annotated, NamedTuple, TypeVar

import msgspec
from msgspec import Meta, Struct

from bayplan.kube.callers import Refused
from bayplan.model.quantity import units
from bayplan.model.workload import Workload

T = TypeVar("T")
_Text = Annotated[str, Meta(max_length=600)]


class Query(Struct, frozen=True):
    offset: Annotated[int, Meta(ge=0, le=10**9)] = 0
    limit: Annotated[int, Meta(ge=1)] = 1
    search: _Text = ""
    queue: _Text = ""
    resource: _Text = ""
    domain: _Text = ""
    job: _Text = ""
    reservation: _Text = ""
    name: _Text = ""
    seconds: Annotated[int, Meta(ge=0, le=366 * 86400)] = 0

    def page(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.offset : self.offset + self.limit]

    def finds(self, name: str) -> bool:
        return self.search.lower() in name.lower()


class Accepts(NamedTuple):
    """A route's parameters."""

    names: tuple[str, ...] = ()
    usual: int = 1  # rows in one answer
    most: int = 1

    def read(self, given: Mapping[str, str]) -> Query:
        """Raises Refused."""
        if given.keys() - set(self.names):
            raise Refused(HTTPStatus.BAD_REQUEST, f"this path takes only: {', '.join(self.names) or 'no parameters'}")
        try:
            query = msgspec.convert({"limit": self.usual, **given}, Query, strict=False)
        except msgspec.ValidationError as error:
            raise Refused(HTTPStatus.BAD_REQUEST, str(error).replace("$.", "")) from None
        if query.limit > self.most:
            raise Refused(HTTPStatus.BAD_REQUEST, f"limit can be {self.most} at most")
        return query


def requests_of(workload: Workload, counts: Iterable[int]) -> dict[str, float]:
    total: dict[str, int] = {}
    for pod_set, count in zip(workload.pod_sets, counts, strict=True):
        for resource, amount in pod_set.pod.shape.requests:
            total[resource] = total.get(resource, 0) + amount * count
    return {resource: units(resource, amount) for resource, amount in total.items() if amount}
