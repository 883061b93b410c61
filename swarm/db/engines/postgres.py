"""PostgreSQL."""

from swarm.db.database import Database
from swarm.db.health import LONG_QUERY_SECONDS, ClusterStatus, Node, SlowQueries, fetch_or_explain, probe_nodes
from swarm.settings import Settings

_MAY_MONITOR = "SELECT pg_has_role('pg_read_all_stats', 'USAGE')"
_LOAD = """
SELECT current_setting('server_version'), current_setting('max_connections')::int8,
       (SELECT sum(numbackends)::int8 FROM pg_stat_database),
       count(*), count(*) FILTER (WHERE query_start < now() - %s::float8 * INTERVAL '1 second')
FROM pg_stat_activity WHERE backend_type = 'client backend' AND state = 'active'
"""
_STANDBYS = "SELECT slot_name::text, active FROM pg_replication_slots WHERE slot_type = 'physical'"
_RUNNING = """
SELECT left(query, 500), usename::text, extract(epoch FROM now() - query_start)::float8
FROM pg_stat_activity
WHERE backend_type = 'client backend' AND state = 'active' AND pid <> pg_backend_pid()
  AND datname = current_database() AND query_start <= now() - %s::float8 * INTERVAL '1 second'
ORDER BY query_start LIMIT %s
"""
_PAST = """
SELECT left(query, 500), calls, mean_exec_time / 1000 FROM pg_stat_statements
WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND queryid IS NOT NULL AND mean_exec_time >= %s::float8 * 1000
ORDER BY mean_exec_time DESC LIMIT %s
"""
_NEEDS_MONITORING = "Other logins' queries are hidden: this login lacks the role pg_read_all_stats."


class Postgres:
    name = "postgres"
    dialect = "postgresql+psycopg"
    grant_monitoring = "GRANT pg_read_all_stats TO {}"
    visible_column = "true"

    def churn_options(self, table: str) -> list[str]:
        return [f"ALTER TABLE {table} SET (autovacuum_vacuum_scale_factor = 0.02)"]

    def nearest_per_user_index(self, table: str) -> str:
        # pgvector's indexes have no prefix columns and would filter after ranking, losing a user's rows.
        return f"CREATE INDEX IF NOT EXISTS ix_{table}_nearest ON {table} (user_id)"

    async def cluster_status(self, db: Database, settings: Settings) -> ClusterStatus:
        [(version, max_connections, connections, active, long)] = await db.fetch(_LOAD, [LONG_QUERY_SECONDS])
        status = ClusterStatus(
            engine=self.name, version=version, connections=connections, max_connections=max_connections
        )
        status.nodes = await probe_nodes(db.url)
        if len(status.nodes) == 1:
            status.nodes[0].live = True  # it has just answered, though it may have no connection to spare
            status.nodes += [Node(address=f"standby {slot}", live=live) for slot, live in await db.fetch(_STANDBYS)]
        if await db.fetch(_MAY_MONITOR) == [(True,)]:
            status.active_queries, status.long_queries = active, long
        else:
            status.unknown.append(_NEEDS_MONITORING)
        return status.judged()

    async def slow_queries(self, db: Database, min_seconds: float, limit: int) -> SlowQueries:
        unknown = [] if await db.fetch(_MAY_MONITOR) == [(True,)] else [_NEEDS_MONITORING]
        running = await db.fetch(_RUNNING, [min_seconds, limit])
        remedy = "Past queries need the extension pg_stat_statements."
        past = await fetch_or_explain(db, _PAST, [min_seconds, limit], unknown, remedy)
        return SlowQueries.from_rows(running, past, unknown)
