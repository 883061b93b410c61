"""Periods as people name them, and the dates that they come to."""

import calendar
import re
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from itertools import pairwise
from typing import NamedTuple

from dateutil.relativedelta import relativedelta
from pydantic import BaseModel

from swarm.analyst.language.words import NUMBER_WORDS, blank

DAY = timedelta(days=1)
_MONTHS = {
    name.lower(): number
    for names in (calendar.month_name, calendar.month_abbr)
    for number, name in enumerate(names)
    if name
}
_UNIT_MONTHS = {"month": 1, "quarter": 3, "half": 6, "year": 12}
_ORDINALS = {"first": 1, "1st": 1, "second": 2, "2nd": 2, "third": 3, "3rd": 3, "fourth": 4, "4th": 4, "last": 0}

_COUNT = rf"\d{{1,3}}|{'|'.join(NUMBER_WORDS)}"
_UNIT = "day|week|month|quarter|year"
_BACK = r"past|last|previous|preceding|prior|trailing|latest|most\ recent|recent"
_YEAR = r"(?:19|20)\d\d"
_DASH = r"\s*[-\N{EN DASH}]\s*"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DAYS = rf"{_DAY}(?:{_DASH}{_DAY})?"
_FISCAL = r"(?:fiscal|financial)\s+(?:year\s+)?|fy\s?"
_FISCAL_YEAR = rf"{_YEAR}(?:(?:{_DASH}|/)(?:19|20)?\d\d)?"
_MONTH = "|".join(_MONTHS)
_OF_YEAR = r"(?:\s+(?:of|in))?,?\s+(?:the\s+year\s+)?"
# As in "February, March and April 2026", where one year serves them all.
_YEARLESS = rf"[qh][1-4]|(?:{_MONTH})\.?(?:\s+{_DAY})?|{_DAY}\s+(?:{_MONTH})"
_JOINER = rf"{_DASH}|,\s*|,?\s+(?:and|or|to|through|until|vs\.?|versus|compared\s+(?:to|with))\s+(?:in\s+)?"
_ONWARDS = re.compile(rf"{_DASH}|\s+(?:to|through|until)\b", re.IGNORECASE)
_CONTRAST = re.compile(r"\b(?:compar|differ|ratio\b)", re.IGNORECASE)
_PHRASE = re.compile(
    rf"""\b(?:
      (?:
          (?:{_BACK})\s+(?P<half>half[- ](?:a\s+)?year|half\s+of\s+(?:the|a)\s+year)
        | (?:(?:{_BACK})\s+(?P<count>{_COUNT})|(?:over|in|during)\s+(?P<bare>{_COUNT}))
          [- ](?P<full>(?:full|whole|complete|calendar)\s)?(?P<unit>{_UNIT})s?
        | (?P<adjective>{_COUNT})-(?P<adjective_unit>{_UNIT})(?!\s+(?:moving|rolling))
        | (?:the\s+last|past|trailing|latest|most\ recent)\s+(?P<rolling>{_UNIT})(?!\s+(?:of|in)\s+\d)
      )
      (?:,?\s+\(?(?:
          (?P<whole>(?:excluding|not\ including)\s+(?:the\s+current|this)\s+(?:{_UNIT})|excluding\s+today)
        | (?P<with_today>(?:including|inclusive\s+of)\s+today(?:'s\s+date)?)
        | (?:including|inclusive\s+of)\s+(?:{_COUNT})\s+(?:{_UNIT})s?\s+ago
      ))?
      | (?:(?P<ordinal>{"|".join(_ORDINALS)})\s+(?P<part>quarter|half)|(?P<letter>[qh])(?P<index>[1-4]))
        {_OF_YEAR}(?:(?:{_FISCAL})(?P<part_fiscal>{_FISCAL_YEAR})|(?P<part_year>{_YEAR}))
      | (?P<which>this|last|previous|current|next)\s+(?P<fiscal>(?:fiscal|financial)\s+)?
        (?P<calendar>week|month|quarter|year)(?:'s)?
      | (?P<to_date>year[- ]to[- ]date|ytd)
      | (?P<day>today|yesterday)
      | (?P<iso>{_YEAR}-\d\d-\d\d)
      | (?:(?P<days_first>{_DAYS})\s+(?:of\s+)?)?(?P<month>{_MONTH})\.?
        (?:\s+(?P<days_second>{_DAYS}))?{_OF_YEAR}(?P<month_year>{_YEAR})
      | (?P<opening>{_YEARLESS})
        (?=(?:(?:{_JOINER})(?P<closing>{_YEARLESS})){{1,11}}{_OF_YEAR}(?P<closing_year>{_YEAR})\b)
      | (?:{_FISCAL})(?P<fiscal_year>{_FISCAL_YEAR})
      | (?:(?:calendar\s+)?year\s+)?(?P<year>{_YEAR})(?![.,]\d)
    )\b""",
    re.IGNORECASE | re.VERBOSE,
)


class Period(BaseModel, frozen=True):
    start: date
    end: date  # the first day after it

    def __str__(self) -> str:
        if self.start == date.min:
            return f"up to {self.end - DAY}"
        return f"{self.start} onwards" if self.end == date.max else f"{self.start} to {self.end - DAY}"

    @property
    def is_whole_months(self) -> bool:
        return self.start.day == 1 and (self.end.day == 1 or self.end == date.max)

    @property
    def name(self) -> str:
        """As short as a heading needs it."""
        span = relativedelta(self.end, self.start)
        if self.start.day == 1 and span == length(1, "month"):
            return f"{calendar.month_name[self.start.month]} {self.start.year}"
        if (self.start.month, self.start.day) == (1, 1) and span == length(1, "year"):
            return str(self.start.year)
        return str(self.start) if span == length(1, "day") else str(self)


class Calendar(NamedTuple):
    today: date
    fiscal_start: int = 1  # the month in which the fiscal year begins

    def fiscal_year(self, name: str) -> date:
        """A fiscal year is named for the year in which it ends, or for both of its years, as in 2025-26."""
        first, *last = map(int, re.findall(r"\d+", name))
        if not last:
            return date(first - (self.fiscal_start > 1), self.fiscal_start, 1)
        if self.fiscal_start == 1 or last[0] % 100 != (first + 1) % 100:
            raise ValueError("no such fiscal year")
        return date(first, self.fiscal_start, 1)

    def start_of(self, unit: str, first_month: int = 1) -> date:
        if unit not in _UNIT_MONTHS:
            return self.today - (unit == "week") * self.today.weekday() * DAY
        return self.today + relativedelta(day=1, months=-((self.today.month - first_month) % _UNIT_MONTHS[unit]))


class Coverage(NamedTuple):
    """The dates in a column."""

    first: date
    last: date
    is_monthly: bool  # one date in each month, which then stands for all of it
    goes_on: bool = False  # after today

    @property
    def period(self) -> Period:
        if self.is_monthly:
            return Period(start=self.first.replace(day=1), end=self.last + relativedelta(months=1, day=1))
        return Period(start=self.first, end=self.last + DAY)


class Phrase(NamedTuple):
    length: relativedelta
    fixed: Period | None = None  # None for a rolling period, such as "the past six months"
    counts_today: bool = False

    def resolve(self, coverage: Coverage, today: date) -> Period:
        """A rolling period ends today if the data reaches into it, and otherwise where the data ends."""
        if self.fixed:
            return self.fixed
        if coverage.is_monthly or coverage.last < today - self.length:
            return Period(start=coverage.period.end - self.length, end=coverage.period.end)
        return Period(start=today - self.length + self.counts_today * DAY, end=today + DAY)


def between(start: date, end: date) -> Phrase:
    is_open = start == date.min or end == date.max
    return Phrase(relativedelta() if is_open else relativedelta(end, start), Period(start=start, end=end))


def spans(text: str, now: Calendar) -> Iterator[tuple[int, int, Phrase]]:
    for match in _PHRASE.finditer(text):
        parts = {name: said.lower() for name, said in match.groupdict().items() if said}
        try:
            yield *match.span(), _in_the_year_of_the_last(match, now) if "opening" in parts else _phrase(parts, now)
        except ValueError:
            continue  # no such date; its digits stay in the text, unexplained


def dashes(text: str, dated: Sequence[tuple[int, int, Phrase]]) -> list[tuple[int, int]]:
    """Those that stand between two periods, for "to"."""
    return [(start, end) for (_, start, _), (end, _, _) in pairwise(dated) if re.fullmatch(_DASH, text[start:end])]


def find(text: str, today: date) -> tuple[list[Phrase], str]:
    """The periods that a text names, and the text without them."""
    found = list(spans(text, Calendar(today)))
    for start, end, _ in found:
        text = blank(text, start, end)
    return [phrase for _, _, phrase in found], text


def _phrase(part: dict[str, str], now: Calendar) -> Phrase:
    def one(unit: str, start: date) -> Phrase:
        return between(start, start + length(1, unit))

    if unit := part.get("unit") or part.get("adjective_unit") or part.get("rolling") or ("half" in part and "half"):
        count = part.get("count") or part.get("bare") or part.get("adjective") or "1"
        span = length(NUMBER_WORDS.get(count) or int(count), unit)
        if "whole" in part or "full" in part:
            return between(now.start_of(unit) - span, now.start_of(unit))
        return Phrase(span, counts_today="with_today" in part)
    if "calendar" in part or "to_date" in part:
        unit = part.get("calendar", "year")
        start = now.start_of(unit, now.fiscal_start if "fiscal" in part else 1)
        return one(unit, start + length({"last": -1, "previous": -1, "next": 1}.get(part.get("which", ""), 0), unit))
    if "day" in part:
        return one("day", now.today - (part["day"] == "yesterday") * DAY)
    if "iso" in part:
        return one("day", date.fromisoformat(part["iso"]))
    if "part" in part or "letter" in part:
        unit = part.get("part") or {"q": "quarter", "h": "half"}[part["letter"]]
        index = (int(part.get("index", 0)) or _ORDINALS[part["ordinal"]]) or 12 // _UNIT_MONTHS[unit]
        year = now.fiscal_year(part["part_fiscal"]) if "part_fiscal" in part else date(int(part["part_year"]), 1, 1)
        return one(unit, year + length(index - 1, unit))
    if "month" in part:
        month = date(int(part["month_year"]), _MONTHS[part["month"]], 1)
        days = [
            month.replace(day=int(n)) for n in re.findall(r"\d+", part.get("days_first") or part.get("days_second", ""))
        ]
        if days != sorted(days):
            raise ValueError("it ends before it begins")
        return between(days[0], days[-1] + DAY) if days else one("month", month)
    return one("year", now.fiscal_year(part["fiscal_year"]) if "fiscal_year" in part else date(int(part["year"]), 1, 1))


def _in_the_year_of_the_last(match: re.Match[str], now: Calendar) -> Phrase:
    """In "March and February 2026" both are of 2026, and in "December and January 2026" the first is of 2025.

    A range always runs forwards, so "September to March 2026" begins in 2025.
    """

    def dated(text: str, year: int) -> Period:
        for start, _, phrase in spans(f"{text} {year}", now):
            if start == 0 and phrase.fixed:
                return phrase.fixed
        raise ValueError("no such date")

    text, year = match.string, int(match["closing_year"])
    is_range = _ONWARDS.match(text, match.end()) or text[: match.start()].lower().split()[-1:] == ["between"]
    leeway = length(0 if is_range and not _CONTRAST.search(text) else 1, "half")
    period = dated(match["opening"], year)
    if period.start >= dated(match["closing"], year).end + leeway:
        period = dated(match["opening"], year - 1)
    return between(period.start, period.end)


def length(count: int, unit: str) -> relativedelta:
    if unit in _UNIT_MONTHS:
        return relativedelta(months=count * _UNIT_MONTHS[unit])
    return relativedelta(days=count * (7 if unit == "week" else 1))


def to_compare(phrases: Sequence[Phrase], coverage: Coverage) -> tuple[Period, Period] | None:
    """The earlier and the later period of a growth rate, or None when the data holds no fair pair."""
    have = coverage.period
    fixed = sorted((phrase.fixed for phrase in phrases if phrase.fixed), key=lambda period: period.start)
    if len(fixed) == 2:
        later, shift = fixed[1], relativedelta(fixed[1].start, fixed[0].start)
    else:
        span = relativedelta(have.end, have.start)
        shift = phrases[0].length if phrases else length(min(12, (span.years * 12 + span.months) // 2), "month")
        later = fixed[0] if fixed else Period(start=have.end - shift, end=have.end)
    # A period that is not over is set against the same part of the one before.
    later = Period(start=later.start, end=min(later.end, have.end))
    if later.start >= later.end:
        return None
    earlier = Period(start=later.start - shift, end=later.end - shift)
    if earlier.start >= have.start - 6 * DAY:
        return earlier, later
    # The data does not reach back that far: take the period's first month and its last.
    start, month = max(later.start, have.start), length(1, "month")
    if len(fixed) == 2 or start + month > later.end - month:
        return None
    return Period(start=start, end=start + month), Period(start=later.end - month, end=later.end)
