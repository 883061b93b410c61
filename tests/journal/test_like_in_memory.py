"""Random sessions on real graphs give the same results and the same history as InMemorySaver."""

import operator
from typing import Annotated, TypedDict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph, add_messages
from langgraph.types import Command, interrupt

from loadtest import throwaway
from swarm import SwarmSaver
from tests.support.graphs import thread


def extend(items, batches):
    return [*items, *(item for batch in batches for item in batch)]


class State(TypedDict, total=False):
    edit: tuple
    messages: Annotated[list, add_messages]
    log: Annotated[list, operator.add]
    delta: Annotated[list, DeltaChannel(extend, snapshot_frequency=3)]


def edit_messages(state):
    action, place, size = state["edit"]
    messages = state.get("messages", [])
    new = AIMessage(f"{len(state['log'])}-" * size, id=f"m{len(state['log'])}")
    if not messages or action not in ("replace", "remove", "mutate"):
        return {"messages": [new]}
    old = messages[place % len(messages)]
    if action == "mutate":
        old.content += "!"
        return {"messages": [new]}
    return {"messages": [RemoveMessage(old.id) if action == "remove" else AIMessage(new.content, id=old.id)]}


def branch(name):
    def node(state):
        answer = interrupt(name) if state["edit"][0] == f"ask {name}" else name
        return {"log": [answer], "delta": [name * state["edit"][2]]}

    return node


def inner_step(state):
    return {"inner": [interrupt("inner") if state["edit"][0] == "ask inner" else "inner"]}


class Nested(TypedDict, total=False):
    edit: tuple
    inner: Annotated[list, operator.add]


def build(saver):
    nested = StateGraph(Nested).add_sequence([("one", lambda s: {"inner": ["x" * 300]}), ("two", inner_step)])
    graph = StateGraph(State).add_node("edit_messages", edit_messages).add_edge(START, "edit_messages")
    for name in ("left", "right"):
        graph.add_node(name, branch(name)).add_edge("edit_messages", name)
    graph.add_node("nested", nested.add_edge(START, "one").compile()).add_edge(["left", "right"], "nested")
    return graph.compile(saver)


edits = st.tuples(
    st.sampled_from(["add", "add", "replace", "remove", "mutate", "ask left", "ask inner"]),
    st.integers(0, 20),
    st.sampled_from([1, 100, 400]),
)
actions = st.tuples(st.sampled_from(["turn", "turn", "turn", "resume", "fork", "update", "copy"]), edits)


def describe(snapshot):
    tasks = [(task.name, [i.value for i in task.interrupts], task.result) for task in snapshot.tasks]
    return snapshot.values, snapshot.next, snapshot.metadata["step"], snapshot.metadata.get("source"), tasks


def play(savers, session, durability):
    """Takes turns among the savers, as replicas would."""
    config, seen = thread(), []
    for number, (action, edit) in enumerate(session):
        graph = build(savers[number // 2 % len(savers)])
        history = list(graph.get_state_history(config))
        past = [snapshot for snapshot in history if snapshot.metadata.get("source") == "loop"]
        if action == "turn" or not past:
            result = graph.invoke({"edit": edit, "log": ["turn"]}, config, durability=durability)
        elif action == "resume":
            result = graph.invoke(
                Command(resume="yes") if history[0].interrupts else None, config, durability=durability
            )
        elif action == "fork":
            result = graph.invoke(None, past[edit[1] % len(past)].config, durability=durability)
        else:
            change = (None, "__copy__") if action == "copy" else ({"log": ["u"], "delta": ["u"]}, "edit_messages")
            result = graph.get_state(graph.update_state(past[edit[1] % len(past)].config, *change)).values
        seen.append({key: value for key, value in result.items() if key != "__interrupt__"})
    return config, seen, [describe(snapshot) for snapshot in graph.get_state_history(config)]


@pytest.fixture(scope="module")
def replicas(server_url):
    with (
        throwaway.database(server_url) as url,
        SwarmSaver.from_conn_string(url) as one,
        SwarmSaver.from_conn_string(url) as two,
    ):
        one.setup()
        yield one, two


@settings(max_examples=40)
@given(st.lists(actions, min_size=4, max_size=9), st.sampled_from(["sync", "sync", "exit"]))
def test_same_results_and_history(replicas, session, durability):
    config, *ours = play(replicas, session, durability)
    _, *theirs = play([InMemorySaver()], session, durability)
    assert ours == theirs

    graph, copy = build(replicas[0]), thread()
    latest = describe(graph.get_state(config))
    replicas[1].prune([config["configurable"]["thread_id"]])
    replicas[1].copy_thread(config["configurable"]["thread_id"], copy["configurable"]["thread_id"])
    assert describe(graph.get_state(config)) == describe(graph.get_state(copy)) == latest
    assert len(list(graph.get_state_history(config))) == 1
