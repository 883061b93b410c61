"""Puts what a graph streams into the journal."""

import contextlib
import json
from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from itertools import batched
from typing import Any, Self

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from swarm.db.many_keys import EVERY_ROW
from swarm.journal import reading, results
from swarm.journal.attempt import Attempt
from swarm.journal.bodies import Event, StreamBody, pack
from swarm.journal.records import Kind, Record
from swarm.journal.results import Output, to_json
from swarm.journal.values import Encoder, Layout
from swarm.runtime.nodes import RUNTIME
from swarm.runtime.streams.repeats import Shown

LINGER_SECONDS = 0.01  # for a step's commit to ride with, or for more tokens
INLINE_BYTES = 16 << 10
EVENTS_PER_RECORD = 50

_INTERRUPT = "__interrupt__"
_METADATA = "__metadata__"
_EVENTS_OF_OPEN_STEP = f"""
SELECT seq, kind, body FROM swarm_journal
WHERE tenant = %(tenant)s AND thread_id = %(thread)s AND ref = %(run)s AND kind IN ('stream', 'result') AND seq > (
    SELECT coalesce(max(seq), 0) FROM swarm_journal
    WHERE tenant = %(tenant)s AND thread_id = %(thread)s AND kind = 'checkpoint' AND ns = ''
) LIMIT {EVERY_ROW}
"""


class Stream:
    def __init__(self, attempt: Attempt, wanted: dict[str, Any], output: Output, transient: Collection[str]) -> None:
        self.modes = {mode.removesuffix("-tuple") for mode in wanted["modes"]}
        self.with_subgraphs: bool = wanted["subgraphs"]
        self._attempt = attempt
        self._transient = transient
        self._outputs = defaultdict(Output, values=output)  # by event name
        self._encoder = Encoder()
        self._events: list[Event] = []
        self._shown = Shown()
        self._described: set[str] = set()  # the messages whose metadata is on record
        self._custom_tasks: defaultdict[int, deque[tuple[str, Any]]] = defaultdict(deque)  # by the payload's id

    @classmethod
    async def open(cls, attempt: Attempt, wanted: dict[str, Any], output: Output, transient: Collection[str]) -> Self:
        stream = cls(attempt, wanted, output, transient)
        if attempt.number > 1:
            await stream._recall()
        attempt.cursor.riders.append(stream._take_records)
        if stream.modes & {"messages", "custom"}:
            attempt.watchers.append(stream._watch)
        return stream

    def add(self, ns: tuple[str, ...], mode: str, payload: Any) -> None:
        name = "|".join((mode, *ns))
        if mode == "messages":
            self._add_message(name, *payload)
        elif mode == "custom":
            waiting = self._custom_tasks.get(id(payload))
            task, data = waiting.popleft()[0] if waiting else "", to_json(payload)
            if not waiting:
                self._custom_tasks.pop(id(payload), None)
            if self._shown.is_new_custom(task, data):
                self._append(Event(name, task, self._whole(data)))
        elif mode in self.modes:
            self._add_state(name, mode, _without(self._transient, payload))

    def _add_message(self, name: str, message: BaseMessage, metadata: dict[str, Any]) -> None:
        task = metadata.get("langgraph_checkpoint_ns", "")
        for piece in self._shown.new_pieces(task, message.model_dump()):
            is_described = piece["id"] in self._described
            self._described.add(piece["id"])
            self._append(Event(name, task, self._whole(to_json([piece, None if is_described else metadata]))))

    def _add_state(self, name: str, mode: str, payload: Any) -> None:
        is_cached = False
        if isinstance(payload, dict):
            is_cached = mode == "updates" and payload.get(_METADATA, {}).get("cached", False)
            if asked := payload.get(_INTERRUPT):
                # A run that waits for its children is not waiting for its listener.
                thread, waits = self._attempt.cursor.thread, self._attempt.waits
                own = {str(slot.id(thread)) for slot, wait in waits.items() if wait.kind == "children"}
                payload = payload | {_INTERRUPT: [as_interrupt(each) for each in asked if each.id not in own]}
                if not payload[_INTERRUPT]:
                    return
        parts = results.split(payload) if mode == "values" else {"": to_json(payload)}
        if is_cached and not self._shown.is_new_state(name, [to_json(_without([_METADATA], payload))], may_repeat=True):
            return  # it was shown when it was fresh
        is_question = isinstance(payload, dict) and _INTERRUPT in payload
        if self._shown.is_new_state(name, parts.values(), may_repeat=is_cached or is_question):
            layouts = self._outputs[name].encode(self._encoder, parts) if mode == "values" else self._whole(parts[""])
            self._append(Event(name, "", layouts))

    def _whole(self, data: bytes) -> dict[str, Layout]:
        is_small = len(data) <= INLINE_BYTES
        return {"": Layout("json", b"", [], data) if is_small else self._encoder.encode(("json", data)).layout}

    def _append(self, event: Event) -> None:
        if not self._events:
            self._attempt.loop.call_later(LINGER_SECONDS, self._send)
        self._events.append(event)

    def _send(self) -> None:
        if self._events:
            self._attempt.writer.send_riders(self._attempt.cursor)

    def _take_records(self) -> list[Record]:
        records, events = self._encoder.records, self._events
        self._encoder, self._events = Encoder(), []
        for some in batched(events, EVENTS_PER_RECORD):
            records.append(Record(Kind.STREAM, str(self._attempt.run_id), pack(StreamBody(list(some)))))
        return records

    @contextlib.contextmanager
    def _watch(self, input: Any, config: RunnableConfig) -> Iterator[Any]:
        """LangGraph says neither that a node is being retried, nor which task wrote a custom event."""
        given = config["configurable"]
        runtime, task = given[RUNTIME], given["checkpoint_ns"]
        if runtime.execution_info and runtime.execution_info.node_attempt > 1:
            self._attempt.loop.call_soon_threadsafe(self._shown.retried, task)

        def write(payload: Any) -> None:
            self._attempt.loop.call_soon_threadsafe(lambda: self._custom_tasks[id(payload)].append((task, payload)))
            runtime.stream_writer(payload)

        if "custom" in self.modes:
            given[RUNTIME] = runtime.override(stream_writer=write)
        try:
            yield input
        finally:
            given[RUNTIME] = runtime

    async def _recall(self) -> None:
        """Reads what earlier attempts showed of the step that this one does again."""
        db, thread = self._attempt.writer.db, self._attempt.cursor.thread
        events: list[Event] = []
        rows = await db.look_up(_EVENTS_OF_OPEN_STEP, thread.params | {"run": str(self._attempt.run_id)})
        answered = 0  # how many events came before the last pause. Their questions may be asked again.
        for _, kind, body in sorted(rows):
            events += StreamBody.unpack(body).events if kind == Kind.STREAM else []
            answered = len(events) if kind == Kind.RESULT else answered
        bodies = await reading.value_bodies(db, thread, StreamBody(events).layouts)
        for place, (name, task, parts) in enumerate(events):
            data = results.joined(parts, bodies)
            if name.startswith("messages"):
                self._shown.new_pieces(task, json.loads(data)[0])
            elif name.startswith("custom"):
                self._shown.is_new_custom(task, data)
            elif place >= answered or _INTERRUPT.encode() not in data:
                self._shown.recall_state(name, [layout.assemble(bodies).data for layout in parts.values()])
        self._shown.crashed()


def as_interrupt(interrupt: Any) -> dict[str, Any]:
    schema = getattr(interrupt, "response_schema", None)
    return {"id": interrupt.id, "value": interrupt.value} | ({"response_schema": schema} if schema else {})


def _without(fields: Collection[str], value: Any) -> Any:
    """Transient fields are never stored, at whatever depth an event holds them."""
    if fields and isinstance(value, dict):
        return {key: _without(fields, each) for key, each in value.items() if key not in fields}
    return [_without(fields, each) for each in value] if fields and type(value) is list else value
