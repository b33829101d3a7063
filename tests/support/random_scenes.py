"""Seeded clusters with less room than their jobs ask for."""

import random

from msgspec.structs import replace

from bayplan.model.settings import Settings, ShareRule
from tests.support import claims, hami
from tests.support.bookings import reservation
from tests.support.numa import foreign_topology
from tests.support.queues import manifest
from tests.support.scenes import GPU, HOST, flavor, groups, job, node, pod, priorities, queue, together

LEVELS = (1, 5, 9)


def elastic(body):
    annotations = body["metadata"].get("annotations", {}) | {"kueue.x-k8s.io/elastic-job": "true"}
    return body | {"metadata": body["metadata"] | {"annotations": annotations}}


def movable(body):
    annotations = body["metadata"].get("annotations", {}) | {"bayplan.dev/movable": "true"}
    return body | {"metadata": body["metadata"] | {"annotations": annotations}}


def with_queue_limits(rng, objects):
    """Each queue has a default and perhaps a maximum, and some jobs have no limit of their own."""
    for each in objects:
        meta = each["metadata"]
        if each["kind"] == "ClusterQueue":
            limits = rng.choice(({"default": "5m"}, {"max": "1000s"}, {"default": "700s", "max": "1h"}))
            marks = {f"bayplan.dev/{key}-time-limit": value for key, value in limits.items()}
            meta["annotations"] = meta.get("annotations", {}) | marks
        elif each["kind"] == "Job" and rng.random() < 0.3:
            meta["labels"].pop("kueue.x-k8s.io/max-exec-time-seconds", None)
    return objects


def random_scene(
    seed,
    *,
    preemption=False,
    limits=False,
    strict=False,
    rules=False,
    numa=False,
    lone=True,
    queues=3,
    all_at_once=False,
    giving_way=False,
    moves=False,
    queue_limits=False,
    booked=False,
    shares=None,
):
    """Objects and settings. `limits`: every job has a time limit, and uses all of it. `rules`: between pods.

    `giving_way`: with placeholders, elastic jobs, and jobs whose pods have a priority; on odd seeds with NUMA too.
    `booked`: with Reservations, for maintenance and for a queue.
    `shares`: "dra" or "hami", with most pods on parts of cards.
    """
    numa = numa or (giving_way and seed % 2)
    rng = random.Random(seed)
    objects = [*priorities(*LEVELS), flavor("a", pool="a"), flavor("b", pool="b")]
    for index in range(rng.randint(3, 6)):
        gpus = 8 if numa else rng.choice((4, 8))
        objects.append(node(f"n{index}", gpus, rng.choice((16, 64)), pool="ab"[index % 2], zone=f"z{index // 2}"))
        if numa and rng.random() < 0.8:
            objects.append(foreign_topology() | {"metadata": {"name": f"n{index}"}})
    objects += [
        manifest("Cohort", name="all"),
        manifest("Cohort", name="side", parentName="all", resourceGroups=groups({"a": rng.choice((0, 4))})),
    ]
    names = [f"q{index}" for index in range(rng.randint(1, queues))]
    for name in names:
        objects += _queue(rng, name, preemption, strict)
    for index in range(rng.randint(12, 22)):
        length = rng.choice((60, 300, 700, 1500))
        shared = {
            "at": 0 if all_at_once else rng.randrange(0, 1500, 50),
            "cpus": rng.choice((1, 2, 8)),
            "priority": rng.choice(LEVELS) if rng.random() < 0.6 else None,
            "runs": None if limits or rng.random() < 0.1 else length,
        }
        name, gpus = f"j{index}", rng.choice((0, 1, 1, 2, 3, 4, 8))
        if rules and rng.random() < 0.3:
            shared["affinity"] = rng.choice((together(name, "zone"), together(name, HOST, "podAntiAffinity")))
        if lone and rng.random() < 0.2:
            more = {"activeDeadlineSeconds": length} if limits else {}
            objects.append(
                pod(name, gpus, preemptionPolicy="PreemptLowerPriority" if preemption else "Never", **shared, **more)
            )
        else:
            pods = rng.choice((1, 1, 2, 3, 4))
            least = rng.randint(1, pods - 1) if pods > 1 and rng.random() < 0.2 else None
            objects.append(
                job(name, gpus, pods, queue=rng.choice(names), least=least, limit=limits and length, **shared)
            )
    sharing = rng.choice(((), (), tuple(ShareRule), (ShareRule.BELOW_INITIAL,)))
    settings = Settings(share_rules=sharing, hold_after=rng.choice((60_000, 600_000)))
    if limits and queue_limits:
        objects = with_queue_limits(random.Random(seed), objects)
    if moves:
        objects = [movable(each) if each["kind"] == "Job" and n % 5 else each for n, each in enumerate(objects)]
    objects = _giving_way(rng, objects) if giving_way else objects
    if shares:
        objects, settings = _with_shares(objects, settings, shares)
    return [*objects, *_bookings(rng, names)] if booked else objects, settings


def _with_shares(objects, settings, through):
    """Nodes get a quarter of their GPUs as cards, and queues of their quota. A pod's GPUs become part of a card."""
    parts = {1: (1, 25), 2: (1, 40), 3: (1, 60), 4: (1, 100), 8: (2, 75)}  # cards, and percent of each
    more = [claims.device_class()]
    more += (claims.share_template(f"{percent}Gi", cards) for cards, percent in parts.values())
    for each in objects:
        kind, name, spec = each["kind"], each["metadata"]["name"], each.get("spec", {})
        for quota in (f["resources"][-1] for group in spec.get("resourceGroups", ()) for f in group["flavors"]):
            quota |= {key: amount / 4 for key, amount in quota.items() if key != "name"}
        if kind == "Node":
            cards, each["status"]["allocatable"][GPU] = int(each["status"]["allocatable"][GPU]) // 4, "0"
            if through == "hami":
                hami.registered(each, cards)
            else:
                more.append(claims.shared_cards(name, cards, "100Gi"))
        elif kind in ("Job", "Pod"):
            spec = spec.get("template", each)["spec"]
            limits = spec["containers"][0]["resources"]["limits"]
            if (gpus := limits[GPU]) and through == "hami":
                hami.sharing(each, cards=parts[gpus][0], percent=parts[gpus][1])
            elif gpus:
                limits[GPU], spec["resourceClaims"] = 0, claims.claiming(f"{parts[gpus][1]}gi")
    return [*more, *objects], replace(settings, device_resources={"gpu": GPU})


def _bookings(rng, queues):
    """The first two may want the same nodes. The last starts when every job has been submitted."""
    starts = rng.choice((200, 600)), rng.choice((300, 700, 1000))
    ends = [min(1500, start + rng.choice((250, 800))) for start in starts]
    leads = [rng.choice(("0s", "100s", "24h")) for _ in starts]
    return [
        reservation(starts[0], ends[0], "repairs", nodeSelector={"zone": "z0"}, lead=leads[0]),
        reservation(starts[1], ends[1], "paper", nodes=rng.randint(1, 2), clusterQueues=queues[:1], lead=leads[1]),
        reservation(1900, 2300, "later", nodeSelector={"pool": rng.choice("ab")}, clusterQueues=queues[1:2], lead="0s"),
    ]


def _giving_way(rng, objects):
    for index, each in enumerate(objects):
        if each["kind"] != "Job":
            continue
        if rng.random() < 0.2:
            each["spec"]["template"]["spec"]["priorityClassName"] = f"p{rng.choice(LEVELS)}"
        if "kueue.x-k8s.io/job-min-parallelism" not in each["metadata"]["annotations"] and rng.random() < 0.5:
            objects[index] = elastic(each)
    placeholders = [
        pod(f"filler{index}", rng.choice((1, 2, 4)), priority=rng.choice((-1, -2)), at=rng.choice((0, 0, 400, 900)))
        for index in range(rng.randint(2, 8))
    ]
    return [*objects, *priorities(-1, -2), *placeholders]


def _queue(rng, name, preemption, strict):
    nominal = {each: rng.choice((0, 4, 8, 12, 40)) for each in rng.choice(("ab", "ba", "a"))}
    spec, limits = {}, {}
    if cohort := rng.choice(("all", "side", "side", None)):
        spec["cohortName"] = cohort
        limits = rng.choice(({}, {}, {"borrowingLimit": 4}, {"lendingLimit": 0}))
    if strict and rng.random() < 0.4:
        spec["queueingStrategy"] = "StrictFIFO"
    choices = ("MayStopSearch", "TryNextFlavor")
    spec["flavorFungibility"] = {"whenCanBorrow": rng.choice(choices), "whenCanPreempt": rng.choice(choices)}
    if preemption:
        reclaim = rng.choice(("Never", "LowerPriority", "Any"))
        spec["preemption"] = {
            "withinClusterQueue": rng.choice(("Never", "LowerPriority", "LowerPriority", "LowerOrNewerEqualPriority")),
            "reclaimWithinCohort": reclaim,
            "borrowWithinCohort": {"policy": "Never" if reclaim == "Never" else rng.choice(("Never", "LowerPriority"))},
        }
    return queue(name, nominal, limits, **spec)
