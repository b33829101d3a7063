"""Benchmarks, run from the root of a checkout as `.venv/bin/python -m benchmarks.NAME`."""
