"""What a live benchmark reads off its control plane: the writes that were made, and when all is calm."""

import re
import time
from collections import Counter

from tests.support.controlplane import ControlPlane

_REQUESTS = re.compile(
    r'^apiserver_request_total\{.*,resource="(\w+)",.*subresource="(\w*)",'
    r'verb="(POST|PUT|PATCH|APPLY|DELETE)".* (\S+)$',
    re.MULTILINE,
)


def writes(plane: ControlPlane) -> Counter[str]:
    """Everyone's so far, failed ones included, as "POST pods/binding". The metrics do not say who wrote."""
    counts: Counter[str] = Counter()
    for resource, subresource, verb, count in _REQUESTS.findall(plane.api("GET", "/metrics")):
        counts[f"{verb} {resource}/{subresource}".rstrip("/")] += int(float(count))
    return counts


def wait_for_calm(plane: ControlPlane, *names: str, seconds: float = 3, patience: float = 900) -> None:
    """Until these processes together use under 3% of a core."""
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        before = sum(map(plane.cpu_seconds, names))
        time.sleep(seconds)
        plane.check()
        if sum(map(plane.cpu_seconds, names)) - before < 0.03 * seconds:
            return
    raise RuntimeError(f"{', '.join(names)} did not calm down in {patience} s")
