"""The typed plan: what to show, of which rows, in which groups and order."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, is_dataclass
from datetime import time
from decimal import Decimal

from swarm.analyst.data.catalog import Column, Link, Table
from swarm.analyst.language.periods import Period, Phrase


class Inexpressible(Exception):
    """No plan holds all of the question."""


class Unanswerable(Exception):
    """The data cannot answer the question. The message says why, to the user."""


class Ambiguous(Unanswerable):
    """The question has several meanings. The message asks which."""


@dataclass(frozen=True)
class Grain:
    column: Column
    unit: str


@dataclass(frozen=True)
class Arithmetic:
    operator: str
    left: Expression
    right: Expression
    name: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Aggregate:
    """Takes each row of `table` once. A count counts the operand's different values, or else the rows."""

    function: str
    table: Table
    operand: Expression | None = None
    conditions: tuple[Condition, ...] = ()


@dataclass(frozen=True)
class Growth:
    earlier: Expression
    later: Expression


@dataclass(frozen=True)
class Percentage:
    part: Expression
    whole: Expression


@dataclass(frozen=True)
class Window:
    """A figure set against the other rows': their total, or its rank, running total, moving average or previous."""

    kind: str
    figure: Expression
    along: Expression | None = None
    within: tuple[Expression, ...] = ()
    size: int = 1


@dataclass(frozen=True)
class Overall:
    """An aggregate of a whole table, whatever the plan's conditions."""

    figure: Aggregate


@dataclass(frozen=True)
class Combination:
    """Values that are counted together: a product once for each order that has it."""

    parts: tuple[Expression, ...]


@dataclass(frozen=True)
class Lookup:
    """A column's values in other rows of the same table."""

    column: Column
    conditions: tuple[Condition, ...]


Expression = (
    Column | Decimal | Grain | Arithmetic | Aggregate | Growth | Percentage | Window | Overall | Combination | Lookup
)


@dataclass(frozen=True)
class Test:
    operand: Expression
    operator: str  # a comparison, "in", "like" or "known"
    values: tuple[Expression | str | bool | time, ...] = ()


@dataclass(frozen=True)
class During:
    """Its dates depend on the data, and are settled once a plan is chosen."""

    column: Column
    phrases: tuple[Phrase, ...]
    side: int | None = None  # of a growth rate: 0 is the earlier period, and 1 the later


@dataclass(frozen=True)
class Not:
    condition: Condition


@dataclass(frozen=True)
class Either:
    conditions: tuple[Condition, ...]


@dataclass(frozen=True)
class Exists:
    """A row of `table` has linked rows along `path` that meet the conditions."""

    table: Table
    path: tuple[Link, ...]
    conditions: tuple[Condition, ...] = ()

    @property
    def stops(self) -> list[Table]:
        tables = [self.table]
        for link in self.path:
            tables.append(link.across(tables[-1]))
        return tables[1:]


Condition = Test | During | Not | Either | Exists
Dates = Mapping[During, Period]


@dataclass(frozen=True)
class Plan:
    subject: Table
    columns: tuple[Expression, ...]
    groups: tuple[Expression, ...] = ()
    conditions: tuple[Condition, ...] = ()
    having: tuple[Condition, ...] = ()
    tables: tuple[Table, ...] = ()  # all that the question names
    links: tuple[Link, ...] = ()
    order: tuple[tuple[Expression, bool], ...] = ()  # each with whether the highest comes first
    limit: int | None = None
    keeps_ties: bool = False
    within: tuple[Expression, ...] = ()  # the limit holds for each of these
    keeps_empty_groups: bool = False
    is_distinct: bool = False
    counts_its_rows: bool = False
    notes: tuple[str, ...] = field(default=(), compare=False)

    @property
    def aggregates(self) -> list[Aggregate]:
        return find(Aggregate, self.columns, self.having, self.order)


def find[T](kind: type[T], *roots: object, in_subqueries: bool = False) -> list[T]:
    """The parts of a kind, outermost first."""
    closed = (Column, Table, Link, Phrase) if in_subqueries else (Column, Table, Link, Phrase, Overall, Exists, Lookup)

    def walk(part: object) -> Iterator[T]:
        if isinstance(part, kind):
            yield part
        if not isinstance(part, closed):
            children = list(vars(part).values()) if is_dataclass(part) else part
            for child in children if isinstance(children, list | tuple) else ():
                yield from walk(child)

    return list(dict.fromkeys(walk(roots)))


def tables_of(*roots: object) -> list[Table]:
    parts: list[Column | Aggregate | Exists] = [*find(Column, roots), *find(Aggregate, roots), *find(Exists, roots)]
    return list(dict.fromkeys(part.table for part in parts))


def is_aggregated(*roots: object) -> bool:
    return bool(find(Aggregate, roots))


def adds_up(figure: Expression) -> bool:
    """Whether the figures of the parts make the figure of the whole."""
    is_plain = all(each.operator in "+-" or not is_aggregated(each) for each in find(Arithmetic, figure))
    return is_plain and all(each.function in ("sum", "count") for each in find(Aggregate, figure))
