"""Puts a reading together as a plan. A token that finds no place in it rules the reading out."""

import re
from dataclasses import replace
from decimal import Decimal

from swarm.analyst.data.catalog import Column, Table
from swarm.analyst.language import vocabulary as vocab
from swarm.analyst.language.tokens import Token
from swarm.analyst.planning import (
    comparisons,
    conditions,
    figures,
    implied,
    joins,
    membership,
    plurals,
    ranking,
    relations,
    timing,
    units,
)
from swarm.analyst.planning import plan as p
from swarm.analyst.planning.grammar import Reading, is_dated_verb, is_quantity, require, tables_named_by
from swarm.analyst.planning.matching import revenue_of
from swarm.analyst.planning.parts import Parts, gather, needs_groups, require_no_stray_group, totals_compared
from swarm.analyst.planning.plan import Expression, Plan, Test, find, tables_of

_PUNCTUATION = ("ask", "and", "stop", "by", "to", "each", "distinct", "both", "open", "close", "filler")
_PLACED = ("table", "column", "figure", "top", "most", "limit", "ranked", "amount")


def assemble(reading: Reading) -> Plan:
    _reduce(reading)
    parts = gather(reading, ranking.read(reading))
    home = [
        *(each.table for each in find(p.Aggregate, parts.quantities)),
        *tables_of(parts.quantities),
        *reading.tables,
    ][0]
    growth = None
    if reading.all("growth") and not (parts.time or reading.all("grain", "stepwise")):
        growth = comparisons.growth(reading, implied.summary(reading, parts.quantities[0]), home)
    # The periods of "revenue in 2010 and 2011" each get a column.
    periods = reading.take("period") if timing.are_side_by_side(reading) else []
    verbs = list(filter(is_dated_verb, reading.tokens))
    require(not (periods and reading.all("both") and reading.all("traded")), "the same rows in two periods")
    timing.make_conditions(reading, home)
    membership.make_conditions(reading)
    conditions.combined(reading)
    subject = _subject(parts) or home
    relations.negate(reading, subject)
    parts.time = parts.time or timing.grain(reading, verbs[0].value.table if verbs else home)
    parts.things = [token for token in parts.things if token in reading.tokens]  # a condition may have used one up
    parts.conditions = [token.value for token in reading.take("condition")]
    if growth or periods or needs_groups(reading, parts):
        return _joined(reading, _grouped(reading, parts, growth, periods))
    return _joined(reading, _listed(reading, parts, subject))


def _reduce(reading: Reading) -> None:
    require(reading.tables, "the question names nothing in the data")
    relations.require_no_division(reading)
    relations.follow_named_keys(reading)
    relations.weigh_owners(reading)
    units.apply(reading)
    units.turn_around(reading)
    conditions.of_rows(reading)
    relations.follow_own_keys(reading)
    timing.join_periods(reading)
    reading.rewrite("number grain moving", lambda r, size, unit, mean: [replace(mean, value=int(size.value)), unit])
    plurals.count(reading)
    figures.make(reading)
    reading.take("filler")
    conditions.of_figures(reading)
    timing.pool_periods(reading)
    plurals.set_aside(reading)
    if reading.all("ratio", "share", "rate"):
        timing.make_conditions(reading, reading.tables[0])
        membership.make_conditions(reading)
        conditions.combined(reading)
        for subject in reading.all("table")[:1]:
            relations.negate(reading, subject.value)
        comparisons.ratios(reading)
    reading.take("filler")


def _subject(parts: Parts) -> Table | None:
    tables_first = sorted(parts.things, key=lambda token: token.kind != "table")
    return next((table for token in tables_first for table in tables_named_by(token)), None)


def _listed(reading: Reading, parts: Parts, subject: Table) -> Plan:
    order = parts.order
    require(parts.things and not order.within, "the question asks for no rows")
    is_all_groups = all(reading.before(token).kind == "by" for token in parts.things)
    require(parts.quantities or order.key or not is_all_groups, "groups, but no figure for them")
    labels = parts.labels or list(subject.labels or subject.key)
    key = order.key.value if order.key else None
    compared = [test.operand for test in find(Test, parts.conditions) if getattr(test.operand, "is_measure", False)]
    amounts = [*parts.quantities, *(each for each in compared if tables_of(each) == [subject])]
    columns = tuple(dict.fromkeys([*labels, *amounts, *filter(None, [key])]))
    names_rows = any(token.kind == "table" for token in parts.things) or bool(amounts)
    is_distinct = (bool(reading.all("distinct")) or not names_rows) and not order.is_ranking
    require(names_rows or not order.is_ranking or key not in labels, "nothing to rank by")
    finest = joins.finest(reading.catalog.links, [subject, *tables_of(columns)])
    plan = Plan(
        finest if finest and (order.is_ranking or parts.quantities) else subject,
        columns,
        conditions=tuple(parts.conditions),
        order=order.keys(key, labels, parts.quantities),
        is_distinct=is_distinct,
    )
    if order.is_ranking:
        plan = replace(plan, order=(*plan.order, *((column, False) for column in plan.subject.key)))
    return order.apply(plan)


def _grouped(reading: Reading, parts: Parts, growth: p.Growth | None, periods: list[Token]) -> Plan:
    require_no_stray_group(reading, parts)
    order, totals = parts.order, totals_compared(reading, parts)
    having = [test for test in parts.conditions if p.is_aggregated(test)]
    where = [test for test in parts.conditions if test not in having and test not in totals]
    having += [replace(test, operand=implied.summary(reading, test.operand)) for test in totals]
    amounts = list(dict.fromkeys(implied.summary(reading, each) for each in parts.quantities))
    counts_its_rows = _count_the_groups(reading, parts, amounts, having)
    amounts += [test.operand for test in find(Test, having) if test.operand not in amounts and p.is_aggregated(test)]
    require(amounts, "the question names no figure")
    labels, groups = _groups(reading, parts, where, amounts)
    require(not any(each.operand in groups for each in find(p.Aggregate, amounts)), "a figure of its own group")
    counted = [each.table for each in find(p.Aggregate, amounts) if each.function == "count" and not each.operand]
    require(not any(table.key and set(table.key) <= set(groups) for table in counted), "each group is one row")
    require(groups or not (having or order.is_ranking or order.key), "nothing to rank, sort or choose among")

    key: Expression | None = order.key.value if order.key else None
    if order.key and is_quantity(order.key):
        key = implied.summary(reading, order.key.value)
    require(key is None or key in (*amounts, *groups), "the order is by something that is not shown")
    if periods:
        is_by_date = timing.follows_the_calendar(parts.time) or any(getattr(g, "is_time", False) for g in groups)
        require(not is_by_date, "each row would be of one period only")
        if timing.are_listed(reading, periods) and (key or order.is_ranking or having or reading.all("rank")):
            raise p.Ambiguous("Do you mean the periods together, or each by itself? Add 'combined', or ask about each.")
        require(not (key or order.is_ranking or having), "the periods rank or choose differently")
        amounts = comparisons.for_each_period(reading, amounts, periods)
    if growth:
        require(len(amounts) == 1, "growth of several figures")
        require(not reading.says("^how many"), "it counts the rows of another result")
        amounts, key = [growth.earlier, growth.later, growth], growth
        signs = {token.value for token in reading.take("growth")} - {0}
        if groups and signs and not order.is_ranking and reading.says("which"):
            having.append(Test(growth, ">" if signs == {1} else "<", (Decimal(0),)))
    others = tuple(group for group in groups if group != parts.time)
    amounts += comparisons.along_time(reading, amounts[0], parts.time, others)
    key = next(iter(find(p.Growth, amounts)), key) if order.is_ranking else key
    within = _within(parts)
    for share in reading.take("group_share"):
        require(groups and not having, "a share needs all the groups")
        whole = within or (tuple(filter(None, [parts.time])) if others else ())
        total = p.Window("total", amounts[0], within=whole)
        amounts.append(
            p.Percentage(amounts[0], total) if share.value == "share" else p.Arithmetic("/", amounts[0], total)
        )
    if reading.take("rank"):
        require(groups, "nothing to rank")
        amounts.append(p.Window("rank", key or amounts[0], within=within))
    if order.is_ranking:  # the rows without a composer are not the busiest composer
        unkeyed = [g for g in labels if isinstance(g, Column) and not (g.table.key and set(g.table.key) <= set(groups))]
        where += [
            Test(g, "known") for g in labels if isinstance(g, Column) and (g in unkeyed or not g.table.is_referenced)
        ]
    plan = Plan(
        find(p.Aggregate, amounts)[0].table,
        (*labels, *amounts),
        groups,
        tuple(where),
        tuple(having),
        order=order.keys(key if groups else None, labels, amounts) if groups else (),
        within=within if order.is_ranking else (),
        counts_its_rows=counts_its_rows,
    )
    plan = replace(plan, keeps_empty_groups=_keeps_empty_groups(reading, plan, order))
    is_from_the_bottom = order.is_ranking and order.direction == "lowest" and p.adds_up(key or amounts[0])
    if is_from_the_bottom and parts.conditions and not plan.keeps_empty_groups:
        reading.notes.append("Any that have no matching row at all are not in the ranking.")
    return order.apply(plan)


def _count_the_groups(reading: Reading, parts: Parts, amounts: list[Expression], having: list[p.Condition]) -> bool:
    """ "How many customers have more than 5 orders?" groups by what it counts."""
    count = next(iter(amounts), None)
    if not (having and isinstance(count, p.Aggregate) and count.function == "count"):
        return False
    if parts.things or parts.time:
        is_compared = all(test.operand == count for test in find(Test, having))
        require(
            is_compared or not reading.says("^how many|^what is the number"), "it counts the rows of another result"
        )
        return False
    parts.things.append(Token("table", count.table) if count.operand is None else Token("column", count.operand))
    amounts.remove(count)
    return True


def _groups(
    reading: Reading, parts: Parts, where: list[p.Condition], amounts: list[Expression]
) -> tuple[list[Expression], tuple[Expression, ...]]:
    """The groups that are shown, and all of them."""
    labels: list[Expression] = [column for column in parts.labels if column != getattr(parts.time, "column", None)]
    if not (labels or reading.says("or|both|combined|together") or find(p.Percentage, amounts)):
        # "Revenue in France and Spain" is one figure for each.
        listed = [
            test for test in where if isinstance(test, Test) and len(test.values) > 1 and reading.says("and|vs|versus")
        ]
        labels += [
            test.operand for test in listed if getattr(test.operand, "words", ()) not in ((), ("month",), ("day",))
        ]
    elif not (parts.order.is_ranking or reading.says("or|both|combined|together") or find(p.Percentage, amounts)):
        labels += [test.operand for test in where if isinstance(test, Test) and _are_listed(reading, test.values)]
    labels = list(dict.fromkeys([*labels, *filter(None, [parts.time])]))
    hidden = [column for token in parts.things for column in parts.columns_of(token)[1]]
    return labels, tuple(dict.fromkeys([*labels, *hidden]))


def _are_listed(reading: Reading, values: tuple[object, ...]) -> bool:
    """As in "paid and open invoices for each customer"."""
    one = "|".join(re.escape(each) for each in values if isinstance(each, str))
    return len(values) > 1 and bool(one) and reading.says(rf"(?:{one})\W* and \W*(?:{one})|vs|versus")


def _within(parts: Parts) -> tuple[Expression, ...]:
    scopes: list[Expression] = []
    for token in parts.order.within:
        shown, hidden = ([], []) if token.kind == "grain" else parts.columns_of(token)
        scopes += [*shown, *hidden] or filter(None, [parts.time])
    return tuple(scopes)


def _keeps_empty_groups(reading: Reading, plan: Plan, order: ranking.Order) -> bool:
    """The customer with the fewest orders may have none."""
    owners = tables_of(plan.groups)
    is_of_others = all(p.adds_up(each) and [each.table] != owners for each in plan.aggregates)
    is_possible = len(owners) == 1 and is_of_others and owners[0].is_referenced and not find(p.Growth, plan.columns)
    is_asked = bool(reading.take("with_empty"))
    require(is_possible or not is_asked, "the empty groups are not known")
    wants_few = any(test.operator in ("<", "<=") for test in find(Test, plan.having))
    wants_the_last = order.is_ranking and order.direction == "lowest"
    return is_possible and (is_asked or wants_few or wants_the_last or reading.says("for all"))


def _require_its_kind_of_answer(reading: Reading, plan: Plan) -> None:
    is_one_row = bool(plan.aggregates) and not plan.groups
    require(not (is_one_row and reading.says("^who|^which")), "a figure is no answer to who or which")
    require(not (is_one_row and any(t.value == "each" for t in reading.all("each"))), "one figure is not one for each")
    has_a_time = any(c.is_time or c.words[-1] in vocab.GRAINS or "TIME" in c.type for c in find(Column, plan.columns))
    require(has_a_time or not reading.says("^when"), "the answer holds no date")


def _joined(reading: Reading, plan: Plan) -> Plan:
    known = [Test(token.value, "known") for token in filter(is_dated_verb, reading.tokens)]
    known = [test for test in known if test.operand not in plan.columns]
    tests = tuple(sorted({*plan.conditions, *known}, key=repr))
    tables = [plan.subject, *tables_of(plan.columns, plan.groups, tests, plan.having, plan.order)]
    tables += [token.value for token in reading.all("table")]
    if reading.take("traded") and not any(map(revenue_of, tables)):
        tables.append(implied.sales_table(reading))
    _require_its_kind_of_answer(reading, plan)
    reading.take(*_PLACED, *_PUNCTUATION)
    require(not reading.tokens, f"no place for {[token.text for token in reading.tokens]}")
    links = joins.tree(reading.catalog.links, tables)
    plan = relations.separate(
        reading, replace(plan, tables=tuple(dict.fromkeys(tables)), links=links, conditions=tests)
    )
    relations.require_no_stored_tally(plan)
    relations.weigh_links(reading, plan)
    return replace(plan, notes=tuple(dict.fromkeys(reading.notes)))
