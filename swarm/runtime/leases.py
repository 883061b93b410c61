"""One lease per worker. Workers watch each other's heartbeats, and compare no clocks."""

import asyncio
import logging
import os
import socket
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from itertools import batched
from typing import NamedTuple
from uuid import UUID, uuid4

import psycopg
from pydantic_core import to_json

from swarm.db.database import Database
from swarm.db.tallies import TALLIES
from swarm.db.urls import node_options
from swarm.errors import SwarmError
from swarm.settings import Settings

log = logging.getLogger(__name__)

BEATS_PER_LEASE = 10
REQUEUE_BATCH = 500  # one statement for thousands of runs keeps losing to the claims around it

_REGISTER = """
WITH graphs AS (
    INSERT INTO swarm_graphs (graph) SELECT unnest(%(graphs)s::text[]) ON CONFLICT DO NOTHING RETURNING 1
), heartbeat AS (
    INSERT INTO swarm_heartbeats (lease_id, beat) VALUES (%(lease)s, 0) ON CONFLICT DO NOTHING RETURNING 1
)
INSERT INTO swarm_leases (lease_id, host, pid, graphs, seconds)
VALUES (%(lease)s, %(host)s, %(pid)s, %(graphs)s::text[], %(seconds)s) ON CONFLICT DO NOTHING
"""
_BEAT = "UPDATE swarm_heartbeats SET beat = %s, tallies = %s WHERE lease_id = %s"
_LEASES = """
SELECT l.lease_id, l.host, l.pid, l.graphs, l.seconds, l.revoked, h.beat, h.tallies
FROM swarm_leases AS l JOIN swarm_heartbeats AS h ON h.lease_id = l.lease_id
"""
_REVOKE = "UPDATE swarm_leases SET revoked = true WHERE lease_id = %(lease)s"
_REVOKE_IF_SILENT = f"""
{_REVOKE} AND EXISTS (SELECT 1 FROM swarm_heartbeats WHERE lease_id = %(lease)s AND beat = %(beat)s)
"""
_REQUEUE = f"""
UPDATE swarm_runs SET status = 'pending', lease_id = NULL WHERE run_id IN (
    SELECT run_id FROM swarm_runs WHERE status = 'running' AND lease_id = %(lease)s LIMIT {REQUEUE_BATCH}
) AND lease_id = %(lease)s
"""
_HOLDS_ANY = "SELECT 1 FROM swarm_runs WHERE status = 'running' AND lease_id = %(lease)s LIMIT 1"
# Not one whose result is stored: only after a death does the next attempt look for that.
_PARDON = """
UPDATE swarm_runs AS r SET released = r.attempt FROM unnest(%s::uuid[], %s::int4[]) AS cut (run_id, attempt)
WHERE r.run_id = cut.run_id AND r.attempt = cut.attempt AND r.status IN ('running', 'pending') AND NOT EXISTS (
    SELECT 1 FROM swarm_journal AS j WHERE j.thread_id = r.thread_id AND j.ref = r.run_id::text
      AND j.tenant = r.tenant AND j.kind = 'result' AND j.attempt > r.released
)
"""
_FORGET = """
WITH heartbeat AS (DELETE FROM swarm_heartbeats WHERE lease_id = %(lease)s RETURNING 1),
permits AS (DELETE FROM swarm_permits WHERE lease_id = %(lease)s RETURNING 1)
DELETE FROM swarm_leases WHERE lease_id = %(lease)s
"""


class Lease(NamedTuple):
    lease_id: UUID
    host: str
    pid: int
    graphs: list[str]
    seconds: float
    revoked: bool
    beat: int
    tallies: str  # JSON


def lease_seconds(db: Database, settings: Settings) -> float:
    """On a cluster a lease must outlast a failover."""
    return settings.lease_seconds or (30 if db.is_cockroach or len(node_options(db.url)) > 1 else 10)


async def register(db: Database, graphs: Collection[str], seconds: float) -> UUID:
    lease_id = uuid4()
    holder = {"host": socket.gethostname(), "pid": os.getpid(), "graphs": sorted(graphs)}
    await db.execute(_REGISTER, holder | {"lease": lease_id, "seconds": seconds})
    return lease_id


async def all_leases(db: Database) -> list[Lease]:
    return [Lease(*row) for row in await db.fetch(_LEASES)]


async def revoke(db: Database, lease_id: UUID, cut_short: Sequence[tuple[UUID, int]] = ()) -> None:
    """`cut_short` are the attempts that outlasted a drain. They did not kill their worker, so they are no suspects."""
    await db.execute(_REVOKE, {"lease": lease_id})
    for some in batched(cut_short, REQUEUE_BATCH):
        await db.execute(_PARDON, [list(column) for column in zip(*some, strict=True)])
    await _requeue(db, lease_id)


async def _requeue(db: Database, revoked_id: UUID, meanwhile: Callable[[], Awaitable[None]] | None = None) -> None:
    runs = 0
    while await db.fetch(_HOLDS_ANY, {"lease": revoked_id}):
        runs += await db.execute(_REQUEUE, {"lease": revoked_id})
        if meanwhile:
            await meanwhile()
    if runs:
        log.info("Queued %d runs of lease %s again.", runs, revoked_id)
    await db.execute(_FORGET, {"lease": revoked_id})


class Heartbeat:
    """Keeps one lease alive, and revokes those that it has seen silent for their whole length.

    It needs an event loop of its own: a node that blocks the graphs' loop is slow, not dead.
    """

    def __init__(self, db: Database, lease_id: UUID, seconds: float) -> None:
        self._db = db
        self._lease_id = lease_id
        self._seconds = seconds
        self._beat = 0
        self._silent_since: dict[tuple[UUID, int], float] = {}
        self._last_look = 0.0

    async def run(self, on_alive: Callable[[int], object], on_revoked: Callable[[], object]) -> None:
        """`on_alive` is told how many leases stand."""
        while True:
            try:
                if self._lease_id not in (standing := await self._beat_and_look()):
                    on_revoked()
                    return
                on_alive(len(standing))
            except Exception as error:  # if this loop ended, nothing would tell an idle worker of its revocation
                is_expected = isinstance(error, SwarmError | psycopg.Error)
                log.warning("Heartbeat failed: %s", error, exc_info=not is_expected)
                self._silent_since.clear()
            await asyncio.sleep(self._seconds / BEATS_PER_LEASE)

    async def _send_beat(self) -> None:
        self._beat += 1
        await self._db.execute(_BEAT, [self._beat, to_json(vars(TALLIES)).decode(), self._lease_id])

    async def _beat_and_look(self) -> set[UUID]:
        """Returns the leases that stood."""
        started = time.monotonic()
        await self._send_beat()
        leases = await all_leases(self._db)
        now = time.monotonic()
        if now - self._last_look > self._seconds / 2:
            # We were cut off or frozen. If the database was, nobody else could beat either.
            self._silent_since.clear()
        self._last_look = started
        beats = [(lease.lease_id, lease.beat) for lease in leases]
        self._silent_since = {beat: self._silent_since.get(beat, now) for beat in beats}

        for lease in leases:
            if lease.revoked or await self._revoke_if_silent(lease, now):
                await _requeue(self._db, lease.lease_id, meanwhile=self._send_beat)
        return {lease.lease_id for lease in leases if not lease.revoked}

    async def _revoke_if_silent(self, lease: Lease, now: float) -> bool:
        if now - self._silent_since[lease.lease_id, lease.beat] < lease.seconds:
            return False
        revoked = await self._db.execute(_REVOKE_IF_SILENT, {"lease": lease.lease_id, "beat": lease.beat})
        if revoked:
            log.warning("Revoked the lease of worker %d on %s: it has been silent.", lease.pid, lease.host)
        return bool(revoked)
