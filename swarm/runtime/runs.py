"""Runs as a client sees them: start one, list them, wait for one."""

import asyncio
import json
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID, uuid4

import ormsgpack
from psycopg.errors import UniqueViolation

from swarm.db.database import Database
from swarm.db.users import User
from swarm.errors import BadInput, ThreadBusy, TooLarge
from swarm.journal import reading, results
from swarm.journal.lookups import GroupRead
from swarm.journal.records import Thread
from swarm.runtime.queue import SHARDS

MAX_REQUEST_BYTES = 8 << 20
STATUSES = ("pending", "running", "success", "interrupted", "error")

_ENQUEUE = """
WITH run AS (
    INSERT INTO swarm_runs (run_id, tenant, user_id, graph, thread_id, shard)
    SELECT %(run)s::uuid, %(tenant)s::text, %(user)s::uuid, graph, %(thread)s::text, %(shard)s::int4
    FROM swarm_graphs WHERE graph = %(graph)s
    RETURNING run_id, tenant
)
INSERT INTO swarm_run_requests (run_id, tenant, body) SELECT run_id, tenant, %(body)b::bytea FROM run
"""
_COLUMNS = "run_id, tenant, thread_id, graph, status, attempt, error, created_at, finished_at"
_ONE = f"SELECT {_COLUMNS} FROM swarm_runs WHERE run_id = %s AND tenant = %s"
_RECENT = f"""
SELECT recent.* FROM unnest(%(shards)s::int4[]) AS shards (number), LATERAL (
    SELECT {_COLUMNS} FROM swarm_runs
    WHERE tenant = %(tenant)s AND shard = shards.number AND status = ANY(%(statuses)s::text[])
    ORDER BY created_at DESC LIMIT %(limit)s
) AS recent ORDER BY created_at DESC LIMIT %(limit)s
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

    @property
    def thread(self) -> Thread:
        return Thread(self.tenant, self.thread_id)

    @property
    def has_ended(self) -> bool:
        return self.status not in ("pending", "running")


class Runs:
    """One user's access to the runs of their tenant."""

    def __init__(self, db: Database, user: User) -> None:
        self.db = db
        self.user = user

    async def start(self, graph: str, input: Any, *, thread_id: str | None = None) -> UUID:
        return await self._enqueue(graph, {"input": input}, Thread.named(self.user.tenant, thread_id or uuid4()))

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
        return await self._enqueue(graph, {"resume": answer}, thread)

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
        """The run at each poll, until it has ended."""
        pause = 0.01
        while not (run := await self.get(run_id)).has_ended:
            yield run
            await asyncio.sleep(pause := min(pause * 1.3, 0.25))
        yield run

    async def wait(self, run_id: UUID) -> Run:
        async for run in self.watch(run_id):
            last = run
        return last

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

    async def _enqueue(self, graph: str, request: dict[str, Any], thread: Thread) -> UUID:
        body = json.dumps(request).encode()
        if len(body) > MAX_REQUEST_BYTES:
            raise TooLarge(f"A run's input is at most {MAX_REQUEST_BYTES >> 20} MiB of JSON.")
        run_id = uuid4()
        run = {"run": run_id, "user": self.user.user_id, "graph": graph, "shard": run_id.int % SHARDS}
        try:
            if not await self.db.execute(_ENQUEUE, thread.params | run | {"body": body}):
                known = ", ".join(name for (name,) in await self.db.fetch("SELECT graph FROM swarm_graphs"))
                raise BadInput(f"No worker has loaded a graph named {graph!r}. Known graphs: {known or 'none'}.")
        except UniqueViolation:
            if not await self.db.fetch(_ONE, [run_id, thread.tenant]):  # or else our own first try had landed
                raise ThreadBusy(f"Thread {thread.id} already has a run in progress. Wait until it ends.") from None
        return run_id
