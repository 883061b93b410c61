"""A pool of autocommit connections on which everything is retried."""

import asyncio
import math
import re
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, Self

import psycopg
from psycopg_pool import AsyncConnectionPool

from swarm.db import many_keys
from swarm.db.batches import Batcher
from swarm.db.nodes import AnyNodeConnection, Lookout
from swarm.db.retry import retrying
from swarm.db.urls import connection_options
from swarm.errors import BadInput, NotMigrated, SwarmError, Unavailable, first_line
from swarm.settings import Settings

Connection = psycopg.AsyncConnection[tuple[Any, ...]]
Params = Mapping[str, Any] | Sequence[Any] | None
Rows = list[tuple[Any, ...]]

FOREVER = math.inf
LOOKUP_BATCH = 100
LOOKUP_LANES = 3  # so that one large answer does not hold up all others
# Takes milliseconds, and whether that is for this transaction alone. PostgreSQL before 17 has only the second.
LIMIT_TRANSACTION = """
SELECT set_config(name, %s, %s) FROM pg_catalog.pg_settings
WHERE name IN ('transaction_timeout', 'idle_in_transaction_session_timeout')
"""


@lru_cache(maxsize=512)
def qualify(sql: str, schema: str) -> str:
    """Name the schema of each `swarm_*` table in our own SQL: a pooler does not keep `search_path`."""
    return re.sub(r"(?<![\w.'])(?:swarm_\w+|agent_metadata)", rf'"{schema}".\g<0>', sql)


class Database:
    def __init__(
        self,
        url: str,
        *,
        schema: str = "public",
        size: int = 10,
        prepare: bool = True,
        patience: float = 60,
        reply_seconds: float = 60,
        transaction_seconds: float | None = None,
    ) -> None:
        """`patience` bounds all the tries of one piece of work, and `reply_seconds` each try."""
        if not re.fullmatch(r"\w{1,63}", schema):
            raise BadInput(f"A schema's name is up to 63 letters, digits and underscores, not {schema!r}.")
        self.url = url
        self.schema = schema
        self.patience = patience
        self.is_cockroach = False
        self._options: dict[str, Any] = connection_options(url) | {"autocommit": True}
        self._lookout = Lookout(self._options)
        self._size = size
        self._prepare = prepare
        self._reply_seconds = reply_seconds
        self.transaction_seconds = transaction_seconds
        self._pool: AsyncConnectionPool[Connection] | None = None
        self._opening = asyncio.Lock()
        self._closed = False
        self._drained_at = -math.inf
        self._lookups: dict[str, Batcher[bytes, Rows]] = {}  # by statement

    @classmethod
    def from_settings(cls, settings: Settings, **options: Any) -> Self:
        return cls(
            settings.require("database_url"),
            schema=settings.database_schema,
            prepare=settings.prepared_statements,
            **options,
        )

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def open(self) -> AsyncConnectionPool[Connection]:
        async with self._opening:
            if self._pool is None:
                # A pool reports a wrong password as a timeout, so one connection goes ahead alone.
                async with await self._first_connection() as first:
                    self.is_cockroach = bool(first.info.parameter_status("crdb_version"))
                pool: AsyncConnectionPool[Connection] = AsyncConnectionPool(
                    connection_class=AnyNodeConnection,
                    kwargs=self._options,
                    configure=self._configure,
                    min_size=1,
                    max_size=self._size,
                    max_lifetime=1800,
                    timeout=2,
                    # The pool's own backoff grows to minutes. This makes it ask each second while anyone waits.
                    reconnect_timeout=2,
                    open=False,
                )
                await pool.open()
                self._pool = pool
            return self._pool

    async def close(self) -> None:
        self._closed = True
        if self._pool:
            await self._pool.close()

    async def _first_connection(self) -> Connection:
        """A failure here is most likely a wrong URL, so it is reported at once, except to those who never give up."""
        connect = partial(AnyNodeConnection.connect, **self._options)
        try:
            return await (retrying(connect, FOREVER) if self.patience == FOREVER else connect())
        except psycopg.Error as error:
            raise Unavailable(f"Cannot connect to the database: {first_line(error)}") from error

    def sql(self, text: str) -> str:
        return qualify(text, self.schema)

    async def fetch(self, sql: str, params: Params = None) -> Rows:
        return await self.run(lambda connection: self.rows(connection, sql, params))

    async def look_up(self, sql: str, params: Mapping[str, Any], *, size: int = 0, spacing: int = 0) -> Rows:
        """`fetch`, in one statement with whoever asks the same about other keys. The rows are in no order.

        The query needs a LIMIT, even one that cuts nothing, or the planner may join whole tables.
        `size` is the bytes to expect, where those may be many. `spacing` is the `Batcher`'s.
        """
        if self.is_cockroach and "ORDER BY" in sql:  # for many keys it would read all rows to find each one's first
            return await self.fetch(sql, params)
        statement, key = many_keys.as_batch(sql, params)
        if statement not in self._lookups:
            send, lanes = partial(self._fetch_by_key, statement), 1 if spacing else LOOKUP_LANES
            self._lookups[statement] = Batcher(send, most=LOOKUP_BATCH, lanes=lanes, spacing=spacing)
        return await self._lookups[statement].ask(key, size=len(key) + size)

    async def fetch_each(self, sql: str, asked: Sequence[Mapping[str, Any]]) -> list[Rows]:
        """`look_up` for one caller who has many keys, all of the same types."""
        statements, keys = zip(*(many_keys.as_batch(sql, params) for params in asked), strict=True)
        return await self._fetch_by_key(statements[0], keys)

    async def _fetch_by_key(self, statement: str, keys: Sequence[bytes]) -> list[Rows]:
        found: list[Rows] = [[] for _ in keys]
        for row in await self.fetch(statement, [f"[{b','.join(keys).decode()}]"]):
            found[row[0] - 1].append(row[1:])
        return found

    async def rows(self, connection: Connection, sql: str, params: Params = None) -> Rows:
        """`fetch`, for use inside `run` or `transact`."""
        return await (await connection.execute(self.sql(sql), params, binary=True)).fetchall()

    async def execute(self, sql: str, params: Params = None) -> int:
        """Returns how many rows the last try changed."""

        async def count(connection: Connection) -> int:
            return (await connection.execute(self.sql(sql), params)).rowcount

        return await self.run(count)

    async def transact[T](self, work: Callable[[Connection], Awaitable[T]]) -> T:
        async def whole(connection: Connection) -> T:
            async with connection.transaction():
                return await work(connection)

        return await self.run(whole)

    async def run[T](self, work: Callable[[Connection], Awaitable[T]]) -> T:
        try:
            return await retrying(partial(self._try, work), self.patience)
        except psycopg.errors.UndefinedTable as error:
            if "swarm_" not in first_line(error):
                raise
            raise NotMigrated(
                f"The database is not set up ({first_line(error)}). Run `swarm migrate`, or call the saver's setup()."
            ) from error

    async def _try[T](self, work: Callable[[Connection], Awaitable[T]]) -> T:
        if self._closed:
            raise SwarmError("The database connection has been closed.")
        pool = self._pool or await self.open()
        connection = await pool.getconn()
        try:
            with self._lookout.over(connection, self._reply_seconds):
                return await work(connection)
        finally:
            await self._give_back(pool, connection)

    async def _give_back(self, pool: AsyncConnectionPool[Connection], connection: Connection) -> None:
        broken = connection.broken
        await pool.putconn(connection)
        if broken and time.monotonic() - self._drained_at > 1:
            # Its neighbours are probably dead too, and each would cost someone a try.
            self._drained_at = time.monotonic()
            await pool.drain()

    async def _configure(self, connection: Connection) -> None:
        # A pooler announces a made-up process id. Behind one, a session's state reaches other clients.
        with self._lookout.over(connection, self._reply_seconds):
            backend = await (await connection.execute("SELECT pg_backend_pid()")).fetchone()
            if not self._prepare or backend != (connection.info.backend_pid,):
                connection.prepare_threshold = None
            elif self.transaction_seconds:
                await connection.execute(LIMIT_TRANSACTION, [str(round(self.transaction_seconds * 1000)), False])
