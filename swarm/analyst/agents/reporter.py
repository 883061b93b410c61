"""Renders the report, and remembers it."""

from datetime import date

from swarm.analyst import memory, report
from swarm.analyst.state import State
from swarm.journal.attempt import current_attempt


async def reporter(state: State) -> State:
    attempt, findings = current_attempt(), state["findings"]
    answer = {
        "run_id": str(attempt.run_id),
        "question": state["question"],
        "report": report.render(state, date.today()),
        "queries": [
            finding.model_dump(include={"sql", "columns", "rows", "truncated"})
            for finding in findings
            if finding.sql and not finding.problem
        ],
        "verified": not report.doubts(state),
        "reused": False,
        "offer": state["offer"],
        "failure": state["failure"],
    }
    if answer["queries"]:
        tenant = attempt.cursor.thread.tenant
        await memory.store(
            attempt.writer.db, tenant, attempt.user_id, answer, state["parts"], findings, state["passages"]
        )
    return {"answer": answer}
