"""Turns stored checkpoints back into LangGraph's types."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, PendingWrite
from langgraph.checkpoint.serde.base import SerializerProtocol

from swarm.journal.bodies import Version
from swarm.journal.reading import StoredCheckpoint, Write
from swarm.journal.serde import load
from swarm.journal.values import Value

Channels = dict[str, tuple[Version, Value]]


def config_of(thread_id: Any, ns: str, checkpoint_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": ns, "checkpoint_id": checkpoint_id}}


def assemble_channels(stored: StoredCheckpoint, bodies: Mapping[str, bytes]) -> Channels:
    channels = stored.body.channels
    return {name: (version, layout.assemble(bodies)) for name, (version, layout) in channels.items()}


def as_pending_write(serde: SerializerProtocol, write: Write, bodies: Mapping[str, bytes]) -> PendingWrite:
    return write.task_id, write.channel, load(serde, write.layout.assemble(bodies).typed, write.channel)


def as_tuple(
    serde: SerializerProtocol, stored: StoredCheckpoint, channels: Channels, bodies: Mapping[str, bytes]
) -> CheckpointTuple:
    checkpoint, metadata = load(serde, stored.body.frame, "metadata")
    checkpoint["channel_values"] = {name: load(serde, value.typed, name) for name, (_, value) in channels.items()}
    parent_id = stored.body.parent_id
    return CheckpointTuple(
        config=config_of(stored.thread.id, stored.ns, stored.id),
        checkpoint=checkpoint,
        metadata=metadata,
        parent_config=config_of(stored.thread.id, stored.ns, parent_id) if parent_id else None,
        pending_writes=[as_pending_write(serde, write, bodies) for write in stored.writes],
    )
