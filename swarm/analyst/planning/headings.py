"""Names for the columns of a plan's result."""

from swarm.analyst.data.catalog import Column, Table
from swarm.analyst.planning import plan as p
from swarm.analyst.planning.plan import Expression, find

COUNT_OF_ROWS = "number that match"
MAX_BYTES = 58  # PostgreSQL cuts a name at 63, and a repeated name gets a number

FUNCTIONS = {"sum": "total", "avg": "average", "max": "highest", "min": "lowest", "median": "median"}
OPERATORS = {"*": "times", "/": "divided by", "+": "plus", "-": "minus"}


def of_plan(plan: p.Plan) -> list[str]:
    sides = {}
    for growth in find(p.Growth, plan.columns):
        if not isinstance(growth.earlier, p.Window):
            sides = {growth.earlier: "earlier", growth.later: "later"}
    names: list[str] = []
    for column in plan.columns:
        period = "" if column in sides else _period_of(column)
        name = (sides.get(column) or of(column)).encode()[: MAX_BYTES - len(period)].decode(errors="ignore") + period
        names.append(f"{name} {len(names) + 1}" if name in names else name)
    return names


def of(part: Expression) -> str:
    match part:
        case Column():
            return " ".join(part.table.words * (part.words in (("name",), ("id",), ("total",))) + part.words)
        case p.Grain(_, unit):
            return unit
        case p.Arithmetic(name=str(name)):
            return name
        case p.Arithmetic(operator, left, right):
            return "ratio" if operator == "/" else f"{of(left)} {OPERATORS[operator]} {of(right)}"
        case p.Aggregate("count", table, operand):
            counted = operand.core if isinstance(operand, Column) and operand not in table.key else _rows_of(table)
            return f"number of {_plural(operand.unit if isinstance(operand, p.Grain) else ' '.join(counted))}"
        case p.Aggregate(function, _, operand) if operand is not None:
            name = of(operand)
            return name if FUNCTIONS[function] in name.split() else f"{FUNCTIONS[function]} {name}"
        case p.Growth():
            return "growth percent"
        case p.Percentage():
            return "share percent"
        case p.Window(kind):
            return {"running": "running total", "moving": "moving average"}.get(kind, kind)
    return "value"


def _period_of(column: Expression) -> str:
    """The ending of a heading, where all of a column is of one period."""
    periods = {tuple(find(p.During, each)) for each in find(p.Aggregate, column)}
    match list(periods):
        case [(p.During(phrases=(phrase,), side=None),)] if phrase.fixed:
            return f" ({phrase.fixed.name})"
    return ""


def _rows_of(table: Table) -> tuple[str, ...]:
    """A file's name says more than what its rows are: `orders_2026`."""
    return tuple(word for word in table.words if not word.isdigit()) or ("row",)


def _plural(noun: str) -> str:
    if noun.endswith("y") and noun[-2:-1] not in "aeiou":
        return noun[:-1] + "ies"
    return noun + "es" if noun.endswith(("ss", "us", "ch", "sh", "x")) else noun.removesuffix("s") + "s"
