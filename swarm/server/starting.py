"""Turns a client's request into a queued run, or into a decision on the run that is waiting for one."""

import json
import logging
from functools import lru_cache
from typing import NamedTuple

from langgraph.types import StateSnapshot

from swarm.errors import AlreadyAnswered, BadInput, NotFound, ThreadBusy
from swarm.journal.records import Thread
from swarm.logs import RUN_ID
from swarm.runtime import recovery
from swarm.runtime.admission import by_interrupt_id, encode_request, fingerprint, refuse_if_half_done, run_options
from swarm.runtime.enqueuing import Order
from swarm.runtime.graphs import Graph
from swarm.runtime.runs import Run
from swarm.runtime.threads import ThreadRow
from swarm.server import deciding, states
from swarm.server.assistants import Assistant, Assistants
from swarm.server.requests import Json, RunRequest
from swarm.server.services import Caller
from swarm.signatures import annotations_of

log = logging.getLogger(__name__)

_ADDRESS = ("thread_id", "checkpoint_id", "checkpoint_ns", "checkpoint_map")


class Started(NamedTuple):
    run: Run
    labels: Json | None = None  # None if the run is not new
    after: int = 0  # where in the journal this request's own events begin


async def start(who: Caller, thread_id: str | None, asked: RunRequest) -> Started:
    assistant = await Assistants(who).get(asked.assistant_id)
    graph, run_id = who.services.graph(assistant.graph), who.new_id()
    sent = fingerprint(thread_id, asked.model_dump(exclude_unset=True)) if who.idempotency_key else ""
    if who.idempotency_key and await who.services.enqueuer.is_repeat(run_id, sent):
        return Started(await who.runs.get(run_id))
    if thread_id and asked.command and (decided := await deciding.decide(who, thread_id, asked.command, run_id)):
        return Started(decided.run, after=decided.after)

    who.user.require("ask")
    request = _request(who, assistant, graph, asked)
    thread = Thread.named(who.user.tenant, thread_id or run_id)
    strategy = asked.multitask_strategy
    if thread_id:
        if asked.on_completion == "delete":
            raise BadInput("on_completion='delete' is for stateless runs.")
        row = await _own_thread(who, thread_id, may_create=asked.if_not_exists == "create")
        if "checkpoint" in request or "command" in request:
            await _bind_to_state(row, graph, request)
        if asked.command and asked.command.resume is not None:
            strategy = "reject"  # an answer is for the question that is open now
        elif asked.input is not None and strategy in ("reject", "enqueue"):
            request["is_guarded"] = True
            if row.status == "error":
                await refuse_if_half_done(who.db, thread, run_id)
    elif "checkpoint" in request or (asked.command and asked.command.resume is not None):
        raise BadInput("A stateless run has no checkpoint to start from, and no interrupt to resume.")

    labels = {
        "assistant_id": str(assistant.assistant_id),
        "metadata": request["config"]["metadata"],
        "multitask_strategy": asked.multitask_strategy,
        "stream_mode": asked.stream_mode or [],
    }
    await who.services.backlog.admit(who.user.tenant)
    order = Order(
        run_id,
        thread,
        who.user.user_id,
        assistant.graph,
        encode_request(request),
        sent,
        json.dumps(labels),
        assistant.assistant_id,
        strategy,
        asked.priority,
        asked.after_seconds,
        is_listed=bool(thread_id) or asked.on_completion == "keep",
        is_disposable=asked.on_completion == "delete",
    )
    created_at = await who.services.enqueuer.submit(order)
    RUN_ID.set(run_id)
    log.info("Queued a run of %s for %s.", assistant.graph, who.user.name)
    return Started(
        Run(run_id, *thread, assistant.graph, "pending", 0, None, created_at, None, asked.priority, None), labels
    )


async def _own_thread(who: Caller, thread_id: str, *, may_create: bool) -> ThreadRow:
    try:
        return await who.threads.for_change(thread_id)
    except NotFound:
        if not may_create:
            raise
    await who.threads.create(thread_id, {}, may_exist=True)
    return await who.threads.for_change(thread_id)


async def _bind_to_state(row: ThreadRow, graph: Graph, request: Json) -> None:
    state = await states.read(graph, row.thread_id, request.get("checkpoint", {}), subgraphs=True)
    command = request.get("command", {})
    if "resume" in command:
        if row.status == "busy":
            raise ThreadBusy(f"Thread {row.thread_id} has a run in progress, so it is not waiting for an answer.")
        if "checkpoint" in request:
            await _require_unanswered(graph, row.thread_id, state)
        answer = command.pop("resume")
        if (open_ids := {asked for asked, _ in recovery.open_questions(state)}) or not state.next:
            command["resume"] = by_interrupt_id(answer, open_ids, row.thread_id)
        else:  # after update_state, or at a breakpoint: the question is yet to be asked, so it has no id
            command["early"] = {"at": state.config["configurable"]["checkpoint_id"], "answer": answer}


async def _require_unanswered(graph: Graph, thread_id: str, state: StateSnapshot) -> None:
    """At a checkpoint that the thread has left, LangGraph would use the first answer again, and drop this one."""
    if not (asked := {each.id for task in state.tasks for each in task.interrupts}):
        return
    latest = await states.read(graph, thread_id, {}, subgraphs=True)
    if asked.isdisjoint(each for each, _ in recovery.open_questions(latest)):
        raise AlreadyAnswered("That question was answered. Run from its checkpoint with no command to be asked again.")


def _request(who: Caller, assistant: Assistant, graph: Graph, asked: RunRequest) -> Json:
    """What the worker gets. The run's own settings go over the assistant's."""
    saved, given = assistant.body["config"], asked.config.model_dump(exclude_defaults=True)
    merged = {
        **saved.get("configurable", {}),
        **assistant.body["context"],
        **given.get("configurable", {}),
        **asked.context,
    }
    address = ({"checkpoint_id": merged["checkpoint_id"]} if merged.get("checkpoint_id") else {}) | asked.address
    # A RemoteGraph inside another graph sends that graph's private keys along.
    # Graphs trust langgraph_auth_* to come from the server.
    configurable = {
        name: value
        for name, value in merged.items()
        if not name.startswith(("__", "langgraph_auth_")) and name not in _ADDRESS
    }
    in_context = {*_context_fields(graph), *assistant.body["context"], *asked.context}
    context = {name: value for name, value in merged.items() if name in in_context}
    ids = {"assistant_id": str(assistant.assistant_id), "graph_id": assistant.graph}
    config = saved | given
    config["configurable"] = configurable | ids | {"langgraph_auth_user_id": who.user.name}
    config["metadata"] = saved.get("metadata", {}) | given.get("metadata", {}) | asked.metadata | ids

    request: Json = {"input": asked.input, "config": config} | run_options(asked.retries, asked.timeout, asked.budget)
    if context:
        request["context"] = context
    if address:
        request["checkpoint"] = address
    if asked.command:
        request |= {"input": None, "command": asked.command.model_dump(mode="json", exclude_defaults=True)}
    if asked.stream_mode:
        request["stream"] = {"modes": asked.stream_mode, "subgraphs": asked.stream_subgraphs}
    for option in ("interrupt_before", "interrupt_after"):
        if (nodes := getattr(asked, option)) is not None:
            if unknown := set() if nodes == "*" else set(nodes) - graph.nodes.keys():
                raise BadInput(f"{option}: the graph has no node {min(unknown)!r}.")
            request[option] = nodes
    return request


@lru_cache
def _context_fields(graph: Graph) -> set[str]:
    """As on LangGraph's server, clients that know only `configurable` still fill a graph's context."""
    schema = graph.context_schema
    return set(getattr(schema, "model_fields", None) or annotations_of(schema)) if schema else set()
