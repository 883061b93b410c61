"""Deserializing that fails aloud. In strict mode LangGraph only logs a blocked class, and returns a dict."""

from contextvars import ContextVar
from typing import Any

from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.event_hooks import SerdeEvent, register_serde_event_listener

from swarm.errors import BlockedType

_BLOCKED: ContextVar[list[str] | None] = ContextVar("swarm_blocked_types", default=None)


def _note_blocked(event: SerdeEvent) -> None:
    blocked = _BLOCKED.get()
    if blocked is not None and event["kind"].endswith("_blocked"):
        blocked.append(f"{event['module']}.{event['name']}")


register_serde_event_listener(_note_blocked)


def load(serde: SerializerProtocol, typed: tuple[str, bytes], field: str) -> Any:
    blocked: list[str] = []
    token = _BLOCKED.set(blocked)
    try:
        value = serde.loads_typed(typed)
    finally:
        _BLOCKED.reset(token)
    if blocked:
        raise BlockedType(
            f"The stored {field!r} holds a {blocked[0]}, which may not be loaded. "
            "Declare that type in the graph's state, or list it in allowed_msgpack_modules."
        )
    return value
