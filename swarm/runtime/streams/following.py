"""Follows any number of runs with one poll."""

import asyncio
import contextlib
import contextvars
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from uuid import UUID

from swarm.db.database import Database
from swarm.errors import DamagedJournal, NotFound, Unavailable
from swarm.journal import reading, results
from swarm.journal.bodies import ResultBody, StreamBody, refs
from swarm.journal.records import Kind, Thread
from swarm.journal.results import Result
from swarm.journal.values import Layout
from swarm.runtime.queue import ENDED

log = logging.getLogger(__name__)


PAGE = 100  # records of one run in one poll
POLL_SECONDS = (0.002, 0.03)  # after news, and when it has been quiet
CROWD_SECONDS = (0.0004, 0.02)  # between polls for each listener, and at most: a busy server sends events in bulk
OUTAGE_SECONDS = 0.5
RESTING = (*ENDED, "paused", "parked")

# The run's status and its records come from one snapshot, so a run at rest has no records that are yet to be seen.
_POLL = f"""
SELECT run.status, run.error, record.seq, record.kind, record.body FROM (SELECT 1) AS even_if_deleted
LEFT JOIN LATERAL (SELECT status, error FROM swarm_runs WHERE run_id = %(run)s::uuid LIMIT 1) AS run ON true
LEFT JOIN LATERAL (
    SELECT seq, kind, body FROM swarm_journal
    WHERE thread_id = %(thread)s AND ref = %(run)s::text AND seq > %(after)s AND tenant = %(tenant)s
      AND (kind = 'result' OR (kind = 'stream' AND %(wants_events)s))
      AND (%(wants_events)s OR run.status IN {RESTING})
    ORDER BY seq LIMIT {PAGE}
) AS record ON true
WHERE record.seq IS NOT NULL OR run.status IS NULL OR run.status IN {RESTING}
"""


async def outwaiting[T](read: Callable[[], Awaitable[T]]) -> T:
    """A response that has begun cannot become a 503, and a client that reconnected would give up at one."""
    while True:
        with contextlib.suppress(Unavailable):
            return await read()
        await asyncio.sleep(OUTAGE_SECONDS)


class Streamed(NamedTuple):
    seq: int
    name: str
    data: bytes  # JSON


@dataclass(eq=False)
class Follower:
    """One listener's place in one run. It is polled for only while it waits, so a slow one holds nothing up."""

    poller: Poller
    thread: Thread
    run_id: UUID
    wants_events: bool
    after: int = 0
    status: str | None = None  # set once the run is at rest and all has been read
    error: str | None = None
    _result: ResultBody | None = None
    _bodies: dict[str, bytes] = field(default_factory=dict)
    _began: float = field(default_factory=time.monotonic)
    _next_turn: float = 0

    @property
    def params(self) -> dict[str, object]:
        return self.thread.params | {"run": self.run_id, "after": self.after, "wants_events": self.wants_events}

    def take_turn(self, now: float) -> bool:
        """Who has long waited for the end alone is polled for seldom, so that thousands can."""
        if is_due := self.wants_events or now >= self._next_turn:
            self._next_turn = now + min((now - self._began) / 20, 1)
        return is_due

    async def next_events(self, seconds: float) -> list[Streamed]:
        """None, if nothing happens in that time."""
        if not (rows := await self.poller.news(self, seconds)):
            return []
        status, error = rows[0][:2]
        if status is None:
            raise NotFound(f"Run {self.run_id} has been deleted.")
        records = sorted(row[2:] for row in rows if row[2])
        streams = [(seq, StreamBody.unpack(body)) for seq, kind, body in records if kind == Kind.STREAM]
        if streams:
            await self._load([layout for _, stream in streams for layout in stream.layouts])
        for self.after, kind, body in records:
            self._result = ResultBody.unpack(body) if kind == Kind.RESULT else self._result
        if status in RESTING and len(records) < PAGE:
            self.status, self.error = status, error
        return [
            Streamed(seq, event.name, results.joined(event.parts, self._bodies))
            for seq, stream in streams
            for event in stream.events
        ]

    async def result(self) -> Result | None:
        if self._result is None:
            return None
        await self._load(self._result.layouts)
        return results.decode(self._result, self._bodies)

    async def _load(self, layouts: list[Layout]) -> None:
        if not refs(layouts) <= self._bodies.keys():
            try:
                self._bodies |= await outwaiting(
                    lambda: reading.value_bodies(self.poller.db, self.thread, layouts, but=self._bodies)
                )
            except DamagedJournal:
                raise NotFound(f"The output of run {self.run_id} has been deleted.") from None
            self._bodies = {ref: self._bodies[ref] for ref in refs(layouts)}


class Poller:
    def __init__(self, db: Database) -> None:
        self.db = db
        self._waiting: dict[Follower, asyncio.Future[list[Any]]] = {}
        self._pause = POLL_SECONDS[0]
        self._polling: asyncio.Task[None] | None = None

    @property
    def listeners(self) -> int:
        return len(self._waiting)

    async def news(self, follower: Follower, seconds: float) -> list[Any]:
        loop = asyncio.get_running_loop()
        done: asyncio.Future[list[Any]] = loop.create_future()
        self._waiting[follower] = done
        self._pause = POLL_SECONDS[0]
        self._polling = self._polling or loop.create_task(self._keep_polling(), context=contextvars.Context())
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    return await done
            return []
        finally:
            self._waiting.pop(follower, None)

    async def _keep_polling(self) -> None:
        try:
            while self._waiting:
                started, crowded = time.monotonic(), min(self.listeners * CROWD_SECONDS[0], CROWD_SECONDS[1])
                try:
                    await self._poll()
                except Exception as error:  # listeners outwait an outage
                    log.warning("A poll failed: %s", error, exc_info=not isinstance(error, Unavailable))
                    await asyncio.sleep(OUTAGE_SECONDS)
                # As long as the poll took, so that it has at most half of a connection's time.
                await asyncio.sleep(max(self._pause, crowded, time.monotonic() - started))
                self._pause *= 1.1 if self._pause < POLL_SECONDS[1] else 1
        finally:
            self._polling = None

    async def _poll(self) -> None:
        now = time.monotonic()
        if not (waiting := [(follower, done) for follower, done in self._waiting.items() if follower.take_turn(now)]):
            return
        news = await self.db.fetch_each(_POLL, [follower.params for follower, _ in waiting])
        for (_, done), rows in zip(waiting, news, strict=True):
            if rows and not done.done():
                done.set_result(rows)
