"""The tools, and the two transports."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Annotated

import uvicorn
from mcp.server import MCPServer
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import AnyHttpUrl, Field

from mcp_server import catalog, guard
from mcp_server.callers import Caller, Callers, UserToken
from mcp_server.query import QueryResult, run_read_only
from swarm.db.engines import engine_of
from swarm.db.health import ClusterStatus, SlowQueries
from swarm.errors import SwarmError
from swarm.settings import Settings


def build(settings: Settings, callers: Callers, *, over_http: bool) -> MCPServer:
    # Tokens come from `swarm env`, not from an OAuth issuer, but the SDK wants one named.
    auth = AuthSettings(issuer_url=AnyHttpUrl("http://localhost"), resource_server_url=None)
    server = MCPServer(
        "roach-swarm",
        instructions="Read-only access to a CockroachDB or PostgreSQL cluster, with your own privileges.",
        auth=auth if over_http else None,
        token_verifier=callers if over_http else None,
        log_level="WARNING",
    )
    tool = server.tool(annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False))

    @contextlib.asynccontextmanager
    async def caller() -> AsyncIterator[Caller]:
        try:
            if over_http:
                token = get_access_token()
                assert isinstance(token, UserToken)
                yield await callers.connect(token.user)
            else:
                yield await callers.connect(await callers.authenticate(settings.require("token")))
        except SwarmError as error:
            raise ToolError(str(error)) from error

    @tool
    async def get_cluster_status() -> ClusterStatus:
        """Whether the cluster is healthy, degraded, overloaded or unavailable, with its nodes and load."""
        async with caller():
            # Counts only, so the service's wider view gives nothing away.
            return await engine_of(callers.service).cluster_status(callers.service, settings)

    @tool
    async def get_slow_queries(
        min_seconds: Annotated[float, Field(ge=0)] = 1, limit: Annotated[int, Field(ge=1, le=100)] = 10
    ) -> SlowQueries:
        """Queries that have been running for `min_seconds`, and past ones that took that long on average."""
        async with caller() as who:
            return await engine_of(callers.service).slow_queries(who.db, min_seconds, limit)

    @tool
    async def list_tables() -> catalog.Tables:
        """The tables and views that you may read, with their columns' names."""
        async with caller() as who:
            return await catalog.list_tables(who.db)

    @tool
    async def describe_table(table: str, schema_name: str | None = None) -> catalog.Table:
        """A table's columns with their types, and its primary key."""
        async with caller() as who:
            schema, name = await catalog.resolve(who.db, table, schema_name, who.user.data_schema)
            return await asyncio.to_thread(catalog.reflect, who.reflection, schema, name)

    @tool
    async def run_query(sql: str, max_rows: Annotated[int | None, Field(ge=1)] = None) -> QueryResult:
        """Run one SELECT. Rows and time are limited; `truncated` says whether there were more rows."""
        async with caller() as who:
            guard.check(sql)
            rows = min(max_rows or settings.query_rows, settings.query_rows)
            return await run_read_only(who.db, sql, rows, settings.query_seconds)

    return server


async def serve_stdio(settings: Settings) -> None:
    async with _open_callers(settings) as callers:
        await callers.authenticate(settings.require("token"))
        await build(settings, callers, over_http=False).run_stdio_async()


async def serve_http(settings: Settings, host: str, port: int) -> None:
    async with _open_callers(settings) as callers:
        server = build(settings, callers, over_http=True)
        app = server.streamable_http_app(json_response=True, stateless_http=True, host=host)
        config = uvicorn.Config(app, host=host, port=port, access_log=False, timeout_graceful_shutdown=5)
        await uvicorn.Server(config).serve()


@contextlib.asynccontextmanager
async def _open_callers(settings: Settings) -> AsyncIterator[Callers]:
    async with contextlib.aclosing(Callers(settings)) as callers:
        await callers.service.open()
        yield callers
