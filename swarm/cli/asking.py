"""Puts a question to the workers, and shows the agents' progress."""

from typing import Any

import typer

from swarm.cli.following import follow
from swarm.cli.output import note, printable
from swarm.errors import SwarmError
from swarm.runtime.runs import Runs


async def ask(runs: Runs, question: str, memory: str | None) -> dict[str, Any]:
    run_id = await runs.start("analyst", {"question": question, "memory": memory})
    shown = 0
    while True:
        async for run in follow(runs, run_id):
            progress = await runs.peek(run, "progress") or []
            for line in progress[shown:]:
                note(f"  {line}")
            shown = len(progress)
        result = await runs.result(run)
        if run.error or result is None:
            raise SwarmError(printable(" ".join((run.error or "The run left no result.").split())))
        if run.status == "success":
            answer: dict[str, Any] = result.values["answer"]
            return answer
        offer = result.interrupts[0]["value"]
        note(f"Answered on {offer['created_at'][:10]} (similarity {offer['similarity']:.2f}): {offer['question']}")
        wish = "reuse" if typer.confirm("Reuse that report?", default=True, err=True) else "refresh"
        run_id = await runs.resume("analyst", wish, thread_id=run.thread_id)
