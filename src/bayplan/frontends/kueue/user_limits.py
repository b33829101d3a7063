"""A ClusterQueue's limits for its users: YuniKorn's `limits`, with resources as Kubernetes spells them too."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from bayplan.frontends.yunikorn.limits import read_limits
from bayplan.frontends.yunikorn.quantities import VCORE, model_name
from bayplan.frontends.yunikorn.wire import WireLimit, read_wire_limits
from bayplan.model.quantity import CPU
from bayplan.model.queues import Limit
from bayplan.objects.errors import FieldError
from bayplan.objects.resources import amounts_of
from bayplan.objects.strict import suggestion


def user_limits(
    annotations: Mapping[str, object], key: str, covered: Collection[str], warnings: list[str]
) -> tuple[Limit, ...]:
    """`covered` are the queue's resources, the only ones that its jobs are charged for. Raises FieldError."""
    text, field = str(annotations.get(key, "")), f"metadata.annotations[{key}]"
    if not text:
        return ()
    try:
        given = [_respelt(limit, f"limits[{index}].maxresources") for index, limit in enumerate(read_wire_limits(text))]
        limits, _ = read_limits(given, {}, 0, {})
    except FieldError as error:
        raise error.under(field) from None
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
