"""A client of our MCP server."""

import contextlib
from collections.abc import AsyncIterator, Callable, Generator, Sequence
from functools import cache
from ssl import SSLContext
from typing import TYPE_CHECKING, Any

import httpx2

from swarm.db.users import run_credential
from swarm.errors import ToolFailed, Unauthorized, Unavailable, first_line
from swarm.journal.attempt import current_attempt
from swarm.lineage.capture import spans
from swarm.settings import Settings

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import Tool

_DATABASE_AWAY = ("The database is unavailable", "Cannot connect to the database")


class Tools:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def list(self) -> Sequence[Tool]:
        return (await self._client.list_tools()).tools

    async def call(self, name: str, **arguments: Any) -> dict[str, Any]:
        with spans.recording("mcp", name, arguments) as span:
            answer = await self._call(name, arguments)
            if span:
                span.keep(output=answer)
            return answer

    async def _call(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        result = await self._client.call_tool(name, arguments)
        if result.is_error:
            text = " ".join(part.text for part in result.content if part.type == "text")
            reason = text.removeprefix(f"Error executing tool {name}: ")
            raise Unavailable(reason) if reason.startswith(_DATABASE_AWAY) else ToolFailed(reason)
        answer: dict[str, Any] = result.structured_content
        return answer


def as_run_user() -> contextlib.AbstractAsyncContextManager[Tools]:
    """Inside a run: the tools, with the privileges of the user who started it."""
    attempt = current_attempt()
    key = attempt.settings.require("secret_key")
    return _connect(attempt.settings, lambda: run_credential(key, attempt.run_id, attempt.number))


def as_token_holder(settings: Settings) -> contextlib.AbstractAsyncContextManager[Tools]:
    return _connect(settings, lambda: settings.require("token"))


class _Bearer(httpx2.Auth):
    def __init__(self, credential: Callable[[], str]) -> None:
        self._credential = credential
        self.refused = False

    def auth_flow(self, request: httpx2.Request) -> Generator[httpx2.Request, httpx2.Response]:
        request.headers["Authorization"] = f"Bearer {self._credential()}"
        self.refused = (yield request).status_code == 401


@cache
def _trust() -> SSLContext:
    return httpx2.create_ssl_context()


@contextlib.asynccontextmanager
async def _connect(settings: Settings, credential: Callable[[], str]) -> AsyncIterator[Tools]:
    from mcp import Client, MCPError  # a quarter of a worker's start-up, which most graphs never need
    from mcp.client.streamable_http import streamable_http_client

    url = settings.require("mcp_url")
    bearer = _Bearer(credential)
    timeout = httpx2.Timeout(settings.query_seconds + 30, connect=5)
    try:
        async with (
            httpx2.AsyncClient(auth=bearer, timeout=timeout, verify=_trust(), trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            yield Tools(client)
    except Exception as raised:
        error: BaseException = raised
        while isinstance(error, BaseExceptionGroup):  # the SDK's task groups wrap even the caller's own errors
            error = error.exceptions[0]
        if bearer.refused:
            raise Unauthorized("The MCP server refused the token. Check SWARM_TOKEN and SWARM_SECRET_KEY.") from error
        if isinstance(error, MCPError | httpx2.HTTPError):
            raise Unavailable(f"The MCP server at {url} is unavailable: {first_line(error)}") from error
        raise error from None
