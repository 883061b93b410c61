"""The graphs that the benchmarks run. Their text is random, so that no store gains by compressing it."""

import operator
import secrets
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import START, MessagesState, StateGraph

STEPS = 10
Builder = StateGraph[Any, Any, Any, Any]


def text(size: int) -> str:
    return secrets.token_urlsafe(size)[:size]


class Notes(TypedDict):
    notes: Annotated[list[str], operator.add]


def ten_steps() -> Builder:
    """Each step appends 500 bytes."""

    async def step(state: Notes) -> Notes:
        return {"notes": [text(500)]}

    return StateGraph(Notes).add_sequence([(f"step_{n}", step) for n in range(STEPS)]).add_edge(START, "step_0")


def chat() -> Builder:
    """With `chat_turn`, each turn adds 2 KB."""

    async def reply(state: MessagesState) -> dict[str, Any]:
        return {"messages": [AIMessage(text(1024))]}

    return StateGraph(MessagesState).add_node(reply).add_edge(START, "reply")


def chat_turn() -> dict[str, Any]:
    return {"messages": [HumanMessage(text(1024))]}
