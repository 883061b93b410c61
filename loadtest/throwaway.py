"""A database server for tests and benchmarks, and fresh databases on it."""

import contextlib
import os
import secrets
import tempfile
from collections.abc import Iterator
from unittest import mock
from urllib.parse import urlsplit

import psycopg

from swarm.local import postgres, stack
from swarm.local.processes import Processes
from swarm.local.state import State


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
