"""A second look at the best plan. It holds every word, but may still answer another question than the one asked.

A doubt ends the search: the next plan in line would only have twisted the words further.
"""

import re
from collections.abc import Iterator
from itertools import pairwise, permutations

from swarm.analyst.data.catalog import Column, Link, Table
from swarm.analyst.language import vocabulary as vocab
from swarm.analyst.language.tokens import Token
from swarm.analyst.language.words import listing, stem
from swarm.analyst.planning import joins
from swarm.analyst.planning import plan as p
from swarm.analyst.planning.grammar import Reading
from swarm.analyst.planning.plan import Plan, Test, find, tables_of

# With an object, these only link two things: "shipped to Peru". Alone, they say what became of a row.
_OUTCOME = re.compile(r"\b(left|paid|shipped|delivered|sent|released|submitted)\W*$", re.IGNORECASE)
_MONEY = ("revenue", "cost", "pay")


def about(plan: Plan, reading: Reading) -> Iterator[str]:
    """`reading` has the tokens as they were before any rule. Each doubt is a message to the user."""
    for check in (
        _uses_half_a_relation,
        _repeats_the_question,
        _shows_something_else,
        _splits_one_figure,
        _ignores_an_outcome,
        _pairs_two_lists,
        _spans_a_history,
        _goes_a_long_way,
        _mixes_unlike_rows,
        _counts_what_has_ended,
        _passes_over_its_column,
    ):
        yield from check(plan, reading)


def about_hints(plan: Plan, hints: list[str], tables: list[Table]) -> Iterator[str]:
    """A hint may be set aside only if the plan joins what it says to join."""
    used = {plan.subject, *(table for link in _all_links(plan) for table in link.tables)}
    used |= {column.target for column in find(Column, plan.columns) if column.target}
    for hint in (hint for hint in hints if re.search(r"\bjoin", hint, re.IGNORECASE)):
        said = set(map(stem, re.findall(r"\w+", hint.lower())))
        named = [table for table in tables if {stem(table.name.lower()), stem("_".join(table.words))} & said]
        if used.intersection(named) and (missing := [table.name for table in named if table not in used]):
            yield f"Your hint joins {listing(missing)}, but the question asks nothing of that. Say what it is for."


def void_rows(plan: Plan) -> list[str]:
    """The statuses such as 'Cancelled' whose money is in a figure, though the question is silent on them."""
    amounts = [each.operand for each in plan.aggregates if each.function != "count"]
    if not any(
        getattr(each, "name", None) == "revenue" or getattr(each, "concept", None) in _MONEY for each in amounts
    ):
        return []
    spoken_of = find(Column, plan, in_subqueries=True)
    statuses = [column for table in plan.tables for column in table.columns if column not in spoken_of]
    return [f"{column} is '{value}'" for column in statuses for value in column.void_values]


def _counts_what_has_ended(plan: Plan, reading: Reading) -> Iterator[str]:
    """A subscription that was cancelled recurs no more, and a deal that was lost is no revenue."""
    void = void_rows(plan)
    is_recurring = any(vocab.RECURRING.intersection(column.words) for column in find(Column, plan.aggregates))
    is_of_deals = reading.says("revenue|sales|closed?") and any("closed lost" in each.lower() for each in void)
    if void and (
        is_recurring or is_of_deals or reading.says("current(?! (?:week|month|quarter|year|fiscal|financial))")
    ):
        yield f"Should rows count where {listing(void, 'or')}? Name the status that you mean, or add 'by status'."


def _passes_over_its_column(plan: Plan, reading: Reading) -> Iterator[str]:
    """ "Units received" are `qty_received`, and not the `qty_ordered` of rows whose status is 'Received'."""
    used, states = find(Column, plan.aggregates), {stem(token.text) for token in reading.all("value")}
    for column in (column for column in used if column.is_measure and len(column.core) > 1):
        for rival in column.table.columns:
            is_named = states.intersection(map(stem, rival.words)) and set(rival.core) & set(column.core)
            if is_named and rival.is_measure and rival not in used and not reading.says(" ".join(column.core)):
                yield f"By which figure: {column} or {rival}? Name it in the question."


def _all_links(plan: Plan) -> list[Link]:
    return [*plan.links, *(link for each in find(p.Exists, plan, in_subqueries=True) for link in each.path)]


def _repeats_the_question(plan: Plan, reading: Reading) -> Iterator[str]:
    """ "Who has worked with Ann?" is not answered by "Ann"."""
    pinned = [test.operand for test in plan.conditions if isinstance(test, Test) and test.operator == "in"]
    is_all_given = len(pinned) == len(plan.conditions) and set(plan.columns) == set(pinned)
    if is_all_given and not find(p.Lookup, plan.conditions):
        yield "The only reading that was found would give back the name in your question. Say which table relates them."


def _shows_something_else(plan: Plan, reading: Reading) -> Iterator[str]:
    for ask, head in pairwise(reading.tokens[:2]):
        is_wanted = ask.text.lower() == "which" and head.kind == "table" and head.text.endswith("s")
        shown = [table for column in find(Column, plan.columns) for table in (column.table, column.target)]
        if is_wanted and head.value not in shown:
            yield f"The only reading that was found lists no {head.text}. Ask in other words."


def _splits_one_figure(plan: Plan, reading: Reading) -> Iterator[str]:
    """ "How much did we pay to suppliers?" may want one total."""
    is_one = reading.says("^how (?:many|much)|^what (?:is|was) (?:the|our) (?:total|average)")
    by = [token for token in reading.all("by") if not _narrows(reading, token)]
    is_split = by or reading.all("each", "grain", "top", "most", "order", "rank") or reading.says("return|show|their")
    given = find(Column, plan.conditions)
    if is_one and plan.groups and not (is_split or plan.having or set(plan.groups) <= set(given)):
        yield f"Do you mean one figure, or one for each {plan.groups[0]}? Say 'for each', or ask without naming them."


def _narrows(reading: Reading, by: Token) -> bool:
    """As in "orders by customers in Peru"."""
    thing = reading.after(by)
    return reading.before(by).kind == "table" and thing.text.endswith("s") and reading.after(thing).kind == "value"


def _uses_half_a_relation(plan: Plan, reading: Reading) -> Iterator[str]:
    """A table with two keys to one other, such as parts and their spare parts, needs that table twice."""
    for link in plan.links if not plan.aggregates else ():
        relation = link.tables[0]
        twins = [other for other in reading.catalog.links if other.tables == link.tables]
        if len(twins) > 1 and all(column.target for column in relation.columns):
            yield f"Table {relation.name} pairs rows of {link.tables[1].name}, which needs `swarm teach example`."


def _ignores_an_outcome(plan: Plan, reading: Reading) -> Iterator[str]:
    verb = _OUTCOME.search(reading.question)
    is_used = verb and any(token.start <= verb.start() < token.end for token in reading.tokens)
    if verb and not (is_used or plan.links or any(each.function != "count" for each in plan.aggregates)):
        yield f"Nothing in table {plan.subject.name} says which rows '{verb[1]}' means. Name a column or a value."


def _pairs_two_lists(plan: Plan, reading: Reading) -> Iterator[str]:
    """ "The shops and the suppliers" are two lists, unlike "the shops and their suppliers"."""
    for one, other in pairwise(reading.all("table")):
        pair = [one.value, other.value]
        is_shown = not plan.aggregates and set(pair) <= set(tables_of(plan.columns))
        if is_shown and reading.gap(one, other) in ("and", "and the") and not joins.finest(plan.links, pair):
            yield f"Do you mean two lists, or which {one.text} go with which {other.text}? Ask twice, or say 'their'."


def _spans_a_history(plan: Plan, reading: Reading) -> Iterator[str]:
    """A flag in dated rows, such as stock checks, was true on some day. That does not make it true now."""
    if reading.all("period", "grain") or reading.says("ever|never"):
        return
    named = [token.value for token in reading.all("table")]
    for flag in (each for each in find(Column, plan.conditions, in_subqueries=True) if each.is_flag):
        table = flag.table
        if table.dates and table not in named and joins.fans_out(reading.catalog.links, plan.subject, table):
            yield (
                f"A row of {plan.subject.name} can have a different {flag} for each {table.dates[0].name}."
                " On which date do you mean? Add it to the question, or say 'ever'."
            )


def _goes_a_long_way(plan: Plan, reading: Reading) -> Iterator[str]:
    """Two figures of a group must each reach it by their own keys, and not by way of each other."""
    counted = {each.table for each in plan.aggregates}
    for table in counted:
        for group in tables_of(plan.groups):
            taken, direct = (joins.shortest(links, [table], group) for links in (plan.links, reading.catalog.links))
            passed = {stop for link in taken for stop in link.tables} - {table, group}
            if passed & counted and len(direct) < len(taken):
                ways = [listing(list(map(str, way))) for way in (taken, direct)]
                yield f"The tables are linked in two ways: by {ways[0]}, or by {ways[1]}. Ask for one figure at a time."


def _mixes_unlike_rows(plan: Plan, reading: Reading) -> Iterator[str]:
    """Sales minus the cost of cars would take off the cost of unsold cars too."""
    for calculation in find(p.Arithmetic, plan.columns):
        for one, other in permutations(find(p.Aggregate, calculation), 2):
            is_its_parent = joins.fans_out(plan.links, one.table, other.table)
            if is_its_parent and one.function == other.function == "sum" and calculation.operator == "-":
                yield (
                    f"Should {one.operand} count once for each row of {one.table.name}, or of {other.table.name}?"
                    " For the second, define the calculation on single rows, without 'total'."
                )
