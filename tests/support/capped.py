CAPPED = """
import os, resource, sys

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or NumPy's buffers would grow with the machine's cores
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
"""
"""The start of a program that gets 1 GiB of memory and a minute of CPU time."""
