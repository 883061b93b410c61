"""A span is one step, or one call that a step makes. A recorder turns finished spans into journal records."""

import asyncio
import contextlib
import hashlib
import json
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from swarm.journal.bodies import SpanBody, pack
from swarm.journal.records import Kind, Record
from swarm.journal.values import Encoder, Value
from swarm.lineage.capture.budgets import Meter, Usage
from swarm.lineage.capture.redaction import snapshot, storable
from swarm.lineage.capture.replay import Replay
from swarm.runtime.failures import describe
from swarm.settings import Settings

MAX_PAYLOAD_BYTES = 16 << 20
MAX_AUDITED_CHARACTERS = 20_000
STORED = "stored"  # the namespace of a record whose ref is a digest of the store item that was put


@dataclass(slots=True, eq=False)
class Span:
    recorder: Recorder
    kind: str
    name: str
    step: Step | None  # the one that it is part of
    parent: str | None = None
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    started: float = field(default_factory=time.time)
    ms: float = 0
    status: str = "ok"
    details: dict[str, Any] = field(default_factory=dict)
    payloads: dict[str, Any] = field(default_factory=dict)  # snapshots
    facts: dict[str, Any] | None = None
    stored_item: str | None = None

    def keep(self, **payloads: Any) -> None:
        self.payloads |= {name: snapshot(value) for name, value in payloads.items()}

    def stop(self, error: BaseException | None = None) -> None:
        self.ms = round(max(time.time() - self.started, 0) * 1000, 2)
        if error is not None:
            self.status = _status_after(error)
            if self.status == "error":
                self.details["error"] = storable(describe(error), 2000)


@dataclass(slots=True, eq=False)
class Step:
    """One try of one task, or the whole of a session."""

    id: str
    agent: str  # the node's name, after those of the subgraphs around it
    number: int
    try_number: int
    locate: Callable[[], list[str]]  # its namespace, checkpoint, path and task id
    root_checkpoint: str = ""
    started: float = field(default_factory=time.time)
    reads: set[str] | None = None  # None where they cannot be observed
    routes: list[Any] = field(default_factory=list)
    usage: Usage | None = None
    outer: Step | None = None

    @property
    def span_id(self) -> str:
        return digest([self.id, self.try_number, self.started])[:16]


class Recorder:
    def __init__(self, run_id: UUID, user: str, graph: str, settings: Settings, wake: Callable[[], object]) -> None:
        """`wake` is called, from any thread, when there is something to take."""
        self.run_id = run_id
        self.settings = settings
        self.root_span_id: str | None = None  # for OpenTelemetry
        self.meter = Meter()
        self.replay = Replay()
        self.export: Callable[[Span], None] | None = None
        self.prompt_base: Value | None = None  # a conversation's prompt begins with the one before
        self._who = {"user": user, "graph": graph}
        self._wake = wake
        self._finished: deque[Span] = deque()
        self._known: dict[bytes, str] = {}  # refs by a digest of their bytes

    def finish(self, span: Span) -> None:
        if self.export:
            self.export(span)
        self._finished.append(span)
        self._wake()

    def note(self, kind: str, **details: Any) -> None:
        """A fact about the whole run. It needs no commit of its own."""
        self._finished.append(Span(self, kind, kind, None, details=details))

    def facts_of(self, step: Step, **more: Any) -> dict[str, Any]:
        """What SQL can read of a step: names and numbers, and none of the user's data."""
        facts = self._who | {"agent": step.agent, "step": step.number, **more}
        return facts | {"call": step.span_id} if step.usage else facts

    def take(self, *, self_contained: bool = False) -> list[Record]:
        if self_contained:
            self._known, self.prompt_base = {}, None
        records: list[Record] = []
        while self._finished:
            records += self._records(self._finished.popleft(), self_contained)
        return records

    def _records(self, span: Span, is_apart: bool) -> list[Record]:
        encoder, parts = Encoder(by_digest=self._known), {}
        for name, payload in span.payloads.items():
            data = json.dumps(payload, separators=(",", ":")).encode()
            data = data if len(data) <= MAX_PAYLOAD_BYTES else b'"(too large to keep)"'
            is_prompt = (span.kind, name) == ("model", "input")
            value = encoder.encode(("json", data), self.prompt_base if is_prompt else None)
            self.prompt_base = value if is_prompt else self.prompt_base
            parts[name] = value.layout
        head = {name: getattr(span, name) for name in ("id", "parent", "kind", "name", "status", "started", "ms")}
        if step := span.step:
            head |= {"place": step.locate(), "agent": step.agent, "try": step.try_number}
        body = pack(SpanBody(json.dumps(head | span.details, separators=(",", ":")).encode(), parts))
        # A step's totals must be in the same thread as its model calls, or those would count twice.
        facts = None if is_apart and span.kind == "step" and step and step.usage else span.facts
        ref, ns = (span.stored_item, STORED) if span.stored_item else (span.kind, "")
        return [*encoder.records, Record(Kind.SPAN, ref, body, ns, str(self.run_id), facts)]


@dataclass(frozen=True, slots=True)
class Context:
    recorder: Recorder
    step: Step
    parent: str | None = None  # a span, if the code is not directly in the step


CONTEXT: ContextVar[Context | None] = ContextVar("swarm_lineage", default=None)


def begin(context: Context, kind: str, name: str) -> Span:
    return Span(context.recorder, kind, name, context.step, context.parent)


@contextlib.contextmanager
def recording(kind: str, name: str, input: Any = None) -> Iterator[Span | None]:
    """None outside a run or a session."""
    if (context := CONTEXT.get()) is None:
        yield None
        return
    span = begin(context, kind, name)
    span.keep(input=input)
    token = CONTEXT.set(Context(context.recorder, context.step, span.id))
    try:
        yield span
        span.stop()
    except BaseException as error:
        span.stop(error)
        raise
    finally:
        CONTEXT.reset(token)
        finish(span)


def finish(span: Span) -> None:
    """A span whose input has `sql` also goes into the audit trail."""
    given = span.payloads.get("input")
    if span.kind in ("sql", "mcp") and span.step and isinstance(given, dict) and "sql" in given:
        outcome = {"ok": "ran", "error": "failed"}.get(span.status, span.status)
        audited = {"sql": storable(str(given["sql"]), MAX_AUDITED_CHARACTERS), "via": storable(span.name, 200)}
        span.facts = span.recorder.facts_of(span.step, **audited, result=outcome, error=span.details.get("error"))
    span.recorder.finish(span)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def _status_after(error: BaseException) -> str:
    names = {kind.__name__ for kind in type(error).__mro__}  # a session need not import LangGraph
    if isinstance(error, asyncio.CancelledError | GeneratorExit | KeyboardInterrupt):
        return "cancelled"
    if "GraphBubbleUp" in names:
        return "ok" if "ParentCommand" in names else "paused"
    return "refused" if "ToolFailed" in names else "error"
