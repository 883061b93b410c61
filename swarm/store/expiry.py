"""Deletes what has expired. Reads hide it anyway, so this only frees space."""

import asyncio
import contextvars
import logging

from swarm.db.database import Database
from swarm.errors import BadInput

log = logging.getLogger(__name__)

MAX_MINUTES = 1000 * 365 * 24 * 60
SWEEP_ROWS = 1000
_SWEEP = """
DELETE FROM swarm_store WHERE expires_at <= now() AND (tenant, ns, key) IN (
    SELECT tenant, ns, key FROM swarm_store WHERE expires_at <= now() {scope} LIMIT %(rows)s::int8
)
"""
# No statement stays on its way for a day.
_FORGET_WRITERS = "DELETE FROM swarm_store_writers WHERE written_at < now() - INTERVAL '1 day'"


def seconds(minutes: object, what: str) -> float:
    if not isinstance(minutes, int | float) or not 0 <= minutes <= MAX_MINUTES:
        raise BadInput(f"`{what}` is a number of minutes, from 0 to 1,000 years, not {minutes!r}.")
    return minutes * 60.0


class Sweeper:
    def __init__(self, db: Database, tenant: str | None) -> None:
        """Without a tenant, it sweeps for all."""
        self._db = db
        self._tenant = tenant
        self._task: asyncio.Task[None] | None = None
        self._stopping = asyncio.Event()

    async def sweep(self) -> int:
        sql = _SWEEP.format(scope="" if self._tenant is None else "AND tenant = %(tenant)s")
        total = 0
        while deleted := await self._db.execute(sql, {"tenant": self._tenant, "rows": SWEEP_ROWS}):
            total += deleted
        await self._db.execute(_FORGET_WRITERS)
        return total

    async def start(self, minutes: float) -> asyncio.Task[None]:
        interval = seconds(minutes, "sweep_interval_minutes")
        self._stopping.clear()
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._sweep_every(interval), context=contextvars.Context())
        return self._task

    async def stop(self, timeout: float | None) -> bool:
        """Whether it has ended in time. A sweep under way is finished first."""
        self._stopping.set()
        if self._task is None:
            return True
        ended, _ = await asyncio.wait([self._task], timeout=timeout)
        return bool(ended)

    async def close(self) -> None:
        if self._task and not await self.stop(timeout=1):
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _sweep_every(self, interval: float) -> None:
        while not await self._is_stopped_within(interval):
            try:
                await self.sweep()
            except Exception as error:
                log.warning("The store's expired items were not swept this time: %s", error)

    async def _is_stopped_within(self, interval: float) -> bool:
        try:
            return await asyncio.wait_for(self._stopping.wait(), interval)
        except TimeoutError:
            return False
