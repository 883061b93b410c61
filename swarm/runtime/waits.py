"""What paused runs wait for: approvals, effects of unknown outcome, and children.

A wait is published once its run's pause is stored. When it is settled it wakes the run, whose next attempt
copies the answer into the journal, where the paused call finds it.
"""

import json
from collections.abc import Collection

from swarm.db.database import Connection, Database
from swarm.db.many_keys import EVERY_ROW
from swarm.errors import Conflict
from swarm.journal import results
from swarm.journal.attempt import Attempt, Wait
from swarm.journal.calls import Call, Slot, Stage
from swarm.runtime import cancelling, children, enqueuing
from swarm.runtime.admission import require_graph

_STILL_OURS = "SELECT priority FROM swarm_runs WHERE run_id = %s AND attempt = %s AND status = 'running' FOR UPDATE"
# An answer that its run never took up, having been cancelled, goes to the run that now asks.
_OPEN = """
INSERT INTO swarm_waits AS w (wait_id, tenant, run_id, kind, slot, request, expires_at)
VALUES (%s, %s, %s, %s, %b, %b, now() + %s::float8 * INTERVAL '1 second')
ON CONFLICT (wait_id) DO UPDATE SET run_id = excluded.run_id, expires_at = excluded.expires_at,
    kind = CASE WHEN w.is_news THEN w.kind ELSE excluded.kind END,
    status = CASE WHEN w.is_news THEN w.status ELSE 'open' END,
    request = CASE WHEN w.is_news THEN w.request ELSE excluded.request END
WHERE w.run_id <> excluded.run_id OR (w.status <> 'open' AND NOT w.is_news)
"""
_OPEN_OF_RUN = "SELECT wait_id, slot FROM swarm_waits WHERE run_id = %s AND status = 'open' AND kind = 'approval'"
_WITHDRAW = "UPDATE swarm_waits SET status = 'withdrawn' WHERE wait_id = ANY(%s::uuid[]) AND status = 'open'"
_NEWS = f"""
SELECT wait_id, kind, slot, request, status, answer, decided_by, decided_at FROM swarm_waits
WHERE run_id = %(run)s AND is_news LIMIT {EVERY_ROW}
"""
_DELIVERED = "UPDATE swarm_waits SET is_news = false WHERE wait_id = ANY(%s::uuid[])"

_CHILD = "SELECT 1 FROM swarm_runs AS c WHERE c.wait_id = w.wait_id AND c.status IN"
_SETTLE = [
    "UPDATE swarm_runs SET status = 'pending' WHERE status = 'scheduled' AND run_at <= now()",
    """
    UPDATE swarm_waits SET status = 'expired', decided_at = now(), is_news = true
    WHERE status = 'open' AND expires_at <= now()
    """,
    f"""
    UPDATE swarm_waits AS w SET status = 'ended', is_news = true WHERE kind = 'children' AND status = 'open' AND (
        EXISTS ({_CHILD} ('interrupted', 'error', 'timeout', 'cancelled'))
        OR NOT EXISTS ({_CHILD} ('scheduled', 'pending', 'running', 'waiting', 'paused', 'parked'))
    )
    """,
]
_WAKE = """
UPDATE swarm_runs SET status = 'pending'
WHERE run_id IN (SELECT run_id FROM swarm_waits WHERE is_news) AND status IN ('waiting', 'paused', 'parked')
"""


async def settle(db: Database) -> None:
    """Acts on the clock and on runs that have ended. Any worker may do this at any time."""
    for statement in _SETTLE:
        await db.execute(statement)
    await cancelling.finish_rollbacks(db)
    await enqueuing.take_turns(db)
    await wake(db)


async def wake(db: Database) -> None:
    await db.execute(_WAKE)


def status_of(waits: Collection[Wait]) -> str:
    kinds = {wait.kind for wait in waits}
    return "parked" if "effect" in kinds else "paused" if "approval" in kinds else "waiting"


async def publish(attempt: Attempt, waits: Collection[Wait]) -> None:
    db, thread = attempt.writer.db, attempt.cursor.thread

    for graph in {wait.request["graph"] for wait in waits if wait.kind == "children"}:
        await require_graph(db, graph)

    async def work(connection: Connection) -> None:
        ours = await (await connection.execute(db.sql(_STILL_OURS), [attempt.run_id, attempt.number])).fetchone()
        if not ours:
            raise Conflict("The run is no longer this attempt's.")
        for wait in waits:
            wait_id, request = wait.slot.id(thread), wait.request
            shown = {"graph": request["graph"], "count": len(request["inputs"])} if wait.kind == "children" else request
            row = [wait_id, thread.tenant, attempt.run_id, wait.kind, wait.slot.pack(), results.to_json(shown)]
            opened = await connection.execute(db.sql(_OPEN), [*row, wait.expires_in])
            if opened.rowcount and wait.kind == "children":
                await children.start(connection, attempt, wait_id, request, priority=ours[0])
        if attempt.number > 1:
            await _withdraw_superseded(connection, attempt, waits)

    await db.transact(work)


async def _withdraw_superseded(connection: Connection, attempt: Attempt, waits: Collection[Wait]) -> None:
    """A request that came out differently this time is no longer anyone's to approve."""
    db, asked = attempt.writer.db, {wait.slot for wait in waits}
    places = {slot[:4] for slot in asked}
    rows = await (await connection.execute(db.sql(_OPEN_OF_RUN), [attempt.run_id])).fetchall()
    slots = {wait_id: Slot.unpack(packed) for wait_id, packed in rows}
    if superseded := [wait_id for wait_id, slot in slots.items() if slot[:4] in places and slot not in asked]:
        await connection.execute(db.sql(_WITHDRAW), [superseded])


async def deliver(attempt: Attempt) -> None:
    """Copies the answers that have come into the journal."""
    db = attempt.writer.db
    news = await db.look_up(_NEWS, {"run": attempt.run_id})
    for wait_id, kind, slot, request, status, answer, by, at in news:
        asked = json.loads(request)
        if kind == "children":
            call = await children.outcome(db, attempt.cursor.thread.tenant, wait_id)
        elif kind == "effect" and status == "performed":
            call = Call(Stage.REUSED if "old_branch" in asked else Stage.RESOLVED, answer)
        elif kind == "effect":
            call = Call(Stage.CLEARED, results.to_json(asked["send"]))
        else:
            decision = {"status": status, "by": by, "at": at, "note": json.loads(answer or "null")}
            call = Call(Stage.DONE, results.to_json(decision))
        if kind != "effect":
            attempt.calls.shown[Slot.unpack(slot)] = {
                "kind": "delegate" if kind == "children" else kind,
                "arguments": asked,
            }
        await attempt.record(Slot.unpack(slot), call)
    if news:
        await db.execute(_DELIVERED, [[wait_id for wait_id, *_ in news]])
