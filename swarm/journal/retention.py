"""Deleting and copying. Both append to the thread, so both are fenced like any other write."""

from collections.abc import Callable, Collection, Iterable
from itertools import batched, groupby
from typing import NamedTuple

from psycopg.errors import UniqueViolation

from swarm.db.database import Connection, Database
from swarm.errors import BadInput
from swarm.journal import reading
from swarm.journal.bodies import BODIES, CheckpointBody, pack, refs
from swarm.journal.commit import new_writer_id
from swarm.journal.records import Head, Kind, Thread
from swarm.journal.writer import refuse_if_busy

BATCH_ROWS = 1000

_THREAD = "tenant = %(tenant)s AND thread_id = %(thread)s"
_ROWS = f"""
SELECT seq, writer, kind, ns, ref, run_id, attempt, created_at > now() - INTERVAL '1 day', facts IS NOT NULL,
       CASE WHEN kind = 'value' THEN NULL ELSE body END
FROM swarm_journal WHERE {_THREAD} ORDER BY seq
"""
_TOMBSTONE = """
INSERT INTO swarm_journal (tenant, thread_id, seq, writer, kind, ns, ref, body)
VALUES (%(tenant)s, %(thread)s, %(seq)s, %(writer)s, 'tombstone', '', '', %(body)s)
"""
_CHOSEN = f"{_THREAD} AND seq = ANY(%(seqs)s::int8[])"
_DELETE = f"DELETE FROM swarm_journal WHERE {_CHOSEN}"
_EMPTY = f"""
UPDATE swarm_journal SET kind = 'stub', ns = '', ref = '', body = '', facts = CASE WHEN %(keep_facts)s THEN facts END,
    run_id = CASE WHEN %(keep_facts)s AND facts IS NOT NULL THEN run_id END
WHERE {_CHOSEN}
"""
_HIDE = f"UPDATE swarm_journal SET kind = 'ancestor' WHERE {_CHOSEN}"
_THREADS_OF_RUNS = """
SELECT DISTINCT thread_id FROM swarm_journal
WHERE run_id = ANY(%s::text[]) AND tenant = %s AND kind = 'checkpoint' AND run_id IS NOT NULL
"""
_COPY = f"""
INSERT INTO swarm_journal (tenant, thread_id, seq, writer, kind, ns, ref, run_id, body)
SELECT tenant, %(target)s::text, %(head)s::int8 + row_number() OVER (ORDER BY seq), %(writer)s::int8,
       kind, ns, ref, run_id, body
FROM swarm_journal WHERE {_THREAD} AND kind NOT IN ('claim', 'result', 'stream', 'span', 'tombstone', 'stub')
"""
_WRITER_AT = f"SELECT writer FROM swarm_journal WHERE {_THREAD} AND seq = %(seq)s"


class _Row(NamedTuple):
    seq: int
    writer: int
    kind: str
    ns: str
    ref: str
    run_id: str | None
    attempt: int | None
    is_recent: bool
    has_facts: bool
    body: bytes


# Picks the records that stay. Writes and calls stay only with their checkpoint, and values with what names them.
_Policy = Callable[[list[_Row]], Iterable[_Row]]
_UNDER_A_CHECKPOINT = (Kind.WRITES, Kind.VOID, Kind.CALL)


async def delete_thread(db: Database, thread: Thread, *, keep_facts: bool = True) -> None:
    """Facts are what was spent and which SQL ran. A user must not be able to erase those with a thread."""
    await prune(db, [thread], "delete", keep_facts=keep_facts)


async def prune(db: Database, threads: Iterable[Thread], strategy: str, *, keep_facts: bool = True) -> None:
    def latest(rows: list[_Row]) -> Iterable[_Row]:
        last = {(row.kind, row.ns): row for row in rows if row.kind in (Kind.CHECKPOINT, Kind.RESULT, Kind.VAULT)}
        return [*last.values(), *(row for row in rows if row.kind in _UNDER_A_CHECKPOINT)]

    if strategy not in ("keep_latest", "delete"):
        raise BadInput(f"The strategy is 'keep_latest' or 'delete', not {strategy!r}.")
    for thread in threads:
        await _keep_only(db, thread, latest if strategy == "keep_latest" else lambda rows: (), keep_facts)
        await _keep_only(db, thread.annex, lambda rows: (), keep_facts)


async def delete_runs(db: Database, tenant: str, run_ids: Collection[str]) -> None:
    for (thread_id,) in await db.fetch(_THREADS_OF_RUNS, [list(run_ids), tenant]):
        await drop_runs(db, Thread(tenant, thread_id), run_ids)


async def drop_runs(db: Database, thread: Thread, run_ids: Collection[str]) -> None:
    """What they did in a step that an earlier run began stays on record, so that it is not done again."""
    await _keep_only(db, thread, lambda rows: [r for r in rows if r.run_id not in run_ids or r.kind == Kind.CALL])


async def copy_thread(db: Database, source: Thread, target: Thread) -> None:
    writer = new_writer_id()
    while True:
        head = await reading.head(db, target)
        refuse_if_busy(target, head)
        try:
            await db.execute(_COPY, source.params | {"target": target.id, "head": head.seq, "writer": writer})
            return
        except UniqueViolation:
            if await db.fetch(_WRITER_AT, target.params | {"seq": head.seq + 1}) == [(writer,)]:
                return


async def _keep_only(db: Database, thread: Thread, policy: _Policy, keep_facts: bool = True) -> None:
    while rows := [_Row(*row) for row in await db.fetch(_ROWS, thread.params)]:
        last = rows[-1]
        refuse_if_busy(thread, Head(last.seq, last.kind, last.attempt))
        changes = _plan(rows, policy, keep_facts)
        try:
            for seq, some in enumerate(batched(changes, BATCH_ROWS), last.seq + 1):
                await _apply(db, thread, seq, list(some), keep_facts)
            return
        except UniqueViolation:
            continue  # someone appended, perhaps our own last try: plan again from what is there now


def _plan(rows: list[_Row], policy: _Policy, keep_facts: bool) -> list[tuple[int, str]]:
    """Which statement to run on which record. Values go last, so that stopping halfway breaks nothing."""
    dependent = (Kind.VALUE, Kind.ANCESTOR, Kind.TOMBSTONE, Kind.STUB)
    kept = list(policy([row for row in rows if row.kind not in dependent]))
    hidden = _replayed_ancestors(rows, kept)
    gone = {(row.ns, row.ref) for row in rows if row.kind in (Kind.CHECKPOINT, Kind.ANCESTOR)}
    gone -= {(row.ns, row.ref) for row in kept + hidden if row.kind in (Kind.CHECKPOINT, Kind.ANCESTOR)}
    kept = [row for row in kept if row.kind not in _UNDER_A_CHECKPOINT or (row.ns, row.ref) not in gone]
    named = {ref for row in kept + hidden for ref in _value_refs(row)}
    staying = {row.seq for row in kept + hidden}
    staying |= {row.seq for row in rows if row.kind == Kind.TOMBSTONE or row.ref in named}

    stubs = _writer_boundaries(rows) | {row.seq for row in rows if row.has_facts and keep_facts}
    changes = [(row.seq, _HIDE) for row in hidden if row.kind == Kind.CHECKPOINT]
    for row in sorted(rows, key=lambda row: row.kind == Kind.VALUE):
        is_done = row.kind == Kind.STUB and row.seq in stubs and (keep_facts or not row.has_facts)
        if row.seq not in staying and not is_done:
            changes.append((row.seq, _EMPTY if row.seq in stubs else _DELETE))
    return changes


def _replayed_ancestors(rows: list[_Row], kept: list[_Row]) -> list[_Row]:
    """The other checkpoints on the way back to each DeltaChannel's last snapshot."""
    checkpoints = {(row.ns, row.ref): row for row in rows if row.kind in (Kind.CHECKPOINT, Kind.ANCESTOR)}
    walked: dict[_Row, set[str]] = {}
    for row in kept:
        if row.kind != Kind.CHECKPOINT:
            continue
        body = CheckpointBody.unpack(row.body)
        unseeded = set(body.replayed)
        while (parent := checkpoints.get((row.ns, body.parent_id or ""))) and unseeded:
            if unseeded <= walked.get(parent, set()):
                break
            walked[parent] = walked.get(parent, set()) | unseeded
            body = CheckpointBody.unpack(parent.body)
            unseeded = unseeded - body.channels.keys()
    return list(walked.keys() - kept)


def _value_refs(row: _Row) -> set[str]:
    body = BODIES.get(row.kind)
    return refs(body.unpack(row.body).layouts) if body else set()


def _writer_boundaries(rows: list[_Row]) -> set[int]:
    """A writer's first record shuts out the writer before it. Its last shows it that a lost commit landed."""
    turns = [list(turn) for _, turn in groupby(rows, key=lambda row: row.writer)]
    return {row.seq for turn in turns for row in (turn[0], turn[-1]) if row.is_recent}


async def _apply(db: Database, thread: Thread, seq: int, changes: list[tuple[int, str]], keep_facts: bool) -> None:
    def chosen(statement: str) -> list[int]:
        return sorted(seq for seq, change in changes if change is statement)

    async def work(connection: Connection) -> None:
        tombstone = {"seq": seq, "writer": new_writer_id(), "body": pack((chosen(_DELETE),))}
        await connection.execute(db.sql(_TOMBSTONE), thread.params | tombstone)
        for statement in (_DELETE, _EMPTY, _HIDE):
            if seqs := chosen(statement):
                await connection.execute(db.sql(statement), thread.params | {"seqs": seqs, "keep_facts": keep_facts})

    await db.transact(work)
