"""All that truly differs between CockroachDB and PostgreSQL, behind one interface."""

from typing import TYPE_CHECKING, Any

from swarm.db.database import Database
from swarm.db.engines.base import Engine
from swarm.db.engines.cockroach import Cockroach
from swarm.db.engines.postgres import Postgres
from swarm.db.urls import connection_options

if TYPE_CHECKING:
    import sqlalchemy

__all__ = ["Cockroach", "Engine", "Postgres", "engine_of", "sqlalchemy_engine"]


def engine_of(db: Database) -> Engine:
    return Cockroach() if db.is_cockroach else Postgres()


def sqlalchemy_engine(url: str, like: Database, **pool: Any) -> sqlalchemy.Engine:
    """For migrations, which use each vendor's own dialect."""
    import sqlalchemy  # slow to import, and most commands never need it

    options = connection_options(url) | {"prepare_threshold": None}
    dialect = engine_of(like).dialect
    return sqlalchemy.create_engine(f"{dialect}://", connect_args=options, isolation_level="AUTOCOMMIT", **pool)
