"""Stand-ins for the CPU Manager, its store and the runtime that it drives."""

from bayplan.plugins.numa.fakes.manager import FakeManager
from bayplan.plugins.numa.fakes.runtime import FakeRuntime
from bayplan.plugins.numa.fakes.store import MemoryStore

__all__ = ["FakeManager", "FakeRuntime", "MemoryStore"]
