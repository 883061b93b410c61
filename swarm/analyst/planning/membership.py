"""Conditions on a thing that has many rows. In a table of order lines, a customer is a column, and "customers who did
not buy in 2024" are not the lines of other years."""

import re

from swarm.analyst.data.catalog import Column
from swarm.analyst.language.tokens import Token
from swarm.analyst.planning import implied, relations
from swarm.analyst.planning.grammar import Reading, is_dated_verb, is_quantity, merged
from swarm.analyst.planning.plan import Aggregate, Condition, Lookup, Not, Test, find, tables_of

_DENIES_A_VERB = re.compile(r"(?:\b(?:do|does|did|has|have|had|but) not|\bnever|\bno|\bwithout|[osdte]n't)$", re.I)


def make_conditions(reading: Reading) -> None:
    reading.rewrite("not (traded|column)* condition+", _never)
    reading.rewrite("(column|table) traded? condition+", _narrowing)
    reading.rewrite("both condition", _both)


def _thing(token: Token) -> Column | None:
    """The column whose values the token stands for, if each of them has many rows."""
    column = token.value.operand if isinstance(token.value, Aggregate) else token.value
    if token.kind == "table" and not implied.has_a_row_each(token.value):
        column = token.value.key[0]
    if not isinstance(column, Column) or column.is_measure or column.is_time or column in column.table.labels:
        return None
    is_a_thing = column.is_identifier or column.concept in ("product", "customer", "country", "store")
    return column if is_a_thing and not (column.table.has_unique_key and column in column.table.key) else None


def _among(thing: Column, tests: list[Condition]) -> Test | None:
    is_of_its_rows = tables_of(tests) == [thing.table] and thing not in find(Column, tests)
    return Test(thing, "in", (Lookup(thing, tuple(tests)),)) if is_of_its_rows else None


def _never(reading: Reading, negation: Token, *rest: Token) -> list[Token] | None:
    thing = _thing(reading.before(negation, "condition", "traded", "and", "filler"))
    columns = [token for token in rest if token.kind == "column"]
    if not (thing and _DENIES_A_VERB.search(reading.question[: negation.end])):
        return None
    if not all(is_dated_verb(token) or _thing(token) for token in columns):
        return None
    if test := _among(thing, [token.value for token in rest if token.kind == "condition"]):
        return [merged("condition", each, negation, *rest) for each in (Test(thing, "known"), Not(test))]
    return None


def _narrowing(reading: Reading, name: Token, *rest: Token) -> list[Token] | None:
    """ "The revenue from customers who bought Tea" is one total, and of all that they bought."""
    figure, thing = reading.before(name), _thing(name)
    if not is_quantity(figure) or reading.gap(figure, name) not in ("of", "from", "of the", "from the", "from our"):
        return None
    conditions = [token for token in rest if token.kind == "condition"]
    tests, said = [token.value for token in conditions], set(reading.gap(name, rest[0]).split())
    if thing and not reading.all("top", "most") and not reading.says("list|each"):
        test = _among(thing, tests) if said & {"who", "that", "with", "containing", "including"} else None
        if thing.is_identifier and test:
            return [merged("condition", test, name, *rest)]
        return list(rest)
    if name.kind == "table" and "who" in said and rest[0].kind == "traded" and name.value not in tables_of(tests):
        bought = relations.exists(reading, name.value, [implied.sales_table(reading)], tests)
        return [name, merged("condition", bought, *rest)]
    return None


def _both(reading: Reading, both: Token, condition: Token) -> list[Token] | None:
    test, thing = condition.value, _thing(reading.before(both, "condition", "traded"))
    if not (thing and isinstance(test, Test) and _among(thing, [test])):
        return None
    each = [_among(thing, [Test(test.operand, test.operator, (value,))]) for value in test.values]
    return [merged("condition", one, both, condition) for one in each]
