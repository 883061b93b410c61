"""The user's tables, as the analyst learns about them through MCP."""

import itertools
from datetime import date
from typing import Any

from psycopg.sql import Identifier, Literal
from pydantic import BaseModel

from swarm.analyst.language import vocabulary as vocab
from swarm.analyst.language.periods import Coverage
from swarm.analyst.language.words import name_parts
from swarm.durable.tools import Tools


def quoted(*names: str) -> str:
    return Identifier(*names).as_string()


def literal(value: str) -> str:
    return Literal(value).as_string().strip()


class Column(BaseModel):
    name: str
    type: str
    kind: str

    @property
    def is_time(self) -> bool:
        return self.kind in ("date", "timestamp")

    @property
    def is_measure(self) -> bool:
        last = name_parts(self.name)[-1:]
        return self.kind == "number" and not set(last) & vocab.IDENTIFIER.union(vocab.GRAINS)


class Table(BaseModel):
    schema_name: str
    name: str
    columns: list[Column]
    comment: str | None = None

    @property
    def sql(self) -> str:
        return quoted(self.name) if self.schema_name == "public" else quoted(self.schema_name, self.name)

    def measures_of(self, concept: str) -> list[str]:
        return [c.name for c in self.columns if c.is_measure and vocab.concept_of_column(c.name) == concept]

    @property
    def takings(self) -> list[tuple[str, ...]]:
        """The pairs of a quantity and a price, whose product is revenue."""
        return list(itertools.product(self.measures_of("quantity"), self.measures_of("price")))

    @property
    def definition(self) -> str:
        return f"CREATE TABLE {self.sql} ({', '.join(f'{quoted(c.name)} {c.type}' for c in self.columns)});"


async def describe(tools: Tools, entry: dict[str, Any]) -> Table:
    return Table(**await tools.call("describe_table", table=entry["name"], schema_name=entry["schema_name"]))


async def find_values(tools: Tools, table: Table, phrases: set[str]) -> list[tuple[str, str]]:
    """The (column, value) pairs that equal one of these lower-case phrases."""
    wanted = ", ".join(map(literal, sorted(phrases)))
    searches = [
        f"SELECT DISTINCT {literal(column.name)} AS name, {quoted(column.name)}::text AS found FROM {table.sql}"
        f" WHERE lower(btrim({quoted(column.name)}::text)) IN ({wanted})"
        for column in table.columns
        if column.kind == "text" and phrases
    ]
    found = [row for search in searches for row in (await tools.call("run_query", sql=search))["rows"]]
    return sorted(map(tuple, found))


async def coverage(tools: Tools, table: Table, column: str, today: date) -> Coverage | None:
    """Dates in the future, such as a forecast's, do not count."""
    day = f"{quoted(column)}::date"
    sql = (
        f"SELECT min({day}), max({day}), count(DISTINCT {day}), count(DISTINCT date_trunc('month', {day}))"
        f" FROM {table.sql} WHERE {day} <= DATE '{today}'"
    )
    [(first, last, days, months)] = (await tools.call("run_query", sql=sql))["rows"]
    return Coverage(date.fromisoformat(first), date.fromisoformat(last), days == months > 1) if days else None
