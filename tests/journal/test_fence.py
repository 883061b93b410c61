"""Who may append to a thread."""

import asyncio
import os

import psycopg
import pytest
from langgraph.checkpoint.base import empty_checkpoint

from swarm import SwarmSaver
from swarm.db.database import Database
from swarm.db.migrate import migrate
from swarm.errors import Conflict, LeaseLost, ThreadBusy
from swarm.journal.commit import Cursor, GroupCommit
from swarm.journal.records import Kind, Record, Thread
from swarm.runtime import leases
from tests.support.graphs import appends, chain, thread
from tests.support.waiting import async_until

THREAD = Thread("default", "t")
NOTE = [Record(Kind.VALUE, "ref", b"body")]


@pytest.fixture
async def db(url):
    async with Database(url) as db:
        await migrate(db)
        yield db


async def test_a_stale_writer_gets_a_conflict_and_stays_out(db, sql):
    commits, stale = GroupCommit(db), Cursor(THREAD, 0)
    await commits.append(stale, NOTE)
    await commits.append(Cursor(THREAD, 1), NOTE)
    for _ in range(2):  # the second would land on a free number
        with pytest.raises(Conflict):
            await commits.append(stale, NOTE)
    assert sql("SELECT max(seq) FROM swarm_journal") == [(2,)]


async def test_a_bad_row_or_a_conflict_fails_only_its_own_thread(db, sql, postgres_only):
    commits = GroupCommit(db)
    await commits.append(Cursor(THREAD, 0), NOTE)
    too_long_for_an_index = [Record(Kind.CHECKPOINT, "ref", b"", ns=os.urandom(4000).hex())]
    outcomes = await asyncio.gather(
        *(commits.append(Cursor(Thread("default", str(n)), 0), NOTE * 2) for n in range(20)),
        commits.append(Cursor(Thread("default", "bad"), 0), too_long_for_an_index),
        commits.append(Cursor(THREAD, 0), NOTE),
        return_exceptions=True,
    )
    assert outcomes[:20] == [None] * 20
    assert [type(outcome) for outcome in outcomes[20:]] == [psycopg.errors.ProgramLimitExceeded, Conflict]
    assert sql("SELECT count(*) FROM swarm_journal") == [(41,)]


async def test_a_commit_that_races_its_revocation_stores_nothing(db, url, sql, postgres_only):
    lease_id = await leases.register(db, ["g"], 10)
    commits, cursor = GroupCommit(db, lease_id), Cursor(THREAD, 0)
    await commits.append(cursor, NOTE)
    with psycopg.connect(url) as revoker:
        revoker.execute("UPDATE swarm_leases SET revoked = true")
        racing = commits.append(cursor, NOTE)
        await async_until(lambda: racing.done() or sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
    with pytest.raises(LeaseLost):
        await racing
    assert sql("SELECT count(*) FROM swarm_journal") == [(1,)]


async def test_replicas_take_turns_and_even_overlap(saver, url):
    config = thread()
    async with SwarmSaver.from_conn_string(url) as other:
        for turn in range(6):
            state = await appends(f"{turn}" * 500).compile((saver, other)[turn % 2]).ainvoke({"log": []}, config)
        assert [item[0] for item in state["log"]] == list("012345")
        latest = (await saver.aget_tuple(config)).config
        await asyncio.gather(*((saver, other)[n % 2].aput_writes(latest, [("log", n)], f"{n:02}") for n in range(20)))
    assert [value for _, _, value in (await saver.aget_tuple(config)).pending_writes] == list(range(20))


async def test_the_latest_checkpoint_is_the_last_written_whatever_its_clock(saver):
    config = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}
    behind, ahead = empty_checkpoint(), empty_checkpoint()
    await saver.aput(await saver.aput(config, ahead, {}, {}), behind, {}, {})
    assert (await saver.aget(config))["id"] == behind["id"] < ahead["id"]


async def test_a_standalone_saver_refuses_a_thread_with_an_active_run(saver, db):
    graph, config = appends("a").compile(saver), thread("t")
    await graph.ainvoke({"log": []}, config)
    [(head,)] = await db.fetch("SELECT max(seq) FROM swarm_journal")
    await GroupCommit(db).append(Cursor(THREAD, head, "run", attempt=1), [Record(Kind.CLAIM, "run")])
    for refused in (graph.aupdate_state(config, {"log": ["x"]}), saver.adelete_thread("t"), saver.aprune(["t"])):
        with pytest.raises(ThreadBusy):
            await refused
    assert (await graph.aget_state(config)).values == {"log": ["a"]}


@pytest.mark.parametrize("strategy", ["keep_latest", "delete"])
async def test_a_writer_survives_a_deletion_of_what_it_builds_on(saver, url, strategy):
    config = thread("t")
    async with SwarmSaver.from_conn_string(url) as other:

        async def meddle(state):
            await chain(lambda state: {"log": ["rival"]}).compile(other).ainvoke({"log": []}, config)
            await other.aprune(["t"], strategy=strategy)
            return {"log": ["b" * 500]}

        graph = chain(lambda state: {"log": ["a" * 500]}, meddle).compile(saver)
        await graph.ainvoke({"log": []}, config, durability="sync")
        assert (await other.aget(config))["channel_values"]["log"] == ["a" * 500, "b" * 500]
