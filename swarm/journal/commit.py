"""Group commit: one statement in flight, and whatever is queued meanwhile goes into the next."""

import asyncio
import contextvars
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from uuid import UUID

import psycopg
from pydantic_core import to_json

from swarm.db.batches import BATCH_BYTES, is_bad_row
from swarm.db.database import Database
from swarm.db.pacing import give_way
from swarm.db.tallies import TALLIES
from swarm.errors import Conflict, LeaseLost, TooLarge
from swarm.journal.records import Kind, Record, Thread

MAX_RECORD_BYTES = 8 << 20  # on top of a full batch, this stays under CockroachDB's 16 MiB per statement
BATCH_ROWS = 1000
# Graphs whose steps were just acknowledged get a few turns of the loop to join the next commit.
GATHER_TURNS = 5
MAX_GATHER_SECONDS = 0.02

# The bodies travel as one blob, and the other columns as one JSON text: both engines read those,
# and the driver adapts two parameters rather than thousands.
_INSERT = """
INSERT INTO swarm_journal (tenant, thread_id, seq, writer, kind, ns, ref, run_id, attempt, body, facts)
SELECT r->>0, r->>1, (r->>2)::int8, (r->>3)::int8, r->>4, r->>5, r->>6, r->>7, (r->>8)::int4,
       substring(%(bodies)b::bytea, (r->>9)::int4, (r->>10)::int4), r->11
FROM jsonb_array_elements(%(rows)s::jsonb) AS batch (r)
"""
# FOR SHARE makes a revocation wait for the statement, or the statement see the revocation.
LIVE_LEASE = """lease AS MATERIALIZED (
    SELECT lease_id FROM swarm_leases WHERE lease_id = %(lease)s AND NOT revoked FOR SHARE
)"""
_INSERT_UNDER_LEASE = f"""
WITH {LIVE_LEASE} {_INSERT} WHERE EXISTS (SELECT 1 FROM lease)
"""
_OCCUPANTS = """
SELECT wanted.writer, j.writer
FROM unnest(%s::text[], %s::text[], %s::int8[], %s::int8[]) AS wanted (tenant, thread_id, seq, writer)
JOIN swarm_journal AS j ON j.tenant = wanted.tenant AND j.thread_id = wanted.thread_id AND j.seq = wanted.seq
"""


def new_writer_id() -> int:
    return secrets.randbits(63)


@dataclass(slots=True, eq=False)
class Cursor:
    """One writer's place in one thread. After a failure it is spent, so its records have no gaps."""

    thread: Thread
    opened_at: int
    run_id: str | None = None
    attempt: int | None = None
    writer: int = field(default_factory=new_writer_id)
    opened_on: float = field(default_factory=time.time)  # the monotonic clock stops while a laptop sleeps
    appended: int = 0
    error: BaseException | None = None
    last_append: asyncio.Future[None] | None = None
    # Held by a transaction that writes the next record itself.
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    # Each hands over records that have no commit of their own, and ride ahead of the next append.
    riders: list[Callable[[], list[Record]]] = field(default_factory=list)
    ridden: int = 0

    @property
    def seq(self) -> int:
        return self.opened_at + self.appended


class _Entry(NamedTuple):
    cursor: Cursor
    seq: int
    record: Record
    done: asyncio.Future[None] | None


class GroupCommit:
    def __init__(self, db: Database, lease_id: UUID | None = None) -> None:
        self._db = db
        self.lease_id = lease_id
        self._queue: deque[_Entry] = deque()
        self._flusher: asyncio.Task[None] | None = None

    def append(self, cursor: Cursor, records: Sequence[Record]) -> asyncio.Future[None]:
        """Queue records in order. They may span commits; the future is done when the last is acknowledged."""
        if len(records[-1].body) > MAX_RECORD_BYTES:  # those before it are values, which are split
            cursor.error = TooLarge(f"A step's channel names and small values exceed {MAX_RECORD_BYTES >> 20} MiB.")
        loop = asyncio.get_running_loop()
        done = cursor.last_append = loop.create_future()
        seq = cursor.seq
        last = seq + len(records)
        cursor.appended += len(records)
        for record in records:
            seq += 1
            self._queue.append(_Entry(cursor, seq, record, done if seq == last else None))
        if self._flusher is None:
            self._flusher = loop.create_task(self._flush(), context=contextvars.Context())
        return done

    async def caught_up(self, cursor: Cursor) -> None:
        """Returns when all that the cursor has queued is acknowledged."""
        if cursor.last_append and not cursor.last_append.done():
            await asyncio.wait([cursor.last_append])
        if cursor.last_append and cursor.last_append.cancelled():  # its caller left, but it is still on its way
            await self.append(cursor, [Record(Kind.STUB)])
        if cursor.error:
            raise cursor.error

    async def idle(self) -> None:
        if self._flusher:
            await asyncio.shield(self._flusher)

    async def _flush(self) -> None:
        try:
            while self._queue:
                batch = self._next_batch()
                try:
                    await self._commit(batch)
                except Exception as error:
                    _fail(batch, error)
                is_alone = not self._queue and all(entry.cursor is batch[0].cursor for entry in batch)
                if len(self._queue) < BATCH_ROWS and not is_alone:
                    await give_way(GATHER_TURNS, time.monotonic() + MAX_GATHER_SECONDS)
        finally:
            self._flusher = None

    def _next_batch(self) -> list[_Entry]:
        batch: list[_Entry] = []
        size = 0
        # A vault's record commits together with the checkpoint that follows it.
        while self._queue and ((size < BATCH_BYTES and len(batch) < BATCH_ROWS) or batch[-1].record.kind == Kind.VAULT):
            entry = self._queue.popleft()
            if entry.cursor.error:
                _fail([entry], entry.cursor.error)
            else:
                batch.append(entry)
                size += len(entry.record.body)
        return batch

    async def _commit(self, batch: list[_Entry]) -> None:
        while batch:
            try:
                await self._insert(batch)
            except psycopg.Error as error:
                if not is_bad_row(error):
                    raise
                collided = isinstance(error, psycopg.errors.UniqueViolation)
                rest = await self._settle_collisions(batch) if collided else batch
                if len(rest) == len(batch):
                    await self._isolate(batch, error)
                    return
                batch = rest
            else:
                _acknowledge(batch)
                return

    def statement(self, rows: Iterable[tuple[Cursor, int, Record]]) -> tuple[str, dict[str, Any]]:
        """The fenced INSERT. It changes no rows when the lease has been revoked."""
        columns, bodies, offset = [], [], 1
        for cursor, seq, (kind, ref, body, ns, run_id, facts) in rows:
            run_id = cursor.run_id or run_id
            row = *cursor.thread, seq, cursor.writer, kind, ns, ref, run_id, cursor.attempt, offset, len(body)
            columns.append((*row, facts) if facts else row)
            bodies.append(body)
            offset += len(body)
        params = {"rows": to_json(columns).decode(), "bodies": b"".join(bodies), "lease": self.lease_id}
        return _INSERT_UNDER_LEASE if self.lease_id else _INSERT, params

    async def _insert(self, batch: list[_Entry]) -> None:
        started = time.monotonic()
        if not await self._db.execute(*self.statement([entry[:3] for entry in batch])):
            raise LeaseLost("This worker's lease was revoked, so its step was not stored.")
        TALLIES.committed(time.monotonic() - started)

    async def _settle_collisions(self, batch: list[_Entry]) -> list[_Entry]:
        """Our own id in a place means that a try had landed; another means that we are stale.

        Returns the entries of the writers that met neither.
        """
        keys = [(*entry.cursor.thread, entry.seq, entry.cursor.writer) for entry in batch]
        occupants = await self._db.fetch(_OCCUPANTS, [list(column) for column in zip(*keys, strict=True)])
        stale = {ours for ours, theirs in occupants if ours != theirs}
        landed = {ours for ours, _ in occupants} - stale
        _acknowledge([entry for entry in batch if entry.cursor.writer in landed])
        _fail(
            [entry for entry in batch if entry.cursor.writer in stale],
            Conflict("Another writer has taken over the thread, so this step was not stored."),
        )
        settled = stale | landed
        return [entry for entry in batch if entry.cursor.writer not in settled]

    async def _isolate(self, batch: list[_Entry], error: psycopg.Error) -> None:
        """Halve the batch until the bad row fails its own writer alone."""
        cursors = list(dict.fromkeys(entry.cursor for entry in batch))
        if len(cursors) == 1:
            _fail(batch, error)
            return
        first_half = set(cursors[: len(cursors) // 2])
        await self._commit([entry for entry in batch if entry.cursor in first_half])
        await self._commit([entry for entry in batch if entry.cursor not in first_half])


def _acknowledge(entries: list[_Entry]) -> None:
    for entry in entries:
        if entry.done and not entry.done.done():
            entry.done.set_result(None)


def _fail(entries: list[_Entry], error: BaseException) -> None:
    for entry in entries:
        entry.cursor.error = entry.cursor.error or error
        if entry.done and not entry.done.done():
            entry.done.set_exception(error)
