"""A cluster on which runs have ended in every way, for the dashboard's timeline, plan and job pages."""

from bayplan.objects import kinds
from tests.support import scenes
from tests.support.bookings import reservation
from tests.support.dashboard import team, within
from tests.support.scenes import job

NOW = 3600  # seconds
DAY = 86400
LONG = "pretrain-the-large-multilingual-model-on-all-of-the-new-data-v"  # with one letter more, 63 long


def ml(*arguments, **given):
    return within("ml", job(*arguments, **given))


def bio(*arguments, **given):
    return within("bio", job(*arguments, **given))


def objects():
    """Each job has a node of its own, so that its fate does not depend on the others'."""
    cordoned = scenes.node("off") | {"spec": {"unschedulable": True}}
    overruns = ml("overruns", runs=9000, on="ends")
    overruns["spec"]["activeDeadlineSeconds"] = 600
    return [
        scenes.flavor(),
        *scenes.priorities(1, 9),
        *(scenes.node(name) for name in ("ends", "firm", "open", "slow", "contested", "idle-1", "idle-2", "lent")),
        cordoned,
        *team("ml", 64, preemption={"withinClusterQueue": "LowerPriority"}),
        *team("bio", 16),
        reservation(2 * NOW, 3 * NOW, "repairs", nodeSelector={scenes.HOST: "ends"}, lead="0s"),
        reservation(NOW + 1800, 2 * NOW, "deadline", nodeSelector={scenes.HOST: "lent"}, clusterQueues=["bio"]),
        ml("done", runs=3000, limit=3300, on="ends"),
        ml("crashes", limit=3300, on="ends"),
        ml("deleted", limit=3300, on="ends"),
        overruns,
        ml("too-long", runs=9000, limit=900, on="ends"),
        bio("secret", 6, runs=2 * NOW, limit=2 * NOW, on="firm"),
        ml("next", 8, at=60, limit=1800, on="firm"),
        ml("endless", 8, at=3000, on="open"),
        ml("hopeful", 8, at=3100, limit=600, on="open"),
        ml(f"{LONG}1", 8, limit=3 * DAY + NOW, on="slow"),
        ml(f"{LONG}2", 8, at=10, limit=600, on="slow"),
        ml("victim", 8, limit=2 * NOW, priority=1, on="contested"),
        ml("urgent", 8, at=2400, limit=1800, priority=9, on="contested"),
    ]


def played():
    """The scene at `NOW`. `crashes` fails at 300 s, and `deleted` is deleted at 1,200 s."""
    scene = scenes.Scene(objects()).at(300)
    failed = {"type": "Failed", "status": "True", "reason": "BackoffLimitExceeded", "message": "It crashed <b>twice"}
    scene.store.patch(kinds.JOB, "ml/crashes", {"status": {"conditions": [failed], "active": None}})
    scene.store.delete(kinds.POD, "ml/crashes-0")
    scene.at(1200).store.delete(kinds.JOB, "ml/deleted")
    scene.store.delete(kinds.WORKLOAD, next(key for key in scene.store.objects[kinds.WORKLOAD] if "-deleted-" in key))
    scene.store.delete(kinds.POD, "ml/deleted-0")
    return scene.at(NOW)


def overlapping_labels(page):
    """The labels of a time axis that run into the next, or past its ends."""
    return page.evaluate("""() => [...document.querySelectorAll(".axis")].flatMap((axis) => {
        const labels = [...axis.querySelectorAll("span, b")].filter((each) => each.checkVisibility());
        const boxes = labels.map((each) => [each.textContent, each.getBoundingClientRect()]);
        boxes.sort(([, one], [, other]) => one.left - other.left);
        const { left, right } = axis.getBoundingClientRect();
        const free = (index) => boxes[index - 1]?.[1].right ?? left - 4;
        const clashes = ([, box], index) => box.left < free(index) || box.right > right + 4;
        return boxes.filter(clashes).map(([text]) => text);
    })""")
