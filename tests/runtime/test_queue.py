"""The cost of a statement about some runs does not grow with the others that the worker holds."""

from uuid import uuid4

from swarm.db.database import Database
from swarm.db.migrate import migrate
from swarm.runtime.queue import Queue, Release

HELD = 2000
HOLD = f"""
INSERT INTO swarm_runs (run_id, tenant, user_id, graph, thread_id, shard, status, attempt, lease_id)
SELECT gen_random_uuid(), 'default', %(lease)s, 'g', n::text, 0, 'running', 1, %(lease)s
FROM generate_series(1, {HELD}) AS numbers (n) RETURNING run_id
"""
ROWS_READ = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'swarm_runs'"


async def test_a_burst_that_the_planner_has_not_seen_is_loaded_and_released_by_key(url, postgres_only):
    async with Database(url, size=1) as db:
        await migrate(db)
        await db.execute("ALTER TABLE swarm_runs SET (autovacuum_enabled = false)")
        queue = Queue(db, lease := uuid4(), {"g": 1})
        some = [run_id for (run_id,) in await db.fetch(HOLD, {"lease": lease})][:5]
        await queue.load(some)
        await queue.release([Release(run_id, 1, "success") for run_id in some])
        assert len(await db.fetch("SELECT 1 FROM swarm_runs WHERE run_id = ANY(%s) AND lease_id IS NULL", [some])) == 5
        await db.execute("SELECT pg_stat_force_next_flush()")
        [(rows_read,)] = await db.fetch(ROWS_READ)
    assert 0 < rows_read < HELD / 10
