"""The words in the names of tables and columns, which are often run together, shortened or prefixed."""

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import takewhile

from swarm.analyst.language import vocabulary as vocab
from swarm.analyst.language.words import name_parts, word_list

_COMMON = word_list("name_words.txt")
_TABLE_MARKS = {"tbl", "dim", "fact", "fct", "stg", "vw"}
_FILE_MARKS = {"export", "extract", "dump", "roster", "data", "master"}


def of_tables(columns_by_table: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
    """A prefix that several tables share with all their columns, such as an application's initials, says nothing."""
    marked = [table for table, columns in columns_by_table.items() if _shared_prefix(table, columns)]
    prefix = os.path.commonprefix(marked) if len(marked) > 2 else ""  # noqa: RUF071
    named = {table: _words(table.removeprefix(prefix) or table) for table in columns_by_table}
    return {table: _of_its_rows(said) for table, said in named.items()}


def _of_its_rows(said: tuple[str, ...]) -> tuple[str, ...]:
    """`tbl_deals` and `deals_export_2026` both hold deals."""
    first, *rest = said[1:] if said[1:] and said[0] in _TABLE_MARKS else said
    return first, *takewhile(lambda word: word not in _FILE_MARKS, rest)


def of_columns(table: str, columns: Sequence[str]) -> dict[str, tuple[str, ...]]:
    prefix = _shared_prefix(table, columns)
    return {column: _words(column.removeprefix(prefix)) for column in columns}


def _shared_prefix(table: str, columns: Sequence[str]) -> str:
    prefix = os.path.commonprefix(list(columns))  # noqa: RUF071
    if len(columns) < 4 or prefix in columns or prefix[:1].lower() != table[:1].lower():
        return ""
    return prefix[: prefix.rindex("_") + 1] if "_" in prefix else prefix if len(prefix) > 2 else ""


def _words(name: str) -> tuple[str, ...]:
    pieces = [piece for part in name_parts(name.replace("%", " percent")) for piece in _split(part) or [part]]
    return tuple(vocab.ABBREVIATIONS.get(piece, piece) for piece in pieces) or (name,)


@lru_cache(maxsize=10_000)
def _split(part: str) -> tuple[str, ...] | None:
    """`joindate` is join, date. None unless every piece is a common word."""
    if part in _COMMON or part.removesuffix("s") in _COMMON or part in vocab.ABBREVIATIONS:
        return (part,)
    for cut in range(len(part) - 2, 1, -1):
        if (part[:cut] in _COMMON or part[:cut] in vocab.ABBREVIATIONS) and (rest := _split(part[cut:])):
            return (part[:cut], *rest)
    return None
