"""Owners that no watch will ever hand over as a job, so that their pods do not wait for them."""

from bayplan.jobs.kinds import JOB_KINDS, owner_of
from bayplan.objects.meta import Kind, Meta


class Unwatched:
    def __init__(self) -> None:
        self._unserved: set[Kind] = set()
        self._absent: set[tuple[str, str]] = set()  # by group and name: served in no version that is read
        self.unreadable: set[str] = set()  # the keys of jobs that cannot be read, and ask for no queue

    def set_served(self, kind: Kind, *, served: bool) -> bool:
        """Whether that changes which owners are waited for."""
        (self._unserved.discard if served else self._unserved.add)(kind)
        names = {(each.group, each.name) for each in JOB_KINDS}
        absent = names - {(each.group, each.name) for each in JOB_KINDS if each not in self._unserved}
        changed, self._absent = absent != self._absent, absent
        return changed

    def has_owner_of(self, meta: Meta) -> bool:
        if not (owner := owner_of(meta)):
            return False
        absent = (owner.api_version.rpartition("/")[0], owner.kind) in self._absent
        return absent or f"{meta.namespace}/{owner.uid}" in self.unreadable
