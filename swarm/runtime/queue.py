"""The queue as a worker sees it. Each statement is batched, and re-checks who owns a run."""

import json
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from swarm.db.database import Database
from swarm.journal.commit import Cursor
from swarm.journal.records import Thread

# Spreads the head of the queue over several ranges, and rival workers over several heads.
SHARDS = 8

_DUE_SHARDS = """
SELECT graphs.name, shards.number
FROM unnest(%s::text[]) AS graphs (name), unnest(%s::int4[]) AS shards (number), LATERAL (
    SELECT run_at FROM swarm_runs
    WHERE status = 'pending' AND graph = graphs.name AND shard = shards.number AND run_at <= now()
    ORDER BY run_at LIMIT 1
) AS oldest ORDER BY oldest.run_at
"""
_CLAIM = """
WITH lease AS MATERIALIZED (
    SELECT lease_id FROM swarm_leases WHERE lease_id = %(lease)s AND NOT revoked FOR SHARE
), pick AS MATERIALIZED (
    SELECT run_id FROM swarm_runs
    WHERE status = 'pending' AND graph = %(graph)s AND shard = %(shard)s AND run_at <= now()
    ORDER BY run_at, run_id LIMIT %(limit)s FOR UPDATE SKIP LOCKED
)
UPDATE swarm_runs AS r SET status = 'running', lease_id = lease.lease_id, attempt = r.attempt + 1
FROM pick, lease WHERE r.run_id = pick.run_id AND r.status = 'pending' RETURNING r.run_id
"""
_HELD = "SELECT run_id FROM swarm_runs WHERE status = 'running' AND lease_id = %s"
# The head is read in the same snapshot that shows the run to be ours.
_LOAD = """
SELECT r.run_id, r.attempt, r.user_id, r.graph, r.tenant, r.thread_id, q.body, (
    SELECT max(j.seq) FROM swarm_journal AS j WHERE j.tenant = r.tenant AND j.thread_id = r.thread_id
)
FROM swarm_runs AS r JOIN swarm_run_requests AS q ON q.run_id = r.run_id
WHERE r.run_id = ANY(%s::uuid[]) AND r.status = 'running' AND r.lease_id = %s
"""
_RELEASE = """
UPDATE swarm_runs AS r SET status = ended.status, error = ended.error, lease_id = NULL,
       finished_at = CASE WHEN ended.status = 'pending' THEN NULL ELSE now() END
FROM unnest(%s::uuid[], %s::int4[], %s::text[], %s::text[]) AS ended (run_id, attempt, status, error)
WHERE r.run_id = ended.run_id AND r.attempt = ended.attempt AND r.status = 'running' AND r.lease_id = %s
"""


class Claim(NamedTuple):
    run_id: UUID
    attempt: int
    user_id: UUID
    graph: str
    request: dict[str, Any]
    cursor: Cursor


class Release(NamedTuple):
    run_id: UUID
    attempt: int
    status: str  # "pending" hands the run back
    error: str | None = None


class Queue:
    def __init__(self, db: Database, lease_id: UUID, graphs: Collection[str]) -> None:
        self._db = db
        self._lease_id = lease_id
        self._graphs = list(graphs)

    async def claim(self, limit: int) -> list[UUID]:
        """Up to `limit` runs, from the shards that have waited longest. None does not prove the queue empty."""
        claimed: list[UUID] = []
        for graph, shard in await self._db.fetch(_DUE_SHARDS, [self._graphs, list(range(SHARDS))]):
            params = {"lease": self._lease_id, "graph": graph, "shard": shard, "limit": limit - len(claimed)}
            claimed += [run_id for (run_id,) in await self._db.fetch(_CLAIM, params)]
            if len(claimed) >= limit:
                break
        return claimed

    async def held(self) -> list[UUID]:
        """All that this lease holds, including what a claim took whose reply was lost."""
        return [run_id for (run_id,) in await self._db.fetch(_HELD, [self._lease_id])]

    async def load(self, run_ids: Collection[UUID]) -> list[Claim]:
        rows = await self._db.fetch(_LOAD, [list(run_ids), self._lease_id]) if run_ids else []
        return [
            Claim(
                run_id,
                attempt,
                user_id,
                graph,
                json.loads(body),
                Cursor(Thread(tenant, thread_id), head or 0, str(run_id), attempt),
            )
            for run_id, attempt, user_id, graph, tenant, thread_id, body, head in rows
        ]

    async def release(self, releases: Sequence[Release]) -> None:
        await self._db.execute(_RELEASE, [*map(list, zip(*releases, strict=True)), self._lease_id])
