"""Devices and their claims (DRA): the API's objects."""
