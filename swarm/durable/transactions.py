"""`transaction`: the author's SQL and its journal record commit together, so the SQL commits once."""

import contextlib
import inspect
import time
from collections.abc import Callable, Iterator
from typing import Any

import psycopg
from psycopg_pool import ConnectionPool

from swarm.db.database import FOREVER, LIMIT_TRANSACTION, Connection, Database
from swarm.db.retry import is_transient, retrying
from swarm.db.urls import connection_options
from swarm.durable import functions
from swarm.durable.audited import auditing
from swarm.durable.functions import Durable
from swarm.durable.slots import Site
from swarm.errors import LeaseLost, SwarmError, TooLarge
from swarm.journal import calls
from swarm.journal.attempt import Attempt
from swarm.journal.bodies import CallBody
from swarm.journal.calls import Call, Stage
from swarm.journal.commit import MAX_RECORD_BYTES
from swarm.journal.records import Kind, Record

POOL_SIZE = 8
MAX_TIMEOUTS = 3

_RECORD_AT = """
SELECT body FROM swarm_journal
WHERE tenant = %(tenant)s AND thread_id = %(thread)s AND seq = %(seq)s AND writer = %(writer)s AND kind = 'call'
"""


def transaction[R](function: Callable[..., R]) -> Callable[..., R]:
    """The function gets a connection as `db`. It may run more than once, so it should only touch the database."""
    durable = Durable("transaction", function, function.__name__, "db", must_take_it=True)

    async def protocol(site: Site, arguments: inspect.BoundArguments) -> bytes:
        if (done := site.attempt.calls.get(site.slot)) and done.stage == Stage.DONE:
            return done.json
        # The record takes the thread's next number, so nothing else may append meanwhile.
        async with site.attempt.cursor.turn:
            await site.attempt.writer.commits.caught_up(site.attempt.cursor)
            result = await _Transaction(durable, site, arguments).commit()
        site.attempt.calls.put(site.slot, Call(Stage.DONE, result))
        return result

    return durable.wrap(protocol)


class Pools:
    """Apart from the worker's own connections, so that slow SQL of an author's cannot hold up commits."""

    def __init__(self, attempt: Attempt) -> None:
        self.seconds = attempt.writer.db.transaction_seconds or FOREVER
        self.asynchronous = Database.from_settings(
            attempt.settings, size=POOL_SIZE, patience=FOREVER, transaction_seconds=self.seconds
        )
        options = connection_options(self.asynchronous.url) | {"autocommit": True, "prepare_threshold": None}
        self.synchronous = ConnectionPool(
            kwargs=options, min_size=0, max_size=POOL_SIZE, timeout=2, reconnect_timeout=0.5, open=True
        )

    async def aclose(self) -> None:
        await self.asynchronous.close()
        await functions.call(self.synchronous.close, 1)


class _Transaction:
    def __init__(self, durable: Durable, site: Site, arguments: inspect.BoundArguments) -> None:
        self._durable = durable
        self._site = site
        self._arguments = arguments
        self._pools = site.attempt.shared_one(Pools)
        self._cursor = site.attempt.cursor
        self._seq = self._cursor.seq + 1
        self._may_have_landed = False
        self._timeouts = 0

    async def commit(self) -> bytes:
        try:
            if inspect.iscoroutinefunction(self._durable.function):
                result = await self._pools.asynchronous.run(self._try_async)
            else:
                result = await retrying(lambda: functions.call(self._try_sync), FOREVER)
        except BaseException as error:
            if self._may_have_landed and isinstance(error, Exception):
                return await self._landed_after_all(error)
            self._cursor.error = error if self._may_have_landed else self._cursor.error
            raise
        self._cursor.appended += 1
        return result

    async def _try_async(self, db: Connection) -> bytes:
        with self._timed():
            async with db.transaction():
                with auditing(db):
                    returned = await self._call_author(db)
                result, fence = self._fenced(returned)
                self._require_lease((await db.execute(*fence)).rowcount)
        return result

    def _try_sync(self) -> bytes:
        with self._pools.synchronous.connection() as db, self._timed(), db.transaction():
            db.execute(LIMIT_TRANSACTION, [str(round(self._pools.seconds * 1000)), True])
            with auditing(db):
                returned = self._call_author(db)
            result, fence = self._fenced(returned)
            self._require_lease(db.execute(*fence).rowcount)
        return result

    def _call_author(self, db: object) -> Any:
        return self._durable.function(*self._arguments.args, **self._arguments.kwargs, db=db)

    def _fenced(self, returned: Any) -> tuple[bytes, tuple[str, dict[str, Any]]]:
        """The fence is taken last, so that the lease is locked only for the commit."""
        log, slot = self._site.attempt.calls, self._site.slot
        if (last := log.get(slot)) and last.stage != Stage.CLEARED:
            raise SwarmError(
                f"{self._durable.name} failed before, and its node went on. So it was rolled back now too."
            )
        result, writer = self._durable.dump(returned), self._site.attempt.writer
        if len(result) > MAX_RECORD_BYTES:
            raise TooLarge(f"{self._durable.name} may return at most {MAX_RECORD_BYTES >> 20} MiB.")
        [record] = calls.records_of(slot, Call(Stage.DONE, result), log.shown_with(slot), whole=True)
        sql, params = writer.commits.statement([(self._cursor, self._seq, record)])
        self._may_have_landed = True
        return result, (writer.db.sql(sql), params)

    def _require_lease(self, inserted: int) -> None:
        if not inserted:
            raise LeaseLost(f"This worker's lease was revoked, so {self._durable.name} was rolled back.")

    @contextlib.contextmanager
    def _timed(self) -> Iterator[None]:
        """A timeout is worth another try, but SQL that is simply too slow would be tried for ever."""
        started = time.monotonic()
        try:
            yield
        except psycopg.Error as error:
            self._timeouts += is_transient(error) and time.monotonic() - started >= self._pools.seconds
            if self._timeouts >= MAX_TIMEOUTS:
                raise SwarmError(f"{self._durable.name} keeps taking over {self._pools.seconds:g} s.") from error
            raise

    async def _landed_after_all(self, error: Exception) -> bytes:
        """A try whose reply was lost makes the next one fail, on our key or on one of the author's own.

        Appending in its place settles it: that waits for a commit still on its way, and collides if it landed.
        """
        writer = self._site.attempt.writer
        await writer.commits.append(self._cursor, [Record(Kind.STUB)])
        place = self._cursor.thread.params | {"seq": self._seq, "writer": self._cursor.writer}
        for (body,) in await writer.db.fetch(_RECORD_AT, place):
            return CallBody.unpack(body).value.tail
        raise error
