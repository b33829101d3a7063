"""Kueue's objects."""
