"""Looks the words of a question up in the data."""

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from itertools import batched
from typing import NamedTuple

from swarm.analyst.data.catalog import Catalog, Column, literal, quoted
from swarm.analyst.language import places, tokens, words
from swarm.analyst.language import vocabulary as vocab
from swarm.analyst.language.periods import Coverage
from swarm.durable.tools import Tools

MAX_VALUE_WORDS = 10
MAX_VALUE_CHARACTERS = 200
MAX_PARTIAL_MATCHES = 3
# A column with few values is a set of categories. In a large one, such as song titles, any word is somebody's value.
FEW_VALUES, MANY_VALUES = 12, 300


class Value(NamedTuple):
    start: int
    end: int
    column: Column
    stored: tuple[str, ...]
    variety: int  # how many different values the column has
    is_substitute: bool = False


class _Phrase(NamedTuple):
    start: int
    end: int
    text: str
    is_name: bool
    max_variety: float


async def find(tools: Tools, catalog: Catalog, question: str) -> list[Value]:
    """The same search tells the catalog which columns hold yes and no, or a status such as 'Cancelled'."""
    wanted: defaultdict[str, list[tuple[_Phrase, str | None]]] = defaultdict(list)
    for phrase in _phrases(question, catalog):
        lower = phrase.text.lower()
        forms = [lower, lower.removesuffix("'s"), lower.replace("'", "\N{RIGHT SINGLE QUOTATION MARK}")]
        forms += [lower.removesuffix("s"), words.stem(lower), lower.replace("-", " "), lower.replace(" ", "_")]
        forms += [stage for stage in ("closed won", "closed lost") if lower in stage.split()]
        for form in dict.fromkeys(forms):
            wanted[form].append((phrase, None))
        for spelling, place in places.spellings(phrase.text).items() if phrase.is_name or len(lower) > 3 else []:
            if spelling not in forms:
                wanted[spelling].append((phrase, place))
    listed = ", ".join(map(literal, sorted({*wanted, *vocab.ANSWERS, *vocab.VOID})))
    hits = await _search(tools, catalog, f"IN ({listed})")
    _mark_states(hits)
    found: dict[tuple[_Phrase, Column], Value] = {}
    for column, stored, variety in hits:
        for phrase, kind in wanted.get(stored.strip().lower(), []):
            is_code = len(stored) <= 3 and stored.isupper()
            fits = kind in map(vocab.sense, column.words) if kind and is_code else True
            if fits and variety <= phrase.max_variety and (kind or phrase.is_name or len(stored) > 2):
                old = found.get((phrase, column))
                spelt = (*old.stored, stored) if old else (stored,)
                found[phrase, column] = Value(phrase.start, phrase.end, column, spelt, variety, kind is not None)
    return list(found.values())


def _mark_states(hits: list[tuple[Column, str, int]]) -> None:
    answers: defaultdict[Column, dict[bool, str]] = defaultdict(dict)
    for column, stored, variety in hits:
        word = stored.strip().lower()
        if word in vocab.VOID and variety <= FEW_VALUES:
            column.void_values.append(stored)
        if word in vocab.ANSWERS and variety == 2:
            answers[column][vocab.ANSWERS[word]] = stored
    for column, spellings in answers.items():
        column.answers = spellings if len(spellings) == 2 else {}


async def containing(tools: Tools, catalog: Catalog, question: str, start: int, end: int) -> list[Value]:
    """A part of a name, such as a surname, that only a few labels have."""
    pattern = rf"(^|\W){re.escape(question[start:end].lower())}(\W|$)"
    by_column = defaultdict(list)
    for column, stored, _ in await _search(tools, catalog, f"~ {literal(pattern)}", _is_label):
        by_column[column].append(stored)
    return [
        Value(start, end, column, tuple(stored), MANY_VALUES, is_substitute=True)
        for column, stored in by_column.items()
        if len(stored) <= MAX_PARTIAL_MATCHES
    ]


async def similar(tools: Tools, catalog: Catalog, name: str) -> list[str]:
    """Values a letter or two away, to suggest. They are never put in the name's place."""
    lower = name.lower()
    ends = f"^{re.escape(lower[:3])}|{re.escape(lower[-3:])}$"
    test = f"~ {literal(ends)} AND length(stored) BETWEEN {len(name) - 2} AND {len(name) + 2}"
    known = {stored.lower(): stored for _, stored, _ in await _search(tools, catalog, test)}
    return [known[close] for close in difflib.get_close_matches(lower, known, cutoff=0.8)]


async def coverage(tools: Tools, column: Column, today: date) -> Coverage | None:
    """Dates in the future, such as a forecast's, do not count."""
    days = f"SELECT {quoted(column.name)}::date AS day FROM {column.table.sql} GROUP BY 1"
    past = f"FILTER (WHERE day <= DATE '{today}')"
    figures = ("min(day)", "max(day)", "count(*)", "count(DISTINCT date_trunc('month', day))")
    sql = f"SELECT {', '.join(f'{each} {past}' for each in figures)}, count(day) FROM ({days}) AS days"
    [(first, last, count, months, with_future)] = (await tools.call("run_query", sql=sql))["rows"]
    if not count:
        return None
    first, last = date.fromisoformat(first), date.fromisoformat(last)
    is_monthly = count == months > 1 and (first.day == last.day or min(first.day, last.day) > 27)
    return Coverage(first, last, is_monthly, goes_on=with_future > count)


def _is_label(column: Column) -> bool:
    return column in column.table.labels or column.concept == "product"


async def _search(
    tools: Tools, catalog: Catalog, test: str, among: Callable[[Column], bool] = lambda column: True
) -> list[tuple[Column, str, int]]:
    found = []
    for table in catalog.tables:
        columns = [column for column in table.columns if column.kind == "text" and among(column)]
        for batch in batched(columns, 40):
            each = " UNION ALL ".join(
                f"SELECT {place} AS place, {name}::text AS stored, count(*) OVER () AS variety FROM {table.sql}"
                f" GROUP BY {name} HAVING length({name}::text) <= {MAX_VALUE_CHARACTERS}"
                for place, name in enumerate(quoted(column.name) for column in batch)
            )
            sql = (
                f"SELECT place, stored, variety FROM ({each}) AS known WHERE lower(btrim(stored)) {test} ORDER BY 1, 2"
            )
            rows = (await tools.call("run_query", sql=sql))["rows"]
            found += [(batch[place], stored, variety) for place, stored, variety in rows]
    return found


def _phrases(question: str, catalog: Catalog) -> Iterator[_Phrase]:
    """The quotations, and each run of words that could be a value."""
    for quotation in tokens.QUOTATION.finditer(question):
        yield _Phrase(*quotation.span(), quotation[0][1:-1], True, float("inf"))
    said = words.split(question)
    in_schema = {vocab.sense(word) for column in catalog.columns for word in column.words + column.table.words}
    in_grammar = {word.start for token in tokens.read(question) for word in _within(said, token.start, token.end)}

    def is_plain(word: words.Word) -> bool:
        return word.lower in words.FILLER or (word.start in in_grammar and word.lower not in vocab.VOID)

    def is_explained(word: words.Word) -> bool:
        is_verb = word.stem in vocab.LINKING_VERBS or word.lower in vocab.TRADING_VERBS
        return is_plain(word) or is_verb or vocab.sense(word.text) in in_schema

    for first, opening in enumerate(said):
        for run in (said[first:last] for last in range(first + 1, min(first + MAX_VALUE_WORDS, len(said)) + 1)):
            is_name = opening.is_name or (not first and (opening.text[1:].isupper() or not is_explained(opening)))
            if not is_name and all(map(is_plain, run)):
                continue
            if is_name or (len(run) > 1 and not all(map(is_explained, run))):
                variety = float("inf")
            else:
                variety = FEW_VALUES if all(map(is_explained, run)) else MANY_VALUES
            for end in {run[-1].end, run[-1].end + question[run[-1].end :].startswith((")", ".", "!", "+"))}:
                yield _Phrase(opening.start, end, question[opening.start : end], is_name, variety)


def _within(said: Iterable[words.Word], start: int, end: int) -> list[words.Word]:
    return [word for word in said if start <= word.start < end]
