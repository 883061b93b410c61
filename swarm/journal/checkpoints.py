"""Puts LangGraph's checkpoints and task writes into the journal, and gets one back."""

import contextlib
import json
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

from swarm.errors import Conflict, DamagedJournal, NewerState
from swarm.journal import enforcing, reading
from swarm.journal.bodies import VAULT_CHANNEL, CheckpointBody, Version, WritesBody, pack
from swarm.journal.commit import Cursor
from swarm.journal.contract import Contract
from swarm.journal.decoding import Channels, as_tuple, assemble_channels, config_of
from swarm.journal.reading import StoredCheckpoint
from swarm.journal.records import Kind, Record, Thread, identifier
from swarm.journal.values import Encoder, Value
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
        if loaded is None:
            return None
        stored, channels, bodies = loaded
        contract = Contract.of(config)
        if attempt := self.writer.attempt_on(stored.thread):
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
        values, versions = checkpoint["channel_values"], checkpoint["channel_versions"]
        attempt, contract = self.writer.attempt_on(thread), Contract.of(config, versions)
        graph_version = contract.version if contract else 1
        if contract and contract.transient:
            versions = {name: version for name, version in versions.items() if name not in contract.transient}
            values = {name: contract.without_transient(name, value) for name, value in values.items()}
        frame = serde.dumps_typed(({**checkpoint, "channel_values": None, "channel_versions": versions}, metadata))

        async def encode(cursor: Cursor) -> list[Record]:
            base = self._base(cursor, ns, parent_id) or await self._load_base(cursor, ns, parent_id)
            if contract and contract.rules:
                await self._enforce(serde, config, contract, cursor, base, values, metadata.get("source"))
            is_upgraded = not ns and contract is not None and base.version < graph_version
            encoder = Encoder(base.written)
            channels: dict[str, tuple[Version, Value]] = {}
            for name, version in versions.items():
                old = base.channels.get(name)
                if old and old[0] == version and name not in new_versions and not is_upgraded:
                    channels[name] = old
                elif name in values:
                    channels[name] = version, encoder.encode(serde.dumps_typed(values[name]), old and old[1])
            layouts = {name: (version, value.layout) for name, (version, value) in channels.items()}
            deltas = metadata.get("counters_since_delta_snapshot", ())
            replayed = [name for name in deltas if name in versions and name not in channels]
            # A saver that knows nothing of the graph's versions leaves the thread's as it is.
            stamp = graph_version if contract else base.version
            body = pack(CheckpointBody(parent_id, frame, layouts, replayed, stamp))
            vault = attempt.vault.apply(parent_id, metadata.get("step")) if attempt and parent_id else []
            self._keep_base(cursor, ns, _Base(checkpoint["id"], channels, stamp))
            return [*encoder.records, *vault, Record(Kind.CHECKPOINT, checkpoint["id"], body, ns, run_id)]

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
        if contract := Contract.of(config, dict(writes)):
            writes = [(name, value) for name, value in writes if name not in contract.transient]
        typed = [(name, serde.dumps_typed(value)) for name, value in writes]
        if (attempt := self.writer.attempt_on(thread)) and not any(name in _UNFINISHED for name, _ in writes):
            changes = attempt.vault.staged.pop(task_id, [])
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
            body = pack(WritesBody(task_id, task_path, layouts, contract.version if contract else 1))
            return [*encoder.records, Record(Kind.WRITES, checkpoint_id, body, ns)]

        await self.writer.append(thread, encode)

    async def _enforce(
        self,
        serde: SerializerProtocol,
        config: RunnableConfig,
        contract: Contract,
        cursor: Cursor,
        base: _Base,
        values: Mapping[str, Any],
        source: object,
    ) -> None:
        thread, ns, parent_id = self._address(config)
        enforcing.require_sync(config)
        found = enforcing.first_breach(contract, serde, base.channels, contract.version if ns else base.version, values)
        if found:
            await self.writer.commits.caught_up(cursor)
            _, parent = await self.writer.lookups.checkpoint(thread, ns, parent_id)
            if source == "loop" and parent_id:
                # Or the next resumption would apply the same writes again.
                await self.writer.append_claimed(cursor, [Record(Kind.VOID, parent_id, b"", ns)])
            sends = base.channels.get("__pregel_tasks")
            raise enforcing.violation(*found, source, parent, serde.loads_typed(sends[1].typed) if sends else [])
        while source == "update":
            seq = cursor.seq
            await self.writer.commits.caught_up(cursor)
            _, latest = await self.writer.lookups.checkpoint(thread, ns, None)
            if latest and latest.id != parent_id:
                raise Conflict(f"Thread {thread.id} has changed since the state that this update is based on.")
            if cursor.seq == seq:  # nothing came between, in this process either
                return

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
        with contextlib.suppress(ValueError):  # larger than the whole cache
            self._bases[cursor.writer, ns] = base
