"""A `command` that resumes a thread whose run waits for an approval. It is `swarm approve`, with the same role."""

from typing import Any, NamedTuple
from uuid import UUID

from swarm.errors import BadInput, Conflict
from swarm.runtime.admission import by_interrupt_id
from swarm.runtime.queue import AT_REST
from swarm.runtime.runs import Run
from swarm.server.requests import Command
from swarm.server.services import Caller

# By time, so that a repeated request gets the events that the first would have.
_PAUSE = """
SELECT coalesce(max(seq), 0) FROM swarm_journal
WHERE tenant = %(tenant)s AND thread_id = %(thread)s AND ref = %(run)s AND kind = 'result' AND created_at <= %(at)s
"""


class Decided(NamedTuple):
    run: Run
    after: int


async def decide(who: Caller, thread_id: str, command: Command, decision: UUID) -> Decided | None:
    """None if the thread waits for no such thing."""
    if command.resume is None:
        return None
    if who.idempotency_key and (earlier := await who.inbox.decided_under(decision)):
        run = await who.runs.get(earlier[0].run_id)
        if run.thread_id != thread_id:
            raise Conflict(f"The idempotency key was used for another request, by run {run.run_id}.")
        answers = by_interrupt_id(command.resume, {str(item.id) for item in earlier}, thread_id)
    elif resting := await who.runs.of_thread(thread_id, AT_REST, limit=1):
        [run] = resting
        open_ids = {str(item.id) for item in await who.inbox.asked_by(run.run_id) if item.kind == "approval"}
        if not open_ids:
            reason = "its child runs" if run.status == "waiting" else "an operator"
            raise Conflict(f"Run {run.run_id} is waiting for {reason}. A command cannot answer that.")
        answers = by_interrupt_id(command.resume, open_ids, thread_id)
    else:
        return None

    if command.update or command.goto:
        raise BadInput("A command that decides an approval takes no update and no goto.")
    verdicts = {UUID(item_id): _verdict(answer) for item_id, answer in answers.items()}
    items = [await who.inbox.decide(item_id, *verdict, decision) for item_id, verdict in verdicts.items()]
    [(after,)] = await who.db.fetch(_PAUSE, run.thread.params | {"run": str(run.run_id), "at": items[0].decided_at})
    return Decided(await who.runs.get(run.run_id), after)


def _verdict(answer: Any) -> tuple[bool, str | None]:
    """Nothing is taken for a yes on the strength of being truthy."""
    match answer:
        case bool():
            return answer, None
        case {"approved": bool(approved), **rest} if rest.keys() <= {"note"} and isinstance(rest.get("note", ""), str):
            return approved, answer.get("note")
    raise BadInput('Answer an approval with true, false, or {"approved": true, "note": "..."}.')
