"""Plays the controllers that look after device claims."""

from bayplan.sim.agenda import Agenda
from bayplan.sim.store import Store


class DeviceControllers:
    def __init__(self, store: Store, agenda: Agenda) -> None:
        self._store = store
        self._agenda = agenda
