from typing import Annotated, TypedDict

import ormsgpack
import pytest
from langgraph.channels import DeltaChannel
from langgraph.types import Command, interrupt

from swarm.errors import BadInput
from swarm.journal import retention
from tests.support.graphs import appends, chain, thread


class Deltas(TypedDict):
    log: Annotated[list, DeltaChannel(lambda items, batches: [*items, *(x for batch in batches for x in batch)])]


async def test_deleting_leaves_no_content_and_a_tombstone_for_every_gap(saver, sql, monkeypatch):
    monkeypatch.setattr(retention, "BATCH_ROWS", 7)
    for _ in range(3):
        await appends("secret", "secret" * 100).compile(saver).ainvoke({"log": []}, thread("t"))
    await saver.adelete_thread("t")

    rows = sql("SELECT seq, kind, body FROM swarm_journal ORDER BY seq")
    assert {kind for _, kind, _ in rows} == {"stub", "tombstone"}
    assert not any(b"secret" in body for *_, body in rows)
    named = [seq for _, kind, body in rows if kind == "tombstone" for seq in ormsgpack.unpackb(body)[0]]
    assert sorted(named + [seq for seq, *_ in rows]) == list(range(1, rows[-1][0] + 1))
    assert await appends("new").compile(saver).ainvoke({"log": []}, thread("t")) == {"log": ["new"]}


async def test_pruning_frees_space_and_spares_a_pause(saver, sql):
    nodes = [lambda state: {"log": ["x" * 1000]}] * 20
    graph = chain(*nodes, lambda state: {"log": [interrupt("go?")]}).compile(saver)
    await graph.ainvoke({"log": []}, thread("t"))
    [(before,)] = sql("SELECT count(*) FROM swarm_journal")
    await saver.aprune(["t"])
    assert sql("SELECT count(*) FROM swarm_journal")[0][0] < before / 2
    assert await graph.ainvoke(Command(resume="yes"), thread("t")) == {"log": ["x" * 1000] * 20 + ["yes"]}


async def test_deleting_a_run_spares_the_chain_of_a_delta_channel(saver):
    graph = chain(lambda state: {"log": ["step"]}, state=Deltas).compile(saver)
    for run in ("first", "second"):
        await graph.ainvoke({"log": [run]}, thread("t") | {"metadata": {"run_id": run}})
    await saver.adelete_for_runs(["first"])
    assert {each.metadata["run_id"] async for each in saver.alist(thread("t"))} == {"second"}
    assert (await graph.aget_state(thread("t"))).values == {"log": ["first", "step", "second", "step"]}


async def test_an_unknown_strategy_deletes_nothing(saver):
    await appends("a").compile(saver).ainvoke({"log": []}, thread("t"))
    with pytest.raises(BadInput):
        await saver.aprune(["t"], strategy="keep_last")
    assert len([each async for each in saver.alist(thread("t"))]) == 3
