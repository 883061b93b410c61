"""A user's questions, and how far the agents have got with each. All of it is read from the database."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from swarm.errors import NotFound
from swarm.lineage import versions
from swarm.lineage.assembling import load_history
from swarm.lineage.history import History
from swarm.runtime.queue import STATUSES
from swarm.runtime.runs import Run, Runs

GRAPH = "analyst"
MAX_TURNS = 30
_SCANNED_RUNS = 4  # for each investigation that is wanted

_REQUESTS = "SELECT run_id, body FROM swarm_run_requests WHERE run_id = ANY(%s::uuid[])"
_RECENT = """
SELECT thread_id, max(created_at), (
    SELECT q.body FROM swarm_runs AS r JOIN swarm_run_requests AS q ON q.run_id = r.run_id
    WHERE r.tenant = %(tenant)s AND r.thread_id = recent.thread_id ORDER BY r.created_at LIMIT 1
) FROM (
    SELECT thread_id, created_at FROM swarm_runs WHERE user_id = %(user)s AND graph = 'analyst'
    ORDER BY created_at DESC LIMIT %(scanned)s
) AS recent GROUP BY thread_id ORDER BY 2 DESC LIMIT %(limit)s
"""


class Investigation(NamedTuple):
    thread_id: str
    last_asked_at: datetime
    question: str  # its first


@dataclass
class Progress:
    done: dict[str, float] = field(default_factory=dict)  # milliseconds, by agent
    working: set[str] = field(default_factory=set)
    lines: list[str] = field(default_factory=list)


@dataclass
class Turn:
    question: str
    run: Run  # its last: answering an offer starts another
    answer: dict[str, Any] | None = None
    offer: dict[str, Any] | None = None  # that is waiting for the user
    progress: Progress = field(default_factory=Progress)


async def recent(runs: Runs, limit: int) -> list[Investigation]:
    rows = await runs.db.fetch(_RECENT, runs.user.params | {"limit": limit, "scanned": limit * _SCANNED_RUNS})
    return [Investigation(thread_id, at, _question(body) or "A question") for thread_id, at, body in rows]


async def turns(runs: Runs, thread_id: str) -> list[Turn]:
    """The latest, oldest first."""
    own = [run for run in await runs.of_thread(thread_id, STATUSES, 2 * MAX_TURNS) if run.graph == GRAPH]
    if not own:
        raise NotFound("There is no such investigation. It may have been deleted.")
    requests: dict[UUID, bytes] = dict(await runs.db.fetch(_REQUESTS, [[run.run_id for run in own]]))
    found: list[Turn] = []
    questions: dict[str, str] = {}  # by run
    for run in reversed(own):
        question = _question(body := requests.get(run.run_id)) or _rewound_question(body, questions)
        if found and not question and found[-1].run.status == "interrupted":
            found[-1].run = run
        else:
            found.append(Turn(question or (found[-1].question if found else "A question"), run))
        questions[str(run.run_id)] = found[-1].question
    history = await load_history(runs.db, own[0].thread)
    for turn in (found := found[-MAX_TURNS:]):
        turn.progress = await _progress(history, turn.run)
        if turn.run.status in ("success", "interrupted") and (result := await runs.result(turn.run)):
            turn.answer = result.values.get("answer") if turn.run.status == "success" else None
            turn.offer = result.interrupts[0]["value"] if result.interrupts and turn is found[-1] else None
    return found


async def at_work(runs: Runs, run: Run) -> set[str]:
    """The agents that a run is waiting for."""
    return (await _progress(await load_history(runs.db, run.thread), run)).working


async def answer_of(runs: Runs, run_id: UUID) -> tuple[Run, dict[str, Any]]:
    run = await runs.get(run_id)
    result = await runs.result(run) if (run.graph, run.status) == (GRAPH, "success") else None
    if not (result and result.values.get("answer")):
        raise NotFound(f"Run {run_id} has no report.")
    return run, result.values["answer"]


def _question(request: bytes | None) -> str | None:
    given = json.loads(request or "{}").get("input")
    return str(given["question"]) if isinstance(given, dict) and given.get("question") else None


def _rewound_question(body: bytes | None, questions: dict[str, str]) -> str | None:
    """A rewind asks what the run that it forks asked, unless that is what it edits."""
    if "rewind" not in (request := json.loads(body or "{}")):
        return None
    edited = request.get("command", {}).get("set", {}).get("question")
    return str(edited or questions.get(request["rewind"]["of"], "An earlier question"))


async def _progress(history: History, run: Run) -> Progress:
    progress = Progress()
    steps = [step for step in history.of_run(run.run_id) if step.kind == "step" and step.status == "ok"]
    for step in steps:
        progress.done[step.name] = progress.done.get(step.name, 0) + step.facts.get("ms", 0)
    if run.has_ended and run.status != "success":
        return progress
    version = history.last_version(run.run_id)
    # Until its first step is stored, the state holds the progress of the question before.
    if version and any(step.version is not version for step in steps):
        progress.lines = (await versions.values_at(history, version, ["progress"])).get("progress", [])
    if run.status == "running":
        due = {name.removeprefix("branch:to:") for name in (version.body.channels if version else ()) if ":" in name}
        due -= {step.name for step in steps if step.version is version}
        progress.working = due - {"analyst"} or due or (set() if steps else {"memory_gateway"})  # it waits for the rest
    return progress
