"""Units of time and size. A question in minutes about a column of milliseconds is converted, and never equated."""

from dataclasses import replace
from decimal import Decimal

from swarm.analyst.data.catalog import Column
from swarm.analyst.language.tokens import Token
from swarm.analyst.language.words import stem
from swarm.analyst.planning.grammar import Reading, is_quantity, require
from swarm.analyst.planning.plan import Arithmetic, Expression, find

_SCALES = [
    {"milliseconds": 1, "ms": 1, "seconds": 1000, "secs": 1000, "minutes": 60_000, "mins": 60_000, "hours": 3_600_000},
    {"bytes": 1, "kilobytes": 10**3, "kb": 10**3, "megabytes": 10**6, "mb": 10**6, "gigabytes": 10**9, "gb": 10**9},
]
_STEMS = {stem(unit) for scale in _SCALES for unit in scale} - {"min"}


def is_unit(word: str) -> bool:
    return stem(word) in _STEMS or word == "mins"


def converted(column: Column, unit: str) -> Expression | None:
    """None unless the column's name says in which unit of that kind it is kept."""
    for scale in (scale for scale in _SCALES if unit in scale and column.is_measure):
        for stored in (scale[word] for word in column.words if word in scale):
            operator = "/" if scale[unit] > stored else "*"
            factor = Decimal(max(stored, scale[unit]) // min(stored, scale[unit]))
            return column if factor == 1 else Arithmetic(operator, column, factor, unit)
    return None


def apply(reading: Reading) -> None:
    """In "the length in minutes", the unit is no second figure."""
    reading.rewrite("column not? compare number column", _of_a_bound)
    reading.forbid("column period", "a bound in days or months", _is_a_bound)
    reading.forbid("compare number grain", "a bound in days or months")
    for unit in reading.all("column"):
        if is_unit(unit.text.lower()) and reading.question[: unit.start].endswith(" in "):
            earlier = [token for token in reading.all("column") if token.start < unit.start and is_quantity(token)]
            measured = [token for token in earlier if [token.value] == find(Column, unit.value)]
            named = {c for c in reading.catalog.columns for token in measured if c.words == (token.text.lower(),)}
            require(measured or not earlier, "the unit is another column's")
            require(not named or measured[0].value in named, "the column of that name does not state its unit")
            if measured:
                reading.tokens = [
                    replace(t, value=unit.value) if t in measured else t for t in reading.tokens if t != unit
                ]


def _of_a_bound(reading: Reading, measure: Token, *rest: Token) -> list[Token] | None:
    """ "A wait of over 2 hours"."""
    *comparison, unit = rest
    if not (is_unit(unit.text.lower()) and is_quantity(measure)) or reading.gap(comparison[-1], unit):
        return None
    require([measure.value] == find(Column, unit.value), "the unit is another column's")
    return [replace(measure, value=unit.value), *comparison]


def _is_a_bound(reading: Reading, measure: Token, period: Token) -> bool:
    """ "A lead time over 30 days" is not that of the last 30 days."""
    is_attached = reading.gap(measure, period) in ("", "of", "is")
    return is_attached and period.text.lower().startswith("over") and _is_a_time(measure)


def _is_a_time(measure: Token) -> bool:
    return any(column.is_a_duration for column in find(Column, measure.value))


def turn_around(reading: Reading) -> None:
    """The fastest wait is the lowest, and so is the best."""
    for most in reading.all("most") if not reading.all("growth") else []:
        measured = next((t for t in reading.tokens if t.start > most.start and is_quantity(t)), Token("stop"))
        is_a_wait = any(column.is_a_wait for column in find(Column, measured.value))
        is_speed = most.text.lower() in ("fastest", "quickest", "slowest")
        if (is_speed and _is_a_time(measured)) or (is_a_wait and most.value in ("best", "worst")):
            end = "lowest" if most.value in ("highest", "best") else "highest"
            reading.tokens[reading.tokens.index(most)] = replace(most, value=end)
