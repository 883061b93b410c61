"""What a migration calls. Each statement commits alone, so each must be safe to run again."""

from alembic import context, op

from swarm.db.database import qualify
from swarm.db.engines import Cockroach, Engine, Postgres


def execute(*statements: str) -> None:
    for statement in statements:
        op.execute(qualify(statement, context.config.attributes["schema"]))


def engine() -> Engine:
    return Cockroach() if op.get_context().dialect.name == "cockroachdb" else Postgres()
