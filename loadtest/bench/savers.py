"""The savers that the benchmarks compare. Each peer gets a pool of 20, set up as its own docs show."""

import contextlib
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from langchain_cockroachdb import AsyncCockroachDBSaver, CockroachDBSaver
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from loadtest.throwaway import use_read_committed
from swarm import SwarmSaver

Saver = BaseCheckpointSaver[Any] | None

_POOL: dict[str, Any] = {
    "min_size": 20,
    "timeout": 600,
    "open": False,
    "kwargs": {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row},
}


@contextlib.asynccontextmanager
async def ours(url: str) -> AsyncIterator[Saver]:
    async with SwarmSaver.from_conn_string(url) as saver:
        await saver.setup()
        yield saver


@contextlib.asynccontextmanager
async def ours_sync(url: str) -> AsyncIterator[Saver]:
    with SwarmSaver.from_conn_string(url) as saver:
        saver.setup()
        yield saver


@contextlib.asynccontextmanager
async def _pooled(kind: Any, url: str) -> AsyncIterator[Saver]:
    use_read_committed(url)
    async with AsyncConnectionPool(url, **_POOL) as pool:
        await pool.wait()
        await (saver := kind(pool)).setup()
        yield saver


@contextlib.asynccontextmanager
async def _pooled_sync(kind: Any, url: str) -> AsyncIterator[Saver]:
    use_read_committed(url)
    with ConnectionPool(url, **_POOL) as pool:
        pool.wait()
        (saver := kind(pool)).setup()
        yield saver


postgres, cockroach = partial(_pooled, AsyncPostgresSaver), partial(_pooled, AsyncCockroachDBSaver)
postgres_sync, cockroach_sync = partial(_pooled_sync, PostgresSaver), partial(_pooled_sync, CockroachDBSaver)


class _Forgetful(BaseCheckpointSaver[int]):
    async def aget_tuple(self, config: RunnableConfig) -> None:
        return None

    async def aput(self, config: RunnableConfig, *_: Any) -> RunnableConfig:
        return config

    async def aput_writes(self, config: RunnableConfig, writes: Any, task_id: str, task_path: str = "") -> None:
        return None


@contextlib.asynccontextmanager
async def forgetful(url: str) -> AsyncIterator[Saver]:
    """Stores nothing, so its time is what LangGraph itself spends on having a saver."""
    yield _Forgetful()


@contextlib.asynccontextmanager
async def none(url: str) -> AsyncIterator[Saver]:
    yield None
