"""`python -m evals.anomalies`: seeded faults among the normal runs of a support agent, on a real worker."""

import asyncio
import contextlib
import json
import operator
import random
from collections import Counter
from collections.abc import AsyncIterator
from typing import Annotated, Any, NamedTuple, TypedDict

import typer
from langchain_ollama import ChatOllama
from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command, RetryPolicy

from loadtest import throwaway
from loadtest.bench.worker_workloads import working
from swarm.runtime.graphs import Graph

CONTEXT = 8192
HISTORY, NORMAL, PER_FAULT, AT_ONCE = 200, 1500, 15, 20
FAULTS = ("loop", "latency", "tokens", "context", "failures", "path")
MEDIANS = {"classify": (60, 150), "search": (120, 400), "draft": (200, 600), "escalate": (80, 300), "send": (50, 100)}


class Turn(NamedTuple):
    agent: str
    ms: float
    tokens: int
    failures: int


class Ticket(TypedDict):
    turns: list[Turn]
    done: Annotated[int, operator.add]


def normal_turn(chance: random.Random, agent: str) -> Turn:
    ms, tokens = MEDIANS[agent]
    scaled = ms * chance.lognormvariate(0, 0.5), round(tokens * chance.lognormvariate(0, 0.4))
    return Turn(agent, *scaled, int(chance.random() < 0.02))


def script(chance: random.Random, fault: str | None) -> list[Turn]:
    searches = chance.randint(7, 15) if fault == "loop" else chance.choices(range(5), [25, 35, 25, 10, 5])[0]
    path = ["classify", *["search"] * searches, "draft", *["escalate"] * (chance.random() < 0.1), "send"]
    if fault == "path":
        path = chance.choice([[each for each in path if each != "draft"], [*path, chance.choice(path[:-1]), "send"]])
    turns = [normal_turn(chance, agent) for agent in path]
    turn = turns[place := chance.randrange(len(turns))]
    turns[place] = {
        "latency": turn._replace(ms=MEDIANS[turn.agent][0] * chance.uniform(8, 30)),
        "tokens": turn._replace(tokens=round(MEDIANS[turn.agent][1] * chance.uniform(5, 12))),
        "context": turn._replace(tokens=round(CONTEXT * chance.uniform(0.9, 1))),
        "failures": turn._replace(failures=chance.randint(2, 4)),
    }.get(fault or "", turn)
    return turns


def support_agent(model_url: str) -> Graph:
    model = ChatOllama(model="scripted", base_url=model_url, num_ctx=CONTEXT)

    async def take_turn(state: Ticket, runtime: Runtime) -> Command[str]:
        turn, *later = (Turn(*each) for each in state["turns"][state["done"] :])
        if runtime.execution_info and runtime.execution_info.node_attempt <= turn.failures:
            raise ConnectionError("The service did not answer.")
        await model.ainvoke(json.dumps(turn))
        return Command(update={"done": 1}, goto=later[0].agent if later else END)

    builder = StateGraph(Ticket).add_edge(START, "classify")
    for agent in MEDIANS:
        builder.add_node(agent, take_turn, retry_policy=RetryPolicy(0.01, max_attempts=5, jitter=False))
    return builder.compile()


@contextlib.asynccontextmanager
async def model_server() -> AsyncIterator[str]:
    """Speaks Ollama's chat API. It takes as long, and counts as many tokens, as the prompt says."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        request = json.loads(await reader.readexactly(int(head.split(b"content-length:")[1].split()[0])))
        turn = Turn(*json.loads(request["messages"][0]["content"]))
        await asyncio.sleep(turn.ms / 1000)
        reply: dict[str, Any] = {"message": {"role": "assistant", "content": "Done."}, "done": True}
        reply |= {"prompt_eval_count": turn.tokens - 1, "eval_count": 1}
        writer.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(reply).encode())
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1") as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def evaluate(url: str, seed: int) -> Counter[str | None]:
    """How many runs of each fault were flagged with that kind, and under None, normal runs with any."""
    chance, flagged = random.Random(seed), Counter[str | None]()
    faults: list[str | None] = [*[None] * NORMAL, *FAULTS * PER_FAULT]
    chance.shuffle(faults)
    cases = enumerate([(fault, script(chance, fault)) for fault in [*[None] * HISTORY, *faults]])
    async with model_server() as model_url, working(url, {"support": support_agent(model_url)}) as client:

        async def caller() -> None:
            for number, (fault, turns) in cases:
                run = await client.wait(await client.start("support", {"turns": turns, "done": 0}))
                assert run.status == "success", run.error
                if number >= HISTORY:
                    kinds = {each["kind"] for each in (await client.trace(run.run_id))["summary"]["anomalies"]}
                    flagged[fault] += fault in kinds if fault else bool(kinds)

        await asyncio.gather(*(caller() for _ in range(AT_ONCE)))
    return flagged


def main(seed: int = 2) -> None:
    """Seed 1 is for tuning."""
    with throwaway.server() as server, throwaway.database(server) as url:
        flagged = asyncio.run(evaluate(url, seed))
    for fault in FAULTS:
        print(f"{fault:9}{flagged[fault]:3} of {PER_FAULT} found")
    print(f"False alarms: {flagged[None]} of {NORMAL} normal runs")


if __name__ == "__main__":
    typer.run(main)
