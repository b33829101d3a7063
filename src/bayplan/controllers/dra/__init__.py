"""Devices and their claims (DRA): the writes that come before a binding."""
