"""Alembic migrations of the record and of the figures."""
