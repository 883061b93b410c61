"""Declines a question that names what the data does not hold, before the model can make something of it."""

import calendar
import re

from swarm.analyst.data import values
from swarm.analyst.language import vocabulary as vocab
from swarm.analyst.language.words import listing
from swarm.analyst.planning.plan import Unanswerable
from swarm.analyst.querying.understanding import Understood
from swarm.durable.tools import Tools


async def refuse_what_is_absent(tools: Tools, understood: Understood, *, trusts_the_model: bool) -> None:
    """A total that left out "in Narnia", or gave revenue for profit, would mislead however it was marked."""
    unknown = understood.unknown
    spelt = listing([f"'{token.text}'" for token in unknown[:5]], "or")
    tables = understood.named_tables
    if not tables:
        raise Unanswerable(f"No table that you may read has anything on {spelt or 'this'}.")
    if any(re.match(r"fy(?![a-z])|fiscal", token.text, re.IGNORECASE) for token in unknown):
        raise Unanswerable(
            "Which fiscal year? Name one, as in FY2025. For a name such as FY 2024-25, first say when it begins:"
            " `swarm teach prefer fiscal-year-start April`."
        )
    for name in (token for token in unknown if token.value):
        if name.text in calendar.month_name:
            raise Unanswerable(f"{name.text} of which year? Add the year to the question.")
        if close := await values.similar(tools, understood.catalog, name.text):
            raise Unanswerable(f"No row has '{name.text}'. Did you mean {listing(list(map(repr, close)), 'or')}?")
        if re.search(
            r"\b(?:in|for|from|to|of|at|by|did|does|named|called)(?: the)? \W?$", understood.text[: name.start]
        ):
            raise Unanswerable(f"No row has the value '{name.text}'. Check how the data spells it.")
    lacks_a_measure = any(vocab.concept(token.text) in vocab.MEASURES for token in unknown)
    if lacks_a_measure or (unknown and not trusts_the_model):
        columns = "; ".join(f"{t.name} has {', '.join(c.name for c in t.columns[:20])}" for t in tables[:2])
        raise Unanswerable(
            f"Nothing in your tables matches {spelt}. Table {columns}. Ask in those terms,"
            " or say what the word means with `swarm teach define`."
        )
