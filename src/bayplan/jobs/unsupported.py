"""Kinds of job that people give a queue label, and that bayplan does not queue."""

from typing import NamedTuple


class Unsupported(NamedTuple):
    name: str
    group: str
    plural: str


UNSUPPORTED = (
    Unsupported("AppWrapper", "workload.codeflare.dev", "appwrappers"),
    Unsupported("RayService", "ray.io", "rayservices"),
    Unsupported("SparkApplication", "sparkoperator.k8s.io", "sparkapplications"),
    Unsupported("ScheduledSparkApplication", "sparkoperator.k8s.io", "scheduledsparkapplications"),
    Unsupported("Job", "batch.volcano.sh", "jobs"),
    Unsupported("Workflow", "argoproj.io", "workflows"),
)
