"""What a question asks for, as far as its wording alone settles that."""

import re
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

from swarm.analyst.language import periods, words
from swarm.analyst.language import vocabulary as vocab
from swarm.analyst.language.words import FILLER, Word

Direction = Literal["highest", "lowest"]

_COMPARISON = re.compile(r"\b(?:over|at least|at most|up to)\s+\W?\d|[<>=]|\b(?:top|bottom)\s+\d+\s*%", re.IGNORECASE)
_AGAINST_THE_PERIOD_BEFORE = re.compile(
    r"\b(?:compared (?:with|to)|versus|vs\.?|against|relative to|than) (?:the )?"
    r"(?:(?:previous|prior|preceding)(?: \w+[- ](?:months?|years?|quarters?|weeks?|days?)| period| half)?"
    r"|[\w -]{3,20}? (?:before|prior|earlier)(?: that| them| it)?)\b",
    re.IGNORECASE,
)


@dataclass
class Cues:
    periods: list[periods.Phrase]
    direction: Direction | None = None
    limit: int | None = None
    growth: bool = False
    aggregate: str | None = None
    counting: bool = False
    grain: Word | None = None
    negations: list[Word] = field(default_factory=list)
    # What no plan can express.
    beyond: list[str] = field(default_factory=list)
    # The words that must name something in the data, and the one that follows "how many" or "most".
    terms: list[Word] = field(default_factory=list)
    counted: Word | None = None


# Each becomes one word (None: its first), padded so that the others keep their places.
_IDIOMS = [
    (r"(?:went|gone|go|goes|going|is|are|was|were|trending|trended) up(?! to)", "rose"),
    (r"(?:went|gone|go|goes|going|is|are|was|were|trending|trended) down(?! to)", "fell"),
    (r"(?:growth|increase) (?:rates?|trends?|speed)|(?:rates?|speed|pace) of (?:growth|increase)", "growth"),
    (r"(?:fastest|quickest|slowest|highest) (?:rates?|speed)", None),
    (r"(?:add|added|sum|summed) up", "sum"),
    (r"(?:break|broken)(?: \w+)? down|so far|in (?:descending )?order|(?:our|the) business", ""),
]


def _without_idioms(text: str) -> str:
    for pattern, word in _IDIOMS:
        for match in re.finditer(rf"\b(?:{pattern})\b", text, re.IGNORECASE):
            plain = match[0].split()[0] if word is None else word
            text = text[: match.start()] + plain.ljust(len(match[0])) + text[match.end() :]
    return text


def read(text: str, today: date) -> Cues:
    text = _without_idioms(text)
    if vocab.RISE.union(vocab.FALL, vocab.CHANGE) & {word.lower for word in words.split(text)}:
        text = _AGAINST_THE_PERIOD_BEFORE.sub(lambda match: "~" * len(match[0]), text)  # growth means that anyway
    phrases, text = periods.find(text, today)
    cues = Cues(phrases, beyond=_COMPARISON.findall(text))
    all_words = words.split(text)
    numbers = []
    about_to_count = False
    for before, word in zip([None, *all_words], all_words, strict=False):
        lower, previous = word.lower, before.lower if before else ""
        if lower in vocab.AGGREGATES:
            if cues.aggregate not in (None, vocab.AGGREGATES[lower]):
                cues.beyond.append(lower)
            cues.aggregate = vocab.AGGREGATES[lower]
        elif lower in vocab.COUNTING or (previous, lower) == ("how", "many"):
            cues.counting = about_to_count = True
        elif lower in vocab.GRAINS:
            cues.grain = word
        elif lower in vocab.NEGATION:
            cues.negations.append(word)
        elif lower in vocab.BEYOND_A_PLAN:
            cues.beyond.append(lower)
        elif word.text[0].isdigit() or (word.integer and (lower != "one" or previous in ("top", "bottom"))):
            numbers.append(word)
        elif lower in ("most", "fewest", "least"):
            about_to_count = True
        elif lower not in FILLER and lower not in _RANKING_AND_GROWTH:
            cues.terms.append(word)
            if about_to_count:
                cues.counted, about_to_count = word, False
    _read_ranking(cues, {word.lower for word in all_words}, numbers)
    return cues


_RANKING_AND_GROWTH = vocab.HIGHEST.union(
    vocab.LOWEST, vocab.BEST, vocab.WORST, vocab.RISE, vocab.FALL, vocab.CHANGE, vocab.PERCENT, ["fast"]
)


def _read_ranking(cues: Cues, said: set[str], numbers: list[Word]) -> None:
    falling = bool(said & vocab.FALL)
    cues.growth = falling or bool(said & (vocab.RISE | vocab.CHANGE))
    high, low = bool(said & vocab.HIGHEST), bool(said & vocab.LOWEST)
    if high and low and not said & (vocab.HIGHEST - {"top", "most"}) and "bottom" not in said:
        high = False  # "the top three slowest"
    if falling:
        high, low = low, high
    high, low = high or bool(said & vocab.BEST), low or bool(said & vocab.WORST)
    if high and low and said & vocab.WORST and not said & vocab.BEST and not falling:
        high = False  # "the top three worst"
    if (high and low) or (falling and said & vocab.RISE - {"growth"}):
        cues.beyond.append("both ends of a ranking")
    elif high or low:
        cues.direction = "highest" if high else "lowest"
    if cues.direction and numbers and numbers[0].integer:
        cues.limit = numbers.pop(0).integer
    cues.beyond += [number.text for number in numbers if number.integer is None or number.integer != cues.limit]
    if not cues.growth:
        cues.beyond += sorted(said & vocab.PERCENT)
