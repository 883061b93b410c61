"""Execution accuracy: whether a result holds the values of a gold query's result."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

Rows = Sequence[Sequence[Any]]

_CHOICE = re.compile(r"\{([^{}]+)\}")
_ASKS_FOR_ORDER = re.compile(r"\b(?:order|ordered|sort|sorted|arrange|arranged)\b", re.IGNORECASE)
_MIDNIGHT = re.compile(r"(?<=^\d{4}-\d\d-\d\d) 00:00:00(?:[+-]\d\d)?$")


def gold_queries(cell: str) -> Iterator[str]:
    """Semicolons separate queries, and `{a, b}` stands for any non-empty subset, which `{}` repeats."""
    for query in filter(None, map(str.strip, cell.split(";"))):
        if not (choice := _CHOICE.search(query)):
            yield query
            continue
        columns = [column.strip() for column in choice[1].split(",")]
        for size in range(1, len(columns) + 1):
            for subset in map(", ".join, itertools.combinations(columns, size)):
                yield query.replace(choice[0], subset).replace("{}", subset)


def order_counts(question: str, category: str) -> bool:
    return category == "order_by" or bool(_ASKS_FOR_ORDER.search(question))


def matches(rows: Rows, gold: Rows, *, ordered: bool) -> bool:
    """Extra columns and repeated rows are allowed. Numbers agree to five significant digits."""
    if not rows or not gold:
        return not rows and not gold
    ours, theirs = _columns(rows), _columns(gold)
    wanted = list(dict.fromkeys(zip(*theirs, strict=True)))
    candidates = [[column for column in ours if set(column) == set(needed)] for needed in theirs]
    for chosen in itertools.product(*candidates):
        found = list(dict.fromkeys(zip(*chosen, strict=True)))
        if set(found) == set(wanted) and (not ordered or _in_the_same_order(found, wanted)):
            return True
    return False


def _in_the_same_order(found: Rows, wanted: Rows) -> bool:
    """Rows that tie on a figure by which the gold rows are sorted may swap places."""
    for ours, theirs in zip(zip(*found, strict=True), zip(*wanted, strict=True), strict=True):
        figures = [cell for cell in theirs if isinstance(cell, float)]
        if len(set(figures)) > 1 and figures in (sorted(figures), sorted(figures, reverse=True)) and ours == theirs:
            return True
    return found == wanted


def _columns(rows: Rows) -> list[tuple[Any, ...]]:
    return [tuple(map(_plain, column)) for column in zip(*rows, strict=True)]


def _plain(cell: Any) -> Any:
    if cell is None or isinstance(cell, bool):
        return cell
    try:
        return float(f"{float(cell):.5g}") if float(cell) % 1 else float(cell)
    except TypeError, ValueError:
        return _MIDNIGHT.sub("", str(cell))
