"""`swarm import`: copies threads from the tables of LangGraph's Postgres saver.

Values move as the bytes that they are, so none of the graph's classes is needed, and none is constructed.
"""

from itertools import groupby
from typing import Any, NamedTuple
from uuid import uuid4

import psycopg
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from swarm.db.database import Database
from swarm.db.users import User
from swarm.errors import BadInput, Conflict, ThreadBusy, first_line
from swarm.journal import reading, results
from swarm.journal.commit import Cursor
from swarm.journal.decoding import config_of
from swarm.journal.records import Thread
from swarm.journal.saver import SwarmSaver
from swarm.journal.writer import Writer
from swarm.runtime.threads import Threads

_UNFINISHED = ("__interrupt__", "__resume__", "__error__")
_LOADABLE = ("empty", "null", "bytes", "bytearray", "json", "msgpack")
_INTERRUPTS = JsonPlusSerializer(allowed_msgpack_modules=None)  # constructs only LangGraph's own types

_THREADS = "SELECT DISTINCT thread_id::text FROM {}.checkpoints ORDER BY 1"
_CHECKPOINTS = """
SELECT checkpoint_ns, checkpoint_id::text, parent_checkpoint_id::text, checkpoint, metadata FROM {}.checkpoints
WHERE thread_id = %s ORDER BY checkpoint_id
"""
_BLOBS = """
SELECT channel, type, blob FROM {}.checkpoint_blobs JOIN unnest(%s::text[], %s::text[]) AS wanted (channel, version)
USING (channel, version) WHERE thread_id = %s AND checkpoint_ns = %s AND type <> 'empty'
"""
_WRITES = """
SELECT task_id::text, task_path, channel, type, blob FROM {}.checkpoint_writes
WHERE thread_id = %s AND checkpoint_ns = %s AND checkpoint_id = %s ORDER BY task_id, idx < 0, idx
"""
_TYPES = """
SELECT type FROM {0}.checkpoint_blobs WHERE thread_id = %s
UNION SELECT type FROM {0}.checkpoint_writes WHERE thread_id = %s
"""
_OLD_SENDS = """
SELECT 1 FROM {0}.checkpoints JOIN {0}.checkpoint_writes USING (thread_id, checkpoint_ns, checkpoint_id)
WHERE thread_id = %s AND channel = '__pregel_tasks' AND (checkpoint->>'v')::int4 < 4 LIMIT 1
"""


class Outcome(NamedTuple):
    thread_id: str
    checkpoints: int  # that were new
    is_paused: bool = False
    problem: str | None = None


class _Raw(NamedTuple):
    type: str
    data: bytes


class _Verbatim(JsonPlusSerializer):
    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        return (obj.type, obj.data) if isinstance(obj, _Raw) else super().dumps_typed(obj)


class Importer:
    """Safe to stop and to run again: a second run adds what the source has gained."""

    def __init__(self, source: Database, target: Database, user: User, graph: str) -> None:
        user.require("operate")
        user.require("ask")  # the threads become theirs
        self._source = source
        self._user = user
        self._graph = graph
        self._writer = Writer(target, tenant=user.tenant)
        self._saver = SwarmSaver.on_running_loop(self._writer, _Verbatim())

    async def thread_ids(self) -> list[str]:
        try:
            return [thread_id for (thread_id,) in await self._read(_THREADS)]
        except psycopg.errors.UndefinedTable:
            raise BadInput(f"The source has no table {self._source.schema}.checkpoints. See --schema.") from None

    async def copy(self, thread_id: str) -> Outcome:
        try:
            return await self._copy(Thread.named(self._user.tenant, thread_id))
        except (BadInput, Conflict, ThreadBusy) as error:
            return Outcome(thread_id, 0, problem=first_line(error))

    async def _copy(self, thread: Thread) -> Outcome:
        db, rows = self._writer.db, await self._read(_CHECKPOINTS, [thread.id])
        if not rows:
            raise BadInput("The source has no such thread.")
        pages = reading.checkpoint_pages(db, thread, None, first_page=reading.MAX_PAGE)
        present = [(stored.ns, stored.id) async for page in pages for stored in page]
        if not set(present) <= {row[:2] for row in rows}:
            raise Conflict("It has steps here that the source lacks, so it is left as it is.")
        missing, newest_present = {row[:2] for row in rows} - set(present), dict(reversed(present))
        # Parallel subgraphs do not reach the source in the order of their ids.
        if any(checkpoint_id < newest_present.get(ns, "") for ns, checkpoint_id in missing):
            raise Conflict("Its history has been pruned here, so it is left as it is.")
        if await self._has_run_here(thread):
            raise Conflict("It has had a run here, so it is left as it is.")
        await self._refuse_unloadable(thread)
        last: tuple[Any, list[tuple[Any, ...]]] = {}, []
        for ns, checkpoint_id, parent_id, checkpoint, metadata in rows:
            if (ns, checkpoint_id) in missing:
                await self._put(thread, ns, parent_id, checkpoint, metadata)
            elif newest_present[ns] != checkpoint_id:
                continue
            writes = await self._put_writes(thread, ns, checkpoint_id)
            last = last if ns else (checkpoint, writes)
        return Outcome(thread.id, len(missing), await self._publish(thread, *last))

    async def _refuse_unloadable(self, thread: Thread) -> None:
        """Before anything is copied, or a run on that id would go on from part of its history."""
        for (type,) in await self._read(_TYPES, [thread.id, thread.id]):
            if type not in _LOADABLE:
                raise BadInput(f"It holds a value of type {type!r}, which workers do not load.")
        if await self._read(_OLD_SENDS, [thread.id]):
            raise BadInput("It holds a Send in the format of LangGraph 0.4 or earlier.")

    async def _has_run_here(self, thread: Thread) -> bool:
        query = "SELECT 1 FROM swarm_runs WHERE tenant = %(tenant)s AND thread_id = %(thread)s LIMIT 1"
        return bool(await self._writer.db.fetch(query, thread.params))

    async def _put(self, thread: Thread, ns: str, parent_id: str | None, checkpoint: Any, metadata: Any) -> None:
        versions = checkpoint["channel_versions"]
        blobs = await self._read(_BLOBS, [list(versions), list(map(str, versions.values())), thread.id, ns])
        values = (checkpoint.get("channel_values") or {}) | {
            name: _Raw(type, data or b"") for name, type, data in blobs
        }
        config = config_of(thread.id, ns, parent_id or "")
        await self._saver.aput(config, checkpoint | {"channel_values": values}, metadata, versions)

    async def _put_writes(self, thread: Thread, ns: str, checkpoint_id: str) -> list[tuple[Any, ...]]:
        rows = await self._read(_WRITES, [thread.id, ns, checkpoint_id])
        for (task_id, task_path), of_task in groupby(rows, key=lambda row: row[:2]):
            writes = [(channel, _Raw(type, data)) for *_, channel, type, data in of_task]
            await self._saver.aput_writes(config_of(thread.id, ns, checkpoint_id), writes, task_id, task_path)
        return rows

    async def _publish(self, thread: Thread, checkpoint: Any, last_writes: list[tuple[Any, ...]]) -> bool:
        """Lists the thread, and records its open interrupts where `swarm run --resume` looks for them."""
        finished = {task_id for task_id, _, channel, *_ in last_writes if channel not in _UNFINISHED}
        asked = [
            interrupt
            for task_id, _, channel, type, data in last_writes
            if channel == "__interrupt__" and task_id not in finished
            for interrupt in _INTERRUPTS.loads_typed((type, data))
        ]
        if not asked and any(channel == "__error__" and task not in finished for task, _, channel, *_ in last_writes):
            status = "error"
        else:
            status = "interrupted" if asked or _has_next_step(checkpoint) else "idle"
        await self._record_pause(thread, status == "interrupted", [{"id": i.id, "value": i.value} for i in asked])
        threads = Threads(self._writer.db, self._user)
        await threads.create(thread.id, {}, may_exist=True)
        await threads.update(thread.id, {"graph_id": self._graph}, status)
        return status == "interrupted"

    async def _record_pause(self, thread: Thread, is_paused: bool, interrupts: list[Any]) -> None:
        """Or that the pause which an earlier import recorded is over. `swarm prune` spares a paused thread."""
        db = self._writer.db
        if is_paused or ((earlier := await results.read(db, thread)) and earlier.status == "interrupted"):
            result = results.Result("interrupted" if is_paused else "success", {}, interrupts)
            cursor = Cursor(thread, (await reading.head(db, thread)).seq)
            await self._writer.append_claimed(cursor, results.encode(uuid4(), results.Output(), result))

    async def _read(self, query: str, params: list[Any] | None = None) -> list[tuple[Any, ...]]:
        return await self._source.fetch(query.format(f'"{self._source.schema}"'), params)


def _has_next_step(checkpoint: Any) -> bool:
    """A breakpoint leaves no write, only a node that has been triggered, joined or sent to."""
    # A join counts as updated only once it is complete.
    updated = checkpoint.get("updated_channels") or ()
    triggered = any(name.startswith("branch:to:") for name in checkpoint.get("channel_values") or ())
    return triggered or any(name.startswith(("branch:to:", "join:", "__pregel_tasks")) for name in updated)
