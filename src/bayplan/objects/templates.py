"""Pod templates, read once for all the jobs that differ only in their labels."""

from functools import lru_cache

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from bayplan.model.pod import Pod
from bayplan.objects.defaulting import Defaults
from bayplan.objects.meta import Object, decode
from bayplan.objects.pods import PodSpec
from bayplan.objects.shaping_annotations import shaping

_REMEMBERED = 4096


class _Template(Object, frozen=True):
    spec: Raw = msgspec.field(default_factory=lambda: Raw(b"{}"))


class Templates:
    def __init__(self, defaults: Defaults) -> None:
        self._of_spec = lru_cache(_REMEMBERED)(defaults.template)
        self.read = lru_cache(_REMEMBERED)(self._read)

    def forget(self) -> None:
        """Empties the cache, after a change of the classes or LimitRanges that admission reads."""
        self._of_spec.cache_clear()
        self.read.cache_clear()

    def _read(self, template: bytes, namespace: str) -> tuple[Pod, PodSpec]:
        """As `Defaults.template`."""
        if b"LabelKeys" in template:  # its labels become part of its selectors
            return self._of_spec(template, namespace)
        given = decode(template, _Template)
        annotations = msgspec.json.encode(shaping(given.metadata.annotations))
        bare = b'{"metadata":{"annotations":%s},"spec":%s}' % (annotations, bytes(given.spec))
        pod, spec = self._of_spec(bare, namespace)
        return replace(pod, labels=given.metadata.labels), spec
