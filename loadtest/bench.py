"""`make bench`: SwarmSaver beside the stock saver, on one database, one event loop and one GC setting.

Each measurement is a process of its own on a fresh database. Rounds alternate between the savers.
"""

import asyncio
import contextlib
import multiprocessing
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any
from uuid import uuid4

import psycopg
import typer
import uvloop
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from loadtest import throwaway, workloads
from swarm import SwarmSaver
from swarm.runtime.worker import tune_gc

Saver = BaseCheckpointSaver[Any]
Opener = Callable[[str], contextlib.AbstractAsyncContextManager[Saver]]
Work = Callable[[Saver, str], Awaitable[float]]


@contextlib.asynccontextmanager
async def ours(url: str) -> AsyncIterator[Saver]:
    async with SwarmSaver.from_conn_string(url) as saver:
        await saver.setup()
        yield saver


@contextlib.asynccontextmanager
async def stock(url: str) -> AsyncIterator[Saver]:
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    async with await psycopg.AsyncConnection.connect(url, autocommit=True) as connection:
        # It does not retry, so it gets the isolation level that it was written for.
        name = connection.info.dbname
        await connection.execute(f"ALTER DATABASE {name} SET default_transaction_isolation = 'read committed'")
    pool: AsyncConnectionPool[Any] = AsyncConnectionPool(url, min_size=20, kwargs=options, timeout=600, open=False)
    async with pool:
        await pool.wait()
        saver = AsyncPostgresSaver(pool)
        await saver.setup()
        yield saver


class Forgetful(BaseCheckpointSaver[int]):
    """Stores nothing, so its time is what LangGraph itself spends on having a saver."""

    async def aget_tuple(self, config: RunnableConfig) -> None:
        return None

    async def aput(self, config: RunnableConfig, *_: Any) -> RunnableConfig:
        return config

    async def aput_writes(self, config: RunnableConfig, writes: Any, task_id: str, task_path: str = "") -> None:
        return None


@contextlib.asynccontextmanager
async def forgetful(url: str) -> AsyncIterator[Saver]:
    yield Forgetful()


def new_thread() -> RunnableConfig:
    return {"configurable": {"thread_id": str(uuid4())}}


def ten_step_runner(saver: Saver) -> Callable[[], Awaitable[None]]:
    graph = workloads.ten_steps().compile(saver)

    async def run() -> None:
        state = await graph.ainvoke({"notes": []}, new_thread(), durability="sync")
        assert len(state["notes"]) == workloads.STEPS

    return run


async def concurrent_steps_per_second(saver: Saver, url: str) -> float:
    run = ten_step_runner(saver)
    await asyncio.gather(*(run() for _ in range(50)))
    started = time.perf_counter()
    await asyncio.gather(*(run() for _ in range(1000)))
    return 1000 * workloads.STEPS / (time.perf_counter() - started)


async def lone_graph_milliseconds(saver: Saver, url: str) -> float:
    run = ten_step_runner(saver)
    times = []
    for _ in range(120):
        started = time.perf_counter()
        await run()
        times.append(time.perf_counter() - started)
    return statistics.median(times[20:]) * 1000


async def chat_megabytes(saver: Saver, url: str) -> float:
    """Tables and indexes after 200 turns."""
    graph, thread = workloads.chat().compile(saver), new_thread()
    for _ in range(200):
        await graph.ainvoke(workloads.chat_turn(), thread, durability="sync")
    with psycopg.connect(url) as connection:
        [(size,)] = connection.execute("SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables")
    return float(size) / 1e6


def measure(work: Work, opener: Opener, url: str, tuned_gc: bool) -> float:
    async def main() -> float:
        async with opener(url) as saver:
            if tuned_gc:
                tune_gc()
            return await work(saver, url)

    return uvloop.run(main())


ROWS: list[tuple[str, Work, bool, list[Opener]]] = [
    ("1,000 graphs, steps/s, tuned GC", concurrent_steps_per_second, True, [ours, stock, forgetful]),
    ("1,000 graphs, steps/s, default GC", concurrent_steps_per_second, False, [ours, stock, forgetful]),
    ("One graph, ms", lone_graph_milliseconds, False, [ours, stock, forgetful]),
    ("200-turn chat, MB", chat_megabytes, False, [ours, stock]),
]


def main(rounds: int = 3) -> None:
    print("| Work | SwarmSaver | Stock saver | A saver that stores nothing | Ours / stock |\n|---|---|---|---|---|")
    spawn = multiprocessing.get_context("spawn")
    with throwaway.server() as server, ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as processes:
        for title, work, tuned_gc, openers in ROWS:
            samples: dict[Opener, list[float]] = {opener: [] for opener in openers}
            for opener in openers * rounds:
                with throwaway.database(server) as url:
                    samples[opener].append(processes.submit(measure, work, opener, url, tuned_gc).result())
            cells = [_spread(samples[opener]) if opener in samples else "" for opener in (ours, stock, forgetful)]
            ratio = statistics.median(samples[ours]) / statistics.median(samples[stock])
            print(f"| {title} | {' | '.join(cells)} | {ratio:.2f} |", flush=True)


def _spread(samples: list[float]) -> str:
    digits = 0 if min(samples) > 100 else 1
    low, middle, high = (f"{pick(samples):,.{digits}f}" for pick in (min, statistics.median, max))
    return f"{middle} ({low} to {high})"


if __name__ == "__main__":
    typer.run(main)
