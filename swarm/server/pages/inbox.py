"""Inbox: approvals, and effects of unknown outcome."""

from typing import Annotated, Literal
from uuid import UUID

from fastapi import Form, Request, Response

from swarm.jsontext import parse_json
from swarm.server.pages.guard import page_router
from swarm.server.pages.rendering import go_to, link, page
from swarm.server.routing import Who

router = page_router()

SHOWN = 50
DECIDED = 15


@router.get("/inbox")
async def inbox(request: Request, who: Who) -> Response:
    waiting = await who.inbox.inbox(limit=SHOWN + 1)
    decided = await who.inbox.last_decided(DECIDED)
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
