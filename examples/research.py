"""A long task that keeps its place in the vault. A rate limit ends the attempt, and the next reads INDEX.md."""

import os
from typing import TypedDict

from langchain_ollama import ChatOllama
from langgraph.graph import START, StateGraph

from swarm import limit, vault

model = ChatOllama(model=os.environ.get("EXAMPLE_MODEL", "qwen2.5-coder:7b"), temperature=0, num_predict=200)


class Study(TypedDict, total=False):
    topic: str
    questions: list[str]
    index: str


async def begin(state: Study) -> None:
    vault.brief("Answer in two sentences. Say so when you are not sure.")
    vault.task(f"Research {state['topic']}")


async def investigate(state: Study) -> None:
    question = open_questions(state)[0]
    async with limit("research model", 2):
        reply = await model.ainvoke(f"{vault.index()}\nGo on with the task. The next question is: {question}")
    vault.note(question, reply.text)
    vault.fact("answered", len(vault.notes))


async def conclude(state: Study) -> Study:
    return {"index": vault.index()}


def open_questions(study: Study) -> list[str]:
    return [question for question in study["questions"] if question not in vault.notes]


async def next_step(study: Study) -> str:
    return "investigate" if open_questions(study) else "conclude"


builder = StateGraph(Study).add_node(begin).add_node(investigate).add_node(conclude).add_edge(START, "begin")
graph = builder.add_conditional_edges("begin", next_step).add_conditional_edges("investigate", next_step).compile()
