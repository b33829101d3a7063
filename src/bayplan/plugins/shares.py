"""The shares of cards that a pod asks for, through whichever plugin."""

from msgspec.structs import replace

from bayplan.model.cards import CardRequest
from bayplan.model.pod import NodeTerm, Pod
from bayplan.model.quantity import Amounts, Charge, Sums, amounts, from_thousandths
from bayplan.model.refusals import Refusal
from bayplan.model.selectors import Operator, Requirement
from bayplan.model.settings import Settings
from bayplan.plugins.dra import measures
from bayplan.plugins.dra.needs import needs_of
from bayplan.plugins.registry import Plugins


def card_request(pod: Pod, plugins: Plugins) -> CardRequest | None:
    for plugin in plugins.all:
        if asked := plugin.card_request(pod):
            return asked
    return None


def with_share(requests: Amounts, asked: CardRequest) -> Charge:
    return amounts({**dict(requests), asked.resource: from_thousandths(asked.share)})


def requests_with_shares(pod: Pod, plugins: Plugins, settings: Settings) -> Charge:
    """For reports: the pod's requests, with its claimed GPUs and shares of cards, whatever quota makes of them."""
    if not ((asked := card_request(pod, plugins)) or pod.devices):
        return pod.shape.requests
    total = Sums(with_share(pod.shape.requests, asked) if asked else pod.shape.requests)
    inventory = plugins.devices.inventory
    needs = needs_of(inventory, pod)
    for need in () if isinstance(needs, Refusal) else needs:
        total.add(measures.gpus_of(inventory, need, pod.shape, settings) if need.name else {})
    return amounts(total)


def on_node(pod: Pod, node: str) -> Pod:
    only = NodeTerm(names=(Requirement("metadata.name", Operator.IN, (node,)),))
    return replace(pod, shape=replace(pod.shape, node_terms=(only,)))
