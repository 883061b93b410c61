"""The rules that set one figure against another: ratios, shares, growth, and figures along time."""

import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from swarm.analyst.data.catalog import Column, Table
from swarm.analyst.language.tokens import Token
from swarm.analyst.planning import implied, relations, timing
from swarm.analyst.planning import plan as p
from swarm.analyst.planning.grammar import Reading, is_quantity, merged, require
from swarm.analyst.planning.plan import Expression, find

# "What share of each shop's orders are late?" is about the late ones, and "each shop's share of late orders" is not.
_A_CLAIM = re.compile(r"(?!.*\b(?:who|that|which|where)\b).*\b(?:is|are|was|were|has|have|had|comes?|came)\b.*", re.I)
_A_CLAIM_OF_TIME = re.compile(r"\b(?:is|are|was|were|comes?|came)(?: \w+ed| made)? (?:in|from|during) (?:the )?$", re.I)
_SIDE = "(condition|table|column|figure|traded)+"


def restricted(figure: Expression, *extra: p.Condition) -> Expression:
    """The same figure, of only the rows that meet more conditions."""
    if isinstance(figure, p.Arithmetic):
        return replace(figure, left=restricted(figure.left, *extra), right=restricted(figure.right, *extra))
    require(isinstance(figure, p.Aggregate | Decimal), "that figure cannot be restricted")
    return replace(figure, conditions=figure.conditions + extra) if isinstance(figure, p.Aggregate) else figure


def ratios(reading: Reading) -> None:
    reading.rewrite("(ratio|share) (figure|table) each (column|table) to (figure|table)", _of_each_to_all)
    reading.rewrite(f"(ratio|share) {_SIDE} to {_SIDE}", _ratio)
    reading.rewrite("column to column ratio", lambda r, *tokens: _ratio(r, tokens[-1], *tokens[:-1]))
    reading.rewrite("table? condition rate", _rate)
    reading.rewrite("(column|figure) share", lambda r, a, b: [b, a] if is_quantity(a) and not r.gap(a, b) else None)
    reading.rewrite(f"(ratio|share) {_SIDE}", _share)


def _measured(side: Sequence[Token]) -> tuple[Expression | None, list[Token]]:
    """What one side of a ratio measures, and the tokens that are left."""
    for token in side:
        if token.kind in ("table", "column", "figure"):
            figure = token.value if is_quantity(token) else implied.count_of(token)
            return figure, [other for other in side if other is not token]
    return None, list(side)


def _quotient(kind: Token, upper: Expression, lower: Expression) -> Expression:
    return p.Percentage(upper, lower) if kind.kind == "share" else p.Arithmetic("/", upper, lower)


def _of_each_to_all(reading: Reading, kind: Token, part: Token, each: Token, group: Token, *rest: Token) -> list[Token]:
    figure, _ = _measured([part])
    require(figure == _measured(rest)[0], "the part is not of the whole")
    return [replace(kind, kind="group_share", value=kind.kind), merged("figure", figure, part), each, group]


def _ratio(reading: Reading, ratio: Token, *rest: Token) -> list[Token]:
    cut = next(place for place, token in enumerate(rest) if token.kind == "to")
    (upper, above), (lower, below) = _measured(rest[:cut]), _measured(rest[cut + 1 :])
    upper, lower = upper or lower, lower or upper
    if upper is None or lower is None:
        raise p.Inexpressible("a ratio of nothing")
    own = [token for token in above if token.kind == "condition"]
    # "Of Italian to French restaurants in Leeds": Leeds holds for both.
    contrasted = set(find(Column, [token.value for token in own]))
    theirs = [token for token in below if token.kind == "condition" and contrasted & set(find(Column, token.value))]
    left = [token for token in above + below if token not in own + theirs]
    if upper == lower and not own and isinstance(upper, p.Aggregate):
        # "Of papers in journals to papers at conferences": each side has a table of its own.
        own, theirs = (
            [replace(t, value=relations.exists(reading, upper.table, [t.value], [])) for t in side if t.kind == "table"]
            for side in (above, below)
        )
        left = [token for token in left if token.kind != "table"]
    require(own or upper != lower, "the two sides of the ratio are the same")
    require(not own or theirs or not any(t.kind == "condition" for t in left) or reading.says("all|total"), "unclear")
    require(not any(token.kind in ("column", "figure") for token in left), "a side of the ratio has two figures")
    if own or p.is_aggregated(upper, lower) or ratio.kind == "share":
        upper = restricted(implied.summary(reading, upper), *(token.value for token in own))
        lower = restricted(implied.summary(reading, lower), *(token.value for token in theirs))
    value = _quotient(ratio, upper, lower)
    return [merged("figure" if p.is_aggregated(value) else "column", value, ratio, rest[-1]), *left]


def _rate(reading: Reading, *tokens: Token) -> Token:
    """The "success rate": the percentage of rows that have the value."""
    test = tokens[-2].value
    whole = p.Aggregate("count", p.tables_of(test)[0])
    return merged("figure", p.Percentage(restricted(whole, test), whole), *tokens)


def _share(reading: Reading, share: Token, *rest: Token) -> list[Token]:
    figure, left = _measured(rest)
    if figure is None or not p.adds_up(whole := implied.summary(reading, figure)):
        raise p.Inexpressible("only totals have shares")
    named = _possible_parts(reading, share)
    is_of_groups = bool(reading.all("each", "by", "top", "most", "grain"))
    is_claimed = _is_claimed(reading, share, named)
    if not named or (is_of_groups and named[-1] not in rest and not is_claimed):
        require(is_of_groups and share.kind == "share", "a share of the whole needs a part")
        return [replace(share, kind="group_share", value="share"), merged("figure", whole, rest[0]), *left]
    # "What share of customers in Peru are active?" asks about the last, unless one comes first: "Peru's share".
    part = named[0] if named[0].start < share.start else named[-1]
    reading.retire(part)
    value = _quotient(share, restricted(whole, part.value), whole)
    return [merged("figure", value, share, rest[0]), *(token for token in left if token is not part)]


def _possible_parts(reading: Reading, share: Token) -> list[Token]:
    """A period narrows the whole, unless it is all that is claimed: "What share of late orders were in 2010?"."""
    periods = [token for token in reading.all("condition") if timing.is_a_period(token.value)]
    others = [token for token in reading.all("condition") if token not in periods]
    claimed = [token for token in periods if _A_CLAIM_OF_TIME.search(reading.question, share.end, token.start)]
    if claimed and all(token.start > share.start for token in others) and not _is_claimed(reading, share, others):
        require(len(claimed) == 1, "a part with two bounds")
        return claimed
    return others or [token for token in periods if isinstance(token.value, p.Test)]


def _is_claimed(reading: Reading, share: Token, named: list[Token]) -> bool:
    return bool(named and _A_CLAIM.fullmatch(reading.question, share.end, named[-1].start))


def for_each_period(reading: Reading, figures: list[Expression], periods: list[Token]) -> list[Expression]:
    """A column for each figure in each period."""
    require(len(figures) == 1 or timing.are_listed(reading, periods), "each figure has a period of its own")
    columns: list[Expression] = []
    for figure in figures:
        dated = implied.time_column(reading, p.tables_of(figure)[0])
        require(dated.is_time, "the table has only years")
        columns += [restricted(figure, p.During(dated, (token.value,))) for token in periods]
    if len(columns) == 2 and reading.take("gap"):
        reading.take("between")
        columns.append(p.Arithmetic("-", columns[1], columns[0], "difference"))
    return columns


def growth(reading: Reading, figure: Expression, home: Table) -> p.Growth:
    """From one period to the next. It takes the question's periods."""
    phrases = tuple(token.value for token in reading.take("period"))
    reading.take("between")
    are_alike = len(phrases) == 2 and all(phrase.fixed and phrase.length == phrases[0].length for phrase in phrases)
    require((len(phrases) < 2 and all(phrase.length for phrase in phrases)) or are_alike, "the periods do not compare")
    column = implied.time_column(reading, home)
    if column.is_time:
        return p.Growth(*(restricted(figure, p.During(column, phrases, side)) for side in (0, 1)))
    require(phrases and all(phrase.fixed and phrase.length.years == 1 for phrase in phrases), "there are only years")
    years = sorted(phrase.fixed.start.year for phrase in phrases)
    years = years if are_alike else [years[0] - 1, years[0]]
    return p.Growth(*(restricted(figure, p.Test(column, "=", (Decimal(year),))) for year in years))


def along_time(
    reading: Reading, figure: Expression, time: Expression | None, others: tuple[Expression, ...]
) -> list[Expression]:
    """The further columns that the question wants beside a figure for each day, month or year."""
    asked = {token.kind: token.value for token in reading.take("running", "moving", "growth", "stepwise")}
    unit = getattr(time, "unit", "year")
    require(not asked or timing.follows_the_calendar(time), "that needs a figure for each day, month or year")
    columns: list[Expression] = []
    if "running" in asked:
        require(p.adds_up(figure), "averages do not add up")
        columns.append(p.Window("running", figure, time, others))
    if "moving" in asked:
        require(isinstance(asked["moving"], int) and asked["moving"] > 1, "a moving average needs a length")
        columns.append(p.Window("moving", figure, time, others, asked["moving"]))
    if "growth" in asked or "stepwise" in asked:
        steps = {(unit, unit): 1, ("year", "month"): 12, ("year", "quarter"): 4}.get(
            (asked.get("stepwise", unit), unit)
        )
        require(steps, "the steps do not fit the periods")
        previous = p.Window("previous", figure, time, others, steps or 1)
        columns += [p.Arithmetic("-", figure, previous, "change"), p.Growth(previous, figure)]
    return columns
