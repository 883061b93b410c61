"""A thousand ten-step runs, from their submission to the last result. Each runtime works in the measuring process."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from functools import partial

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from loadtest import throwaway
from loadtest.bench import saver_workloads
from loadtest.bench.graphs import STEPS, ten_steps, ten_turns, text
from loadtest.bench.savers import Saver
from swarm import AsyncClient
from swarm.db.database import Database
from swarm.lineage.capture.attempts import Capture
from swarm.runtime.graphs import Application, Graph
from swarm.runtime.worker import run_worker
from swarm.settings import Settings

RUNS = 1000

Batch = Callable[[int], Awaitable[None]]  # carries out so many runs at once


@contextlib.asynccontextmanager
async def working(url: str, graphs: dict[str, Graph], *, capture: bool = True) -> AsyncIterator[AsyncClient]:
    token = (await throwaway.with_a_user(url))["SWARM_TOKEN"]
    application = Application(graphs, JsonPlusSerializer())
    worker = asyncio.create_task(run_worker(application, Settings(database_url=url), Capture() if capture else None))
    try:
        async with AsyncClient(url, token) as client:
            while not await client.is_served(next(iter(graphs))):
                await asyncio.sleep(0.05)
            yield client
    finally:
        worker.cancel()
        await asyncio.wait([worker])


@contextlib.asynccontextmanager
async def ours(url: str, *, capture: bool = True, with_model: bool = False) -> AsyncIterator[Batch]:
    builder, input = (ten_turns(), {"messages": [text(500)]}) if with_model else (ten_steps(), {"notes": []})
    async with working(url, {"steps": builder.compile()}, capture=capture) as client:
        yield partial(carry_out, client, input)


async def carry_out(client: AsyncClient, input: object, count: int) -> None:
    await asyncio.gather(*(client.start("steps", input) for _ in range(count)))
    await _until_all_succeed(client.db, "swarm_runs", "finished_at IS NULL", "status = 'success'")


async def _until_all_succeed(db: Database, table: str, is_unfinished: str, has_succeeded: str) -> None:
    while await db.fetch(f"SELECT 1 FROM {table} WHERE {is_unfinished} LIMIT 1"):
        await asyncio.sleep(0.02)
    assert not await db.fetch(f"SELECT 1 FROM {table} WHERE NOT {has_succeeded}")


uncaptured = partial(ours, capture=False)
talking, talking_uncaptured = partial(ours, with_model=True), partial(uncaptured, with_model=True)


@contextlib.asynccontextmanager
async def unqueued(opener: Callable[[str], AbstractAsyncContextManager[Saver]], url: str) -> AsyncIterator[Batch]:
    async with opener(url) as saver:
        one = saver_workloads.ten_step_runner(saver)

        async def run(count: int) -> None:
            await asyncio.gather(*(one() for _ in range(count)))

        yield run


@contextlib.asynccontextmanager
async def dbos(url: str) -> AsyncIterator[Batch]:
    """Plain steps, with no LangGraph. Its queue is polled as often as ours."""
    from dbos import DBOS

    throwaway.use_read_committed(url)
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR"})

    @DBOS.step()
    async def step() -> str:
        return text(500)

    @DBOS.workflow()
    async def workflow() -> list[str]:
        return [await step() for _ in range(STEPS)]

    DBOS.launch()
    queue = await DBOS.register_queue_async("bench", polling_interval_sec=0.02)

    async def run(count: int) -> None:
        await asyncio.gather(*(queue.enqueue_async(workflow) for _ in range(count)))
        await _until_all_succeed(db, "dbos.workflow_status", "status IN ('ENQUEUED', 'PENDING')", "status = 'SUCCESS'")

    async with Database(url) as db:
        yield run
    await asyncio.to_thread(DBOS.destroy)


async def steps_per_second(run: Batch, url: str) -> float:
    await run(50)
    started = time.perf_counter()
    await run(RUNS)
    return RUNS * STEPS / (time.perf_counter() - started)
