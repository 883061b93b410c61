"""Puts LangGraph's checkpoints and task writes into the journal, and gets one back."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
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

from swarm.errors import DamagedJournal, NewerState
from swarm.journal import enforcing, reading
from swarm.journal.bodies import VAULT_CHANNEL, CheckpointBody, Version, WritesBody, pack
from swarm.journal.commit import Cursor
from swarm.journal.contract import Contract, transient_fields, without_fields
from swarm.journal.decoding import Channels, as_tuple, assemble_channels, config_of
from swarm.journal.reading import StoredCheckpoint
from swarm.journal.records import Kind, Record, Thread, identifier
from swarm.journal.values import Encoder, Layout
from swarm.journal.writer import Writer

CACHE_BYTES = 128 << 20
_UNFINISHED = {"__error__", "__interrupt__"}


@dataclass(slots=True)
class _Base:
    """The last checkpoint that a cursor wrote or read in a namespace: what the next one can share."""

    checkpoint_id: str | None
    channels: Channels
    version: int = 1
    # What tasks wrote since. A reducer usually appends exactly these bytes.
    written: dict[bytes, str] = field(default_factory=dict)
    size: int = field(init=False)

    def __post_init__(self) -> None:
        self.size = 2000 + sum([400 + len(value.data) for _, value in self.channels.values()])

    def followed_by(
        self, serde: SerializerProtocol, checkpoint: Checkpoint, changed: ChannelVersions
    ) -> tuple[Channels, list[Record]]:
        """The next checkpoint's channels, and the records of the bytes that are new in them."""
        encoder, values = Encoder(self.written), checkpoint["channel_values"]
        channels: Channels = {}
        for name, version in checkpoint["channel_versions"].items():
            old = self.channels.get(name)
            if old and old[0] == version and name not in changed:
                channels[name] = old
            elif name in values:
                channels[name] = version, encoder.encode(serde.dumps_typed(values[name]), old and old[1])
        return channels, encoder.records


def _is_restart(config: RunnableConfig) -> bool:
    """LangGraph numbers a task's subgraph calls, and goes on counting when it retries the task."""
    given = config["configurable"]
    task = getattr(given.get("__pregel_runtime"), "execution_info", None)
    return bool(task and task.node_attempt > 1 and given.get("checkpoint_ns", "").rpartition("|")[2].isdecimal())


def _layouts(channels: Channels) -> dict[str, tuple[Version, Layout]]:
    return {name: (version, value.layout) for name, (version, value) in channels.items()}


def _replayed(checkpoint: Checkpoint, metadata: CheckpointMetadata, channels: Channels) -> list[str]:
    deltas = metadata.get("counters_since_delta_snapshot")
    return (
        [name for name in deltas if name in checkpoint["channel_versions"] and name not in channels] if deltas else []
    )


class Checkpoints:
    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self._bases: LRUCache[tuple[int, str], _Base] = LRUCache(CACHE_BYTES, attrgetter("size"))

    async def get(self, serde: SerializerProtocol, config: RunnableConfig) -> CheckpointTuple | None:
        address = self._address(config)
        if (attempt := self.writer.attempt_on(address[0])) and _is_restart(config):
            attempt.restarted_subgraphs.add(address[1])
        try:
            loaded = await self._load(*address)
        except DamagedJournal:
            # A deletion may have come between the two reads. Real damage fails again.
            loaded = await self._load(*address)
        if loaded is None:
            return None
        stored, channels, bodies = loaded
        contract = Contract.of(config)
        if attempt:
            if not (contract or stored.ns) and stored.newest_version > 1:
                raise NewerState(stored.thread.id, stored.newest_version, 1)
            attempt.calls.loaded(stored.ns, stored.id, stored.calls, bodies)
            for write in stored.vault_writes:
                changes = json.loads(write.layout.assemble(bodies).data)
                attempt.vault.written(stored.id, write.task_path, write.task_id, changes)
        if contract and not address[2]:
            await enforcing.refuse_renamed_subgraph(self.writer.db, contract, stored)
        return enforcing.as_current(contract, stored, as_tuple(serde, stored, channels, bodies))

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
        run_id = identifier(metadata["run_id"], "run id") if metadata.get("run_id") else None
        attempt, contract = self.writer.attempt_on(thread), Contract.of(config, checkpoint["channel_versions"])
        if transient := transient_fields(config):
            checkpoint = without_fields(checkpoint, transient)
        frame = serde.dumps_typed(({**checkpoint, "channel_values": None}, metadata))

        async def encode(cursor: Cursor) -> list[Record]:
            base = self._base(cursor, ns, parent_id) or await self._load_base(cursor, ns, parent_id)
            source = metadata.get("source")
            along = await self._along_with_edit(thread, ns, parent_id, checkpoint["id"], source)
            # A saver that knows nothing of the graph's versions leaves the thread's as it is.
            version = contract.version if contract else base.version
            parents_version = version if ns else base.version
            if contract and contract.rules:
                enforcing.require_sync(config)
                step = enforcing.Step(self.writer, cursor, ns, parent_id, source)
                await step.enforce(contract, serde, base.channels, parents_version, checkpoint["channel_values"])
            if attempt and parent_id:
                along += attempt.vault.apply(parent_id, metadata.get("step"), is_fork=source == "fork")
            changed = new_versions if parents_version == version else checkpoint["channel_versions"]
            channels, values = base.followed_by(serde, checkpoint, changed)
            body = pack(
                CheckpointBody(parent_id, frame, _layouts(channels), _replayed(checkpoint, metadata, channels), version)
            )
            self._keep_base(cursor, ns, _Base(checkpoint["id"], channels, version))
            return [*values, *along, Record(Kind.CHECKPOINT, checkpoint["id"], body, ns, run_id)]

        await self.writer.append(thread, encode)
        if attempt:
            attempt.calls.stored_checkpoints.add(checkpoint["id"])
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
        contract, transient = Contract.of(config), transient_fields(config)
        typed = [(name, serde.dumps_typed(value)) for name, value in writes if name not in transient]
        observed = facts = None
        if attempt := self.writer.attempt_on(thread):
            observed, facts = attempt.describe_task(task_id, writes)
            changes = attempt.vault.unstage(task_id)
            if not any(name in _UNFINISHED for name, _ in writes):
                attempt.vault.written(checkpoint_id, task_path, task_id, changes)
                typed += [(VAULT_CHANNEL, ("json", json.dumps(changes).encode()))] if changes else []

        async def encode(cursor: Cursor) -> list[Record]:
            encoder = Encoder()
            layouts = [
                (WRITES_IDX_MAP.get(name, position), name, encoder.encode(value).layout)
                for position, (name, value) in enumerate(typed)
            ]
            if encoder.records and (base := self._base(cursor, ns, checkpoint_id)):
                base.written.update((record.body, record.ref) for record in encoder.records)
            # One record for the whole task: half of its writes would look like a finished task.
            body = pack(WritesBody(task_id, task_path, layouts, contract.version if contract else 1, observed))
            return [*encoder.records, Record(Kind.WRITES, checkpoint_id, body, ns, None, facts)]

        await self.writer.append(thread, encode)

    async def _along_with_edit(
        self, thread: Thread, ns: str, parent_id: str | None, new_id: str, source: object
    ) -> list[Record]:
        """After a manual update the unfinished step runs from a new checkpoint. What it has done must not repeat.

        So its calls are copied. A fork or a restarted subgraph is only marked: a worker looks at what was done.
        """
        if source == "update":
            _, latest = await reading.checkpoint(self.writer.db, thread, ns)
            if latest is None or latest.id == parent_id:
                copies = [Record(Kind.CALL, new_id, pack(call), ns) for call in (latest.calls if latest else ())]
                return copies if ns else [*copies, Record(Kind.FORK, "fork", b"")]
        return [Record(Kind.FORK, "fork", new_id.encode())] if source in ("update", "fork") and not ns else []

    def _address(self, config: RunnableConfig) -> tuple[Thread, str, str | None]:
        given = config["configurable"]
        ns = identifier(given.get("checkpoint_ns") or "", "namespace")
        checkpoint_id = identifier(given["checkpoint_id"], "checkpoint id") if given.get("checkpoint_id") else None
        return self.writer.thread(given["thread_id"]), ns, checkpoint_id

    async def _load(
        self, thread: Thread, ns: str, checkpoint_id: str | None
    ) -> tuple[StoredCheckpoint, Channels, Mapping[str, bytes]] | None:
        head, stored = await reading.checkpoint(self.writer.db, thread, ns, checkpoint_id)
        cursor = self.writer.saw_head(thread, head)
        if stored is None:
            return None
        base = self._base(cursor, ns, stored.id) if cursor and cursor.seq == head.seq else None
        needed = [write.layout for write in stored.writes + stored.vault_writes] + [call.value for call in stored.calls]
        needed += [] if base else stored.body.layouts
        bodies = await reading.value_bodies(self.writer.db, thread, needed)
        channels = base.channels if base else assemble_channels(stored, bodies)
        if cursor and not base:
            self._keep_base(cursor, ns, _Base(stored.id, channels, stored.body.version))
        return stored, channels, bodies

    def _base(self, cursor: Cursor, ns: str, checkpoint_id: str | None) -> _Base | None:
        base = self._bases.get((cursor.writer, ns))
        return base if base and base.checkpoint_id == checkpoint_id else None

    async def _load_base(self, cursor: Cursor, ns: str, checkpoint_id: str | None) -> _Base:
        # Read after the cursor was opened, so whatever deletes these values later also stops the cursor.
        loaded = await self._load(cursor.thread, ns, checkpoint_id) if checkpoint_id else None
        return _Base(checkpoint_id, loaded[1], loaded[0].body.version) if loaded else _Base(checkpoint_id, {})

    def _keep_base(self, cursor: Cursor, ns: str, base: _Base) -> None:
        if base.size > CACHE_BYTES:
            return
        key = cursor.writer, ns
        if key not in self._bases and (attempt := self.writer.attempt_on(cursor.thread)):
            attempt.on_close.callback(self._bases.pop, key, None)  # the next attempt has another cursor
        self._bases[key] = base
