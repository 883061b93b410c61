"""The queries that read checkpoints. They return rows as stored, and construct no user data."""

from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from swarm.db.database import Database
from swarm.errors import DamagedJournal
from swarm.journal.bodies import VAULT_CHANNEL, CallBody, CheckpointBody, WritesBody
from swarm.journal.records import Head, Kind, Thread
from swarm.journal.values import Layout

MAX_PAGE = 128
# Reading a checkpoint starts a graph. Spaced answers keep a burst from starting all its graphs before any has ended:
# a few dozen at a time fit the CPU's caches, and run a quarter faster.
SPACING_TURNS = 3

_IN_THREAD = "FROM swarm_journal WHERE tenant = %(tenant)s AND thread_id = %(thread)s"
_HEAD = f"SELECT seq, kind, attempt {_IN_THREAD} ORDER BY seq DESC LIMIT 1"
_HEAD_AND_CHECKPOINT = f"""
(SELECT seq, kind, attempt, ref, NULL::bytea AS body {_IN_THREAD} ORDER BY seq DESC LIMIT 1)
UNION ALL
SELECT seq, kind, attempt, ref, body {_IN_THREAD} AND ns = %(ns)s AND ref = coalesce(
    %(ref)s::text, (SELECT ref {_IN_THREAD} AND ns = %(ns)s AND kind = 'checkpoint' ORDER BY seq DESC LIMIT 1)
)
"""
_BY_REF = f"SELECT seq, kind, ns, ref, body {_IN_THREAD} AND ref = ANY(%(refs)s::text[])"
_VALUES = f"""
SELECT wanted.ref, (SELECT body {_IN_THREAD} AND ref = wanted.ref LIMIT 1)
FROM jsonb_array_elements_text(%(refs)s) AS wanted (ref)
"""
_THREADS = """
SELECT DISTINCT thread_id FROM swarm_journal
WHERE tenant = %(tenant)s AND kind = 'checkpoint' AND (%(after)s::text IS NULL OR thread_id > %(after)s)
ORDER BY thread_id LIMIT 1000
"""


class Write(NamedTuple):
    task_path: str
    task_id: str
    position: int
    channel: str
    layout: Layout
    version: int


@dataclass(slots=True)
class StoredCheckpoint:
    thread: Thread
    seq: int
    ns: str
    id: str
    body: CheckpointBody
    writes: list[Write] = field(default_factory=list)
    vault_writes: list[Write] = field(default_factory=list)
    calls: list[CallBody] = field(default_factory=list)

    @property
    def layouts(self) -> list[Layout]:
        return self.body.layouts + [write.layout for write in self.writes]

    @property
    def newest_version(self) -> int:
        return max([self.body.version, *(write.version for write in self.writes)])

    def attach(self, records: Iterable[tuple[str, bytes]]) -> None:
        """Takes the kind and body of what is filed under this checkpoint, in order.

        LangGraph's rule: an ordinary write keeps its first copy, and an error, interrupt or resume its last.
        """
        merged: dict[tuple[str, int], Write] = {}
        for kind, body in records:
            if kind == Kind.VOID:
                merged.clear()
            elif kind == Kind.CALL:
                self.calls.append(CallBody.unpack(body))
            elif kind == Kind.WRITES:
                task_id, task_path, writes, version, _ = WritesBody.unpack(body)
                for position, channel, layout in writes:
                    if position < 0 or (task_id, position) not in merged:
                        merged[task_id, position] = Write(task_path, task_id, position, channel, layout, version)
        for write in sorted(merged.values(), key=lambda write: write[:3]):
            (self.vault_writes if write.channel == VAULT_CHANNEL else self.writes).append(write)


async def head(db: Database, thread: Thread) -> Head:
    rows = await db.look_up(_HEAD, thread.params)
    return Head(*rows[0]) if rows else Head()


async def checkpoint(
    db: Database, thread: Thread, ns: str = "", checkpoint_id: str | None = None
) -> tuple[Head, StoredCheckpoint | None]:
    """The named or latest checkpoint with its writes, and the thread's head at the same instant."""
    params = thread.params | {"ns": ns, "ref": checkpoint_id}
    rows = await db.look_up(_HEAD_AND_CHECKPOINT, params, spacing=SPACING_TURNS)
    last, stored, filed = Head(), None, []
    for seq, kind, attempt, ref, body in sorted(rows, key=lambda row: row[0]):
        if body is None:
            last = Head(seq, kind, attempt)
        elif kind == Kind.CHECKPOINT:
            stored = StoredCheckpoint(thread, seq, ns, ref, CheckpointBody.unpack(body))
        else:
            filed.append((kind, body))
    if stored:
        stored.attach(filed)
    return last, stored


async def checkpoint_pages(
    db: Database,
    thread: Thread,
    ns: str | None,
    *,
    first_page: int,
    before_id: str | None = None,
    with_ancestors: bool = False,
) -> AsyncIterator[list[StoredCheckpoint]]:
    """Checkpoints without their writes, newest first, in pages that grow."""
    conditions = ["kind IN ('checkpoint', 'ancestor')" if with_ancestors else "kind = 'checkpoint'"]
    params = thread.params | {"ns": ns, "before_id": before_id, "below": 2**63 - 1}
    if ns is not None:
        conditions.append("ns = %(ns)s")
    if before_id:
        named = await _by_ref(db, thread, [before_id])
        places = [seq for seq, kind, in_ns, *_ in named if kind == Kind.CHECKPOINT and ns in (None, in_ns)]
        if places:
            params["below"] = min(places)
        else:
            # LangGraph also asks for a subgraph's checkpoints before one of its parent's. Only ids order those.
            conditions.append("ref < %(before_id)s")
    query = f"""
        SELECT seq, ns, ref, body {_IN_THREAD} AND {" AND ".join(conditions)} AND seq < %(below)s
        ORDER BY seq DESC LIMIT %(size)s
    """
    seen: set[tuple[str, str]] = set()
    size = min(first_page, MAX_PAGE)
    while rows := await db.fetch(query, params | {"size": size}):
        page = []
        for seq, in_ns, ref, body in rows:
            if (in_ns, ref) not in seen:  # a checkpoint that was put twice counts as its last copy
                seen.add((in_ns, ref))
                page.append(StoredCheckpoint(thread, seq, in_ns, ref, CheckpointBody.unpack(body)))
        yield page
        if len(rows) < size:
            return
        params["below"] = rows[-1][0]
        size = min(size * 4, MAX_PAGE)


async def attach_writes(db: Database, thread: Thread, checkpoints: Collection[StoredCheckpoint]) -> None:
    bodies = defaultdict(list)
    for _, kind, ns, ref, body in await _by_ref(db, thread, {stored.id for stored in checkpoints}):
        bodies[ns, ref].append((kind, body))
    for stored in checkpoints:
        stored.attach(bodies[stored.ns, stored.id])


async def value_bodies(
    db: Database, thread: Thread, layouts: Iterable[Layout], but: Collection[str] = ()
) -> dict[str, bytes]:
    sizes = {ref: size for layout in layouts for ref, size in layout.pieces if ref not in but}
    if not sizes:
        return {}
    rows = await db.look_up(_VALUES, thread.params | {"refs": list(sizes)}, size=sum(sizes.values()))
    found: dict[str, bytes] = dict(rows)
    if None in found.values():
        raise DamagedJournal(f"Thread {thread.id} lacks a value that it names, or was deleted during this read.")
    return found


async def threads(db: Database, tenant: str) -> AsyncIterator[Thread]:
    after = None
    while rows := await db.fetch(_THREADS, {"tenant": tenant, "after": after}):
        for (thread_id,) in rows:
            yield Thread(tenant, thread_id)
        after = rows[-1][0]


async def _by_ref(db: Database, thread: Thread, wanted: Collection[str]) -> list[tuple[Any, ...]]:
    return sorted(await db.fetch(_BY_REF, thread.params | {"refs": list(wanted)})) if wanted else []
