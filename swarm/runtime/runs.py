"""Runs as a client sees them: start one, list them, wait for one."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any, NamedTuple
from uuid import NAMESPACE_URL, UUID, uuid4, uuid5

import ormsgpack
from psycopg.errors import UniqueViolation
from pydantic_core import to_jsonable_python

from swarm.db.database import Database
from swarm.db.users import User
from swarm.errors import BadInput, Conflict, ThreadBusy, TooLarge
from swarm.journal import reading, results
from swarm.journal.lookups import GroupRead
from swarm.journal.records import Thread
from swarm.runtime import cancelling
from swarm.runtime.queue import ENDED, SHARDS, STATUSES

MAX_REQUEST_BYTES = 8 << 20
MAX_SECONDS = 1e9
MAX_PRIORITY = 1000

_ENQUEUE = """
WITH run AS (
    INSERT INTO swarm_runs (run_id, tenant, user_id, graph, thread_id, shard, priority, status, run_at)
    SELECT %(run)s::uuid, %(tenant)s::text, %(user)s::uuid, graph, %(thread)s::text, %(shard)s::int4,
           %(priority)s::int4, %(status)s::text, now() + %(delay)s::float8 * INTERVAL '1 second'
    FROM swarm_graphs WHERE graph = %(graph)s
    RETURNING run_id, tenant
)
INSERT INTO swarm_run_requests (run_id, tenant, body) SELECT run_id, tenant, %(body)b::bytea FROM run
"""
_COLUMNS = "run_id, tenant, thread_id, graph, status, attempt, error, created_at, finished_at, priority, parent_id"
_ONE = f"SELECT {_COLUMNS} FROM swarm_runs WHERE run_id = %s AND tenant = %s"
_RECENT = f"""
SELECT recent.* FROM unnest(%(shards)s::int4[]) AS shards (number), LATERAL (
    SELECT {_COLUMNS} FROM swarm_runs
    WHERE tenant = %(tenant)s AND shard = shards.number AND status = ANY(%(statuses)s::text[])
    ORDER BY created_at DESC LIMIT %(limit)s
) AS recent ORDER BY created_at DESC LIMIT %(limit)s
"""
_REQUEST = """
SELECT r.graph, r.thread_id, q.body FROM swarm_runs AS r JOIN swarm_run_requests AS q ON q.run_id = r.run_id
WHERE r.run_id = %s
"""
# A later run has moved the thread on, so going on "from the last good step" would go on with that one's.
_RETRY = """
UPDATE swarm_runs AS r SET status = 'pending', finished_at = NULL, error = NULL, failures = 0, released = r.attempt
WHERE r.run_id = %s AND r.status IN ('error', 'timeout', 'cancelled', 'parked') AND NOT EXISTS (
    SELECT 1 FROM swarm_journal AS j
    WHERE j.tenant = r.tenant AND j.thread_id = r.thread_id AND j.kind = 'claim' AND j.run_id <> r.run_id::text
      AND j.created_at > r.created_at
)
"""
_FAILED_AFTER_ACTING = """
WITH thread AS NOT MATERIALIZED (
    SELECT seq, kind, ns, run_id FROM swarm_journal WHERE tenant = %(tenant)s AND thread_id = %(thread)s
)
SELECT r.run_id FROM swarm_runs AS r
WHERE r.run_id = (SELECT CASE WHEN kind = 'result' THEN run_id::uuid END FROM thread ORDER BY seq DESC LIMIT 1)
  AND r.run_id <> %(run)s AND r.status IN ('error', 'timeout') AND EXISTS (
    SELECT 1 FROM thread
    WHERE kind = 'call' AND seq > (SELECT max(seq) FROM thread WHERE kind = 'checkpoint' AND ns = '')
)
"""
_SERVED = "SELECT 1 FROM swarm_leases WHERE NOT revoked AND %s::text = ANY(graphs) LIMIT 1"


class Run(NamedTuple):
    run_id: UUID
    tenant: str
    thread_id: str
    graph: str
    status: str
    attempts: int
    error: str | None
    created_at: datetime
    finished_at: datetime | None
    priority: int
    parent_id: UUID | None

    @property
    def thread(self) -> Thread:
        return Thread(self.tenant, self.thread_id)

    @property
    def has_ended(self) -> bool:
        return self.status in ENDED

    @property
    def needs_a_person(self) -> bool:
        return self.status in ("paused", "parked")


def run_options(retries: int, timeout: float | None) -> dict[str, Any]:
    if not 0 <= retries <= 1000 or not (timeout is None or 0 < timeout < MAX_SECONDS):
        raise BadInput("retries is 0 to 1,000, and timeout a positive number of seconds.")
    return {"retries": retries, "timeout": timeout}


class Runs:
    """One user's access to the runs of their tenant."""

    def __init__(self, db: Database, user: User) -> None:
        self.db = db
        self.user = user

    async def start(
        self,
        graph: str,
        input: Any,
        *,
        thread_id: str | None = None,
        idempotency_key: str | None = None,
        priority: int = 0,
        delay: float = 0,
        retries: int = 0,
        timeout: float | None = None,
        abandon: bool = False,
    ) -> UUID:
        """A higher priority goes first. A repeated key gives the first run's id, and starts nothing."""
        if abs(priority) > MAX_PRIORITY or not 0 <= delay < MAX_SECONDS:
            raise BadInput(f"priority is -{MAX_PRIORITY} to {MAX_PRIORITY}, and delay a number of seconds from 0.")
        run_id = (
            uuid4() if idempotency_key is None else uuid5(NAMESPACE_URL, ascii((self.user.tenant, idempotency_key)))
        )
        thread = Thread.named(self.user.tenant, thread_id or run_id)
        if thread_id and input is not None and not abandon:
            for (failed,) in await self.db.fetch(_FAILED_AFTER_ACTING, thread.params | {"run": run_id}):
                raise Conflict(
                    f"Run {failed} failed in a step that had already acted, and new input would leave that step"
                    " half done. Finish it with `swarm retry`, or give it up with --abandon."
                )
        return await self._enqueue(
            run_id, graph, {"input": input} | run_options(retries, timeout), thread, priority, delay
        )

    async def resume(self, graph: str, answer: Any, *, thread_id: str) -> UUID:
        """Answer the interrupt at which a thread paused. With several, `answer` maps their ids to answers."""
        thread = Thread.named(self.user.tenant, thread_id)
        last = await results.read(self.db, thread)
        ids = {interrupt["id"] for interrupt in last.interrupts} if last else set()
        # Bound to its id now: a bare answer, sent again after a crash, could answer the next question.
        if not (isinstance(answer, dict) and answer and answer.keys() <= ids):
            if len(ids) != 1:
                raise BadInput(f"Thread {thread_id} is waiting for {len(ids)} answers, not one.")
            answer = {ids.pop(): answer}
        return await self._enqueue(uuid4(), graph, {"resume": answer}, thread)

    async def get(self, run_id: UUID) -> Run:
        if rows := await self.db.fetch(_ONE, [run_id, self.user.tenant]):
            return Run(*rows[0])
        raise BadInput(f"There is no run {run_id}.")

    async def recent(self, limit: int, status: str | None = None) -> list[Run]:
        if status and status not in STATUSES:
            raise BadInput(f"A status is one of {', '.join(STATUSES)}, not {status!r}.")
        statuses = [status] if status else list(STATUSES)
        params = {"tenant": self.user.tenant, "shards": list(range(SHARDS)), "statuses": statuses, "limit": limit}
        return [Run(*row) for row in await self.db.fetch(_RECENT, params)]

    async def watch(self, run_id: UUID) -> AsyncIterator[Run]:
        """The run at each poll, until it has ended or needs a person."""
        pause = 0.01
        while not ((run := await self.get(run_id)).has_ended or run.needs_a_person):
            yield run
            await asyncio.sleep(pause := min(pause * 1.3, 0.25))
        yield run

    async def wait(self, run_id: UUID) -> Run:
        async for run in self.watch(run_id):
            last = run
        return last

    async def cancel(self, run_id: UUID) -> Run:
        await cancelling.cancel(self.db, [(await self.get(run_id)).run_id], f"Cancelled by {self.user.name}.")
        if (run := await self.get(run_id)).status != "cancelled":
            raise Conflict(f"Run {run_id} has already ended as {run.status}.")
        return run

    async def retry(self, run_id: UUID) -> Run:
        before = await self.get(run_id)
        if before.status not in ("error", "timeout", "cancelled", "parked"):
            raise Conflict(f"Run {run_id} is {before.status}. Only a failed, cancelled or parked run can be retried.")
        with contextlib.suppress(UniqueViolation):
            await self.db.execute(_RETRY, [run_id])
        if (run := await self.get(run_id)) == before:
            raise Conflict(f"Thread {run.thread_id} has had another run since, so this one cannot go on.")
        return run

    async def result(self, run: Run) -> results.Result | None:
        return await results.read(self.db, run.thread, run.run_id)

    async def peek(self, run: Run, channel: str) -> Any:
        """A channel of plain data in the thread's latest checkpoint, read without LangGraph."""
        _, stored = await GroupRead(self.db).checkpoint(run.thread, "", None)
        if stored is None or channel not in stored.body.channels:
            return None
        _, layout = stored.body.channels[channel]
        return ormsgpack.unpackb(layout.assemble(await reading.value_bodies(self.db, run.thread, [layout])).data)

    async def is_served(self, graph: str) -> bool:
        return bool(await self.db.fetch(_SERVED, [graph]))

    async def _enqueue(
        self, run_id: UUID, graph: str, request: dict[str, Any], thread: Thread, priority: int = 0, delay: float = 0
    ) -> UUID:
        try:
            body = json.dumps(to_jsonable_python(request)).encode()
        except ValueError as error:
            raise BadInput(f"A run's input must be JSON data: {error}") from None
        if len(body) > MAX_REQUEST_BYTES:
            raise TooLarge(f"A run's input is at most {MAX_REQUEST_BYTES >> 20} MiB of JSON.")
        run = {"run": run_id, "user": self.user.user_id, "graph": graph, "shard": run_id.int % SHARDS, "body": body}
        when = {"priority": priority, "delay": float(delay), "status": "scheduled" if delay else "pending"}
        try:
            if not await self.db.execute(_ENQUEUE, thread.params | run | when):
                await require_graph(self.db, graph)
                return await self._enqueue(run_id, graph, request, thread, priority, delay)
        except UniqueViolation:
            # Our own first try may have landed, or an earlier call with the same key.
            for old_graph, old_thread, old_body in await self.db.fetch(_REQUEST, [run_id]):
                if (old_graph, old_thread, json.loads(old_body)) == (graph, thread.id, json.loads(body)):
                    return run_id
                raise Conflict(f"The idempotency key was used for another request, by run {run_id}.") from None
            raise ThreadBusy(f"Thread {thread.id} already has a run in progress. Wait until it ends.") from None
        return run_id


async def require_graph(db: Database, graph: str) -> None:
    known = [name for (name,) in await db.fetch("SELECT graph FROM swarm_graphs ORDER BY graph")]
    if graph not in known:
        raise BadInput(f"No worker has loaded a graph named {graph!r}. Known graphs: {', '.join(known) or 'none'}.")
