"""Alembic runs this, in the transaction that `Database.upgrade` has begun."""

from alembic import context

from bayplan.history.schema import FORMAT_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=FORMAT_TABLE)
context.run_migrations()
