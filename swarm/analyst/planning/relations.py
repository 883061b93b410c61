"""The rules about linked tables: whose column is meant, by which key, and "with no orders"."""

import contextlib
from dataclasses import replace
from itertools import permutations

from swarm.analyst.data.catalog import Column, Table
from swarm.analyst.language import vocabulary as vocab
from swarm.analyst.language import words
from swarm.analyst.language.tokens import Token
from swarm.analyst.planning import implied, joins
from swarm.analyst.planning.grammar import JOIN_COST, Reading, column_of, merged, require
from swarm.analyst.planning.plan import (
    Aggregate,
    Ambiguous,
    Condition,
    Exists,
    Inexpressible,
    Lookup,
    Not,
    Plan,
    Test,
    find,
    tables_of,
)

OWNED = 0.4  # what a reading gains when a column belongs to the table that the question says it is of
FAN_OUT_COST = 1.5
_TRADED = "|".join(vocab.TRADING_VERBS)


def follow_named_keys(reading: Reading) -> None:
    """A reference that the question names, such as "support rep", stands for the table that it leads to."""
    for token in reading.all("column"):
        links = [link for link in reading.catalog.links if link.many == (column_of(token),)]
        if links and token.value.is_identifier and "id" not in map(words.stem, words.name_parts(token.text)):
            others = [link for link in reading.catalog.links if link.tables != links[0].tables]
            reading.catalog = replace(reading.catalog, links=links + others)
            reading.tokens[reading.tokens.index(token)] = replace(token, kind="table", value=links[0].tables[1])
    # Of `course_id` and `earlier_course_id`, the plain one is meant unless the other is named.
    plain = {link.tables for link in reading.catalog.links if link.many[0].name == link.one[0].name}
    kept = [k for k in reading.catalog.links if k.tables not in plain or k.many[0].name == k.one[0].name]
    reading.catalog = replace(reading.catalog, links=kept)


def follow_own_keys(reading: Reading) -> None:
    """ "Who reports to Ann?" follows a key of Ann's own table backwards, and "who does Ann report to?" forwards."""

    def related(_: Reading, *tokens: Token) -> list[Token] | None:
        [name] = [token for token in tokens if token.kind == "column"]
        column, tests = column_of(name), tuple(token.value for token in tokens if token is not name)
        if not (column and column.own_key and tables_of(tests) == [column.table]):
            return None
        gap = reading.gap(name, tokens[1]) if name is tokens[0] else "of"
        require(gap in ("", "is", "of"), "it is not clear who refers to whom")
        ours, theirs = (column.own_key, column) if gap == "of" else (column, column.own_key)
        is_named = column.table in [t.value for t in reading.all("table")] + tables_of(
            [t.value for t in reading.all("figure")]
        )
        rows = [replace(name, kind="table", value=column.table)] * (not is_named)
        return [*rows, merged("condition", Test(ours, "in", (Lookup(theirs, tests),)), *tokens)]

    reading.rewrite("column condition+", related)
    reading.rewrite("condition+ column", related)
    left = [token for token in reading.all("column") if getattr(token.value, "own_key", None)]
    require(all(token.text == token.value.name for token in left), "a table would be joined to itself")


def weigh_owners(reading: Reading) -> None:
    tables = reading.all("table")
    for token in reading.all("column"):
        owners, previous = tables_of(token.value), reading.before(token)
        following = reading.after(token, "column", "and", "top", "number", "value", "each", "distinct")
        # A phrase that comes back in short, such as "scores" after "clarity scores", means the same again.
        earlier = [
            each.text for each in reading.all("column") if each.value == token.value and each.start < token.start
        ]
        is_repeated = any(words.stem(token.text.split()[-1]) in map(words.stem, text.split()) for text in earlier)
        reading.cost -= is_repeated * min(token.cost + 0.1, 1)
        neighbours = [
            each for each in (reading.before(token, "and"), reading.after(token, "and")) if each.kind == "column"
        ]
        reading.cost -= OWNED * 0.7 * any(tables_of(each.value) == owners for each in neighbours)
        if previous.kind == "table" and reading.gap(previous, token) in ("", "'s", "'", "whose"):
            reading.cost -= OWNED * (previous.value in owners)
        elif following.value in owners:
            reading.cost -= OWNED
        elif tables and tables[0].value in owners:
            reading.cost -= OWNED / 2
    for token in reading.all("value"):
        # "Albums by Queen" are not those named Queen.
        column = token.value.operand
        is_plural = any(each.value is column.table and each.text.endswith("s") for each in tables)
        reading.cost += 1.5 * (
            column in column.table.labels and is_plural and not reading.says("named?|called|titled?")
        )


def weigh_links(reading: Reading, plan: Plan) -> None:
    reading.cost += JOIN_COST * len(plan.links)
    for link in (*plan.links, *(link for each in find(Exists, plan, in_subqueries=True) for link in each.path)):
        # Two keys between the same tables, such as a billing and a shipping address, are two meanings.
        if len(twins := [other for other in reading.catalog.links if other.tables == link.tables]) > 1:
            options = words.listing([", ".join(map(str, twin.many)) for twin in twins], "or")
            raise Ambiguous(f"Table {link.tables[1].name} is reached by {options}. Name one in the question.")
    for link in plan.links:
        with contextlib.suppress(Inexpressible):
            other_way = joins.tree([each for each in reading.catalog.links if each != link], plan.tables)
            if len(plan.tables) <= len(other_way) <= len(plan.links) and not joins.has_a_detour(other_way):
                ways = [words.listing(list(map(str, way))) for way in (plan.links, other_way)]
                raise Ambiguous(
                    f"The tables are linked in two ways: by {ways[0]}, or by {ways[1]}. Name a table between."
                )
    # Figures from two tables are rarer than two figures from one.
    reading.cost += JOIN_COST * len({each.table for each in plan.aggregates}) if plan.aggregates else JOIN_COST
    for one, other in permutations(dict.fromkeys(each.table for each in plan.aggregates), 2):
        if joins.fans_out(plan.links, one, other) and not joins.fans_out(plan.links, other, one):
            reading.notes.append(f"The figures of {one.name} include its rows that have none in {other.name}.")
    for each in plan.aggregates:
        for table in tables_of(plan.groups, plan.conditions, each.conditions):
            if joins.fans_out(plan.links, each.table, table):
                reading.cost += FAN_OUT_COST * (each.function == "sum")
                if table in tables_of(plan.groups):
                    reading.notes.append(
                        f"A row of {each.table.name} counts once toward each of its {table.name} groups."
                    )


def require_no_stored_tally(plan: Plan) -> None:
    """A shop's `review_count` is of all its reviews, and cannot be narrowed to those of one year."""
    narrowed = {words.stem(table.words[-1]): table for table in tables_of(plan.conditions, plan.groups)}
    for column in find(Column, plan.columns):
        if column.is_measure and vocab.TALLY.intersection(column.words):
            require(narrowed.get(words.stem(column.core[-1]), column.table) is column.table, "a tally of all the rows")


def require_no_division(reading: Reading) -> None:
    require(not reading.says(rf"(?:{_TRADED}) (?:from |in )?(?:every|all)"), "it needs all the rows of another table")


def negate(reading: Reading, subject: Table) -> None:
    """All that follows the "no" of "customers with no orders in 2020" describes the orders."""

    def absent(_: Reading, negation: Token, *rest: Token) -> list[Token]:
        named = [token.value for token in rest if token.kind == "table" and token.value is not subject]
        ours = [token for token in rest if token.kind == "condition" and subject in tables_of(token.value)]
        require(not ours or rest[0] not in ours, "the negation is of the rows themselves")
        require(reading.after(rest[-1]).kind not in ("most", "top", "compare"), "the negation is of a comparison")
        if any(token.kind == "traded" for token in rest):
            named.append(implied.sales_table(reading))
        tests = [token.value for token in rest if token.kind == "condition" and token not in ours]
        found: Condition = exists(reading, subject, named, tests)
        # A country has no orders if none of its customers has one, and not if one of them has none.
        owner = reading.before(negation, "condition")
        column = owner.value.operand if isinstance(owner.value, Aggregate) else owner.value
        is_by_itself = all(token.value is not subject for token in reading.all("table"))
        if isinstance(column, Column) and column.table is subject and is_by_itself and _is_shared(column):
            found = Test(column, "in", (Lookup(column, (found,)),))
        return [merged("condition", Not(found), negation, *rest), *ours]

    reading.rewrite("not (table|condition|traded)+", absent)


def _is_shared(column: Column) -> bool:
    return not column.is_measure and column not in (*column.table.labels, *column.table.key)


def separate(reading: Reading, plan: Plan) -> Plan:
    """Of a table with many rows to each of ours, "not rock" means none, and "both rock and jazz" two searches."""
    tests: list[Condition] = []
    wants_all = reading.says(rf"(?:{_TRADED}|have|has) .* and") and not (plan.aggregates or reading.says("or"))
    for test in plan.conditions:
        inner = test.condition if isinstance(test, Not) else test
        is_many = not (isinstance(inner, Exists) or find(Lookup, inner)) and joins.fans_out(
            plan.links, plan.subject, *tables_of(inner)
        )
        if isinstance(test, Not) and is_many and not set(tables_of(inner)) & set(tables_of(plan.columns)):
            tests.append(Not(exists(reading, plan.subject, [], [inner])))
        elif isinstance(test, Test) and len(test.values) > 1 and (reading.says("both") or (is_many and wants_all)):
            require(is_many, "one row cannot have both values")
            tests += [exists(reading, plan.subject, [], [replace(test, values=(value,))]) for value in test.values]
        else:
            tests.append(test)
    pinned = [t.operand for t in tests if isinstance(t, Test) and t.operator in ("in", "=") and not find(Lookup, t)]
    require(len(set(pinned)) == len(pinned), "one row cannot have two values in a column")
    require(not any(Not(test) in tests for test in tests), "a condition and its opposite")
    searched = {table for each in find(Exists, tests) for table in each.stops}
    kept = {plan.subject, *tables_of(plan.columns, plan.groups, tests)}
    tables = tuple(table for table in plan.tables if table in kept or table not in searched)
    return replace(plan, conditions=tuple(tests), tables=tables, links=joins.tree(plan.links, tables))


def exists(reading: Reading, subject: Table, named: list[Table], tests: list[Condition]) -> Exists:
    targets = list(dict.fromkeys([*named, *(column.table for column in find(Column, tests))]))
    require(targets and subject not in targets, "nothing follows the negation")
    links = joins.tree(reading.catalog.links, [subject, *targets])
    path = max((joins.shortest(links, [subject], target) for target in targets), key=len)
    require(len(path) == len(links), "the negation covers tables that do not lie on one path")
    reading.cost += JOIN_COST * len(path)
    return Exists(subject, path, tuple(tests))
