"""The findings that `bayplan migrate` and `bayplan uninstall` report."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct


class Topic(StrEnum):
    """The kinds of finding, in the order in which they are shown."""

    BLOCKER = "Blocker"
    WOULD_EVICT = "WouldEvict"
    WOULD_ADMIT = "WouldAdmit"
    NO_ROOM = "NoRoom"
    NEVER_STARTS = "NeverStarts"
    INACTIVE = "Inactive"
    OTHER_SCHEDULER = "OtherScheduler"
    UNSUPPORTED_KIND = "UnsupportedKind"
    NOT_HONOURED = "NotHonoured"
    WOULD_RESTART = "WouldRestart"
    NEEDS_BAYPLAN = "NeedsBayplan"
    CAUTION = "Caution"


class Finding(Struct, frozen=True):
    topic: Topic
    subject: str  # such as "Job ml/train"
    message: str


def remarks_as_findings(remarks: Iterable[str]) -> list[Finding]:
    """Each remark is an object's name, a colon, and what is wrong with it."""
    parts = (remark.removeprefix("cluster: ").partition(": ") for remark in remarks)
    return [Finding(Topic.NOT_HONOURED, subject, message) for subject, _, message in parts]


class Outcome(Struct, frozen=True):
    source: str  # the scheduler that is replaced
    summary: str
    findings: list[Finding]
    steps: list[str]  # what is left for the user to do
