"""The responses that stay open while a run works: its events, or just its outcome."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Collection, Iterator
from typing import Any
from urllib.parse import quote

from fastapi.responses import StreamingResponse

from swarm.errors import BadInput, NotFound, SwarmError
from swarm.journal.results import to_json
from swarm.runtime.runs import Run
from swarm.runtime.streams.following import Follower, Streamed, outwaiting
from swarm.server import states
from swarm.server.messages import Messages
from swarm.server.requests import Json
from swarm.server.services import Caller

KEEP_ALIVE_SECONDS = 10  # proxies close a response that stays silent
Position = tuple[int, int]  # a record, and how many events it has given

_LAST_EVENT = 10**8
_CANCELLING: set[asyncio.Task[Any]] = set()


def location(run: Run) -> str:
    return f"/threads/{quote(run.thread_id, safe='')}/runs/{run.run_id}"


def position_of(last_event_id: str | None) -> Position | None:
    if last_event_id in (None, "", "-1", "0", "-"):
        return None
    if found := re.fullmatch(r"(\d{1,18})-(\d{1,9})", last_event_id or ""):
        return int(found[1]), int(found[2])
    raise BadInput("Last-Event-ID is not the id of an event of this server.")


def stream(
    who: Caller,
    run: Run,
    modes: Collection[str],
    *,
    after: int = 0,
    resumed_at: Position | None = None,
    cancel_on_disconnect: bool = False,
) -> StreamingResponse:
    """It is read from the run's beginning each time, so that an event has the same id on every server."""

    async def frames() -> AsyncIterator[bytes]:
        follower = Follower(who.services.poller, run.thread, run.run_id, wants_events=bool(modes))
        seen, messages = resumed_at or (after + 1, 0), Messages(modes)
        if not resumed_at:
            yield _frame(seen, "metadata", to_json({"run_id": run.run_id, "attempt": 1}))
        with _cancelled_if_left(who, run, cancel_on_disconnect):
            try:
                while not follower.status:
                    events = await follower.next_events(KEEP_ALIVE_SECONDS)
                    numbered = _numbered(events, modes, messages)
                    yield b"".join(_frame(*event) for event in numbered if event[0] > seen) or b": \n"
                ending = await _ending(who, run, follower, has_events=bool(modes))
            except NotFound as deleted:
                ending = "error", _error(str(deleted))
        if ending and seen != (last := (follower.after, _LAST_EVENT)):
            yield _frame(last, ending[0], to_json(ending[1]))

    headers = _headers(run, "stream") | {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    if modes:
        headers["Location"] += "?" + "&".join(f"stream_mode={mode}" for mode in modes)
    return StreamingResponse(frames(), headers=headers, media_type="text/event-stream")


def join(who: Caller, run: Run, *, cancel_on_disconnect: bool = False) -> StreamingResponse:
    """The headers go out at once, so that a client knows where to ask again if this server dies."""

    async def body() -> AsyncIterator[bytes]:
        follower = Follower(who.services.poller, run.thread, run.run_id, wants_events=False)
        with _cancelled_if_left(who, run, cancel_on_disconnect):
            try:
                await follower.next_events(KEEP_ALIVE_SECONDS)
                while not follower.status:
                    yield b"\n"
                    await follower.next_events(KEEP_ALIVE_SECONDS)
                outcome = await _outcome(who, run, follower)
            except NotFound as deleted:
                outcome = {"__error__": _error(str(deleted))}
        yield to_json(outcome)

    return StreamingResponse(body(), headers=_headers(run, "join"), media_type="application/json")


async def partial_messages(who: Caller, run: Run) -> list[Json]:
    """What a run that has ended had said of the messages that it never finished."""
    follower = Follower(who.services.poller, run.thread, run.run_id, wants_events=True)
    messages = Messages((), keep_partial=True)
    while not follower.status and (events := await follower.next_events(1)):
        for _ in _numbered(events, (), messages):
            pass
    return messages.partial()


def _numbered(
    events: list[Streamed], modes: Collection[str], messages: Messages
) -> Iterator[tuple[Position, str, bytes]]:
    position = 0, 0
    for seq, name, data in events:
        mode = name.partition("|")[0]
        if mode == "messages":
            rendered = [(name, to_json(value)) for name, value in messages.events(name, data)]
        else:
            rendered = [(name, data)] * (mode in modes)
        for each in rendered:
            position = seq, position[1] + 1 if position[0] == seq else 1
            yield position, *each


def _frame(position: Position, name: str, data: bytes) -> bytes:
    line = " ".join(name.splitlines()).encode(errors="replace")  # a node's name is the user's text
    return b"event: %b\ndata: %b\nid: %d-%d\n\n" % (line, data, *position)


async def _ending(who: Caller, run: Run, follower: Follower, *, has_events: bool) -> tuple[str, Any] | None:
    if follower.status == "cancelled":
        return "metadata", {"run_id": run.run_id, "partial": True, "cancel_reason": follower.error}
    if follower.error:
        return "error", _error(follower.error)
    return None if has_events else ("values", await _outcome(who, run, follower))


async def _outcome(who: Caller, run: Run, follower: Follower) -> Any:
    if follower.status == "cancelled":
        graph = who.services.graph(run.graph)
        return (await outwaiting(lambda: states.read(graph, run.thread_id, {}))).values
    if follower.error:
        return {"__error__": _error(follower.error)}
    if (result := await follower.result()) is None:
        raise NotFound(f"The output of run {run.run_id} has been deleted.")
    if result.interrupts:
        return (result.values if isinstance(result.values, dict) else {}) | {"__interrupt__": result.interrupts}
    return result.values


def _error(text: str) -> Json:
    kind, _, message = text.partition(": ")
    return {"error": kind, "message": message} if kind.isidentifier() else {"error": "SwarmError", "message": text}


def _headers(run: Run, rejoin: str) -> dict[str, str]:
    return {"Content-Location": location(run), "Location": f"{location(run)}/{rejoin}"}


@contextlib.contextmanager
def _cancelled_if_left(who: Caller, run: Run, is_wanted: bool) -> Iterator[None]:
    async def cancel() -> None:
        with contextlib.suppress(SwarmError):
            await who.runs.cancel(run.run_id)

    try:
        yield
    except asyncio.CancelledError, GeneratorExit:
        if is_wanted and not who.services.is_stopping:
            _CANCELLING.add(task := asyncio.create_task(cancel()))
            task.add_done_callback(_CANCELLING.discard)
        raise
