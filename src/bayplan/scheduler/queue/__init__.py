"""Pending workloads, in order."""
