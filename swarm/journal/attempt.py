"""The attempt that the current code runs in. LangGraph carries it into every node, tool and thread."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager, ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID

from swarm.db.portal import running_loop
from swarm.errors import SwarmError
from swarm.journal import calls
from swarm.journal.calls import Call, CallLog, Slot
from swarm.journal.commit import Cursor
from swarm.journal.stakes import Stakes
from swarm.journal.vault import Vault
from swarm.settings import Settings

if TYPE_CHECKING:
    from swarm.journal.writer import Writer


class Wait(NamedTuple):
    """Something that a call has paused for. It is published once the pause is stored."""

    kind: str  # "approval", "effect" or "children"
    slot: Slot
    request: Any
    expires_in: float | None = None


@dataclass(slots=True)
class Attempt:
    """One worker's turn at a run."""

    run_id: UUID
    number: int
    user_id: UUID
    cursor: Cursor
    writer: Writer
    settings: Settings
    shared: dict[Any, Any]
    vault: Vault
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    calls: CallLog = field(default_factory=CallLog)
    waits: dict[Slot, Wait] = field(default_factory=dict)
    scratchpad: dict[Any, Any] = field(default_factory=dict)
    executions: dict[str, Any] = field(default_factory=dict)  # by task id
    tool_calls: dict[UUID, str] = field(default_factory=dict)  # by LangChain's run id
    restarted_subgraphs: set[str] = field(default_factory=set)  # by namespace
    in_flight: set[asyncio.Task[Any]] = field(default_factory=set)
    locks: defaultdict[Any, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))
    # Each is entered around every try of every node, and gives the input that the node is to get.
    watchers: list[Callable[[Any, Any], AbstractContextManager[Any]]] = field(default_factory=list)
    # Given a finished task's id and writes: what was observed of it, and its facts.
    describe_task: Callable[[str, Any], tuple[Any, Any]] = lambda task_id, writes: (None, None)
    stakes: Stakes = field(default_factory=Stakes)
    on_close: ExitStack = field(default_factory=ExitStack)
    is_closed: bool = False

    async def record(self, slot: Slot, call: Call) -> None:
        await self.writer.append_claimed(self.cursor, calls.records_of(slot, call, self.calls.shown_with(slot)))
        self.calls.put(slot, call)

    def block_on[T](self, work: Coroutine[Any, Any, T], name: str) -> T:
        """From a sync node's thread."""
        if running_loop() is self.loop:
            work.close()
            raise SwarmError(f"{name} is sync, and would block the worker if an async node called it. Make it async.")
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    def shared_one[T](self, kind: Callable[[Attempt], T]) -> T:
        """The worker's one instance of a class, whose `aclose` is called when the worker's lease ends."""
        if kind not in self.shared:
            self.shared[kind] = kind(self)
        instance: T = self.shared[kind]
        return instance

    async def close(self, grace: float) -> None:
        """No call starts after this. Those under way get time to finish, so that their outcomes are known."""
        self.is_closed = True
        self.on_close.close()
        if self.in_flight:
            for overdue in (await asyncio.wait(self.in_flight, timeout=grace))[1]:
                overdue.cancel()


ATTEMPT: ContextVar[Attempt | None] = ContextVar("swarm_attempt", default=None)


def current_attempt() -> Attempt:
    attempt = ATTEMPT.get()
    if attempt is None:
        raise SwarmError("This works only inside a run on a worker. Start one with `swarm run`.")
    return attempt
