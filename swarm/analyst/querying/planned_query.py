"""Answers a question by a typed plan: settles its dates, runs it, and says what the reader should know."""

import re
from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple

from swarm.analyst.data import values
from swarm.analyst.data.catalog import Column
from swarm.analyst.language import periods
from swarm.analyst.language.periods import Coverage, Period
from swarm.analyst.language.words import listing
from swarm.analyst.planning import compiler, conditions, doubts, readback, search
from swarm.analyst.planning import plan as p
from swarm.analyst.planning.plan import Expression, Plan, find
from swarm.analyst.querying.understanding import Understood
from swarm.analyst.reporting import cells
from swarm.analyst.state import Finding, Role
from swarm.durable.tools import Tools

_LATER = ", apart from those in the future"
MAX_MEANINGS = 3
MAX_TIES_NAMED = 5
_LATE_START = {"week": 0, "month": 2, "quarter": 6, "year": 14}  # days; a few without rows are no gap in the data


class Query(NamedTuple):
    plan: Plan
    dates: p.Dates
    sql: str
    notes: list[str]


async def queries(tools: Tools, understood: Understood, today: date) -> list[Query]:
    """One for each reading that is about as good as the best. Raises `Inexpressible` if there is none."""
    if understood.unknown:
        raise p.Inexpressible("some words match nothing")
    plans = search.best_plans(understood.text, understood.slots, understood.catalog)
    for doubt in doubts.about_hints(plans[0], understood.hints, understood.catalog.tables):
        raise p.Ambiguous(doubt)
    if re.search(r"wildcard|partial", " ".join(understood.hints), re.IGNORECASE):
        plans.insert(1, replace(plans[0], conditions=tuple(map(_as_a_part, plans[0].conditions))))
    coverages: dict[Column, Coverage | None] = {}
    found = {}
    for plan in plans[:MAX_MEANINGS]:
        timed = [each.column for each in find(p.During, plan, in_subqueries=True)]
        timed += [each.column for each in find(p.Grain, plan.groups)]
        coverages |= {column: await values.coverage(tools, column, today) for column in set(timed) - coverages.keys()}
        dates, notes = _dates(plan, {column: coverages[column] for column in timed}, today)
        sql = compiler.to_sql(plan, dates)
        found[sql] = Query(plan, dates, sql, notes)
    return list(found.values())


async def answer(tools: Tools, understood: Understood, today: date) -> Finding:
    """Where two readings are equally good and give different rows, it asks which is meant."""
    query, *rivals = await queries(tools, understood, today)
    plan, result = query.plan, await tools.call("run_query", sql=query.sql)
    differing = [each for each in rivals if (await tools.call("run_query", sql=each.sql))["rows"] != result["rows"]]
    if differing:
        meanings = [
            f"({n}) {readback.in_words(each.plan, each.dates)}" for n, each in enumerate([query, *differing], 1)
        ]
        raise p.Ambiguous(f"The question has {len(meanings)} meanings here. Which is yours? {' '.join(meanings)}")

    roles: list[Role] = ["figure"] if plan.counts_its_rows else [_role(each, plan) for each in plan.columns]
    key, is_highest_first = plan.order[0] if plan.order else (None, False)
    figures = [place for place, role in enumerate(roles) if role not in ("label", "time")]
    ranked = [place for place in figures if plan.columns[place] == key and not plan.counts_its_rows]
    derived = [place for place in figures if isinstance(plan.columns[place], p.Growth | p.Percentage | p.Window)]
    finding = Finding(
        question=understood.question,
        origin="plan",
        reading=readback.in_words(plan, query.dates),
        tables=[table.name for table in plan.tables],
        sql=query.sql,
        roles=roles,
        headline=next(iter(derived[-1:] * (not plan.limit) + ranked + derived[-1:] + figures), None),
        is_ranking=bool(plan.limit and ranked and not plan.within),
        compared=[period for during, period in query.dates.items() if during.side is not None],
        notes=[*understood.notes, *plan.notes, *query.notes],
        **{name: result[name] for name in ("columns", "rows", "truncated")},
    )
    if ranked == [finding.headline] and not plan.within:
        finding.order = "highest" if is_highest_first else "lowest"
    if plan.limit == len(finding.rows) and not plan.keeps_ties:
        finding.notes += await _ties(tools, query, finding)
    finding.notes += [f"This includes the rows where {void}." for void in doubts.void_rows(plan)]
    finding.notes += [f"About table {table.name}: {table.comment}" for table in plan.tables if table.comment]
    return finding


def _as_a_part(condition: p.Condition) -> p.Condition:
    """The same test, met also by any text that contains the value."""
    match condition:
        case p.Test(Column(kind="text") as column, "in", (str(value),)):
            return p.Test(column, "like", (f"%{conditions.escaped(value)}%",))
    return condition


def _dates(plan: Plan, coverages: dict[Column, Coverage | None], today: date) -> tuple[p.Dates, list[str]]:
    notes = [
        f"The dates in {column} run from {have.first} to {have.last}{_LATER * have.goes_on}."
        for column, have in coverages.items()
        if have
    ]
    dates: dict[p.During, Period] = {}
    for during in find(p.During, plan, in_subqueries=True):
        have = coverages[during.column] or Coverage(today, today, is_monthly=False)
        if during.side is None:
            dates[during] = during.phrases[0].resolve(have, today)
            if have.is_monthly and not dates[during].is_whole_months:
                notes.append(f"{during.column} has one date for each month, so a month counts whole or not at all.")
            if not during.phrases[0].fixed and dates[during].end <= today and not have.is_monthly:
                notes.append(
                    "The data ends before the period that you named begins, so it was counted back from there."
                )
        elif pair := periods.to_compare(during.phrases, have):
            dates[during] = pair[during.side]
        else:
            raise p.Unanswerable(" ".join(["There is too little data to compare those periods.", *notes]))
    for grain in find(p.Grain, plan.groups):
        if (known := coverages[grain.column]) and grain.unit in _LATE_START:
            end = known.period.end
            if periods.Calendar(end).start_of(grain.unit) != end and all(each.end > end for each in dates.values()):
                notes.append(f"The data's last {grain.unit} is not complete, so its figure does not compare fairly.")
            start = max([known.period.start, *(each.start for each in dates.values())])
            allowed = _LATE_START[grain.unit] * (start == known.period.start)
            if (start - periods.Calendar(start).start_of(grain.unit)).days > allowed:
                notes.append(f"The first {grain.unit} counts only from {start}.")
    return dates, notes


def _role(column: Expression, plan: Plan) -> Role:
    match column:
        case p.Growth():
            return "growth"
        case p.Percentage():
            return "percent"
        case p.Grain(_, unit):
            return "label" if unit in ("weekday", "hour") else "time"
        case Column() if not column.is_measure or column in plan.groups:
            return "time" if column.is_time or column.words == ("year",) else "label"
        case p.Aggregate("min" | "max", _, Column(is_measure=False)):
            return "label"
    is_money = any(
        each.concept in ("revenue", "price", "cost", "profit", "pay", "tax") for each in find(Column, column)
    )
    is_derived = any(each.operator == "/" and not each.name for each in find(p.Arithmetic, column))
    is_count = getattr(column, "function", getattr(column, "kind", "")) in ("count", "rank")
    return "money" if is_money and not (is_derived or is_count) else "figure"


async def _ties(tools: Tools, query: Query, finding: Finding) -> list[str]:
    sql = compiler.to_sql(replace(query.plan, keeps_ties=True), query.dates)
    rows: list[list[Any]] = (await tools.call("run_query", sql=sql))["rows"]
    tied = [cells.label(finding, row) for row in rows if row not in finding.rows]
    more = [f"{len(tied) - MAX_TIES_NAMED:,} more"] * (len(tied) > MAX_TIES_NAMED)
    return [f"Level with the last row, and not shown: {listing(tied[:MAX_TIES_NAMED] + more)}."] if tied else []
