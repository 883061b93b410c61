"""Checks a query that the model wrote against the question and the schema, before any of its rows are shown."""

import re
from collections.abc import Iterator
from decimal import Decimal

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, traverse_scope

from swarm.analyst.data.catalog import Catalog, Column, Link, Table
from swarm.analyst.language.periods import Period, length
from swarm.analyst.language.tokens import Token
from swarm.analyst.planning import joins
from swarm.analyst.planning.plan import Inexpressible, find
from swarm.analyst.querying.understanding import Understood

Signs = tuple[type[exp.Expression], ...]

_NEGATIONS: Signs = (exp.Not, exp.NEQ, exp.Is, exp.Except, exp.Boolean)
_EXTREMES: Signs = (exp.Limit, exp.Max, exp.Min, exp.Window)
# What a query must have if the question has a phrase of that kind.
_SIGNS: dict[str, Signs] = {
    "count": (exp.Count, exp.Sum, exp.Sub),
    "sum": (exp.Sum, exp.Count),
    "avg": (exp.Avg, exp.Div),
    "max": _EXTREMES,
    "min": _EXTREMES,
    "median": (exp.PercentileCont, exp.PercentileDisc),
    "top": _EXTREMES,
    "most": (*_EXTREMES, exp.Order),
    "extreme": (*_EXTREMES, exp.Order),
    "commonest": (exp.Count, exp.Sum),
    "order": (exp.Order,),
    "direction": (exp.Order,),
    "compare": (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.EQ),
    "not": _NEGATIONS,
    "both": (exp.Having, exp.Intersect, exp.Exists, exp.And),
    "like": (exp.Like, exp.ILike, exp.RegexpLike, exp.RegexpILike),
    "ratio": (exp.Div,),
    "share": (exp.Div,),
    "rate": (exp.Div, exp.Avg),
    "growth": (exp.Sub, exp.Div),
    "stepwise": (exp.Sub, exp.Div),
    "difference": (exp.Sub,),
    "running": (exp.Window,),
    "moving": (exp.Window,),
    "rank": (exp.Window, exp.Order),
    "weekdays": (exp.Extract, exp.In),
}


def objections(sql: str, understood: Understood, *, trusts_wording: bool = False) -> list[str]:
    """Each is a sentence that the model can act on. None quotes a row."""
    try:
        tree = qualify(
            sqlglot.parse_one(sql, "postgres"),
            dialect="postgres",
            schema={_spelt(t.name): {_spelt(c.name): "text" for c in t.columns} for t in understood.catalog.tables},
            validate_qualify_columns=False,
        )
        scopes = traverse_scope(tree)
    except sqlglot.errors.SqlglotError:
        return ["The query could not be checked. Write it more simply."]
    sources = _Sources(understood.catalog)
    used = {column for scope in scopes for each in scope.columns if (column := sources.column(scope, each))}
    tables = {table for scope in scopes for table in sources.tables(scope).values()}
    if not tables:
        return ["The query reads none of the tables."]
    found = [objection for scope in scopes for objection in _of_joins(scope, sources)]
    found += _left_out(tree, understood, used | tables)
    found += _made_up(tree, understood)
    if not trusts_wording:
        found += [f"Nothing in the data matches '{token.text}'." for token in understood.unknown]
    return list(dict.fromkeys(found))


def _spelt(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("postgres")


class _Sources:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog

    def tables(self, scope: Scope) -> dict[str, Table]:
        """By alias."""
        return {
            alias: table
            for alias, source in scope.sources.items()
            if isinstance(source, exp.Table)
            for table in self.catalog.tables
            if table.name == source.name and source.db in ("", table.schema_name)
        }

    def column(self, scope: Scope | None, node: exp.Expr) -> Column | None:
        while scope and isinstance(node, exp.Column):
            if table := self.tables(scope).get(node.table):
                return next((column for column in table.columns if column.name == node.name), None)
            scope = scope.parent
        return None


def _of_joins(scope: Scope, sources: _Sources) -> Iterator[str]:
    tables, links = sources.tables(scope), list[Link]()
    for equality in scope.find_all(exp.EQ):
        left, right = (sources.column(scope, side) for side in (equality.left, equality.right))
        if not left or not right or left is right or left.is_time or left.own_key is right or right.own_key is left:
            continue
        known = [
            k for k in sources.catalog.links if {(left, right), (right, left)} & set(zip(k.many, k.one, strict=True))
        ]
        links += known
        if left.target and left.target is right.target and not known:
            links += [link for link in sources.catalog.links if link.many in ((left,), (right,))]
        elif not known:
            yield f"{left} = {right} is not one of the keys."
    for total in scope.find_all(exp.Sum, exp.Avg, exp.Count):
        owners = {column.table for each in total.find_all(exp.Column) if (column := sources.column(scope, each))}
        try:
            is_repeated = owners and all(joins.fans_out(links, owner, *tables.values()) for owner in owners)
            if len(set(tables.values())) > 1:
                joins.tree(links, list(tables.values()))
        except Inexpressible:
            yield "Some tables are not joined by a key."
        else:
            if is_repeated and not total.find(exp.Distinct):
                yield f"The join repeats the rows of {min(owner.name for owner in owners)}, so they are counted twice."


def _left_out(tree: exp.Expr, understood: Understood, used: set[Column | Table]) -> Iterator[str]:
    literals = " ".join(node.name.lower() for node in tree.find_all(exp.Literal))

    def is_covered(token: Token) -> bool:
        match token.kind:
            case "table":
                return token.value in used or any(getattr(each, "target", None) is token.value for each in used)
            case "column":
                return used.issuperset(find(Column, token.value))
            case "value":
                is_named = any(str(value).lower() in literals for value in token.value.values)
                return token.value.operand in used and (is_named or token.value.operator == "=")
            case "text":
                return token.value.lower() in literals
            case "number":
                return not isinstance(token.value, Decimal) or f"{token.value:f}" in re.findall(r"-?[\d.]+", literals)
            case "period" | "grain":
                is_dated = any(isinstance(c, Column) and (c.is_time or c.words == ("year",)) for c in used)
                if token.kind == "grain":
                    return is_dated
                is_filtered = is_dated and bool(tree.find(exp.Where, exp.Filter, exp.Case))
                return is_filtered and (
                    not (token.value.fixed and re.search(r"\d{4}", token.text)) or _names(literals, token.value.fixed)
                )
            case "top" | "most" if (order := tree.find(exp.Ordered)) and not tree.find(exp.Max, exp.Min):
                is_falling = any(slot[0].kind == "growth" and slot[0].value == -1 for slot in understood.slots)
                return is_falling or bool(order.args.get("desc")) == (token.value in ("highest", "best"))
            case "each":
                return bool(tree.find(exp.Group, exp.Window, exp.Div)) or not tree.find(exp.AggFunc)
        signs = _SIGNS.get(token.value if token.kind == "aggregate" else token.kind)
        return not signs or bool(tree.find(*signs))

    for slot in understood.slots:
        if not any(map(is_covered, slot)):
            yield f"The query leaves out '{slot[0].text}'."


def _names(literals: str, period: Period) -> bool:
    """Its first day, or its year and, for less than a year, the number of its month or quarter."""
    start, said = period.start, re.findall(r"[\w-]+", literals)
    if (start.month, start.day, period.end.month, period.end.day) == (1, 1, 1, 1):
        return any(str(day.year) in literals for day in (start, period.end))
    parts = {str(start.month), f"{start:%m}", f"{start:%B}".lower()} if period.is_whole_months else set()
    parts |= {str(start.month // 3 + 1)} if period.end == start + length(1, "quarter") else set()
    return f"{start:%Y-%m}" in said or str(start) in said or (str(start.year) in said and not parts.isdisjoint(said))


def _made_up(tree: exp.Expr, understood: Understood) -> Iterator[str]:
    known = " ".join(
        [understood.text, *(str(t.value.values) for s in understood.slots for t in s if t.kind == "value")]
    )
    for test in tree.find_all(exp.EQ, exp.NEQ, exp.In, exp.Like, exp.ILike):
        for node in test.iter_expressions():
            text = node.name.strip("%").lower() if isinstance(node, exp.Literal) else ""
            if text and text not in known.lower() and not re.fullmatch(r"[01]|\d{4}-\d\d-\d\d", text):
                yield f"The question does not mention '{node.name}'."
    kinds = {token.kind for slot in understood.slots for token in slot}
    if tree.find(exp.Limit) and not kinds & {"top", "most", "extreme", "commonest", "aggregate", "number"}:
        yield "The question asks for no LIMIT."
    for division in tree.find_all(exp.Div):
        if all(isinstance(side, exp.Count) or side.find(exp.Case) for side in (division.left, division.right)) and not (
            division.find(exp.Cast) or "." in division.left.sql().replace('"."', "")
        ):
            yield "Dividing two whole numbers drops the remainder. Cast one to numeric."
