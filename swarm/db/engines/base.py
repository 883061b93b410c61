"""What each engine supplies."""

from typing import Protocol

from swarm.db.database import Database
from swarm.db.health import ClusterStatus, SlowQueries
from swarm.settings import Settings


class Engine(Protocol):
    name: str
    dialect: str  # SQLAlchemy's
    grant_monitoring: str  # lets the login {} see what other sessions run
    visible_column: str  # a condition on information_schema.columns

    def churn_options(self, table: str) -> list[str]:
        """DDL that clears old versions quickly from a table whose rows keep changing."""

    def nearest_per_user_index(self, table: str) -> str:
        """DDL for `WHERE user_id = ? ORDER BY embedding <=> ?`."""

    async def cluster_status(self, db: Database, settings: Settings) -> ClusterStatus: ...

    async def slow_queries(self, db: Database, min_seconds: float, limit: int) -> SlowQueries: ...
