"""Why a workload waits, as data."""
