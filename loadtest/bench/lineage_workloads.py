"""`why` on a run of 1,000 steps, each of which reads the one before, in a full journal and in an empty one."""

import contextlib
import math
import statistics
import time
from collections.abc import AsyncIterator
from typing import NamedTuple
from uuid import UUID

import psycopg

from loadtest.bench.graphs import counting
from loadtest.bench.worker_workloads import working
from swarm import AsyncClient

STEPS = 1000
RECORDS = 1_000_000

# In turn, so that the run's own records lie among the others, as they would on a busy fleet.
_CROWD = """
WITH own AS (DELETE FROM swarm_journal RETURNING *)
INSERT INTO swarm_journal (tenant, thread_id, seq, kind, ns, ref, run_id, writer, attempt, body, facts)
SELECT tenant, CASE WHEN copy = 0 THEN thread_id ELSE md5(copy::text) END, seq, kind, ns, ref,
       CASE WHEN copy = 0 THEN run_id ELSE md5(copy::text)::uuid::text END, writer, attempt, body, facts
FROM own, generate_series(0, %s) AS copies (copy) ORDER BY seq, copy
"""


class Finished(NamedTuple):
    client: AsyncClient
    run_id: UUID


@contextlib.asynccontextmanager
async def alone(url: str) -> AsyncIterator[Finished]:
    async with working(url, {"count": counting(STEPS).compile()}) as client:
        await client.wait(run_id := await client.start("count", {"n": 0}))
        yield Finished(client, run_id)


@contextlib.asynccontextmanager
async def crowded(url: str) -> AsyncIterator[Finished]:
    async with alone(url) as finished, await psycopg.AsyncConnection.connect(url, autocommit=True) as admin:
        [(own,)] = await finished.client.db.fetch("SELECT count(*) FROM swarm_journal")
        await admin.execute("SET default_transaction_isolation = 'read committed'")  # or it holds up the worker
        await admin.execute(_CROWD, [math.ceil(RECORDS / own)])
        await admin.execute("ANALYZE swarm_journal")
        yield finished


async def why_milliseconds(finished: Finished, url: str) -> float:
    times = []
    for _ in range(9):
        started = time.perf_counter()
        answer = await finished.client.why(finished.run_id, "n")
        times.append(time.perf_counter() - started)
        assert sum(node["kind"] == "step" for node in answer["nodes"]) == STEPS
    return statistics.median(times) * 1000
