"""Group read: the checkpoints that many threads ask for at once are looked up in one statement."""

import asyncio
import contextvars
import time
from collections import deque
from typing import Any, NamedTuple

from pydantic_core import to_json

from swarm.db.database import Database
from swarm.journal.bodies import CheckpointBody
from swarm.journal.pacing import give_way
from swarm.journal.reading import StoredCheckpoint
from swarm.journal.records import Head, Kind, Thread

BATCH = 100
# A lookup starts a graph. Answers are spaced by a few turns of the loop,
# so that a burst does not start all its graphs before any has ended: a few dozen at a time fit the
# CPU's caches, and run a quarter faster. A slow loop is not waited for.
SPACING_TURNS = 3
MAX_SPACING_SECONDS = 0.004

_IN_THREAD = "FROM swarm_journal WHERE tenant = asked.tenant AND thread_id = asked.thread_id"
_LOOK_UP = f"""
SELECT asked.place, found.* FROM (
    SELECT (r->>0)::int4, r->>1, r->>2, r->>3, r->>4 FROM jsonb_array_elements(%s::jsonb) AS batch (r)
) AS asked (place, tenant, thread_id, ns, ref), LATERAL (
    (SELECT seq, kind, attempt, ref, NULL::bytea AS body {_IN_THREAD} ORDER BY seq DESC LIMIT 1)
    UNION ALL
    SELECT seq, kind, attempt, ref, body {_IN_THREAD} AND ns = asked.ns AND ref = coalesce(
        asked.ref, (SELECT ref {_IN_THREAD} AND ns = asked.ns AND kind = 'checkpoint' ORDER BY seq DESC LIMIT 1)
    )
) AS found
"""
Found = tuple[Head, StoredCheckpoint | None]


class _Lookup(NamedTuple):
    thread: Thread
    ns: str
    checkpoint_id: str | None
    done: asyncio.Future[Found]


class GroupRead:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._queue: deque[_Lookup] = deque()
        self._reader: asyncio.Task[None] | None = None

    def checkpoint(self, thread: Thread, ns: str, checkpoint_id: str | None) -> asyncio.Future[Found]:
        """The named or latest checkpoint with its writes, and the thread's head at the same instant."""
        loop = asyncio.get_running_loop()
        self._queue.append(lookup := _Lookup(thread, ns, checkpoint_id, loop.create_future()))
        if self._reader is None:
            self._reader = loop.create_task(self._read_all(), context=contextvars.Context())
        return lookup.done

    async def _read_all(self) -> None:
        try:
            while self._queue:
                await self._read([self._queue.popleft() for _ in range(min(BATCH, len(self._queue)))])
        finally:
            self._reader = None

    async def _read(self, batch: list[_Lookup]) -> None:
        asked = [(place, *lookup.thread, lookup.ns, lookup.checkpoint_id) for place, lookup in enumerate(batch)]
        rows: list[list[Any]] = [[] for _ in batch]
        try:
            for place, *row in await self._db.fetch(_LOOK_UP, [to_json(asked).decode()]):
                rows[place].append(row)
            answers = list(map(_assemble, batch, rows))
        except Exception as error:
            for lookup in batch:
                if not lookup.done.done():
                    lookup.done.set_exception(error)
            return
        deadline = time.monotonic()
        for lookup, answer in zip(batch, answers, strict=True):
            if not lookup.done.done():
                lookup.done.set_result(answer)
            deadline += MAX_SPACING_SECONDS
            await give_way(SPACING_TURNS, deadline)


def _assemble(lookup: _Lookup, rows: list[list[Any]]) -> Found:
    head, stored, filed = Head(), None, []
    for seq, kind, attempt, ref, body in sorted(rows, key=lambda row: row[0]):
        if body is None:
            head = Head(seq, kind, attempt)
        elif kind == Kind.CHECKPOINT:
            stored = StoredCheckpoint(lookup.thread, seq, lookup.ns, ref, CheckpointBody.unpack(body))
        else:
            filed.append((kind, body))
    if stored:
        stored.attach(filed)
    return head, stored
