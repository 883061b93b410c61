"""Finds the keys that a schema does not declare: names suggest them, and the data must bear them out."""

from collections import defaultdict

from swarm.analyst.data.catalog import Column, Link, Table, quoted
from swarm.analyst.language import vocabulary as vocab
from swarm.analyst.language.words import stem
from swarm.durable.tools import Tools
from swarm.errors import ToolFailed

MAX_SHARERS = 4  # a column that more tables have, and that none is named for, links none of them
SAMPLE_ROWS = 1000


def guess(tables: list[Table], declared: list[Link]) -> list[Link]:
    named_for = defaultdict(list)  # by a stem of the table's name
    sharers = defaultdict(list)  # by the column's name
    for table in tables:
        for name in {stem("".join(table.words)), stem(table.words[-1])}:
            named_for[table.schema_name, name].append(table)
        for column in table.columns:
            sharers[table.schema_name, column.name].append(column)
    settled = {column for link in declared for column in link.many}
    guesses = []
    for table in tables:
        for column in table.columns:
            if column in settled or column.words == ("id",):
                continue
            targets = _by_table_name(column, named_for)
            if column in _own_keys(table)[:1]:
                # `teacher_id` looks like the key of `rated_teacher`, unless there is a table `teacher`.
                targets = [key for key in targets if len(key.table.words) == 1 < len(table.words)]
            else:
                targets = targets or _by_column_name(column, sharers[table.schema_name, column.name])
            guesses += [Link((column,), (key,), is_declared=False) for key in targets if key.table is not table]
    return guesses


def _own_keys(table: Table) -> list[Column]:
    """`customer_id`, `id` or `cid`, of customers."""
    initial = (f"{table.words[0][0]}id",) if len(table.words) == 1 else None
    named = [
        column
        for column in table.columns
        if column.words[1:]
        and stem(column.words[-2]) == stem(table.words[-1])
        and table.own_words(column) in [(suffix,) for suffix in vocab.IDENTIFIER]
    ]
    whole = [column for column in named if len(column.words) > len(table.words)]
    plain = [column for column in table.columns if column.words in (("id",), initial)]
    # `offering_id` is the key of `course_offering`, but `course_id` is not that of `program_course`.
    return whole + plain + [column for column in named if column is table.columns[0]]


def _by_table_name(column: Column, named_for: dict[tuple[str, str], list[Table]]) -> list[Column]:
    said = column.words[:-1] if column.words[-1] in vocab.IDENTIFIER else column.words
    for start in range(len(said) if said != column.words else 1):
        owners = named_for.get((column.table.schema_name, stem("".join(said[start:]))), [])
        if keys := [key for owner in sorted(owners, key=lambda table: len(table.words)) for key in _own_keys(owner)]:
            return [key for key in keys if key.table is keys[0].table]
    return []


def _by_column_name(column: Column, sharers: list[Column]) -> list[Column]:
    if owned := [other for other in sharers if other in _own_keys(other.table)]:
        return owned if len(owned) == 1 else []
    looks_like_a_key = len(column.words) > 1 and column.words[-1] in vocab.IDENTIFIER | {"name"}
    is_personal = column.words[0] in ("first", "last", "full", "zip", "postal", "phone")
    if len(sharers) > MAX_SHARERS or is_personal or not (looks_like_a_key or column.words == ("sku",)):
        return []
    return [other for other in sharers if other is other.table.columns[0]]


async def confirm(tools: Tools, guesses: list[Link]) -> list[Link]:
    """A key must be unique, and most of a sample of the references must find it."""
    guesses = [link for link in guesses if link.many[0].kind == link.one[0].kind in ("number", "text")]
    if not guesses:
        return []
    try:
        [verdicts] = (await tools.call("run_query", sql=f"SELECT {', '.join(map(_holds, guesses))}"))["rows"]
    except ToolFailed:
        return []  # too slow to check, so not to be joined on
    confirmed: dict[Column, Link] = {}
    for link, holds in zip(guesses, verdicts, strict=True):
        if holds and not (link.one[0] in confirmed and confirmed[link.one[0]].one == link.many):
            confirmed.setdefault(link.many[0], link)
    return list(confirmed.values())


def _holds(link: Link) -> str:
    (many, one), reference, key = link.tables, quoted(link.many[0].name), quoted(link.one[0].name)
    sample = f"SELECT {reference} AS sought FROM {many.sql} WHERE {reference} IS NOT NULL LIMIT {SAMPLE_ROWS}"
    return (
        f"(SELECT count({key}) = count(DISTINCT {key}) FROM {one.sql}) AND (SELECT 2 * count(known.{key}) >= count(*)"
        f" FROM ({sample}) AS sample LEFT JOIN {one.sql} AS known ON known.{key} = sample.sought)"
    )


def mark(tables: list[Table], links: list[Link]) -> None:
    for link in links:
        one = link.tables[1]
        one.key, one.is_referenced = one.key or link.one, True
        for column in link.many:
            column.target = one
    for table in tables:
        table.has_unique_key = bool(table.key)
        table.key = table.key or tuple(column for column in _own_keys(table) if not column.target)[:1]
