"""What HAMi's webhook adds to a pod. It skips one that names another scheduler, so bayplan's webhook does it."""

from contextlib import suppress

from bayplan.model.hami import GPU_PRIORITY
from bayplan.model.quantity import amount
from bayplan.objects.bodies import maps_at
from bayplan.objects.hami.requests import add_default_count
from bayplan.objects.meta import Json

_TASK_PRIORITY = "CUDA_TASK_PRIORITY"


def mutate_as_hami(spec: Json) -> None:
    for container in (*maps_at(spec, "initContainers"), *maps_at(spec, "containers")):
        with suppress(AttributeError, TypeError, ValueError):  # the API server's own validation comes after this
            limits = container.get("resources", {}).get("limits", {})
            add_default_count(container)
            if GPU_PRIORITY in limits and all(each.get("name") != _TASK_PRIORITY for each in maps_at(container, "env")):
                priority = {"name": _TASK_PRIORITY, "value": str(amount(GPU_PRIORITY, limits[GPU_PRIORITY]))}
                container["env"] = [*(container.get("env") or ()), priority]
