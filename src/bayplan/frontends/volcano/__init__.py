"""Volcano's objects: their parsing, and the queue tree that they compile to."""
