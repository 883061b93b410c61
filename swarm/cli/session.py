"""What most commands begin with: the settings, the database, and the user whom the token names."""

import contextlib
from collections.abc import AsyncIterator
from uuid import UUID

from swarm.cli.output import note
from swarm.db.database import Database
from swarm.db.users import user_of_token
from swarm.runtime.runs import Run, Runs
from swarm.settings import Settings


@contextlib.asynccontextmanager
async def signed_in(settings: Settings | None = None) -> AsyncIterator[Runs]:
    settings = settings or Settings.load()
    async with Database.from_settings(settings, size=2) as db:
        yield Runs(db, await user_of_token(db, settings.require("token")))


async def follow(runs: Runs, run_id: UUID) -> AsyncIterator[Run]:
    """Watch a run, and say so once if it is waiting for a worker that does not exist."""
    warned = False
    async for run in runs.watch(run_id):
        if run.status == "pending" and not warned and not await runs.is_served(run.graph):
            note(f"No worker is serving {run.graph!r}. Run {run_id} stays queued until one does: try `swarm up`.")
            warned = True
        yield run
