"""Runs a command's work as the user of SWARM_TOKEN."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from swarm.client import AsyncClient
    from swarm.runtime.connected import Connected


def with_client[T](work: Callable[[AsyncClient], Awaitable[T]]) -> T:
    from swarm.client import AsyncClient

    return _with(AsyncClient, work)


def with_runs[T](work: Callable[[Connected], Awaitable[T]]) -> T:
    """It starts sooner, having no lineage to import."""
    from swarm.runtime.connected import Connected

    return _with(Connected, work)


def _with[C: Connected, T](kind: type[C], work: Callable[[C], Awaitable[T]]) -> T:
    import asyncio

    async def main() -> T:
        async with kind(pool_size=4) as client:
            return await work(client)

    return asyncio.run(main())
