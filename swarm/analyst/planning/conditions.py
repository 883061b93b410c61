"""The rules that make conditions: named values, comparisons, and their negations and alternatives."""

import re
from dataclasses import replace
from datetime import time
from decimal import Decimal
from itertools import pairwise

from swarm.analyst.data.catalog import Column
from swarm.analyst.language import vocabulary as vocab
from swarm.analyst.language.tokens import Token, is_sought
from swarm.analyst.planning import implied, units
from swarm.analyst.planning.grammar import Reading, column_of, is_plural, is_quantity, merged, require, tables_named_by
from swarm.analyst.planning.plan import Aggregate, Either, Not, Overall, Test, find, tables_of

QUALIFIED = 0.8  # what a reading gains when the question says what kind of thing a value is
_LEAVES_OUT = re.compile(r"ex|other|apart|ignor|without|outside|besides|not\s+(?:includ|count)ing", re.IGNORECASE)


def of_rows(reading: Reading) -> None:
    """Before the figures are made."""
    for _ in range(2):
        reading.rewrite("value table (and|or) value table", _of_the_same_table)
        reading.rewrite("value (and|or)+ value", _same_column)
        reading.rewrite("(column|table) (compare|both)? value", _qualified)
        reading.rewrite("value (column|table)", lambda r, value, name: _qualified(r, name, value))
    reading.forbid("value column", "no bound says what is high or low", _is_a_level)
    reading.rewrite("value", lambda r, value: replace(value, kind="condition"))
    reading.rewrite("count column like", lambda r, count, thing, like: [count, thing, replace(thing, cost=-1), like])
    reading.rewrite("column like (text|unknown|number)", _like)
    reading.rewrite("condition (and|or) like (text|unknown|number)", _like_again)
    reading.rewrite("text column", _inside)
    reading.rewrite("sign column|column sign", _signed)
    reading.rewrite("column", _flag)
    reading.rewrite("not condition", _without)


def of_figures(reading: Reading) -> None:
    """After the figures are made, since "more than 5 orders" compares one."""
    reading.rewrite(
        "number (table|column)? or_beyond", lambda r, *said: [replace(said[-1], kind="compare"), *said[:-1]]
    )
    reading.rewrite("compare (number operator|repeats)", _so_many_times)
    reading.rewrite("(column|figure) between number and number", _between)
    reading.rewrite("compare number (column|table|figure)", _amount_of)
    reading.rewrite("(column|figure) not? compare number", _comparison)
    reading.rewrite("condition (and|or) compare number", _compared_again)
    reading.rewrite("column compare (aggregate|figure)", _against_the_average)
    reading.rewrite("compare figure", lambda r, sign, average: _against_the_average(r, average, sign, average))
    reading.rewrite("(column|table) number ((and|or) number)*", _numbered)
    reading.rewrite("not column", _empty)
    reading.rewrite("(table|figure) column", _filled)


def combined(reading: Reading) -> None:
    reading.rewrite("not condition (and+ condition)+", _all_excluded)
    reading.rewrite("not condition", _negated)
    reading.rewrite("condition and? or condition", _either)


def escaped(text: str) -> str:
    """For a LIKE pattern."""
    return re.sub(r"[%_\\]", r"\\\g<0>", text)


def _same_column(reading: Reading, first: Token, *rest: Token) -> Token | None:
    one, other = first.value, rest[-1].value
    if one.operand != other.operand or one.operator != "in":
        return None
    reading.cost -= QUALIFIED
    return merged("value", Test(one.operand, "in", tuple(sorted({*one.values, *other.values}))), first, *rest)


def _of_the_same_table(reading: Reading, first: Token, table: Token, *rest: Token) -> list[Token] | None:
    """ "Rock tracks and Jazz tracks" are Rock and Jazz tracks."""
    is_repeated = table.value is rest[-1].value and first.value.operand is rest[1].value.operand
    return [first, *rest] if is_repeated and not reading.says("ratio|share|percentage|proportion") else None


def _is_a_level(reading: Reading, value: Token, column: Token) -> bool:
    """A "low score" is not the score where the priority is 'Low'."""
    is_an_attribute = is_quantity(column) and not reading.gap(value, column)
    return is_an_attribute and value.text.lower() in ("low", "medium", "high", "small", "large")


def _signed(reading: Reading, *tokens: Token) -> Token | None:
    amount, sign = sorted(tokens, key=lambda token: token.kind)
    return merged("condition", Test(amount.value, sign.value, (Decimal(0),)), *tokens) if is_quantity(amount) else None


def _qualified(reading: Reading, name: Token, *rest: Token) -> Token | None:
    """In "the city of Paris" and "Italian food", the column only says what the value is."""
    *between, value = rest
    column = value.value.operand
    gap = reading.gap(*sorted([name, value], key=lambda token: token.start))
    is_its_name = name.value is column.table and column in column.table.labels
    is_close = between[0].value in ("=", None) if between else re.fullmatch(r"|of( the| an?)?|is|was|named|called", gap)
    if not ((name.value is column or is_its_name) and is_close):
        return None
    reading.cost -= QUALIFIED
    return merged("value", value.value, name, value)


def _like(reading: Reading, column: Token, like: Token, sought: Token) -> Token:
    require(getattr(column.value, "kind", None) == "text", "only text has a beginning")
    text = escaped(sought.value if sought.kind == "text" else sought.text)
    labels = column.value.table.labels
    is_end_of_a_name = column.value in labels and like.value.startswith("%") and "first" not in column.text.lower()
    require(not (is_end_of_a_name and len(labels) > 1), "the name is in two columns")
    return merged("condition", Test(column.value, "like", (like.value.format(text),)), column, sought)


def _inside(reading: Reading, text: Token, column: Token) -> Token | None:
    return _like(reading, column, Token("like", "%{}%"), text) if is_sought(reading.question, text) else None


def _like_again(reading: Reading, earlier: Token, joiner: Token, like: Token, sought: Token) -> list[Token] | None:
    if getattr(earlier.value, "operator", None) != "like":
        return None
    return [earlier, joiner, _like(reading, replace(like, value=earlier.value.operand), like, sought)]


def _flag(reading: Reading, token: Token) -> Token | None:
    column = column_of(token)
    if not (column and column.is_flag) or reading.before(token).kind in ("each", "by"):
        return None
    return merged("condition", Test(column, "=", (column.flag(True),)), token)


def _without(reading: Reading, negation: Token, condition: Token) -> list[Token] | None:
    """ "Revenue by country without open orders" leaves those out, whereas "countries without open orders" have none."""
    previous = reading.before(negation, "period")
    is_of_a_figure = is_quantity(previous) or (
        previous in reading.tokens and reading.before(previous).kind in ("by", "each")
    )
    return (
        [replace(negation, text="excluding"), condition]
        if negation.text.lower() == "without" and is_of_a_figure
        else None
    )


def _test(subject: Token, operator: str, number: Token) -> Test:
    column = column_of(subject)
    is_clock = bool(column and column.type.startswith("TIME") and not column.is_time)
    require(is_clock if isinstance(number.value, time) else not column or column.kind == "number", "not comparable")
    return Test(subject.value, operator, (number.value,))


def _between(reading: Reading, subject: Token, _: Token, low: Token, __: Token, high: Token) -> list[Token]:
    return [merged("condition", _test(subject, sign, end), subject, high) for sign, end in ((">=", low), ("<=", high))]


def _amount_of(reading: Reading, compare: Token, number: Token, thing: Token) -> Token | None:
    previous = reading.before(compare, "not")
    is_taken = is_quantity(previous) and re.fullmatch(r"(is|of|was|are)? ?(not)?", reading.gap(previous, compare))
    is_its_unit = units.is_unit(thing.text.lower()) and previous.kind == "figure" and not reading.gap(number, thing)
    if (is_taken and not is_its_unit) or reading.gap(number, thing) not in ("", "in", "of"):
        return None
    is_bought = reading.all("traded") and implied.is_merchandise(thing)
    count = thing.value if is_quantity(thing) else implied.units_sold(reading) if is_bought else implied.count_of(thing)
    subject = thing if is_quantity(thing) else merged("figure", count, thing)
    return merged("condition", _test(subject, compare.value, number), compare, thing)


def _comparison(reading: Reading, subject: Token, *rest: Token) -> list[Token]:
    *negation, compare, number = rest
    return [*negation, merged("condition", _test(subject, compare.value, number), subject, number)]


def _compared_again(reading: Reading, earlier: Token, joiner: Token, sign: Token, number: Token) -> list[Token] | None:
    if getattr(earlier.value, "operator", None) not in ("<", ">", "<=", ">="):
        return None
    test = Test(earlier.value.operand, sign.value, (number.value,))
    return [earlier, joiner, merged("condition", test, sign, number)]


def _against_the_average(reading: Reading, subject: Token, compare: Token, average: Token) -> Token | None:
    figure = average.value
    if average.kind == "aggregate" and is_quantity(subject):
        figure = implied.over_rows(reading, average.value, subject.value)
    if not isinstance(figure, Aggregate) or figure.function not in ("avg", "median") or len(tables_of(figure)) > 1:
        return None
    operand = figure.operand if subject is average else subject.value
    assert operand is not None
    return merged("condition", Test(operand, compare.value, (Overall(figure),)), subject, compare, average)


def _numbered(reading: Reading, subject: Token, *rest: Token) -> Token | None:
    column = next(iter(subject.value.key), None) if subject.kind == "table" else column_of(subject)
    numbers = [token.value for token in rest if token.kind == "number"]
    if not column or reading.gap(subject, rest[0]) not in ("", "of", "is", "number"):
        return None
    require(not column.is_additive or reading.gap(subject, rest[0]), "a year after an amount is no amount")
    require(column.kind == "number" and all(isinstance(n, Decimal) for n in numbers), "not a column of numbers")
    return merged("condition", Test(column, "in", tuple(numbers)), subject, *rest)


def _empty(reading: Reading, negation: Token, token: Token) -> list[Token] | Token | None:
    """ "With no email", and "with no discount", which a zero is too."""
    column, owner = column_of(token), reading.before(negation)
    is_of_rows = owner.kind == "table" or getattr(owner.value, "function", None) == "count"
    if column and _is_a_charge(token) and negation.text.lower() in ("no", "without") and is_of_rows:
        return [negation, merged("condition", Test(column, ">", (Decimal(0),)), token)]
    if not column or column.is_additive or negation.text.lower() not in ("no", "without", "missing"):
        return None
    if column.concept == "order" and reading.after(token).kind == "period":
        return None  # "no orders in 2024"
    return merged("condition", Not(Test(column, "known")), negation, token)


def _is_a_charge(token: Token) -> bool:
    return is_quantity(token) and vocab.concept(token.text) in ("discount", "tax")


def _filled(reading: Reading, owner: Token, token: Token) -> list[Token] | None:
    """ "Who have a phone"."""
    has = re.fullmatch(r"(?:(?:that|who|which) )?(?:have|has|had|with)(?: an?| any)?", reading.gap(owner, token))
    is_a_number_of = is_plural(token) and implied.is_additive(token.value) and not vocab.concept(token.text)
    is_last = reading.after(token).kind == "stop"
    if has and ((_is_a_charge(token) and has[0].endswith((" a", " any"))) or (is_a_number_of and is_last)):
        return [owner, merged("condition", Test(token.value, ">", (Decimal(0),)), token)]
    if not has or is_quantity(token) or reading.after(token).kind not in ("stop", "each", "by"):
        return None
    require(tables_named_by(owner)[:1] == [token.value.table], "it is another table's column")
    if owner.kind == "table" and not has[0].endswith((" a", " an", " any")):
        return None  # "customers with emails" may want them shown
    return [owner, merged("condition", Test(token.value, "known"), token)]


def _so_many_times(reading: Reading, compare: Token, *rest: Token) -> Token | None:
    is_bought = bool(reading.all("traded"))
    is_of_one_table = len(reading.tables) == 1 and reading.all("column")
    if (rest[-1].kind == "operator" and rest[-1].text != "times") or not (is_bought or is_of_one_table):
        return None
    count = implied.purchases(reading) if is_bought else Aggregate("count", reading.tables[0])
    require(not isinstance(rest[0].value, time), "not a number of times")
    return merged("condition", Test(count, compare.value, (Decimal(rest[0].value),)), compare, *rest)


def _all_excluded(reading: Reading, negation: Token, *rest: Token) -> Token | None:
    """ "Excluding Peru and Tea" leaves out both, unlike "not in Peru and active"."""
    listed = [token for token in rest if token.kind == "condition"]
    gaps = [reading.gap(*pair) for pair in pairwise(listed)]
    if not (set(gaps) <= {",", "and", ", and"} and _LEAVES_OUT.match(reading.question, negation.start)):
        return None
    if gaps[-1] == ",":
        require(reading.after(listed[-1]).kind != "stop", "a list that may or may not be left out")
        return None
    is_a_bound = [isinstance(token.value, Test) and token.value.operator[0] in "<>" for token in listed]
    require(not any(is_a_bound[1:]) or all(is_a_bound), "a comparison that may or may not be left out")
    return merged("condition", Not(Either(tuple(token.value for token in listed))), negation, *rest)


def _negated(reading: Reading, negation: Token, condition: Token) -> Token | None:
    # In "no cancelled orders", it is the orders that there are none of.
    following = reading.after(condition)
    is_attribute = following.kind == "table" and not reading.gap(condition, following)
    if is_attribute and not negation.text.lower().startswith(("non", "ex", "other", "apart", "not ", "ignor")):
        return None
    require(not isinstance(reading.after(condition, "and", "or").value, Test) or following.kind != "or", "two meanings")
    return merged("condition", Not(condition.value), negation, condition)


def _either(reading: Reading, first: Token, *rest: Token) -> Token:
    last = rest[-1]
    # In "Tea in Peru or Cake in Chile", the choice is between the pairs, and not between Peru and Cake.
    for outer, far_side in ((reading.before(first), last), (reading.after(last), first)):
        is_paired = outer.kind == "condition" and _are_on_one_column(outer, far_side)
        require(not is_paired or _are_on_one_column(first, last), "a choice between pairs of conditions")
    return merged("condition", Either((first.value, last.value)), first, *rest)


def _are_on_one_column(one: Token, other: Token) -> bool:
    return find(Column, one.value) == find(Column, other.value)
