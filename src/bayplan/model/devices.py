"""Devices and their claims (DRA)."""

from msgspec import Struct


class DeviceClaim(Struct, frozen=True, gc=False):
    """One that a pod asks for."""

    name: str
