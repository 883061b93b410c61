"""Ties the words of a question to a table's columns and values, and notes which words tie to nothing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date

from swarm.analyst import catalog
from swarm.analyst.catalog import Table
from swarm.analyst.language import cues as cue_reader
from swarm.analyst.language import vocabulary as vocab
from swarm.analyst.language import words
from swarm.analyst.language.cues import Cues
from swarm.analyst.language.words import Word, name_parts, stem
from swarm.durable.tools import Tools

MAX_TABLES = 3
MAX_VALUE_WORDS = 8

# How well a word fits a name: all of it, its main part, a synonym of that, or only a qualifier.
WHOLE, MAIN, SYNONYM, QUALIFIER = 4, 3, 2, 1


@dataclass
class Mention:
    word: Word
    columns: list[str]
    fit: int


@dataclass
class Value:
    start: int  # in the question
    column: str
    value: str


@dataclass
class Grounding:
    question: str
    table: Table
    cues: Cues
    values: list[Value]
    mentions: list[Mention] = field(default_factory=list)
    table_words: list[Word] = field(default_factory=list)
    takings_words: list[Word] = field(default_factory=list)  # "revenue", of a table with quantities and prices
    unknown: list[Word] = field(default_factory=list)

    @property
    def score(self) -> int:
        mentioned = [mention.word for mention in self.mentions if mention.fit >= MAIN]
        named_table = WHOLE + 1 if any(word not in mentioned for word in self.table_words) else 0
        fits = [mention.fit for mention in self.mentions] + [SYNONYM] * len(self.takings_words[:1])
        has_dates = any(column.is_time for column in self.table.columns)
        lacks_dates = bool(self.cues.periods or self.cues.growth) and not has_dates
        found = len({value.start for value in self.values})
        return sum(fits) + named_table + WHOLE * (found - len(self.unknown) - lacks_dates)


async def ground(tools: Tools, question: str, today: date) -> list[Grounding]:
    """The tables that fit the question best. More than one is a tie."""
    entries = (await tools.call("list_tables"))["tables"]
    terms = cue_reader.read(question, today).terms

    def rough_score(entry: dict[str, list[str]]) -> int:
        names = [*entry["columns"], str(entry["name"])]
        return sum(max(_fit(term, name, terms) for name in names) for term in terms)

    groundings = []
    for entry in sorted(entries, key=rough_score, reverse=True)[:MAX_TABLES]:
        table = await catalog.describe(tools, entry)
        grounding = link(question, table, [], today)
        if phrases := _possible_values(grounding):
            grounding = link(question, table, await catalog.find_values(tools, table, phrases), today)
        groundings.append(grounding)
    best = max((grounding.score for grounding in groundings), default=0)
    return [grounding for grounding in groundings if grounding.score == best]


def link(question: str, table: Table, found: Sequence[tuple[str, str]], today: date) -> Grounding:
    values, rest = _place_values(question, found)
    cues = cue_reader.read(rest, today)
    grounding = Grounding(question, table, cues, values)
    said = words.split(rest)
    for term in cues.terms:
        fits = {column.name: _fit(term, column.name, said) for column in table.columns}
        best = max(fits.values(), default=0)
        table_fit = _fit(term, table.name, said)
        if table_fit >= MAIN:
            grounding.table_words.append(term)
        if _names_table(term, rest, table) and not any(c.is_measure and fits[c.name] >= MAIN for c in table.columns):
            continue
        if _means_units(term, rest) and (quantities := table.measures_of("quantity")):
            grounding.mentions.append(Mention(term, quantities, SYNONYM))
        elif best < SYNONYM and vocab.concept(term.text) == "revenue" and table.takings:
            grounding.takings_words.append(term)
        elif best >= SYNONYM or (best and table_fit < SYNONYM):
            grounding.mentions.append(Mention(term, [name for name, fit in fits.items() if fit == best], best))
        elif table_fit == 0 and term.stem not in ("row", "entri"):
            grounding.unknown.append(term)
    return grounding


def _means_units(term: Word, text: str) -> bool:
    """Items are units in "the most items", and products in "which items"."""
    return term.lower in ("items", "goods") and bool(re.search(r"(?:most|fewest|many|of|total) $", text[: term.start]))


def _names_table(term: Word, text: str, table: Table) -> bool:
    points_at_it = re.search(r"(?i)\b(?:in|from) $", text[: term.start]) or text[term.end :].startswith(
        (" table", " data")
    )
    return term.lower == table.name.lower() and bool(points_at_it)


def _fit(term: Word, name: str, said: Sequence[Word]) -> int:
    stems = list(map(stem, vocab.main_parts(name)))
    if term.lower == name.lower():
        return WHOLE
    if term.stem in stems and set(stems) <= {word.stem for word in said}:
        return WHOLE if len(stems) > 1 else MAIN
    if term.stem in stems[-1:]:
        return MAIN
    if vocab.concept(term.text) and vocab.concept(term.text) == vocab.concept_of_column(name):
        return SYNONYM
    return QUALIFIER if term.stem in map(stem, name_parts(name)) else 0


def _possible_values(grounding: Grounding) -> set[str]:
    """Each run of words with a name, a number or a word that no column explains."""
    said = words.split(grounding.question)
    unexplained = {word.start for word in grounding.unknown} | {
        m.word.start for m in grounding.mentions if m.fit < MAIN
    }
    unexplained |= {word.start for word in said if word.is_name or word.text in grounding.cues.beyond}
    # "Shipped" may be just a verb, or a status.
    unexplained |= {word.start for word in said if word.lower.endswith(("ed", "paid", "sold"))}
    return {
        grounding.question[run[0].start : run[-1].end].lower().removesuffix("'s")
        for start in range(len(said))
        for size in range(1, MAX_VALUE_WORDS + 1)
        if (run := said[start : start + size]) and any(word.start in unexplained for word in run)
    }


def _place_values(question: str, found: Sequence[tuple[str, str]]) -> tuple[list[Value], str]:
    """Longer values first, so that New York is not also York."""
    values, rest = [], question
    for phrase in sorted({value.strip().lower() for _, value in found}, key=lambda text: (-len(text), text)):
        for match in re.finditer(rf"(?<!\w){re.escape(phrase)}(?!\w)", rest, re.IGNORECASE):
            values += [
                Value(match.start(), column, value) for column, value in found if value.strip().lower() == phrase
            ]
            rest = words.blank(rest, *match.span())
    return values, rest
