"""Volumes and their claims."""

from msgspec import Struct


class Volume(Struct, frozen=True, gc=False):
    """One that a pod asks for."""

    name: str
