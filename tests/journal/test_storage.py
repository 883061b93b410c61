"""What is stored: how much, and whether odd or hostile state comes back safely."""

import asyncio
import os
from dataclasses import dataclass
from typing import Any, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.func import entrypoint, task
from langgraph.types import Command, interrupt

from loadtest.bench import saver_workloads
from swarm import SwarmError, SwarmSaver
from swarm.errors import BadInput, BlockedType, DamagedJournal, NotMigrated, TooLarge, Unavailable
from swarm.journal import values
from tests.support.graphs import appends, chain, thread
from tests.support.proxy import at_ports
from tests.support.waiting import free_port


class Box(TypedDict):
    item: Any


async def test_a_200_turn_chat_takes_at_most_3_mb(saver, url, postgres_only):
    assert await saver_workloads.chat_megabytes(saver, url) <= 3


async def test_state_that_does_not_change_is_not_stored_again(saver, sql):
    class State(TypedDict):
        document: bytes
        turn: int

    graph, config = chain(lambda state: {"turn": state["turn"] + 1}, state=State).compile(saver), thread()
    await graph.ainvoke({"document": os.urandom(1 << 20), "turn": 0}, config)
    [(before,)] = sql("SELECT sum(length(body)) FROM swarm_journal")
    for turn in range(10):
        await graph.ainvoke({"turn": turn}, config)
    [(after,)] = sql("SELECT sum(length(body)) FROM swarm_journal")
    assert after - before < 50_000


async def test_a_value_larger_than_any_statement_round_trips(saver, url):
    item, config = os.urandom(20 << 20), thread()
    await chain(lambda state: {"item": item}, state=Box).compile(saver).ainvoke({"item": None}, config)
    async with SwarmSaver.from_conn_string(url) as other:
        assert (await other.aget(config))["channel_values"]["item"] == item


async def test_a_value_over_the_limit_fails_and_keeps_earlier_steps(saver, monkeypatch):
    monkeypatch.setattr(values, "MAX_VALUE_BYTES", 1 << 20)
    graph, config = appends("small", "x" * (2 << 20)).compile(saver), thread()
    with pytest.raises(TooLarge):
        await graph.ainvoke({"log": []}, config, durability="sync")
    assert (await graph.aget_state(config)).values == {"log": ["small"]}


async def test_nul_round_trips_in_state_and_in_a_failure(saver):
    def fail(state):
        raise ValueError("bad\0byte")

    graph, config = chain(lambda state: {"item": "a\0b"}, fail, state=Box).compile(saver), thread()
    with pytest.raises(ValueError, match="byte"):
        await graph.ainvoke({"item": "\0"}, config)
    state = await graph.aget_state(config)
    assert state.values == {"item": "a\0b"}
    assert "byte" in state.tasks[0].error


CONSTRUCTED = []


@dataclass
class Unlisted:
    number: int

    def __post_init__(self):
        CONSTRUCTED.append(self)


async def test_an_unlisted_class_is_never_constructed_and_is_named(saver, url):
    config = thread()
    await chain(lambda state: {"item": [Unlisted(1)]}, state=Box).compile(saver).ainvoke({"item": 0}, config)
    CONSTRUCTED.clear()
    async with SwarmSaver.from_conn_string(url, serde=JsonPlusSerializer(allowed_msgpack_modules=None)) as strict:
        with pytest.raises(BlockedType, match=r"'item' holds a .*test_storage\.Unlisted"):
            await strict.aget_tuple(config)
    assert CONSTRUCTED == []


async def test_nothing_falls_back_to_pickle(saver, url):
    graph, config = chain(lambda state: {}, state=Box).compile(saver), thread()
    await graph.ainvoke({"item": "lone \ud800 surrogate"}, config)
    assert (await graph.aget_state(config)).values["item"].endswith("surrogate")
    with pytest.raises(TypeError, match="not msgpack serializable"):
        await graph.ainvoke({"item": object()}, thread())

    async with SwarmSaver.from_conn_string(url, serde=JsonPlusSerializer(pickle_fallback=True)) as careless:
        await chain(lambda state: {}, state=Box).compile(careless).ainvoke({"item": object()}, config)
    with pytest.raises(NotImplementedError, match="pickle"):
        await saver.aget_tuple(config)


async def test_an_encrypting_serializer_covers_strings_and_metadata(saver, url, sql):
    class Reverse:
        def encrypt(self, plaintext):
            return "reverse", plaintext[::-1]

        def decrypt(self, name, ciphertext):
            return ciphertext[::-1]

    config = thread() | {"metadata": {"note": "top-secret"}}
    async with SwarmSaver.from_conn_string(url, serde=EncryptedSerializer(Reverse())) as sealed:
        graph = chain(lambda state: {"item": "top-secret" * 50}, state=Box).compile(sealed)
        await graph.ainvoke({"item": "top-secret"}, config)
        assert len([each async for each in sealed.alist(config, filter={"note": "top-secret"})]) == 3
    assert not any(b"top-secret" in body for (body,) in sql("SELECT body FROM swarm_journal"))


async def test_a_missing_value_is_an_error_and_not_an_empty_state(saver, url, sql):
    config = thread()
    await appends("x" * 1000).compile(saver).ainvoke({"log": []}, config)
    sql("DELETE FROM swarm_journal WHERE kind = 'value'")
    async with SwarmSaver.from_conn_string(url) as other:
        with pytest.raises(DamagedJournal):
            await other.aget_tuple(config)


async def test_a_thread_copied_from_a_stock_saver_goes_on(saver):
    stock, config = InMemorySaver(), thread()
    await appends("a").compile(stock).ainvoke({"log": []}, config)
    for old in reversed(list(stock.list(config))):
        await saver.aput(old.parent_config or config, old.checkpoint, old.metadata, old.checkpoint["channel_versions"])
    assert await appends("a", "b").compile(saver).ainvoke({"log": []}, config) == {"log": ["a", "a", "b"]}


async def test_tenants_do_not_see_each_others_threads(saver, url):
    config = thread("same name")
    await appends("ours").compile(saver).ainvoke({"log": []}, config)
    async with SwarmSaver.from_conn_string(url, tenant="other") as other:
        assert [each async for each in other.alist(None)] == []
        assert await appends("theirs").compile(other).ainvoke({"log": []}, config) == {"log": ["theirs"]}
        await other.adelete_thread("same name")
    assert (await saver.aget(config))["channel_values"]["log"] == ["ours"]


async def test_history_pages_through_a_long_thread(saver):
    graph, config = appends(*"abcdefgh").compile(saver), thread()
    for _ in range(20):
        await graph.ainvoke({"log": []}, config)
    steps = [snapshot async for snapshot in graph.aget_state_history(config)]
    assert [snapshot.metadata["step"] for snapshot in steps] == list(range(198, -2, -1))
    page = saver.alist(config, before=steps[50].config, filter={"source": "input"}, limit=3)
    assert [each.metadata["step"] for each in [each async for each in page]] == [139, 129, 119]


def test_the_sync_form_serves_the_functional_api(url):
    calls = []

    @task
    def double(number):
        calls.append(number)
        return number * 2

    with SwarmSaver.from_conn_string(url) as saver:
        saver.setup()

        @entrypoint(checkpointer=saver)
        def flow(number):
            return double(number).result() + interrupt("add?")

        config = thread()
        flow.invoke(4, config)
        assert flow.invoke(Command(resume=1), config) == 9
    assert calls == [4]


async def test_each_form_also_serves_the_other_kind_of_graph(saver, url):
    graph = appends("a").compile(saver)
    assert await asyncio.to_thread(graph.invoke, {"log": []}, thread()) == {"log": ["a"]}
    with pytest.raises(SwarmError, match="async method"):
        saver.get_tuple(thread())
    with SwarmSaver.from_conn_string(url) as sync_form:
        assert await appends("a").compile(sync_form).ainvoke({"log": []}, thread()) == {"log": ["a"]}


def test_mistakes_get_clear_errors(url):
    with SwarmSaver.from_conn_string(url) as saver:
        with pytest.raises(NotMigrated, match="setup"):
            saver.get_tuple(thread())
        with pytest.raises(BadInput, match="thread id"):
            saver.get_tuple(thread("a\0b"))
    with pytest.raises(Unavailable, match="Cannot connect"), SwarmSaver.from_conn_string(at_ports(url, free_port())):
        pass
    with pytest.raises(BadInput) as error:
        SwarmSaver.from_conn_string("mysql://me:hunter2@host/db")
    assert "hunter2" not in str(error.value)
