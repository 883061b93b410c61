"""How the cluster is doing, in terms that hold for both engines."""

import asyncio
from typing import Any, Literal

import psycopg
from pydantic import BaseModel

from swarm.db.database import Database, Params
from swarm.db.urls import node_options
from swarm.errors import first_line

LONG_QUERY_SECONDS = 5
OVERLOAD_LONG_QUERIES = 20
OVERLOAD_CONNECTIONS = 0.95


class Node(BaseModel):
    address: str
    live: bool


class ClusterStatus(BaseModel):
    """A figure that could not be read is null, and `unknown` says why."""

    engine: str
    version: str
    state: Literal["healthy", "degraded", "overloaded", "unavailable"] = "healthy"
    reason: str = ""
    nodes: list[Node] = []
    unavailable_ranges: int | None = None
    connections: int | None = None
    max_connections: int | None = None
    active_queries: int | None = None
    long_queries: int | None = None
    unknown: list[str] = []

    def judged(self) -> ClusterStatus:
        down = sum(not node.live for node in self.nodes)
        if self.unavailable_ranges:
            state, reason = "unavailable", f"{self.unavailable_ranges} ranges of data have no quorum"
        elif (self.long_queries or 0) >= OVERLOAD_LONG_QUERIES:
            state, reason = ("overloaded", f"{self.long_queries} queries have run for over {LONG_QUERY_SECONDS} s")
        elif self.max_connections and (self.connections or 0) >= OVERLOAD_CONNECTIONS * self.max_connections:
            state, reason = ("overloaded", f"{self.connections} of {self.max_connections} connections are in use")
        elif down:
            state, reason = ("degraded", f"{down} of {len(self.nodes)} nodes {'is' if down == 1 else 'are'} down")
        else:
            state, reason = "healthy", ""
        return self.model_copy(update={"state": state, "reason": reason})


class Standby(BaseModel):
    name: str
    state: str
    synchronous: bool
    lag_bytes: int | None
    lag_seconds: float | None


class Replication(BaseModel):
    """PostgreSQL has standbys, and CockroachDB has ranges. `unknown` says what could not be read."""

    engine: str
    standbys: list[Standby] = []
    ranges: int | None = None
    under_replicated_ranges: int | None = None
    unavailable_ranges: int | None = None
    unknown: list[str] = []


async def fetch_or_explain(
    db: Database, sql: str, params: Params, unknown: list[str], remedy: str
) -> list[tuple[Any, ...]]:
    """Introspection that this login or this version may lack. A refusal is noted in `unknown`."""

    async def rows(connection: psycopg.AsyncConnection[Any]) -> list[tuple[Any, ...]]:
        try:
            return await (await connection.execute(sql, params)).fetchall()
        except (psycopg.ProgrammingError, psycopg.errors.ObjectNotInPrerequisiteState) as error:
            unknown.append(f"{remedy} ({first_line(error)})")
            return []

    return await db.run(rows)


async def probe_nodes(url: str) -> list[Node]:
    """Try each node that the URL lists."""

    async def probe(options: dict[str, Any]) -> Node:
        address = f"{options.get('host') or 'localhost'}:{options.get('port') or 5432}"
        try:
            await (await psycopg.AsyncConnection.connect(**options)).close()
        except psycopg.OperationalError:
            return Node(address=address, live=False)
        return Node(address=address, live=True)

    return list(await asyncio.gather(*map(probe, node_options(url))))
