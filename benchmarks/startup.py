"""How long `bayplan --help` takes, as the median of several runs after one that warms the caches.

python -m benchmarks.startup
"""

import json
import statistics
import time

from benchmarks.shared import run_bayplan

RUNS = 9


def milliseconds() -> float:
    began = time.perf_counter()
    run_bayplan("--help")
    return 1000 * (time.perf_counter() - began)


if __name__ == "__main__":
    _, *warm = (milliseconds() for _ in range(1 + RUNS))
    print(json.dumps({"command": "bayplan --help", "ms": round(statistics.median(warm))}))
