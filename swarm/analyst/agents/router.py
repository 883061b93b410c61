"""Sends the question only to the agents that it needs."""

from langgraph.types import Command

from swarm.analyst.state import State

_FIRST_AGENT = {"data": "diagnostics", "cluster": "diagnostics", "research": "research"}


async def router(state: State) -> Command[str]:
    agents = sorted({_FIRST_AGENT[part.need] for part in state["parts"]})
    return Command(goto=agents, update={"progress": [f"router: to {' and '.join(agents)}"]})
