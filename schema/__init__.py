"""Alembic migrations, installed as `swarm_schema`."""
