"""Recomputes the figures and checks the draft against the rows, in code."""

from langgraph.types import Command

from swarm.analyst import checking
from swarm.analyst.state import State

MAX_RETURNS = 2


async def critic(state: State) -> Command[str]:
    faults = [fault for finding in state["findings"] for fault in checking.recompute(finding)]
    objections = checking.objections(state["draft"], state["findings"][0]) if state["draft"] else []
    if not objections:
        verdict = " ".join(faults) or ("the draft agrees with the rows" if state["draft"] else "no draft to check")
        return Command(goto="reporter", update={"objections": faults, "progress": [f"critic: {verdict}"]})

    update: State = {"rejections": state["rejections"] + 1, "progress": [f"critic: rejected. {' '.join(objections)}"]}
    if state["rejections"] < MAX_RETURNS:
        return Command(goto="analyst", update=update | {"objections": objections})
    # A wrong draft never ships. Without one, the report states the rows in code's own sentences.
    return Command(goto="reporter", update=update | {"objections": faults, "draft": None, "is_draft_the_models": False})
