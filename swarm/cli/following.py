"""Following a run from the command line."""

from collections.abc import AsyncIterator
from uuid import UUID

from swarm.cli.output import note
from swarm.runtime.runs import Run, Runs


async def follow(runs: Runs, run_id: UUID) -> AsyncIterator[Run]:
    """Watch a run, and say so once if it is waiting for a worker that does not exist."""
    warned = False
    async for run in runs.watch(run_id):
        if run.status == "pending" and not warned and not await runs.is_served(run.graph):
            note(f"No worker is serving {run.graph!r}. Run {run_id} stays queued until one does: try `swarm up`.")
            warned = True
        yield run
