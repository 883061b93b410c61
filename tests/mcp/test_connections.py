import asyncio
import threading
from uuid import uuid4

import httpx
import psycopg
import pytest

from mcp_server import connections
from mcp_server.connections import SharedConnections
from swarm.db import users
from swarm.errors import Unavailable
from tests.mcp.conftest import as_admin, client

USERS = 500
CAP = 6


@pytest.fixture
def crowd(fleet, sql):
    """Each user's login and token. They share one password, since hashing 500 takes longer than the test."""
    model = fleet.runs.user
    [(verifier,)] = sql("SELECT rolpassword FROM pg_authid WHERE rolname = %s", [model.login])
    tokens = {f"{model.login}_{n}": users.new_token() for n in range(USERS)}
    sql(";".join(f"CREATE ROLE {login} LOGIN PASSWORD '{verifier}'" for login in tokens))
    sql("BEGIN")
    for login, token in tokens.items():
        row = [user_id := uuid4(), model.tenant, login, login, model.sealed_password, model.roles]
        columns = "user_id, tenant, name, login, sealed_password, roles"
        sql(f"INSERT INTO swarm_users ({columns}) VALUES (%s, %s, %s, %s, %s, %s)", row)
        row = [users.token_hash(token), model.tenant, user_id]
        sql("INSERT INTO swarm_tokens (token_hash, tenant, user_id) VALUES (%s, %s, %s)", row)
    sql("COMMIT")
    yield tokens
    sql("DELETE FROM swarm_users WHERE login = ANY(%s)", [list(tokens)])
    sql(f"DROP ROLE {', '.join(tokens)}")


@pytest.mark.slow
async def test_500_users_share_a_few_connections_each_under_their_own_login(postgres_only, fleet, url, crowd):
    fleet.mcp(SWARM_USER_CONNECTIONS=str(CAP))
    counts, is_over = [], threading.Event()

    def watch():
        count = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND usename LIKE '%reader%'"
        with psycopg.connect(url, autocommit=True) as connection:
            while not is_over.wait(0.003):
                counts.extend(connection.execute(count).fetchone())

    async def who_am_i(http, token):
        call = {"name": "run_query", "arguments": {"sql": "SELECT session_user, current_user"}}
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
        async with in_flight:
            reply = await http.post(
                fleet.env["SWARM_MCP_URL"],
                json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call},
                headers=headers,
            )
        return reply.json()["result"]["structuredContent"]["rows"][0]

    in_flight = asyncio.Semaphore(8 * CAP)
    watcher = asyncio.create_task(asyncio.to_thread(watch))
    try:
        async with httpx.AsyncClient(
            timeout=60, trust_env=False, limits=httpx.Limits(max_keepalive_connections=0)
        ) as http:
            answers = await asyncio.gather(*(who_am_i(http, token) for token in crowd.values()))
    finally:
        is_over.set()
        await watcher
    assert answers == [[login, login] for login in crowd]
    assert max(counts) == CAP


async def test_one_login_leaves_room_for_others_and_waits_only_so_long(shop, monkeypatch):
    monkeypatch.setattr(connections, "QUEUE_SECONDS", 0.1)
    shared = SharedConnections(cap=2, reply_seconds=30)
    async with shared.borrow(shop.url) as first:
        with pytest.raises(Unavailable, match="SWARM_USER_CONNECTIONS"):
            async with shared.borrow(shop.url):
                pass
        async with shared.borrow(shop.admin_url) as other:
            assert other.info.user != first.info.user
    async with shared.borrow(shop.url) as again:
        assert again is first
    await shared.close_idle(0)
    assert first.closed and other.closed


async def test_a_connection_that_died_while_idle_is_replaced(shop, postgres_only):
    sessions = f"FROM pg_stat_activity WHERE usename = '{shop.runs.user.login}'"
    async with client(shop) as tools:
        await tools.call("list_tables")
        assert as_admin(shop, f"SELECT pg_terminate_backend(pid, 5000) {sessions}")
        assert (await tools.call("list_tables"))["tables"]
