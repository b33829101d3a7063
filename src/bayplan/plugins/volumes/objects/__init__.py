"""Volumes and their claims: the API's objects."""
