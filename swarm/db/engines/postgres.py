"""PostgreSQL."""

from swarm.db.activity import Statements, is_shown, may_monitor
from swarm.db.database import Database
from swarm.db.health import LONG_QUERY_SECONDS, ClusterStatus, Node, Replication, Standby, probe_nodes
from swarm.settings import Settings

_LOAD = """
SELECT current_setting('server_version'), current_setting('max_connections')::int8,
       (SELECT sum(numbackends)::int8 FROM pg_stat_database),
       count(*), count(*) FILTER (WHERE query_start < now() - %s::float8 * INTERVAL '1 second')
FROM pg_stat_activity WHERE backend_type = 'client backend' AND state = 'active'
"""
_SLOTS = "SELECT slot_name::text, active FROM pg_replication_slots WHERE slot_type = 'physical'"
# A standby that is away shows only as its slot.
_STANDBYS = """
SELECT coalesce(s.slot_name::text, r.application_name), coalesce(r.state, 'disconnected'),
       coalesce(r.sync_state IN ('sync', 'quorum'), false),
       (pg_current_wal_lsn() - coalesce(r.replay_lsn, s.restart_lsn))::int8, extract(epoch FROM r.replay_lag)::float8
FROM pg_stat_replication AS r FULL JOIN pg_replication_slots AS s ON s.active_pid = r.pid
WHERE s.slot_type IS DISTINCT FROM 'logical' AND NOT pg_is_in_recovery() ORDER BY 1
"""
_ACTIVE = f"""
SELECT pid, left(query, 500) AS query, usename::text AS login, extract(epoch FROM now() - query_start)::float8 AS age
FROM pg_stat_activity
WHERE backend_type = 'client backend' AND state = 'active' AND pid <> pg_backend_pid()
  AND datname = current_database() AND {is_shown("usename")}
"""
_RUNNING = f"""
SELECT query, login, age FROM ({_ACTIVE}) AS active WHERE age >= %(min_seconds)s::float8
ORDER BY age DESC LIMIT %(limit)s
"""
_PAST = f"""
SELECT left(query, 500), calls, mean_exec_time / 1000 FROM pg_stat_statements
WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database()) AND queryid IS NOT NULL
  AND mean_exec_time >= %(min_seconds)s::float8 * 1000 AND {is_shown("pg_get_userbyid(userid)")}
ORDER BY mean_exec_time DESC LIMIT %(limit)s
"""
# Whoever waits for a row waits for a transaction, and meanwhile holds a lock on the tuple, which names the table.
_WAITS = f"""
SELECT waiting.query, waiting.login, waiting.age,
       (SELECT min(relation::regclass::text) FROM pg_locks
        WHERE pid = waiting.pid AND (NOT granted OR locktype = 'tuple')),
       holder.usename::text, left(holder.query, 500)
FROM ({_ACTIVE} AND wait_event_type = 'Lock') AS waiting
LEFT JOIN pg_stat_activity AS holder
    ON holder.pid = (pg_blocking_pids(waiting.pid))[1] AND holder.state IS NOT NULL AND {is_shown("holder.usename")}
ORDER BY waiting.age DESC LIMIT %(limit)s
"""


class Postgres:
    name = "postgres"
    dialect = "postgresql+psycopg"
    grant_monitoring = "GRANT pg_read_all_stats TO {}"
    visible_column = "has_column_privilege(a.attrelid, a.attnum, 'SELECT')"
    lets_anyone_copy = True
    # While a serializable writer stays open, PostgreSQL comes to fail every update of a busy row, in any table.
    start_refilling = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; TRUNCATE {}"
    spread = ""
    activity = Statements(
        may_monitor="SELECT pg_has_role('pg_read_all_stats', 'USAGE')",
        monitoring_privilege="the role pg_read_all_stats",
        running=_RUNNING,
        past=_PAST,
        past_needs="Past queries need the extension pg_stat_statements.",
        waits=_WAITS,
    )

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
            status.nodes += [Node(address=f"standby {slot}", live=live) for slot, live in await db.fetch(_SLOTS)]
        if await may_monitor(db, self.activity, status.unknown):
            status.active_queries, status.long_queries = active, long
        return status.judged()

    async def replication(self, db: Database, settings: Settings) -> Replication:
        if not await may_monitor(db, self.activity, []):
            return Replication(engine=self.name, unknown=["The service's login lacks the role pg_read_all_stats."])
        standbys = [
            Standby(name=name, state=state, synchronous=synchronous, lag_bytes=lag_bytes, lag_seconds=lag_seconds)
            for name, state, synchronous, lag_bytes, lag_seconds in await db.fetch(_STANDBYS)
        ]
        return Replication(engine=self.name, standbys=standbys)
