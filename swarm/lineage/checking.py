"""`check`: looks for damage in a tenant's journal."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from itertools import batched, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import ormsgpack

from swarm.db.database import Database
from swarm.errors import SwarmError, first_line
from swarm.journal.bodies import BODIES, CallBody, CheckpointBody
from swarm.journal.calls import Slot, Stage
from swarm.journal.records import Kind, Thread
from swarm.lineage import plain
from swarm.lineage.graph import Json

if TYPE_CHECKING:
    from swarm.runtime.graphs import Graph

_THREADS = """
SELECT thread_id FROM (
    (SELECT DISTINCT thread_id FROM swarm_journal WHERE tenant = %(tenant)s AND thread_id > %(after)s
     ORDER BY 1 LIMIT 500)
    UNION (SELECT thread_id FROM swarm_threads WHERE tenant = %(tenant)s AND thread_id > %(after)s ORDER BY 1 LIMIT 500)
) AS known ORDER BY 1 LIMIT 500
"""
_THIS = "tenant = %(tenant)s AND thread_id = %(thread)s"
_RECORDS = f"SELECT seq, kind, ns, ref, run_id, body FROM swarm_journal WHERE {_THIS} ORDER BY seq"
_RUNS = f"SELECT run_id::text, status, attempt, graph FROM swarm_runs WHERE {_THIS} ORDER BY created_at"
_WAITS = "SELECT wait_id FROM swarm_waits WHERE wait_id = ANY(%s::uuid[]) AND (status = 'open' OR is_news)"


class _Row(NamedTuple):
    seq: int
    kind: str
    ns: str
    ref: str
    run_id: str | None
    body: bytes


Fault = tuple[str, str]  # its kind, and what is wrong


async def check(db: Database, tenant: str, graphs: Mapping[str, Graph], thread_id: str | None = None) -> Json:
    """Rules are checked for the threads of `graphs`, which must have a saver for this tenant."""
    faults, threads, unchecked = [], 0, set()
    async for page in _pages(db, tenant, thread_id):
        for some in batched(page, 4):
            for thread, (found, graph) in zip(
                some, await asyncio.gather(*(_check(db, each, graphs) for each in some)), strict=True
            ):
                faults += [{"thread_id": thread.id, "kind": kind, "text": text} for kind, text in found]
                unchecked |= {graph} if graph and graph not in graphs else set()
        threads += len(page)
    return {"threads": threads, "faults": faults, "graphs_not_loaded": sorted(unchecked)}


async def _pages(db: Database, tenant: str, only: str | None) -> AsyncIterator[list[Thread]]:
    if only:
        yield [Thread.named(tenant, only)]
        return
    after = ""
    while rows := await db.fetch(_THREADS, {"tenant": tenant, "after": after}):
        yield [Thread(tenant, thread_id) for (thread_id,) in rows]
        after = rows[-1][0]


async def _check(db: Database, thread: Thread, graphs: Mapping[str, Graph]) -> tuple[list[Fault], str | None]:
    """The runs are read before and after the records, so that work under way is not taken for damage."""
    runs = await db.fetch(_RUNS, thread.params)
    rows = [_Row(*row) for row in await db.fetch(_RECORDS, thread.params)]
    faults = [*_gaps(rows), *_undecodable(rows)]
    graph = next((graph for _, _, attempt, graph in reversed(runs) if attempt), None)
    if not any(kind == "undecodable" for kind, _ in faults):
        unknown = await _unnoticed_effects(db, thread, rows)
        settled = {run[0]: run[1] for run in set(runs) & set(await db.fetch(_RUNS, thread.params)) if run[2]}
        faults += [*_orphans(rows), *_lost_results(rows, settled)]
        is_at_work = any(
            run[0] not in settled or run[1] in ("pending", "running", "scheduled") for run in runs if run[2]
        )
        faults += [] if is_at_work else unknown
    if not faults and graph and graph in graphs:
        faults += [fault async for fault in _broken_rules(graphs[graph], thread)]
    return faults, graph


def _gaps(rows: list[_Row]) -> Iterator[Fault]:
    deleted = set()
    for row in rows:
        if row.kind == Kind.TOMBSTONE:
            try:
                deleted.update(ormsgpack.unpackb(row.body)[0])
            except ValueError, TypeError, LookupError:
                yield "undecodable", f"Tombstone {row.seq} cannot be read."
    for before, after in pairwise([0, *(row.seq for row in rows)]):
        if after - before - 1 > len(deleted) or not deleted.issuperset(range(before + 1, after)):
            yield "gap", f"Records between {before} and {after} are missing, and no tombstone names them."


def _undecodable(rows: list[_Row]) -> Iterator[Fault]:
    values = {row.ref: row.body for row in rows if row.kind == Kind.VALUE}
    for row in rows:
        try:
            body = BODIES[row.kind].unpack(row.body) if row.kind in BODIES else None
            for layout in body.layouts if body else ():
                if any(len(values.get(ref, b"")) < size for ref, size in layout.pieces):
                    yield "missing value", f"Record {row.seq} ({row.kind}) names a value that is gone or cut short."
                else:
                    plain.decode(*layout.assemble(values).typed)
            if isinstance(body, CheckpointBody):
                plain.decode(*body.frame)
        except Exception as error:  # damaged bytes can fail in any way
            yield "undecodable", f"Record {row.seq} ({row.kind}) cannot be read: {first_line(error)}"


def _orphans(rows: list[_Row]) -> Iterator[Fault]:
    """A deletion that came after a checkpoint may have taken its parent."""
    checkpoints = [row for row in rows if row.kind in (Kind.CHECKPOINT, Kind.ANCESTOR)]
    known = {(row.ns, row.ref) for row in checkpoints}
    last_deletion = max((row.seq for row in rows if row.kind == Kind.TOMBSTONE), default=0)
    is_pruned_copy = all(row.kind != Kind.CLAIM for row in rows if checkpoints and row.seq < checkpoints[0].seq)
    for place, row in enumerate(checkpoints):
        parent = CheckpointBody.unpack(row.body).parent_id
        is_explained = row.seq < last_deletion or (
            is_pruned_copy and all(each.ns != row.ns for each in checkpoints[:place])
        )
        if parent and (row.ns, parent) not in known and not is_explained:
            yield "missing parent", f"Checkpoint {row.ref} follows {parent}, which is not there."


def _lost_results(rows: list[_Row], runs: Mapping[str, str]) -> Iterator[Fault]:
    """The one sign that a thread's last records are gone."""
    recorded = {row.ref for row in rows if row.kind == Kind.RESULT}
    if not any(row.kind == Kind.TOMBSTONE for row in rows):
        for run_id, status in runs.items():
            if status == "success" and run_id not in recorded:
                yield "gap", f"Run {run_id} succeeded, but the journal has no record of its end."


async def _unnoticed_effects(db: Database, thread: Thread, rows: list[_Row]) -> list[Fault]:
    calls: dict[Slot, tuple[CallBody, _Row]] = {}
    for row in rows:
        if row.kind == Kind.CALL:
            call = CallBody.unpack(row.body)
            calls[Slot(row.ns, row.ref, call.place, call.name, call.arguments, call.repeat)] = call, row
    # A later record with the same key speaks for it: a manual update and a rewind carry a call on.
    keys: dict[Any, Slot] = {}
    for row in rows:
        if row.kind == Kind.CALL and (call := CallBody.unpack(row.body)).stage == Stage.INTENT:
            keys[call.value.tail] = Slot(row.ns, row.ref, call.place, call.name, call.arguments, call.repeat)
    unknown = {slot.id(thread): slot for slot in keys.values() if calls[slot][0].stage == Stage.INTENT}
    noticed = {wait_id for (wait_id,) in await db.fetch(_WAITS, [list(unknown)])} if unknown else set()
    return [
        (
            "unknown effect",
            f"{slot.name} was sent by run {calls[slot][1].run_id}. Its outcome is unknown, and it is not in the inbox.",
        )
        for wait_id, slot in unknown.items()
        if wait_id not in noticed
    ]


async def _broken_rules(graph: Graph, thread: Thread) -> AsyncIterator[Fault]:
    """With the graph's own classes, so this also shows that a worker could load the state."""
    from swarm.journal.contract import Contract

    contract, config = Contract.of(graph.config), {"configurable": {"thread_id": thread.id}}
    try:
        await graph.aget_state(config)  # type: ignore[arg-type]
        states = [state async for state in graph.aget_state_history(config)] if contract and contract.rules else []  # type: ignore[arg-type]
    except SwarmError as error:
        yield "undecodable", str(error)
        return
    values = {state.config["configurable"]["checkpoint_id"]: state.values for state in states}
    for state in states:
        parent = state.parent_config["configurable"]["checkpoint_id"] if state.parent_config else None
        before = values.get(parent, state.values) if parent else {}
        for rule in contract.rules if contract else ():
            if breach := rule.breach(before, state.values):
                yield "broken rule", f"At step {(state.metadata or {}).get('step')}, on {rule.field!r}: {breach}."
