"""The rules for periods: spans, open ends, lists, and the column that they apply to."""

import calendar
import re
from datetime import date
from decimal import Decimal
from itertools import pairwise

from swarm.analyst.data.catalog import Column, Table
from swarm.analyst.language import periods
from swarm.analyst.language.tokens import Token
from swarm.analyst.planning import implied
from swarm.analyst.planning.grammar import Reading, is_date, is_dated_verb, merged, require
from swarm.analyst.planning.plan import Condition, During, Either, Expression, Grain, Inexpressible, Test

_TOGETHER = re.compile(r"\b(?:combined|together|altogether|in total)\b", re.IGNORECASE)
_VERSUS = re.compile(r"\b(?:vs|versus|compared|against)\b", re.IGNORECASE)
_OF_AMOUNTS = ("over", "above", "under", "below", "more than", "less than", "at least", "at most")
_RECURRING = ("weekday", "hour")


def join_periods(reading: Reading) -> None:
    reading.rewrite("between? period (and|to|compare) period", _span)
    reading.rewrite("compare period", _open_ended)
    reading.rewrite("period or_beyond", lambda r, period, beyond: _open_ended(r, beyond, period))


def pool_periods(reading: Reading) -> None:
    """Makes one token of a list of periods, unless each of them is to have figures of its own."""
    reading.rewrite("period ((and|or)+ period)+", _pooled)


def are_listed(reading: Reading, named: list[Token]) -> bool:
    """Unlike in "the revenue in 2010 and the cost in 2011", where each period belongs to one figure."""
    return all(re.fullmatch(r"(?:,|and|vs\.?|versus|in| )*", reading.gap(*pair)) for pair in pairwise(named))


def follows_the_calendar(time: Expression | None) -> bool:
    """A month is in one period, and a weekday in all of them."""
    return time is not None and getattr(time, "unit", "year") not in _RECURRING


def are_side_by_side(reading: Reading) -> bool:
    """As in "2010 and 2011". In "orders in 2024 of customers who joined in 2020", each is a condition of its own."""
    named = reading.all("period")
    is_of_a_verb = any(is_dated_verb(t) and named[0].end < t.start < named[-1].start for t in reading.tokens if named)
    return len({token.value for token in named}) > 1 and not (is_of_a_verb or reading.all("or", "not"))


def make_conditions(reading: Reading, home: Table) -> None:
    reading.rewrite("weekdays", lambda r, days: _on_weekdays(r, home, days))
    reading.rewrite("column? not? (period|periods)", lambda r, *tokens: _during(r, home, *tokens))


def is_a_period(condition: Condition) -> bool:
    match condition:
        case Either(choices):
            return all(map(is_a_period, choices))
        case Test(Column(words=("year",))):
            return True
    return isinstance(condition, During)


def grain(reading: Reading, home: Table) -> Expression | None:
    """The day, month or year by which the question groups."""
    units = {token.value for token in reading.take("grain") or reading.all("stepwise")}
    units = units or {"month" for _ in reading.all("running")}
    if not units:
        return None
    require(len(units) == 1, "two units of time")
    column = implied.time_column(reading, home)
    require(column.is_time or units == {"year"}, "the table has only years")
    return Grain(column, units.pop()) if column.is_time else column


def _on_weekdays(reading: Reading, home: Table, days: Token) -> Token:
    for column in home.columns:
        if column.kind == "text" and column.words in (("day",), ("weekday",)):
            return merged("condition", Test(column, "in", tuple(calendar.day_name[n - 1] for n in days.value)), days)
    column = implied.time_column(reading, home)
    require(column.is_time, "the table has only years")
    return merged("condition", Test(Grain(column, "weekday"), "in", tuple(map(Decimal, days.value))), days)


def _span(reading: Reading, *tokens: Token) -> Token | None:
    first, joiner, last = tokens[-3:]
    is_range = joiner.kind == "to" or joiner.value == "<=" or (len(tokens) == 4 and joiner.kind == "and")
    if not (is_range and first.value.fixed and last.value.fixed) or reading.says("compared?|difference"):
        return None
    if reading.all("growth") and not reading.all("grain"):
        return None
    require(first.value.fixed.start < last.value.fixed.end, "the period ends before it begins")
    return merged("period", periods.between(first.value.fixed.start, last.value.fixed.end), *tokens)


def _pooled(reading: Reading, *tokens: Token) -> Token | None:
    first, last = tokens[0], tokens[-1]
    is_along_time = any(token.value not in _RECURRING for token in reading.all("grain", "stepwise"))
    if reading.all("gap") or (reading.all("growth") and not is_along_time):
        return None
    # In "France and Spain combined in 2010 and 2011", it is the countries that are combined.
    has_another_list = re.search(r"\band\b", reading.question[: first.start])
    is_contrasted = _VERSUS.search(reading.question, first.end, last.start)
    is_plain = (
        is_along_time
        or any(token.kind == "or" for token in tokens)
        or (not is_contrasted and _TOGETHER.search(reading.question, last.end if has_another_list else 0))
        or (reading.before(first, "traded", "table", "column").kind == "not")
    )
    if not is_plain:
        if not reading.all("not", "or", "ratio", "share", "rate"):
            return None
        require(not (is_contrasted or reading.says("compared?|respectively")), "periods that are to be kept apart")
        is_of_a_deed = reading.all("both", "traded") or any(map(is_dated_verb, reading.tokens))
        require(not is_of_a_deed, "the same rows in two periods")
        reading.notes.append(f"'{reading.question[first.start : last.end]}' was taken as one period.")
    return merged("periods", tuple(token.value for token in tokens if token.kind == "period"), *tokens)


def _open_ended(reading: Reading, compare: Token, period: Token) -> Token:
    fixed = period.value.fixed
    require(compare.text.lower() not in _OF_AMOUNTS, "over 2000 is an amount")
    require(fixed, "a rolling period has no before or after")
    bounds = {
        ">": (fixed.end, date.max),
        ">=": (fixed.start, date.max),
        "<": (date.min, fixed.start),
        "<=": (date.min, fixed.end),
        "=": (fixed.start, fixed.end),
    }
    return merged("period", periods.between(*bounds[compare.value]), compare, period)


def _during(reading: Reading, home: Table, *tokens: Token) -> list[Token]:
    *others, period = tokens
    # In "customers who joined from Peru in 2020", the verb stands some way off.
    is_the_last = period == reading.all("period", "periods")[-1]
    verbs = [token for token in reading.tokens if is_dated_verb(token) and (is_the_last or token.start < period.start)]
    named = [*filter(is_date, others), *verbs][:1]
    shown, reading.tokens = reading.tokens, [token for token in reading.tokens if not is_date(token)]
    column = named[0].value if named else implied.time_column(reading, home)
    reading.tokens = shown
    reading.retire(*named, *(token for token in reading.tokens if is_dated_verb(token) and token.value is column))
    if period.kind == "period":
        tests = _within(column, period.value)
    else:
        choices = [_within(column, phrase) for phrase in period.value]
        require(all(len(choice) == 1 for choice in choices), "the table has only years")
        tests = [Either(tuple(test for [test] in choices))]
    require(len(tests) == 1 or "not" not in [token.kind for token in others], "the table has only years")
    return [token for token in others if token not in named] + [merged("condition", test, period) for test in tests]


def _within(column: Column, phrase: periods.Phrase) -> list[Condition]:
    return [During(column, (phrase,))] if column.is_time else _in_years(column, phrase.fixed)


def _in_years(year: Column, period: periods.Period | None) -> list[Condition]:
    """For a table that keeps the year as a number, and perhaps the month by its name."""
    if period is None:
        raise Inexpressible("a column of years cannot hold a rolling period")
    start, last = period.start, period.end - periods.DAY
    if (start.month, start.day) == (1, 1) and (period.end == date.max or (last.month, last.day) == (12, 31)):
        if start.year == last.year:
            return [Test(year, "=", (Decimal(start.year),))]
        bounds = [(">=", start.year), ("<=", last.year)]
        return [Test(year, sign, (Decimal(bound),)) for sign, bound in bounds if date.min.year < bound < date.max.year]
    months = [column for column in year.table.columns if column.words == ("month",)]
    require(months and start.year == last.year and start.day == period.end.day == 1, "the table has only years")
    wanted = range(start.month, last.month + 1)
    names = tuple(Decimal(month) if months[0].kind == "number" else calendar.month_name[month] for month in wanted)
    return [Test(year, "=", (Decimal(start.year),)), Test(months[0], "in", names)]
