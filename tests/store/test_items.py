import asyncio
import contextvars
import secrets
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

import pytest
from langgraph.config import get_store
from langgraph.graph import START, StateGraph
from langgraph.store.base import GetOp, PutOp, SearchOp

from swarm.db.database import Database
from swarm.db.urls import with_login
from swarm.errors import BadInput, NotMigrated, SwarmError, TooLarge
from swarm.store.store import SwarmStore
from tests.store.conftest import INDEX, keys

NS = ("notes",)


async def test_a_put_replaces_the_value_and_keeps_the_birthday(store):
    await store.aput(NS, "k", {"v": 1})
    first = await store.aget(NS, "k")
    value = {"nul\0": "a\0b", "big": 1e23, "text": "1e+23"}
    await store.aput(NS, "k", value)
    second = await store.aget(NS, "k")
    assert (second.namespace, second.key, second.value) == (NS, "k", value)
    assert first.created_at == second.created_at < second.updated_at
    await store.adelete(NS, "k")
    assert await store.aget(NS, "k") is None


async def test_prefixes_match_whole_labels(store):
    for namespace in [("acme",), ("acme", "eu"), ("acme-corp",), ("a%",), ("a_me",)]:
        await store.aput(namespace, "/".join(namespace), {})
    assert keys(await store.asearch(("acme",))) == ["acme/eu", "acme"]
    assert keys(await store.asearch(("a%",))) == ["a%"]
    assert keys(await store.asearch(("a_me",))) == ["a_me"]
    assert keys(await store.asearch((), limit=2, offset=1)) == ["a%", "acme-corp"]


async def test_an_ordering_compares_like_with_like(store):
    for key, v in {"nine": 9, "ten": 10, "upper": "Z", "lower": "a", "null": None, "list": [11]}.items():
        await store.aput(NS, key, {"v": v})
    await store.aput(NS, "absent", {})
    assert keys(await store.asearch(NS, filter={"v": {"$gt": 9}})) == ["ten"]
    assert keys(await store.asearch(NS, filter={"v": {"$lt": "a"}})) == ["upper"]
    assert keys(await store.asearch(NS, filter={"v": None})) == ["null"]
    assert keys(await store.asearch(NS, filter={"v": {"$ne": 9}})) == ["list", "null", "lower", "upper", "ten"]


async def test_a_batch_reads_first_and_its_last_write_wins(store):
    ops = [PutOp(NS, "k", {"v": 1}), PutOp(NS, "k", None), GetOp(NS, "k"), PutOp(NS, "k", {"v": 2}), SearchOp(NS)]
    assert await store.abatch(ops) == [None, None, None, None, []]
    assert (await store.aget(NS, "k")).value == {"v": 2}


async def test_bad_input_is_named_and_stores_nothing(store):
    for call, error, words in [
        (store.aput(NS, "k\0", {}), BadInput, "key"),
        (store.aput(("\ud800",), "k", {}), BadInput, "label"),
        (store.aput("notes", "k", {}), BadInput, "tuple"),
        (store.aput(NS, "k" * 2001, {}), TooLarge, "2000 bytes"),
        (store.aput(NS, "k", {"v": "x" * (8 << 20)}), TooLarge, "8 MiB"),
        (store.aput(NS, "k", {"v": {1}}), BadInput, "JSON"),
        (store.aput(NS, "k", {"v": float("nan")}), BadInput, "JSON"),
        (store.aput(NS, "k", {"v": "\ud800"}), BadInput, "JSON"),
        (store.aput(NS, "k", [1]), BadInput, "dict"),
        (store.aput(NS, "k", {}, ttl=-1), BadInput, "ttl"),
        (store.abatch([PutOp(NS, "good", {}), PutOp(NS, "k\0", {})]), BadInput, "key"),
        (store.asearch(NS, filter={"v": {"$in": [1]}}), BadInput, "operator"),
        (store.asearch(NS, filter={"v": {"$gt": None}}), BadInput, "number or a string"),
        (store.asearch(NS, filter={str(n): n for n in range(101)}), TooLarge, "200"),
        (store.asearch(("n" * 2001,)), TooLarge, "2000 bytes"),
        (store.asearch(NS, limit=-1), BadInput, "limit"),
        (store.alist_namespaces(offset=-1), BadInput, "offset"),
    ]:
        with pytest.raises(error, match=words):
            await call
    assert await store.asearch(()) == []


async def test_the_largest_items_fit(store):
    key, value = secrets.token_hex(990), {"text": "a", "v": "x" * ((8 << 20) - 100)}
    await asyncio.gather(*(store.aput(NS, key + end, value) for end in "abc"))
    assert (await store.aget(NS, key + "c")).value == value


async def test_tenants_do_not_meet(store, url):
    await store.aput(NS, "k", {"text": "a"})
    async with SwarmStore.from_conn_string(url, tenant="other", index=INDEX) as other:
        assert await other.aget(NS, "k") is None
        assert await other.asearch(()) == await other.asearch((), query="a") == await other.alist_namespaces() == []
        await other.aput(NS, "k", {"text": "b"})
        await other.adelete(NS, "k")
    assert [item.value for item in await store.asearch((), query="a")] == [{"text": "a"}]


async def test_a_worker_finds_the_tenant_in_each_nodes_context(store, url, sql):
    class State(TypedDict):
        text: str

    def remember(state):
        get_store().put(NS, "k", state)

    async def recall(state):
        return {"text": " ".join(item.value["text"] for item in await get_store().asearch((), query="a"))}

    # Fewer threads than sync nodes, so an embedding that needed one of them would never start.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
    tenant = contextvars.ContextVar("tenant")
    names = [f"a{n}" for n in range(8)]
    async with Database(url) as db:
        shared = SwarmStore.on_running_loop(db, tenant=tenant.get, index=INDEX)
        graph = StateGraph(State).add_sequence([remember, recall]).add_edge(START, "remember").compile(store=shared)

        async def run(name):
            tenant.set(name)
            return (await graph.ainvoke({"text": name}))["text"]

        assert await asyncio.gather(*map(run, names)) == names
    assert sql("SELECT tenant, value->>'text' FROM swarm_store ORDER BY 1") == [(name, name) for name in names]


async def test_a_sync_call_on_the_loop_is_refused(store):
    with pytest.raises(SwarmError, match="async method"):
        store.get(NS, "k")


def test_without_an_index_it_needs_only_the_right_to_create_tables(url, sql):
    login = f"plain_{secrets.token_hex(4)}"
    sql(f"CREATE ROLE {login} LOGIN PASSWORD 'a plain password'")
    sql(f"CREATE SCHEMA agents AUTHORIZATION {login}")
    with SwarmStore.from_conn_string(with_login(url, login, "a plain password"), schema="agents") as store:
        with pytest.raises(NotMigrated, match="setup"):
            store.get(NS, "k")
        store.setup()
        store.put(NS, "k", {"text": "a"}, index=["text"])
        assert [item.score for item in store.search(NS, query="a")] == [None]
        assert asyncio.run(store.aget(NS, "k")).value == {"text": "a"}
    assert sql("SELECT version_num FROM agents.swarm_migrations") == [("store_0001",)]
    with SwarmStore.from_conn_string(url, schema="agents", index=INDEX) as store, pytest.raises(NotMigrated):
        store.search(NS, query="a")
    sql("DROP SCHEMA agents CASCADE")
    sql(f"DROP ROLE {login}")
