"""Ask: investigations, each a thread of questions and reports."""

from typing import Annotated, Literal
from uuid import UUID

from fastapi import Form, Query, Request, Response

from swarm.analyst import conversations
from swarm.analyst.conversations import GRAPH
from swarm.analyst.export import blocks
from swarm.analyst.language.clauses import clean
from swarm.analyst.memory import store
from swarm.errors import Conflict, ThreadBusy
from swarm.runtime import threads
from swarm.runtime.queue import STATUSES
from swarm.server.pages import starters
from swarm.server.pages.guard import page_router
from swarm.server.pages.rendering import go_to, link, page
from swarm.server.routing import Who

router = page_router()

HISTORY = 20
AGENTS = {
    "memory_gateway": "Memory",
    "planner": "Planner",
    "router": "Router",
    "diagnostics": "Diagnostics",
    "sql_specialist": "SQL",
    "research": "Research",
    "analyst": "Analyst",
    "critic": "Critic",
    "reporter": "Report",
}
Field = Annotated[str, Form()]

_OFFER_GONE = "The investigation has gone on since this offer. Reload the page to see where it is."


@router.get("/ask")
async def ask_page(request: Request, who: Who, thread: str = "") -> Response:
    history = await conversations.recent(who.runs, HISTORY)
    if not thread:
        who.user.require("ask")
        return page(request, "ask", history=history, starters=await starters.for_user(who.db, who.user))
    turns = await conversations.turns(who.runs, thread)
    is_working = not turns[-1].run.has_ended
    return page(
        request,
        "conversation",
        thread=thread,
        history=history,
        turns=turns,
        agents=AGENTS,
        blocks_of=blocks.of,
        is_own=(await who.threads.get(thread)).user_id == who.user.user_id and "ask" in who.user.roles,
        is_working=is_working,
        is_served=not is_working or await who.services.pulses.is_served(GRAPH),
        remembered=set(map(str, await store.kept(who.db, store.Reader.of(who.user), _reports(turns)))),
    )


@router.get("/history")
async def history_page(request: Request, who: Who, limit: Annotated[int, Query(ge=1, le=6400)] = 50) -> Response:
    found = await conversations.recent(who.runs, limit)
    return page(request, "history", history=found[:HISTORY], investigations=found, limit=limit)


@router.post("/ask")
async def ask(request: Request, who: Who, key: Field, question: Field = "", thread: Field = "") -> Response:
    """`key` is the form's own, so that sending it twice asks once."""
    asked = {"question": clean(question), "memory": "ask"}
    await who.services.backlog.admit(who.user.tenant)
    try:
        run_id = await who.runs.start(GRAPH, asked, thread_id=thread or None, idempotency_key=f"{key} {question}")
    except ThreadBusy:
        raise ThreadBusy("The last question is still being answered. Wait for it, or cancel it.") from None
    return go_to(request, link("ask", thread=thread or run_id))


@router.post("/ask/offer")
async def answer_offer(
    request: Request, who: Who, run_id: Annotated[UUID, Form()], choice: Annotated[Literal["reuse", "refresh"], Form()]
) -> Response:
    """The choice is bound to the offer that was shown: the thread may have gone on to another, in another tab."""
    run = await who.runs.for_change(run_id)
    result = await who.runs.result(run) if (run.graph, run.status) == (GRAPH, "interrupted") else None
    if not (result and result.interrupts):
        raise Conflict(_OFFER_GONE)
    try:
        await who.runs.resume(GRAPH, {result.interrupts[0]["id"]: choice}, thread_id=run.thread_id)
    except Conflict:
        raise Conflict(_OFFER_GONE) from None
    return go_to(request, link("ask", thread=run.thread_id))


@router.post("/ask/delete")
async def delete(request: Request, who: Who, thread: Field) -> Response:
    row = await who.threads.for_change(thread)
    runs = await who.runs.of_thread(thread, STATUSES, limit=100_000)
    await store.forget_any(who.db, store.Reader(row.user_id, row.tenant), [run.run_id for run in runs])
    await threads.delete(who.db, row.thread)
    return go_to(request, link("ask"))


def _reports(turns: list[conversations.Turn]) -> list[UUID]:
    """The run that made each: for a reused report, an earlier one."""
    return [
        UUID(turn.answer["offer"]["run_id"]) if turn.answer["reused"] else turn.run.run_id
        for turn in turns
        if turn.answer
    ]
