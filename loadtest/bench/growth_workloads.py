"""Work of any size. Each returns the seconds that it took in all, for a comparison with ten times as much."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from langgraph.store.base import BaseStore

from loadtest.bench import saver_workloads, worker_workloads
from loadtest.bench.graphs import STEPS, counting, text
from loadtest.bench.savers import Saver
from swarm import AsyncClient


async def threads(count: int, saver: Saver, url: str) -> float:
    return count * STEPS / await saver_workloads.concurrent_steps_per_second(saver, url, count)


async def steps(count: int, saver: Saver, url: str) -> float:
    graph = counting(count).compile(saver)
    started = time.perf_counter()
    state = await graph.ainvoke({"n": 0}, {**saver_workloads.thread(), "recursion_limit": 2 * count}, durability="sync")
    assert state["n"] == count
    return time.perf_counter() - started


async def state(megabytes: int, saver: Saver, url: str) -> float:
    return await saver_workloads.large_state_milliseconds(saver, url, megabytes) / 1000


@contextlib.asynccontextmanager
async def worker(url: str) -> AsyncIterator[AsyncClient]:
    async with worker_workloads.working(url, {"steps": counting(1).compile()}) as client:
        yield client


async def queue(runs: int, client: AsyncClient, url: str) -> float:
    """One-step runs, all submitted at once."""
    started = time.perf_counter()
    await worker_workloads.carry_out(client, {"n": 0}, runs)
    return time.perf_counter() - started


async def memory(items: int, store: BaseStore, url: str) -> float:
    """Puts and reads back each of so many items, then lists each user's hundred."""

    async def remember(user: int) -> None:
        for key in map(str, range(100)):
            await store.aput(("memories", f"user{user}"), key, note := {"note": text(500)}, index=False)
            assert (item := await store.aget(("memories", f"user{user}"), key)) and item.value == note
        assert len(await store.asearch(("memories", f"user{user}"), limit=200)) == 100

    started = time.perf_counter()
    for first in range(0, items // 100, 100):
        await asyncio.gather(*map(remember, range(first, first + 100)))
    return time.perf_counter() - started
