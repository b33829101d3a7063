"""What can be saved of a pod that cannot be read, as when it has a rule from a newer API server."""

import msgspec

from bayplan.objects.meta import Encoded, Json, decode
from bayplan.objects.pod_facts import PodFacts, read_pod

_RULES = ("affinity", "tolerations", "topologySpreadConstraints")


def read_pod_leniently(data: Encoded) -> PodFacts:
    """The pod without its placement rules: enough to count it on a node, not to place it. Raises FieldError."""
    body = decode(data, Json)
    body["spec"] = {name: value for name, value in body.get("spec", {}).items() if name not in _RULES}
    return read_pod(msgspec.json.encode(body))
