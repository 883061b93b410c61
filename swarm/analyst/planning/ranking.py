"""The rules for order and rank: "the top five by revenue", "the fewest orders", "in descending order"."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial

from swarm.analyst.data.catalog import Column
from swarm.analyst.language.tokens import Token
from swarm.analyst.planning import implied
from swarm.analyst.planning.grammar import (
    Reading,
    column_of,
    is_date,
    is_of_a_number,
    is_plural,
    is_quantity,
    merged,
    require,
    tables_named_by,
)
from swarm.analyst.planning.plan import Aggregate, Expression, Inexpressible, Plan, Window, find

DEFAULT_LIMIT = 10
MAX_LIMIT = 100_000

_OF_ONE = re.compile(r"(?:of|in|for|from|on) (?:an?|any|one)|among(?: the| all| our)?")
_PLAIN = {"best": "highest", "worst": "lowest"}


@dataclass
class Order:
    key: Token | None = None
    direction: str | None = None  # "highest", "lowest" or "alphabet"
    is_ranking: bool = False  # only the first rows are wanted
    limit: int | None = None
    subject: Token | None = None  # the "restaurant" of "the highest-rated restaurant"
    within: list[Token] = field(default_factory=list)
    is_plural: bool = False

    def keys(
        self, key: Expression | None, labels: Sequence[Expression], amounts: Sequence[Expression]
    ) -> tuple[tuple[Expression, bool], ...]:
        """Unless the question says otherwise, the largest figure comes first, and dates run forwards."""
        if key is not None or self.direction in ("highest", "lowest"):
            return ((key or [*amounts, *labels][0], self.direction == "highest"),)
        is_by_time = any(not isinstance(each, Column) or each.is_time or each.words == ("year",) for each in labels)
        return ((amounts[0], True),) if amounts and labels and not (is_by_time or self.direction) else ()

    def apply(self, plan: Plan) -> Plan:
        limit = self.limit or (DEFAULT_LIMIT if self.is_plural else 1)
        is_by_a_window = bool(find(Window, plan.order))  # SQL cannot rank by one
        require(not (is_by_a_window and plan.within), "a ranking of a ranking")
        keeps_ties = (limit == 1 or bool(plan.within)) and not is_by_a_window
        return replace(plan, limit=limit, keeps_ties=keeps_ties) if self.is_ranking else plan

    def rank_by(self, key: Token) -> None:
        require(self.key is None or self.key.value == key.value, "two rankings")
        self.key = key


def read(reading: Reading) -> Order:
    order = Order()
    reading.rewrite("nth", _down_to)
    reading.rewrite("extreme condition+ (table|column)", _noun_first)
    reading.rewrite("extreme (table|column)?", _extreme)
    reading.rewrite("commonest (column|table)?", _commonest)
    reading.rewrite("most traded|traded most (table|column)?", _most_sold)
    reading.rewrite("order most? (column|figure|table|grain)? (most|direction)? first?", partial(_ordered, order))
    for token in reading.take("direction"):
        order.direction = token.value if token.value != "time" else None
    if reading.all("top", "most"):
        reading.rewrite("top? number", partial(_limit, order))
        reading.rewrite("most distinct? (column|figure|table)", partial(_superlative, order))
        reading.forbid("most (not|condition)+ (column|table)", "the most of only some of them", _asks_for_a_count)
        _direct(reading, order)
    if order.is_ranking or reading.all("rank"):
        reading.rewrite("by (column|figure|table)", partial(_ranked_by, order))
        _scope(reading, order)
        require(not (order.limit and reading.all("rank") and not reading.all("top")), "a number of no rows")
        order.direction = order.direction or "highest"
    return order


def _down_to(reading: Reading, nth: Token) -> list[Token]:
    reading.notes.append(f"The ranking is shown down to the {nth.text}, which is its last row.")
    return [replace(nth, kind="number", value=Decimal(nth.value))]


def _noun_first(reading: Reading, extreme: Token, *rest: Token) -> list[Token] | None:
    """ "The latest open order" is the latest order that is open."""
    *tests, noun = rest
    is_one_phrase = not (reading.gap(extreme, tests[0]) or reading.gap(tests[-1], noun))
    return [extreme, replace(noun, start=tests[0].start), *tests] if is_one_phrase else None


def _extreme(reading: Reading, extreme: Token, *named: Token) -> list[Token]:
    """ "Cheapest" and "latest" say by what."""
    direction, concept = extreme.value
    most = replace(extreme, kind="most", value=direction)
    if named and (column := column_of(named[0])) and (column.is_time or column.concept == concept):
        return [most, *named]
    tables = tables_named_by(named[0]) if named else reading.tables
    if concept == "date" and reading.after(extreme).kind == "traded":
        tables = [implied.time_column(reading, tables[0]).table]
    for table in tables:
        if columns := table.dates if concept == "date" else table.measures_of(concept):
            if extreme.text.lower() in ("oldest", "youngest"):
                columns = [column for column in columns if {"birth", "born", "dob"} & set(column.words)] or columns
            require(concept != "date" or table.dates == implied.dates_of(table), "only its row has a date")
            if concept == "date" and len(columns) > 1:
                columns = [implied.time_column(reading, table)]
            require(len(columns) == 1, "several columns could be meant")
            return [most, merged("column", columns[0], extreme), *named]
    raise Inexpressible(f"no column holds a {concept}")


def _commonest(reading: Reading, commonest: Token, *named: Token) -> list[Token]:
    """The commonest value is that of the most rows. A popular product is one that sells."""
    things = [*named, *(token for token in reading.all("column", "table") if not is_quantity(token))]
    require(things, "nothing to count")
    most, table = replace(commonest, kind="most"), tables_named_by(things[0])[0]
    if "popular" in commonest.text.lower() and implied.is_merchandise(things[0]):
        return [*named, *(_most_sold(reading, most) or [])]
    if things[0].kind == "table" and table.is_referenced:
        users = [link.tables[0] for link in reading.catalog.links if link.tables[1] is table]
        require(len(users) == 1, "several tables could be counted")
        table = users[0]
    return [*named, most, merged("figure", Aggregate("count", table), commonest)]


def _most_sold(reading: Reading, *tokens: Token) -> list[Token] | None:
    most = next(token for token in tokens if token.kind == "most")
    things = [token for token in tokens if token.kind in ("table", "column")]
    if things and (is_quantity(things[0]) or not implied.is_merchandise(things[0])):
        return None
    if any(is_quantity(reading.after(by)) for by in reading.all("by")):
        return [replace(most, kind="top", value=_PLAIN.get(most.value, most.value))]
    reading.notes.append("Selling or buying most was measured in units, not in money.")
    return [most, merged("figure", implied.units_sold(reading, *things), *tokens)]


def _ordered(order: Order, reading: Reading, opening: Token, *rest: Token) -> list[Token] | None:
    directions = [_PLAIN.get(token.value, token.value) for token in rest if token.kind in ("most", "direction")]
    key = next((token for token in rest if token.kind in ("column", "figure", "table", "grain")), None)
    if key is None:
        return None
    order.direction = next(iter(directions), "highest" if opening.text.lower().startswith("rank") else None)
    if key.kind == "table":
        require(key.value.labels, "the table has no names to order by")
        key = merged("column", key.value.labels[0], key)
    if key.kind == "grain":
        require(order.direction != "highest", "time runs forwards")
        return [key]
    order.key = key
    return [key if is_quantity(key) else replace(key, kind="ranked")]


def _limit(order: Order, reading: Reading, *tokens: Token) -> list[Token] | None:
    number = tokens[-1]
    if len(tokens) == 1 and reading.after(number, "distinct", "condition").kind not in (
        "table",
        "column",
        "most",
        "grain",
    ):
        return None
    is_count = isinstance(number.value, Decimal) and number.value % 1 == 0 and 0 < number.value <= MAX_LIMIT
    require(is_count and order.limit in (None, number.value), "not a number of rows")
    order.limit = int(number.value)
    return [*tokens[:-1], replace(number, kind="limit")]


def _superlative(order: Order, reading: Reading, most: Token, *rest: Token) -> list[Token] | None:
    key = rest[-1]
    following = reading.after(key)
    if not (is_quantity(key) or is_date(key)):
        if not is_of_a_number(most) or reading.gap(most, key) not in (
            "",
            "distinct",
            "different",
            "unique",
        ):
            return None  # "our biggest customers"
        key = merged("figure", implied.count_of(key), key)
    earlier = reading.tokens[: reading.tokens.index(most)]
    has_head = any(token.kind in ("table", "grain", "column") and not is_quantity(token) for token in earlier)
    # "The highest revenue of any country" is that of a country, and not that of a row.
    is_of_a_thing = following.kind in ("table", "column", "grain") and bool(
        _OF_ONE.fullmatch(reading.gap(key, following))
    )
    has_head |= is_of_a_thing and implied.is_additive(key.value) and not is_quantity(following)
    is_attribute = following.kind in ("table", "column") and not (is_quantity(following) or reading.gap(key, following))
    is_of_a_figure = is_date(key) and is_quantity(following) and not reading.gap(key, following)
    require(not is_of_a_figure, "the figure of the latest row")
    if key.text.endswith(("ed", "paid")) and following.kind == "condition" and reading.after(following).kind == "table":
        following, is_attribute = reading.after(following), True  # "the highest-rated Thai restaurant"
    if key.kind == "column" and not (has_head or is_attribute or order.limit or reading.all("top", "growth")):
        # "The highest price" is a figure, with nothing to rank.
        function = "max" if _PLAIN.get(most.value, most.value) == "highest" else "min"
        return [merged("figure", implied.over_rows(reading, function, key.value), most, key)]
    order.rank_by(key)
    order.subject = following if is_attribute else None
    return [most, key if is_quantity(key) else replace(key, kind="ranked")]


def _asks_for_a_count(reading: Reading, most: Token, *rest: Token) -> bool:
    """ "The most non-urgent orders" must not be ranked by some other figure."""
    return is_of_a_number(most) and not reading.gap(most, rest[0])


def _direct(reading: Reading, order: Order) -> None:
    """Beside a fall, "most" is the lowest growth, while "worst" keeps its sense."""
    is_falling = any(token.value == -1 for token in reading.all("growth"))
    meanings = _PLAIN | ({"highest": "lowest", "lowest": "highest"} if is_falling else {})
    said, ends = ({meanings.get(token.value, token.value) for token in reading.all(kind)} for kind in ("most", "top"))
    require(len(said) < 2 and len(ends) < 2 and (ends, said) != ({"lowest"}, {"highest"}), "both ends of a ranking")
    if said or ends:
        order.is_ranking, order.direction = True, (said or ends).pop()
        things = [token for token in reading.all("table", "column", "grain") if not is_quantity(token)]
        heads = [token for token in things if reading.before(token).kind != "each"]
        order.is_plural = any(map(is_plural, heads[:1]))
        order.is_plural &= not reading.says(r"which \w+ \w+s the")


def _ranked_by(order: Order, reading: Reading, by: Token, key: Token) -> Token | None:
    if not is_quantity(key):
        if not key.text.endswith("s") or order.key:
            return None
        key = merged("figure", implied.count_of(key), key)
    if order.key and key.value == getattr(order.key.value, "operand", None):
        return key  # "by revenue, based on the sale price"
    order.rank_by(key)
    return key


def _scope(reading: Reading, order: Order) -> None:
    """ "The top two products in each country" ranks within countries."""
    things = [token for token in reading.all("table", "column", "grain") if not is_quantity(token)]
    scopes = [token for token in things if reading.before(token).kind in ("each", "by")]
    heads = [token.value for token in things if token not in scopes]
    is_for_each = len(scopes) == 1 and not heads and reading.before(scopes[0]).value == "each"
    require(order.limit or not (order.is_ranking and is_for_each), "one row is not one for each")
    order.within = [token for token in scopes if token.value not in heads] if heads else scopes[1:]
