"""Compiles a plan to one SELECT.

Nothing is counted twice: each aggregate is computed from its own table outwards, and where a key fans out, the far
side becomes an EXISTS, or is cut down to its distinct labels before it is joined.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from swarm.analyst.data.catalog import Column, Link, Table, quoted
from swarm.analyst.planning import headings, joins
from swarm.analyst.planning import plan as p
from swarm.analyst.planning.plan import Aggregate, Condition, Expression, Plan, find, tables_of
from swarm.analyst.planning.spelling import Scope, aliased

Lines = list[str]
# What aggregates must have in common to share a query: table, conditions, and whether they must stand apart.
Batch = tuple[Table, tuple[Condition, ...], bool]


def to_sql(plan: Plan, dates: p.Dates) -> str:
    preamble, body, scope = _body(
        plan, Scope(dates, qualifies=bool(plan.links or find(p.Exists, plan, in_subqueries=True)))
    )
    names = list(map(quoted, headings.of_plan(plan)))
    shown = [_shown(column, scope) for column in plan.columns]
    select = [sql if sql == name else f"{sql} AS {name}" for sql, name in zip(shown, names, strict=True)]
    sort_key = scope.sql if plan.is_distinct else scope.sort_key
    keys = [f"{sort_key(key)} {'DESC' if high else 'ASC'} NULLS LAST" for key, high in plan.order]
    if plan.limit and plan.keeps_ties:
        select.append(f"rank() OVER ({scope.partition(plan.within)}ORDER BY {keys[0]}) AS place_in_ranking")
    lines = [f"SELECT {'DISTINCT ' * plan.is_distinct}" + ",\n       ".join(select), *body]
    # The columns settle what the question's order leaves open, so that the same data gives the same rows.
    places = [str(n) for n, column in enumerate(plan.columns, 1) if getattr(column, "kind", "") != "other"]
    if plan.counts_its_rows:
        lines = [f"SELECT count(*) AS {quoted(headings.COUNT_OF_ROWS)} FROM (", *_indent(lines), ") AS matching"]
    elif plan.limit and plan.keeps_ties:
        first = [names[plan.columns.index(group)] for group in plan.within if group in plan.columns]
        ending = f"WHERE place_in_ranking <= {plan.limit} ORDER BY {', '.join([*first, 'place_in_ranking', *places])}"
        lines = [f"SELECT {', '.join(names)} FROM (", *_indent(lines), ") AS ranked", ending]
    elif (plan.groups or not plan.aggregates) and keys + places:
        lines.append(f"ORDER BY {', '.join(keys + places)}" + (f" LIMIT {plan.limit}" if plan.limit else ""))
    return "\n".join([*preamble, *lines])


def _body(plan: Plan, scope: Scope) -> tuple[Lines, Lines, Scope]:
    """The WITH clause, and all from FROM to HAVING."""
    if not plan.aggregates:
        return [], *_rows(plan, scope, plan.subject, find(Column, plan.columns, plan.order), plan.conditions)
    batches: defaultdict[Batch, list[Aggregate]] = defaultdict(list)
    # Beside a percentile, CockroachDB drops the DISTINCT of a count.
    counts_values = any(each.function == "count" and each.operand is not None for each in plan.aggregates)
    for each in plan.aggregates:
        conditions = () if set(tables_of(each.conditions)) <= {each.table} else each.conditions
        batches[each.table, conditions, counts_values and each.function == "median"].append(each)
    if len(batches) > 1 or plan.keeps_empty_groups:
        return _side_by_side(plan, scope, batches)
    lines, scope = _grouped(plan, scope, *batches.popitem())
    return [], lines + _clause("HAVING", list(map(scope.condition, plan.having))), scope


def _grouped(plan: Plan, scope: Scope, batch: Batch, aggregates: list[Aggregate]) -> tuple[Lines, Scope]:
    table, conditions, _ = batch
    needed = find(Column, plan.groups, [each.operand for each in aggregates])
    lines, scope = _rows(plan, scope, table, needed, plan.conditions + conditions)
    known = {group: scope.sql(group) for group in plan.groups}
    lines += [f"GROUP BY {', '.join(known.values())}"] * bool(known)
    return lines, scope.knowing(known | {each: scope.aggregate(each, filtered=not conditions) for each in aggregates})


def _side_by_side(plan: Plan, scope: Scope, batches: Mapping[Batch, list[Aggregate]]) -> tuple[Lines, Lines, Scope]:
    keys = {group: f"key_{number}" for number, group in enumerate(plan.groups, 1)}
    known = {group: f"all_keys.{key}" for group, key in keys.items()}
    parts = {}
    for number, (batch, aggregates) in enumerate(batches.items(), 1):
        lines, inner = _grouped(plan, scope, batch, aggregates)
        names = keys | {each: f"figure_{place}" for place, each in enumerate(aggregates, 1)}
        parts[f"part_{number}"] = [f"SELECT {', '.join(f'{inner.sql(k)} AS {n}' for k, n in names.items())}", *lines]
        for each in aggregates:
            figure = f"part_{number}.{names[each]}"
            known[each] = f"coalesce({figure}, 0)" if p.adds_up(each) else figure
    body = [f"FROM {' CROSS JOIN '.join(parts)}"]
    if keys:
        body = ["FROM all_keys"]
        for part in parts:
            # A plain equality lets the database use a hash join, but is right only for keys that are never null.
            sign = {group: "=" if group in tables_of(group)[0].key else "IS NOT DISTINCT FROM" for group in keys}
            tests = [f"{part}.{key} {sign[group]} all_keys.{key}" for group, key in keys.items()]
            body.append(f"LEFT JOIN {part} ON {' AND '.join(tests)}")
        sources = [f"SELECT {', '.join(keys.values())} FROM {part}" for part in parts]
        if plan.keeps_empty_groups:
            [table] = tables_of(plan.groups)
            own = [scope.condition(each) for each in plan.conditions if tables_of(each) == [table]]
            select = f"SELECT {', '.join(map(scope.sql, keys))} FROM {aliased(table)}"
            sources.append(" ".join([select, *_clause("WHERE", own)]))
        parts["all_keys"] = sources[:1] + [f"UNION {source}" for source in sources[1:]]
    preamble = ", ".join("\n".join([f"{name} AS (", *_indent(lines), ")"]) for name, lines in parts.items())
    scope = scope.knowing(known)
    return [f"WITH {preamble}"], body + _clause("WHERE", list(map(scope.condition, plan.having))), scope


def _rows(
    plan: Plan,
    scope: Scope,
    root: Table,
    needed: Sequence[Column],
    conditions: Sequence[Condition],
    entered_by: Link | None = None,
) -> tuple[Lines, Scope]:
    """FROM and WHERE, with each row of `root` at most once for each combination of the needed columns."""
    lines, searches, left = [f"FROM {aliased(root)}"], [], list(conditions)
    known: dict[Expression, str] = {}
    # A table that serves only another aggregate must not narrow this one's rows.
    wanted = set(plan.tables).difference(tables_of(plan.aggregates)).union(tables_of(needed, conditions))

    def walk(table: Table, came_by: Link | None) -> None:
        for link in (link for link in plan.links if table in link.tables and link != came_by):
            child, far_side = link.across(table), joins.beyond(plan.links, link, table)
            if not far_side & wanted:
                continue
            if not link.fans_out_from(table):
                lines.append(f"JOIN {aliased(child)} ON {scope.on(link)}")
                walk(child, link)
                continue
            theirs = [each for each in left if far_side.intersection(tables_of(each))]
            if not far_side.issuperset(tables_of(theirs)):
                raise p.Inexpressible("one condition spans both sides of a key that fans out")
            left[:] = [each for each in left if each not in theirs]
            labels = [column for column in needed if column.table in far_side]
            inner, inside = _rows(plan, scope, child, labels, theirs, link)
            if labels:
                names = {column: f"value_{n}" for n, column in enumerate(dict.fromkeys([*link.many, *labels]), 1)}
                known.update({column: f"{quoted(child.alias)}.{name}" for column, name in names.items()})
                select = ", ".join(f"{inside.sql(column)} AS {name}" for column, name in names.items())
                ending = f") AS {quoted(child.alias)} ON {scope.knowing(known).on(link)}"
                lines.extend(["JOIN (", *_indent([f"SELECT DISTINCT {select}", *inner]), ending])
            else:
                tie = f"{'  AND' if inner[-1].startswith('WHERE') else 'WHERE'} {scope.on(link)}"
                searches.append("\n".join(["EXISTS (", *_indent(["SELECT 1", *inner, tie]), ")"]))

    walk(root, entered_by)
    outside = scope.knowing(known)
    return lines + _clause("WHERE", [*map(outside.condition, left), *searches]), outside


def _shown(column: Expression, scope: Scope) -> str:
    if isinstance(column, p.Growth):
        return f"round({scope.sql(column)}, 1)"
    is_endless = (
        any(each.function in ("avg", "median") for each in find(Aggregate, column))
        or any(each.operator == "/" for each in find(p.Arithmetic, column))
        or getattr(column, "kind", "") == "moving"
        or find(p.Percentage, column)
    )
    return f"round({scope.sql(column)}::numeric, 6)" if is_endless else scope.sql(column)


def _clause(keyword: str, tests: Lines) -> Lines:
    return [f"{keyword} " + "\n  AND ".join(tests)] if tests else []


def _indent(lines: Lines) -> Lines:
    # A value may hold a line break, which must stay as it is.
    return [f"  {line}" if "'" in line else "  " + line.replace("\n", "\n  ") for line in lines]
