"""Failures that the user can act on."""


class SandboxError(Exception):
    """The sandbox cannot start, or cannot go on. The message says which part failed, and why."""
