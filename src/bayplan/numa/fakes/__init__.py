"""Stand-ins for the CPU Manager, its store and the runtime that it drives."""

from bayplan.numa.fakes.manager import FakeManager
from bayplan.numa.fakes.runtime import FakeRuntime
from bayplan.numa.fakes.store import MemoryStore

__all__ = ["FakeManager", "FakeRuntime", "MemoryStore"]
