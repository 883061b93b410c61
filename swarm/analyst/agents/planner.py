"""Splits the question into parts, and decides what each needs. The model decides where neither words nor schema do."""

import contextlib

from swarm.analyst.data import discovery
from swarm.analyst.language import clauses
from swarm.analyst.model import Model
from swarm.analyst.querying import follow_up
from swarm.analyst.state import Part, State
from swarm.durable.tools import as_run_user
from swarm.errors import ToolFailed, Unavailable

_NEEDS: dict[str, clauses.Need] = {"company records": "data", "outside world": "research"}
_TURNS = [
    ("system", "Say where the answer to a question is found: in the company records, or in the outside world."),
    ("user", "List the tickets that are still open."),
    ("assistant", '{"source": "company records"}'),
    ("user", "What are regulators planning?"),
    ("assistant", '{"source": "outside world"}'),
    ("user", "When did Maria join?"),
    ("assistant", '{"source": "company records"}'),
]


async def planner(state: State) -> State:
    parts = []
    for place, clause in enumerate(clauses.split(state["question"])):
        need = clauses.evident_need(clause, is_first=not place)
        is_a_follow_up = (state["earlier"] or place) and follow_up.may_be_one(clause)
        if need is None and (is_a_follow_up or await _names_a_table_or_column(clause)):
            need = "data"
        if need is None:
            choice = await Model.of_this_run().choose([*_TURNS, ("user", clause)], {"source": list(_NEEDS)})
            need = _NEEDS[choice["source"]] if choice else "data"
        parts.append(Part(text=clause, need=need))
    return {"parts": parts, "progress": [f"planner: {len(parts)} part{'s' * (len(parts) > 1)}"]}


async def _names_a_table_or_column(clause: str) -> bool:
    with contextlib.suppress(Unavailable, ToolFailed):  # diagnostics will wait for the cluster, and say why
        async with as_run_user() as tools:
            return await discovery.is_named_in(tools, clause)
    return True
