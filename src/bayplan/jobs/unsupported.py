"""Kinds of job that people give a queue label, and that bayplan does not queue."""

from typing import NamedTuple


class Unsupported(NamedTuple):
    name: str
    group: str
    plural: str
    advice: str = ""


UNSUPPORTED = (
    Unsupported("Job", "batch.volcano.sh", "jobs"),
    Unsupported("Workflow", "argoproj.io", "workflows", "; to queue its pods, put the label under spec.podMetadata"),
)
