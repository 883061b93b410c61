"""Splits a question into its parts, and says what each needs where its words leave no doubt."""

import re
from typing import Literal

from swarm.analyst.language import vocabulary as vocab
from swarm.analyst.language import words
from swarm.errors import BadInput

Need = Literal["data", "research", "cluster"]

_OPENS_A_QUESTION = "is|are|was|were|does|do|did|has|have|can|could|how|why|what|which|who|whether|tell|say|explain"
_BOUNDARY = re.compile(
    rf"(?<=[?;])\s+|(?<=\w\w[.!])\s+(?=[A-Z])|\s+[-\N{{EN DASH}}\N{{EM DASH}}]+\s+|\N{{EM DASH}}"
    rf"|,?\s+(?:and|but|also)\s+(?:then\s+|also\s+)?(?=(?:{_OPENS_A_QUESTION})\b)"
)
_CALCULATION = vocab.HIGHEST.union(vocab.LOWEST, vocab.BEST, vocab.WORST, vocab.AGGREGATES, ["many", "count"])
_GROWTH = vocab.RISE | vocab.FALL | vocab.CHANGE


MAX_QUESTION_CHARACTERS = 2000
MAX_PARTS = 6


def clean(question: object) -> str:
    text = " ".join(question.replace("\0", " ").split()) if isinstance(question, str) else ""
    if not 0 < len(split(text[:MAX_QUESTION_CHARACTERS])) <= MAX_PARTS or len(text) > MAX_QUESTION_CHARACTERS:
        raise BadInput(
            f"A question is text of up to {MAX_QUESTION_CHARACTERS:,} characters, in 1 to {MAX_PARTS} parts."
        )
    return text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def split(question: str) -> list[str]:
    return [part.strip(" ,;") for part in _BOUNDARY.split(question) if words.split(part)]


def evident_need(clause: str, *, is_first: bool) -> Need | None:
    said = {word.lower for word in words.split(clause)}
    calculates = bool(said & _CALCULATION)
    if said & vocab.CLUSTER and said & {"cluster", "database", "slow", "down"} and not said & vocab.CAUSE:
        return "cluster"
    if is_first and calculates:
        return "data"
    # "Which markets grew?" is about a column, and "did the market grow?" is not.
    outside = said & vocab.OUTSIDE - {"markets"} and not re.search(r"\b(?:by|per|each|which) market\b", clause, re.I)
    if outside or (said & vocab.CAUSE and not is_first and not calculates):
        return "data" if is_first and said & {"our", "we"} and said & _GROWTH and not said & vocab.CAUSE else "research"
    if calculates or said & _GROWTH or any(vocab.concept(word) for word in said):
        return "data"
    return None


def topic(clause: str, *, named: bool = True) -> list[str]:
    """The stems that say which market is meant: saas, in "this year's SaaS market"."""
    said = words.split(clause)
    plain = words.FILLER.union(vocab.CAUSE, vocab.OUTSIDE, ["year's", "wider", "broader", "general", "global", "s"])
    before_market = [
        one for one, after in zip(said, said[1:], strict=False) if after.lower.removesuffix("'s") in vocab.MARKET
    ]
    names = [word for word in said if word.is_name and named]
    return sorted(
        {word.stem for word in before_market + names if word.lower not in plain and not word.text[0].isdigit()}
    )
