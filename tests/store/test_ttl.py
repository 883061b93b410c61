from swarm.db.database import Database
from swarm.store import expiry
from swarm.store.store import SwarmStore
from tests.store.conftest import keys
from tests.support.waiting import async_until, until

NS = ("notes",)


async def test_an_expired_item_is_gone_before_any_sweep(store, age):
    await store.aput(NS, "k", {"text": "a"}, ttl=1)
    first = await store.aget(NS, "k")
    age(2)
    assert await store.aget(NS, "k") is None
    assert await store.asearch(()) == await store.asearch((), query="a") == await store.alist_namespaces() == []
    await store.aput(NS, "k", {})
    age(2)
    assert (await store.aget(NS, "k")).created_at > first.created_at


def test_reading_renews_only_what_it_returns(url, age):
    with SwarmStore.from_conn_string(url, ttl={"default_ttl": 10}) as store:
        store.setup()
        for key in ["got", "found", "peeked", "unread"]:
            store.put(NS, key, {"name": key})
        store.put(NS, "lasting", {}, ttl=None)
        age(6)
        store.get(NS, "got")
        store.search(NS, filter={"name": "found"})
        store.get(NS, "peeked", refresh_ttl=False)
        age(6)
        assert keys(store.search(NS)) == ["lasting", "found", "got"]


async def test_a_sweep_keeps_to_its_tenant_and_a_workers_takes_all(store, url, sql, age, monkeypatch):
    monkeypatch.setattr(expiry, "SWEEP_ROWS", 2)
    async with Database(url) as db:
        workers = SwarmStore.on_running_loop(db, tenant=lambda: "other")
        for key in "abcde":
            await store.aput(NS, key, {"text": key}, ttl=1)
        await workers.aput(NS, "a", {}, ttl=1)
        await store.aput(NS, "young", {"text": "a"}, ttl=9)
        age(2)
        sql("UPDATE swarm_store_writers SET written_at = written_at - INTERVAL '2 days' WHERE true")
        assert await store.sweep_ttl() == 5
        assert sql("SELECT count(*) FROM swarm_store_writers") == [(0,)]
        await store.aput(NS, "again", {}, ttl=0)
        assert await workers.sweep_ttl() == 2
    assert sql("SELECT key FROM swarm_store") == sql("SELECT key FROM swarm_store_vectors") == [("young",)]


def test_the_sweeper_starts_and_stops(url, sql):
    with SwarmStore.from_conn_string(url, ttl={"sweep_interval_minutes": 0.0005}) as store:
        store.setup()
        store.put(NS, "k", {}, ttl=0)
        sweeper = store.start_ttl_sweeper()
        until(lambda: not sql("SELECT 1 FROM swarm_store"))
        assert store.stop_ttl_sweeper() is True
        assert sweeper.result(10) is None
        left_running = store.start_ttl_sweeper(60)
    assert left_running.done()


async def test_the_async_sweeper_is_one_task(store, sql):
    await store.aput(NS, "k", {}, ttl=0)
    task = await store.start_ttl_sweeper(0.0005)
    assert await store.start_ttl_sweeper() is task
    await async_until(lambda: not sql("SELECT 1 FROM swarm_store"))
    assert await store.stop_ttl_sweeper() is True
    assert task.done()
