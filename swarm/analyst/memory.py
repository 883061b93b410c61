"""Past reports. Similarity nominates one, and it is offered only if it means the same and still holds."""

import hashlib
import json
from datetime import date
from typing import Any
from uuid import UUID

from swarm.analyst import grounding, library, planning
from swarm.analyst.embeddings import embed
from swarm.analyst.language import clauses, periods
from swarm.analyst.plan import Plan
from swarm.analyst.state import Finding, Part, Passage, asked
from swarm.db.database import Database
from swarm.durable.tools import Tools
from swarm.errors import ToolFailed

NOMINEES = 20

_STORE = """
INSERT INTO swarm_memory (run_id, tenant, user_id, question, report, answer, embedding)
VALUES (%s, %s, %s, %s, %s, %b, %s::vector) ON CONFLICT (run_id) DO NOTHING
"""
_ANY = "SELECT 1 FROM swarm_memory WHERE user_id = %s LIMIT 1"
_NEAREST = """
SELECT run_id, question, created_at, answer, 1 - (embedding <=> %(wanted)s::vector) FROM swarm_memory
WHERE user_id = %(user)s ORDER BY embedding <=> %(wanted)s::vector LIMIT %(limit)s
"""


def meaning(plans: list[Plan]) -> str:
    """Two questions mean the same when they allow the same plans, with the same tables, dates and values."""
    return hashlib.sha256("".join(sorted(plan.model_dump_json() for plan in plans)).encode()).hexdigest()


async def store(
    db: Database,
    tenant: str,
    user_id: UUID,
    answer: dict[str, Any],
    parts: list[Part],
    findings: list[Finding],
    passages: list[Passage],
) -> None:
    basis = {
        "meanings": [finding.meaning for finding in findings],
        "research": asked(parts, "research"),
        "passages": sorted(passage.model_dump_json() for passage in passages),
    }
    [embedding] = await embed([answer["question"]])
    body = json.dumps({"answer": answer, "basis": basis}).encode()
    await db.execute(
        _STORE, [UUID(answer["run_id"]), tenant, user_id, answer["question"], answer["report"], body, embedding]
    )


async def nominees(db: Database, user_id: UUID, question: str, threshold: float) -> list[dict[str, Any]]:
    """Verified reports on similar questions: the most similar first, and of equals the newest."""
    if not await db.fetch(_ANY, [user_id]):
        return []
    [wanted] = await embed([question])
    found = [
        {"run_id": str(run_id), "question": old, "created_at": when.isoformat(), "similarity": round(similarity, 3)}
        | json.loads(body)
        for run_id, old, when, body, similarity in await db.fetch(
            _NEAREST, {"wanted": wanted, "user": user_id, "limit": NOMINEES}
        )
        if similarity >= threshold
    ]
    found.sort(key=lambda each: (each["similarity"], each["created_at"]), reverse=True)
    return [each for each in found if each["answer"]["verified"]]


async def offers(
    db: Database, tools: Tools, user_id: UUID, question: str, nominated: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """It makes no model call, and sends no query to a cluster that is in trouble."""
    today = date.today()
    parts = [
        Part(text=clause, need=clauses.evident_need(clause, is_first=not place) or "data")
        for place, clause in enumerate(clauses.split(question))
    ]
    if asked(parts, "cluster") or (await tools.call("get_cluster_status"))["state"] in ("overloaded", "unavailable"):
        return []
    try:
        meanings = [await _meaning_now(tools, text, today) for text in asked(parts, "data")]
    except (planning.Inexpressible, planning.Unanswerable, ToolFailed):
        return []
    offered = []
    for nominee in nominated:
        basis = nominee.pop("basis")
        if (
            basis["meanings"] == meanings
            and _covers(" ".join(basis["research"]), " ".join(asked(parts, "research")), today)
            and await _still_holds(db, tools, user_id, nominee["answer"], basis)
        ):
            offered.append(nominee)
    return offered


def describe(offer: dict[str, Any]) -> dict[str, Any]:
    return {key: offer[key] for key in ("run_id", "question", "similarity", "created_at")}


async def _meaning_now(tools: Tools, text: str, today: date) -> str | None:
    options = await planning.options_among(tools, await grounding.ground(tools, text, today), today)
    return None if options.doubts else meaning(options.plans)


def _covers(old: str, new: str, today: date) -> bool:
    """Whether the old report's research answers the new question's: no other market, cause or year."""
    if not new:
        return True
    old_periods, new_periods = (periods.find(text, today)[0] for text in (old, new))
    same_time = not (old_periods and new_periods) or old_periods == new_periods
    return bool(old) and same_time and clauses.causes(new, today) <= clauses.causes(old, today)


async def _still_holds(
    db: Database, tools: Tools, user_id: UUID, answer: dict[str, Any], basis: dict[str, Any]
) -> bool:
    for query in answer["queries"]:
        try:
            if (await tools.call("run_query", sql=query["sql"]))["rows"] != query["rows"]:
                return False
        except ToolFailed:
            return False
    passages = await library.search(db, user_id, basis["research"])
    return bool(sorted(passage.model_dump_json() for passage in passages) == basis["passages"])
