"""`SwarmStore`: LangGraph's store interface, sync and async."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, Self

from langgraph.store.base import BaseStore, IndexConfig, Op, Result, TTLConfig

from swarm.db.database import Database
from swarm.db.portal import Portal
from swarm.store.embedding import Embedder
from swarm.store.encoding import checked_tenant
from swarm.store.expiry import Sweeper, seconds
from swarm.store.operations import Operations

DEFAULT_SWEEP_MINUTES = 5


class SwarmStore(BaseStore):
    """A drop-in for `PostgresStore` and `AsyncPostgresStore`, on CockroachDB or PostgreSQL."""

    supports_ttl = True

    def __init__(
        self,
        db: Database,
        *,
        tenant: str | Callable[[], str],
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> None:
        for name in ("default_ttl", "sweep_interval_minutes"):
            if ttl and ttl.get(name) is not None:
                seconds(ttl.get(name), name)
        embedder = Embedder(index) if index else None
        self.index_config = index
        self.embeddings = embedder.model if embedder else None
        self.ttl_config = ttl
        self._db = db
        self._tenant = tenant
        self._operations = Operations(db, embedder)
        self._sweeper = Sweeper(db, None if callable(tenant) else checked_tenant(tenant))
        self._portal = Portal()
        self._is_async = False

    @classmethod
    def from_conn_string(
        cls,
        conn_string: str,
        *,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
        schema: str = "public",
        tenant: str = "default",
        pool_size: int = 10,
        prepare: bool = True,
        retry_seconds: float = 60,
    ) -> Self:
        """Use the result in `with` or `async with`."""
        db = Database(conn_string, schema=schema, size=pool_size, prepare=prepare, patience=retry_seconds)
        return cls(db, tenant=tenant, index=index, ttl=ttl)

    @classmethod
    def on_running_loop(
        cls, db: Database, *, tenant: Callable[[], str], index: IndexConfig | None = None, ttl: TTLConfig | None = None
    ) -> Self:
        """A store over a database that the caller opens and closes. Each call asks `tenant()` in its own context."""
        store = cls(db, tenant=tenant, index=index, ttl=ttl)
        store._adopt_running_loop()
        return store

    def __enter__(self) -> Self:
        self._portal.open(self._db.open())
        return self

    def __exit__(self, *_: object) -> None:
        self._portal.call(self._close())
        self._portal.stop()

    async def __aenter__(self) -> Self:
        self._adopt_running_loop()
        await self._portal.run(self._db.open())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._portal.run(self._close())

    def setup(self) -> Any:
        """Create or upgrade the store's tables. Await it under `async with`."""
        from swarm.db.migrate import migrate  # Alembic is slow to import

        async def work() -> None:
            await migrate(self._db, ["store", "vectors"] if self.index_config else ["store"])

        return self._in_either_form(work())

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return self._portal.call(self._work(ops))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await self._portal.run(self._work(ops))

    def sweep_ttl(self) -> Any:
        """Delete the expired items, and return their number. Await it under `async with`."""
        return self._in_either_form(self._sweeper.sweep())

    def start_ttl_sweeper(self, sweep_interval_minutes: float | None = None) -> Any:
        """Returns a future that ends with the sweeper. Await it under `async with`, which gives a task."""
        configured = (self.ttl_config or {}).get("sweep_interval_minutes")
        started = self._in_either_form(
            self._sweeper.start(sweep_interval_minutes or configured or DEFAULT_SWEEP_MINUTES)
        )
        return started if self._is_async else self._portal.start(asyncio.wait_for(started, None))

    def stop_ttl_sweeper(self, timeout: float | None = None) -> Any:
        """Returns whether the sweeper ended within `timeout` seconds. Await it under `async with`."""
        return self._in_either_form(self._sweeper.stop(timeout))

    def _work(self, ops: Iterable[Op]) -> Coroutine[Any, Any, list[Result]]:
        """Not async, so that the tenant is found on the caller's thread."""
        tenant = checked_tenant(self._tenant()) if callable(self._tenant) else self._tenant
        return self._operations.run(tenant, list(ops))

    def _in_either_form(self, work: Coroutine[Any, Any, Any]) -> Any:
        return self._portal.run(work) if self._is_async else self._portal.call(work)

    def _adopt_running_loop(self) -> None:
        self._is_async = True
        self._portal.adopt_running_loop()

    async def _close(self) -> None:
        await self._sweeper.close()
        await self._operations.close()
        await self._db.close()
