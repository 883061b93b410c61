"""A run as people name it: by its id, or by the first digits of it, as the dashboard shows them."""

import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated
from uuid import UUID

import typer

from swarm.cli.connecting import with_client
from swarm.errors import BadInput, NotFound

if TYPE_CHECKING:
    from swarm.client import AsyncClient
    from swarm.runtime.runs import Runs


RunName = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or its first eight digits.")]


def with_run[T](name: str, work: Callable[[AsyncClient, UUID], Awaitable[T]]) -> T:
    async def named(client: AsyncClient) -> T:
        return await work(client, await run_id_of(client, name))

    return with_client(named)


async def run_id_of(runs: Runs, name: str) -> UUID:
    """A whole id is not looked up, since a report or an audit entry can outlive its run."""
    digits = name.strip().replace("-", "")
    if not re.fullmatch("[0-9a-fA-F]{8,32}", digits):
        raise BadInput(f"{name!r} is not a run's id, or its first eight digits. See `swarm runs`.")
    low, high = (UUID(digits.ljust(32, filler)) for filler in "0f")
    if low == high:
        return low
    found = await runs.ids_between(low, high, limit=5)
    if not found:
        raise NotFound(f"There is no run {name}.")
    if len(found) > 1:
        raise BadInput(f"Several runs' ids begin with {name}: {', '.join(map(str, found))}. Give more of it.")
    return found[0]
