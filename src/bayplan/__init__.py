"""A Kubernetes batch scheduler that decides quota, nodes and NUMA placement as one.

The names in `__all__` are the Python API, and all else is private. They load on first use.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bayplan.api import (
        Answer,
        Explanation,
        InputError,
        JobReport,
        QueueReport,
        Reason,
        Report,
        Snapshot,
        Start,
        Trace,
        Use,
        WaitGroup,
        Waits,
        explain,
        simulate,
    )

__all__ = [
    "Answer",
    "Explanation",
    "InputError",
    "JobReport",
    "QueueReport",
    "Reason",
    "Report",
    "Snapshot",
    "Start",
    "Trace",
    "Use",
    "WaitGroup",
    "Waits",
    "explain",
    "simulate",
]


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version("bayplan")
    if name in __all__:
        from importlib import import_module

        return getattr(import_module("bayplan.api"), name)
    raise AttributeError(f"module 'bayplan' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
