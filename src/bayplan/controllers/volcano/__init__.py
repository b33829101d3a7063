"""Volcano as a front end: its queues, and its PodGroups and Jobs as gangs."""
