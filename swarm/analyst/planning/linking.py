"""Cuts a question into phrases, each with the ways in which it can be read: as grammar, a table, a column, a value."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from swarm.analyst.data.catalog import Catalog, Table
from swarm.analyst.data.values import FEW_VALUES, MANY_VALUES, Value
from swarm.analyst.language import periods, tokens, words
from swarm.analyst.language import vocabulary as vocab
from swarm.analyst.language.tokens import Token
from swarm.analyst.language.words import Word
from swarm.analyst.planning import matching, units
from swarm.analyst.planning.grammar import is_dated_verb, is_quantity
from swarm.analyst.planning.headings import OPERATORS
from swarm.analyst.planning.matching import LAST_PART, OTHER_PART, SYNONYM
from swarm.analyst.planning.plan import Arithmetic, Test

Slot = list[Token]  # the readings of one phrase, the cheapest first

MAX_NAME_WORDS = 5
IGNORED_VERB = 1.35  # the cost of passing over a verb that does match a name

_RANK = re.compile(r"\b(?:\w{3,}est|best|many|top \w+|\d+)\s+$", re.IGNORECASE)
_PLURAL = re.compile(r"\s+\w{3,}s\b")
_BEFORE_A_NOUN = re.compile(
    r"(?:\b(?:the|each|every|by|per|and|which|what|their|its|of|top \w+|average|total)|,) $", re.I
)
_OF_ROWS = re.compile(r"\b(?:rows|records|entries|table)\b", re.IGNORECASE)
_IN_A_LIST = re.compile(r",| and\b| or\b|/")
_PASSIVE = re.compile(r"(?:^|\b(?:is|are|was|were|we|of|for|most|fewest|excluding|vs|how many) )$", re.IGNORECASE)
_OF_A_STATUS = re.compile(r" (?:to\b|(?!across\b|less\b)\w{3,}s\b)", re.IGNORECASE)
_BEFORE_A_VERB = re.compile(r"\b(?:did|do|does|we|they)\b", re.IGNORECASE)


def link(question: str, catalog: Catalog, values: Sequence[Value], now: periods.Calendar) -> list[Slot]:
    """From left to right, always the longest phrase that has a reading."""
    said = words.split(question)
    readings: defaultdict[tuple[int, int], Slot] = defaultdict(list)
    for token in [*tokens.read(question, now), *_values(question, values), *_names(question, said, catalog)]:
        readings[token.start, token.end].append(token)
    for word in said:
        readings[word.start, word.end] += [*_opposite_flags(word, catalog), *_prices(question, word, catalog)]
        readings[word.start, word.end] += _creation_dates(word, catalog)
        readings[word.start, word.end] = _as_a_plain_word(question, word, readings[word.start, word.end])
    slots, reached = [], 0
    for start, end in sorted(readings, key=lambda span: (span[0], -span[1])):
        if start >= reached:
            names_rows = _OF_ROWS.search(question) or question[:start].lower().endswith((" per ", " each "))
            slots.append(_pruned(readings[start, end], names_rows=bool(names_rows)))
            reached = end
    return [_before_a_period(_status_or_fall(question, slot), slots[place + 1 :]) for place, slot in enumerate(slots)]


def unknown(question: str, slots: Sequence[Slot]) -> list[Token]:
    """The runs of words that have no reading. After "starts with", any word will do."""
    runs: list[Token] = []
    for before, (token, *_) in zip([[Token("stop")], *slots], slots, strict=False):
        if token.kind not in ("unknown", "text") or before[0].kind == "like" or tokens.is_sought(question, token):
            continue
        if token.kind == "text":
            runs.append(Token("unknown", True, token.value, token.start + 1, token.end - 1))
        elif runs and token.start - runs[-1].end <= 1 and token.value == runs[-1].value:
            runs[-1] = replace(runs[-1], text=question[runs[-1].start : token.end], end=token.end)
        else:
            runs.append(token)
    return runs


def _pruned(slot: Slot, *, names_rows: bool) -> Slot:
    # A table that is named for a measure, such as `revenue`, stands for that measure.
    measured = [t.value.table for t in slot if t.kind == "column" and getattr(t.value, "is_measure", False)]
    if not names_rows and vocab.concept(slot[0].text) in vocab.MEASURES and not slot[0].text.endswith("s"):
        slot = [token for token in slot if token.kind != "table" or token.value not in measured]
    if slot[0].text.lower() == "bookings":  # money to a software firm, and rows to a hotel
        slot = [token for token in slot if token.kind == "table"] or slot
    if any(token.kind == "column" and token.cost <= 0 and is_quantity(token) for token in slot):
        slot = [replace(token, cost=token.cost + SYNONYM * (token.kind == "value")) for token in slot]
    if len(slot) > 1:
        slot = [token for token in slot if token.kind != "text"]
    if any(token.kind == "table" and token.cost <= 0 for token in slot):
        slot = [token for token in slot if token.kind != "column" or token.cost < LAST_PART]
        slot = [token for token in slot if token.kind != "table" or token.cost <= 0]
    cheapest = {(token.kind, token.value): token for token in sorted(slot, key=lambda token: -token.cost)}
    return sorted(cheapest.values(), key=lambda token: token.cost)


def _status_or_fall(question: str, slot: Slot) -> Slot:
    """Where the data has a status 'Declined', "declined payments" means it, and "revenue declined" does not."""
    statuses, falls = ([token for token in slot if token.kind == kind] for kind in ("value", "growth"))
    if not (statuses and falls):
        return slot
    is_passive = _PASSIVE.search(question[: slot[0].start])
    return statuses if is_passive or _OF_A_STATUS.match(question, slot[0].end) else falls


def _before_a_period(slot: Slot, later: Sequence[Slot]) -> Slot:
    """ "Solved in May" is about the date of that name, whatever the status is now."""
    following = next((each[0] for each in later if each[0].kind not in ("filler", "compare", "between")), None)
    return (list(filter(is_dated_verb, slot)) if following and following.kind == "period" else []) or slot


def _creation_dates(word: Word, catalog: Catalog) -> Iterator[Token]:
    for column in catalog.columns if word.lower in vocab.CREATING_VERBS else []:
        if column in column.table.dates[:1] and "created" in column.words:
            yield Token(
                "column", column, word.text, word.start, word.end, OTHER_PART, f"'{word.text}' was read as {column}."
            )


def _as_a_plain_word(question: str, word: Word, slot: Slot) -> Slot:
    """An unknown word's value says whether it is a name."""

    def token(kind: str, cost: float = 0) -> Token:
        return Token(kind, word.is_name, word.text, word.start, word.end, cost)

    is_noun = bool(_BEFORE_A_NOUN.search(question[: word.start]))
    if word.lower in vocab.TRADING_VERBS:
        kept = [each for each in slot if each.kind != "table" and not getattr(each.value, "is_identifier", False)]
        return [*kept, token("traded", SYNONYM)]
    if any(each.kind not in ("table", "column", "value") for each in slot):
        if any(each.kind in ("extreme", "first", "to") for each in slot) and not _IN_A_LIST.match(question, word.end):
            slot = [each for each in slot if each.kind != "column" or each.cost <= 0]  # "last" is no `last_name`
        # Before another word, "total" is seldom the column of that name.
        is_attribute = word.lower in vocab.AGGREGATES and re.match(r" (?!by|for|in|per|of)\w", question[word.end :])
        slot = [replace(each, cost=each.cost + bool(is_attribute and each.kind == "column")) for each in slot]
        return slot + [token("filler", 0.3)] * (word.lower == "one" or (word.stem == "rank" and not word.start))
    if word.lower in words.FILLER or (word.lower in ("number", "numbers") and not is_noun):
        # "Company" may be a column, but "is" does not mean `is_open`.
        slot = [each for each in slot if each.cost < SYNONYM and (is_noun or each.kind != "column")]
        return [*slot, token("filler", IGNORED_VERB * bool(slot))]
    if word.stem in vocab.LINKING_VERBS and not word.is_name and not _is_a_modifier(question, word):
        is_past = word.lower.endswith(("ed", "en")) or not word.lower.startswith(word.stem[:3])
        is_a_name = any(each.cost < SYNONYM for each in slot) and not is_past
        is_make = word.lower in ("make", "place") and _BEFORE_A_VERB.search(question[: word.start])
        if is_past or (not is_noun and (is_make or not is_a_name)):
            slot = [each for each in slot if getattr(each.value, "kind", "") != "text"]
            is_dated = any(getattr(each.value, "is_time", False) for each in slot)
            return [*slot, token("filler", IGNORED_VERB * (bool(slot) + is_dated))]
    return slot or [token("unknown")]


def _is_a_modifier(question: str, word: Word) -> bool:
    """In "the 5 largest trade accounts", a word that could be a verb says which accounts."""
    is_inflected = word.lower.endswith(("s", "ed", "ing"))
    return not is_inflected and bool(_RANK.search(question[: word.start]) and _PLURAL.match(question, word.end))


def _opposite_flags(word: Word, catalog: Catalog) -> Iterator[Token]:
    """ "Closed" is `is_open` being false, and "inactive" `is_active`."""
    opposite = vocab.OPPOSITES.get(word.lower) or re.sub(r"^(?:un|in|non)", "", word.lower)
    for column in catalog.columns:
        if column.is_flag and opposite != word.lower and column.core == (opposite,):
            yield Token("value", Test(column, "=", (column.flag(False),)), word.text, word.start, word.end)


def _prices(question: str, word: Word, catalog: Catalog) -> Iterator[Token]:
    """What a thing "costs" is its price, whereas "the cost" is what it cost us."""
    is_compared = re.match(r" (?:more|less|over|under|above|below|at |the (?:most|least))", question[word.end :])
    if word.stem == "cost" and not _BEFORE_A_NOUN.search(question[: word.start]):
        for table in catalog.tables if is_compared or re.match(r"(?i)how much do", question) else []:
            for price in table.measures_of("price"):
                note = f"'{word.text}' was read as {price}."
                yield Token("column", price, word.text, word.start, word.end, SYNONYM, note)


def _values(question: str, values: Sequence[Value]) -> Iterator[Token]:
    for value in values:
        text = question[value.start : value.end]
        if units.is_unit(text.lower()) and re.search(r"\d ?$", question[: value.start]):
            continue  # 100 MB, and not Manitoba
        stored = words.listing([f"'{each}'" for each in value.stored], "or")
        note = f"'{text}' is not in the data as such, and was read as {stored} in {value.column}."
        cost = 0.1 * (value.variety > FEW_VALUES) + 0.7 * (value.variety > MANY_VALUES) + 0.5 * value.is_substitute
        # A name is likelier that of a row than a word in some other large column.
        rivals = [other.column for other in values if other[:2] == value[:2] and other.column is not value.column]
        is_a_rows_name = any(each in each.table.labels and each.table.is_referenced for each in rivals)
        cost += 0.7 * (is_a_rows_name and value.variety > MANY_VALUES and value.column not in value.column.table.labels)
        is_half_a_name = value.column in value.column.table.labels and len(value.column.table.labels) > 1
        if not value.is_substitute:
            others = [
                str(each) for each in rivals if each.core[-1:] != value.column.core[-1:] or each.core == ("name",)
            ]
            note = f"'{text}' was sought in {value.column}. It is also in {words.listing(others[:3])}." * (
                bool(others) and not is_half_a_name
            )
        test = Test(value.column, "in", value.stored)
        is_quoted = bool(tokens.QUOTATION.fullmatch(question, max(value.start - 1, 0), value.end + 1))
        start, end = value.start - is_quoted, value.end + is_quoted
        yield Token("value", test, text, start, end, cost, note)


def _names(question: str, said: Sequence[Word], catalog: Catalog) -> Iterator[Token]:
    for first, opening in enumerate(said):
        for closing in said[first : first + MAX_NAME_WORDS]:
            text = question[opening.start : closing.end]
            parts = tuple(part for part in words.name_parts(text.replace("'s", "")) if part not in ("of", "the"))
            if not parts or re.search(r"[^\w' -]", text) or {opening.lower, closing.lower} & {"of", "the"}:
                continue
            ends_in_a_verb = closing.lower.endswith("ed") and closing.stem in vocab.LINKING_VERBS
            must_be_exact = (
                opening != closing and closing.lower in words.FILLER and closing.lower not in ("company", "time")
            )
            for table in catalog.tables:
                for kind, value, cost in matching.readings(text, parts, table):
                    if must_be_exact and (cost > 0 or (kind == "column" and closing.lower not in ("to", "by"))):
                        continue
                    # "Employees hired" are rows, and no column.
                    is_of_rows = set(map(words.stem, parts[:-1])) <= set(map(words.stem, table.words))
                    if opening != closing and ends_in_a_verb and (is_of_rows or getattr(value, "kind", "") == "text"):
                        continue
                    is_a_state = getattr(value, "is_flag", False) or closing.lower in ("due", "paid")
                    if (
                        opening != closing
                        and is_a_state
                        and opening.lower == table.words[-1] != words.stem(opening.text)
                    ):
                        continue  # so are "invoices due"
                    if getattr(value, "is_time", False) and cost >= SYNONYM + OTHER_PART and not text.endswith("ed"):
                        continue  # an "order" is no `invoice_date`
                    is_loose = cost >= SYNONYM and opening.stem not in vocab.LINKING_VERBS
                    note = f"'{text}' was read as {spelt(value)}." * is_loose
                    yield Token(kind, value, text, opening.start, closing.end, cost, note)


def spelt(value: object) -> str:
    if isinstance(value, Arithmetic):
        return f"{value.left} {OPERATORS[value.operator]} {value.right}"
    return f"table {value.name}" if isinstance(value, Table) else str(value)
