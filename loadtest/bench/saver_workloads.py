"""What the savers are given to do. The text in the state is random, so that no store gains by compressing it."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypedDict
from uuid import uuid4

import psycopg
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, MessagesState, StateGraph

from loadtest.bench.graphs import STEPS, Notes, in_ten_steps, ten_steps, text
from loadtest.bench.savers import Saver

Builder = StateGraph[Any, Any, Any, Any]

CHATS, CHAT_TURNS = 24, 25  # of those that are only read


class Document(TypedDict):
    document: str
    revision: int


def chat() -> Builder:
    """With `chat_turn`, each turn adds 2 KB."""

    async def reply(state: MessagesState) -> dict[str, Any]:
        return {"messages": [AIMessage(text(1024))]}

    return StateGraph(MessagesState).add_node(reply).add_edge(START, "reply")


def chat_turn() -> dict[str, Any]:
    return {"messages": [HumanMessage(text(1024))]}


def thread(name: object = None) -> RunnableConfig:
    return {"configurable": {"thread_id": str(uuid4() if name is None else name)}}


def durably(saver: Saver) -> dict[str, Any]:
    return {"durability": "sync"} if saver else {}


async def median_milliseconds(calls: Iterable[Callable[[], Awaitable[object]]], *, warm_ups: int) -> float:
    times = []
    for call in calls:
        started = time.perf_counter()
        await call()
        times.append(time.perf_counter() - started)
    return statistics.median(times[warm_ups:]) * 1000


def ten_step_runner(saver: Saver) -> Callable[[], Awaitable[None]]:
    graph = ten_steps().compile(saver)

    async def run() -> None:
        state = await graph.ainvoke({"notes": []}, thread(), **durably(saver))
        assert len(state["notes"]) == STEPS

    return run


async def concurrent_steps_per_second(saver: Saver, url: str, graphs: int = 1000) -> float:
    run = ten_step_runner(saver)
    await asyncio.gather(*(run() for _ in range(50)))
    started = time.perf_counter()
    await asyncio.gather(*(run() for _ in range(graphs)))
    return graphs * STEPS / (time.perf_counter() - started)


async def lone_graph_milliseconds(saver: Saver, url: str) -> float:
    return await median_milliseconds([ten_step_runner(saver)] * 120, warm_ups=20)


async def threaded_seconds(saver: Saver, url: str) -> float:
    """300 sync graphs, from 50 threads."""
    graph = in_ten_steps(Notes, lambda state: {"notes": [text(500)]}).compile(saver)

    def run(_: int) -> None:
        assert len(graph.invoke({"notes": []}, thread(), **durably(saver))["notes"]) == STEPS

    with ThreadPoolExecutor(50) as threads:
        list(threads.map(run, range(50)))
        started = time.perf_counter()
        list(threads.map(run, range(300)))
        return time.perf_counter() - started


async def late_turn_milliseconds(saver: Saver, url: str) -> float:
    """Turns 991 to 1,000. The first 980 come as one input. With no saver, the caller hands the chat back each turn."""
    graph, config = chat().compile(saver), thread()
    messages = [kind(text(1024)) for _ in range(980) for kind in (HumanMessage, AIMessage)]

    async def turn() -> None:
        nonlocal messages
        said = (await graph.ainvoke({"messages": messages + chat_turn()["messages"]}, config, **durably(saver)))[
            "messages"
        ]
        assert len(said) > 1960
        messages = [] if saver else said

    return await median_milliseconds([turn] * 20, warm_ups=10)


async def large_state_milliseconds(saver: Saver, url: str, megabytes: int = 1) -> float:
    """A ten-step run on a thread that holds a document. Every tenth run replaces it."""

    async def revise(state: Document) -> dict[str, int]:
        return {"revision": state["revision"] + 1}

    graph, config = in_ten_steps(Document, revise).compile(saver), thread()
    documents = [text(megabytes << 20) for _ in range(4)]

    async def ten_runs(document: str) -> None:
        for number in range(10):
            input = {"revision": 0} | ({} if saver and number else {"document": document})
            assert len((await graph.ainvoke(input, config, **durably(saver)))["document"]) == len(document)

    return await median_milliseconds([partial(ten_runs, each) for each in documents], warm_ups=1) / 10


async def chat_megabytes(saver: Saver, url: str) -> float:
    """Tables and indexes after 200 turns."""
    await _talk(saver, thread(), 200)
    with psycopg.connect(url) as connection:
        [(size,)] = connection.execute("SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables")
    return float(size) / 1e6


async def store_chats(saver: Saver, url: str) -> None:
    """In a process of its own, so that the reader has nothing cached."""
    await asyncio.gather(*(_talk(saver, thread(number), CHAT_TURNS) for number in range(CHATS)))
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("ANALYZE")


async def latest_state_milliseconds(saver: Saver, url: str) -> float:
    graph = chat().compile(saver)

    async def read(number: int) -> None:
        assert len((await graph.aget_state(thread(number))).values["messages"]) == 2 * CHAT_TURNS

    return await median_milliseconds([partial(read, number) for number in range(CHATS)], warm_ups=8)


async def history_page_milliseconds(saver: Saver, url: str) -> float:
    graph = chat().compile(saver)

    async def read(number: int) -> None:
        assert len([each async for each in graph.aget_state_history(thread(number), limit=10)]) == 10

    return await median_milliseconds([partial(read, number) for number in range(CHATS)], warm_ups=8)


async def _talk(saver: Saver, config: RunnableConfig, turns: int) -> None:
    graph = chat().compile(saver)
    for _ in range(turns):
        await graph.ainvoke(chat_turn(), config, durability="sync")
