"""What the journal holds."""

from enum import StrEnum
from typing import NamedTuple

from swarm.errors import BadInput

DEFAULT_TENANT = "default"
MAX_THREAD_ID_BYTES = 1024


class Kind(StrEnum):
    CHECKPOINT = "checkpoint"
    WRITES = "writes"  # what one task wrote after a checkpoint
    VALUE = "value"  # bytes of state, which other records name
    CLAIM = "claim"  # a worker takes the thread for a run
    RESULT = "result"  # the run has ended, and the thread is free
    ANCESTOR = "ancestor"  # a deleted checkpoint that a DeltaChannel still replays
    TOMBSTONE = "tombstone"  # names the sequence numbers that were deleted
    STUB = "stub"  # an emptied record, kept so that a stale writer still collides with it


class Thread(NamedTuple):
    tenant: str
    id: str

    @classmethod
    def named(cls, tenant: str, thread_id: object) -> "Thread":
        text = str(thread_id)
        if "\0" in text or len(text.encode()) > MAX_THREAD_ID_BYTES:
            raise BadInput(f"A thread id is at most {MAX_THREAD_ID_BYTES} bytes, none of them NUL.")
        return cls(tenant, text)

    @property
    def params(self) -> dict[str, object]:
        return {"tenant": self.tenant, "thread": self.id}


class Record(NamedTuple):
    kind: str
    ref: str = ""
    body: bytes = b""
    ns: str = ""
    run_id: str | None = None


class Head(NamedTuple):
    """A thread's last record."""

    seq: int = 0
    kind: str = ""
    attempt: int | None = None

    @property
    def has_active_run(self) -> bool:
        return self.attempt is not None and self.kind != Kind.RESULT
