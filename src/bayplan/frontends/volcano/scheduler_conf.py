"""The ConfigMap of Volcano's scheduler, which says how queues share the cluster and what may be evicted."""

from msgspec import Struct

from bayplan.frontends.volcano.unhonoured import Unhonoured
from bayplan.model.bounds import Victims
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import inside
from bayplan.objects.limits import UnreadableError
from bayplan.objects.meta import Encoded, Meta, Object, Wire, decode
from bayplan.objects.yaml_values import yaml_to_json

_FILE = "volcano-scheduler.conf"
_FIELD = f"data[{_FILE}]"
_ACTIONS = ("enqueue", "allocate", "backfill", "reclaim", "gangreclaim", "preempt", "gangpreempt")
# bayplan has its own rule for what each of these does. docs/volcano.md compares them.
_PLUGINS = (
    *("priority", "gang", "conformance", "overcommit", "drf", "predicates", "proportion", "capacity"),
    *("nodeorder", "binpack", "resourcequota"),
)


class SchedulerConf(Struct, frozen=True):
    metadata: Meta
    by_deserved: bool = False  # the capacity plugin. Otherwise weights decide, as in the proportion plugin
    reclaim: Victims = Victims.NONE  # from another queue
    preempt: Victims = Victims.NONE  # of a lower priority, in the same queue
    unhonoured: tuple[Unhonoured, ...] = ()
    problem: str = ""


class _ConfigMap(Object, frozen=True):
    data: dict[str, str] = {}


class _Plugin(Wire, frozen=True):
    name: str = ""
    enable_preemptable: bool = True
    enable_reclaimable: bool = True


class _Tier(Wire, frozen=True):
    plugins: tuple[_Plugin, ...] | None = None


class _File(Wire, frozen=True):
    actions: str = ""
    tiers: tuple[_Tier, ...] | None = None


def read_scheduler_conf(data: Encoded) -> SchedulerConf:
    """One that cannot be read stands for Volcano's default, which evicts nothing, and has a `problem`."""
    found = decode(data, _ConfigMap)
    try:
        with inside(_FIELD):
            given = _parsed(found.data.get(_FILE, ""))
    except FieldError as error:
        return SchedulerConf(found.metadata, problem=str(error))
    actions = [action.strip() for action in given.actions.split(",") if action.strip()]
    plugins = {plugin.name: plugin for tier in given.tiers or () for plugin in tier.plugins or ()}
    gang = plugins.get("gang")

    def victims(action: str, *, gangs_protected: bool) -> Victims:
        if f"gang{action}" in actions or (action in actions and not gangs_protected):
            return Victims.GANGS
        return Victims.SURPLUS if action in actions else Victims.NONE

    others = [f"the action {name}" for name in actions if name not in _ACTIONS]
    others += [f"the plugin {name}" for name in plugins if name not in _PLUGINS]
    return SchedulerConf(
        found.metadata,
        "capacity" in plugins,
        victims("reclaim", gangs_protected=bool(gang and gang.enable_reclaimable)),
        victims("preempt", gangs_protected=bool(gang and gang.enable_preemptable)),
        tuple(Unhonoured(_FIELD, each) for each in others),
    )


def _parsed(text: str) -> _File:
    try:
        first = next(yaml_to_json(text.encode()), None)
    except UnreadableError as error:
        raise FieldError("", f"line {error.line}: {error}") from None
    if not first:
        raise FieldError("", "is required")
    return decode(first.json, _File)
