"""Durable calls beside DBOS's. Each runtime works in the measuring process, and is timed from start to result."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import psycopg
import sqlalchemy
from langgraph.graph import START, StateGraph

from loadtest.bench.graphs import Count
from loadtest.bench.worker_workloads import working
from loadtest.throwaway import use_read_committed
from swarm import delegate, effect, transaction

CALLS = 1000
LEDGER = "CREATE TABLE ledger (entry INT8)"

# Runs the named workflow, which makes so many calls one after another, or starts so many children at once.
Runtime = Callable[[str, int], Awaitable[None]]


@transaction
async def book(entry: int, *, db: psycopg.AsyncConnection) -> None:
    await db.execute("INSERT INTO ledger VALUES (%s)", [entry])


@transaction
def book_sync(entry: int, *, db: psycopg.Connection) -> None:
    db.execute("INSERT INTO ledger VALUES (%s)", [entry])


@effect
async def send(entry: int) -> int:
    return entry


async def transactions(state: Count) -> None:
    for entry in range(state["n"]):
        await book(entry)


def sync_transactions(state: Count) -> None:
    for entry in range(state["n"]):
        book_sync(entry)


async def effects(state: Count) -> None:
    for entry in range(state["n"]):
        await send(entry)


async def children(state: Count) -> None:
    assert len(delegate("child", [{"n": n} for n in range(state["n"])])) == state["n"]


async def child(state: Count) -> Count:
    return state


@contextlib.asynccontextmanager
async def ours(url: str) -> AsyncIterator[Runtime]:
    nodes: list[Any] = [transactions, sync_transactions, effects, children, child]
    graphs = {n.__name__: StateGraph(Count).add_node("only", n).add_edge(START, "only").compile() for n in nodes}
    async with working(url, dict(graphs)) as client:

        async def run(name: str, count: int) -> None:
            assert (await client.wait(await client.start(name, {"n": count}))).status == "success"

        await client.db.execute(LEDGER)
        yield run


@contextlib.asynccontextmanager
async def dbos(url: str) -> AsyncIterator[Runtime]:
    from dbos import DBOS, AsyncSQLAlchemyDatasource, SQLAlchemyDatasource

    use_read_committed(url)  # for its own tables; its transactions are SERIALIZABLE, as ours are
    with psycopg.connect(url) as connection:
        connection.execute(LEDGER)
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR"})
    source, sync_source = await AsyncSQLAlchemyDatasource.create(url), SQLAlchemyDatasource.create(url)
    insert = sqlalchemy.text("INSERT INTO ledger VALUES (:entry)")

    @source.transaction
    async def book(entry: int) -> None:
        await source.sql_session().execute(insert, {"entry": entry})

    @sync_source.transaction
    def book_sync(entry: int) -> None:
        sync_source.sql_session().execute(insert, {"entry": entry})

    @DBOS.step()
    async def send(entry: int) -> int:
        return entry

    @DBOS.workflow()
    async def child(n: int) -> int:
        return n

    @DBOS.workflow()
    async def workflow(name: str, count: int) -> None:
        if name == "children":
            for handle in [await DBOS.start_workflow_async(child, n) for n in range(count)]:
                await handle.get_result()
        else:
            for entry in range(count):
                await (book(entry) if name == "transactions" else send(entry))

    @DBOS.workflow()
    def sync_workflow(count: int) -> None:
        for entry in range(count):
            book_sync(entry)

    async def run(name: str, count: int) -> None:
        await (asyncio.to_thread(sync_workflow, count) if name == "sync_transactions" else workflow(name, count))

    DBOS.launch()
    yield run
    await asyncio.to_thread(DBOS.destroy)


async def _seconds(run: Runtime, name: str) -> float:
    await run(name, 20)
    started = time.perf_counter()
    await run(name, CALLS)
    return time.perf_counter() - started


async def transaction_milliseconds(run: Runtime, url: str) -> float:
    return await _seconds(run, "transactions") * 1000 / CALLS


async def sync_transaction_milliseconds(run: Runtime, url: str) -> float:
    return await _seconds(run, "sync_transactions") * 1000 / CALLS


async def effect_milliseconds(run: Runtime, url: str) -> float:
    """An effect commits its intent and its outcome. A DBOS step commits only the outcome."""
    return await _seconds(run, "effects") * 1000 / CALLS


async def children_seconds(run: Runtime, url: str) -> float:
    return await _seconds(run, "children")
