"""What an operator can set. docs/configuration.md says where each is spelt."""

from enum import Enum

from msgspec import Struct

from bayplan.model.clock import MINUTE, Millis


class Strategy(Enum):
    PACK = "Pack"
    SPREAD = "Spread"


class ShareRule(Enum):
    """When fair sharing lets one queue evict from another, by the preemptor's share once it is admitted."""

    AT_MOST_FINAL = "at most the victim queue's share after the eviction"
    BELOW_INITIAL = "below the victim queue's share before the eviction"


class PastUsage(Struct, frozen=True):
    half_life: Millis
    sampling_interval: Millis
    weights: dict[str, float] = {}  # by resource; 1 where not listed


class Settings(Struct, frozen=True):
    scheduler_names: tuple[str, ...] = ("bayplan",)
    strategy: Strategy = Strategy.PACK
    repair_timeout: Millis = 2 * MINUTE  # a gang that lost room is requeued whole after this long
    pods_timeout: Millis = 5 * MINUTE  # room is held this long for pods that have not been created

    share_rules: tuple[ShareRule, ...] = ()  # empty: fair sharing is off
    past_usage: PastUsage | None = None
    min_run_time: Millis = 0  # nothing is preempted before it has run this long
    evict_foreign_pods: bool = False  # other schedulers' pods may be preempted
    hold_after: Millis | None = 10 * MINUTE  # None: room is never held
    hold_cap: float = 1.0  # the largest share of the nodes that is held at once

    requests_per_second: float | None = None
    request_burst: int = 1
