"""Puts LangGraph's checkpoints and task writes into the journal, and gets one back."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from swarm.errors import DamagedJournal
from swarm.journal import reading
from swarm.journal.bodies import CheckpointBody, Version, WritesBody, pack
from swarm.journal.commit import Cursor
from swarm.journal.decoding import Channels, as_tuple, assemble_channels, config_of
from swarm.journal.reading import StoredCheckpoint
from swarm.journal.records import Kind, Record, Thread, identifier
from swarm.journal.values import Encoder, Value
from swarm.journal.writer import Writer

CACHE_BYTES = 128 << 20


@dataclass(slots=True)
class _Base:
    """The last checkpoint that a cursor wrote or read in a namespace: what the next one can share."""

    checkpoint_id: str | None
    channels: Channels
    # What tasks wrote since. A reducer usually appends exactly these bytes.
    written: dict[bytes, str] = field(default_factory=dict)

    def size(self) -> int:
        return 2000 + sum([400 + len(value.data) for _, value in self.channels.values()])


class Checkpoints:
    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self._bases: LRUCache[tuple[int, str], _Base] = LRUCache(CACHE_BYTES, _Base.size)

    async def get(self, serde: SerializerProtocol, config: RunnableConfig) -> CheckpointTuple | None:
        address = self._address(config)
        try:
            loaded = await self._load(*address)
        except DamagedJournal:
            # A deletion may have come between the two reads. Real damage fails again.
            loaded = await self._load(*address)
        return as_tuple(serde, *loaded) if loaded else None

    async def put(
        self,
        serde: SerializerProtocol,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread, ns, parent_id = self._address(config)
        metadata = get_checkpoint_metadata(config, metadata)
        frame = serde.dumps_typed(({**checkpoint, "channel_values": None}, metadata))
        run_id = identifier(metadata["run_id"], "run id") if metadata.get("run_id") else None
        values, versions = checkpoint["channel_values"], checkpoint["channel_versions"]

        async def encode(cursor: Cursor) -> list[Record]:
            base = self._base(cursor, ns, parent_id) or await self._load_base(cursor, ns, parent_id)
            encoder = Encoder(base.written)
            channels: dict[str, tuple[Version, Value]] = {}
            for name, version in versions.items():
                old = base.channels.get(name)
                if old and old[0] == version and name not in new_versions:
                    channels[name] = old
                elif name in values:
                    channels[name] = version, encoder.encode(serde.dumps_typed(values[name]), old and old[1])
            layouts = {name: (version, value.layout) for name, (version, value) in channels.items()}
            deltas = metadata.get("counters_since_delta_snapshot", ())
            replayed = [name for name in deltas if name in versions and name not in channels]
            body = pack(CheckpointBody(parent_id, frame, layouts, replayed))
            records = [*encoder.records, Record(Kind.CHECKPOINT, checkpoint["id"], body, ns, run_id)]
            self._keep_base(cursor, ns, _Base(checkpoint["id"], channels))
            return records

        await self.writer.append(thread, encode)
        return config_of(config["configurable"]["thread_id"], ns, checkpoint["id"])

    async def put_writes(
        self,
        serde: SerializerProtocol,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str,
    ) -> None:
        thread, ns, _ = self._address(config)
        checkpoint_id = config["configurable"]["checkpoint_id"]
        typed = [(name, serde.dumps_typed(value)) for name, value in writes]

        async def encode(cursor: Cursor) -> list[Record]:
            encoder = Encoder()
            layouts = [
                (WRITES_IDX_MAP.get(name, position), name, encoder.encode(value).layout)
                for position, (name, value) in enumerate(typed)
            ]
            if encoder.records and (base := self._base(cursor, ns, checkpoint_id)):
                base.written.update((record.body, record.ref) for record in encoder.records)
            # One record for the whole task: half of its writes would look like a finished task.
            body = pack(WritesBody(task_id, task_path, layouts))
            return [*encoder.records, Record(Kind.WRITES, checkpoint_id, body, ns)]

        await self.writer.append(thread, encode)

    def _address(self, config: RunnableConfig) -> tuple[Thread, str, str | None]:
        given = config["configurable"]
        ns = identifier(given.get("checkpoint_ns") or "", "namespace")
        checkpoint_id = identifier(given["checkpoint_id"], "checkpoint id") if given.get("checkpoint_id") else None
        return self.writer.thread(given["thread_id"]), ns, checkpoint_id

    async def _load(
        self, thread: Thread, ns: str, checkpoint_id: str | None
    ) -> tuple[StoredCheckpoint, Channels, Mapping[str, bytes]] | None:
        head, stored = await self.writer.lookups.checkpoint(thread, ns, checkpoint_id)
        cursor = self.writer.saw_head(thread, head)
        if stored is None:
            return None
        base = self._base(cursor, ns, stored.id) if cursor and cursor.seq == head.seq else None
        needed = [write.layout for write in stored.writes] if base else stored.layouts
        bodies = await reading.value_bodies(self.writer.db, thread, needed)
        channels = base.channels if base else assemble_channels(stored, bodies)
        if cursor and not base:
            self._keep_base(cursor, ns, _Base(stored.id, channels))
        return stored, channels, bodies

    def _base(self, cursor: Cursor, ns: str, checkpoint_id: str | None) -> _Base | None:
        base = self._bases.get((cursor.writer, ns))
        return base if base and base.checkpoint_id == checkpoint_id else None

    async def _load_base(self, cursor: Cursor, ns: str, checkpoint_id: str | None) -> _Base:
        # Read after the cursor was opened, so whatever deletes these values later also stops the cursor.
        loaded = await self._load(cursor.thread, ns, checkpoint_id) if checkpoint_id else None
        return _Base(checkpoint_id, loaded[1] if loaded else {})

    def _keep_base(self, cursor: Cursor, ns: str, base: _Base) -> None:
        with contextlib.suppress(ValueError):  # larger than the whole cache
            self._bases[cursor.writer, ns] = base
