"""Stand-ins for the CPU Manager and for the runtime that it drives."""

from bayplan.numa.fakes.manager import FakeManager
from bayplan.numa.fakes.runtime import FakeRuntime

__all__ = ["FakeManager", "FakeRuntime"]
