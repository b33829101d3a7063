"""The writes of a removal, which a dry run only counts."""

from collections.abc import Sequence

from bayplan.migrate.cluster import Change, Cluster, Say, title
from bayplan.objects.bodies import leaving
from bayplan.objects.meta import Json, Kind


class Changes:
    def __init__(self, cluster: Cluster, say: Say, *, real: bool) -> None:
        self.cluster, self.real, self._say = cluster, real, say
        self.made: list[str] = []

    async def delete(self, kind: Kind, bodies: Sequence[Json], why: str = "") -> None:
        staying = [each for each in bodies if not leaving(each)]
        for body in staying if self.real else ():
            await self.cluster.delete(kind, body)
        self._note("delete", staying, why)

    async def patch(self, what: str, kind: Kind, bodies: Sequence[Json], change: Change) -> None:
        due = [each for each in bodies if change(each) is not None]
        if self.real:
            await self.cluster.change_all(kind, due, change)
        self._note(what, due, "")

    def _note(self, what: str, bodies: Sequence[Json], why: str) -> None:
        lines = [f"{what} {title(body)}{why}" for body in bodies]
        self.made += lines
        if self.real and lines:
            self._say(f"done: {lines[0]}" + (f" (and {len(lines) - 1:,} more)" if lines[1:] else ""))
