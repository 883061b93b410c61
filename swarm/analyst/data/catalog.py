"""The user's tables, their columns and the keys that link them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from psycopg.sql import Identifier, Literal

from swarm.analyst.language import vocabulary as vocab
from swarm.analyst.language.words import stem

_LABELS = ("name", "title", "symbol", "label")


def quoted(*names: str) -> str:
    return Identifier(*names).as_string()


def literal(value: str) -> str:
    return Literal(value).as_string().strip()


@dataclass(eq=False)
class Column:
    table: Table
    name: str
    words: tuple[str, ...]
    type: str = ""
    kind: str = "other"
    comment: str | None = None
    target: Table | None = None  # the table that it refers to
    own_key: Column | None = None  # what it refers to, if that is in its own table
    answers: dict[bool, str] = field(default_factory=dict)  # how it spells yes and no, if it holds nothing else
    void_values: list[str] = field(default_factory=list)  # such as 'Cancelled'

    def __repr__(self) -> str:
        return f"{self.table.name}.{self.name}"

    @cached_property
    def core(self) -> tuple[str, ...]:
        """The words that say what it holds: `citation` in `citation_num`."""
        return tuple(word for word in self.words if word not in vocab.PLAIN) or self.words

    @property
    def is_time(self) -> bool:
        return self.kind in ("date", "timestamp")

    @property
    def is_identifier(self) -> bool:
        is_key = self.target is not None or self.own_key is not None or self in self.table.key
        return self.words[-1] in vocab.IDENTIFIER or (is_key and self.words[-1] != "name")

    @property
    def is_flag(self) -> bool:
        is_a_bit = self.kind == "number" and self.words[0] in ("is", "has")
        return self.kind == "boolean" or is_a_bit or bool(self.answers)

    def flag(self, value: bool) -> bool | Decimal | str:
        return self.answers.get(value) or (value if self.kind == "boolean" else Decimal(value))

    @property
    def is_measure(self) -> bool:
        is_of_the_calendar = self.words[-1] in vocab.GRAINS and not self.words[-1].endswith("s")
        return self.kind == "number" and not (self.is_identifier or self.is_flag or is_of_the_calendar)

    @property
    def is_a_quotient(self) -> bool:
        return bool(vocab.QUOTIENTS.intersection(self.words)) or self.words[-2:] in (
            ("unit", "cost"),
            ("unit", "price"),
        )

    @property
    def is_a_duration(self) -> bool:
        return self.is_measure and not vocab.DURATIONS.isdisjoint(self.words)

    @property
    def is_a_wait(self) -> bool:
        """Less of it is better, and it is averaged."""
        return self.is_a_duration and not vocab.WAITS.isdisjoint(self.words)

    @property
    def is_additive(self) -> bool:
        if self.is_a_quotient or self.is_a_wait:
            return False
        is_takings = self.words[0] in ("sale", "total") and self.words[-1] == "price"
        return self.is_measure and (is_takings or not vocab.NOT_ADDITIVE.intersection(map(stem, self.words)))

    @property
    def concept(self) -> str | None:
        *modifiers, last = self.words
        sides = [word for word in modifiers if word in vocab.SIDE_AMOUNTS]
        if sides and last in ("amount", "value", "total"):
            return vocab.concept(sides[0])
        is_a_total = last in ("total", "subtotal") and vocab.OF_A_SALE.issuperset(modifiers)
        if self.is_measure and (is_a_total or (self.is_additive and last == "price")):
            return "revenue"
        return vocab.concept(self.core[-1])


@dataclass(eq=False)
class Table:
    schema_name: str
    name: str
    words: tuple[str, ...]
    alias: str  # its name, unless another schema has the same
    columns: list[Column] = field(default_factory=list)
    key: tuple[Column, ...] = ()
    has_unique_key: bool = False  # rather than one that only its name suggests
    is_referenced: bool = False
    comment: str | None = None

    def __repr__(self) -> str:
        return self.alias

    @property
    def sql(self) -> str:
        return quoted(self.schema_name, self.name)

    def column(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)

    def measures_of(self, concept: str) -> list[Column]:
        return [column for column in self.columns if column.is_measure and column.concept == concept]

    def own_words(self, column: Column) -> tuple[str, ...]:
        """A column's words without the table's: `name`, of `customer_name` in `customers`."""
        mine = set(map(stem, self.words))
        return tuple(word for word in column.words if stem(word) not in mine)

    def is_parent(self, column: Column) -> bool:
        """Whether it names what many rows belong to: `hotel` in `hotel_bookings`, `order_id` in `order_lines`."""
        *qualifiers, head = map(stem, self.words)
        return len(column.core) == 1 and stem(column.core[0]) in {*qualifiers} - {head} and not column.is_measure

    @cached_property
    def labels(self) -> tuple[Column, ...]:
        """The columns by which people know a row."""
        texts = {"".join(self.own_words(c)): c for c in self.columns if c.kind == "text" and not self.is_parent(c)}
        if {"firstname", "lastname"} <= texts.keys():
            return texts["firstname"], texts["lastname"]
        return tuple(texts[name] for name in (*_LABELS, "fullname", "") if name in texts)[:1]

    @property
    def dates(self) -> list[Column]:
        """The columns that say when something happened, rather than when its row was written."""
        times = [column for column in self.columns if column.is_time]
        events = [column for column in times if not vocab.BOOKKEEPING.intersection(column.words)]
        if events and all(vocab.OUTCOMES.intersection(map(stem, column.words)) for column in events):
            return [column for column in times if "created" in column.words] + events
        return events or times


class Link(NamedTuple):
    """Each row of the `many` columns' table belongs to at most one row of the `one` columns' table."""

    many: tuple[Column, ...]
    one: tuple[Column, ...]
    is_declared: bool

    def __str__(self) -> str:
        return " and ".join(f"{many} = {one}" for many, one in zip(self.many, self.one, strict=True))

    @property
    def tables(self) -> tuple[Table, Table]:
        return self.many[0].table, self.one[0].table

    def across(self, table: Table) -> Table:
        return self.tables[self.tables[0] is table]

    def fans_out_from(self, table: Table) -> bool:
        return self.tables[1] is table


@dataclass
class Catalog:
    """The tables that bear on a question, the likeliest first."""

    tables: list[Table]
    links: list[Link]

    @property
    def columns(self) -> Iterator[Column]:
        return (column for table in self.tables for column in table.columns)
