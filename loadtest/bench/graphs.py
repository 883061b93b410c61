"""The graphs that the servers under test load. Aegra loads this file too, so it imports only LangGraph."""

import asyncio
import gc
import operator
import os
import random
import secrets
import time
from collections.abc import AsyncIterator
from typing import Annotated, Any, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langgraph.graph import END, START, MessagesState, StateGraph

STEPS = 10

# Only in a server: as our workers do, so that the peer has the same collector.
if os.environ.get("BENCH_TUNE_GC"):
    gc.freeze()
    gc.set_threshold(100_000)


def text(size: int) -> str:
    return secrets.token_urlsafe(size)[:size]


class Notes(TypedDict):
    notes: Annotated[list[str], operator.add]


class Count(TypedDict):
    n: int


def in_ten_steps(state: Any, step: Any) -> StateGraph[Any, Any, Any, Any]:
    return StateGraph(state).add_sequence([(f"step_{n}", step) for n in range(STEPS)]).add_edge(START, "step_0")


def ten_steps() -> StateGraph[Any, Any, Any, Any]:
    """Each step appends 500 bytes."""

    async def step(state: Notes) -> Notes:
        return {"notes": [text(500)]}

    return in_ten_steps(Notes, step)


def counting(steps: int) -> StateGraph[Any, Any, Any, Any]:
    """Each step reads the one before."""

    async def count(state: Count) -> Count:
        return {"n": state["n"] + 1}

    async def onwards(state: Count) -> str:
        return "count" if state["n"] < steps else END

    return StateGraph(Count).add_node(count).add_edge(START, "count").add_conditional_edges("count", onwards)


class Parrot(BaseChatModel):
    """Answers at once, with 500 bytes."""

    _llm_type = "parrot"

    def _generate(self, *args: Any, **kwargs: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=AIMessage(text(500)))])

    async def _agenerate(self, *args: Any, **kwargs: Any) -> ChatResult:
        return self._generate()


def ten_turns() -> StateGraph[Any, Any, Any, Any]:
    """Each step sends the conversation so far to a model."""
    model = Parrot()

    async def turn(state: MessagesState) -> MessagesState:
        return {"messages": [await model.ainvoke(state["messages"])]}

    return in_ten_steps(MessagesState, turn)


class Clock(BaseChatModel):
    """Each token is the time at which it was made."""

    begins_at: float
    tokens: int
    _llm_type = "clock"

    def _generate(self, *args: Any, **kwargs: Any) -> ChatResult:
        raise NotImplementedError("It only streams.")

    async def _astream(self, *args: Any, **kwargs: Any) -> AsyncIterator[ChatGenerationChunk]:
        await asyncio.sleep(self.begins_at - time.time() + random.random())
        for _ in range(self.tokens):
            yield ChatGenerationChunk(message=AIMessageChunk(content=f"{time.time()} "))
            await asyncio.sleep(1)
        await asyncio.sleep(2)  # so that no run ends while others are being timed


async def tell_the_time(state: dict[str, Any]) -> None:
    await Clock(**state).ainvoke("")


steps = ten_steps().compile()
clock = StateGraph(dict).add_node(tell_the_time).add_edge(START, "tell_the_time").compile()  # type: ignore[type-var]
