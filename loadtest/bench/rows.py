"""What `make bench` measures, beside what, and the goal."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any, NamedTuple

from loadtest.bench import command_workloads as command
from loadtest.bench import durable_workloads as durable
from loadtest.bench import growth_workloads as growth
from loadtest.bench import lineage_workloads as lineage
from loadtest.bench import mcp_workloads as mcp
from loadtest.bench import saver_workloads as saver
from loadtest.bench import savers
from loadtest.bench import server_workloads as server
from loadtest.bench import store_workloads as store
from loadtest.bench import worker_workloads as worker

Opener = Callable[[str], AbstractAsyncContextManager[Any]]
Work = Callable[[Any, str], Awaitable[Any]]


class Row(NamedTuple):
    title: str  # ends with the unit. More is better only where that ends with "/s".
    work: Work
    ours: Opener
    peers: Mapping[str, Opener]
    goal: float | None = None  # times as good as the best peer
    limit: Opener | None = None  # LangGraph with no checkpointer
    prepare: Work | None = None
    tuned_gc: bool = True
    round_trip_seconds: float = 0


class Growth(NamedTuple):
    title: str
    usual: int
    work: Callable[[int, Any, str], Awaitable[float]]
    ours: Opener


SAVERS: dict[str, Opener] = {"Postgres saver": savers.postgres, "CockroachDB saver": savers.cockroach}
# The CockroachDB saver reads a stored thread with SQL that PostgreSQL refuses, so it runs only on new threads.
READING_SAVERS: dict[str, Opener] = {"Postgres saver": savers.postgres}
SYNC_SAVERS: dict[str, Opener] = dict(zip(SAVERS, [savers.postgres_sync, savers.cockroach_sync], strict=True))
UNQUEUED: dict[str, Opener] = {name: partial(worker.unqueued, opener) for name, opener in SAVERS.items()}
AEGRA: dict[str, Opener] = {"Aegra": server.aegra}
IMPORT: dict[str, Opener] = {"`import psycopg`": command.importing_psycopg}

_saver = partial(Row, ours=savers.ours, peers=SAVERS, limit=savers.none)
_returning = partial(_saver, peers=READING_SAVERS)
_reader = partial(_returning, goal=1, limit=None, prepare=saver.store_chats)
_worker = partial(Row, work=worker.steps_per_second, ours=worker.ours)
_store = partial(Row, ours=store.ours, peers={"Postgres store": store.stock}, goal=2)
_mcp = partial(Row, ours=mcp.ours, peers={"postgres-mcp": mcp.postgres_mcp}, goal=2)
_durable = partial(Row, ours=durable.ours, peers={"DBOS": durable.dbos})

ROWS = [
    _saver("Saver: 1,000 graphs, steps/s", saver.concurrent_steps_per_second, goal=4),
    _saver("Saver: default GC, steps/s", saver.concurrent_steps_per_second, tuned_gc=False),
    Row("A saver that stores nothing, steps/s", saver.concurrent_steps_per_second, savers.forgetful, {}),
    _saver("Saver: one graph, ms", saver.lone_graph_milliseconds, goal=1.5),
    _saver("Saver: 50 threads, s", saver.threaded_seconds, ours=savers.ours_sync, peers=SYNC_SAVERS, goal=1.5),
    _returning("Saver: turn 1,000 of a chat, ms", saver.late_turn_milliseconds, goal=3),
    _returning("Saver: 1 MB of state, ms", saver.large_state_milliseconds, goal=3),
    _returning("Saver: 200-turn chat, MB", saver.chat_megabytes, goal=20, limit=None),
    _reader("Saver: latest state, ms", saver.latest_state_milliseconds),
    _reader("Saver: page of history, ms", saver.history_page_milliseconds),
    _worker("Worker beside a saver alone, steps/s", peers=UNQUEUED, goal=3),
    _worker("Worker with 5 ms round trips, steps/s", peers=UNQUEUED, goal=4, round_trip_seconds=0.005),
    _worker("Worker beside DBOS's queue, steps/s", peers={"DBOS": worker.dbos}, goal=6),
    Row("Server: 50 callers, runs/s", server.runs_per_second, server.ours, AEGRA, goal=8),
    Row("Server: one run, ms", server.run_milliseconds, server.ours, AEGRA, goal=2),
    Row("Server: a token among 1,000 streams, ms", server.token_delay_milliseconds, server.ours, {}),
    _store("Store: puts/s", store.puts_per_second),
    _store("Store: gets/s", store.gets_per_second),
    _store("Store: vector searches/s", store.vector_searches_per_second),
    _store("Store: among 5,000 items, searches/s", store.large_searches_per_second),
    _mcp("MCP: run_query, calls/s", mcp.queries_per_second),
    _mcp("MCP: describe_table, calls/s", mcp.descriptions_per_second),
    Row("Command: swarm --help, ms", command.milliseconds, command.showing_help, IMPORT, goal=1 / 2),
    Row("Command: swarm runs, ms", command.milliseconds, command.listing_runs, IMPORT, goal=1 / 3),
    _durable("Durable: async transaction, ms", durable.transaction_milliseconds),
    _durable("Durable: sync transaction, ms", durable.sync_transaction_milliseconds),
    _durable("Durable: effect, ms", durable.effect_milliseconds),
    _durable("Durable: 1,000 children, s", durable.children_seconds),
    _worker("Capture, steps/s", peers={"No capture": worker.uncaptured}),
    _worker("Capture of model calls, steps/s", ours=worker.talking, peers={"No capture": worker.talking_uncaptured}),
    Row("Why among a million records, ms", lineage.why_milliseconds, lineage.crowded, {"Among none": lineage.alone}),
]
GROWTHS = [
    Growth("Growth: concurrent threads", 1000, growth.threads, savers.ours),
    Growth("Growth: steps of one run", 1000, growth.steps, savers.ours),
    Growth("Growth: MB of state", 1, growth.state, savers.ours),
    Growth("Growth: queued runs", 2000, growth.queue, growth.worker),
    Growth("Growth: items in the store", 10_000, growth.memory, store.ours),
]
