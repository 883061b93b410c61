"""`swarm prune`: forgets the history of threads that have been idle for a while."""

import contextlib
from datetime import timedelta
from uuid import UUID

from swarm.db.database import Database
from swarm.db.users import User
from swarm.errors import ThreadBusy
from swarm.journal import reading, results, retention
from swarm.journal.records import ANNEX, Thread

_OLD = "now() - %(seconds)s::float8 * INTERVAL '1 second'"
_IDLE_THREADS = f"""
SELECT thread_id FROM swarm_journal WHERE tenant = %(tenant)s AND thread_id > %(after)s AND kind <> 'tombstone'
GROUP BY thread_id HAVING max(created_at) < {_OLD} ORDER BY thread_id LIMIT 500
"""
# A run that has not ended needs its thread, and the threads of its children.
_IN_USE = """
SELECT 1 FROM swarm_runs WHERE tenant = %(tenant)s AND thread_id = %(thread)s AND finished_at IS NULL
UNION ALL
SELECT 1 FROM swarm_runs AS child JOIN swarm_runs AS parent ON parent.run_id = child.parent_id
WHERE child.run_id = %(run)s::uuid AND parent.finished_at IS NULL
"""
_FORKS = "SELECT 1 FROM swarm_journal WHERE tenant = %(tenant)s AND thread_id = %(thread)s AND ref = 'fork' LIMIT 1"
_UNLIST = "UPDATE swarm_threads SET is_listed = false WHERE tenant = %(tenant)s AND thread_id = %(thread)s"
# Its row goes only with its last run, since that row says who may see the runs.
_FORGET_THREADS = """
DELETE FROM swarm_threads AS t WHERE tenant = %(tenant)s AND NOT is_listed
  AND NOT EXISTS (SELECT 1 FROM swarm_runs AS r WHERE r.tenant = t.tenant AND r.thread_id = t.thread_id)
  AND NOT EXISTS (SELECT 1 FROM swarm_crons AS c WHERE c.tenant = t.tenant AND c.thread_id = t.thread_id)
  AND NOT EXISTS (
    SELECT 1 FROM swarm_journal AS j WHERE j.tenant = t.tenant AND j.thread_id = t.thread_id AND kind = 'checkpoint'
  )
"""
_FORGET_RUNS = f"""
WITH gone AS (
    DELETE FROM swarm_runs WHERE run_id IN (
        SELECT r.run_id FROM swarm_runs AS r LEFT JOIN swarm_runs AS parent ON parent.run_id = r.parent_id
        WHERE r.tenant = %(tenant)s AND r.finished_at < {_OLD} AND r.status <> 'interrupted'
          AND (parent.run_id IS NULL OR parent.finished_at IS NOT NULL)
        LIMIT 1000
    ) RETURNING run_id
)
DELETE FROM swarm_run_requests WHERE run_id IN (SELECT run_id FROM gone)
"""


async def prune(db: Database, user: User, older_than: timedelta, *, delete: bool = False) -> tuple[int, int]:
    """Returns how many threads were pruned, and how many runs were forgotten."""
    user.require("operate")
    tenant = user.tenant
    params = {"tenant": tenant, "seconds": older_than.total_seconds()}
    threads, runs, after = 0, 0, ""
    while rows := await db.fetch(_IDLE_THREADS, params | {"after": after}):
        for (after,) in rows:
            thread = Thread(tenant, after)
            if not after.startswith(ANNEX) and not await db.fetch(_IN_USE, thread.params | {"run": _as_run_id(after)}):
                is_paused = await _is_paused(db, thread)
                if is_paused and await db.fetch(_FORKS, thread.params):
                    continue  # its other branches say what it must not do again
                is_deletable = delete and not is_paused
                with contextlib.suppress(ThreadBusy):
                    await retention.prune(db, [thread], "delete" if is_deletable else "keep_latest", keep_facts=False)
                    if is_deletable:
                        await db.execute(_UNLIST, thread.params)
                    threads += 1
    while forgotten := await db.execute(_FORGET_RUNS, params):
        runs += forgotten
    await db.execute(_FORGET_THREADS, params)
    return threads, runs


async def _is_paused(db: Database, thread: Thread) -> bool:
    _, latest = await reading.checkpoint(db, thread)
    if latest and any(write.channel == "__interrupt__" for write in latest.writes):
        return True
    result = await results.read(db, thread)
    return bool(result and result.status == "interrupted")


def _as_run_id(thread_id: str) -> UUID | None:
    """A child's thread has its run's id."""
    try:
        return UUID(thread_id)
    except ValueError:
        return None
