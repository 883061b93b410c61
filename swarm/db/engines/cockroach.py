"""CockroachDB v25.4 and later. From v26.1 most of `crdb_internal` is closed, so every use of it may fail."""

import asyncio
import re
import ssl

import httpx

from swarm.db.database import Database
from swarm.db.health import LONG_QUERY_SECONDS, ClusterStatus, Node, SlowQueries, fetch_or_explain, probe_nodes
from swarm.settings import Settings

_MAY_MONITOR = """
SELECT has_system_privilege('VIEWACTIVITY') OR has_system_privilege('VIEWACTIVITYREDACTED')
"""
_AGE = "extract(epoch FROM now() - start::timestamptz)::float8"
_LOAD = f"""
SELECT (SELECT count(*) FROM crdb_internal.cluster_sessions), count(*), count(*) FILTER (WHERE {_AGE} > %s::float8)
FROM crdb_internal.cluster_queries WHERE application_name NOT LIKE '$ internal%%'
"""
_GOSSIP = "SELECT address, is_live FROM crdb_internal.gossip_nodes ORDER BY node_id"
_RUNNING = f"""
SELECT left(query, 500), user_name, {_AGE} FROM crdb_internal.cluster_queries
WHERE application_name NOT LIKE '$ internal%%' AND {_AGE} >= %s::float8 ORDER BY start LIMIT %s
"""
# One row per time bucket and plan, so the means are weighted by their counts.
_PAST = """
SELECT left(query, 500), sum(calls)::int8, sum(calls * mean) / sum(calls) AS seconds
FROM (
    SELECT metadata->>'query' AS query, (statistics->'statistics'->>'cnt')::float8 AS calls,
           (statistics->'statistics'->'svcLat'->>'mean')::float8 AS mean
    FROM crdb_internal.statement_statistics WHERE app_name NOT LIKE '$ internal%%'
) AS buckets
WHERE query IS NOT NULL AND calls > 0
GROUP BY query HAVING sum(calls * mean) / sum(calls) >= %s::float8 ORDER BY seconds DESC LIMIT %s
"""
_NEEDS_MONITORING = "Other logins' queries are hidden: this login lacks the privilege VIEWACTIVITYREDACTED."


class Cockroach:
    name = "cockroach"
    dialect = "cockroachdb+psycopg"
    grant_monitoring = "GRANT SYSTEM VIEWACTIVITYREDACTED, VIEWCLUSTERMETADATA TO {}"
    visible_column = "is_hidden = 'NO'"

    def churn_options(self, table: str) -> list[str]:
        # Lowering gc.ttlseconds would break incremental backups that run less often. The operator decides.
        return []

    def nearest_per_user_index(self, table: str) -> str:
        return f"CREATE VECTOR INDEX IF NOT EXISTS ix_{table}_nearest ON {table} (user_id, embedding vector_cosine_ops)"

    async def cluster_status(self, db: Database, settings: Settings) -> ClusterStatus:
        [(version,)] = await db.fetch("SELECT version()")
        status = ClusterStatus(engine=self.name, version=version)
        if settings.cockroach_http_urls:
            await _ask_nodes(status, settings)
        else:
            status.unknown.append("Unavailable ranges are seen only when SWARM_COCKROACH_HTTP_URLS is set.")
            remedy = "Only the nodes in the database URL were checked."
            gossip = await fetch_or_explain(db, _GOSSIP, None, status.unknown, remedy)
            status.nodes = [Node(address=address, live=live) for address, live in gossip]
            status.nodes = status.nodes or await probe_nodes(db.url)
        if await _may_monitor(db, status.unknown):
            for row in await fetch_or_explain(db, _LOAD, [LONG_QUERY_SECONDS], status.unknown, "Load is unknown."):
                status.connections, status.active_queries, status.long_queries = row
        return status.judged()

    async def slow_queries(self, db: Database, min_seconds: float, limit: int) -> SlowQueries:
        unknown: list[str] = []
        await _may_monitor(db, unknown)
        running = await fetch_or_explain(db, _RUNNING, [min_seconds, limit], unknown, "No running queries.")
        past = await fetch_or_explain(db, _PAST, [min_seconds, limit], unknown, "No past queries.")
        return SlowQueries.from_rows(running, past, unknown)


async def _may_monitor(db: Database, unknown: list[str]) -> bool:
    answer = await fetch_or_explain(db, _MAY_MONITOR, None, unknown, "Privileges could not be checked.")
    if answer == [(False,)]:
        unknown.append(_NEEDS_MONITORING)
    return answer != [(False,)]


async def _ask_nodes(status: ClusterStatus, settings: Settings) -> None:
    """Readiness and metrics need no login, and are the supported way to learn about nodes and ranges."""
    urls = [url.strip().rstrip("/") for url in settings.cockroach_http_urls.split(",")]
    trust = ssl.create_default_context(cafile=settings.cockroach_ca_file)
    async with httpx.AsyncClient(verify=trust, timeout=3, trust_env=False) as client:
        answers = await asyncio.gather(*(_ask_node(client, url) for url in urls))
    status.nodes = [Node(address=url, live=ready) for url, (ready, _) in zip(urls, answers, strict=True)]
    counts = [count for _, counts in answers for count in counts]
    if counts:
        status.unavailable_ranges = sum(counts)
    else:
        status.unknown.append("No node served its metrics, so unavailable ranges are unknown.")


async def _ask_node(client: httpx.AsyncClient, url: str) -> tuple[bool, list[int]]:
    try:
        ready = await client.get(f"{url}/health?ready=1")
        metrics = await client.get(f"{url}/_status/vars")
    except httpx.HTTPError:
        return False, []
    per_store = re.findall(r"^ranges_unavailable(?:\{.*\})? (\S+)$", metrics.text, re.MULTILINE)
    return ready.is_success, [int(float(count)) for count in per_store]
