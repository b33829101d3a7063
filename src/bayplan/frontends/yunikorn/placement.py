"""Which queue an application goes to, by the placement rules and the access lists."""

from collections.abc import Container, Mapping, Sequence
from enum import Enum

from msgspec import Struct

from bayplan.frontends.yunikorn.config import (
    DEEPEST_QUEUE,
    QUEUE_NAME,
    QUEUE_NAME_RULE,
    ROOT,
    Queue,
    Rule,
    Template,
    lineage,
)
from bayplan.frontends.yunikorn.rules import is_full_path
from bayplan.model.queues import User

DEFAULT_QUEUE = f"{ROOT}.default"
_RESERVED_NAME = "@recovery@"


class Why(Enum):
    """Why a rule gave no queue."""

    FILTERED = "its filter leaves the user out"
    NO_QUEUE_ASKED = "the pod names no queue"
    NO_TAG = "the application has no tag {}"
    NO_SUCH_QUEUE = "{} does not exist, and the rule may not create it"
    NOT_A_LEAF = "{} is not a leaf queue"
    DENIED = "no submitacl or adminacl of {} or a queue above it lists the user"
    DRAINING = "{} has been removed and is draining"
    BAD_NAME = f"{{!r}} is not a valid queue name, which is {QUEUE_NAME_RULE}"
    TOO_DEEP = f"the queue would be deeper than the limit of {DEEPEST_QUEUE} levels"
    UNDER_A_LEAF = "{} is a leaf queue, so nothing can be below it"


class Miss(Struct, frozen=True):
    rule: str  # such as "rule 2 (user), parent (tag)"
    why: Why
    subject: str = ""
    final: bool = False  # later rules are not tried


class Placed(Struct, frozen=True):
    path: str
    created: tuple[Queue, ...] = ()  # parents first


class Refused(Struct, frozen=True):
    user: User
    misses: tuple[Miss, ...]

    @property
    def message(self) -> str:
        groups = f" (groups {', '.join(self.user.groups)})" if self.user.groups else ""
        misses = "; ".join(f"{miss.rule}: {miss.why.value.format(miss.subject)}" for miss in self.misses)
        return f"no placement rule gives user {self.user.name}{groups} a queue: {misses}"


def place(
    rules: Sequence[Rule],
    queues: Mapping[str, Queue],
    draining: Container[str],
    user: User,
    asked: str,
    tags: Mapping[str, str],
) -> Placed | Refused:
    """The first rule that gives a usable queue wins. After the last, `root.default` is tried if it exists."""
    placing = _Placing(queues, draining, user, asked, {key.lower(): value for key, value in tags.items()})
    labelled = [(f"rule {number} ({rule.name})", rule) for number, rule in enumerate(rules, 1)]
    if DEFAULT_QUEUE in queues:
        labelled.append(("the default queue", Rule("fixed", DEFAULT_QUEUE)))
    misses = []
    for label, rule in labelled:
        path = placing.path_by(rule, label)
        outcome = path if isinstance(path, Miss) else placing.enter(path, label)
        if isinstance(outcome, Placed):
            return outcome
        misses.append(outcome)
        if outcome.final:
            break
    return Refused(user, tuple(misses))


def dynamic_queues(path: str, queues: Mapping[str, Queue]) -> tuple[Queue, ...]:
    """The queues that are missing down to a leaf at this path; none if that cannot be made."""
    missing = [each for each in lineage(path) if each not in queues]
    nearest = queues.get(missing[-1].rpartition(".")[0]) if missing else None
    if nearest is None or nearest.leaf:
        return ()
    # A dynamic queue has its template's properties, and inherits none.
    like = nearest.template or Template()
    leaf = Queue(path, True, like.guaranteed, like.maximum, like.max_applications, like.properties, managed=False)
    return (*(Queue(each, False, template=nearest.template, managed=False) for each in missing[:0:-1]), leaf)


class _Placing(Struct, frozen=True):
    queues: Mapping[str, Queue]
    draining: Container[str]
    user: User
    asked: str
    tags: Mapping[str, str]

    def path_by(self, rule: Rule, label: str) -> str | Miss:
        names = {"provided": self.asked, "user": self.user.name, "fixed": rule.value}
        name = self.tags.get(rule.value, "") if rule.name == "tag" else names[rule.name]
        if not name:
            return Miss(label, Why.NO_TAG if rule.name == "tag" else Why.NO_QUEUE_ASKED, rule.value)
        if not rule.filter.passes(self.user):
            return Miss(label, Why.FILTERED)
        full = is_full_path(name) if rule.name == "fixed" else rule.name != "user" and name.startswith(f"{ROOT}.")
        parts = name.split(".") if full or rule.name == "fixed" else [name.replace(".", "_dot_")]
        for part in parts:
            if not QUEUE_NAME.fullmatch(part) or part.lower() == _RESERVED_NAME:
                return Miss(label, Why.BAD_NAME, part[:100], final=True)
        if not full:
            parent = self._parent_by(rule.parent, f"{label}, parent ({rule.parent.name})") if rule.parent else ROOT
            if isinstance(parent, Miss):
                return parent
            parts.insert(0, parent)
        path = ".".join(parts).lower()
        if path.count(".") >= DEEPEST_QUEUE:
            return Miss(label, Why.TOO_DEEP, final=True)
        return path if rule.create or path in self.queues else Miss(label, Why.NO_SUCH_QUEUE, path)

    def _parent_by(self, rule: Rule, label: str) -> str | Miss:
        path = self.path_by(rule, label)
        if isinstance(path, str) and path in self.queues and self.queues[path].leaf:
            return Miss(label, Why.UNDER_A_LEAF, path, final=True)
        return path

    def enter(self, path: str, label: str) -> Placed | Miss:
        existing = [self.queues[each] for each in lineage(path) if each in self.queues]
        nearest = existing[0]
        exists = nearest.path == path
        if exists and not nearest.leaf:
            return Miss(label, Why.NOT_A_LEAF, path)
        if not any(queue.submit.admits(self.user) or queue.admin.admits(self.user) for queue in existing):
            return Miss(label, Why.DENIED, nearest.path)
        if nearest.leaf and not exists:
            return Miss(label, Why.UNDER_A_LEAF, nearest.path, final=True)
        if nearest.path in self.draining:
            return Miss(label, Why.DRAINING, nearest.path, final=not exists)
        return Placed(path, dynamic_queues(path, self.queues))
