"""What a pod's labels and annotations say about its application."""

from collections.abc import Mapping
from enum import Enum

from msgspec import Struct

from bayplan.frontends.users import NOBODY, USER_INFO, read_user
from bayplan.frontends.yunikorn import keys
from bayplan.frontends.yunikorn.config import USER_NAME
from bayplan.frontends.yunikorn.task_groups import TaskGroup, task_groups_of
from bayplan.model.clock import MINUTE, SECOND, Millis
from bayplan.model.queues import User
from bayplan.objects import go
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Meta

GANG_TIMEOUT: Millis = 15 * MINUTE

_UNIQUE = "-uniqueautogen"  # stands for the pod's uid, which it does not have yet at admission
_LONGEST_TIMEOUT = 2**63 // 10**9
# Where the application id and the queue can be given. The first place that is set wins.
_APP_ID_PLACES = (
    ("labels", keys.APP_ID),
    ("annotations", keys.APP_ID),
    ("labels", keys.OLD_APP_ID),
    ("labels", keys.SPARK_APP_ID),
)
_QUEUE_PLACES = (("labels", keys.QUEUE), ("annotations", keys.QUEUE), ("labels", keys.OLD_QUEUE))


class ProblemKind(Enum):
    CONFLICT = "ConflictingMetadata"
    USER = "InvalidUserInfo"
    TASK_GROUPS = "TaskGroupsError"
    PARAMETERS = "InvalidSchedulingPolicyParameters"


class Problem(Struct, frozen=True):
    kind: ProblemKind
    field: str
    text: str
    fatal: bool = False  # YuniKorn rejects the application; after any other problem it goes on with a fallback

    def __str__(self) -> str:
        return f"{self.field}: {self.text}"


class Ask(Struct, frozen=True):
    """What one pod asks of the scheduler."""

    app_id: str
    queue: str  # as asked for; may be empty
    user: User
    task_group: str
    task_groups: tuple[TaskGroup, ...]
    hard: bool
    timeout: Millis
    allow_preemption: bool | None  # None: as its PriorityClass says
    placeholder: bool  # YuniKorn made it to hold a gang's room
    problems: tuple[Problem, ...]


def ask_of(meta: Meta, unique_ids: bool = False, gangs: bool = True) -> Ask:
    problems: list[Problem] = []
    notes, namespace = meta.annotations, meta.namespace or "default"
    app_id = _first(meta, _APP_ID_PLACES, problems) or generated_app_id(namespace, unique_ids)
    if app_id.endswith(_UNIQUE):
        app_id = f"{app_id.removesuffix(_UNIQUE)}-{meta.uid}"
    groups: tuple[TaskGroup, ...] = ()
    if gangs and (text := notes.get(keys.TASK_GROUPS)):
        try:
            groups = task_groups_of(text, namespace)
        except FieldError as error:
            problems.append(_problem(ProblemKind.TASK_GROUPS, keys.TASK_GROUPS, str(error)))
    hard, timeout = _parameters(notes.get(keys.PARAMETERS, ""), problems)
    return Ask(
        app_id,
        notes.get(keys.APP_QUEUE, _first(meta, _QUEUE_PLACES, problems)),
        _user(notes.get(USER_INFO, ""), problems),
        notes.get(keys.TASK_GROUP_NAME, "") if gangs else "",
        groups,
        hard,
        timeout,
        {"true": True, "false": False}.get(notes.get(keys.ALLOW_PREEMPTION, "")),
        is_placeholder(notes),
        tuple(problems),
    )


def class_allows_preemption(annotations: Mapping[str, str]) -> bool:
    return annotations.get(keys.ALLOW_PREEMPTION) != "false"


def is_placeholder(annotations: Mapping[str, str]) -> bool:
    return bool(go.boolean(annotations.get(keys.PLACEHOLDER) or annotations.get(keys.OLD_PLACEHOLDER, "")))


def names_application(meta: Meta) -> bool:
    return bool(_first(meta, _APP_ID_PLACES, []))


def generated_app_id(namespace: str, unique: bool) -> str:
    return f"{namespace[:26]}{_UNIQUE}" if unique else f"yunikorn-{namespace}-autogen"[:63]


def _user(text: str, problems: list[Problem]) -> User:
    try:
        user = read_user(text) if text else NOBODY
    except FieldError as error:
        problems.append(_problem(ProblemKind.USER, USER_INFO, f"{error}; the user is taken to be {NOBODY.name}"))
        return NOBODY
    if not USER_NAME.fullmatch(user.name):
        problems.append(_problem(ProblemKind.USER, USER_INFO, f"{user.name!r} is not a valid user name", fatal=True))
    return user


def _problem(kind: ProblemKind, annotation: str, text: str, fatal: bool = False) -> Problem:
    return Problem(kind, f"metadata.annotations[{annotation}]", text, fatal)


def _first(meta: Meta, places: tuple[tuple[str, str], ...], problems: list[Problem]) -> str:
    chosen = ""
    for where, key in places:
        value: str = getattr(meta, where).get(key, "")
        if chosen and value and value != chosen:
            text = f"{value!r} is not used, because {chosen!r} is set in a place that comes first"
            problems.append(Problem(ProblemKind.CONFLICT, f"metadata.{where}[{key}]", text))
        chosen = chosen or value
    return chosen


def _parameters(text: str, problems: list[Problem]) -> tuple[bool, Millis]:
    hard, timeout, unread = False, GANG_TIMEOUT, []
    for parameter in text.split():
        name, _, value = parameter.partition("=")
        if name == "gangSchedulingStyle" and value in ("Hard", "Soft"):
            hard = value == "Hard"
        elif name == "placeholderTimeoutInSeconds" and (seconds := go.integer(value)) is not None:
            timeout = seconds * SECOND if 0 < seconds < _LONGEST_TIMEOUT else GANG_TIMEOUT
        else:
            unread.append(parameter)
    if unread:
        advice = "write gangSchedulingStyle=Hard or Soft, and placeholderTimeoutInSeconds=60, with a space between"
        problem = f"{' '.join(unread)!r} is not used; {advice}"
        problems.append(_problem(ProblemKind.PARAMETERS, keys.PARAMETERS, problem))
    return hard, timeout
