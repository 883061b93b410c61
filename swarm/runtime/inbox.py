"""What waits for a person: approvals, and effects of unknown outcome."""

import json
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from swarm.db.database import Database
from swarm.db.users import User
from swarm.errors import BadInput, Conflict, NotFound
from swarm.journal.results import to_json
from swarm.runtime import waits

_ITEMS = """
SELECT w.wait_id, w.kind, w.run_id, r.thread_id, r.graph, w.status, w.decided_by, w.decided_at,
       w.created_at, w.expires_at, w.request, w.answer
FROM swarm_waits AS w LEFT JOIN swarm_runs AS r ON r.run_id = w.run_id
WHERE w.tenant = %(tenant)s AND w.kind IN ('approval', 'effect')
"""
_OPEN = f"{_ITEMS} AND w.status = 'open' ORDER BY w.created_at LIMIT %(limit)s"
_ALL = f"{_ITEMS} ORDER BY w.created_at DESC LIMIT %(limit)s"
# The index is by when an item was asked, so the last decisions are sought among the youngest decided items.
_LAST_DECIDED = f"""
SELECT * FROM ({_ITEMS} AND w.status <> 'open' ORDER BY w.created_at DESC LIMIT 2000) AS youngest
ORDER BY coalesce(decided_at, created_at) DESC LIMIT %(limit)s
"""
_ONE = f"{_ITEMS} AND w.wait_id = %(id)s"
_OPEN_OF_RUN = f"{_ITEMS} AND w.status = 'open' AND w.run_id = %(run)s"
_OF_DECISION = f"{_ITEMS} AND w.decision = %(decision)s"
_DECIDE = """
UPDATE swarm_waits SET status = %(status)s, answer = %(answer)b, decided_by = %(by)s, decided_at = now(),
    decision = %(decision)s, is_news = true
WHERE wait_id = %(id)s AND tenant = %(tenant)s AND kind = %(kind)s AND status = 'open'
  AND (expires_at IS NULL OR expires_at > now())
"""


class Item(NamedTuple):
    id: UUID
    kind: str
    run_id: UUID
    thread_id: str | None
    graph: str | None
    status: str
    decided_by: str | None
    decided_at: datetime | None
    created_at: datetime
    expires_at: datetime | None
    request: Any
    answer: Any  # an approval's note, or an effect's result


class Inbox:
    def __init__(self, db: Database, user: User) -> None:
        self.db = db
        self.user = user

    async def inbox(self, *, decided_too: bool = False, limit: int = 1000) -> list[Item]:
        """The open ones, oldest first; or with `decided_too` all of them, newest first."""
        self.user.require("approve", "operate")
        return await self._fetch(_ALL if decided_too else _OPEN, limit=limit)

    async def last_decided(self, limit: int) -> list[Item]:
        self.user.require("approve", "operate")
        return await self._fetch(_LAST_DECIDED, limit=limit)

    async def approve(self, item_id: UUID, note: str | None = None) -> Item:
        return await self._decide(item_id, "approval", "approved", note)

    async def asked_by(self, run_id: UUID) -> list[Item]:
        return await self._fetch(_OPEN_OF_RUN, run=run_id)

    async def decided_under(self, decision: UUID) -> list[Item]:
        return await self._fetch(_OF_DECISION, decision=decision)

    async def decide(self, item_id: UUID, approved: bool, note: str | None, decision: UUID) -> Item:
        return await self._decide(item_id, "approval", "approved" if approved else "rejected", note, decision)

    async def reject(self, item_id: UUID, note: str | None = None) -> Item:
        return await self._decide(item_id, "approval", "rejected", note)

    async def resolve(self, item_id: UUID, *, performed: bool, result: Any = None) -> Item:
        """Say whether an effect happened, and if so what it would have returned."""
        return await self._decide(item_id, "effect", "performed" if performed else "not performed", result)

    async def _decide(self, item_id: UUID, kind: str, status: str, answer: Any, key: UUID | None = None) -> Item:
        """The first decision wins. The same one, from the same user, may be sent again."""
        self.user.require("approve" if kind == "approval" else "operate")
        decision = {"status": status, "answer": to_json(answer), "by": self.user.name, "decision": key}
        await self.db.execute(_DECIDE, decision | {"id": item_id, "tenant": self.user.tenant, "kind": kind})
        found = await self._fetch(_ONE, id=item_id)
        if not found:
            raise NotFound(f"There is nothing with the id {item_id} in the inbox. See `swarm inbox`.")
        [item] = found
        if item.kind != kind:
            raise BadInput(
                f"{item_id} is an {item.kind}: use {'resolve' if kind == 'approval' else 'approve or reject'}."
            )
        if (item.status, item.decided_by, to_json(item.answer)) != (status, self.user.name, decision["answer"]):
            state = "expired" if item.status == "open" else item.status
            raise Conflict(f"{item_id} is already {state}{f' by {item.decided_by}' if item.decided_by else ''}.")
        await waits.wake(self.db)
        return item

    async def _fetch(self, sql: str, **params: object) -> list[Item]:
        rows = await self.db.fetch(sql, {"tenant": self.user.tenant, **params})
        items = [Item._make([*row, json.loads(asked), json.loads(answer or "null")]) for *row, asked, answer in rows]
        for item in items:
            if item.kind == "effect":
                del item.request["send"]  # only tells the worker which try a clearance is for
        return items
