"""Callers share a statement: whatever is queued while one is in flight goes into the next."""

import asyncio
import contextvars
import time
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import NamedTuple

import psycopg

from swarm.db.pacing import give_way

# With the largest item on top, this stays under CockroachDB's 16 MiB per statement.
BATCH_BYTES = 4 << 20
_BAD_ROW = ("22", "23", "54")  # the errors that one row can cause: bad data, a constraint, a size limit
_LOOK_AHEAD = 2000
_MAX_SPACING_SECONDS = 0.004


def is_bad_row(error: Exception) -> bool:
    return isinstance(error, psycopg.Error) and (error.sqlstate or "").startswith(_BAD_ROW)


class _Entry[Request, Answer](NamedTuple):
    request: Request
    kind: Hashable
    subject: Hashable
    size: int
    done: asyncio.Future[Answer]


class Batcher[Request, Answer]:
    def __init__(
        self,
        send: Callable[[list[Request]], Awaitable[Sequence[Answer]]],
        *,
        most: int = 500,
        lanes: int = 1,
        spacing: int = 0,
        is_one_callers_fault: Callable[[Exception], bool] = is_bad_row,
        explain: Callable[[Exception], Exception] = lambda error: error,
    ) -> None:
        """`send` answers up to `most` requests in order, and `lanes` calls of it may be in flight.

        Each answer is followed by `spacing` turns of the loop, unless the loop is slow.
        """
        self._send = send
        self._most = most
        self._lanes = lanes
        self._spacing = spacing
        self._is_one_callers_fault = is_one_callers_fault
        self._explain = explain
        self._queue: deque[_Entry[Request, Answer]] = deque()
        self._senders: set[asyncio.Task[None]] = set()

    def ask(
        self, request: Request, *, kind: Hashable = None, subject: Hashable = None, size: int = 0
    ) -> asyncio.Future[Answer]:
        """A batch is all of one `kind`. In a single lane, requests about one `subject` keep their order."""
        loop = asyncio.get_running_loop()
        done: asyncio.Future[Answer] = loop.create_future()
        self._queue.append(_Entry(request, kind, subject, size, done))
        if len(self._senders) < self._lanes:
            self._senders.add(loop.create_task(self._drain(), context=contextvars.Context()))
        return done

    async def _drain(self) -> None:
        try:
            while self._queue:
                if batch := self._next_batch():
                    await self._answer(batch)
        finally:
            self._senders.discard(asyncio.current_task())

    def _next_batch(self) -> list[_Entry[Request, Answer]]:
        batch: list[_Entry[Request, Answer]] = []
        passed: list[_Entry[Request, Answer]] = []
        held: set[Hashable] = set()
        size = 0
        while self._queue and size < BATCH_BYTES and len(batch) < self._most and len(passed) < _LOOK_AHEAD:
            entry = self._queue.popleft()
            if entry.done.cancelled():
                continue
            if batch and (entry.kind != batch[0].kind or entry.subject in held):
                passed.append(entry)
                if entry.subject is not None:
                    held.add(entry.subject)
            else:
                batch.append(entry)
                size += entry.size
        self._queue.extendleft(reversed(passed))
        return batch

    async def _answer(self, batch: list[_Entry[Request, Answer]]) -> None:
        try:
            answers = await self._send([entry.request for entry in batch])
        except Exception as error:
            if len(batch) > 1 and self._is_one_callers_fault(error):
                await self._answer(batch[: len(batch) // 2])
                await self._answer(batch[len(batch) // 2 :])
                return
            for entry in batch:
                if not entry.done.done():
                    entry.done.set_exception(self._explain(error))
            return
        deadline = time.monotonic()
        for entry, answer in zip(batch, answers, strict=True):
            if not entry.done.done():
                entry.done.set_result(answer)
            if self._spacing:
                await give_way(self._spacing, deadline := deadline + _MAX_SPACING_SECONDS)
