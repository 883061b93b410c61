"""What a question leaves unsaid: how a column is summarised, which date is meant, what "sold" refers to."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from decimal import Decimal

from swarm.analyst.data.catalog import Column, Table
from swarm.analyst.language import vocabulary as vocab
from swarm.analyst.language.tokens import Token
from swarm.analyst.language.words import listing, stem
from swarm.analyst.planning import joins
from swarm.analyst.planning.grammar import Reading, column_of, is_date, require, tables_named_by
from swarm.analyst.planning.linking import spelt
from swarm.analyst.planning.matching import revenue_of
from swarm.analyst.planning.plan import (
    Aggregate,
    Ambiguous,
    Arithmetic,
    Expression,
    Inexpressible,
    find,
    is_aggregated,
    tables_of,
)

_OF_TIME = frozenset(map(stem, ("date", "time", "timestamp", "datetime", "day", "at", "on", "created", "placed")))
_DATED_EVENT = re.compile(
    r"\b(\w+ed|paid|due) (?:the most )?(?:in|during|since|before|after|between|last|this|next|(?:by|per|each) month)\b",
    re.IGNORECASE,
)
_ENDINGS = ("closed", "solved", "resolved", "completed", "finished")
_PARTIES = ("customer", "employee", "order", "store", "country", "region", "city", "supplier")


def is_additive(value: object) -> bool:
    return any(column.is_additive for column in find(Column, value))


def summary(reading: Reading, value: Expression) -> Expression:
    """Amounts are added up. Prices and ratings are averaged."""
    if is_aggregated(value) or isinstance(value, Decimal):
        return value
    if isinstance(value, Arithmetic) and any(each.operator == "/" for each in find(Arithmetic, value)):
        return replace(value, left=summary(reading, value.left), right=summary(reading, value.right))
    return over_rows(reading, "sum" if is_additive(value) else "avg", value)


def over_rows(reading: Reading, function: str, value: Expression) -> Aggregate:
    require(not (function == "sum" and getattr(value, "is_a_quotient", False)), "rates and unit prices do not add up")
    if function == "avg" and getattr(value, "is_a_quotient", False):
        reading.notes.append(f"The average of {value} counts each row alike, however large it is.")
    if table := joins.finest(reading.catalog.links, tables_of(value)):
        return Aggregate(function, table, value)
    raise Inexpressible("no table has one row for each value of the calculation")


def count_of(token: Token) -> Aggregate:
    if token.kind == "column":
        require(column_of(token), "a calculation cannot be counted")
        return Aggregate("sum" if token.value.is_measure else "count", token.value.table, token.value)
    table: Table = token.value
    for column in table.columns:
        if column.words == ("count",) and column.is_measure:
            return Aggregate("sum", table, column)
    may_repeat = not table.has_unique_key and len(table.key) == 1 and len(table.key[0].words) > 1
    return Aggregate("count", table, table.key[0] if may_repeat else None)


def has_a_row_each(table: Table) -> bool:
    """False for a table of order lines that is named `orders`, in which the order number repeats."""
    return table.has_unique_key or not (table.key and table.measures_of("quantity"))


def nearest(
    reading: Reading, offers: Callable[[Table], Sequence[Expression]], near: Sequence[Table] = ()
) -> list[Expression]:
    """What the closest table offers. One whose rows belong to those of the question is preferred."""
    mentioned, links, found = near or reading.tables, reading.catalog.links, []
    for table in (table for table in reading.catalog.tables if offers(table)):
        try:
            steps = sum(len(joins.shortest(links, [table], other)) for other in mentioned)
        except Inexpressible:
            continue
        found.append((steps + 3 * joins.fans_out(links, table, *mentioned), table))
    return [*offers(min(found, key=lambda each: each[0])[1])] if found else []


def figure(reading: Reading) -> Expression:
    """That of "our top customers" or "which region grew?"."""
    for column in filter(None, map(column_of, reading.tokens)):
        if column.words[-1] in ("reason", "cause") and not reading.all("amount"):
            return Aggregate("count", column.table)
    options = nearest(reading, revenue_of) or [c for table in reading.tables for c in table.columns if c.is_measure]
    reading.notes.append(f"The question names no figure, so {spelt(only(options))} was taken.")
    reading.cost += 0.5
    return options[0]


def only(figures: Sequence[Expression]) -> Expression:
    require(figures, "the question names no figure")
    if len(figures) > 1:
        raise Ambiguous(f"By which figure: {listing(list(map(spelt, figures)), 'or')}? Name it in the question.")
    return figures[0]


def dates_of(table: Table) -> list[Column]:
    years = [column for column in table.columns if column.kind == "number" and column.words == ("year",)]
    is_bookkeeping = all(vocab.BOOKKEEPING.intersection(column.words) for column in table.dates)
    return years if years and is_bookkeeping else table.dates


def time_column(reading: Reading, home: Table) -> Column:
    """The date column that the question names, else the nearest one, which may be a column of years."""
    for token in filter(is_date, reading.tokens):
        reading.retire(token)
        return find(Column, token.value)[0]
    # "Customers who bought in 2024" is about the day of the purchase, and not the day on which they joined.
    events = [
        table for table in reading.tables if dates_of(table) and joins.fans_out(reading.catalog.links, home, table)
    ]
    home = sales_table(reading) if reading.all("traded") else next(iter(events), home)
    found = dates_of(home) or find(Column, nearest(reading, dates_of, [home]))
    require(found, "no column holds dates")
    return found[0] if len(found) == 1 else _among_dates(reading, found)


def _among_dates(reading: Reading, dates: list[Column]) -> Column:
    """An order has its `order_date`, but nothing says whether an employee's year is that of birth or of hiring."""
    own = {*map(vocab.sense, dates[0].table.words), *map(vocab.event, dates[0].table.words), *_OF_TIME}

    def is_own(column: Column) -> bool:
        return all({vocab.sense(word), vocab.event(word)} & own for word in column.words)

    def named_by(said: Iterable[str]) -> list[Column]:
        events = set(map(vocab.event, said)) - own
        return [column for column in dates if events.intersection(map(vocab.event, column.words))]

    verbs = _DATED_EVENT.findall(reading.question)
    measured = [
        word for each in find(Column, [t.value for t in reading.all("column", "figure")]) for word in each.words
    ]
    for named in (named_by(verbs), named_by(word for word in measured if word == "paid")):
        if len(named) == 1:  # "the amount paid in May"
            return named[0]
    first, *others = sorted(dates, key=lambda column: not is_own(column))
    states = [word.lower() for token in reading.all("condition") for word in re.findall(r"\w+", token.text)]
    if endings := [verb for verb in verbs if verb.lower() in states and verb.lower() in _ENDINGS]:
        raise Ambiguous(f"No column says when a row was {endings[0]}. {_by_which(dates)}")
    if named_by(states) or not is_own(first):  # "won deals in May" may have been made then, or closed
        raise Ambiguous(_by_which(dates))
    reading.notes.append(f"Dates were taken from {first}, not {listing(list(map(str, others)), 'or')}.")
    return first


def _by_which(dates: list[Column]) -> str:
    return f"By which date: {listing(list(map(str, dates)), 'or')}? Name it in the question."


def units_sold(reading: Reading, *things: Token) -> Aggregate:
    near = [table for token in things for table in tables_named_by(token)]
    for quantity in nearest(reading, lambda table: table.measures_of("quantity") if revenue_of(table) else [], near):
        return Aggregate("sum", tables_of(quantity)[0], quantity)
    return Aggregate("count", sales_table(reading))


def purchases(reading: Reading) -> Aggregate:
    """How many times something was bought: a count of orders, and not of their lines."""
    table = sales_table(reading)
    for column in table.columns:
        if column.is_identifier and column.concept == "order":
            return Aggregate("count", table, column)
    return Aggregate("count", table)


def sales_table(reading: Reading) -> Table:
    takings = nearest(reading, revenue_of)
    require(takings, "no table records sales")
    return tables_of(takings)[0]


def is_merchandise(token: Token) -> bool:
    """Tracks are sold, whereas customers buy and orders are placed."""
    if token.kind != "table":
        return getattr(token.value, "concept", None) == "product"
    return vocab.concept(token.value.words[-1]) not in _PARTIES and not revenue_of(token.value)
