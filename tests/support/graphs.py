import operator
from typing import Annotated, TypedDict
from uuid import uuid4

from langgraph.graph import START, StateGraph


class Log(TypedDict):
    log: Annotated[list, operator.add]


def thread(name=None):
    return {"configurable": {"thread_id": name or str(uuid4())}}


def chain(*nodes, state=Log):
    named = [(f"n{number}", node) for number, node in enumerate(nodes)]
    return StateGraph(state).add_sequence(named).add_edge(START, "n0")


def appends(*items):
    return chain(*(lambda state, item=item: {"log": [item]} for item in items))
