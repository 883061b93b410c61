"""What each engine supplies."""

from typing import Protocol

from swarm.db.activity import Statements
from swarm.db.database import Database
from swarm.db.health import ClusterStatus, Replication
from swarm.settings import Settings


class Engine(Protocol):
    name: str
    dialect: str  # SQLAlchemy's
    grant_monitoring: str  # lets the login {} see what other sessions run
    visible_column: str  # a condition on pg_attribute AS a
    activity: Statements
    lets_anyone_copy: bool  # whether COPY works without an admin's login
    start_refilling: str  # begins a long transaction that empties the table {}, which nobody else reads
    spread: str  # follows the columns of an index whose new entries would all land at one end

    def churn_options(self, table: str) -> list[str]:
        """DDL that clears old versions quickly from a table whose rows keep changing."""

    def nearest_per_user_index(self, table: str) -> str:
        """DDL for `WHERE user_id = ? ORDER BY embedding <=> ?`."""

    async def cluster_status(self, db: Database, settings: Settings) -> ClusterStatus: ...

    async def replication(self, db: Database, settings: Settings) -> Replication: ...
