"""Offers a remembered report before any work is done."""

import contextlib

from langgraph.graph import END
from langgraph.types import Command, interrupt

from swarm.analyst.language import clauses
from swarm.analyst.memory import offers, savings, store
from swarm.analyst.querying import follow_up
from swarm.analyst.state import State
from swarm.durable.tools import as_run_user
from swarm.errors import ToolFailed, Unavailable
from swarm.journal.attempt import current_attempt


async def memory_gateway(state: State) -> Command[str]:
    question, wish = clauses.clean(state.get("question")), state.get("memory")
    earlier = next((each for each in reversed(state.get("findings", [])) if not each.problem), state.get("earlier"))
    is_a_follow_up = earlier and follow_up.may_be_one(question)
    offer = None if wish == "refresh" or is_a_follow_up else await _best_offer(question)
    if offer and wish == "ask":
        wish = interrupt(offer.description)
    if offer and wish == "reuse":
        attempt = current_attempt()
        await savings.record(
            attempt.writer.db, attempt.cursor.thread.tenant, attempt.run_id, offer.description["run_id"]
        )
        news = {"run_id": str(attempt.run_id), "reused": True, "offer": offer.description}
        reused: State = {"answer": offer.remembered.answer | news, "findings": offer.remembered.findings}
        return Command(goto=END, update=reused | {"progress": ["memory gateway: reusing a remembered report"]})

    fresh_start: State = {
        "question": question,
        "offer": offer.description if offer else None,
        "earlier": earlier,
        "status": None,
        "slow_queries": None,
        "waiting_since": None,
        "failure": None,
        "findings": [],
        "passages": [],
        "research_gaps": [],
        "draft": None,
        "missed_deadline": None,
        "reviews": [],
        "rejections": 0,
        "faults": [],
        "unanswered": [],
    }
    line = "a remembered report is on offer (--reuse takes it)" if offer and not wish else "working it out afresh"
    return Command(goto="planner", update=fresh_start | {"progress": [f"memory gateway: {line}"]})


async def _best_offer(question: str) -> offers.Offer | None:
    attempt = current_attempt()
    db, reader = attempt.writer.db, store.Reader(attempt.user_id, attempt.cursor.thread.tenant)
    if nominees := await store.nominate(db, reader, question, attempt.settings.memory_threshold):
        with contextlib.suppress(Unavailable, ToolFailed):  # diagnostics will wait for the cluster, and say why
            async with as_run_user() as tools:
                return await anext(offers.among(db, tools, reader, question, nominees), None)
    return None
