"""HAMi's virtual GPUs: the cards that its device plugin registers, what containers ask of them, and what they get."""

from enum import StrEnum
from typing import NamedTuple, TypeAlias

from msgspec import Struct

GPU = "nvidia.com/gpu"
GPU_MEMORY = "nvidia.com/gpumem"
GPU_MEMORY_PERCENT = "nvidia.com/gpumem-percentage"
GPU_CORES = "nvidia.com/gpucores"
GPU_PRIORITY = "nvidia.com/priority"

ALL_CORES = 100
MIG = "mig"


class RegisteredCard(Struct, frozen=True, gc=False):
    """Memory and cores are as the device plugin has scaled them, so they can be more than the card has."""

    uuid: str
    slices: int  # how many containers may use it at once
    memory: int  # MiB
    cores: int  # percent
    model: str = ""
    numa: int = 0
    healthy: bool = True
    mode: str = "hami-core"
    cordoned: bool = False


class Registration(Struct, frozen=True, gc=False, cache_hash=True):
    """What HAMi's device plugins say of one node."""

    cards: tuple[RegisteredCard, ...] | None = None  # by index. None: its NVIDIA GPUs, if any, are not HAMi's
    slices: int = 0  # the kubelet's allocatable `nvidia.com/gpu`
    problem: str = ""  # why the cards cannot be read
    other_vendors: tuple[str, ...] = ()  # the resource domains of the other devices that are registered


class Vgpu(Struct, frozen=True, gc=False):
    """What one container asks of each of `count` different cards."""

    container: int  # its index, init containers first
    count: int  # 0: it gives a size and no `nvidia.com/gpu`, so the kubelet would give it no card
    memory: int = 0  # MiB. 0: `percent` of the card's
    percent: int = 100
    cores: int = ALL_CORES
    passing: bool = False  # an init container that is not a sidecar

    @property
    def whole(self) -> bool:
        return bool(self.count) and (self.memory, self.percent, self.cores) == (0, 100, ALL_CORES)

    def memory_on(self, card: RegisteredCard) -> int:
        return self.memory or card.memory * self.percent // 100

    def cores_on(self, card: RegisteredCard) -> int:
        return min(self.cores, card.cores) if self.whole else self.cores


class Slice(NamedTuple):
    """One container's part of one card."""

    uuid: str
    memory: int
    cores: int


Slices: TypeAlias = tuple[tuple[Slice, ...], ...]
"""For each container that asks for cards, in order, what it gets."""


class Cause(StrEnum):
    """The causes of `Code.VIRTUAL_GPU`. Comments say what `Refusal`'s fields hold; `where` is a node."""

    UNREGISTERED = "NoCards"
    UNREADABLE = "UnreadableCards"  # subject: the problem
    OTHER_VENDOR = "OtherVendor"  # subject: the resource
    NO_COUNT = "NoCount"  # subject: the container
    TOO_FEW = "TooFewCards"  # needed, available: cards; subject: why others do not count, if there are any
    MIG = "MigMode"
    TOO_SMALL = "CardTooSmall"  # subject: memory or cores; needed; available: on the largest
    NUMA_BIND = "NumaBind"  # needed: cards
    NO_COMBINATION = "NoCombination"
    SHORT = "CardsShort"  # subject: memory or cores; needed; available: free on the last card needed; zones: (cards,)
    TAKEN = "CardsTaken"  # needed, available: cards with no pod
    CROWDED = "NoSliceFree"
    UNRECORDED = "UnrecordedCards"
    PROMISED = "CardsPromised"
