"""What a thread's history is made of: versions of its state, the steps between them, and their calls."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from swarm.journal.bodies import CallBody, CheckpointBody, VaultBody
from swarm.journal.calls import Slot, Stage
from swarm.journal.records import Thread
from swarm.journal.values import Layout


@dataclass(eq=False)
class Version:
    """A checkpoint."""

    seq: int
    ns: str
    id: str
    run_id: str | None
    at: datetime
    body: CheckpointBody
    marks: dict[str, Any]  # each channel's version
    metadata: dict[str, Any]
    parent: Version | None
    vault: VaultBody | None = None  # as of this checkpoint
    is_fork: bool = False
    steps: dict[str, Step] = field(default_factory=dict)  # that start from it, by path
    edit: Step | None = None  # what made it, if no step did

    @property
    def number(self) -> int:
        return int(self.metadata.get("step", 0))

    def lineage(self) -> Iterator[Version]:
        """Itself, then its ancestors."""
        version: Version | None = self
        while version:
            yield version
            version = version.parent


class Span(NamedTuple):
    head: dict[str, Any]
    parts: dict[str, Layout]
    thread: Thread
    run_id: str
    attempt: int | None

    @property
    def id(self) -> str:
        return str(self.head["id"])[:8]


@dataclass(eq=False)
class Call:
    """An effect, a transaction, an approval or a delegation."""

    slot: Slot
    seq: int
    run_id: str | None
    began: datetime
    ended: datetime
    last: CallBody
    shown: dict[str, Any] = field(default_factory=dict)  # its kind and arguments

    @property
    def kind(self) -> str:
        return str(self.shown.get("kind", "effect"))

    @property
    def is_settled(self) -> bool:
        return self.last.stage in (Stage.DONE, Stage.RESOLVED, Stage.REUSED)


@dataclass(eq=False)
class Step:
    """A task with all its tries; or an input, an update or a rewind."""

    id: str
    version: Version | None  # that it starts from. A session has none.
    path: str
    seq: int
    name: str = ""
    task_id: str = ""
    kind: str = "step"
    run_id: str | None = None
    status: str = "unfinished"
    writes: list[tuple[str, Layout]] = field(default_factory=list)
    reads: list[str] | None = None
    routes: list[Any] = field(default_factory=list)  # each router's name, reads and choices
    facts: dict[str, Any] = field(default_factory=dict)
    written_at: int = 0  # the number of the record with its writes
    hands_over: bool = False  # it ended with a command for the graph around it
    final_try: tuple[int | None, int] | None = None  # the attempt and try that finished
    spans: list[Span] = field(default_factory=list)
    calls: dict[Slot, Call] = field(default_factory=dict)

    @property
    def node(self) -> str:
        """Without the subgraphs around it."""
        return self.name.rpartition("/")[2]

    @property
    def ns(self) -> str:
        """Of the subgraphs that it runs."""
        return "|".join(filter(None, [self.version.ns if self.version else "", f"{self.node}:{self.task_id}"]))

    @property
    def number(self) -> int:
        return self.version.number + 1 if self.version else 0

    def wrote(self, channel: str) -> bool:
        return any(name == channel for name, _ in self.writes)

    def counts(self, span: Span) -> bool:
        """Whether it belongs to the try that finished or, failing one, to the last."""
        last = self.spans[-1]
        return (span.attempt, span.head.get("try")) == (self.final_try or (last.attempt, last.head.get("try")))
