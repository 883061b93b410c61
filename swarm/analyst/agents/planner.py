"""Splits the question into parts, and decides what each needs. The model decides where the words do not."""

from swarm.analyst import model
from swarm.analyst.language import clauses
from swarm.analyst.state import Part, State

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
        if need is None:
            choice = await model.choose([*_TURNS, ("user", clause)], {"source": list(_NEEDS)})
            need = _NEEDS[choice["source"]] if choice else "data"
        parts.append(Part(text=clause, need=need))
    return {"parts": parts, "progress": [f"planner: {len(parts)} part{'s' * (len(parts) > 1)}"]}
