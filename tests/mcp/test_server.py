"""The SDK's real client against a real server process, on both transports."""

import os
import sys
import threading

import httpx
import psycopg
import pytest
from mcp import Client, StdioServerParameters

from mcp_server.query import run_read_only
from swarm.db import admin, users
from swarm.db.database import Database
from swarm.durable.tools import Tools, as_token_holder
from swarm.errors import BadInput, ToolFailed, Unauthorized
from swarm.settings import Settings
from tests.support.fleet import refusal
from tests.support.proxy import at_ports
from tests.support.waiting import async_until, free_port

TOOLS = {"get_cluster_status", "get_slow_queries", "list_tables", "describe_table", "run_query"}


@pytest.fixture
def shop(fleet, sql):
    sql('CREATE TABLE "Orders" (id INT8 PRIMARY KEY, "Größe" TEXT NOT NULL, price NUMERIC, at TIMESTAMP)')
    sql("INSERT INTO \"Orders\" SELECT n, 'M', n * 0.25, '2026-01-01 12:00' FROM generate_series(1, 1500) AS n")
    sql("CREATE TABLE orders (other INT8)")
    sql("CREATE TABLE payroll (salary INT8)")
    sql(f'GRANT SELECT ON "Orders", orders TO {fleet.runs.user.login}')
    return fleet


def over_http(fleet, token=None):
    return as_token_holder(Settings(mcp_url=fleet.env["SWARM_MCP_URL"], token=token or fleet.env["SWARM_TOKEN"]))


async def use_every_tool(tools, fleet):
    listed = await tools.call("list_tables")
    assert {table["name"]: table["columns"][0] for table in listed["tables"]} == {"Orders": "id", "orders": "other"}
    assert listed["note"].startswith("1 more")
    table = await tools.call("describe_table", table="Orders")
    assert [(c["name"], c["kind"]) for c in table["columns"]][1:] == [
        ("Größe", "text"),
        ("price", "number"),
        ("at", "timestamp"),
    ]
    assert table["primary_key"] == ["id"]
    assert (await tools.call("run_query", sql="SELECT current_user"))["rows"] == [[fleet.runs.user.login]]
    assert (await tools.call("get_cluster_status"))["state"] == "healthy"
    assert "lacks" in (await tools.call("get_slow_queries"))["unknown"][0]


async def test_over_http(shop):
    shop.mcp()
    async with over_http(shop) as tools:
        await use_every_tool(tools, shop)


async def test_over_stdio(shop):
    server = StdioServerParameters(
        command=sys.executable, args=["-m", "swarm", "mcp", "--stdio"], env=os.environ | shop.env
    )
    async with Client(server) as client:
        listed = (await client.list_tools()).tools
        assert {tool.name for tool in listed if tool.annotations.read_only_hint} == TOOLS
        await use_every_tool(Tools(client), shop)


async def test_values_arrive_exact_and_results_are_bounded(shop):
    shop.mcp(SWARM_QUERY_SECONDS="0.5", TZ="America/Chicago")
    async with over_http(shop) as tools:
        exact = "SELECT sum(price), sum(id), min(at), 9007199254740993, 0.12345678901234567891, true, NULL, '100%s'"
        assert (await tools.call("run_query", sql=f'{exact} FROM "Orders";'))["rows"] == [
            [281437.5, 1125750, "2026-01-01 12:00:00", 9007199254740993, "0.12345678901234567891", True, None, "100%s"]
        ]
        everything = await tools.call("run_query", sql="SELECT generate_series(1, 1000000000)", max_rows=10**9)
        assert (len(everything["rows"]), everything["truncated"]) == (1000, True)
        wide = await tools.call("run_query", sql="SELECT lpad('', 100000, 'x') FROM \"Orders\" LIMIT 50")
        assert len(wide["rows"]) == 20 and wide["truncated"]
        with pytest.raises(ToolFailed, match=r"stopped after 0\.5 s"):
            await tools.call("run_query", sql='SELECT count(*) FROM "Orders" a, "Orders" b, "Orders" c')
        assert (await tools.call("run_query", sql="SELECT 1 -- still usable"))["rows"] == [[1]]


async def test_a_missing_privilege_is_named(shop):
    shop.mcp()
    async with over_http(shop) as tools:
        for table in ("payroll", "swarm_journal", "swarm_users"):
            with pytest.raises(ToolFailed, match="lacks a privilege"):
                await tools.call("run_query", sql=f"SELECT * FROM {table}")
        with pytest.raises(ToolFailed, match="lacks the SELECT privilege"):
            await tools.call("describe_table", table="payroll")
        with pytest.raises(ToolFailed, match="no table named"):
            await tools.call("describe_table", table='orders"; DROP TABLE payroll; --')
    async with over_http(shop, shop.add_user("colleague")[0]) as tools:
        assert (await tools.call("list_tables"))["tables"] == []


async def test_each_layer_holds_without_the_others(shop, url, sql, postgres_only):
    sql("CREATE SEQUENCE tickets")
    async with Database(url) as unguarded_admin:
        for write, reason in [
            ("SELECT nextval('tickets')", "read-only"),
            ("SELECT 1; COMMIT; DROP TABLE payroll", "multiple"),
        ]:
            with pytest.raises(BadInput, match=reason):
                await run_read_only(unguarded_admin, write, 10, 5)
    with psycopg.connect(shop.runs.user.database_url(url, shop.env["SWARM_SECRET_KEY"]), autocommit=True) as reader:
        reader.execute("SET default_transaction_read_only = off")
        for write in ("DELETE FROM orders", "CREATE TABLE mine ()", "SELECT pg_read_file('PG_VERSION')"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                reader.execute(write)


async def test_calls_need_a_live_token_and_our_own_host_name(fleet, sql):
    fleet.mcp()
    url, key = fleet.env["SWARM_MCP_URL"], fleet.env["SWARM_SECRET_KEY"]
    assert httpx.post(url, json={}).status_code == 401
    rebound = {"Host": "elsewhere.example", "Authorization": f"Bearer {fleet.env['SWARM_TOKEN']}"}
    assert httpx.post(url, json={}, headers=rebound).status_code == 421

    sql("INSERT INTO swarm_graphs VALUES ('g')")
    run_id = fleet.start("g", {})
    sql("UPDATE swarm_runs SET status = 'running', attempt = 2 WHERE true")
    async with over_http(fleet, users.run_credential(key, run_id, 2)) as tools:
        await tools.call("list_tables")
    for token in ("swt_wrong", users.run_credential(key, run_id, 1), users.run_credential("x" * 32, run_id, 2)):
        with pytest.raises(Unauthorized):
            async with over_http(fleet, token) as tools:
                await tools.call("list_tables")


async def test_slow_queries_and_a_node_that_is_down(fleet, url, sql, proxy, postgres_only):
    fleet.mcp(SWARM_DATABASE_URL=fleet.service_url(at_ports(url, proxy.port, free_port())))
    fleet.call(admin.grant_monitoring(fleet.admin, fleet.runs.user.login))
    with psycopg.connect(url, autocommit=True) as waiter:
        sql("SELECT pg_advisory_lock(1)")
        blocked = threading.Thread(target=waiter.execute, args=["SELECT pg_advisory_lock(1)"])
        blocked.start()
        await async_until(lambda: sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        async with over_http(fleet) as tools:
            slow, status = await tools.call("get_slow_queries", min_seconds=0), await tools.call("get_cluster_status")
        sql("SELECT pg_advisory_unlock(1)")
        blocked.join()
    assert "SELECT pg_advisory_lock(1)" in [query["query"] for query in slow["running"]]
    assert "pg_stat_statements" in slow["unknown"][0]
    assert (status["state"], status["reason"]) == ("degraded", "1 of 2 nodes is down")


def test_swarm_sql(shop):
    assert "MCP server" in refusal("sql", "SELECT 1", env=shop.env)
    shop.mcp()
    assert shop.json("sql", 'SELECT count(*) AS n FROM "Orders"') == {
        "columns": ["n"],
        "rows": [[1500]],
        "truncated": False,
    }
    assert "[red]\N{REPLACEMENT CHARACTER}" in shop.swarm("sql", "SELECT '[red]' || chr(27)").stdout
    assert "Only SELECT" in refusal("sql", "DROP TABLE orders", env=shop.env)
