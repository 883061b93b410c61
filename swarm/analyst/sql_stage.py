"""Answers the parts of a question from the data: by an approved query, by a typed plan, or by the model's own SQL."""

import contextlib
from dataclasses import dataclass
from datetime import date

from swarm.analyst.glossary import CURRENCY, Glossary
from swarm.analyst.language import wording
from swarm.analyst.model import Model
from swarm.analyst.planning.plan import Inexpressible, Unanswerable
from swarm.analyst.querying import declining, follow_up, free_sql, planned_query
from swarm.analyst.querying.understanding import Understood, understand
from swarm.analyst.state import Finding
from swarm.durable.tools import Tools
from swarm.errors import TooLarge, ToolFailed


@dataclass
class SqlStage:
    tools: Tools
    model: Model
    glossary: Glossary
    engine: str
    today: date

    async def answer_all(self, parts: list[str], earlier: Finding | None = None) -> list[Finding]:
        """`earlier` is the thread's last answer."""
        findings: list[Finding] = []
        for part in parts:
            if findings and (both := await self._as_one(findings[-1], part)):
                findings[-1] = both
            else:
                findings.append(
                    await self._answer(part, findings[-1] if findings else earlier, is_later=bool(findings))
                )
        return findings

    async def _answer(self, text: str, earlier: Finding | None, *, is_later: bool) -> Finding:
        try:
            question = await self._standing_alone(text, earlier, is_later=is_later) if earlier else text
            finding = await self._query(question, may_ask_the_model=question == text or not follow_up.points_back(text))
            if finding.truncated:
                with contextlib.suppress(ToolFailed):
                    count = f"SELECT count(*) FROM (\n{finding.sql}\n) AS everything"
                    [[finding.total_rows]] = (await self.tools.call("run_query", sql=count))["rows"]
        except (Unanswerable, ToolFailed, TooLarge) as reason:
            return Finding(question=text, problem=str(reason))
        if question != text:
            finding.notes.insert(0, f"'{text}' was taken to mean: {question}")
        elif is_later:
            finding.notes.insert(0, f"'{text}' was answered by itself, without the conditions of the part before it.")
        finding.currency = self.glossary.of("preference").get(CURRENCY)
        return finding

    async def _query(self, question: str, *, may_ask_the_model: bool) -> Finding:
        for approved, sql in self.glossary.of("example").items():
            if wording.is_same(approved, question):
                finding = Finding(question=question, origin="example", sql=sql, reading="The query that you approved.")
                return free_sql.with_rows(finding, await self.tools.call("run_query", sql=sql), [])
        understood = await self._understand(question)
        with contextlib.suppress(Inexpressible):
            return await planned_query.answer(self.tools, understood, self.today)
        await declining.refuse_what_is_absent(self.tools, understood, trusts_the_model=self.model.is_trusted)
        if not may_ask_the_model:  # the question now holds text from rows
            raise Unanswerable("That follow-up could not be worked out. Ask it in full.")
        return await free_sql.answer(self.tools, self.model, understood, self.glossary, self.engine, self.today)

    async def _understand(self, question: str) -> Understood:
        return await understand(self.tools, question, self.glossary, self.today)

    async def _standing_alone(self, text: str, earlier: Finding, *, is_later: bool) -> str:
        fragment = follow_up.fragment_of(text)
        if not fragment or not (is_later or follow_up.may_be_one(text)):
            return text
        new, old = await self._understand(fragment), await self._understand(earlier.question)
        if follow_up.points_back(fragment):
            return follow_up.with_referents(fragment, earlier, old.slots, new.slots)
        is_whole = new.slots[0][0].kind in ("ask", "count", "amount") and any(
            slot[0].kind in ("table", "column") for slot in new.slots
        )
        if is_whole:
            return text if is_later else f"{fragment}?"
        return follow_up.spliced(new.text, new.slots, old.text, old.slots)

    async def _as_one(self, earlier: Finding, part: str) -> Finding | None:
        """ "..., and how many did she write?" only adds a column to the same rows."""
        if earlier.origin != "plan" or not follow_up.points_back(part):
            return None
        try:
            understood = await self._understand(f"{earlier.question.rstrip('?')} and {part}")
            both = await planned_query.answer(self.tools, understood, self.today)
        except Inexpressible, Unanswerable, ToolFailed:
            return None
        places = [both.columns.index(name) for name in earlier.columns if name in both.columns]
        return both if [[row[place] for place in places] for row in both.rows] == earlier.rows else None
