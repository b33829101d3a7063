"""Devices and their claims (DRA): who can have which, and where."""
