"""CockroachDB v25.4 and later. From v26.1 most of `crdb_internal` is closed, so every use of it may fail."""

from collections import Counter

from swarm.db.activity import Statements, is_shown, may_monitor
from swarm.db.database import Database
from swarm.db.health import LONG_QUERY_SECONDS, ClusterStatus, Node, Replication, fetch_or_explain, probe_nodes
from swarm.settings import Settings

_AGE = "extract(epoch FROM now() - start::timestamptz)::float8"
_LOAD = f"""
SELECT (SELECT count(*) FROM crdb_internal.cluster_sessions), count(*), count(*) FILTER (WHERE {_AGE} > %s::float8)
FROM crdb_internal.cluster_queries WHERE application_name NOT LIKE '$ internal%%'
"""
_GOSSIP = "SELECT address, is_live FROM crdb_internal.gossip_nodes ORDER BY node_id"
_ACTIVE = f"""
SELECT txn_id, left(query, 500) AS query, user_name, {_AGE} AS age FROM crdb_internal.cluster_queries
WHERE application_name NOT LIKE '$ internal%%' AND {is_shown("user_name")}
"""
_RUNNING = f"""
SELECT query, user_name, age FROM ({_ACTIVE}) AS active WHERE age >= %(min_seconds)s::float8
ORDER BY age DESC LIMIT %(limit)s
"""
# One row per time bucket and plan, so the means are weighted by their counts. None says whose query it was.
_PAST = """
SELECT left(query, 500), sum(calls)::int8, sum(calls * mean) / sum(calls) AS seconds
FROM (
    SELECT metadata->>'query' AS query, (statistics->'statistics'->>'cnt')::float8 AS calls,
           (statistics->'statistics'->'svcLat'->>'mean')::float8 AS mean
    FROM crdb_internal.statement_statistics WHERE app_name NOT LIKE '$ internal%%' AND %(logins)s::text[] IS NULL
) AS buckets
WHERE query IS NOT NULL AND calls > 0
GROUP BY query HAVING sum(calls * mean) / sum(calls) >= %(min_seconds)s::float8 ORDER BY seconds DESC LIMIT %(limit)s
"""
# VIEWACTIVITYREDACTED hides the keys, so that all in a range look alike. A holder is named only if there is just one.
_WAITS = f"""
WITH active AS ({_ACTIVE}),
     locks AS (SELECT txn_id, range_id, lock_key, granted, table_name FROM crdb_internal.cluster_locks WHERE contended),
     held AS (
         SELECT range_id, lock_key, min(txn_id::text) AS txn FROM locks WHERE granted
         GROUP BY range_id, lock_key HAVING count(DISTINCT txn_id) = 1
     )
SELECT waiting.query, waiting.user_name, waiting.age, wanted.table_name, holder.user_name, holder.query
FROM locks AS wanted JOIN active AS waiting ON waiting.txn_id = wanted.txn_id
LEFT JOIN held ON held.range_id = wanted.range_id AND held.lock_key = wanted.lock_key
LEFT JOIN active AS holder ON holder.txn_id::text = held.txn
WHERE NOT wanted.granted ORDER BY waiting.age DESC LIMIT %(limit)s
"""
_NEEDS_HTTP_URLS = "Ranges are seen only when SWARM_COCKROACH_HTTP_URLS is set."
_NO_METRICS = "No node served its metrics, so ranges are unknown."


class Cockroach:
    name = "cockroach"
    dialect = "cockroachdb+psycopg"
    grant_monitoring = "GRANT SYSTEM VIEWACTIVITYREDACTED, VIEWCLUSTERMETADATA TO {}"
    visible_column = "NOT a.attishidden"
    lets_anyone_copy = False
    start_refilling = "DELETE FROM {} WHERE true"
    spread = "USING HASH"
    activity = Statements(
        may_monitor="SELECT has_system_privilege('VIEWACTIVITY') OR has_system_privilege('VIEWACTIVITYREDACTED')",
        monitoring_privilege="the privilege VIEWACTIVITYREDACTED",
        running=_RUNNING,
        past=_PAST,
        past_needs="Past queries are unknown.",
        waits=_WAITS,
    )

    def churn_options(self, table: str) -> list[str]:
        # Lowering gc.ttlseconds would break incremental backups that run less often. The operator decides.
        return []

    def nearest_per_user_index(self, table: str) -> str:
        return f"CREATE VECTOR INDEX IF NOT EXISTS ix_{table}_nearest ON {table} (user_id, embedding vector_cosine_ops)"

    async def cluster_status(self, db: Database, settings: Settings) -> ClusterStatus:
        [(version,)] = await db.fetch("SELECT version()")
        status = ClusterStatus(engine=self.name, version=version)
        if settings.cockroach_http_urls:
            status.nodes, metrics = await _ask_nodes(settings)
            status.unavailable_ranges = metrics.get("ranges_unavailable")
            status.unknown += [] if metrics else [_NO_METRICS]
        else:
            status.unknown.append(_NEEDS_HTTP_URLS)
            remedy = "Only the nodes in the database URL were checked."
            gossip = await fetch_or_explain(db, _GOSSIP, None, status.unknown, remedy)
            status.nodes = [Node(address=address, live=live) for address, live in gossip]
            status.nodes = status.nodes or await probe_nodes(db.url)
        if await may_monitor(db, self.activity, status.unknown):
            for row in await fetch_or_explain(db, _LOAD, [LONG_QUERY_SECONDS], status.unknown, "Load is unknown."):
                status.connections, status.active_queries, status.long_queries = row
        return status.judged()

    async def replication(self, db: Database, settings: Settings) -> Replication:
        if not settings.cockroach_http_urls:
            return Replication(engine=self.name, unknown=[_NEEDS_HTTP_URLS])
        nodes, metrics = await _ask_nodes(settings)
        absent = [f"The node at {node.address} is not ready." for node in nodes if not node.live]
        return Replication(
            engine=self.name,
            ranges=metrics.get("ranges"),
            under_replicated_ranges=metrics.get("ranges_underreplicated"),
            unavailable_ranges=metrics.get("ranges_unavailable"),
            unknown=absent if metrics else [_NO_METRICS],
        )


async def _ask_nodes(settings: Settings) -> tuple[list[Node], Counter[str]]:
    from swarm.db.engines import cockroach_http  # an HTTP client is slow to import, and few commands need one

    return await cockroach_http.ask_nodes(settings)
