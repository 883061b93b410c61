"""Searches the user's own library of notes."""

from swarm.analyst import library
from swarm.analyst.state import State, asked
from swarm.journal.attempt import current_attempt


async def research(state: State) -> State:
    attempt = current_attempt()
    passages = await library.search(attempt.writer.db, attempt.user_id, asked(state["parts"], "research"))
    sources = ", ".join(dict.fromkeys(passage.source for passage in passages))
    found = f"{len(passages)} passages from {sources}" if passages else "nothing in your notes"
    return {"passages": passages, "progress": [f"research: {found}"]}
