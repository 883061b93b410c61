"""The rules for a plural that is no group: it is counted, or it only says which rows are meant."""

import re
from dataclasses import replace

from swarm.analyst.data.catalog import Column
from swarm.analyst.language import vocabulary as vocab
from swarm.analyst.language.tokens import Token
from swarm.analyst.planning import implied
from swarm.analyst.planning.comparisons import restricted
from swarm.analyst.planning.grammar import (
    Reading,
    column_of,
    is_dated_verb,
    is_of_a_number,
    is_plural,
    is_quantity,
    merged,
    require,
)
from swarm.analyst.planning.matching import revenue_of
from swarm.analyst.planning.membership import thing_of

_AFTER_A_PREPOSITION = re.compile(
    r"\b(?:of|for|from|in|on|to|across|among|over|excluding|except|without|than|ignoring|including|counting|did|do)"
    r"(?P<all> all(?: of)?)?(?: the| our)? (?:non-)?$",
    re.IGNORECASE,
)
_AFTER_HAVING = re.compile(r"\b(?:(?:with|without|have|has|had|placed|made)(?: any)?|no) $", re.IGNORECASE)
_OF_A_SIZE = ("over", "above", "under", "below")
_RANKING = ("top", "most", "extreme", "commonest")


def count(reading: Reading) -> None:
    """Before the figures are made."""
    reading.rewrite("table", _as_money)
    reading.rewrite("count condition", _units_of)
    reading.rewrite("(column|table) compare number", _of_that_value)
    reading.rewrite("(most|by|compare number) condition+ (column|table)", _count_of_some)
    if (_is_grouped(reading) or reading.says("vs|versus")) and not reading.all(*_RANKING) and not reading.says("list"):
        reading.rewrite("column|table", _counted_by_itself)


def set_aside(reading: Reading) -> None:
    """The orders of "revenue by country from paid orders" become a `scope`, which `membership` takes."""
    reading.rewrite("column", lambda r, noun: replace(noun, kind="scope") if _only_narrows(r, noun) else None)


def _as_money(reading: Reading, table: Token) -> Token | None:
    """ "Sales by month" and "what were our sales?" ask for an amount, even where `sales` is the table."""
    if not (table.text.lower() in ("sales", "revenues", "expenses", "costs") and revenue_of(table.value)):
        return None
    if reading.all("count", "aggregate") or any(map(is_quantity, reading.tokens)):
        return None
    lead = reading.before(table, "condition", "grain", "period")
    wants_rows = reading.all("compare", "order", *_RANKING) or (
        reading.says("list|show|which|all") and not _is_grouped(reading)
    )
    is_an_amount = (
        lead.kind == "by"
        or (lead.kind == "share" and _is_grouped(reading))
        or (lead.kind in ("start", "ask") and not wants_rows)
    )
    return merged("column", implied.only(revenue_of(table.value)), table) if is_an_amount else None


def _units_of(reading: Reading, how_many: Token, named: Token) -> list[Token] | None:
    """ "How many scones did we sell?"."""
    column, following = getattr(named.value, "operand", None), reading.after(named)
    is_an_attribute = following.kind in ("column", "table") and not reading.gap(named, following)
    if is_an_attribute or not (isinstance(column, Column) and is_plural(named)):
        return None
    is_a_products_name = column in column.table.labels and implied.is_merchandise(Token("table", column.table))
    if not (is_a_products_name or column.concept in ("product", "category")):
        return None
    require(reading.all("traded"), "units, but not those that were sold")
    return [merged("figure", implied.units_sold(reading, named), how_many), named]


def _of_that_value(reading: Reading, noun: Token, compare: Token, number: Token) -> list[Token] | None:
    """ "Orders over 5,000"."""
    is_a_sale = revenue_of(noun.value) if noun.kind == "table" else getattr(noun.value, "concept", None) == "order"
    is_whole = not reading.gap(noun, compare) and reading.after(number).kind in (
        "stop",
        "period",
        "condition",
        "by",
        "each",
    )
    if not (is_a_sale and is_whole and _is_a_noun(noun) and is_plural(noun) and compare.text.lower() in _OF_A_SIZE):
        return None
    return [noun, merged("column", implied.figure(reading), compare), compare, number]


def _counted_by_itself(reading: Reading, noun: Token) -> list[Token] | None:
    """As in "customers by country" and "revenue and orders per month"."""
    if not (_is_a_noun(noun) and is_plural(noun)):
        return None
    previous = reading.before(noun, "condition", "grain")
    says_more = reading.all("ask", "count", "aggregate", "order", "direction", "growth")
    is_bare = previous.kind == "start" and not (says_more or any(map(is_quantity, reading.tokens)))
    is_beside_an_amount = (previous.kind == "and" and is_quantity(reading.before(previous))) or (
        previous.kind in ("start", "ask")
        and reading.after(noun).kind == "and"
        and is_quantity(reading.after(noun, "and"))
    )
    if is_bare or (is_beside_an_amount and vocab.concept(noun.text.lower()) == "order"):
        return [merged("figure", implied.count_of(noun), noun)]
    return None


def _count_of_some(reading: Reading, lead: Token, *rest: Token) -> list[Token] | None:
    """ "The fewest open orders". The condition goes into the count, so that those with none stay in the ranking."""
    *numbers, noun = [token for token in rest if token.kind != "condition"]
    tests = [token for token in rest if token.kind == "condition"]
    is_one_phrase = not (reading.gap([lead, *numbers][-1], tests[0]) or reading.gap(tests[-1], noun))
    is_sold = reading.all("traded") and implied.is_merchandise(noun)
    if is_sold or not (is_one_phrase and _is_a_noun(noun) and is_plural(noun)):
        return None
    if lead.kind == "most" and not is_of_a_number(lead):
        return None
    ranked = reading.before(lead)
    if lead.kind == "by" and not (reading.all("top") and _is_a_noun(ranked) and not reading.gap(ranked, lead)):
        return None
    figure = restricted(implied.count_of(noun), *(token.value for token in tests))
    return [lead, *numbers, merged("figure", figure, *tests, noun)]


def _only_narrows(reading: Reading, noun: Token) -> bool:
    if not (_is_a_noun(noun) and is_plural(noun)) or noun.value.is_time:
        return False
    first = noun  # of its phrase
    while (previous := reading.before(first)).kind == "condition" and not reading.gap(previous, first):
        first = previous
    said, earlier = reading.question[: first.start], reading.tokens[: reading.tokens.index(first)]
    has_an_owner = _has_a_head(reading, earlier) or any(each.kind in ("scope", "figure") for each in earlier)
    if first is not noun and has_an_owner and _AFTER_HAVING.search(said):  # "customers with open orders"
        return True
    preposition = _AFTER_A_PREPOSITION.search(said)
    following = next((each for each in reading.tokens if each.start >= noun.end and not _is_a_verb(each)), noun)
    is_described = first is not noun or following.kind in ("condition", "period", "periods", "not")
    if not earlier:
        is_set_off = following.text == ":" or (is_quantity(following) and not reading.gap(noun, following))
        return bool(is_described and (preposition or is_set_off)) and _sets_the_scene(reading, noun)
    if not preposition or (previous.kind == "to" and reading.all("ratio", "share")):
        return False
    return _is_a_figures_source(reading, noun, earlier, is_described=is_described, is_all=bool(preposition["all"]))


def _is_a_figures_source(
    reading: Reading, noun: Token, earlier: list[Token], *, is_described: bool, is_all: bool
) -> bool:
    """As in "revenue from paid orders", unlike "the prices of products" or "the best among products"."""
    figures = [each for each in earlier if _has_an_amount(each) or each.kind in ("growth", "amount")]
    is_ranking = bool(reading.all(*_RANKING))
    if _has_a_head(reading, earlier) and (figures or is_ranking):
        return is_described or is_all
    if not figures or is_ranking or reading.says("list"):
        return False
    if _is_grouped(reading):
        return is_described or is_all
    is_one_figure = figures[0].kind != "column" or implied.is_additive(figures[0].value)
    is_alone = not any(map(_is_a_noun, earlier))
    return is_one_figure and is_alone and (reading.says("across|total") or bool(thing_of(noun) and is_described))


def _sets_the_scene(reading: Reading, noun: Token) -> bool:
    """As in "for paid orders, which country had the highest revenue?"."""
    later = reading.tokens[reading.tokens.index(noun) + 1 :]
    has_a_figure = any(is_quantity(each) or each.kind in _RANKING for each in later)
    has_its_own_rows = _is_grouped(reading) or _has_a_head(reading, later)
    is_one_figure = not any(map(_is_a_noun, later)) and noun.value.concept == "order" and not reading.all(*_RANKING)
    return has_a_figure and not reading.says("list") and (has_its_own_rows or is_one_figure)


def _has_a_head(reading: Reading, tokens: list[Token]) -> bool:
    """Unlike "the customer and the amount of open orders", where both are shown for each order."""
    nouns = list(filter(_is_a_noun, tokens))
    return bool(nouns) and not (reading.after(nouns[-1]).text.lower() == "and" and reading.after(nouns[-1]) in tokens)


def _is_grouped(reading: Reading) -> bool:
    units = [reading.after(token) for token in reading.all("each", "by")]
    return bool(reading.all("grain")) or any(_is_a_noun(unit) and not is_plural(unit) for unit in units)


def _is_a_noun(token: Token) -> bool:
    return token.kind == "table" or bool(column_of(token) and not is_quantity(token) and not is_dated_verb(token))


def _has_an_amount(token: Token) -> bool:
    return is_quantity(token) or (token.kind == "condition" and implied.is_additive(token.value))


def _is_a_verb(token: Token) -> bool:
    return token.kind == "traded" or is_dated_verb(token)
