"""One attempt at a run: claim the thread, go on from wherever the journal stands, record the result."""

import asyncio
import contextlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import psycopg
from langgraph.errors import GraphDrained
from langgraph.runtime import RunControl
from langgraph.store.base import BaseStore

from swarm.errors import Conflict, LeaseLost, NewerState, SwarmError
from swarm.journal import results
from swarm.journal.attempt import ATTEMPT, Attempt
from swarm.journal.records import Kind, Record
from swarm.journal.results import Output, Result
from swarm.journal.vault import Vault
from swarm.journal.writer import Writer
from swarm.runtime import cancelling, failures, invoking, recovery, suspects, waits
from swarm.runtime.admission import refuse_if_half_done
from swarm.runtime.graphs import Graph
from swarm.runtime.queue import ENDED, Claim, Queue, Release
from swarm.settings import Settings

log = logging.getLogger(__name__)


class Observer(Protocol):
    """How the packages above this one take part in a worker's runs."""

    def install(self, graphs: Mapping[str, Graph], store: BaseStore) -> None: ...

    def around(self, attempt: Attempt, claim: Claim) -> contextlib.AbstractAsyncContextManager[None]: ...

    async def aclose(self) -> None: ...


@dataclass(frozen=True)
class Executor:
    graphs: Mapping[str, Graph]
    writer: Writer
    queue: Queue
    control: RunControl
    settings: Settings
    observer: Observer | None
    shared: dict[type, Any] = field(default_factory=dict)
    quarantine: suspects.Quarantine = field(default_factory=suspects.Quarantine)

    async def execute(self, claim: Claim) -> Release:
        """Raises `LeaseLost`, and whatever keeps it from recording a failure."""
        handed_back = Release(claim.run_id, claim.attempt, "pending")
        try:
            result = await self._attempt(claim)
        except GraphDrained:
            await self._send_riders(claim)
            return handed_back
        except NewerState as newer:
            return handed_back._replace(min_version=newer.version)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) and _is_being_cancelled():
                raise
            if isinstance(error, LeaseLost):
                raise
            if isinstance(claim.cursor.error, Conflict):
                return handed_back  # it has been cancelled, or someone wrote before our claim
            return await self._fail(claim, error)
        return Release(claim.run_id, claim.attempt, result.status, result.error)

    async def _attempt(self, claim: Claim) -> Result:
        db, cursor = self.writer.db, claim.cursor
        if claim.deaths and (
            ended := await results.read(db, cursor.thread, claim.run_id, after_attempt=claim.released)
        ):
            return ended  # only the queue had not heard
        fruitless = await suspects.fruitless_attempts(db, claim)
        if fruitless >= suspects.PARKED:
            reason = f"Its worker died {fruitless} times in a row at the same step. Fix the cause, then `swarm retry`."
            return await self._record(claim, Result("parked", error=reason))
        if claim.was_queued and claim.attempt == 1 and claim.request.get("is_guarded"):
            try:
                await refuse_if_half_done(db, cursor.thread, claim.run_id)
            except Conflict as refusal:
                return Result("error", error=str(refusal))  # the thread is untouched, so the failed run can be retried
        async with self.quarantine.admit(claim, fruitless):
            # First of all: this shuts out whoever wrote last.
            await self.writer.append_claimed(cursor, [Record(Kind.CLAIM, str(claim.run_id))])
            output = await Output.after_last_run(db, cursor)
            return await self._record(claim, await self._run(claim, output), output)

    async def _run(self, claim: Claim, output: Output) -> Result:
        cursor = claim.cursor
        vault = await Vault.read(self.writer.db, cursor.thread) if cursor.opened_at else Vault()
        attempt = Attempt(
            claim.run_id, claim.attempt, claim.user_id, cursor, self.writer, self.settings, self.shared, vault
        )
        ATTEMPT.set(attempt)
        if claim.attempt > 1:
            await waits.deliver(attempt)
        async with self.observer.around(attempt, claim) if self.observer else contextlib.nullcontext():
            result = await self._invoke(attempt, claim, output)
        if result.status == "interrupted" and attempt.waits:
            if any(slot.checkpoint_id not in attempt.calls.stored_checkpoints for slot in attempt.waits):
                raise SwarmError("approval and delegate cannot run in a graph that has checkpointer=False.")
            await waits.publish(attempt, attempt.waits.values())
            result.status = waits.status_of(attempt.waits.values())
        return result

    async def _invoke(self, attempt: Attempt, claim: Claim, output: Output) -> Result:
        seconds = claim.request.get("timeout")
        try:
            async with asyncio.timeout(seconds) as deadline:
                return await invoking.invoke(self.graphs[claim.graph], claim, self.control, output)
        except TimeoutError as error:
            raise (
                failures.RunTimedOut(f"It ran for more than {seconds:g} s.") if deadline.expired() else error
            ) from None
        finally:
            await attempt.close(grace=self.settings.drain_seconds)

    async def _fail(self, claim: Claim, error: BaseException) -> Release:
        await self._send_riders(claim)
        release = failures.release_after(claim, error)
        log.error("Run %s failed, and is now %s.", claim.run_id, release.status, exc_info=error)
        if release.status != "scheduled":
            await recovery.reinstate_if_refused(self.writer.db, claim)
            # The failure may have spent the cursor, so claim the thread again to record it.
            for again in await self.queue.load([claim.run_id]):
                await self._record(again, Result(release.status, error=release.error))
        return release

    async def _send_riders(self, claim: Claim) -> None:
        """Listeners get what a failed attempt had to say, unless it failed for lack of a place in the journal."""
        with contextlib.suppress(SwarmError, psycopg.Error):
            await self.writer.append_claimed(claim.cursor)
            await self.writer.commits.caught_up(claim.cursor)

    async def _record(self, claim: Claim, result: Result, output: Output | None = None) -> Result:
        if claim.attempt > 1 and result.status in ENDED:
            await cancelling.abandon_waits(self.writer.db, claim.run_id)
        await self.writer.append_claimed(claim.cursor, results.encode(claim.run_id, output or Output(), result))
        return result


def _is_being_cancelled() -> bool:
    """As opposed to a node that let some other task's cancellation escape."""
    task = asyncio.current_task()
    return bool(task and task.cancelling())
