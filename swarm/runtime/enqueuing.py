"""Puts runs into the queue. A thread has one active run: a second is refused, waits its turn, or displaces it."""

import contextlib
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple
from uuid import UUID

from psycopg.errors import SerializationFailure, UniqueViolation
from pydantic_core import to_json

from swarm.db.batches import Batcher
from swarm.db.database import Connection, Database
from swarm.errors import Conflict, ThreadBusy
from swarm.journal.records import Thread
from swarm.runtime import cancelling
from swarm.runtime.queue import SHARDS

Strategy = Literal["reject", "enqueue", "interrupt", "rollback"]

_INSERT = """
WITH asked (run_id, tenant, thread_id, user_id, graph, shard, priority, delay, turn, is_listed, is_disposable,
            metadata, fingerprint, labels, body) AS MATERIALIZED (
    SELECT (r->>0)::uuid, r->>1, r->>2, (r->>3)::uuid, r->>4, (r->>5)::int4, (r->>6)::int4, (r->>7)::float8,
           (r->>8)::int8, (r->>9)::bool, (r->>10)::bool, r->11, r->>12, r->>13,
           substring(%(bodies)b::bytea, (r->>14)::int4, (r->>15)::int4)
    FROM jsonb_array_elements(%(rows)s::jsonb) AS batch (r)
), runs AS (
    INSERT INTO swarm_runs (run_id, tenant, thread_id, user_id, graph, shard, priority, turn, is_disposable,
                            status, run_at)
    SELECT run_id, tenant, thread_id, user_id, graph, shard, priority, turn, is_disposable,
           CASE WHEN turn IS NOT NULL THEN 'queued' WHEN delay > 0 THEN 'scheduled' ELSE 'pending' END,
           now() + delay * INTERVAL '1 second'
    FROM asked WHERE turn IS NOT NULL OR NOT EXISTS (
        SELECT 1 FROM swarm_runs AS q
        WHERE q.tenant = asked.tenant AND q.thread_id = asked.thread_id AND q.status = 'queued'
    ) ON CONFLICT DO NOTHING RETURNING run_id, created_at
), requests AS (
    INSERT INTO swarm_run_requests (run_id, tenant, fingerprint, labels, body)
    SELECT run_id, tenant, fingerprint, labels, body FROM asked JOIN runs USING (run_id) RETURNING 1
), threads AS (
    INSERT INTO swarm_threads AS t (tenant, thread_id, user_id, is_listed, metadata)
    SELECT tenant, thread_id, user_id, is_listed, metadata FROM asked JOIN runs USING (run_id)
    ON CONFLICT (tenant, thread_id) DO UPDATE
    SET metadata = t.metadata || excluded.metadata, status = NULL, updated_at = now() RETURNING 1
)
SELECT run_id, created_at FROM runs
"""
_EARLIER = """
SELECT q.fingerprint, r.created_at FROM swarm_runs AS r JOIN swarm_run_requests AS q ON q.run_id = r.run_id
WHERE r.run_id = %s
"""
_LAST_TURN = """
SELECT coalesce(max(turn), 0) FROM swarm_runs WHERE tenant = %(tenant)s AND thread_id = %(thread)s AND status = 'queued'
"""
_RIVAL = "SELECT 1 FROM swarm_runs AS o WHERE o.tenant = r.tenant AND o.thread_id = r.thread_id"
_TAKE_TURNS = f"""
UPDATE swarm_runs AS r SET status = CASE WHEN run_at > now() THEN 'scheduled' ELSE 'pending' END
WHERE status = 'queued' AND NOT EXISTS ({_RIVAL} AND o.finished_at IS NULL AND o.status <> 'queued')
  AND NOT EXISTS ({_RIVAL} AND o.status = 'queued' AND o.turn < r.turn)
"""


class Order(NamedTuple):
    run_id: UUID
    thread: Thread
    user_id: UUID
    graph: str
    request: bytes  # JSON, for the worker
    fingerprint: str  # of what the client sent, to tell a repeat from another request under the same key
    labels: str = "{}"  # JSON, for clients
    assistant_id: UUID | None = None
    strategy: Strategy = "reject"
    priority: int = 0
    delay: float = 0
    is_listed: bool = True
    is_disposable: bool = False


class Enqueuer:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._onto_free_threads = Batcher(self._insert)

    async def submit(self, order: Order) -> datetime:
        """When the run was created: now, or by an earlier try."""
        if created_at := await self._onto_free_threads.ask(order, size=len(order.request)):
            return created_at
        created_at = await self._db.transact(lambda connection: self._get_in_line(connection, order))
        if order.strategy == "rollback":
            await cancelling.finish_rollbacks(self._db)
        await take_turns(self._db)
        return created_at

    async def is_repeat(self, run_id: UUID, fingerprint: str) -> bool:
        return bool(_same_request(await self._db.fetch(_EARLIER, [run_id]), run_id, fingerprint))

    async def _insert(self, orders: list[Order]) -> list[datetime | None]:
        firsts = {order.run_id: order for order in reversed(orders)}
        # In one order everywhere, so that two servers' batches cannot deadlock.
        params = _params(sorted(firsts.values(), key=lambda order: order.thread))
        created: dict[UUID, datetime] = dict(await self._db.fetch(_INSERT, params))
        return [created.pop(order.run_id, None) for order in orders]

    async def _get_in_line(self, connection: Connection, order: Order) -> datetime:
        db, thread = self._db, order.thread
        if earlier := _same_request(
            await db.rows(connection, _EARLIER, [order.run_id]), order.run_id, order.fingerprint
        ):
            return earlier
        if order.strategy == "reject" and await cancelling.unfinished(db, connection, thread):
            raise ThreadBusy(f"Thread {thread.id} already has a run in progress. Wait until it ends.")
        if order.strategy in ("interrupt", "rollback"):
            reason = f"Run {order.run_id} took its place."
            await cancelling.clear(db, connection, thread, reason, roll_back=order.strategy == "rollback")
        [(last_turn,)] = await db.rows(connection, _LAST_TURN, thread.params)
        turn = None if order.strategy == "reject" else last_turn + 1
        if not (inserted := await db.rows(connection, _INSERT, _params([order], turn))):
            raise SerializationFailure("another run took the same turn")
        created_at: datetime = inserted[0][1]
        return created_at


async def take_turns(db: Database) -> None:
    """Lets in the first run that is queued on each thread that has become free."""
    with contextlib.suppress(UniqueViolation):  # a retried run got there first; workers try again shortly
        await db.execute(_TAKE_TURNS)


def _same_request(earlier: Sequence[Any], run_id: UUID, fingerprint: str) -> datetime | None:
    if earlier and earlier[0][0] != fingerprint:
        raise Conflict(f"The idempotency key was used for another request, by run {run_id}.")
    return earlier[0][1] if earlier else None


def _params(orders: Sequence[Order], turn: int | None = None) -> dict[str, object]:
    rows, offset = [], 1
    for o in orders:
        metadata = {"graph_id": o.graph} | ({"assistant_id": str(o.assistant_id)} if o.assistant_id else {})
        run = o.run_id, *o.thread, o.user_id, o.graph, o.run_id.int % SHARDS, o.priority, o.delay, turn
        rows.append((*run, o.is_listed, o.is_disposable, metadata, o.fingerprint, o.labels, offset, len(o.request)))
        offset += len(o.request)
    return {"rows": to_json(rows).decode(), "bodies": b"".join(order.request for order in orders)}
