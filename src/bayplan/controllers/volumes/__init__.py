"""Volumes and their claims: the writes that come before a binding."""
