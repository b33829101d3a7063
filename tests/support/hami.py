"""Nodes and pods as HAMi's users have them. The annotations are spelt out here, apart from the code under test."""

import json
from collections import Counter

GPU, MEMORY, PERCENT, CORES = (f"nvidia.com/{each}" for each in ("gpu", "gpumem", "gpumem-percentage", "gpucores"))
REGISTER, LOCK = "hami.io/node-nvidia-register", "hami.io/mutex.lock"
ALLOCATED, PHASE = "hami.io/vgpu-devices-allocated", "hami.io/bind-phase"

CARD = {"count": 10, "devmem": 16000, "devcore": 100, "type": "NVIDIA-Tesla T4", "mode": "hami-core", "health": True}


def annotated(body, annotations):
    body["metadata"]["annotations"] = body["metadata"].get("annotations", {}) | annotations
    return body


def registered(node, cards=2, **fields):
    """A node of `scenes` or `jobs` with so many cards, or one for each dict of fields. They are named NODE-0 on."""
    name, own = node["metadata"]["name"], [{}] * cards if isinstance(cards, int) else cards
    devices = [CARD | {"id": f"{name}-{index}", "index": index} | fields | each for index, each in enumerate(own)]
    node["status"]["allocatable"][GPU] = str(sum(each["count"] for each in devices if each["health"]))
    return annotated(node, {REGISTER: json.dumps([{k: v for k, v in each.items() if v} for each in devices])})


def device_config(settings):
    data = {"device-config.yaml": f"nvidia: {{{settings}}}"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "hami-scheduler-device"}, "data": data}


def limits(cards=1, memory=None, percent=None, cores=None):
    given = {GPU: cards, MEMORY: memory, PERCENT: percent, CORES: cores}
    return {name: str(amount) for name, amount in given.items() if amount is not None}


def container(name, **size):
    return {"name": name, "image": "none", "resources": {"limits": limits(**size)}}


def sharing(body, annotations=None, **size):
    """A pod or Job whose first container asks for this share."""
    template = body["spec"].get("template", body)
    resources = template["spec"]["containers"][0]["resources"]
    resources["limits"] = {k: v for k, v in resources["limits"].items() if k != GPU} | limits(**size)
    if annotations:
        template.setdefault("metadata", {})
        annotated(template, annotations)
    return body


def given(pod):
    """For each container, the (card, MiB, cores) that it has."""
    entries = pod["metadata"].get("annotations", {}).get(ALLOCATED, "").split(";")[:-1]
    fields = [[each.split(",") for each in entry.split(":") if each] for entry in entries]
    return [[(uuid, int(memory), int(cores)) for uuid, _, memory, cores in entry] for entry in fields]


def overcommitted_cards(nodes, pods):
    """By the containers that run together. Init containers are left out."""
    used = Counter()
    for pod in (each for each in pods if each["spec"].get("nodeName")):
        running = given(pod)[len(pod["spec"].get("initContainers", ())) :]
        for entry in running if pod["status"]["phase"] in ("Pending", "Running") else ():
            for uuid, memory, cores in entry:
                used.update({(uuid, "count"): 1, (uuid, "devmem"): memory, (uuid, "devcore"): cores})
    texts = (node["metadata"].get("annotations", {}).get(REGISTER, "[]") for node in nodes)
    cards = {card["id"]: card for text in texts for card in json.loads(text)}
    return [f"{uuid} has {n} of {size} in use" for (uuid, size), n in used.items() if n > cards[uuid].get(size, 0)]
