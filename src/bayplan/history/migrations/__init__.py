"""Alembic's scripts. A revision is the number of a format."""
