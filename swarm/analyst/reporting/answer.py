"""The answer as JSON: the report, and all that stands behind it."""

import asyncio
from datetime import date
from typing import Any

from swarm.analyst.reporting import chart, facts, market, report
from swarm.analyst.state import State

_QUERY = {"question", "sql", "columns", "roles", "rows", "truncated", "total_rows", "origin", "reading"}


async def build(state: State, run_id: str, today: date) -> dict[str, Any]:
    answered = [finding for finding in state["findings"] if finding.sql and not finding.problem]
    doubts = report.doubts(state)
    passages, comparisons = market.weigh(state, today)
    charts = [(place, spec) for place, finding in enumerate(answered) if (spec := chart.specification(finding))]
    return {
        "run_id": run_id,
        "question": state["question"],
        "report": report.render(state, passages, comparisons),
        "queries": [finding.model_dump(include=_QUERY) for finding in answered],
        "verified": not doubts,
        "reused": False,
        "offer": state["offer"],
        "failure": state["failure"],
        "declined": [
            each.model_dump(include={"question", "problem", "sql"}) for each in state["findings"] if each.problem
        ],
        "tables": [
            {"query": place, "columns": report.headings(finding), "rows": report.shown_rows(finding)}
            for place, finding in enumerate(answered)
            if finding.has_figures
        ],
        "charts": [
            {"query": place, "spec": spec, "svg": await asyncio.to_thread(chart.svg, spec)} for place, spec in charts
        ],
        "figures": [
            {"text": fact.text + "%" * fact.is_percent, "label": fact.label, "query": place}
            | {"row": fact.row, "column": finding.columns[fact.column]}
            for place, finding in enumerate(answered)
            for fact in facts.facts_of(finding)
        ],
        "market": [
            {"label": each.label, "growth": each.growth, "market": each.market, "reading": each.verdict}
            | {"quotes": [figure.sentence for figure in each.figures]}
            for each in comparisons
        ],
        "sources": [passage.model_dump(exclude={"only_table"}) for passage in passages],
        "verdict": {
            "doubts": doubts,
            "unanswered": state["unanswered"],
            "reviews": [review.model_dump() for review in state["reviews"]],
        },
    }
