"""Alembic runs this on the connection that `Database.migrate` gives it."""

from alembic import context

context.configure(**context.config.attributes, render_as_batch=True)
context.run_migrations()
