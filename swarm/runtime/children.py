"""The child runs of a `delegate`: starting them, and gathering their results."""

import asyncio
import json
from itertools import batched
from typing import Any
from uuid import UUID, uuid5

from swarm.db.database import Connection, Database
from swarm.journal import results
from swarm.journal.attempt import Attempt
from swarm.journal.calls import Call, Stage
from swarm.journal.records import Thread
from swarm.runtime import cancelling
from swarm.runtime.queue import SHARDS

CHILDREN_PER_STATEMENT = 200

_CHILDREN = "unnest(%(ids)s::uuid[], %(shards)s::int4[], %(bodies)s::text[]) AS child (run_id, shard, body)"
_START_CHILDREN = f"""
WITH requests AS (
    INSERT INTO swarm_run_requests (run_id, tenant, body)
    SELECT run_id, %(tenant)s::text, convert_to(body, 'UTF8') FROM {_CHILDREN} ON CONFLICT DO NOTHING RETURNING 1
), threads AS (
    INSERT INTO swarm_threads (tenant, thread_id, user_id, is_listed, metadata)
    SELECT %(tenant)s::text, run_id::text, %(user)s::uuid, false, jsonb_build_object('graph_id', %(graph)s::text)
    FROM {_CHILDREN} ON CONFLICT DO NOTHING RETURNING 1
)
INSERT INTO swarm_runs AS r (run_id, tenant, user_id, graph, thread_id, shard, priority, parent_id, wait_id)
SELECT run_id, %(tenant)s::text, %(user)s::uuid, %(graph)s::text, run_id::text, shard, %(priority)s::int4,
       %(parent)s::uuid, %(wait)s::uuid
FROM {_CHILDREN}
ON CONFLICT (run_id) DO UPDATE SET status = 'pending', finished_at = NULL, released = r.attempt
WHERE r.status = 'cancelled'
"""
_OF_WAIT = "SELECT run_id, status, error FROM swarm_runs WHERE wait_id = %s ORDER BY finished_at NULLS LAST"


async def start(
    connection: Connection, attempt: Attempt, wait_id: UUID, request: dict[str, Any], priority: int
) -> None:
    family = {
        "tenant": attempt.cursor.thread.tenant,
        "user": attempt.user_id,
        "parent": attempt.run_id,
        "wait": wait_id,
    }
    children = [(child_id(wait_id, place), input) for place, input in enumerate(request["inputs"])]
    for some in batched(children, CHILDREN_PER_STATEMENT):
        columns = {
            "ids": [run_id for run_id, _ in some],
            "shards": [run_id.int % SHARDS for run_id, _ in some],
            "bodies": [json.dumps({"input": input} | request["options"]) for _, input in some],
        }
        params = family | columns | {"graph": request["graph"], "priority": priority}
        await connection.execute(attempt.writer.db.sql(_START_CHILDREN), params)


def child_id(wait_id: UUID, place: int) -> UUID:
    return uuid5(wait_id, str(place))


async def outcome(db: Database, tenant: str, wait_id: UUID) -> Call:
    children = await db.fetch(_OF_WAIT, [wait_id])
    for run_id, status, error in children:
        if status != "success":
            await cancelling.cancel(db, [run_id for run_id, *_ in children], "A sibling run failed.")
            return Call(Stage.FAILED, results.to_json(f"Child run {run_id} ended as {status}: {error or 'no error'}"))

    run_ids = [child_id(wait_id, place) for place in range(len(children))]
    at_once = asyncio.Semaphore(4)

    async def read(run_id: UUID) -> results.Result | None:
        async with at_once:
            return await results.read(db, Thread(tenant, str(run_id)), run_id)

    found = await asyncio.gather(*map(read, run_ids))
    if None in found:
        return Call(Stage.FAILED, results.to_json(f"The result of child run {run_ids[found.index(None)]} was deleted."))
    return Call(Stage.DONE, results.to_json([result.values for result in found if result]))
