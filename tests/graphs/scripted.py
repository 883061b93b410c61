"""Graphs whose input lists the durable calls that each of two nodes makes."""

import asyncio
import inspect
import operator
import os
import pkgutil
import signal
import sys
import time
from dataclasses import dataclass
from typing import Annotated, TypedDict

import httpx
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.config import get_store
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, RetryPolicy, interrupt
from witness import FOLDER, gate, witness

from swarm import (
    ChildFailed,
    NotPerformed,
    approval,
    delegate,
    effect,
    limit,
    mcp_tools,
    scratchpad,
    transaction,
    vault,
)


def die_at(point):
    if os.environ.get("DIE_AT") == point:
        os.kill(os.getpid(), signal.SIGKILL)


def first_time(name):
    marker = FOLDER / f"seen-{name}"
    return not marker.exists() and not marker.touch()


def _arm():
    """DIE_AT may also be "before module:function" or "after module:function", in the runtime itself."""
    _, _, target = os.environ.get("DIE_AT", "").partition(" ")
    if ":" in target:
        path, _, name = target.replace(":", ".").rpartition(".")
        owner = pkgutil.resolve_name(path)
        original = getattr(owner, name)

        async def armed(*args, **kwargs):
            die_at(f"before {target}")
            result = await original(*args, **kwargs)
            die_at(f"after {target}")
            return result

        setattr(owner, name, armed)


_arm()


@dataclass
class Receipt:
    text: str


def provider(text, key):
    die_at("before sending")
    if text.startswith("declined") and first_time(text):
        raise NotPerformed("declined")
    witness(f"sent {text}")
    witness(f"key {key}")
    die_at("after sending")
    if text.endswith("flaky") and first_time("flaky"):
        raise ConnectionError("no reply")
    return Receipt(text)


def look_up(key):
    return Receipt("found") if f"key {key}" in (FOLDER / "witness").read_text() else None


@effect
async def send(text: str, *, key) -> Receipt:
    if text == "slow":
        witness("sending")
        await gate("slow")
    return provider(text, key)


@effect(idempotent=True)
async def send_idempotent(text: str, *, key) -> Receipt:
    return provider(text, key)


@effect(reconcile=look_up)
async def send_reconciled(text: str, *, key) -> Receipt:
    return provider(text, key)


@effect(per="text")
async def send_once(text: str, cents: int = 0, *, key) -> Receipt:
    return provider(text, key)


@effect
def send_sync(text: str, *, key) -> Receipt:
    return provider(text, key)


@transaction
async def book(text: str, *, db) -> int:
    await db.execute("INSERT INTO ledger VALUES (%s)", [text])
    [(total,)] = await (await db.execute("UPDATE account SET total = total + 1 WHERE true RETURNING total")).fetchall()
    die_at("in the transaction")
    if text == "invalid":
        raise ValueError("invalid")
    return total


@transaction
def book_sync(text: str, *, db) -> int:
    db.execute("INSERT INTO ledger VALUES (%s)", [text])
    return db.execute("UPDATE account SET total = total + 1 WHERE true RETURNING total").fetchone()[0]


def raise_once(name, status=None):
    if first_time(name):
        response = httpx.Response(status or 500, headers={"Retry-After": "1"}, request=httpx.Request("GET", "http://x"))
        response.raise_for_status()


def retry_node_once():
    if first_time("node"):
        raise ConnectionError("try the node again")


async def hold_place(name):
    async with limit("shared", 3):
        witness("in")
        await gate(name)
        await asyncio.sleep(0.01)
        witness("out")


def hold_place_sync():
    with limit("shared", 3):
        return "held"


def catch_failure(inputs):
    try:
        return delegate("square", inputs)
    except ChildFailed as error:
        return str(error)


async def at_once(*texts):
    async def staggered(place, text):
        await asyncio.sleep(0.05 * (place if first_time(text) else len(texts) - place))
        return await send(text)

    return await asyncio.gather(*(staggered(*each) for each in enumerate(texts)))


async def try_twice(text):
    try:
        return await send_idempotent(text)
    except ConnectionError:
        return await send_idempotent(text)


async def give_up_and_try_again():
    impatient = asyncio.ensure_future(send("slow"))
    await gate("give up")
    impatient.cancel()
    await asyncio.wait([impatient])
    witness("trying again")
    return await send("slow")


async def card_or_bank():
    try:
        return await send("declined")
    except NotPerformed:
        return await send("bank")


def embed(texts):
    return [[len(text), 5] for text in texts]


ACTIONS = {
    **{f.__name__: f for f in (send, send_idempotent, send_reconciled, send_once, send_sync, book, book_sync)},
    **{f.__name__: f for f in (witness, gate, interrupt, delegate, die_at, raise_once, retry_node_once)},
    **{
        f.__name__: f
        for f in (hold_place, hold_place_sync, catch_failure, at_once, try_twice, card_or_bank, give_up_and_try_again)
    },
    "ask": lambda request, seconds=None: approval(request, expires_in=seconds),
    "ask_from_file": lambda: approval((FOLDER / "request").read_text()),
    "send_the_time": lambda: send(str(time.time())),
    "die": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "remember": lambda text: get_store().aput(("notes",), text, {"text": text}),
    "recall": lambda query: [item.key for item in get_store().search(("notes",), query=query, limit=1)],
    "exit": sys.exit,
    "fact": vault.fact,
    "note": vault.note,
    "facts": lambda: vault.facts,
    "index": vault.index,
    "scratch": lambda: scratchpad().setdefault("first seen", time.time_ns()),
    "whoami": lambda: mcp_tools().call("run_query", sql="SELECT current_user")["rows"],
}


class Script(TypedDict, total=False):
    first: list
    second: list
    log: Annotated[list, operator.add]


def shown(result):
    return getattr(result, "text", None) or getattr(result, "status", result)


def play(part):
    async def node(state):
        log = []
        for action, *arguments in state.get(part, []):
            result = ACTIONS[action](*arguments)
            result = await result if inspect.isawaitable(result) else result
            log += [] if result is None else [list(map(shown, result)) if isinstance(result, list) else shown(result)]
        return {"log": log}

    return node


def play_sync(part):
    return lambda state: {"log": [shown(ACTIONS[action](*arguments)) for action, *arguments in state.get(part, [])]}


def two_nodes(make):
    builder, retry = StateGraph(Script), RetryPolicy(initial_interval=0.01, jitter=False, retry_on=ConnectionError)
    builder.add_node("one", make("first"), retry_policy=retry).add_node("two", make("second"), retry_policy=retry)
    return builder.add_edge(START, "one").add_edge("one", "two")


def around(inner):
    return StateGraph(Script).add_node("inner", inner).add_edge(START, "inner")


script, sync_script = two_nodes(play), two_nodes(play_sync)
nested_script = around(script.compile())
retried_script = StateGraph(Script).add_edge(START, "inner")
retried_script.add_node("inner", script.compile(), retry_policy=RetryPolicy(initial_interval=0.01, jitter=False))


def hand_over(state):
    vault.fact("handed", True)
    return Command(graph=Command.PARENT, goto="after")


handover = around(around(hand_over).compile()).add_node("after", play("second"))


async def call_unstored(state):
    return await script.compile(checkpointer=False).ainvoke(state, durability="async")


unstored_script = around(call_unstored)


@entrypoint()
async def functional(state):
    return await play("first")(state)


@tool
async def refund(customer: str, delay: float) -> str:
    """Refund a customer."""
    await asyncio.sleep(delay)
    return (await send(customer)).text if approval({"refund": customer}) else "refused"


def call_both(state):
    calls = [
        {"name": "refund", "args": {"customer": name, "delay": delay}, "id": name}
        for name, delay in [("ana", 0.2), ("bo", 0)]
    ]
    return {"messages": [AIMessage("", tool_calls=calls)]}


gated_tools = StateGraph(MessagesState).add_sequence([call_both, ToolNode([refund])]).add_edge(START, "call_both")


class Number(TypedDict, total=False):
    n: int
    hold: bool


async def multiply(state):
    witness(f"square {state['n']}")
    if state.get("hold"):
        await gate("square")
    return {"n": state["n"] * state["n"]}


square = StateGraph(Number).add_node(multiply).add_edge(START, "multiply")
