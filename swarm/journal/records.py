"""What the journal holds."""

import hashlib
import re
from enum import StrEnum
from typing import Any, NamedTuple

from swarm.errors import BadInput

MAX_IDENTIFIER = 2000
ANNEX = "~annex "


class Kind(StrEnum):
    CHECKPOINT = "checkpoint"
    WRITES = "writes"  # what one task wrote after a checkpoint
    VALUE = "value"  # bytes of state, which other records name
    VOID = "void"  # the writes after a checkpoint broke a rule, and do not count
    CALL = "call"  # the intent or outcome of an effect, a transaction, an approval or a delegation
    VAULT = "vault"
    STREAM = "stream"  # events for a run's listeners
    SPAN = "span"  # a model, tool or other call, or a try of a step that did not finish
    FORK = "fork"  # names a checkpoint whose parent has another branch. Empty for an update in place
    CLAIM = "claim"  # a worker takes the thread for a run
    RESULT = "result"  # the run has ended or paused, and the thread is free
    ANCESTOR = "ancestor"  # a deleted checkpoint that a DeltaChannel still replays
    TOMBSTONE = "tombstone"  # names the sequence numbers that were deleted
    STUB = "stub"  # an emptied record, kept so that a stale writer still collides with it


def identifier(value: object, what: str) -> str:
    """Checked up front, because one that no column can hold would fail a statement that others share."""
    text = str(value)
    if len(text) > MAX_IDENTIFIER or not (text.isprintable() or _is_storable(text)):
        raise BadInput(f"A {what} is at most {MAX_IDENTIFIER} characters of valid Unicode, none of them NUL.")
    return text


def _is_storable(text: str) -> bool:
    return not re.search("[\0\ud800-\udfff]", text)


class Thread(NamedTuple):
    tenant: str
    id: str

    @classmethod
    def named(cls, tenant: str, thread_id: object) -> Thread:
        if str(thread_id).startswith(ANNEX):
            raise BadInput(f"A thread id may not begin with {ANNEX!r}.")
        return cls(tenant, identifier(thread_id, "thread id"))

    @property
    def annex(self) -> Thread:
        """Where spans go that may not be appended to the thread itself: other services', and a cancelled attempt's."""
        return Thread(self.tenant, ANNEX + hashlib.sha256(self.id.encode()).hexdigest()[:32])

    @property
    def params(self) -> dict[str, object]:
        return {"tenant": self.tenant, "thread": self.id}


class Record(NamedTuple):
    kind: str
    ref: str = ""
    body: bytes = b""
    ns: str = ""
    run_id: str | None = None
    facts: dict[str, Any] | None = None  # telemetry, which SQL can read


class Head(NamedTuple):
    """A thread's last record."""

    seq: int = 0
    kind: str = ""
    attempt: int | None = None

    @property
    def has_active_run(self) -> bool:
        return self.attempt is not None and self.kind != Kind.RESULT
