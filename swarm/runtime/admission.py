"""What a request for a run must pass before it is queued, whether it comes from a client, the server or a graph."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping
from typing import Any
from uuid import UUID

from pydantic_core import to_jsonable_python

from swarm.db.database import Database
from swarm.errors import BadInput, Conflict, TooLarge
from swarm.journal.records import Thread, identifier
from swarm.settings import Budget

MAX_REQUEST_BYTES = 8 << 20
MAX_SECONDS = 1e9
MAX_PRIORITY = 1000

_INTERRUPT_ID = re.compile(r"[0-9a-f]{32}|[0-9a-f-]{36}")  # LangGraph's, or that of one of our waits

_FAILED_AFTER_ACTING = """
WITH thread AS NOT MATERIALIZED (
    SELECT seq, kind, ns, run_id FROM swarm_journal WHERE tenant = %(tenant)s AND thread_id = %(thread)s
)
SELECT r.run_id FROM swarm_runs AS r
WHERE r.run_id = (SELECT CASE WHEN kind = 'result' THEN run_id::uuid END FROM thread ORDER BY seq DESC LIMIT 1)
  AND r.run_id <> %(run)s AND r.status IN ('error', 'timeout') AND EXISTS (
    SELECT 1 FROM thread
    WHERE kind = 'call' AND seq > (SELECT max(seq) FROM thread WHERE kind = 'checkpoint' AND ns = '')
)
"""
_GRAPH = "SELECT 1 FROM swarm_graphs WHERE graph = %(graph)s LIMIT 1"


def run_options(
    retries: int, timeout: float | None, budget: Budget | Mapping[str, float] | None = None
) -> dict[str, Any]:
    if not 0 <= retries <= 1000 or not (timeout is None or 0 < timeout < MAX_SECONDS):
        raise BadInput("retries is 0 to 1,000, and timeout a positive number of seconds.")
    try:
        limits = {} if budget is None else {"budget": Budget.model_validate(budget).limits}
    except ValueError:
        raise BadInput("A budget has positive numbers for any of tokens, money, seconds and steps.") from None
    return {"retries": retries, "timeout": timeout} | limits


def encode_request(request: dict[str, Any]) -> bytes:
    try:
        body = json.dumps(to_jsonable_python(request)).encode()
    except ValueError as error:
        raise BadInput(f"A run's input must be JSON data: {error}") from None
    if len(body) > MAX_REQUEST_BYTES:
        raise TooLarge(f"A run's input is at most {MAX_REQUEST_BYTES >> 20} MiB of JSON.")
    return body


def fingerprint(*sent: Any) -> str:
    return hashlib.sha256(json.dumps(sent, sort_keys=True).encode()).hexdigest()


def by_interrupt_id(answer: Any, open_ids: Collection[str], thread_id: str) -> dict[str, Any]:
    """Bound to its id now: a bare answer, sent again after a crash, could answer the next question."""
    if isinstance(answer, dict) and answer and all(_INTERRUPT_ID.fullmatch(str(key)) for key in answer):
        if stale := sorted(answer.keys() - set(open_ids)):
            raise Conflict(f"Thread {thread_id} is not waiting at interrupt {stale[0]}.")
        return answer
    if len(open_ids) != 1:
        raise Conflict(f"Thread {thread_id} is waiting for {len(open_ids)} answers, not one.")
    return dict.fromkeys(open_ids, answer)


async def refuse_if_half_done(db: Database, thread: Thread, run_id: UUID) -> None:
    for (failed,) in await db.fetch(_FAILED_AFTER_ACTING, thread.params | {"run": run_id}):
        raise Conflict(
            f"Run {failed} failed in a step that had already acted, and new input would leave that step half done."
            ' Finish it with `swarm retry`, or give it up with --abandon or multitask_strategy="interrupt".'
        )


async def require_graph(db: Database, graph: str) -> None:
    if not await db.look_up(_GRAPH, {"graph": identifier(graph, "graph name")}):
        known = [name for (name,) in await db.fetch("SELECT graph FROM swarm_graphs ORDER BY graph")]
        raise BadInput(f"No worker has loaded a graph named {graph!r}. Known graphs: {', '.join(known) or 'none'}.")
