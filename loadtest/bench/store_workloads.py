"""SwarmStore beside the stock store: 200 callers, each with a namespace of its own, as users' memories are."""

import asyncio
import contextlib
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import cache

import psycopg
from langgraph.store.base import BaseStore
from langgraph.store.postgres.aio import AsyncPostgresStore

from loadtest.throwaway import use_read_committed
from swarm import SwarmStore

CALLERS = 200
ITEMS_EACH = 25
DIMS = 384
TOPICS = 1000


@cache
def _vector(text: str) -> list[float]:
    numbers = random.Random(text)
    return [numbers.gauss() for _ in range(DIMS)]


async def embed(texts: Sequence[str]) -> list[list[float]]:
    """Random and remembered, so that the time is the store's and not a model's."""
    return [_vector(text) for text in texts]


@contextlib.asynccontextmanager
async def ours(url: str) -> AsyncIterator[BaseStore]:
    async with SwarmStore.from_conn_string(url, index={"dims": DIMS, "embed": embed, "fields": ["topic"]}) as store:
        await store.setup()
        yield store


@contextlib.asynccontextmanager
async def stock(url: str) -> AsyncIterator[BaseStore]:
    use_read_committed(url)
    async with AsyncPostgresStore.from_conn_string(
        url, pool_config={"min_size": 20, "max_size": 20}, index={"dims": DIMS, "embed": embed, "fields": ["topic"]}
    ) as store:
        await store.setup()
        yield store


def _namespace(caller: int) -> tuple[str, ...]:
    return ("memories", f"user{caller}")


def _memory(caller: int, turn: int) -> dict[str, str]:
    return {"topic": f"topic {(caller * ITEMS_EACH + turn) % TOPICS}", "note": "n" * 500}


async def _per_second(call: Callable[[int, int], Awaitable[None]], turns: int = ITEMS_EACH) -> float:
    async def take_turns(caller: int) -> None:
        for turn in range(turns):
            await call(caller, turn)

    started = time.perf_counter()
    await asyncio.gather(*map(take_turns, range(CALLERS)))
    return CALLERS * turns / (time.perf_counter() - started)


async def _fill(store: BaseStore, url: str, *, with_vectors: bool) -> None:
    await _per_second(
        lambda caller, turn: store.aput(
            _namespace(caller), str(turn), _memory(caller, turn), index=None if with_vectors else False
        )
    )
    async with await psycopg.AsyncConnection.connect(url, autocommit=True) as connection:
        # Or the plans would depend on when the server gets round to it.
        tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
        for (table,) in await (await connection.execute(tables)).fetchall():
            await connection.execute(f"ANALYZE {table}")


async def puts_per_second(store: BaseStore, url: str) -> float:
    """Without vectors."""

    async def put(caller: int, turn: int) -> None:
        await store.aput(_namespace(caller), str(turn), _memory(caller, turn), index=False)

    await _per_second(lambda caller, _: put(caller, -1), turns=2)
    return await _per_second(put, turns=250)


async def gets_per_second(store: BaseStore, url: str) -> float:
    async def get(caller: int, turn: int) -> None:
        item = await store.aget(_namespace(caller), str(turn))
        assert item and item.value == _memory(caller, turn)

    await _fill(store, url, with_vectors=False)
    await _per_second(get, turns=2)
    return await _per_second(get)


async def vector_searches_per_second(store: BaseStore, url: str) -> float:
    """The five nearest in the caller's namespace."""

    async def search(caller: int, turn: int) -> None:
        found = await store.asearch(_namespace(caller), query=_memory(caller, turn)["topic"], limit=5)
        assert found[0].key == str(turn)

    await _fill(store, url, with_vectors=True)
    await _per_second(search, turns=1)
    return await _per_second(search, turns=10)


async def large_searches_per_second(store: BaseStore, url: str) -> float:
    """The five nearest among all callers' 5,000 items. No two ask the same, which the stock store would merge."""

    async def search(caller: int, turn: int) -> None:
        assert len(await store.asearch(("memories",), query=f"topic {turn * CALLERS + caller}", limit=5)) == 5

    await _fill(store, url, with_vectors=True)
    await search(0, 0)
    return await _per_second(search, turns=2)
