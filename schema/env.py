"""Alembic's entry point. `swarm.db.migrate` supplies the schema and, unless it renders offline, a connection."""

from alembic import context

given = context.config.attributes
context.configure(
    connection=given.get("connection"),
    dialect_name=given.get("dialect"),
    version_table="swarm_migrations",
    version_table_schema=given["schema"],
    # CockroachDB commits before each DDL statement, so no revision may count on a transaction.
    transactional_ddl=False,
)
context.run_migrations()
