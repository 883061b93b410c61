"""A capped number of connections, shared by any number of logins.

A connection cannot change its login without SET ROLE, which a query might undo. So when a login has no idle
connection and the cap is reached, the one that has been idle longest is closed to make room.
"""

import asyncio
import contextlib
import os
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from weakref import WeakValueDictionary

from psycopg.pq import TransactionStatus

from swarm.db.database import Connection, Database
from swarm.db.nodes import AnyNodeConnection
from swarm.db.retry import retrying
from swarm.db.urls import connection_options
from swarm.errors import Unavailable

IDLE_SECONDS = 60
QUEUE_SECONDS = 20
_GOODBYE_SECONDS = 1


@dataclass(eq=False)
class _Session:
    url: str
    connection: Connection
    line: socket.socket  # a second handle on the connection's socket
    idle_since: float = 0

    @classmethod
    async def open(cls, url: str) -> _Session:
        # Too short-lived to gain from prepared statements.
        connection = await AnyNodeConnection.connect(**connection_options(url), autocommit=True, prepare_threshold=None)
        line = socket.socket(fileno=os.dup(connection.fileno()))
        line.setblocking(False)
        return cls(url, connection, line)

    def hang_up(self) -> None:
        with contextlib.suppress(OSError):
            self.line.shutdown(socket.SHUT_RDWR)

    async def close(self) -> None:
        """Returns when the server has closed its end. Until then the session counts against the server's limit."""
        with self.line, contextlib.suppress(OSError):
            await self.connection.close()
            async with asyncio.timeout(_GOODBYE_SECONDS):
                while await asyncio.get_running_loop().sock_recv(self.line, 4096):
                    pass


class SharedConnections:
    def __init__(self, cap: int, reply_seconds: float) -> None:
        self._cap = cap
        self._reply_seconds = reply_seconds
        self._slots = asyncio.Semaphore(cap)
        self._shares: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        self._busy = 0  # slots that are taken, each by at most one connection
        self._idle: list[_Session] = []  # the longest idle first

    @contextlib.asynccontextmanager
    async def borrow(self, url: str) -> AsyncIterator[Connection]:
        async with self._slot(url):
            session = await self._session(url)
            deadline = asyncio.get_running_loop().call_later(self._reply_seconds, session.hang_up)
            try:
                yield session.connection
            finally:
                deadline.cancel()
                if session.connection.info.transaction_status == TransactionStatus.IDLE:
                    session.idle_since = time.monotonic()
                    self._idle.append(session)
                else:
                    await session.close()

    async def close_idle(self, seconds: float = IDLE_SECONDS) -> None:
        def is_due() -> bool:
            return bool(self._idle) and time.monotonic() - self._idle[0].idle_since >= seconds

        while is_due():
            async with self._slot(""):
                if is_due():
                    await self._idle.pop(0).close()

    @contextlib.asynccontextmanager
    async def _slot(self, url: str) -> AsyncIterator[None]:
        # One login's slow queries must leave room for the others'.
        share = self._shares.setdefault(url, asyncio.Semaphore(max(1, self._cap // 2)))
        async with contextlib.AsyncExitStack() as held:
            try:
                async with asyncio.timeout(QUEUE_SECONDS):
                    await held.enter_async_context(share)
                    await held.enter_async_context(self._slots)
            except TimeoutError:
                raise Unavailable(
                    f"The database is unavailable: no connection came free in {QUEUE_SECONDS} s."
                    " Try again, or raise SWARM_USER_CONNECTIONS."
                ) from None
            self._busy += 1
            try:
                yield
            finally:
                self._busy -= 1

    async def _session(self, url: str) -> _Session:
        if own := next((session for session in reversed(self._idle) if session.url == url), None):
            self._idle.remove(own)
            return own
        if self._busy + len(self._idle) > self._cap:
            await self._idle.pop(0).close()
        return await _Session.open(url)


class LoginDatabase(Database):
    """The service's database under another login. It has no pool of its own."""

    def __init__(self, url: str, service: Database, connections: SharedConnections) -> None:
        super().__init__(url, schema=service.schema, patience=service.patience)
        self.is_cockroach = service.is_cockroach
        self._connections = connections

    async def run[T](self, work: Callable[[Connection], Awaitable[T]]) -> T:
        async def once() -> T:
            async with self._connections.borrow(self.url) as connection:
                return await work(connection)

        return await retrying(once, self.patience)
