"""How long a command takes, from its start to its exit, beside Python's import of the database driver."""

import asyncio
import contextlib
import os
import subprocess
import sys
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path

from loadtest import throwaway
from loadtest.bench.saver_workloads import median_milliseconds
from swarm import AsyncClient

SWARM = Path(sys.executable).with_name("swarm")

Command = Callable[[], object]


def _command(*words: object, **settings: str) -> Command:
    env = os.environ | settings | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode
    return partial(subprocess.run, list(map(str, words)), env=env, check=True, capture_output=True)


@contextlib.asynccontextmanager
async def importing_psycopg(url: str) -> AsyncIterator[Command]:
    yield _command(sys.executable, "-c", "import psycopg")


@contextlib.asynccontextmanager
async def showing_help(url: str) -> AsyncIterator[Command]:
    yield _command(SWARM, "--help")


@contextlib.asynccontextmanager
async def listing_runs(url: str) -> AsyncIterator[Command]:
    """A full page, of 1,000 runs."""
    settings = await throwaway.with_a_user(url)
    async with AsyncClient(url, settings["SWARM_TOKEN"]) as client:
        await client.db.execute("INSERT INTO swarm_graphs VALUES ('steps')")
        await asyncio.gather(*(client.start("steps", {}) for _ in range(1000)))
    yield _command(SWARM, "runs", **settings)


async def milliseconds(command: Command, url: str) -> float:
    return await median_milliseconds([partial(asyncio.to_thread, command)] * 7, warm_ups=2)
