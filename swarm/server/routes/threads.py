"""Threads and their state."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from itertools import batched
from typing import Annotated, Any, Literal

from fastapi import Header, Query, Response
from langgraph.types import StateUpdate
from pydantic import Field
from pydantic_core import to_jsonable_python

from swarm.errors import (
    BadInput,
    BlockedType,
    CannotUpgrade,
    DamagedJournal,
    NewerState,
    NotFound,
    RuleViolation,
    ThreadBusy,
)
from swarm.journal import retention
from swarm.journal.records import Thread
from swarm.journal.vault import Vault
from swarm.runtime import threads
from swarm.runtime.graphs import Graph
from swarm.runtime.invoking import as_command
from swarm.runtime.queue import AT_REST
from swarm.runtime.streams.recording import as_interrupt
from swarm.runtime.threads import ThreadRow
from swarm.server import states
from swarm.server.requests import MAX_PAGE, AtCheckpoint, Body, Checkpoint, Command, Json, Limit, Page, contains
from swarm.server.routing import Who, guarded_router, no_content, reply, selected

router = guarded_router("threads")

MAX_SCANNED = 10_000  # state is opaque to the database, so a filter on values reads each thread
_UNREADABLE = (BadInput, BlockedType, CannotUpgrade, DamagedJournal, NewerState)
Select = Annotated[list[str] | None, Query()]


class Update(Body):
    values: Any = None
    command: Command | None = None
    as_node: str


class Superstep(Body):
    updates: list[Update]


class Creation(Body):
    thread_id: Annotated[str, Field(pattern=r"^[^/]+$")] | None = None
    metadata: Json = {}
    if_exists: Literal["raise", "do_nothing"] = "raise"
    supersteps: list[Superstep] = []


class Patch(Body):
    metadata: Json = {}


class Filter(Body):
    metadata: Json = {}
    values: Json = {}
    status: Literal["idle", "busy", "interrupted", "error"] | None = None
    ids: list[str] | None = None

    @property
    def of_rows(self) -> threads.Filter:
        return threads.Filter(self.metadata, self.status, self.ids)


class Search(Filter, Page):
    sort_by: Literal["thread_id", "status", "created_at", "updated_at"] = "created_at"


class Pruning(Body):
    thread_ids: Annotated[list[str], Field(max_length=MAX_PAGE)]
    strategy: Literal["delete", "keep_latest"] = "delete"


class StateRequest(AtCheckpoint):
    subgraphs: bool = False
    select: list[str] | None = None


class StateChange(AtCheckpoint):
    values: Any = None
    as_node: str | None = None


class AsConfig(Body):
    configurable: Checkpoint


class History(AtCheckpoint):
    limit: Limit = 10
    before: str | Checkpoint | AsConfig | None = None
    metadata: Json = {}
    select: list[str] | None = None


@router.post("/threads")
async def create_thread(who: Who, body: Creation) -> Response:
    creation = who.new_id("thread\n")
    thread_id = body.thread_id or str(creation)
    if body.supersteps and "graph_id" not in body.metadata:
        raise BadInput("supersteps needs a graph_id.")
    is_ours = await who.threads.create(thread_id, body.metadata, creation=creation, may_exist=body.if_exists != "raise")
    row = await who.threads.get(thread_id)
    if is_ours and body.supersteps and not (await states.of_thread(who, row, {})).created_at:
        try:
            await _apply(who, row, {}, [list(map(_as_update, step.updates)) for step in body.supersteps])
        except BadInput, NotFound, RuleViolation:
            await threads.delete(who.db, row.thread)  # or the corrected request would find it, half made
            raise
        row = await who.threads.get(thread_id)
    return reply(await _shown(who, row))


@router.post("/threads/search")
async def search_threads(who: Who, body: Search) -> Response:
    order = f"{body.sort_by} {body.sort_order}"
    if body.values:
        found = []
        async for shown in _with_values(who, body, order):
            found.append(shown)
            if len(found) >= body.offset + body.limit:
                break
        found = found[body.offset :]
    else:
        rows = await who.threads.search(body.of_rows, order, body.limit, body.offset)
        with_state = not body.select or bool({"values", "interrupts"} & set(body.select))
        found = await asyncio.gather(*(_shown(who, row, with_state) for row in rows))
    return reply([selected(each, body.select) for each in found])


@router.post("/threads/count")
async def count_threads(who: Who, body: Filter) -> Response:
    if body.values:
        return reply(len([1 async for _ in _with_values(who, body, "created_at")]))
    return reply(await who.threads.count(body.of_rows))


@router.post("/threads/prune")
async def prune_threads(who: Who, body: Pruning) -> Response:
    chosen = [(await who.threads.for_change(thread_id)).thread for thread_id in dict.fromkeys(body.thread_ids)]
    for thread in chosen:
        await (
            threads.delete(who.db, thread)
            if body.strategy == "delete"
            else retention.prune(who.db, [thread], body.strategy)
        )
    return reply({"pruned_count": len(chosen)})


@router.get("/threads/{thread_id}")
async def get_thread(who: Who, thread_id: str) -> Response:
    return reply(await _shown(who, await who.threads.get(thread_id)))


@router.patch("/threads/{thread_id}")
async def update_thread(who: Who, thread_id: str, body: Patch, prefer: Annotated[str, Header()] = "") -> Response:
    await who.threads.for_change(thread_id)
    await who.threads.update(thread_id, body.metadata)
    return no_content() if "return=minimal" in prefer else await get_thread(who, thread_id)


@router.delete("/threads/{thread_id}")
async def delete_thread(who: Who, thread_id: str) -> Response:
    await threads.delete(who.db, (await who.threads.for_change(thread_id)).thread)
    return no_content()


@router.post("/threads/{thread_id}/copy")
async def copy_thread(who: Who, thread_id: str) -> Response:
    source, copy_id = await who.threads.for_change(thread_id), who.new_id(f"copy of {thread_id}\n")
    await states.of_thread(who, source, {})  # if this fails, there is no copy to leave behind
    await who.threads.create(str(copy_id), source.metadata, creation=copy_id)
    copy = await who.threads.get(str(copy_id))
    if not (await states.of_thread(who, copy, {})).created_at:  # or this request is a repeat
        await retention.copy_thread(who.db, source.thread, copy.thread)
        await _note_status(who, copy)
    return await get_thread(who, copy.thread_id)


@router.get("/threads/{thread_id}/state")
@router.get("/threads/{thread_id}/state/{checkpoint_id}")
async def get_state(
    who: Who, thread_id: str, checkpoint_id: str | None = None, subgraphs: bool = False, select: Select = None
) -> Response:
    return await get_state_at(
        who, thread_id, StateRequest(checkpoint_id=checkpoint_id, subgraphs=subgraphs, select=select)
    )


@router.post("/threads/{thread_id}/state/checkpoint")
async def get_state_at(who: Who, thread_id: str, body: StateRequest) -> Response:
    state = await states.of_thread(who, await who.threads.get(thread_id), body.address, subgraphs=body.subgraphs)
    return reply(selected(states.shown(state), body.select))


@router.post("/threads/{thread_id}/state")
async def update_state(who: Who, thread_id: str, body: StateChange) -> Response:
    row = await who.threads.for_change(thread_id)
    if row.status == "busy":
        raise ThreadBusy(f"Thread {thread_id} has a run in progress. Wait until it ends.")
    for run in await who.runs.of_thread(thread_id, AT_REST, limit=1):
        raise ThreadBusy(f"Run {run.run_id} is {run.status} at this state. Let it go on, or cancel it, first.")
    await states.of_thread(who, row, body.address)
    checkpoint = await _apply(who, row, body.address, [[StateUpdate(body.values, body.as_node)]])
    return reply({"checkpoint": checkpoint, "configurable": checkpoint})


@router.get("/threads/{thread_id}/history")
async def get_history(who: Who, thread_id: str, limit: Limit = 10, before: str | None = None) -> Response:
    return await search_history(who, thread_id, History(limit=limit, before=before))


@router.post("/threads/{thread_id}/history")
async def search_history(who: Who, thread_id: str, body: History) -> Response:
    if (row := await who.threads.get(thread_id)).graph is None:
        return reply([])
    named = body.before.configurable if isinstance(body.before, AsConfig) else body.before
    before = named.checkpoint_id if isinstance(named, Checkpoint) else named
    history = _graph_of(who, row).aget_state_history(
        states.config_at(thread_id, body.address),
        filter=body.metadata,
        before=states.config_at(thread_id, {"checkpoint_id": before}) if before else None,
        limit=body.limit,
    )
    with states.blaming_the_request():
        return reply([selected(states.shown(state), body.select) async for state in history])


@router.get("/threads/{thread_id}/vault")
async def get_vault(who: Who, thread_id: str) -> Response:
    await who.threads.get(thread_id)
    return reply((await Vault.read(who.db, Thread(who.user.tenant, thread_id))).contents)


async def _shown(who: Who, row: ThreadRow, with_state: bool = True) -> Json:
    shown: Json = {name: value for name, value in row._asdict().items() if name not in ("tenant", "user_id")}
    shown |= {"values": None, "interrupts": {}, "config": {}, "context": {}}
    if with_state and row.graph in who.services.graphs:
        with contextlib.suppress(*_UNREADABLE):  # it is still listed, and asking for its state says what is wrong
            state = await states.of_thread(who, row, {})
            asking = {task.id: task.interrupts for task in state.tasks if task.interrupts and task.name in state.next}
            shown["values"] = state.values if state.created_at else None
            shown["interrupts"] = {task_id: list(map(as_interrupt, asked)) for task_id, asked in asking.items()}
    return shown


async def _with_values(who: Who, wanted: Filter, order: str) -> AsyncIterator[Json]:
    rows = await who.threads.search(wanted.of_rows, order, MAX_SCANNED + 1, 0)
    if len(rows) > MAX_SCANNED:
        raise BadInput(f"A filter on values reads at most {MAX_SCANNED:,} threads. Narrow it by metadata or status.")
    for some in batched(rows, 100):
        for shown in await asyncio.gather(*(_shown(who, row) for row in some)):
            if contains(to_jsonable_python(shown["values"], fallback=repr, bytes_mode="base64"), wanted.values):
                yield shown


def _graph_of(who: Who, row: ThreadRow) -> Graph:
    if row.graph is None:
        raise BadInput(f"Thread {row.thread_id} has no graph yet. Start a run on it, or set its metadata's graph_id.")
    return who.services.graph(row.graph)


def _as_update(update: Update) -> StateUpdate:
    values: Any = as_command(update.command.model_dump(exclude_defaults=True)) if update.command else update.values
    return StateUpdate(values, update.as_node)


async def _apply(who: Who, row: ThreadRow, address: Json, supersteps: list[list[StateUpdate]]) -> Json:
    with states.blaming_the_request():
        config = states.config_at(row.thread_id, {"checkpoint_ns": ""} | address)
        updated = await _graph_of(who, row).abulk_update_state(config, supersteps)
    await _note_status(who, row)
    return states.checkpoint(updated)


async def _note_status(who: Who, row: ThreadRow) -> None:
    state = await states.of_thread(who, row, {})
    await who.threads.update(row.thread_id, {}, "interrupted" if state.next else "idle")
