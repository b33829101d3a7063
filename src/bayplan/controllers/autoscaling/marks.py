"""The annotations that bayplan keeps on flavors that did not grow, and on nodes that must not be removed."""

from collections.abc import Mapping
from typing import Annotated

import msgspec
from msgspec import Struct

from bayplan.model.clock import Millis
from bayplan.objects.meta import Json

NOT_GROWN = "bayplan.dev/not-grown"
KEPT = "bayplan.dev/kept"
"""Lists those of `KEEPERS` that bayplan set, so that it never takes an admin's off."""

KEEPERS = ("cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt")

_Moment = Annotated[Millis, msgspec.Meta(ge=0, le=2**46)]


class NotGrown(Struct, frozen=True):
    until: _Moment = 0
    why: str = ""
    jobs: dict[str, tuple[Annotated[int, msgspec.Meta(ge=0)], _Moment]] = {}  # by demand key: its tries, and until when

    def spelt(self) -> str | None:
        return msgspec.json.encode(self).decode() if self.jobs else None


def read_not_grown(annotations: Mapping[str, str]) -> NotGrown:
    """One that makes no sense counts as none, so the autoscaler is asked again."""
    try:
        return msgspec.json.decode(annotations.get(NOT_GROWN, "{}"), type=NotGrown)
    except (msgspec.DecodeError, RecursionError):
        return NotGrown()


def keeping(annotations: Mapping[str, str]) -> Json | None:
    """The merge patch that keeps autoscalers from removing a node, if one is needed."""
    if not (missing := [key for key in KEEPERS if key not in annotations]):
        return None
    own = ",".join(sorted({*missing, *_own(annotations)}))
    return {"metadata": {"annotations": dict.fromkeys(missing, "true") | {KEPT: own}}}


def letting_go(annotations: Mapping[str, str]) -> Json | None:
    return {"metadata": {"annotations": dict.fromkeys((*_own(annotations), KEPT))}} if KEPT in annotations else None


def _own(annotations: Mapping[str, str]) -> list[str]:
    return [key for key in annotations.get(KEPT, "").split(",") if key in KEEPERS]
