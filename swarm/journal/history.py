"""Readings of many checkpoints: a thread's history, and the writes that rebuild a DeltaChannel."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, DeltaChannelHistory, get_checkpoint_id
from langgraph.checkpoint.serde.base import SerializerProtocol

from swarm.journal import reading
from swarm.journal.contract import Contract
from swarm.journal.decoding import as_pending_write, as_tuple, assemble_channels
from swarm.journal.enforcing import as_current
from swarm.journal.reading import StoredCheckpoint, Write
from swarm.journal.records import Thread
from swarm.journal.serde import load
from swarm.journal.values import Layout
from swarm.journal.writer import Writer


async def list_checkpoints(
    writer: Writer,
    serde: SerializerProtocol,
    config: RunnableConfig | None,
    filter: dict[str, Any] | None,
    before: RunnableConfig | None,
    limit: int | None,
) -> AsyncGenerator[CheckpointTuple]:
    """Newest first within each thread. Metadata is opaque to the database, so it is filtered here."""
    given = (config or {}).get("configurable", {})
    only_id = given.get("checkpoint_id")

    def is_wanted(stored: StoredCheckpoint) -> bool:
        if only_id and stored.id != only_id:
            return False
        metadata = load(serde, stored.body.frame, "metadata")[1] if filter else {}
        return all(metadata.get(key) == value for key, value in (filter or {}).items())

    if limit is not None and limit <= 0:
        return
    async for thread in _threads(writer, given.get("thread_id")):
        pages = reading.checkpoint_pages(
            writer.db,
            thread,
            given.get("checkpoint_ns"),
            first_page=limit or 32,
            before_id=get_checkpoint_id(before) if before else None,
        )
        async for page in pages:
            wanted = [stored for stored in page if is_wanted(stored)][:limit]
            await reading.attach_writes(writer.db, thread, wanted)
            layouts = [layout for stored in wanted for layout in stored.layouts]
            bodies = await reading.value_bodies(writer.db, thread, layouts)
            for stored in wanted:
                saved = as_tuple(serde, stored, assemble_channels(stored, bodies), bodies)
                yield as_current(Contract.of(config), stored, saved)
            if limit is not None and (limit := limit - len(wanted)) == 0:
                return


async def delta_history(
    writer: Writer, serde: SerializerProtocol, config: RunnableConfig, channels: Sequence[str]
) -> dict[str, DeltaChannelHistory]:
    given = config["configurable"]
    thread = writer.thread(given["thread_id"])
    seeds: dict[str, Layout] = {}
    chain: list[tuple[StoredCheckpoint, set[str]]] = []
    unseeded = set(channels)
    async for stored in _ancestors(writer, thread, given.get("checkpoint_ns", ""), get_checkpoint_id(config)):
        chain.append((stored, unseeded))
        seeds |= {name: stored.body.channels[name][1] for name in unseeded & stored.body.channels.keys()}
        unseeded = unseeded - seeds.keys()
        if not unseeded:
            break
    await reading.attach_writes(writer.db, thread, [stored for stored, _ in chain])
    writes: list[Write] = [w for stored, names in reversed(chain) for w in stored.writes if w.channel in names]
    bodies = await reading.value_bodies(writer.db, thread, [*seeds.values(), *(w.layout for w in writes)])
    history: dict[str, DeltaChannelHistory] = {name: {"writes": []} for name in channels}
    for write in writes:
        history[write.channel]["writes"].append(as_pending_write(serde, write, bodies))
    for name, layout in seeds.items():
        history[name]["seed"] = load(serde, layout.assemble(bodies).typed, name)
    return history


async def _threads(writer: Writer, thread_id: object) -> AsyncIterator[Thread]:
    if thread_id is not None:
        yield writer.thread(thread_id)
        return
    async for thread in reading.threads(writer.db, writer.tenant):
        yield thread


async def _ancestors(
    writer: Writer, thread: Thread, ns: str, checkpoint_id: str | None
) -> AsyncIterator[StoredCheckpoint]:
    """A checkpoint's parent, that one's parent, and so on."""
    _, target = await reading.checkpoint(writer.db, thread, ns, checkpoint_id)
    if target is None or target.body.parent_id is None:
        return
    next_id: str | None = target.body.parent_id
    pages = reading.checkpoint_pages(writer.db, thread, ns, first_page=32, before_id=target.id, with_ancestors=True)
    async for page in pages:
        for stored in page:
            if stored.id == next_id:
                yield stored
                next_id = stored.body.parent_id
                if next_id is None:
                    return
