"""The rows of a finding in plain sentences: what the model is given, and what ships if its drafts are wrong."""

from decimal import Decimal
from typing import Any, NamedTuple

from swarm.analyst.state import Finding

MAX_FACTS = 5


class Fact(NamedTuple):
    label: str
    value: Decimal
    is_growth: bool

    def __str__(self) -> str:
        if not self.is_growth:
            return show(self.value)
        return f"{'fell' if self.value < 0 else 'grew'} {show(abs(self.value))}%"


def show(cell: Any) -> str:
    """Every digit, and never scientific notation."""
    if isinstance(cell, bool) or not isinstance(cell, int | float | Decimal):
        return "" if cell is None else str(cell)
    return f"{Decimal(str(cell)):,f}"


def listing(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def facts_of(finding: Finding) -> list[Fact]:
    """The first rows, where each is some labels and a figure. Other results are only shown as a table."""
    plan = finding.plan
    facts = []
    for row in finding.rows[:MAX_FACTS]:
        labels = row[: len(plan.groups)] if plan else row[:-1]
        figure = row[-1]
        if isinstance(figure, bool) or not isinstance(figure, int | float | (str if plan else int)):
            break
        label = " ".join(" ".join("(blank)" if cell is None else str(cell) for cell in labels).split())
        facts.append(Fact(label, Decimal(str(figure)), bool(plan and plan.earlier)))
    return facts if plan or len(finding.columns) <= 2 else []


def summary(finding: Finding) -> str:
    if finding.problem:
        return finding.problem
    if not finding.has_figures:
        return "No rows match."
    facts, plan = facts_of(finding), finding.plan
    if not facts:
        return "The result is in the table below."
    subject = str(plan.measure) if plan else finding.columns[-1].replace("_", " ")
    if not facts[0].label:
        return f"The {subject} {facts[0]}." if facts[0].is_growth else f"The {subject} is {facts[0]}."
    listed = [f"{fact.label} {fact}" if fact.is_growth else f"{fact.label} with {fact}" for fact in facts]
    subject = f"growth in {subject}" if facts[0].is_growth else subject
    lead = f"{plan.direction} {subject}" if plan and plan.direction else subject
    more = " The table has the rest." if len(finding.rows) > len(facts) else ""
    return f"{lead[0].upper()}{lead[1:]}: {listing(listed)}.{more}"
