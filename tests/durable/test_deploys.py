"""Threads that pause on one version of a graph, and go on under the next."""

import json

from tests.support.waiting import until

GRAPH = """
from dataclasses import dataclass
from typing import TypedDict
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from swarm import Upgrade, approval, govern

@dataclass
class {money}:
    cents: int

State = TypedDict("State", {{"{field}": int, "how": str, "answers": list, "money": {money}}}, total=False)

def decide(state):
    first = interrupt("ok?") if state["how"] == "interrupt" else approval(state["{field}"]).status
    return {{"answers": [first]}}

def last(state):
    return {{"answers": [*state["answers"], approval("and then?").status if state["how"] == "twice" else {version}]}}

inner = StateGraph(State).add_node(decide).add_edge(START, "decide").compile()
builder = StateGraph(State).add_node("wrap", lambda state: {{"money": {money}(1)}} if state["how"] == "typed" else {{}})
builder.add_node("{node}", decide).add_node("{node}_inside", inner).add_node(last).add_edge(START, "wrap")
builder.add_conditional_edges("wrap", lambda state: "{node}_inside" if state["how"] == "inside" else "{node}")
builder.add_edge("{node}", "last").add_edge("{node}_inside", "last")
upgrade = Upgrade(rename_fields={{"amount": "cents"}}, rename_nodes={{"ask": "review", "ask_inside": "review_inside"}})
graph = builder.compile() if {version} == 1 else govern(builder.compile(), version=2, upgrades={{1: upgrade}})
"""


def deploy(office, version, **env):
    names = (
        {"field": "amount", "node": "ask", "money": "Money"}
        if version == 1
        else {"field": "cents", "node": "review", "money": "Cash"}
    )
    folder = office.folder / f"v{version}"
    folder.mkdir(exist_ok=True)
    (folder / "app.py").write_text(GRAPH.format(version=version, **names))
    (folder / "langgraph.json").write_text(json.dumps({"graphs": {"app": "./app.py:graph"}}))
    return office.worker(folder / "langgraph.json", **env)


def retire(worker):
    worker.terminate()
    assert worker.wait() == 0


def test_a_deploy_with_renamed_fields_nodes_and_classes(office):
    old = deploy(office, 1)
    runs = {
        how: office.start("app", {"amount": 5, "how": how}, thread_id=how)
        for how in ("once", "twice", "typed", "inside")
    }
    asked = {how: office.asked(run_id)[0] for how, run_id in runs.items()}
    office.finish(office.start("app", {"amount": 5, "how": "interrupt"}, thread_id="interrupt"))
    retire(old)

    new = deploy(office, 2)
    for item in asked.values():
        office.call(office.desk.approve(item.id))
    assert office.finish(runs["once"])[1].values == {"cents": 5, "how": "once", "answers": ["approved", 2]}
    resumed = office.call(office.runs.resume("app", "yes", thread_id="interrupt"))
    assert office.finish(resumed)[1].values["answers"] == ["yes", 2]
    assert "'money' holds a app.Money" in office.reaches(runs["typed"], "parked").error
    assert "subgraph 'ask_inside'" in office.reaches(runs["inside"], "parked").error
    [second] = office.asked(runs["twice"])
    retire(new)

    # Back on the old version, what was parked goes on, and what the new one has touched is left alone.
    deploy(office, 1)
    office.call(office.desk.approve(second.id))
    until(lambda: office.rows("SELECT 1 FROM swarm_runs WHERE min_version = 2 AND status = 'pending'"))
    attempts = office.run(runs["twice"]).attempts
    for how in ("typed", "inside"):
        office.call(office.runs.retry(runs[how]))
        assert office.finish(runs[how])[1].values["answers"] == ["approved", 1]
    assert office.run(runs["twice"]).attempts == attempts
    deploy(office, 2)
    assert office.finish(runs["twice"])[1].values["answers"] == ["approved", "approved"]
