"""Rules and versions, on a standalone saver."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import Send

from swarm import Immutable, Invariant, Transient, Transitions, Upgrade, govern
from swarm.errors import BadInput, Conflict, NewerState, RuleViolation
from tests.support.graphs import chain, thread


class Order(TypedDict, total=False):
    id: str
    status: str
    spent: Annotated[int, operator.add]
    secret: str
    other: int


RULES = [
    Transitions("status", {"new": ["paid"], "paid": []}),
    Invariant("spent", "within budget", lambda order: order["spent"] <= 10),
    Immutable("id"),
    Transient("secret"),
]
NEW = {"id": "1", "status": "new"}


def ruled(saver, *updates):
    return govern(chain(*(lambda state, u=u: u for u in updates), state=Order).compile(saver), rules=RULES)


@pytest.mark.parametrize(
    ("update", "message"),
    [
        ({"status": "new"}, "Node 'n1' broke a rule on 'status': it may not go from 'paid' to 'new' (Transitions)"),
        ({"spent": 11}, "Node 'n1' broke a rule on 'spent': 'within budget' does not hold (Invariant)"),
        ({"id": "2"}, "Node 'n1' broke a rule on 'id': it may not change from '1' to '2' (Immutable)"),
    ],
)
async def test_a_violation_stops_the_run_and_is_not_stored(saver, update, message):
    graph, config = ruled(saver, {"status": "paid"}, update, {"other": 1}), thread()
    with pytest.raises(RuleViolation) as error:
        await graph.ainvoke(NEW, config)
    assert str(error.value).startswith(message)
    state = await graph.aget_state(config)
    assert (state.values, state.next) == ({"id": "1", "status": "paid", "spent": 0}, ("n1",))
    mended = ruled(saver, {"status": "paid"}, {"spent": 1}, {"other": 1})
    assert await mended.ainvoke(None, config) == {"id": "1", "status": "paid", "spent": 1, "other": 1}


async def test_parallel_writes_are_judged_together(saver):
    builder = StateGraph(Order).add_node("spend", lambda state: {"spent": 6})
    builder.add_conditional_edges(START, lambda state: [Send("spend", {}), Send("spend", {})])
    with pytest.raises(RuleViolation, match="Node 'spend' broke a rule on 'spent'"):
        await govern(builder.compile(saver), rules=RULES).ainvoke(NEW, thread())


async def test_input_and_subgraphs_and_sync_calls_obey(saver):
    with pytest.raises(RuleViolation, match="The input broke a rule on 'status'"):
        await asyncio.to_thread(ruled(saver, {}).invoke, {"status": "stolen"}, thread())
    outer = StateGraph(Order).add_node("inner", ruled(None, {"id": "2"}, {"id": "1"})).add_edge(START, "inner")
    with pytest.raises(RuleViolation, match="Node 'n0'"):
        await outer.compile(saver).ainvoke(NEW, thread())
    with pytest.raises(BadInput, match="sync"):
        await ruled(saver, {}).ainvoke(NEW, thread(), durability="exit")
    with pytest.raises(BadInput, match="'staus'"):
        govern(ruled(saver, {}), rules=[Immutable("staus")])


async def test_a_transient_field_reaches_later_nodes_and_never_the_database(saver, sql):
    nodes = [lambda state: {"secret": state["secret"] + "-more"}, lambda state: {"other": len(state["secret"])}]
    nodes[1] = chain(nodes[1], state=Order).compile()
    graph, config = govern(chain(*nodes, state=Order).compile(saver), rules=RULES), thread()
    assert (await graph.ainvoke({"secret": "hunter2"}, config))["other"] == 12
    assert "secret" not in (await graph.aget_state(config)).values
    assert not any(b"hunter2" in body for (body,) in sql("SELECT body FROM swarm_journal"))


async def test_manual_updates_obey_and_a_stale_one_gets_a_conflict(saver):
    graph, config = ruled(saver, {"other": 1}), thread()
    await graph.ainvoke(NEW, config)
    seen = (await graph.aget_state(config)).config
    with pytest.raises(RuleViolation, match="An update broke a rule on 'id'"):
        await graph.aupdate_state(seen, {"id": "2"})
    assert (await graph.aget_state(config)).values["id"] == "1"
    outcomes = await asyncio.gather(
        *(graph.aupdate_state(seen, {"other": n}) for n in range(5)), return_exceptions=True
    )
    [winner] = [n for n, outcome in enumerate(outcomes) if not isinstance(outcome, Conflict)]
    assert (await graph.aget_state(config)).values["other"] == winner


class Old(TypedDict, total=False):
    euros: int
    tips: Annotated[list, operator.add]


class New(TypedDict, total=False):
    cents: int
    extras: Annotated[list, operator.add]
    currency: str


UPGRADES = {
    1: Upgrade(rename_fields={"euros": "cents"}, convert={"cents": lambda euros: euros * 100}, rename_nodes={"a": "b"}),
    2: Upgrade(
        rename_fields={"tips": "extras"}, defaults={"currency": "EUR"}, rename_nodes={"b": "tip", "slow": "fee"}
    ),
}


async def test_values_pending_writes_and_nodes_are_upgraded_together(saver):
    ran = []

    async def failing(state):
        await asyncio.sleep(0.05)
        raise ConnectionError

    def build(state, nodes):
        builder = StateGraph(state).add_node("last", lambda state: ran.append("last"))
        for name, node in nodes.items():
            builder.add_node(name, node).add_edge(START, name)
        return builder.add_edge(list(nodes), "last").compile(saver)

    async def tip(state):
        ran.append("tip")
        return {"tips": ["tip"]}

    config, old = thread(), build(Old, {"a": tip, "slow": failing})
    with pytest.raises(ConnectionError):
        await old.ainvoke({"euros": 5}, config)
    paused_at = (await old.aget_state(config)).config

    new = govern(build(New, {"tip": tip, "fee": lambda state: {"extras": ["fee"]}}), version=3, upgrades=UPGRADES)
    state = await new.aget_state(config)
    assert (state.config["configurable"]["checkpoint_id"], state.next) == (
        paused_at["configurable"]["checkpoint_id"],
        ("fee",),
    )
    expected = {"cents": 500, "extras": ["fee", "tip"], "currency": "EUR"}
    assert await new.ainvoke(None, config) == (await new.aget_state(config)).values == expected
    assert ran == ["tip", "last"]
    assert [each.values.get("cents") async for each in new.aget_state_history(config)] == [500, 500, 500, None]
    with pytest.raises(NewerState):
        await govern(old).ainvoke(None, config)
    with pytest.raises(BadInput, match="upgrade"):
        govern(old, version=2)
