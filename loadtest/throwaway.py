"""What tests and benchmarks set up for themselves: a database server, fresh databases on it, a user, a peer."""

import asyncio
import contextlib
import os
import secrets
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

import psycopg

from swarm.db import accounts
from swarm.db.database import Database
from swarm.db.migrate import migrate
from swarm.local import postgres, programs, stack
from swarm.local.processes import Processes
from swarm.local.state import State
from swarm.settings import DEFAULT_TENANT


@contextlib.contextmanager
def server() -> Iterator[str]:
    """The admin URL in SWARM_TEST_DATABASE_URL, or else that of an embedded PostgreSQL which is then deleted."""
    if url := os.environ.get("SWARM_TEST_DATABASE_URL"):
        yield url
        return
    with tempfile.TemporaryDirectory() as home:
        try:
            with mock.patch.dict(os.environ, SWARM_HOME=home):
                state = State()
                state.save()
                url = postgres.start(state, Processes(state))
            yield url
        finally:
            with mock.patch.dict(os.environ, SWARM_HOME=home):
                stack.down(delete_data=True)


@contextlib.contextmanager
def database(server_url: str) -> Iterator[str]:
    name = f"scratch_{secrets.token_hex(6)}"
    with psycopg.connect(server_url, autocommit=True) as admin:
        is_cockroach = admin.info.parameter_status("crdb_version")
        admin.execute(f"CREATE DATABASE {name}")
        if not is_cockroach:
            admin.execute(f"ALTER DATABASE {name} SET default_transaction_isolation = 'serializable'")
    try:
        yield urlsplit(server_url)._replace(path=f"/{name}").geturl()
    finally:
        with psycopg.connect(server_url, autocommit=True) as admin:
            admin.execute(f"DROP DATABASE {name} {'CASCADE' if is_cockroach else 'WITH (FORCE)'}")


def use_read_committed(url: str) -> None:
    """A peer that does not retry gets the isolation level that it was written for."""
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {admin.info.dbname} SET default_transaction_isolation = 'read committed'")


async def with_a_user(url: str) -> dict[str, str]:
    """Migrates the database, and returns the settings of a user who may ask."""
    key = secrets.token_hex()
    async with Database(url) as db:
        await migrate(db)
        token = await accounts.add_token(db, await accounts.add_user(db, key, DEFAULT_TENANT, "bench", ["ask"]))
    return {"SWARM_DATABASE_URL": url, "SWARM_SECRET_KEY": key, "SWARM_TOKEN": token}


async def peer_environment(name: str, requirements: Sequence[str], *other_programs: str) -> Path:
    """The programs of a Python environment of its own, for a peer whose requirements clash with ours."""
    python = sysconfig.get_python_version()
    specs = [f"python={python}", "pip", *other_programs]
    return await asyncio.to_thread(programs.install, f"{name}-{python}", specs, programs.user_cache(), requirements)
