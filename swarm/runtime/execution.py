"""One attempt at a run: claim the thread, go on from wherever the journal stands, record the result."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphDrained
from langgraph.runtime import RunControl
from langgraph.types import Command

from swarm.errors import Conflict, LeaseLost, SwarmError
from swarm.journal import results
from swarm.journal.attempt import ATTEMPT, Attempt
from swarm.journal.records import Kind, Record
from swarm.journal.results import Result
from swarm.journal.writer import Writer
from swarm.runtime import recovery
from swarm.runtime.graphs import Graph
from swarm.runtime.queue import Claim, Queue, Release
from swarm.settings import Settings

log = logging.getLogger(__name__)

MAX_ERROR_CHARACTERS = 2000


@dataclass(frozen=True)
class Executor:
    graphs: Mapping[str, Graph]
    writer: Writer
    queue: Queue
    control: RunControl
    settings: Settings

    async def execute(self, claim: Claim) -> Release:
        """Raises only `LeaseLost`."""
        try:
            result = await self._attempt(claim)
        except (GraphDrained, Conflict):
            return Release(claim.run_id, claim.attempt, "pending")
        except LeaseLost:
            raise
        except Exception as error:
            log.exception("Run %s failed.", claim.run_id)
            result = Result("error", error=describe(error))
            # The failure may have spent the cursor, so claim the thread again to record it.
            for again in await self.queue.load([claim.run_id]):
                await self._record(again, result)
        return Release(claim.run_id, claim.attempt, result.status, result.error)

    async def _attempt(self, claim: Claim) -> Result:
        cursor = claim.cursor
        if claim.attempt > 1 and (ended := await results.read(self.writer.db, cursor.thread, claim.run_id)):
            return ended  # only the queue had not heard
        # First of all: this shuts out whoever wrote last.
        await self.writer.commits.append(cursor, [Record(Kind.CLAIM, str(claim.run_id))])
        ATTEMPT.set(Attempt(claim.run_id, claim.attempt, claim.user_id, cursor, self.writer, self.settings))
        result = await self._run_graph(claim)
        await self._record(claim, result)
        return result

    async def _record(self, claim: Claim, result: Result) -> None:
        await self.writer.commits.append(claim.cursor, await results.encode(self.writer.db, claim.cursor, result))

    async def _run_graph(self, claim: Claim) -> Result:
        graph = self.graphs[claim.graph]
        config: RunnableConfig = {
            "configurable": {"thread_id": claim.cursor.thread.id},
            "metadata": {"run_id": str(claim.run_id)},
        }
        request = claim.request
        input = Command(resume=request["resume"]) if "resume" in request else request["input"]
        if claim.attempt > 1:
            state = await graph.aget_state(config, subgraphs=True)
            input = recovery.unused_input(input, state, claim.run_id)
            if await recovery.is_at_breakpoint(graph, state, claim.run_id):
                return Result("interrupted", state.values)

        result = Result("success")
        events = graph.astream(
            input, config, stream_mode=["values", "updates"], durability="sync", control=self.control
        )
        payload: Any
        async for mode, payload in events:
            paused = isinstance(payload, dict) and "__interrupt__" in payload
            if mode == "values":
                result.values = {k: v for k, v in payload.items() if k != "__interrupt__"} if paused else payload
            elif paused:
                result.status = "interrupted"
                result.interrupts += [{"id": each.id, "value": each.value} for each in payload["__interrupt__"]]
        return result


def describe(error: BaseException) -> str:
    """Text that any column can hold, so that recording a failure cannot fail."""
    try:
        text = str(error) if isinstance(error, SwarmError) else f"{type(error).__name__}: {error}"
    except Exception:
        text = type(error).__name__
    return text[:MAX_ERROR_CHARACTERS].replace("\0", r"\0").encode(errors="backslashreplace").decode()
