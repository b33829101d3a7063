"""Volumes and their claims: who can have which, and where."""
