"""A cluster's history in the one form that every source is read into."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from bayplan.model.clock import Millis
from bayplan.model.quantity import Amounts
from bayplan.objects.documents import Document
from bayplan.objects.limits import UnreadableError
from bayplan.objects.words import listed

MOST_JOBS = 5_000_000
_LINES_NAMED = 5


class PastJob(Struct, frozen=True, kw_only=True, gc=False):
    """A job that ran. Its amounts are totals over all its nodes, and 0 where the source does not say."""

    name: str
    submitted: Millis  # on the source's own clock
    run_time: Millis
    limit: Millis | None = None
    wait: Millis | None = None  # as recorded
    user: str = ""
    queue: str = ""
    namespace: str = ""
    priority: int = 0
    gpus: int = 0
    millicores: int = 0
    memory: int = 0
    nodes: int = 0
    devices: Amounts = ()  # GPUs and other extended resources, where the source has their names
    placement: bytes = b""  # fields of its pods' spec that choose nodes, as JSON


class History(Struct, frozen=True, kw_only=True):
    source: str  # for messages
    jobs: list[PastJob]  # by submission, with ties in the source's order; never empty
    processors: int | None = None  # the size of the machine, where the source states it
    notes: tuple[str, ...] = ()
    cluster: Sequence[Document] = ()  # the nodes and queues of the time, where the source has them
    routes: Mapping[str, str] = {}  # the ClusterQueue among those, for each queue that had another name


class UnusableRowError(Exception):
    """A row that gives no job. Rows with the same problem are counted together, so it holds no value of the row."""

    def __init__(self, problem: str, value: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        self.value = value


class Tally:
    """The jobs of a file, and the rows that gave none."""

    def __init__(self) -> None:
        self.jobs: list[PastJob] = []
        self.remarks: Counter[str] = Counter()  # how many jobs each remark is about
        self._counts: Counter[str] = Counter()
        self._lines: dict[str, list[str]] = {}

    def add(self, line: int, job: PastJob) -> None:
        if not (job.gpus or job.millicores):
            raise UnusableRowError("the job has no GPUs and no CPUs")
        if len(self.jobs) >= MOST_JOBS:
            raise UnreadableError(line, f"there are more jobs than the limit of {MOST_JOBS:,}")
        if job.limit is not None and job.run_time > job.limit:
            self.remarks["ran past the time limit, and will stop at it"] += 1
        self.jobs.append(job)

    def refuse(self, line: int, error: UnusableRowError) -> None:
        self._counts[error.problem] += 1
        lines = self._lines.setdefault(error.problem, [])
        if len(lines) < _LINES_NAMED:
            lines.append(f"{line} ({error.value[:40]!r})" if error.value and not lines else str(line))

    def notes(self) -> Iterator[str]:
        for problem, count in self._counts.items():
            lines = self._lines[problem]
            places = listed([*lines, f"{count - len(lines):,} more"] if count > len(lines) else lines, _LINES_NAMED + 1)
            rows, line = ("1 row", "line") if count == 1 else (f"{count:,} rows", "lines")
            yield f"left out {rows} where {problem}: {line} {places}"
        for remark, count in self.remarks.items():
            yield f"{count:,} of {len(self.jobs):,} jobs {remark}"
