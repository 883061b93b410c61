import importlib
import json

import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph

from loadtest import throwaway
from tests.support.fleet import GRAPHS
from tests.support.graphs import Log
from tests.support.graphs import thread as config_of


@pytest.fixture
def graphs(site, monkeypatch):
    monkeypatch.setenv("WITNESS_FOLDER", str(site.folder))
    monkeypatch.syspath_prepend(GRAPHS.parent)
    served, fixtures = map(importlib.import_module, ["served", "fixtures"])
    monkeypatch.setattr(importlib.import_module("witness"), "FOLDER", site.folder)
    return {"asks": fixtures.asks, "chat": fixtures.chat, "nested": served.nested}


@pytest.fixture
def stock(server_url, postgres_only):
    with throwaway.database(server_url) as url, PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
        saver.url = url
        yield saver


def imported(site, stock, graph, *more):
    done = site.swarm("import", "--graph", graph, "--json", *more, env={"SWARM_IMPORT_URL": stock.url}, check=False)
    return json.loads(done.stdout)


@pytest.mark.slow
def test_a_thread_paused_in_a_subgraph_resumes_here(site, sdk, stock, graphs):
    for name in ("by sdk", "by command"):
        graphs["nested"].compile(stock).invoke({"hold": "ask"}, config_of(name))
    assert [each["is_paused"] for each in imported(site, stock, "nested")] == [True, True]
    assert sdk.threads.get("by sdk")["status"] == "interrupted"
    done = {"hold": "ask", "anything": "yes", "log": ["after"]}
    assert sdk.runs.wait("by sdk", "nested", command={"resume": "yes"}) == done
    assert site.json("run", "nested", "--thread", "by command", "--resume", '"yes"', "--wait")["values"] == done
    assert all("left as it is" in each["problem"] for each in imported(site, stock, "nested"))


def test_history_is_whole_and_a_second_import_catches_up(site, sdk, stock, graphs):
    chat, config = graphs["chat"].compile(stock), config_of("old chat")
    for turn, new_checkpoints in [("one", 3), ("two", 3), (None, 0)]:
        if turn:
            chat.invoke({"messages": [turn]}, config)
        assert [each["checkpoints"] for each in imported(site, stock, "chat")] == [new_checkpoints]
    theirs = [[message.content for message in state.values["messages"]] for state in chat.get_state_history(config)]
    ours = [
        [message["content"] for message in state["values"]["messages"]] for state in sdk.threads.get_history("old chat")
    ]
    assert ours == theirs
    assert len(sdk.runs.wait("old chat", "chat", input={"messages": ["three"]})["messages"]) == 6


def test_a_breakpoint_is_a_pause_until_the_source_goes_on(site, sdk, stock, graphs):
    chat, config = graphs["chat"].compile(stock, interrupt_before=["reply"]), config_of("stopped")
    for input, status in [({"messages": ["hi"]}, "interrupted"), (None, "idle")]:
        chat.invoke(input, config)
        assert [each["is_paused"] for each in imported(site, stock, "chat")] == [status == "interrupted"]
        assert sdk.threads.get("stopped")["status"] == status


@pytest.mark.parametrize("defer", [False, True])
def test_so_is_one_before_a_join(site, stock, defer):
    builder = StateGraph(Log)
    for name in "ab":
        builder.add_node(name, lambda state: {}).add_edge(START, name)
    builder.add_node("last", lambda state: {}, defer=defer).add_edge(["a", "b"], "last")
    graph = builder.compile(stock, interrupt_before=["last"])
    for input, is_paused in [({"log": []}, True), (None, False)]:
        graph.invoke(input, config_of(f"joined {defer}"))
        assert [each["is_paused"] for each in imported(site, stock, "chat")] == [is_paused]


def test_a_subgraph_that_reaches_the_source_late_is_imported(site, stock, graphs):
    graphs["nested"].compile(stock, interrupt_before=["after"]).invoke({"log": []}, config_of("late"))
    stock.conn.execute("UPDATE checkpoints SET thread_id = 'not yet' WHERE checkpoint_ns <> ''")
    imported(site, stock, "nested", "--thread", "late")
    stock.conn.execute("UPDATE checkpoints SET thread_id = 'late'")
    assert [(each["checkpoints"], each["problem"]) for each in imported(site, stock, "nested")] == [(3, None)]


def test_nothing_is_copied_of_a_thread_that_is_left_out(site, stock, graphs):
    graphs["chat"].compile(stock).invoke({"messages": ["hi"]}, config_of("pickled"))
    stock.conn.execute("UPDATE checkpoint_blobs SET type = 'pickle' WHERE channel = 'messages'")
    assert "'pickle'" in imported(site, stock, "chat")[0]["problem"]
    assert site.rows("SELECT 1 FROM swarm_journal WHERE thread_id = 'pickled'") == []
