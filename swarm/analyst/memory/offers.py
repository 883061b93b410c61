"""Decides which of the nominated reports to offer. It makes no model call, and reads only with the asker's grants."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

from swarm.analyst import glossary, library
from swarm.analyst.language import clauses, periods, wording
from swarm.analyst.memory import store
from swarm.analyst.memory.store import Nominee, Reader, Remembered
from swarm.analyst.planning.plan import Inexpressible, Unanswerable
from swarm.analyst.querying import audit, planned_query
from swarm.analyst.querying.understanding import Understood, understand
from swarm.analyst.state import Finding, Part, asked
from swarm.db.database import Database
from swarm.durable.tools import Tools
from swarm.errors import ToolFailed

MAX_AGE_OF_WEB_PAGES = timedelta(days=7)  # they cannot be checked without searching again


class Offer(NamedTuple):
    nominee: Nominee
    remembered: Remembered

    @property
    def description(self) -> dict[str, Any]:
        nominee = self.nominee
        return {
            "run_id": str(nominee.run_id),
            "question": nominee.question,
            "similarity": round(nominee.similarity, 3),
            "created_at": nominee.created_at.isoformat(),
            "age_seconds": max(0, round(_age(nominee).total_seconds())),
            "shared": nominee.audience != nominee.owner_id,
        }


async def among(
    db: Database, tools: Tools, reader: Reader, question: str, nominees: list[Nominee]
) -> AsyncIterator[Offer]:
    parts = [
        Part(text=clause, need=clauses.evident_need(clause, is_first=not place) or "data")
        for place, clause in enumerate(clauses.split(question))
    ]
    if asked(parts, "cluster") or (await tools.call("get_cluster_status"))["state"] in ("overloaded", "unavailable"):
        return
    judge = _Judge(tools, await glossary.read(db, reader.user_id), date.today())
    for nominee in nominees:
        old = await store.get(db, nominee.audience, nominee.run_id)
        try:
            if (
                old
                and _covers(" ".join(old.research), " ".join(asked(parts, "research")), judge.today)
                and await judge.means_the_same(question, asked(parts, "data"), nominee.question, old)
                and await _still_holds(db, tools, nominee, old)
            ):
                yield Offer(nominee, old)
        except Unanswerable, ToolFailed:
            continue


@dataclass
class _Judge:
    tools: Tools
    lessons: glossary.Glossary
    today: date
    readings: dict[str, tuple[Understood, list[str]]] = field(default_factory=dict)

    async def means_the_same(self, question: str, parts: list[str], old_question: str, old: Remembered) -> bool:
        has_same_terms = old.glossary == self.lessons.digest
        if has_same_terms and wording.is_same(question, old_question) and not wording.depends_on_the_day(question):
            return True
        if len(parts) != len(old.findings) or (not has_same_terms and self._has_an_example_for(parts)):
            return False
        return all(
            [await self._answers(part, each, has_same_terms) for part, each in zip(parts, old.findings, strict=True)]
        )

    def _has_an_example_for(self, parts: list[str]) -> bool:
        return any(wording.is_same(part, approved) for part in parts for approved in self.lessons.of("example"))

    async def _answers(self, part: str, old: Finding, has_same_terms: bool) -> bool:
        """A plan must compile to the very same SQL. Any other query must pass the audit for the new question."""
        if part not in self.readings:
            understood = await understand(self.tools, part, self.lessons, self.today)
            try:
                planned = [query.sql for query in await planned_query.queries(self.tools, understood, self.today)]
            except Inexpressible:
                planned = []
            self.readings[part] = understood, planned
        understood, planned = self.readings[part]
        if old.origin == "plan" or planned:
            return old.sql in planned and (len(planned) == 1 or await self._agree(planned, old))
        is_alike = has_same_terms and wording.is_alike(part, old.question, self.today)
        return is_alike and not wording.depends_on_the_day(part) and not audit.objections(old.sql or "", understood)

    async def _agree(self, readings: list[str], old: Finding) -> bool:
        return all([(await self.tools.call("run_query", sql=sql))["rows"] == old.rows for sql in readings])


def _age(nominee: Nominee) -> timedelta:
    return datetime.now(UTC) - nominee.created_at


def _covers(old: str, new: str, today: date) -> bool:
    """Whether the old report's research answers the new question's: no other market, cause or year."""
    if not new:
        return True
    old_periods, new_periods = (periods.find(text, today)[0] for text in (old, new))
    same_time = not (old_periods and new_periods) or old_periods == new_periods
    return bool(old) and same_time and clauses.causes(new, today) <= clauses.causes(old, today)


async def _still_holds(db: Database, tools: Tools, nominee: Nominee, old: Remembered) -> bool:
    for finding in old.findings:
        if (await tools.call("run_query", sql=finding.sql))["rows"] != finding.rows:
            return False
    from_the_web = [passage for passage in old.passages if passage.source.startswith(("http://", "https://"))]
    if from_the_web and _age(nominee) > MAX_AGE_OF_WEB_PAGES:
        return False
    notes = await library.search(db, nominee.owner_id, old.research)
    return sorted(map(repr, notes + from_the_web)) == sorted(map(repr, old.passages))
