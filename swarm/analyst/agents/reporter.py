"""Renders the report, and remembers it."""

from datetime import date

from swarm.analyst import glossary
from swarm.analyst.memory import store
from swarm.analyst.querying import follow_up
from swarm.analyst.reporting.answer import build
from swarm.analyst.state import State, asked
from swarm.journal.attempt import current_attempt


async def reporter(state: State) -> State:
    attempt, findings = current_attempt(), state["findings"]
    answer = await build(state, str(attempt.run_id), date.today())
    # A result that was cut cannot be shown to be unchanged.
    is_whole = findings and all(each.has_figures and not each.truncated for each in findings)
    if is_whole and not (state["faults"] or state["research_gaps"]):
        db, reader = attempt.writer.db, store.Reader(attempt.user_id, attempt.cursor.thread.tenant)
        remembered = store.Remembered(
            answer=answer,
            findings=findings,
            research=asked(state["parts"], "research"),
            passages=state["passages"],
            glossary=(await glossary.read(db, attempt.user_id)).digest,
        )
        is_a_follow_up = state["earlier"] and follow_up.may_be_one(state["question"])
        question = " ".join(each.question for each in findings) if is_a_follow_up else state["question"]
        await store.put(db, reader, question, remembered)
    return {"answer": answer}
