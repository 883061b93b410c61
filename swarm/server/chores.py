"""What every server does once a second. Each chore is safe to do twice at once."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from datetime import timedelta

from swarm.errors import NotMigrated, ThreadBusy, Unavailable
from swarm.journal.records import Thread
from swarm.lineage import totals
from swarm.runtime import threads
from swarm.server import crons
from swarm.server.services import Services

log = logging.getLogger(__name__)

# Not at once: its client may have lost its connection, and be coming back for the output.
_DISPOSABLE = """
SELECT tenant, thread_id FROM swarm_runs
WHERE is_disposable AND finished_at < now() - INTERVAL '10 minutes' ORDER BY finished_at LIMIT 200
"""


async def keep_doing(services: Services) -> None:
    """Each by itself, so that a backlog of one does not hold up the crons."""
    await asyncio.gather(*(_repeat(chore, services) for chore in (crons.fire_due, _dispose, _total)))


async def _repeat(chore: Callable[[Services], Awaitable[object]], services: Services) -> None:
    while True:
        try:
            await chore(services)
        except Unavailable, NotMigrated:
            pass  # /readyz says so
        except Exception:
            log.exception("A chore failed.")
        await asyncio.sleep(1)


async def _dispose(services: Services) -> None:
    for thread in await services.db.fetch(_DISPOSABLE):
        with contextlib.suppress(ThreadBusy):
            await threads.delete(services.db, Thread(*thread))


async def _total(services: Services) -> None:
    settling = max(totals.SETTLING, timedelta(seconds=2 * (services.settings.lease_seconds or 0)))
    while await totals.advance(services.db, settling):
        pass
