"""The queue as a worker sees it. Each statement is batched, and re-checks who owns a run."""

import json
import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from swarm.db.database import Database
from swarm.db.tallies import TALLIES
from swarm.journal.commit import LIVE_LEASE, Cursor
from swarm.journal.records import Thread

# Spreads the head of the queue over several ranges, and rival workers over several heads.
SHARDS = 8

# The first run of each lane, for each tenant that has any. The recursion hops from tenant to tenant in the index.
# The graphs come as JSON, because with an array PostgreSQL would plan each poll afresh.
_LANES = f"""
WITH RECURSIVE tenants (name) AS (
    SELECT min(tenant) FROM swarm_runs WHERE status = 'pending'
    UNION ALL
    SELECT (SELECT min(tenant) FROM swarm_runs WHERE status = 'pending' AND tenant > tenants.name)
    FROM tenants WHERE tenants.name IS NOT NULL
)
SELECT tenants.name, graphs.name, shards.number, head.priority
FROM tenants,
(SELECT r->>0, (r->>1)::int4 FROM jsonb_array_elements(%s::jsonb) AS served (r)) AS graphs (name, version),
generate_series(0, {SHARDS - 1}) AS shards (number), LATERAL (
    SELECT priority, run_at FROM swarm_runs
    WHERE status = 'pending' AND tenant = tenants.name AND graph = graphs.name AND shard = shards.number
      AND min_version <= graphs.version
    ORDER BY priority DESC, run_at LIMIT 1
) AS head WHERE tenants.name IS NOT NULL ORDER BY head.priority DESC, head.run_at
"""
_CLAIM = f"""
WITH {LIVE_LEASE}, pick AS MATERIALIZED (
    SELECT run_id FROM swarm_runs
    WHERE status = 'pending' AND tenant = %(tenant)s AND graph = %(graph)s AND shard = %(shard)s
      AND priority = %(priority)s AND min_version <= %(version)s
    ORDER BY run_at, run_id LIMIT %(limit)s FOR UPDATE SKIP LOCKED
)
UPDATE swarm_runs AS r SET status = 'running', lease_id = lease.lease_id, attempt = r.attempt + 1
FROM pick, lease WHERE r.run_id = pick.run_id AND r.status = 'pending' RETURNING r.run_id
"""
_HELD = "SELECT run_id, attempt FROM swarm_runs WHERE status = 'running' AND lease_id = %s"
# IS TRUE leaves the planner only the primary key. By the index of held runs, which it takes for empty when they
# come in a burst, each statement would go through all that the worker holds.
_IS_OURS = "(r.status = 'running' AND r.lease_id = %s) IS TRUE"
# The head is read in the same snapshot that shows the run to be ours.
_LOAD = f"""
SELECT r.run_id, r.attempt, r.released, r.failures, r.user_id, r.graph, r.wait_id IS NOT NULL, r.turn IS NOT NULL,
       (SELECT j.seq FROM swarm_journal AS j WHERE j.thread_id = r.thread_id AND j.ref = 'fork' AND j.tenant = r.tenant
        LIMIT 1) IS NOT NULL,
       r.tenant, r.thread_id, q.body,
       (SELECT max(j.seq) FROM swarm_journal AS j WHERE j.tenant = r.tenant AND j.thread_id = r.thread_id)
FROM swarm_runs AS r JOIN swarm_run_requests AS q ON q.run_id = r.run_id
WHERE r.run_id = ANY(%s::uuid[]) AND {_IS_OURS}
"""
_RELEASE = f"""
UPDATE swarm_runs AS r
SET status = e.status, error = e.error, lease_id = NULL, released = r.attempt,
    failures = r.failures + e.failures, min_version = greatest(r.min_version, e.min_version),
    run_at = CASE WHEN e.status = 'scheduled' THEN now() + e.delay * INTERVAL '1 second' ELSE r.run_at END,
    finished_at = CASE WHEN e.status = ANY(%s::text[]) THEN now() END
FROM unnest(%s::uuid[], %s::int4[], %s::text[], %s::text[], %s::float8[], %s::int4[], %s::int4[])
    AS e (run_id, attempt, status, error, delay, failures, min_version)
WHERE r.run_id = e.run_id AND r.attempt = e.attempt AND {_IS_OURS}
RETURNING EXISTS (
    SELECT 1 FROM swarm_runs AS q WHERE q.tenant = r.tenant AND q.thread_id = r.thread_id AND q.status = 'queued'
)
"""

ENDED = ("success", "interrupted", "error", "timeout", "cancelled", "external")
AT_REST = ("waiting", "paused", "parked")  # for children, for an approval, for an operator
STATUSES = ("queued", "scheduled", "pending", "running", *AT_REST, "undoing", *ENDED)


class Claim(NamedTuple):
    run_id: UUID
    attempt: int
    released: int
    failures: int
    user_id: UUID
    graph: str
    is_child: bool
    was_queued: bool
    has_forks: bool
    request: dict[str, Any]
    cursor: Cursor

    @property
    def deaths(self) -> int:
        """How many attempts in a row were lost with their worker."""
        return self.attempt - self.released - 1


class Release(NamedTuple):
    run_id: UUID
    attempt: int
    status: str  # "pending" hands the run back
    error: str | None = None
    delay: float = 0.0
    failures: int = 0
    min_version: int = 1


class Queue:
    def __init__(self, db: Database, lease_id: UUID, versions: Mapping[str, int]) -> None:
        self._db = db
        self._lease_id = lease_id
        self._versions = versions
        self._served = json.dumps(list(versions.items()))
        self._last_tenant = ""

    async def claim(self, limit: int) -> list[UUID]:
        """Up to `limit` runs, shared among the tenants that are waiting. None does not prove the queue empty."""
        lanes = defaultdict(list)
        for tenant, *lane in await self._db.fetch(_LANES, [self._served]):
            lanes[tenant].append(lane)
        claimed: list[UUID] = []
        for tenant in sorted(lanes, key=lambda name: (name <= self._last_tenant, name)):  # in turn
            if len(claimed) < limit:
                self._last_tenant = tenant
                share = min(math.ceil(limit / len(lanes)), limit - len(claimed))
                claimed += await self._claim_from(tenant, lanes[tenant], share)
        return claimed

    async def _claim_from(self, tenant: str, lanes: list[list[Any]], limit: int) -> list[UUID]:
        claimed: list[UUID] = []
        for graph, shard, priority in lanes:
            if len(claimed) >= limit or priority < lanes[0][2]:
                break  # a lane's second run may outrank the next lane's first, so look again
            lane = {"tenant": tenant, "graph": graph, "shard": shard, "priority": priority}
            ours = {"lease": self._lease_id, "version": self._versions[graph], "limit": limit - len(claimed)}
            claimed += [run_id for (run_id,) in await self._db.fetch(_CLAIM, lane | ours)]
        return claimed

    async def held(self) -> dict[UUID, int]:
        """The attempt at each run that this lease holds, including what a claim took whose reply was lost."""
        return dict(await self._db.fetch(_HELD, [self._lease_id]))

    async def load(self, run_ids: Collection[UUID]) -> list[Claim]:
        claims = []
        rows = await self._db.fetch(_LOAD, [list(run_ids), self._lease_id]) if run_ids else []
        for *run, tenant, thread_id, body, head in rows:
            cursor = Cursor(Thread(tenant, thread_id), head or 0, run_id=str(run[0]), attempt=run[1])
            claims.append(Claim._make([*run, json.loads(body), cursor]))
        return claims

    async def release(self, releases: Sequence[Release]) -> bool:
        """Whether other runs are in line for any of these threads."""
        TALLIES.runs.update(release.status for release in releases)
        columns = map(list, zip(*releases, strict=True))
        return (True,) in await self._db.fetch(_RELEASE, [list(ENDED), *columns, self._lease_id])
