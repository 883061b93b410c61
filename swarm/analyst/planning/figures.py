"""The rules that make figures: counts, totals, averages and arithmetic."""

import re
from dataclasses import replace
from decimal import Decimal
from functools import partial
from itertools import pairwise

from swarm.analyst.data.catalog import Column
from swarm.analyst.language import vocabulary as vocab
from swarm.analyst.language.tokens import Token
from swarm.analyst.language.words import stem
from swarm.analyst.planning import implied, joins
from swarm.analyst.planning.grammar import Reading, column_of, is_date, is_dated_verb, is_quantity, merged, require
from swarm.analyst.planning.matching import revenue_of
from swarm.analyst.planning.plan import (
    Aggregate,
    Arithmetic,
    Combination,
    Expression,
    Grain,
    Test,
    find,
    is_aggregated,
    tables_of,
)


def make(reading: Reading) -> None:
    reading.rewrite("(aggregate|most) and (aggregate|most) count? (column|table)", _of_the_same_thing)
    reading.rewrite("aggregate table? column (and+ table? column)+", _each_alike)
    reading.rewrite("count distinct? (table|column) (and+ (table|column))+", _each_counted)
    reading.rewrite("count? table? events", _events)
    reading.rewrite("table table", _compound)
    reading.rewrite("count aggregate", lambda r, count, total: count if total.value == "sum" else None)
    reading.rewrite("aggregate? condition* (table|column) count", _count_behind)
    reading.rewrite("column table", _without_its_unit)
    reading.rewrite("table column", lambda r, table, column: _without_its_unit(r, column, table))
    reading.rewrite("difference column (and|to) column", _difference)
    _arithmetic(reading)
    reading.rewrite("count table column", _count_of_a_column)
    reading.rewrite("aggregate? count distinct? condition* (table|column|grain) condition* traded?", _count)
    reading.rewrite("aggregate (grain|table|column) column", _average_of_totals)
    reading.rewrite("aggregate grain? distinct? condition* (table column|column|table|figure)", _aggregate)
    reading.rewrite("amount column", lambda r, _, column: column if is_quantity(column) else None)
    reading.rewrite("(column|figure) each column", _per_unit)
    reading.rewrite("figure each (table|column|grain)", _per)
    _arithmetic(reading)
    reading.rewrite("count|aggregate", _already_made)
    if reading.says("rows|records|entries"):
        reading.rewrite("count", lambda r, count: merged("figure", Aggregate("count", r.tables[0]), count))


def _of_the_same_thing(reading: Reading, first: Token, joiner: Token, second: Token, *thing: Token) -> list[Token]:
    """ "The highest and lowest price" are two figures."""
    require(is_quantity(thing[-1]) or is_date(thing[-1]), "both ends of a ranking")
    ends = {"highest": "max", "best": "max", "lowest": "min", "worst": "min"}
    one, other = (replace(each, kind="aggregate", value=ends.get(each.value, each.value)) for each in (first, second))
    return [one, *(replace(each, start=first.end, end=first.end) for each in thing), joiner, other, *thing]


def _each_alike(reading: Reading, aggregate: Token, *rest: Token) -> list[Token] | None:
    """In "the average tax and fee", the fee is an average too."""
    if aggregate.value == "sum" or not is_quantity(next(token for token in rest if token.kind == "column")):
        return None
    made = [aggregate, rest[0]]
    for place, (previous, token) in enumerate(pairwise(rest), 1):
        if previous.kind == "and" and token.kind != "and":
            column = next(each for each in rest[place:] if each.kind == "column")
            is_its_own = reading.gap(previous, token) or re.match(r"(?i)total|number|count", token.text)
            if is_its_own or not is_quantity(column):
                return [*made, *rest[place:]]
            made.append(replace(aggregate, start=token.start, end=token.start))
        made.append(token)
    return made


def _each_counted(reading: Reading, count: Token, *rest: Token) -> list[Token] | None:
    """ "How many orders and refunds" are two counts."""
    made = [count, rest[0]]
    for previous, token in pairwise(rest):
        if previous.kind == "and" and token.kind != "and":
            if reading.gap(previous, token) or not token.text.endswith("s") or is_quantity(token):
                return None
            made.append(replace(count, start=token.start, end=token.start))
        made.append(token)
    return made


def _events(reading: Reading, *tokens: Token) -> list[Token]:
    """ "Customer signups" are a number of customers."""
    tables = [token for token in tokens if token.kind == "table"]
    return [replace(tokens[0], kind="count", value=None), *tables] * bool(tables)


def _compound(reading: Reading, first: Token, second: Token) -> list[Token] | None:
    """A "product category" is a category."""
    return (
        None
        if reading.gap(first, second)
        or first.text.endswith("s") != first.text.endswith("ss")
        or second.text.endswith("ed")
        else [second, first]
    )


def _count_behind(reading: Reading, *tokens: Token) -> list[Token] | None:
    *said, thing, count = tokens
    if count.text.lower() != "count" or reading.gap(thing, count):
        return None
    return [
        *(each for each in said if each.kind == "aggregate"),
        count,
        thing,
        *(each for each in said if each.kind == "condition"),
    ]


def _already_made(reading: Reading, token: Token) -> list[Token] | None:
    """In "Return the country and the count", the count is the one that the question has asked for."""
    made = {each.function for each in find(Aggregate, [figure.value for figure in reading.all("figure")])}
    is_bare = reading.after(token).kind in ("stop", "and") and reading.before(token).kind in ("and", "ask", "order")
    return [] if is_bare and ((token.value or "count") in made or (token.value == "sum" and "count" in made)) else None


def _without_its_unit(reading: Reading, column: Token, table: Token) -> Token | None:
    """In "enrolled students", of a column `num_enrolled`, students are only what is counted."""
    tally = column_of(column)
    is_tally = tally and vocab.TALLY.intersection(tally.words) and column.text.endswith("ed")
    return (
        merged("column", tally, column, table)
        if is_tally and not reading.gap(column, table) + reading.gap(table, column)
        else None
    )


def _difference(reading: Reading, opening: Token, left: Token, _: Token, right: Token) -> Token | None:
    """Time runs from the first date that is named to the second."""
    if is_date(left) and is_date(right) and not opening.text.lower().startswith("difference"):
        return merged("column", Arithmetic("-", right.value, left.value), left, right)
    return _calculate("-", reading, left, Token("operator", "-"), right)


def _arithmetic(reading: Reading) -> None:
    for _ in range(3 * bool(reading.all("operator", "open"))):  # levels of brackets
        for operators in ("*/", "+-"):
            reading.rewrite("(column|figure|number) operator (column|figure|number)", partial(_calculate, operators))
        reading.rewrite("open (column|figure) close", _unbracketed)


def _unbracketed(reading: Reading, opening: Token, inner: Token, closing: Token) -> Token:
    is_named = opening.value and isinstance(inner.value, Arithmetic)
    return merged(inner.kind, replace(inner.value, name=opening.value) if is_named else inner.value, opening, closing)


def _calculate(operators: str, reading: Reading, left: Token, sign: Token, right: Token) -> Token | None:
    """It waits while a neighbour binds more tightly."""
    previous, following = reading.before(left) if sign.text else sign, reading.after(right)
    is_summarised = previous.kind in ("aggregate", "count") and (sign.value == "/" or right.kind == "figure")
    is_outranked = sign.value in "+-" and following.kind == "operator" and following.value in "*/"
    is_second = previous is not sign and previous.kind == "operator" and (sign.value in "+-" or previous.value in "*/")
    if sign.value not in operators or is_summarised or is_outranked or is_second:
        return None
    are_dates = sign.value == "-" and is_date(left) and is_date(right)
    kinds = {left.kind, right.kind}
    if kinds == {"number"} or not (
        are_dates or all(is_quantity(s) or isinstance(s.value, Decimal) for s in (left, right))
    ):
        return None
    first, second = (implied.summary(reading, s.value) if "figure" in kinds else s.value for s in (left, right))
    return merged("figure" if "figure" in kinds else "column", Arithmetic(sign.value, first, second), left, right)


def _count_of_a_column(reading: Reading, count: Token, table: Token, column: Token) -> list[Token] | None:
    is_compound = not reading.gap(table, column) and not table.text.endswith("s") and not is_date(column)
    return [count, column, table] if is_compound else None


def _count(reading: Reading, *tokens: Token) -> list[Token]:
    counted = next(token for token in tokens if token.kind in ("table", "column", "grain"))
    rest = [token for token in tokens if token.kind in ("condition", "traded")]
    function = tokens[0].value if tokens[0].kind == "aggregate" else None
    if is_dated_verb(counted):  # "How many started in May?" counts rows, and not days
        rest, counted = [*rest, counted], replace(counted, kind="table", value=counted.value.table)
    if is_quantity(counted):
        require(implied.is_additive(counted.value), "not a number of anything")
        require(vocab.concept(counted.text.split()[-1]) != "revenue", "money is not counted")
        if not function:
            return [replace(counted, start=tokens[0].start), *rest]
        return [merged("figure", implied.over_rows(reading, function, counted.value), tokens[0], counted), *rest]
    is_text = getattr(counted.value, "kind", "") == "text" and not counted.value.is_identifier
    require(not (is_text and function == "sum" and reading.all("each", "by")), "text cannot be added up")
    is_distinct = any(token.kind == "distinct" for token in tokens)
    is_of_the_range = reading.all("not") or reading.says("traded")
    is_of_the_range = is_of_the_range or (reading.says("do (?:we|you) sell") and not reading.all("each", "grain"))
    if reading.all("traded") and implied.is_merchandise(counted) and not (is_distinct or is_of_the_range):
        figure = implied.units_sold(reading, counted)
        reading.notes.append(f"'{counted.text}' were counted as units sold. Ask for 'different {counted.text}' if not.")
    elif counted.kind == "table" and reading.says("rows"):
        figure = Aggregate("count", counted.value)
    else:
        # Beside a figure of orders, "different customers" are those who ordered.
        others = tables_of([token.value for token in reading.all("column", "figure") if is_quantity(token)])
        keys = [
            column for table in others for column in table.columns if is_distinct and column.target is counted.value
        ]
        figure = Aggregate("count", keys[0].table, keys[0]) if len(keys) == 1 else _number_of(reading, counted)
    return [*tokens[: function not in (None, "sum")], merged("figure", figure, tokens[0], counted), *rest]


def _number_of(reading: Reading, unit: Token, total: Aggregate | None = None) -> Aggregate:
    if unit.kind != "grain":
        return implied.count_of(unit)
    column = implied.time_column(reading, total.table if total else reading.tables[0])
    require(column.is_time, "no dates to count")
    return Aggregate("count", column.table, Grain(column, unit.value))


def _average_of_totals(reading: Reading, aggregate: Token, unit: Token, amount: Token) -> list[Token] | None:
    """The "average order value", and "average monthly revenue"."""
    if reading.gap(unit, amount) or is_quantity(unit) or not is_quantity(amount):
        return None
    if aggregate.value != "avg":
        is_of_totals = implied.is_additive(amount.value) and unit.kind != "table" and aggregate.value != "sum"
        require(not is_of_totals or aggregate.value != "median", "a median of totals")
        most = replace(aggregate, kind="most", value="highest" if aggregate.value == "max" else "lowest")
        return [unit, most, amount] if is_of_totals else None
    average = merged("figure", implied.over_rows(reading, "avg", amount.value), aggregate, amount)
    return _per(reading, average, Token("each", "per"), unit)


def _aggregate(reading: Reading, aggregate: Token, *rest: Token) -> list[Token] | None:
    *others, operand = rest
    if others and others[-1].kind == "table" and reading.gap(others[-1], operand):
        made = _aggregate(reading, aggregate, *others)
        return made and [*made, operand]
    function, value = aggregate.value, operand.value
    figure: Expression
    if operand.kind == "figure":
        per, unit = reading.after(operand), reading.after(operand, "each")
        if function != "avg" or per.kind != "each" or unit.kind not in ("table", "column", "grain"):
            return list(rest) if function == "sum" else None
        is_a_group = per.value == "each" and unit.kind == "column" and not getattr(unit.value, "is_identifier", False)
        require(not is_a_group, "an average for each, or one over all of them")
        reading.retire(per, unit)
        figure = _divided(reading, value, unit)
    elif operand.kind == "table":
        is_a_bill = function != "sum" and vocab.concept(value.words[-1]) == "order" and implied.has_a_row_each(value)
        is_money = is_a_bill or stem(operand.text.split()[-1]) in ("sale", "pay", "payment", "expens")
        if is_money and revenue_of(value):
            figure = implied.over_rows(reading, function, implied.only(revenue_of(value)))
        else:
            require(function == "sum" and not operand.text.endswith("ed"), "a table can only be counted")
            figure = implied.count_of(operand)
    elif function == "avg" and (whole := _named_whole(operand)):
        figure = _divided(reading, implied.over_rows(reading, "sum", value), whole)
    elif is_quantity(operand) or (function in ("min", "max") and value.kind != "text"):
        figure = implied.over_rows(reading, function, value)
    else:
        require(function == "sum" and operand.text.endswith("s"), "only numbers can be added up")
        figure = implied.count_of(operand)
    return [merged("figure", figure, aggregate, operand), *(each for each in others if each.kind != "distinct")]


def _named_whole(amount: Token) -> Token | None:
    """The order of an "average order quantity", where the table `orders` has a row for each line."""
    table, (first, *rest) = tables_of(amount.value)[0], amount.text.split()
    is_named = rest and stem(first) == stem(table.words[-1]) and implied.is_additive(amount.value)
    return Token("table", table, first) if is_named and not implied.has_a_row_each(table) else None


def _per(reading: Reading, figure: Token, each: Token, unit: Token) -> list[Token] | None:
    """ "Average revenue per order" is an average of the orders' totals, and not one average for each order."""
    average = figure.value
    if each.value != "per" or not isinstance(average, Aggregate) or average.function != "avg":
        return None
    if unit.value is average.table and implied.has_a_row_each(unit.value):
        return [figure]
    column = column_of(unit)
    is_a_thing = unit.kind != "column" or (
        column and (column.is_identifier or column.concept == "customer" or column.core == ("account",))
    )
    if not (is_a_thing and implied.is_additive(average.operand)):
        return None
    return [replace(figure, value=_divided(reading, replace(average, function="sum"), unit))]


def _per_unit(reading: Reading, amount: Token, each: Token, unit: Token) -> Token | None:
    """ "Revenue per seat" divides one total by the other."""
    value = amount.value.operand if getattr(amount.value, "function", None) in ("avg", "sum") else amount.value
    if (
        each.value != "per"
        or is_aggregated(value)
        or not (implied.is_additive(value) and implied.is_additive(unit.value))
    ):
        return None
    upper, lower = (implied.over_rows(reading, "sum", side) for side in (value, unit.value))
    return merged("figure", Arithmetic("/", upper, lower, f"average per {unit.text.lower()}"), amount, unit)


def _divided(reading: Reading, total: Expression, unit: Token) -> Arithmetic:
    require(isinstance(total, Aggregate), "not a total")
    assert isinstance(total, Aggregate)
    count = _number_of(reading, unit, total)
    is_shared = joins.fans_out(reading.catalog.links, total.table, count.table)
    if is_shared or (total.function == "count" and total.operand is not None):
        total = _once_for_each(reading, total, count)
    elif count.table is total.table and isinstance(count.operand, Column):
        total = replace(total, conditions=(Test(count.operand, "known"),))
    return Arithmetic("/", total, count, f"average per {unit.value if unit.kind == 'grain' else unit.text.lower()}")


def _once_for_each(reading: Reading, total: Aggregate, unit: Aggregate) -> Aggregate:
    """A track that is on three playlists counts three times toward the tracks per playlist."""
    links = reading.catalog.links
    between = [table for link in joins.shortest(links, [total.table], unit.table) for table in link.tables]
    table = joins.finest(links, [total.table, *between])
    sides: list[tuple[Expression, ...]] = [
        (each.operand,) if each.operand else each.table.key for each in (total, unit)
    ]
    require(table and total.function == "count" and all(sides), "a total that several of them share")
    assert table
    parts = sides[0] + sides[1]
    return Aggregate("count", table, Combination(parts), tuple(Test(each, "known") for each in find(Column, parts)))
