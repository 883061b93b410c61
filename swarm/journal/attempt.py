"""The attempt that the current code runs in. LangGraph carries it into every node, tool and thread."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING
from uuid import UUID

from swarm.errors import SwarmError
from swarm.journal.commit import Cursor
from swarm.settings import Settings

if TYPE_CHECKING:
    from swarm.journal.writer import Writer


@dataclass(frozen=True, slots=True)
class Attempt:
    """One worker's turn at a run."""

    run_id: UUID
    number: int
    user_id: UUID
    cursor: Cursor
    writer: "Writer"
    settings: Settings


ATTEMPT: ContextVar[Attempt | None] = ContextVar("swarm_attempt", default=None)


def current_attempt() -> Attempt:
    attempt = ATTEMPT.get()
    if attempt is None:
        raise SwarmError("This works only inside a run on a worker. Start one with `swarm run`.")
    return attempt
