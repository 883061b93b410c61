"""Puts a question to the workers, and shows the agents' progress."""

import re
import time
from typing import Any
from uuid import UUID

import typer

from swarm.analyst.conversations import GRAPH, at_work
from swarm.cli.following import follow
from swarm.cli.output import note, printable
from swarm.errors import SwarmError
from swarm.runtime.runs import Run, Runs

FIRST_SILENCE_SECONDS = 2.0
LATER_SILENCE_SECONDS = 15

_WORK = {
    "memory_gateway": "searching past reports",
    "planner": "working out what the question needs",
    "diagnostics": "checking the cluster",
    "sql_specialist": "querying the data, or waiting for the model to write a query",
    "research": "searching for sources",
    "analyst": "waiting for the model to phrase the summary",
    "reporter": "writing and storing the report",
}
_LAST_LINE = re.compile("critic|memory gateway: reusing")
_UNITS = [(86_400, "days"), (3600, "hours"), (60, "minutes"), (1, "seconds")]


def describe(offer: dict[str, Any]) -> str:
    seconds = offer["age_seconds"]
    size, unit = next((size, unit) for size, unit in _UNITS if seconds >= 2 * size or size == 1)
    answered = "A colleague had this answered" if offer["shared"] else "Answered"
    return f"{answered} {seconds // size} {unit} ago (similarity {offer['similarity']:.2f}): {offer['question']}"


async def ask(runs: Runs, question: str, memory: str | None, thread_id: str | None = None) -> dict[str, Any]:
    run_id = await runs.start(GRAPH, {"question": question, "memory": memory}, thread_id=thread_id)
    while True:
        note(f"Run {run_id}")
        run = await _narrate(runs, run_id, is_in_a_conversation=bool(thread_id))
        result = await runs.result(run)
        if run.error or result is None:
            raise SwarmError(printable(" ".join((run.error or "The run left no result.").split())))
        if run.status == "success":
            answer: dict[str, Any] = result.values["answer"]
            return answer
        offer = result.interrupts[0]["value"]
        note(describe(offer))
        wish = "reuse" if typer.confirm("Reuse that report?", default=True, err=True) else "refresh"
        run_id = await runs.resume(GRAPH, wish, thread_id=run.thread_id)


async def _narrate(runs: Runs, run_id: UUID, *, is_in_a_conversation: bool) -> Run:
    """Prints each agent's line, and what a long silence is for, until the run stops."""
    shown, last_news, patience = 0, time.monotonic(), FIRST_SILENCE_SECONDS
    async for run in follow(runs, run_id):
        progress = await runs.peek(run, "progress") or []
        # Until its first step is stored, a run shows the finished progress of the thread's last question.
        if is_in_a_conversation and not shown and not run.has_ended and progress and _LAST_LINE.match(progress[-1]):
            progress = []
        for line in progress[shown:]:
            note(f"  {line}")
            shown, last_news, patience = shown + 1, time.monotonic(), FIRST_SILENCE_SECONDS
        if run.status == "running" and (silence := time.monotonic() - last_news) >= patience:
            patience = silence + LATER_SILENCE_SECONDS
            if work := [_WORK[agent] for agent in sorted(await at_work(runs, run)) if agent in _WORK]:
                note(f"  ... {' and '.join(work)} ({silence:.0f} s)")
    return run
