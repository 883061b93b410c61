"""A worker's life under one lease: claim runs, execute them, release them."""

import asyncio
import contextlib
import copy
import logging
import time
from collections.abc import Mapping
from uuid import UUID

from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.runtime import RunControl

from swarm.db.database import Database
from swarm.errors import Conflict, LeaseLost
from swarm.journal.saver import SwarmSaver
from swarm.journal.writer import Writer
from swarm.runtime.execution import Executor
from swarm.runtime.graphs import Graph
from swarm.runtime.queue import Claim, Queue, Release
from swarm.settings import Settings

log = logging.getLogger(__name__)

CLAIM_BATCH = 200
POLL_SECONDS = (0.005, 0.1)  # after finding work, and when idle
SWEEP_SECONDS = 2


class Shift:
    def __init__(
        self, db: Database, lease_id: UUID, graphs: Mapping[str, Graph], serde: SerializerProtocol, settings: Settings
    ) -> None:
        self.revoked = asyncio.Event()
        self._settings = settings
        self._queue = Queue(db, lease_id, graphs)
        self._control = RunControl()
        # A saver per lease: whatever outlives this shift, such as a sync node's thread, stays fenced.
        writer = Writer(db, lease_id=lease_id)
        saver = SwarmSaver.on_running_loop(writer, serde)
        bound = {name: copy.copy(graph) for name, graph in graphs.items()}
        for graph in bound.values():
            graph.checkpointer = saver
        self._executor = Executor(bound, writer, self._queue, self._control, settings)
        self._held: dict[UUID, asyncio.Task[None]] = {}
        self._ended: asyncio.Queue[Release] = asyncio.Queue()
        self._slot_freed = asyncio.Event()

    async def work(self, stop: asyncio.Event) -> None:
        """Until the lease is revoked, or `stop` is set and the runs have drained."""
        try:
            async with asyncio.TaskGroup() as duties:
                releasing = duties.create_task(self._keep_releasing())
                serving = duties.create_task(self._serve(stop))
                revoked = duties.create_task(self.revoked.wait())
                await asyncio.wait([serving, revoked], return_when=asyncio.FIRST_COMPLETED)
                for duty in (releasing, serving, revoked):
                    duty.cancel()
        finally:
            for attempt in self._held.values():
                attempt.cancel()

    async def _serve(self, stop: asyncio.Event) -> None:
        async with asyncio.TaskGroup() as duties:
            claiming = duties.create_task(self._keep_claiming())
            await stop.wait()
            claiming.cancel()
        log.info("Draining %d runs.", len(self._held))
        self._control.request_drain()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._settings.drain_seconds):
                while self._held:
                    await self._wait_for_a_slot()

    async def _keep_claiming(self) -> None:
        pause, longest_pause = POLL_SECONDS
        swept_at = time.monotonic()
        while True:
            wanted = min(self._settings.slots - len(self._held), CLAIM_BATCH)
            if wanted <= 0:
                await self._wait_for_a_slot()
                continue
            run_ids = await self._queue.claim(wanted)
            strays = []
            if time.monotonic() - swept_at > SWEEP_SECONDS:
                strays, swept_at = await self._queue.held(), time.monotonic()
            for claim in await self._queue.load({*run_ids, *strays} - self._held.keys()):
                self._held[claim.run_id] = asyncio.create_task(self._attempt(claim))
            pause = POLL_SECONDS[0] if run_ids else min(pause * 1.2, longest_pause)
            if len(run_ids) < wanted:
                await asyncio.sleep(pause)

    async def _wait_for_a_slot(self) -> None:
        self._slot_freed.clear()
        await self._slot_freed.wait()

    async def _attempt(self, claim: Claim) -> None:
        try:
            self._ended.put_nowait(await self._executor.execute(claim))
        except LeaseLost:
            self.revoked.set()
        except Exception as error:
            if not isinstance(error, Conflict):
                log.exception("The result of run %s could not be recorded.", claim.run_id)
            self._ended.put_nowait(Release(claim.run_id, claim.attempt, "pending"))

    async def _keep_releasing(self) -> None:
        while True:
            batch = [await self._ended.get()]
            while not self._ended.empty() and len(batch) < CLAIM_BATCH:
                batch.append(self._ended.get_nowait())
            await self._queue.release(batch)
            for release in batch:
                del self._held[release.run_id]
            self._slot_freed.set()
