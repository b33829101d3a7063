"""An explanation as data. It imports no scheduler, so that a command that only shows one starts quickly."""

from collections.abc import Sequence

from msgspec import Struct

from bayplan.model.refusals import Code, Layer

_MOOT_WITHOUT_REMEDY = (Code.CORDONED, Code.TAINT, Code.NODE_SELECTOR, Code.QUOTA, Code.GANG)
_ELSEWHERE = (Code.FLAVOR_SELECTOR, Code.FLAVOR_TAINT, Code.FLAVOR_CONFLICT, Code.NODE_SELECTOR, Code.TAINT)


class Reason(Struct, frozen=True, rename="camel"):
    """One layer's refusal."""

    code: str
    message: str
    layer: str  # queue, quota, nodes or numa
    remedy: str | None  # what would change the answer
    lasting: bool  # it stays when other work ends


class StartRange(Struct, frozen=True, rename="camel"):
    """An estimated start if the jobs with no time limit end early, and if each runs for its user's longest."""

    earliest: str
    latest: str
    earliest_in_seconds: float
    latest_in_seconds: float


class Start(Struct, frozen=True, rename="camel"):
    """When it will start if nothing more arrives and every job uses its whole time limit."""

    when: str  # now, at, estimated, unknown or never
    message: str
    time: str | None = None
    in_seconds: float | None = None
    behind: tuple[str, ...] = ()
    evicts: tuple[str, ...] = ()
    range: StartRange | None = None  # if it is estimated


class Explanation(Struct, frozen=True, rename="camel"):
    """One pod or job, judged alone against the snapshot and without preemption. Only `start` looks further."""

    kind: str
    namespace: str
    name: str
    verdict: str  # fits, not now, never; or for one asked about by name, also running, suspended or finished
    feasible_nodes: tuple[str, ...] = ()  # a pod's: all that would take it; a job's: those that it would get
    reasons: tuple[Reason, ...] = ()
    queue: str | None = None
    start: Start | None = None


def check_reason(name: str, state: str, message: str) -> Reason:
    """An admission check that is not ready."""
    return Reason("AdmissionCheck", f"{name} is {state}{message and ': '}{message}", Layer.QUEUE, None, False)


def deciding_reasons(answer: Explanation) -> list[Reason]:
    return [] if answer.verdict == "fits" else decisive(answer.reasons, never=answer.verdict == "never")


def remedies_of(reasons: Sequence[Reason]) -> list[str]:
    return list(dict.fromkeys(reason.remedy for reason in reasons if reason.remedy))


def decisive(reasons: Sequence[Reason], *, never: bool) -> list[Reason]:
    """The reasons that matter most. Those about flavors and nodes that the job never targeted are a last resort."""
    fitting = [reason for reason in reasons if reason.lasting is never] or list(reasons)
    fitting = [reason for reason in fitting if reason.remedy or reason.code not in _MOOT_WITHOUT_REMEDY] or fitting
    return [reason for reason in fitting if reason.code not in _ELSEWHERE or (never and reason.remedy)] or fitting
