"""Conditions on a thing that has many rows. In a table of order lines, a customer is a column, and "customers who did
not buy in 2024" are not the lines of other years."""

import re

from swarm.analyst.data.catalog import Column
from swarm.analyst.language.tokens import Token
from swarm.analyst.planning import implied, relations
from swarm.analyst.planning.grammar import Reading, is_dated_verb, is_quantity, merged
from swarm.analyst.planning.plan import Aggregate, Condition, Lookup, Not, Test, find, tables_of

_DENIES_A_VERB = re.compile(r"(?:\b(?:do|does|did|has|have|had|but) not|\bnever|\bno|[osdte]n't)$", re.I)
_THINGS = ("product", "category", "customer", "employee", "country", "store")
_RELATIVE = {"who", "that", "with", "containing", "including"}


def make_conditions(reading: Reading) -> None:
    reading.rewrite("not (traded|column|scope)* condition+ (scope condition*)?", _never)
    reading.forbid("not condition* scope", "it is not clear what has none", lambda r, no, *_: _denies_a_verb(r, no))
    reading.rewrite("scope traded? condition+", _of_a_scope)
    reading.take("scope")
    reading.rewrite("table traded? condition+", _narrowing)
    reading.rewrite("both condition", _both)


def thing_of(token: Token) -> Column | None:
    """The column whose values the token stands for, if each of them has many rows."""
    column = token.value.operand if isinstance(token.value, Aggregate) else token.value
    if token.kind == "table" and not implied.has_a_row_each(token.value):
        column = token.value.key[0]
    if not isinstance(column, Column) or column.is_measure or column.is_time or column in column.table.labels:
        return None
    is_a_thing = column.is_identifier or column.concept in _THINGS
    return column if is_a_thing and not (column.table.has_unique_key and column in column.table.key) else None


def _among(thing: Column, tests: list[Condition]) -> Test | None:
    is_of_its_rows = tables_of(tests) == [thing.table] and thing not in find(Column, tests)
    return Test(thing, "in", (Lookup(thing, tuple(tests)),)) if is_of_its_rows else None


def _never(reading: Reading, negation: Token, *rest: Token) -> list[Token] | None:
    passed = ("condition", "traded", "and", "filler")
    owner = reading.before(negation, *passed)
    if owner.kind == "scope" and owner.value in [token.value for token in rest]:  # "late orders but no open orders"
        owner = reading.before(owner, *passed)
    thing = thing_of(owner)
    columns = [token for token in rest if token.kind == "column"]
    if not (thing and _denies_a_verb(reading, negation)):
        return None
    if not all(is_dated_verb(token) or thing_of(token) for token in columns):
        return None
    if test := _among(thing, [token.value for token in rest if token.kind == "condition"]):
        return [merged("condition", each, negation, *rest) for each in (Test(thing, "known"), Not(test))]
    return None


def _denies_a_verb(reading: Reading, negation: Token) -> bool:
    return negation.text.lower() == "without" or bool(_DENIES_A_VERB.search(reading.question[: negation.end]))


def _of_a_scope(reading: Reading, name: Token, *rest: Token) -> list[Token] | None:
    """ "The revenue from customers who bought Tea" is of all that they bought."""
    thing, said = thing_of(name), set(reading.gap(name, rest[0]).split())
    is_a_whole = thing and (thing.is_identifier or thing.concept == "customer")
    tests = [token.value for token in rest if token.kind == "condition"]
    if thing and is_a_whole and said & _RELATIVE and (test := _among(thing, tests)):
        return [merged("condition", test, name, *rest)]
    return None


def _narrowing(reading: Reading, table: Token, *rest: Token) -> list[Token] | None:
    figure = reading.before(table)
    if not is_quantity(figure) or reading.gap(figure, table) not in ("of", "from", "of the", "from the", "from our"):
        return None
    if thing_of(table) and not reading.all("top", "most") and not reading.says("list|each"):
        return _of_a_scope(reading, table, *rest) or list(rest)
    tests = [token.value for token in rest if token.kind == "condition"]
    is_of_buyers = "who" in reading.gap(table, rest[0]).split() and rest[0].kind == "traded"
    if is_of_buyers and table.value not in tables_of(tests):
        bought = relations.exists(reading, table.value, [implied.sales_table(reading)], tests)
        return [table, merged("condition", bought, *rest)]
    return None


def _both(reading: Reading, both: Token, condition: Token) -> list[Token] | None:
    test, thing = condition.value, thing_of(reading.before(both, "condition", "traded"))
    if not (thing and isinstance(test, Test) and _among(thing, [test])):
        return None
    each = [_among(thing, [Test(test.operand, test.operator, (value,))]) for value in test.values]
    return [merged("condition", one, both, condition) for one in each]
