"""Offers a remembered report before any work is done."""

from typing import Any

from langgraph.graph import END
from langgraph.types import Command, interrupt

from swarm.analyst import memory
from swarm.analyst.language import clauses
from swarm.analyst.state import State
from swarm.durable.tools import as_run_user
from swarm.errors import ToolFailed, Unavailable
from swarm.journal.attempt import current_attempt


async def memory_gateway(state: State) -> Command[str]:
    question = clauses.clean(state.get("question"))
    wish = state.get("memory")
    offer = None if wish == "refresh" else await _best_offer(question)
    if offer and wish == "ask":
        wish = interrupt(memory.describe(offer))
    if offer and wish == "reuse":
        answer = offer["answer"] | {
            "run_id": str(current_attempt().run_id),
            "reused": True,
            "offer": memory.describe(offer),
        }
        return Command(goto=END, update={"answer": answer, "progress": ["memory gateway: reusing a remembered report"]})

    fresh_start: State = {
        "question": question,
        "offer": offer and memory.describe(offer),
        "status": None,
        "slow_queries": None,
        "waiting_since": None,
        "failure": None,
        "findings": [],
        "passages": [],
        "draft": None,
        "objections": [],
        "rejections": 0,
        "is_draft_the_models": False,
    }
    line = "a remembered report is on offer (--reuse takes it)" if offer and not wish else "working it out afresh"
    return Command(goto="planner", update=fresh_start | {"progress": [f"memory gateway: {line}"]})


async def _best_offer(question: str) -> dict[str, Any] | None:
    attempt = current_attempt()
    db = attempt.writer.db
    if not (nominated := await memory.nominees(db, attempt.user_id, question, attempt.settings.memory_threshold)):
        return None
    try:
        async with as_run_user() as tools:
            return next(iter(await memory.offers(db, tools, attempt.user_id, question, nominated)), None)
    except (Unavailable, ToolFailed):
        return None  # diagnostics will wait for it, and say why
