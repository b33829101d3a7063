"""Every kind of job that has an object of its own to queue."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from bayplan.formats import kinds
from bayplan.formats.jobs.base import Job
from bayplan.formats.jobs.batch import read_job
from bayplan.formats.meta import Encoded, Json, Kind


class JobKind(NamedTuple):
    framework: str  # its name under `integrations.frameworks` in Kueue's Configuration
    read: Callable[[Encoded], Job]  # raises FieldError
    suspend: tuple[str, ...]  # the path of the field that suspends it
    managed_by: tuple[str, ...] = ()  # the path of its `managedBy`, if it has one
    templates: Callable[[Json], Iterable[tuple[str | int, ...]]] = lambda _: [("spec", "template")]
    """The paths of the pod templates in a manifest."""


JOB_KINDS: dict[Kind, JobKind] = {
    kinds.JOB: JobKind("batch/job", read_job, ("spec", "suspend"), ("spec", "managedBy")),
}

RELATED_KINDS: dict[Kind, Callable[[Encoded], Any]] = {}
"""Kinds that jobs take their templates from, with their readers."""
