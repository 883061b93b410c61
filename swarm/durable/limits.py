"""`limit`: at most so many callers at once, across the whole fleet."""

import asyncio
import random
from collections import defaultdict
from uuid import UUID, uuid4

from swarm.errors import BadInput
from swarm.journal.attempt import Attempt, current_attempt
from swarm.journal.commit import LIVE_LEASE
from swarm.journal.records import identifier

POLL_SECONDS = 0.05
MAX_PLACES = 10_000

# A permit belongs to a lease, and goes when that is revoked.
_TAKE = f"""
WITH {LIVE_LEASE}, held AS MATERIALIZED (
    SELECT place, holder FROM swarm_permits WHERE name = %(name)s
), taken AS (
    INSERT INTO swarm_permits (name, place, holder, lease_id)
    SELECT %(name)s::text, free.place::int4, %(holder)s::uuid, lease.lease_id
    FROM lease, generate_series(1, %(places)s::int4) AS free (place)
    WHERE free.place NOT IN (SELECT place FROM held) AND NOT EXISTS (SELECT 1 FROM held WHERE holder = %(holder)s)
    ORDER BY free.place LIMIT 1 ON CONFLICT DO NOTHING RETURNING place
)
SELECT place FROM taken UNION ALL SELECT place FROM held WHERE holder = %(holder)s
"""
_GIVE_BACK = "DELETE FROM swarm_permits WHERE name = %(name)s AND holder = %(holder)s"


class _Lines:
    """However many callers wait on a worker, only the first in each line asks the database."""

    def __init__(self, attempt: Attempt) -> None:
        self.by_name: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def aclose(self) -> None:
        self.by_name.clear()


class limit:
    """Use it in `async with`, or in a plain `with` in a sync node."""

    def __init__(self, name: str, places: int) -> None:
        if not 1 <= places <= MAX_PLACES:
            raise BadInput(f"A limit has 1 to {MAX_PLACES:,} places, not {places}.")
        self._name = identifier(name, "limit's name")
        self._places = places
        self._holders: defaultdict[UUID, list[UUID]] = defaultdict(list)  # by run: one limit may serve many

    async def __aenter__(self) -> None:
        attempt, holder = current_attempt(), uuid4()
        wanted = {
            "name": self._name,
            "places": self._places,
            "holder": holder,
            "lease": attempt.writer.commits.lease_id,
        }
        try:
            async with attempt.shared_one(_Lines).by_name[self._name]:
                while not await self._take(attempt, wanted):
                    await asyncio.sleep(random.uniform(0, POLL_SECONDS))  # at random, so that no worker is always first
        except asyncio.CancelledError:
            await self._give_back(attempt, holder)
            raise
        self._holders[attempt.run_id].append(holder)

    async def __aexit__(self, *_: object) -> None:
        attempt = current_attempt()
        holder = self._holders[attempt.run_id].pop()
        if not self._holders[attempt.run_id]:
            del self._holders[attempt.run_id]
        await self._give_back(attempt, holder)

    def __enter__(self) -> None:
        current_attempt().block_on(self.__aenter__(), "`with limit(...)`")

    def __exit__(self, *_: object) -> None:
        current_attempt().block_on(self.__aexit__(), "`with limit(...)`")

    async def _take(self, attempt: Attempt, wanted: dict[str, object]) -> bool:
        asking = asyncio.ensure_future(attempt.writer.db.fetch(_TAKE, wanted))
        try:
            return bool(await asyncio.shield(asking))
        except asyncio.CancelledError:
            await asyncio.wait([asking])  # or the permit could land after it was given back
            raise

    async def _give_back(self, attempt: Attempt, holder: UUID) -> None:
        await asyncio.shield(attempt.writer.db.execute(_GIVE_BACK, {"name": self._name, "holder": holder}))
