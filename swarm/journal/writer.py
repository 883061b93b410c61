"""Decides where a write goes: under a worker's claim, or after whatever the thread's head now is."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from uuid import UUID

from swarm.db.database import Database
from swarm.errors import Conflict, ThreadBusy
from swarm.journal import reading
from swarm.journal.attempt import ATTEMPT, Attempt
from swarm.journal.commit import Cursor, GroupCommit
from swarm.journal.records import Head, Kind, Record, Thread
from swarm.settings import DEFAULT_TENANT

# Far less than the day for which deleting leaves stubs, so that a stale cursor always meets one.
CURSOR_SECONDS = 3600
MAX_CURSORS = 50_000


def refuse_if_busy(thread: Thread, head: Head) -> None:
    if head.has_active_run:
        raise ThreadBusy(f"Thread {thread.id} has a run in progress on a worker. Wait until it ends.")


class Writer:
    def __init__(
        self, db: Database, *, tenant: str | Callable[[], str] = DEFAULT_TENANT, lease_id: UUID | None = None
    ) -> None:
        self.db = db
        self.commits = GroupCommit(db, lease_id)
        self._tenant = tenant
        self._cursors: OrderedDict[Thread, Cursor] = OrderedDict()
        self._sending: set[asyncio.Task[None]] = set()
        self._head_reads: dict[Thread, asyncio.Task[Head]] = {}

    @property
    def tenant(self) -> str:
        attempt = ATTEMPT.get()
        if attempt and attempt.writer is self:
            return attempt.cursor.thread.tenant
        return self._tenant() if callable(self._tenant) else self._tenant

    def thread(self, thread_id: object) -> Thread:
        return Thread.named(self.tenant, thread_id)

    async def append(self, thread: Thread, encode: Callable[[Cursor], Awaitable[Sequence[Record]]]) -> None:
        """`encode` runs again after a conflict, since the rival may have deleted what the records named."""
        while True:
            cursor = self._cursor(thread) or await self._open(thread)
            if cursor.attempt is not None:
                return await self.append_claimed(cursor, await encode(cursor))
            try:
                return await self.commits.append(cursor, await encode(cursor))
            except Conflict as conflict:
                if conflict is not cursor.error:
                    raise

    async def append_claimed(self, cursor: Cursor, records: Sequence[Record] = ()) -> None:
        async with cursor.turn:
            riding = [record for rider in cursor.riders for record in rider()]
            if not (riding or records):
                return
            cursor.ridden += len(riding)
            if records and records[-1].kind == Kind.RESULT:  # anything after it would make the thread look busy
                cursor.riders.clear()
            done = self.commits.append(cursor, [*riding, *records])
        await done

    def send_riders(self, cursor: Cursor) -> None:
        """Without waiting. A failure spends the cursor, so its next append reports it."""
        sending = asyncio.create_task(self.append_claimed(cursor))
        self._sending.add(sending)
        sending.add_done_callback(self._sent)

    def _sent(self, sending: asyncio.Task[None]) -> None:
        self._sending.discard(sending)
        if not sending.cancelled():
            sending.exception()

    def saw_head(self, thread: Thread, head: Head) -> Cursor | None:
        """Learn from a read. Returns the cursor whose records may name what that read found."""
        cursor = self._cursor(thread)
        # A claim is never moved by a read: that is how a stale worker would let itself back in.
        if cursor is None or (cursor.attempt is None and head.seq > cursor.seq):
            if head.has_active_run:
                return None
            cursor = self._cursors[thread] = Cursor(thread, head.seq)
            self._cursors.move_to_end(thread)
            if len(self._cursors) > MAX_CURSORS:
                self._cursors.popitem(last=False)
        return cursor if cursor.opened_at <= head.seq else None

    def attempt_on(self, thread: Thread) -> Attempt | None:
        attempt = ATTEMPT.get()
        return attempt if attempt and attempt.writer is self and attempt.cursor.thread == thread else None

    def _cursor(self, thread: Thread) -> Cursor | None:
        if attempt := self.attempt_on(thread):
            return attempt.cursor
        cursor = self._cursors.get(thread)
        return cursor if cursor and not cursor.error and time.time() - cursor.opened_on < CURSOR_SECONDS else None

    async def _open(self, thread: Thread) -> Cursor:
        # Callers share one read, so they go on in the order in which they came.
        read = self._head_reads.get(thread)
        if read is None:
            read = self._head_reads[thread] = asyncio.create_task(reading.head(self.db, thread))
            read.add_done_callback(lambda _: self._head_reads.pop(thread))
        head = await asyncio.shield(read)
        refuse_if_busy(thread, head)
        self.saw_head(thread, head)
        return self._cursors[thread]
