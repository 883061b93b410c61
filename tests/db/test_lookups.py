"""Callers who ask the same about different keys share a statement, and get only their own rows."""

import asyncio
import os
from functools import partial
from typing import TypedDict
from unittest import mock

import psycopg

from swarm.db.batches import BATCH_BYTES
from swarm.db.database import Database
from swarm.journal import reading
from tests.support.graphs import chain

COUNT_UP = "SELECT %(name)s::text, n FROM generate_series(1, %(last)s) AS numbers (n) LIMIT 1000"


async def test_a_crowd_shares_statements_and_a_bad_key_fails_alone(proxy):
    async with Database(proxy.url) as db:
        sent = []
        proxy.lose_reply_to = sent.append
        names = [f'it\'s "{n}" %s' for n in range(200)]
        asked = [db.look_up(COUNT_UP, {"name": name, "last": n % 3}) for n, name in enumerate([*names, "\0"])]
        *answers, refusal = await asyncio.gather(*asked, return_exceptions=True)
    assert list(map(sorted, answers)) == [[(name, 1), (name, 2)][: n % 3] for n, name in enumerate(names)]
    assert isinstance(refusal, psycopg.DataError)
    assert sum(b"generate_series" in each for each in sent) == 3


async def test_large_values_do_not_share_a_statement(saver):
    class State(TypedDict):
        document: bytes

    graph = chain(lambda state: {}, state=State).compile(saver)
    for name in "abc":
        await graph.ainvoke({"document": os.urandom(BATCH_BYTES)}, {"configurable": {"thread_id": name}})
    db, threads = saver.writer.db, [saver.writer.thread(name) for name in "abc"]
    layouts = [(await reading.checkpoint(db, each))[1].body.layouts for each in threads]
    with mock.patch.object(db, "fetch", wraps=db.fetch) as fetch:
        await asyncio.gather(*map(partial(reading.value_bodies, db), threads, layouts, strict=False))
    assert fetch.call_count == 3


async def test_on_cockroachdb_the_first_row_of_an_order_is_asked_for_by_itself(url):
    last = "SELECT n FROM generate_series(1, %(last)s::int8) AS numbers (n) ORDER BY n DESC LIMIT 1"
    async with Database(url) as db:
        db.is_cockroach = True
        with mock.patch.object(db, "fetch", wraps=db.fetch) as fetch:
            assert await asyncio.gather(*(db.look_up(last, {"last": n}) for n in (2, 3))) == [[(2,)], [(3,)]]
    assert [call.args[0] for call in fetch.call_args_list] == [last, last]


async def test_a_checkpoint_reads_the_same_by_itself_as_in_a_batch(saver):
    graph, config = chain(lambda state: {"log": ["a"]}).compile(saver), {"configurable": {"thread_id": "t"}}
    await graph.ainvoke({"log": []}, config)
    batched = await saver.aget_tuple(config)
    saver.writer.db.is_cockroach = True
    assert await saver.aget_tuple(config) == await saver.aget_tuple(batched.config) == batched
