"""Reads the part of the schema that bears on a question."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from swarm.analyst.data import keys
from swarm.analyst.data.catalog import Catalog, Column, Link, Table
from swarm.analyst.language import names, words
from swarm.analyst.language import vocabulary as vocab
from swarm.durable.tools import Tools

MAX_TABLES = 20
MAX_NAMED_TABLES = 8


async def discover(tools: Tools, question: str) -> Catalog:
    """Of a large schema: the tables whose names fit best, and those that keys lead to from there."""
    tables = _tables((await tools.call("list_tables"))["tables"])
    fits = _fits(tables, question)
    tables.sort(key=lambda table: -fits[table])
    by_name = {(table.schema_name, table.name): table for table in tables}
    declared = _declared((await tools.call("list_relationships"))["relationships"], by_name)
    guessed = keys.guess(tables, declared)
    if len(tables) > MAX_TABLES:
        named = [table for table in tables[:MAX_NAMED_TABLES] if fits[table] > fits[tables[0]] / 4]
        tables = _with_neighbours(named or tables[:1], declared + guessed)
    for table in tables:
        _fill(table, await tools.call("describe_table", table=table.name, schema_name=table.schema_name))

    def among(links: list[Link]) -> list[Link]:
        return [link for link in links if set(link.tables) <= set(tables)]

    links = among(declared) + await keys.confirm(tools, among(guessed))
    keys.mark(tables, links)
    return Catalog(tables, links)


async def is_named_in(tools: Tools, question: str) -> bool:
    """Whether the question has a word from the name of any table or column."""
    return any(_fits(_tables((await tools.call("list_tables"))["tables"]), question).values())


def _tables(entries: Sequence[dict[str, Any]]) -> list[Table]:
    words_of = names.of_tables({entry["name"]: entry["columns"] for entry in entries})
    uses = Counter(entry["name"] for entry in entries)
    tables = []
    for entry in entries:
        schema, name = entry["schema_name"], entry["name"]
        table = Table(schema, name, words_of[name], name if uses[name] == 1 else f"{schema}_{name}")
        table.columns = [Column(table, *named) for named in names.of_columns(name, entry["columns"]).items()]
        tables.append(table)
    return [table for table in tables if table.columns]


def _fits(tables: list[Table], question: str) -> dict[Table, float]:
    """A word counts for more in a table's name than in a column's, and for less the more tables have it."""
    said = {vocab.sense(word.text) for word in words.split(question) if word.lower not in words.FILLER}
    in_columns = {table: {vocab.sense(w) for column in table.columns for w in column.words} & said for table in tables}
    spread = Counter(sense for senses in in_columns.values() for sense in senses)
    return {
        table: 3 * len(said.intersection(map(vocab.sense, table.words))) / len(table.words) ** 2
        + sum(spread[sense] ** -0.5 for sense in in_columns[table])
        for table in tables
    }


def _declared(relationships: Sequence[dict[str, Any]], tables: dict[tuple[str, str], Table]) -> list[Link]:
    links = []
    for key in relationships:
        many = tables.get((key["schema_name"], key["table"]))
        one = tables.get((key["references_schema"], key["references_table"]))
        if many and one and many is not one:
            ends = tuple(map(many.column, key["columns"])), tuple(map(one.column, key["references_columns"]))
            links.append(Link(*ends, is_declared=True))
        elif many and one and len(key["columns"]) == 1:
            many.column(key["columns"][0]).own_key = one.column(key["references_columns"][0])
    return links


def _with_neighbours(tables: list[Table], links: list[Link]) -> list[Table]:
    neighbours: defaultdict[Table, list[Table]] = defaultdict(list)
    for link in links:
        many, one = link.tables
        neighbours[many].insert(0, one)
        neighbours[one].append(many)
    for table in tables:  # grows as it is walked
        tables += [other for other in dict.fromkeys(neighbours[table]) if other not in tables][:MAX_NAMED_TABLES]
        if len(tables) >= MAX_TABLES:
            break
    return tables[:MAX_TABLES]


def _fill(table: Table, description: dict[str, Any]) -> None:
    described = {column["name"]: column for column in description["columns"]}
    table.columns = [column for column in table.columns if column.name in described]
    for column in table.columns:
        said = described[column.name]
        column.type, column.kind, column.comment = said["type"].upper(), said["kind"], said["comment"]
    table.key = tuple(column for column in table.columns if column.name in description["primary_key"])
    table.comment = description["comment"]
