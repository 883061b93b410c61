"""A worker's life under one lease: claim runs, execute them, release them."""

import asyncio
import contextlib
import gc
import logging
import time
from collections.abc import Collection, Mapping
from typing import NamedTuple
from uuid import UUID

from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.runtime import RunControl

from swarm.db.database import Database
from swarm.errors import Conflict, LeaseLost
from swarm.journal.contract import Contract
from swarm.journal.saver import SwarmSaver
from swarm.journal.writer import Writer
from swarm.logs import RUN_ID
from swarm.runtime import waits
from swarm.runtime.execution import Executor, Observer
from swarm.runtime.graphs import Graph, with_saver
from swarm.runtime.queue import AT_REST, Claim, Queue, Release
from swarm.settings import Settings

log = logging.getLogger(__name__)

CLAIM_BATCH = 200
POLL_SECONDS = (0.005, 0.04)  # after finding work, and at most
FLEET_POLL_SECONDS = 0.008  # idle workers take turns, so a small fleet notices a run as soon as a large one
REFILL_SECONDS = 0.00002  # for each run held: a worker that is full refills many slots at a time
SWEEP_SECONDS = 1
SETTLE_SECONDS = 0.5
COLLECT_AFTER_RUNS = 1000


class _Held(NamedTuple):
    attempt: int
    task: asyncio.Task[None]


class Shift:
    def __init__(
        self,
        db: Database,
        lease_id: UUID,
        graphs: Mapping[str, Graph],
        serde: SerializerProtocol,
        settings: Settings,
        observer: Observer | None,
    ) -> None:
        self.revoked = asyncio.Event()
        self.fleet_size = 1  # the heartbeat keeps it current
        self._settings = settings
        self._db = db
        contracts = {name: Contract.of(graph.config) for name, graph in graphs.items()}
        self._queue = Queue(db, lease_id, {name: each.version if each else 1 for name, each in contracts.items()})
        self._control = RunControl()
        # A saver per lease: whatever outlives this shift, such as a sync node's thread, stays fenced.
        writer = Writer(db, lease_id=lease_id)
        saver = SwarmSaver.on_running_loop(writer, serde)
        self._executor = Executor(with_saver(graphs, saver), writer, self._queue, self._control, settings, observer)
        self._held: dict[UUID, _Held] = {}
        self._ended: asyncio.Queue[tuple[Claim, Release]] = asyncio.Queue()
        self._slot_freed = asyncio.Event()
        self._may_have_news = asyncio.Event()
        self._may_have_work = asyncio.Event()

    async def work(self, stop: asyncio.Event) -> None:
        """Until the lease is revoked, or `stop` is set and the runs have drained."""
        try:
            async with asyncio.TaskGroup() as group:
                endings = [group.create_task(self._serve(stop)), group.create_task(self.revoked.wait())]
                duties = [group.create_task(self._keep_releasing()), group.create_task(self._keep_settling())]
                await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
                for task in endings + duties:
                    task.cancel()
        finally:
            for held in self._held.values():
                held.task.cancel()
            for shared in self._executor.shared.values():
                await shared.aclose()

    @property
    def attempts(self) -> list[tuple[UUID, int]]:
        return [(run_id, held.attempt) for run_id, held in self._held.items()]

    async def unwound(self, seconds: float) -> None:
        """Waits for the runs that were dropped."""
        if self._held:
            await asyncio.wait([held.task for held in self._held.values()], timeout=seconds)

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
        pause = POLL_SECONDS[0]
        swept_at = time.monotonic()
        while True:
            if time.monotonic() - swept_at > SWEEP_SECONDS:
                await self._sweep()
                swept_at = time.monotonic()
            wanted = min(self._settings.slots - len(self._held), CLAIM_BATCH)
            if wanted <= 0:
                self._slot_freed.clear()
                await _wait(self._slot_freed, SWEEP_SECONDS)
                continue
            run_ids = await self._queue.claim(wanted)
            await self._start(run_ids)
            pause = (
                POLL_SECONDS[0] if run_ids else min(pause * 1.2, FLEET_POLL_SECONDS * self.fleet_size, POLL_SECONDS[1])
            )
            if len(run_ids) < wanted:
                await _wait(self._may_have_work, pause)
            elif wanted < CLAIM_BATCH:
                await asyncio.sleep(len(self._held) * REFILL_SECONDS)

    async def _start(self, run_ids: Collection[UUID]) -> None:
        # One that we still hold was released or cancelled a moment ago. The next sweep takes it up.
        for claim in await self._queue.load([run_id for run_id in run_ids if run_id not in self._held]):
            self._held[claim.run_id] = _Held(claim.attempt, asyncio.create_task(self._carry_out(claim)))

    async def _sweep(self) -> None:
        """Stops what has been cancelled, and starts what a claim took whose reply was lost."""
        ours = await self._queue.held()
        for run_id, held in list(self._held.items()):
            if ours.get(run_id) != held.attempt and held.task.cancel():
                del self._held[run_id]
        await self._start(ours)

    async def _wait_for_a_slot(self) -> None:
        self._slot_freed.clear()
        await self._slot_freed.wait()

    async def _carry_out(self, claim: Claim) -> None:
        RUN_ID.set(claim.run_id)
        try:
            release = await self._executor.execute(claim)
        except LeaseLost:
            self.revoked.set()
            return
        except Exception as error:
            if not isinstance(error, Conflict):
                log.exception("The result of run %s could not be recorded.", claim.run_id)
            release = Release(claim.run_id, claim.attempt, "scheduled", delay=1.0)
        self._ended.put_nowait((claim, release))

    async def _keep_releasing(self) -> None:
        uncollected = 0
        while True:
            batch = [await self._ended.get()]
            while not self._ended.empty() and len(batch) < CLAIM_BATCH:
                batch.append(self._ended.get_nowait())
            if await self._queue.release([release for _, release in batch]):
                self._may_have_news.set()
            for claim, release in batch:
                if (held := self._held.get(claim.run_id)) and held.attempt == claim.attempt:
                    del self._held[claim.run_id]
                if claim.is_child or release.status in AT_REST:
                    self._may_have_news.set()
            self._slot_freed.set()
            # A run leaves cycles that hold its state. Our tuned collector would let tens of thousands pile up.
            if (uncollected := uncollected + len(batch)) > max(COLLECT_AFTER_RUNS, len(self._held) / 4):
                uncollected = 0
                gc.collect()

    async def _keep_settling(self) -> None:
        while True:
            await _wait(self._may_have_news, SETTLE_SECONDS)
            await waits.settle(self._db)
            self._may_have_work.set()
            await asyncio.sleep(POLL_SECONDS[0])


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    event.clear()
