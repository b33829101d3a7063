"""What a `queues.yaml` says, once it is checked. Paths are in lower case, and resources in the model's units."""

import re
from enum import Enum
from typing import Literal

from msgspec import Struct, field

from bayplan.model.clock import SECOND, Millis
from bayplan.model.quantity import CPU, MEMORY, Amounts
from bayplan.model.queues import Limit, User
from bayplan.objects.go import Pattern

ROOT = "root"
ANYONE = "*"

QUEUE_NAME = re.compile(r"[a-zA-Z0-9_:#/@-]{1,64}")
USER_NAME = re.compile(r"[_a-zA-Z][a-zA-Z0-9:#/_.@-]*\$?")
GROUP_NAME = re.compile(r"[_a-zA-Z][a-zA-Z0-9:_.-]*")
QUEUE_NAME_RULE = "1 to 64 letters, digits and _ : # / @ -"
DEEPEST_QUEUE = 64


class Acl(Struct, frozen=True):
    everyone: bool = False
    users: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()

    def admits(self, user: User) -> bool:
        return self.everyone or user.name in self.users or not self.groups.isdisjoint(user.groups)


class Preemption(Enum):
    DEFAULT = "default"
    FENCE = "fence"
    DISABLED = "disabled"


class Properties(Struct, frozen=True):
    fair: bool = False  # how a leaf sorts its applications; a parent always sorts its children fairly
    by_priority: bool = True
    priority_fence: bool = False
    priority_offset: int = 0
    preemption: Preemption = Preemption.DEFAULT
    preemption_delay: Millis = 30 * SECOND
    given: tuple[tuple[str, str], ...] = ()  # as spelt, with those inherited


class Template(Struct, frozen=True):
    guaranteed: Amounts = ()
    maximum: Amounts = ()
    max_applications: int = 0
    properties: Properties = Properties()


class Queue(Struct, frozen=True):
    path: str
    leaf: bool = True
    guaranteed: Amounts = ()
    maximum: Amounts = ()  # a resource that is not listed is unlimited
    max_applications: int = 0  # 0: any number
    properties: Properties = Properties()
    submit: Acl = Acl()
    admin: Acl = Acl()
    limits: tuple[Limit, ...] = ()
    template: Template | None = None  # for dynamic leaves below it: its own, or the nearest ancestor's
    managed: bool = True  # it is in the configuration, and not made by a placement rule

    @property
    def parent(self) -> str:
        return self.path.rpartition(".")[0]

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]


def lineage(path: str) -> list[str]:
    """The path, then each ancestor's up to the root."""
    parts = path.split(".")
    return [".".join(parts[:length]) for length in range(len(parts), 0, -1)]


class Names(Struct, frozen=True):
    listed: frozenset[str] = frozenset()
    pattern: Pattern | None = None

    def has(self, name: str) -> bool:
        return bool(self.pattern.search(name)) if self.pattern else name in self.listed


class Filter(Struct, frozen=True):
    allow: bool = True
    users: Names | None = None
    groups: Names | None = None

    def passes(self, user: User) -> bool:
        if not self.users and not self.groups:
            return self.allow
        named = (self.users and self.users.has(user.name)) or (self.groups and any(map(self.groups.has, user.groups)))
        return bool(named) == self.allow


RuleName = Literal["provided", "user", "fixed", "tag"]


class Rule(Struct, frozen=True):
    name: RuleName
    value: str = ""
    create: bool = False
    filter: Filter = Filter()
    parent: "Rule | None" = None


class Config(Struct, frozen=True):
    """The first partition, which is the only one used."""

    queues: dict[str, Queue]  # by path, each after its parent
    rules: tuple[Rule, ...] = (Rule("provided"),)
    partition: str = "default"
    binpacking: bool = False
    weights: dict[str, float] = field(default_factory=lambda: {CPU: 1.0, MEMORY: 1.0})  # 0 where not listed
    preemption: bool = True
    warnings: tuple[str, ...] = ()
    checksum: str = ""
    text: str = ""
