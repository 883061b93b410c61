"""A finding in plain sentences: what the model is given, and what ships if its drafts are wrong."""

from decimal import Decimal
from typing import NamedTuple

from swarm.analyst.language.words import listing
from swarm.analyst.reporting import cells
from swarm.analyst.state import Finding, Role

MAX_FACTS = 5
MAX_LABEL_CHARACTERS = 80


class Fact(NamedTuple):
    label: str
    value: Decimal
    text: str  # the value as it is written
    role: Role
    row: int
    column: int

    @property
    def is_growth(self) -> bool:
        return self.role == "growth"

    @property
    def is_percent(self) -> bool:
        return self.role in ("growth", "percent")

    def __str__(self) -> str:
        if self.is_growth:
            return f"{'fell' if self.value < 0 else 'grew'} {self.text.lstrip('-')}%"
        return self.text + "%" * self.is_percent


def facts_of(finding: Finding) -> list[Fact]:
    """The figures that the summary states."""
    if not finding.has_figures or finding.headline is None:
        return []
    if _has_several_figures(finding):
        found = [_fact(finding, 0, column, name) for column, name in enumerate(finding.columns)]
        return [fact for fact in found if fact]
    found = [_fact(finding, row, finding.headline, cells.label(finding, each)) for row, each in enumerate(finding.rows)]
    facts = [fact for fact in found if fact]
    if _is_a_long_series(finding):
        facts = [pick(facts, key=lambda fact: fact.value) for pick in (max, min) if facts and not finding.truncated]
    facts = facts[:MAX_FACTS]
    return facts if all(len(fact.label) <= MAX_LABEL_CHARACTERS for fact in facts) else []


def is_for_the_model(finding: Finding) -> bool:
    """It phrases one figure, or a list of them. Each must be told from the others by its label."""
    labels = [fact.label.lower() for fact in facts_of(finding)]
    is_a_plain_list = not (_has_several_figures(finding) or _is_a_long_series(finding) or _numbered_by(finding))
    # A sentence that left out the heading's period would pass the critic, and seem to be about all the periods.
    is_dated = bool(labels) and finding.columns[finding.headline or 0].endswith(")")
    return bool(labels) and len(set(labels)) == len(labels) and is_a_plain_list and not is_dated


def summary(finding: Finding) -> str:
    if finding.problem:
        return finding.problem
    if not finding.has_figures:
        return "No rows match."
    facts = facts_of(finding)
    if not facts or finding.headline is None:
        return _of_a_list(finding)
    if _has_several_figures(finding):
        return f"The {listing([f'{fact.label} is {fact}' for fact in facts])}."
    subject = {"growth": "growth", "percent": "share"}.get(facts[0].role, finding.columns[finding.headline])
    subject = subject.replace("_", " ")
    if not facts[0].label:
        return f"The figure {facts[0]}." if facts[0].is_growth else f"The {subject} is {facts[0]}."
    kind = _numbered_by(finding)
    listed = [f"{kind} {fact.label}{' with' * (not fact.is_growth)} {fact}".lstrip() for fact in facts]
    if _is_a_long_series(finding):
        return f"Highest {subject}: {listed[0]}. Lowest: {listed[1]}."
    lead = (
        f"{finding.order} {subject}" if finding.order and (finding.is_ranking or _has_more_rows(finding)) else subject
    )
    return f"{lead[0].upper()}{lead[1:]}: {listing(listed)}."


def has_more(finding: Finding) -> bool:
    """Whether the summary leaves out rows, or figures other than those that a percentage was worked out from."""
    stated = {fact.column for fact in facts_of(finding)}
    plain = {place for place, role in enumerate(finding.roles) if role in ("figure", "money")}
    return _has_more_rows(finding) or bool(stated and stated < plain)


def _has_more_rows(finding: Finding) -> bool:
    return len(finding.rows) > MAX_FACTS and not _is_a_long_series(finding) and bool(facts_of(finding))


def _fact(finding: Finding, row: int, column: int, label: str) -> Fact | None:
    cell, role = finding.rows[row][column], finding.roles[column]
    value = cells.number(cell)
    return None if value is None else Fact(label, value, cells.show(finding, column, cell), role, row, column)


def _numbered_by(finding: Finding) -> str:
    """The column's name, where rows are known by a number. A bare 12748 reads as an amount, to a model too."""
    places = [place for place, role in enumerate(finding.roles) if role in ("label", "time")]
    is_numbered = any(fact.label.isdigit() for fact in facts_of(finding)) and finding.roles[places[0]] == "label"
    return finding.columns[places[0]].replace("_", " ") if is_numbered else ""


def _has_several_figures(finding: Finding) -> bool:
    is_all_figures = not {"label", "time", "growth"} & set(finding.roles)
    return len(finding.rows) == 1 and len(finding.columns) > 1 and is_all_figures


def _is_a_long_series(finding: Finding) -> bool:
    """Its first rows say nothing, so its extremes are given."""
    return not finding.order and len(finding.rows) > MAX_FACTS


def _of_a_list(finding: Finding) -> str:
    labels = [cells.label(finding, row) for row in finding.rows[: MAX_FACTS + 1]]
    if len(labels) <= MAX_FACTS and all(0 < len(label) <= MAX_LABEL_CHARACTERS for label in labels):
        return f"The answer is {listing(labels)}."
    return f"The result has {cells.count_of_rows(finding)} row{'s' * ((finding.total_rows or len(finding.rows)) > 1)}."
