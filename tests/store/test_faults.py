import asyncio

import pytest

from swarm.db.database import Database
from swarm.errors import BadInput, SwarmError, Unavailable
from swarm.store.store import SwarmStore
from tests.store.conftest import INDEX, keys

NS = ("notes",)


async def test_callers_share_statements(store, sql, monkeypatch):
    await asyncio.gather(*(store.aput(NS, str(n), {"n": n}) for n in range(200)))
    assert sql("SELECT turn FROM swarm_store_writers") == [(1,)]
    sent, fetch = [], Database.fetch
    monkeypatch.setattr(Database, "fetch", lambda *call: sent.append(call) or fetch(*call))
    items = await asyncio.gather(*(store.aget(NS, str(n)) for n in range(200)))
    found = await asyncio.gather(*(store.asearch(NS, filter={"n": n}) for n in range(25)))
    assert [item.value["n"] for item in items] == list(range(200))
    assert list(map(keys, found)) == [[str(n)] for n in range(25)]
    assert len(sent) == 2


@pytest.mark.parametrize(
    ("text", "error"), [("refused", RuntimeError), ("short", BadInput), ("nan", BadInput), ("huge", BadInput)]
)
async def test_one_callers_bad_input_fails_no_other(store, text, error):
    texts = ["a", "b", text, "c", "ab"]
    puts = await asyncio.gather(*(store.aput(NS, text, {"text": text}) for text in texts), return_exceptions=True)
    searches = await asyncio.gather(*(store.asearch(NS, query=text) for text in texts), return_exceptions=True)
    assert isinstance(puts.pop(2), error)
    assert isinstance(searches.pop(2), error)
    assert puts == [None] * 4
    assert [found[0].key for found in searches] == ["a", "b", "c", "ab"]


async def test_a_cancelled_caller_fails_no_other(store):
    calls = [asyncio.create_task(store.aput(NS, key, {})) for key in "abc"]
    asyncio.get_running_loop().call_soon(calls[1].cancel)
    await asyncio.wait(calls)
    assert [call.cancelled() for call in calls] == [False, True, False]
    assert keys(await store.asearch(NS)) == ["a", "c"]


@pytest.mark.parametrize("value", [{"text": "a"}, {"plain": 1}, None])
async def test_a_write_whose_reply_was_lost_does_not_undo_a_later_one(store, proxy, monkeypatch, value):
    run, seen = Database.run, []

    async def with_a_rival_between_tries(db, work):
        async def one_try(connection):
            if db.url == proxy.url and proxy.lost_replies and not seen:
                seen.append(await store.aget(NS, "contested"))
                await store.aput(NS, "contested", {"text": "b"})
            return await work(connection)

        return await run(db, one_try)

    await store.aput(NS, "contested", {"text": "c"})
    monkeypatch.setattr(Database, "run", with_a_rival_between_tries)
    proxy.lose_reply_to = lambda sent: b"contested" in sent and not proxy.lost_replies
    async with SwarmStore.from_conn_string(proxy.url, index=INDEX, prepare=False) as unlucky:
        await unlucky.aput(NS, "contested", value)
        assert [item and item.value for item in seen] == [value]
        assert [(item.value, item.score) for item in await unlucky.asearch(NS, query="b")] == [({"text": "b"}, 1)]


async def test_rival_processes_keep_each_value_with_its_own_vector(store, url):
    async def churn(text):
        async with SwarmStore.from_conn_string(url, index=INDEX) as rival:
            for _ in range(8):
                await asyncio.gather(*(rival.adelete(NS, key) for key in "024"))
                await asyncio.gather(*(rival.aput(NS, key, {"text": text}, ttl=9) for key in "012345"))
                for item in await rival.asearch(NS, query="a"):
                    assert item.score == (item.value["text"] == "a")

    await asyncio.gather(*map(churn, "abc"))
    assert sorted(keys(await store.asearch(NS, query="a"))) == list("012345")


async def test_an_outage_ends_in_a_clear_error(store, proxy):
    async with SwarmStore.from_conn_string(proxy.url, retry_seconds=0.1) as cut_off:
        proxy.die()
        with pytest.raises(Unavailable):
            await cut_off.aput(NS, "k", {})


async def test_closing_waits_for_calls_under_way(store, url):
    async with SwarmStore.from_conn_string(url, index=INDEX) as brief:
        put = asyncio.create_task(brief.aput(NS, "k", {"text": "a"}))
        started = asyncio.Event()
        asyncio.get_running_loop().call_soon(started.set)
        await started.wait()
    await put
    assert keys(await store.asearch(NS, query="a")) == ["k"]
    with pytest.raises(SwarmError, match="closed"):
        await brief.aget(NS, "k")
