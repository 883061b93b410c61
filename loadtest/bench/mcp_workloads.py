"""`swarm mcp` beside postgres-mcp in restricted mode: 100 callers on one session over stdio, which both offer."""

import asyncio
import contextlib
import os
import sys
import time
from collections.abc import AsyncIterator, Callable
from typing import Any, NamedTuple

import psycopg
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from loadtest import throwaway

POSTGRES_MCP = "postgres-mcp==0.4.0"
CALLERS, CALLS_EACH = 100, 10

_SHOP = """
CREATE TABLE customers (id INT8 PRIMARY KEY, name TEXT NOT NULL, country TEXT);
CREATE TABLE orders (id INT8 PRIMARY KEY, customer INT8 REFERENCES customers, total NUMERIC(10, 2), day DATE);
CREATE INDEX ON orders (customer);
INSERT INTO customers SELECT n, 'Customer ' || n, 'Country ' || n % 20 FROM generate_series(0, 999) AS n;
INSERT INTO orders SELECT n, n % 1000, n % 997 / 4.0, DATE '2026-01-01' + n % 365 FROM generate_series(1, 20000) AS n;
GRANT SELECT ON customers, orders TO PUBLIC;
ANALYZE customers, orders
"""
_TWENTY_ORDERS = """
SELECT c.name, o.total, o.day FROM orders AS o JOIN customers AS c ON c.id = o.customer WHERE c.id = {} ORDER BY o.day
"""
Call = tuple[str, dict[str, Any]]


class Server(NamedTuple):
    client: Client
    query: Callable[[str], Call]
    describe: Call


@contextlib.asynccontextmanager
async def ours(url: str) -> AsyncIterator[Server]:
    settings = await throwaway.with_a_user(url)
    async with _connected(url, [sys.executable, "-m", "swarm", "mcp", "--stdio"], settings) as client:
        yield Server(client, lambda sql: ("run_query", {"sql": sql}), ("describe_table", {"table": "orders"}))


@contextlib.asynccontextmanager
async def postgres_mcp(url: str) -> AsyncIterator[Server]:
    programs = await throwaway.peer_environment("postgres-mcp", [POSTGRES_MCP])
    throwaway.use_read_committed(url)
    command = [str(programs / "postgres-mcp"), "--access-mode", "restricted"]
    describe = "get_object_details", {"schema_name": "public", "object_name": "orders"}
    async with _connected(url, command, {"DATABASE_URI": url, "FASTMCP_LOG_LEVEL": "WARNING"}) as client:
        yield Server(client, lambda sql: ("execute_sql", {"sql": sql}), describe)


@contextlib.asynccontextmanager
async def _connected(url: str, command: list[str], env: dict[str, str]) -> AsyncIterator[Client]:
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(_SHOP)
    server = StdioServerParameters(command=command[0], args=command[1:], env=env)
    with open(os.devnull, "w") as unread:  # noqa: PTH123
        async with Client(stdio_client(server, errlog=unread)) as client:
            yield client


async def _calls_per_second(client: Client, call: Callable[[int], Call], expected: Callable[[int], str]) -> float:
    async def take_turns(caller: int, turns: int) -> None:
        for number in range(caller * turns, (caller + 1) * turns):
            result = await client.call_tool(*call(number))
            assert expected(number) in "".join(part.text for part in result.content if part.type == "text"), result

    await asyncio.gather(*(take_turns(caller, 1) for caller in range(CALLERS)))
    started = time.perf_counter()
    await asyncio.gather(*(take_turns(caller, CALLS_EACH) for caller in range(CALLERS)))
    return CALLERS * CALLS_EACH / (time.perf_counter() - started)


async def queries_per_second(server: Server, url: str) -> float:
    """No two are the same."""
    return await _calls_per_second(
        server.client, lambda n: server.query(_TWENTY_ORDERS.format(n)), "Customer {}".format
    )


async def descriptions_per_second(server: Server, url: str) -> float:
    return await _calls_per_second(server.client, lambda _: server.describe, lambda _: "orders_customer_idx")
