"""What Spark requests for a driver or an executor, and how many executors it starts with, from its properties."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from bayplan.model.quantity import exact
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import parsing
from bayplan.objects.limits import MIB

DRIVER, EXECUTOR = "driver", "executor"
_SIZE = re.compile(r"([0-9]{1,15})(?:(b)|([kmgtp])b?)?")
_FACTOR = re.compile(r"[0-9]{0,6}\.?[0-9]{1,20}")
_DEFAULT_HEAP, _LEAST_OVERHEAD = 1024, 384  # MiB
_JVM_FACTOR, _OTHER_FACTOR = 0.1, 0.4


class Property(NamedTuple):
    value: str
    field: str  # where the application gives it


class Properties:
    """A Spark configuration. Each method raises FieldError for a value that Spark would refuse."""

    def __init__(self, given: Mapping[str, Property], language: str) -> None:
        self._given = given
        self._language = language

    def text(self, key: str) -> str:
        return self._given[key].value.strip() if key in self._given else ""

    def under(self, prefix: str) -> dict[str, str]:
        return {key.removeprefix(prefix): each.value for key, each in self._given.items() if key.startswith(prefix)}

    def is_on(self, key: str) -> bool:
        return self.text(key).lower() == "true"

    def quantity(self, key: str) -> str:
        if text := self.text(key):
            with parsing(self._given[key].field):
                exact(text)
        return text

    def number(self, key: str, default: int = 0) -> int:
        if not (text := self.text(key)):
            return default
        if not re.fullmatch("[0-9]{1,10}", text):
            raise FieldError(self._given[key].field, f"must be a whole number, not {text!r}")
        return int(text)

    def mebibytes(self, key: str, default: int = 0, *, unit: int = MIB) -> int:
        """`unit` is that of a bare number."""
        if not (text := self.text(key)):
            return default
        if not (size := _SIZE.fullmatch(text.lower())):
            raise FieldError(
                self._given[key].field, f"must be a size as Java writes it, such as 512m or 2g, not {text!r}"
            )
        suffix = size[2] or size[3]
        return int(size[1]) * (1 << 10 * "bkmgtp".index(suffix) if suffix else unit) // MIB

    def cpu(self, role: str) -> str:
        return self.quantity(f"spark.kubernetes.{role}.request.cores") or str(self.number(f"spark.{role}.cores", 1))

    def memory(self, role: str) -> str:
        """The heap and its overhead, and for an executor what it keeps outside the heap."""
        heap = self.mebibytes(f"spark.{role}.memory", _DEFAULT_HEAP)
        least = self.mebibytes(f"spark.{role}.minMemoryOverhead", _LEAST_OVERHEAD)
        total = heap + self.mebibytes(f"spark.{role}.memoryOverhead", max(least, int(heap * self._factor(role))))
        if role == EXECUTOR and self._language == "Python":
            total += self.mebibytes("spark.executor.pyspark.memory")
        if role == EXECUTOR and self.is_on("spark.memory.offHeap.enabled"):
            total += self.mebibytes("spark.memory.offHeap.size", unit=1)
        return f"{total}Mi"

    def _factor(self, role: str) -> float:
        for key in (f"spark.{role}.memoryOverheadFactor", "spark.kubernetes.memoryOverheadFactor"):
            if text := self.text(key):
                if not _FACTOR.fullmatch(text):
                    raise FieldError(self._given[key].field, f"must be a number such as 0.2, not {text!r}")
                return float(text)
        return _OTHER_FACTOR if self._language in ("Python", "R") else _JVM_FACTOR

    def devices(self, role: str) -> dict[str, str]:
        """From `spark.ROLE.resource.NAME.amount` and `.vendor`."""
        prefix = f"spark.{role}.resource."
        names = [key.removesuffix(".amount") for key in self.under(prefix) if key.endswith(".amount")]
        vendors = {name: self.text(f"{prefix}{name}.vendor") for name in names}
        return {
            f"{vendor}/{name}": str(self.number(f"{prefix}{name}.amount")) for name, vendor in vendors.items() if vendor
        }

    @property
    def dynamic(self) -> bool:
        return self.is_on("spark.dynamicAllocation.enabled")

    @property
    def first_executors(self) -> int:
        """Where nothing says how many, the operator's webhook writes 1."""
        if not self.dynamic:
            return self.number("spark.executor.instances", 1)
        initial = self.number("spark.dynamicAllocation.initialExecutors")
        return max(self.number("spark.executor.instances"), initial, self.least_executors)

    @property
    def least_executors(self) -> int:
        return self.number("spark.dynamicAllocation.minExecutors") if self.dynamic else self.first_executors
