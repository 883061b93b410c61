"""Runs as a client sees them: start one, list them, wait for one."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple
from uuid import UUID, uuid4

import ormsgpack
from psycopg.errors import UniqueViolation

from swarm.db.database import Database
from swarm.db.users import User
from swarm.errors import BadInput, Conflict, NotFound
from swarm.journal import reading, results
from swarm.journal.records import Thread
from swarm.runtime import cancelling
from swarm.runtime.admission import (
    MAX_PRIORITY,
    MAX_SECONDS,
    by_interrupt_id,
    encode_request,
    fingerprint,
    refuse_if_half_done,
    require_graph,
    run_options,
)
from swarm.runtime.enqueuing import Enqueuer, Order, take_turns
from swarm.runtime.queue import ENDED, SHARDS, STATUSES
from swarm.runtime.threads import VISIBLE, Threads

_COLUMNS = """r.run_id, r.tenant, r.thread_id, r.graph, r.status, r.attempt, r.error, r.created_at, r.finished_at,
    r.priority, r.parent_id"""
_VISIBLE_RUNS = f"""
SELECT {_COLUMNS} FROM swarm_runs AS r WHERE r.tenant = %(tenant)s
  AND (SELECT true FROM swarm_threads AS t WHERE t.thread_id = r.thread_id AND {VISIBLE})
"""
_ONE = f"{_VISIBLE_RUNS} AND r.run_id = %(run)s LIMIT 1"
_BETWEEN = f"{_VISIBLE_RUNS} AND r.run_id BETWEEN %(low)s::uuid AND %(high)s::uuid ORDER BY r.run_id LIMIT %(limit)s"
_OF_THREAD = f"""
{_VISIBLE_RUNS} AND r.thread_id = %(thread)s AND r.status = ANY(%(statuses)s::text[])
ORDER BY r.created_at DESC LIMIT %(limit)s OFFSET %(offset)s
"""
_RECENT = f"""
SELECT recent.* FROM unnest(%(shards)s::int4[]) AS shards (number), LATERAL (
    SELECT {_COLUMNS} FROM swarm_runs AS r
    WHERE tenant = %(tenant)s AND shard = shards.number AND status = ANY(%(statuses)s::text[])
      AND (user_id = %(user)s OR %(operates)s)
    ORDER BY created_at DESC LIMIT %(limit)s
) AS recent ORDER BY created_at DESC LIMIT %(limit)s
"""
# A later run has moved the thread on, so going on "from the last good step" would go on with that one's.
_RETRY = """
UPDATE swarm_runs AS r SET status = 'pending', finished_at = NULL, error = NULL, failures = 0, released = r.attempt
WHERE r.run_id = %s AND r.status IN ('error', 'timeout', 'cancelled', 'parked')
AND EXISTS (SELECT 1 FROM swarm_run_requests AS q WHERE q.run_id = r.run_id) AND NOT EXISTS (
    SELECT 1 FROM swarm_journal AS j
    WHERE j.tenant = r.tenant AND j.thread_id = r.thread_id AND j.kind = 'claim' AND j.run_id <> r.run_id::text
      AND j.created_at > r.created_at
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


class Runs:
    """One user's access to runs: their own or, for an operator, all of the tenant's."""

    def __init__(self, db: Database, user: User) -> None:
        self.db = db
        self.user = user

    @cached_property
    def _enqueuer(self) -> Enqueuer:
        return Enqueuer(self.db)

    @cached_property
    def _known_graphs(self) -> set[str]:
        return set()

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
        budget: Mapping[str, float] | None = None,
        abandon: bool = False,
    ) -> UUID:
        """A higher priority goes first. A repeated key gives the first run's id, and starts nothing."""
        if abs(priority) > MAX_PRIORITY or not 0 <= delay < MAX_SECONDS:
            raise BadInput(f"priority is -{MAX_PRIORITY} to {MAX_PRIORITY}, and delay a number of seconds from 0.")
        run_id = self.user.keyed_id(idempotency_key)
        await self._require_graph(graph)
        thread = Thread.named(self.user.tenant, thread_id or run_id)
        if thread_id:
            await Threads(self.db, self.user).create(thread.id, {}, may_exist=True)
            await Threads(self.db, self.user).for_change(thread.id)
            if input is not None and not abandon:
                await refuse_if_half_done(self.db, thread, run_id)
        await self._submit(
            run_id, graph, {"input": input} | run_options(retries, timeout, budget), thread, priority, delay
        )
        return run_id

    async def resume(self, graph: str, answer: Any, *, thread_id: str) -> UUID:
        """Answer the interrupt at which a thread paused. With several, `answer` maps their ids to answers."""
        await self._require_graph(graph)
        thread = (await Threads(self.db, self.user).for_change(thread_id)).thread
        last = await results.read(self.db, thread)
        answers = by_interrupt_id(answer, {interrupt["id"] for interrupt in last.interrupts} if last else (), thread_id)
        await self._submit(run_id := uuid4(), graph, {"command": {"resume": answers}}, thread)
        return run_id

    async def get(self, run_id: UUID) -> Run:
        if rows := await self.db.look_up(_ONE, self.user.params | {"run": UUID(str(run_id))}):
            return Run(*rows[0])
        raise NotFound(f"There is no run {run_id}.")

    async def ids_between(self, low: UUID, high: UUID, *, limit: int) -> list[UUID]:
        rows = await self.db.fetch(_BETWEEN, self.user.params | {"low": low, "high": high, "limit": limit})
        return [run_id for run_id, *_ in rows]

    async def recent(self, limit: int, status: str | Sequence[str] | None = None) -> list[Run]:
        if isinstance(status, str) and status not in STATUSES:
            raise BadInput(f"A status is one of {', '.join(STATUSES)}, not {status!r}.")
        statuses = [status] if isinstance(status, str) else list(status or STATUSES)
        params = self.user.params | {"shards": list(range(SHARDS)), "statuses": statuses, "limit": limit}
        return [Run(*row) for row in await self.db.fetch(_RECENT, params)]

    async def of_thread(self, thread_id: str, statuses: Sequence[str], limit: int, offset: int = 0) -> list[Run]:
        """Newest first."""
        params = {"thread": thread_id, "statuses": list(statuses), "limit": limit, "offset": offset}
        return [Run(*row) for row in await self.db.fetch(_OF_THREAD, self.user.params | params)]

    async def for_change(self, run_id: UUID) -> Run:
        run = await self.get(run_id)
        await Threads(self.db, self.user).for_change(run.thread_id)
        return run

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
        await cancelling.cancel(self.db, [(await self.for_change(run_id)).run_id], f"Cancelled by {self.user.name}.")
        await take_turns(self.db)
        if (run := await self.get(run_id)).status != "cancelled":
            raise Conflict(f"Run {run_id} has already ended as {run.status}.")
        return run

    async def retry(self, run_id: UUID) -> Run:
        before = await self.for_change(run_id)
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
        _, stored = await reading.checkpoint(self.db, run.thread)
        if stored is None or channel not in stored.body.channels:
            return None
        _, layout = stored.body.channels[channel]
        return ormsgpack.unpackb(layout.assemble(await reading.value_bodies(self.db, run.thread, [layout])).data)

    async def is_served(self, graph: str) -> bool:
        return bool(await self.db.fetch(_SERVED, [graph]))

    async def _require_graph(self, graph: str) -> None:
        self.user.require("ask")
        if graph not in self._known_graphs:
            await require_graph(self.db, graph)
            self._known_graphs.add(graph)

    async def _submit(
        self, run_id: UUID, graph: str, request: dict[str, Any], thread: Thread, priority: int = 0, delay: float = 0
    ) -> None:
        body = encode_request(request)
        sent = fingerprint(graph, thread.id, json.loads(body))
        order = Order(run_id, thread, self.user.user_id, graph, body, sent, priority=priority, delay=delay)
        await self._enqueuer.submit(order)
