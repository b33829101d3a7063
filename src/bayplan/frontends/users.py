"""Who submitted a job or pod, and a ClusterQueue's limits for its users.

Kueue has neither, so all front ends use YuniKorn's formats: its user annotation and its `limits`.
"""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bayplan.frontends.yunikorn import config
from bayplan.frontends.yunikorn.limits import limits_for, read_limits
from bayplan.frontends.yunikorn.quantities import VCORE, model_name
from bayplan.frontends.yunikorn.wire import WireLimit, read_wire_limits
from bayplan.model.quantity import CPU
from bayplan.model.queues import Limit, Queue, User
from bayplan.model.workload import Cap
from bayplan.objects import go
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import inside
from bayplan.objects.meta import Meta, decode
from bayplan.objects.resources import amounts_of
from bayplan.objects.strict import suggestion

USER_INFO = "yunikorn.apache.org/user.info"
NOBODY = User("nobody", ("nobody",))


class _UserInfo(Struct, frozen=True, omit_defaults=True):
    user: str = ""
    groups: tuple[str, ...] = ()


@lru_cache(maxsize=1024)
def read_user(text: str) -> User:
    """A user with no groups is in the group of their own name. Raises FieldError."""
    given = decode(msgspec.json.encode(go.with_keys(go.json(text, dict[str, Any]), ("user", "groups"))), _UserInfo)
    name = given.user or NOBODY.name
    return User(name, given.groups or (name,))


def user_of(meta: Meta) -> User:
    """The recorded user, or NOBODY if there is none that can be read."""
    try:
        return read_user(text) if (text := meta.annotations.get(USER_INFO)) else NOBODY
    except FieldError:
        return NOBODY


def recorded_user(annotations: Mapping[str, str]) -> str:
    """The recorded user's name. Empty if there is none that can be read."""
    try:
        return read_user(text).name if (text := annotations.get(USER_INFO)) else ""
    except FieldError:
        return ""


def spell_user(user: User) -> str:
    return msgspec.json.encode(_UserInfo(user.name, user.groups)).decode()


def user_caps(job: Meta, queue: Queue) -> tuple[Cap, ...]:
    """The limits of a ClusterQueue that apply to the job's user."""
    return limits_for(user_of(job), queue.name, {queue.name: config.Queue(queue.name, limits=queue.limits)})


def user_limits(
    annotations: Mapping[str, object], key: str, covered: Collection[str], warnings: list[str]
) -> tuple[Limit, ...]:
    """`covered` are the queue's resources, the only ones that its jobs are charged for. Raises FieldError."""
    text, field = str(annotations.get(key, "")), f"metadata.annotations[{key}]"
    if not text:
        return ()
    with inside(field):
        given = [_respelt(limit, f"limits[{index}].maxresources") for index, limit in enumerate(read_wire_limits(text))]
        limits, _ = read_limits(given, {}, 0, {})
    for name in dict.fromkeys(name for limit in limits for name, _ in limit.resources if name not in covered):
        near = next((f"; did you mean {each}?" for each in covered if each.endswith(f"/{name}")), "")
        problem = f"has no effect, as the queue does not cover that resource{near or suggestion(name, covered)}"
        warnings.append(f"{field}: maxresources[{name}] {problem}")
    return limits


def _respelt(limit: WireLimit, field: str) -> WireLimit:
    """In YuniKorn's words. A ResourceQuota's `requests.cpu` can only mean the same as `cpu`."""
    sizes = {}
    for given, size in limit.max_resources.items():
        if (name := model_name(given.removeprefix("requests."))) in sizes:
            raise FieldError(f"{field}[{given}]", f"limits {name} a second time")
        sizes[name] = "".join(size.split())
    whole = {name: str(amount) for name, amount in amounts_of(sizes, field).items()}
    if CPU in whole:
        whole[VCORE] = f"{whole.pop(CPU)}m"
    return replace(limit, max_resources=whole)
