"""Inbox: approvals, and effects of unknown outcome."""

import json
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID

from fastapi import Form, Request, Response

from swarm.jsontext import parse_json
from swarm.server.pages.guard import page_router
from swarm.server.pages.rendering import go_to, link, page
from swarm.server.routing import Who

router = page_router()

SHOWN = 50
DECIDED = 15
SCANNED = 2000

# The index is by when an item was asked, so the latest decisions are sought among the youngest decided items.
_DECIDED = f"""
SELECT kind, run_id, status, decided_by, coalesce(decided_at, created_at) AS ended_at, request, answer FROM (
    SELECT kind, run_id, status, decided_by, decided_at, created_at, request, answer FROM swarm_waits
    WHERE tenant = %(tenant)s AND kind IN ('approval', 'effect') AND status <> 'open'
    ORDER BY created_at DESC LIMIT {SCANNED}
) AS youngest ORDER BY ended_at DESC LIMIT {DECIDED}
"""


class Decision(NamedTuple):
    kind: str
    run_id: UUID
    status: str
    decided_by: str | None
    decided_at: datetime
    request: Any
    answer: Any


@router.get("/inbox")
async def inbox(request: Request, who: Who) -> Response:
    waiting = await who.inbox.inbox(limit=SHOWN + 1)
    rows = await who.db.fetch(_DECIDED, who.user.params)
    decided = [Decision._make([*row, json.loads(asked), json.loads(answer or "null")]) for *row, asked, answer in rows]
    return page(request, "inbox", waiting=waiting[:SHOWN], has_more=len(waiting) > SHOWN, decided=decided)


@router.post("/inbox/{item_id}")
async def decide(
    request: Request,
    who: Who,
    item_id: UUID,
    choice: Annotated[Literal["approve", "reject", "performed", "not performed"], Form()],
    text: Annotated[str, Form()] = "",
) -> Response:
    """`text` is an approval's note, or the JSON that an effect would have returned."""
    if choice in ("approve", "reject"):
        await (who.inbox.approve if choice == "approve" else who.inbox.reject)(item_id, text.strip() or None)
    else:
        result = parse_json("The result", text) if text.strip() and choice == "performed" else None
        await who.inbox.resolve(item_id, performed=choice == "performed", result=result)
    return go_to(request, link("inbox"))
