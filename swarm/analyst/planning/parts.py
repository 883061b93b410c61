"""Sorts what is left of a reading into the things that its rows stand for, and the figures about them."""

import re
from dataclasses import dataclass, field

from swarm.analyst.data.catalog import Column
from swarm.analyst.language import vocabulary as vocab
from swarm.analyst.language.tokens import Token
from swarm.analyst.planning import implied, joins
from swarm.analyst.planning.grammar import Reading, column_of, is_dated_verb, is_plural, is_quantity, require
from swarm.analyst.planning.plan import Aggregate, Condition, Expression, Overall, Test, find, is_aggregated, tables_of
from swarm.analyst.planning.ranking import Order

_QUALIFYING = {"have", "has", "had", "having", "with", "on", "that", "who", "whose", "where", "are", "were", "as"}
_BEFORE_A_GROUP = ("ask", "each", "by", "and", "top", "most", "limit", "ranked")
_BEFORE_THE_HEAD = (
    "top",
    "limit",
    "distinct",
    "condition",
    "column",
    "and",
    "most",
    "both",
    "growth",
    "ranked",
    "rank",
)


@dataclass
class Parts:
    order: Order
    things: list[Token] = field(default_factory=list)
    quantities: list[Expression] = field(default_factory=list)
    time: Expression | None = None
    conditions: list[Condition] = field(default_factory=list)

    @property
    def labels(self) -> list[Column]:
        return list(dict.fromkeys(column for token in self.things for column in self.columns_of(token)[0]))

    def columns_of(self, token: Token) -> tuple[list[Column], list[Column]]:
        """The columns that show a thing, and any more that tell two of the same name apart."""
        if column := column_of(token):
            table = column.table
            is_whole_name = column in table.labels[:1] and not re.search("first|given", token.text, re.IGNORECASE)
            is_identified = column in table.labels and table.is_referenced
            return list(table.labels) if is_whole_name else [column], list(table.key) * is_identified
        require(token.kind == "table", "a calculation cannot be grouped by")
        table = token.value
        key = list(table.key) if table.is_referenced or not table.labels else []
        if any(getattr(other.value, "table", None) is table for other in self.things if other.start < token.start):
            return [], key
        plain = [c for c in table.columns if c.kind == "text" and not c.is_identifier]
        if not key and not table.labels:
            return table.columns[:6], []
        return list(table.labels) or key + plain[: 2 * implied.has_a_row_each(table)], key


def gather(reading: Reading, order: Order) -> Parts:
    parts = Parts(order)
    is_along_time = reading.all("running", "moving", "stepwise", "growth")
    for token in reading.all("table", "column", "figure"):
        column = column_of(token)
        require(token.kind == "table" or not _qualifies(reading, token, order), "a condition that was not understood")
        if token.kind == "table":
            is_shown = _stands_for_the_rows(reading, token, order)
            require(is_shown or reading.before(token).kind not in ("top", "limit"), "a ranking within a question")
            parts.things += [token] * is_shown
        elif is_quantity(token) and not (column and reading.before(token).kind == "each"):
            parts.quantities.append(token.value)
        elif not is_dated_verb(token) or reading.says(
            rf"^when|(?:the|and|,) {re.escape(token.text)}(?= of\b|,| and\b)"
        ):
            require(
                not (column and column.is_measure and vocab.TALLY.intersection(column.words)), "a tally is no group"
            )
            parts.things.append(token)
            parts.time = column if column and column.words == ("year",) and is_along_time else parts.time
    if order.key and is_quantity(order.key):
        parts.quantities.insert(0, order.key.value)
    wants_a_figure = is_along_time or reading.all("amount", "rank") or (order.is_ranking and not order.key)
    if wants_a_figure and not parts.quantities:
        parts.quantities.append(implied.figure(reading))
    parts.quantities = list(dict.fromkeys(parts.quantities))
    return parts


def require_no_stray_group(reading: Reading, parts: Parts) -> None:
    """A plural that the question only mentions, such as "orders", would split each figure."""
    for token in filter(is_plural, parts.things[1:]):
        lead = reading.before(token, "condition", "distinct")
        said = set(reading.gap(lead, token).split())
        has_its_columns_listed = "of" in said and reading.after(parts.things[0]).kind == "and"
        is_asked_for = lead.kind in _BEFORE_A_GROUP or said & {"their", "its"} or has_its_columns_listed
        require(token.kind == "table" or is_asked_for or token == parts.order.subject, "a group that was not asked for")


def needs_groups(reading: Reading, parts: Parts) -> bool:
    """False where each row has the figures as they are."""
    if parts.time or is_aggregated(parts.quantities, parts.conditions) or reading.all("group_share", "rank"):
        return True
    amounts = parts.quantities + [test.operand for test in totals_compared(reading, parts)]
    owners = [token.value for token in parts.things if token.kind == "table"]
    owners += [
        c.table for token in parts.things if (c := column_of(token)) and (c in c.table.labels or (c,) == c.table.key)
    ]
    owners = [table for table in owners if implied.has_a_row_each(table) and (table.key or table.labels)]
    return bool(amounts) and all(joins.fans_out(reading.catalog.links, each, *tables_of(amounts)) for each in owners)


def totals_compared(reading: Reading, parts: Parts) -> list[Test]:
    """ "Countries that bought more than 20 units" compares a total, and "sales of more than 20 units" each row."""
    counts = [token.value for token in reading.all("figure")]
    named = [token.value for token in reading.all("table") if implied.has_a_row_each(token.value)]
    return [
        test
        for test in parts.conditions
        if isinstance(test, Test) and test.operator in ("<", ">", "<=", ">=") and not is_aggregated(test)
        if implied.is_additive(test.operand) and tables_of(test)[0] not in named and not find(Overall, test)
        if (parts.things and not counts) or (not parts.things and _counts_owners_of(counts, test))
    ]


def _qualifies(reading: Reading, token: Token, order: Order) -> bool:
    """In "shops with a garden" and "open on Monday", the column is a condition, and is not to be shown."""
    previous = reading.before(token)
    if previous.kind not in ("table", "figure", "column", "condition") or is_dated_verb(token):
        return False
    if is_quantity(token) and (previous.kind != "figure" or (order.key and order.key.value == token.value)):
        return False
    said = reading.gap(previous, token).split()
    return bool(_QUALIFYING.intersection(said)) and not {"their", "its", "showing"}.intersection(said)


def _counts_owners_of(figures: list[Expression], test: Test) -> bool:
    count = figures[0] if len(figures) == 1 else None
    if not isinstance(count, Aggregate) or count.function != "count":
        return False
    return [count.table] != tables_of(test) or (count.operand is not None and count.operand not in count.table.key)


def _stands_for_the_rows(reading: Reading, table: Token, order: Order) -> bool:
    """As against the table only narrowing them, or being what a figure is of."""
    previous, lead = reading.before(table, "distinct", "condition"), reading.before(table, *_BEFORE_THE_HEAD)
    is_counted = any(each.table is table.value for each in find(Aggregate, [t.value for t in reading.all("figure")]))
    if (
        previous.kind == "each"
        or (previous.kind == "by" and not (is_counted and table.text.endswith("s")))
        or table == order.subject
    ):
        return True
    if previous.kind == "and" and reading.before(previous).kind in ("table", "column"):
        opening = reading.before(table, "table", *_BEFORE_THE_HEAD)
        return opening.kind in ("ask", "each", "by", "start")
    if previous.kind == "column" and is_quantity(previous) and not order.is_ranking:
        # "The ratings of our shops" lists them, and "the revenue of our shops" is one total.
        is_listed = reading.says("list|all") or previous.text.endswith("s") or not implied.is_additive(previous.value)
        return (
            lead.kind in ("ask", "start") and is_listed and not reading.all("figure", "each", "by", "grain", "traded")
        )
    if previous.kind == "column" and reading.before(previous).kind in ("top", "limit", "distinct"):
        return previous.value in table.value.labels  # the "top 5 countries of our customers" are countries
    return lead.kind in ("ask", "start")
