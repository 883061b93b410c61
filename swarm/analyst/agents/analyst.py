"""Phrases the answer. The model sees a few rows as sentences, and has no tools."""

from swarm.analyst import facts, model
from swarm.analyst.state import State

MAX_TOKENS = 200

_TURNS = [
    (
        "system",
        "Answer the question in one sentence, using only the facts. Keep every name and number exactly as given, "
        "in the same order. Add no other names, numbers, units or reasons.",
    ),
    (
        "user",
        "Question: Which two depots had the most parcels?\n"
        "Facts: Highest total parcels: Harbour with 5,120 and Hilltop with 4,007.",
    ),
    ("assistant", "Harbour had the most parcels with 5,120, followed by Hilltop with 4,007."),
    ("user", "Question: What is the average weight?\nFacts: The average weight is 12.75."),
    ("assistant", "The average weight is 12.75."),
]


async def analyst(state: State) -> State:
    finding = next(iter(state["findings"]), None)
    if finding is None or not facts.facts_of(finding):
        return {"draft": None}  # a model that is given no figures makes some up
    request = f"Question: {finding.question}\nFacts: {facts.summary(finding)}"
    if state["objections"]:
        request += f"\nAn earlier answer was rejected: {state['draft']}\nThe reasons: {' '.join(state['objections'])}"
    draft = await model.write([*_TURNS, ("user", request)], MAX_TOKENS) or "(no complete answer)"
    return {"draft": draft, "is_draft_the_models": True, "progress": [f"analyst: draft {state['rejections'] + 1}"]}
