"""Periods as people name them, and the dates that they come to."""

import calendar
import re
from datetime import date, timedelta
from typing import Literal, NamedTuple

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
_UNIT_MONTHS = {"month": 1, "quarter": 3, "year": 12}

_COUNT = rf"\d{{1,3}}|{'|'.join(NUMBER_WORDS)}"
_UNIT = "day|week|month|quarter|year"
_BACK = "past|last|previous|preceding|prior|trailing|latest|most recent|recent"
_YEAR = r"(?:19|20)\d\d"
_PHRASE = re.compile(
    rf"""\b(?:
        (?:(?:{_BACK})\s+)(?P<half>half[- ](?:a\s+)?year|half\s+of\s+(?:the|a)\s+year)
      | (?:(?:{_BACK})\s+(?P<count>{_COUNT})|(?:over|in|during)\s+(?P<bare>{_COUNT}))[- ](?P<unit>{_UNIT})s?
      | (?P<adjective>{_COUNT})-(?P<adjective_unit>{_UNIT})
      | (?:the\s+last|past|trailing|latest|most\ recent)\s+(?P<rolling>{_UNIT})
      | (?P<which>this|last|previous)\s+(?P<calendar>week|month|quarter|year)(?:'s)?
      | (?P<to_date>year[- ]to[- ]date|ytd)
      | (?P<day>today|yesterday)
      | (?P<iso>{_YEAR}-\d\d-\d\d)
      | q(?P<quarter>[1-4])(?:\s+of)?\s+(?P<quarter_year>{_YEAR})
      | (?P<month>{"|".join(_MONTHS)})\.?(?:\s+of)?,?\s+(?P<month_year>{_YEAR})
      | (?P<year>{_YEAR})
    )\b""".replace("most recent", r"most\ recent"),
    re.IGNORECASE | re.VERBOSE,
)


class Period(BaseModel, frozen=True):
    start: date
    end: date  # the first day after it

    def __str__(self) -> str:
        return f"{self.start} to {self.end - DAY}"


class Coverage(NamedTuple):
    """The dates in a table."""

    first: date
    last: date
    is_monthly: bool  # at most one date in each month, which then stands for all of it

    @property
    def period(self) -> Period:
        if self.is_monthly:
            return Period(start=self.first.replace(day=1), end=self.last + relativedelta(months=1, day=1))
        return Period(start=self.first, end=self.last + DAY)


class Phrase(NamedTuple):
    kind: Literal["rolling", "calendar"]
    length: relativedelta
    start: date | None = None

    def resolve(self, coverage: Coverage) -> Period:
        """A rolling period ends where the data does."""
        if self.start:
            return Period(start=self.start, end=self.start + self.length)
        return Period(start=coverage.period.end - self.length, end=coverage.period.end)


def find(text: str, today: date) -> tuple[list[Phrase], str]:
    """The periods that a text names, and the text without them."""
    phrases = []
    for match in _PHRASE.finditer(text):
        try:
            phrases.append(_phrase(match, today))
        except ValueError:
            continue  # no such date; its digits stay in the text, unexplained
        text = blank(text, *match.span())
    return phrases, text


def _phrase(match: re.Match[str], today: date) -> Phrase:
    part = {name: value.lower() for name, value in match.groupdict().items() if value}
    if "half" in part:
        return Phrase("rolling", _length(6, "month"))
    if count := part.get("count") or part.get("bare") or part.get("adjective"):
        return Phrase(
            "rolling", _length(NUMBER_WORDS.get(count) or int(count), part.get("unit") or part["adjective_unit"])
        )
    if "rolling" in part:
        return Phrase("rolling", _length(1, part["rolling"]))
    if "calendar" in part or "to_date" in part:
        unit = part.get("calendar", "year")
        if unit == "week":
            start = today - today.weekday() * DAY
        else:
            start = date(today.year, today.month - (today.month - 1) % _UNIT_MONTHS[unit], 1)
        return Phrase(
            "calendar", _length(1, unit), start if part.get("which", "this") == "this" else start - _length(1, unit)
        )
    if "day" in part:
        return Phrase("calendar", _length(1, "day"), today - (part["day"] == "yesterday") * DAY)
    if "iso" in part:
        return Phrase("calendar", _length(1, "day"), date.fromisoformat(part["iso"]))
    if "quarter" in part:
        return Phrase(
            "calendar", _length(1, "quarter"), date(int(part["quarter_year"]), int(part["quarter"]) * 3 - 2, 1)
        )
    if "month" in part:
        return Phrase("calendar", _length(1, "month"), date(int(part["month_year"]), _MONTHS[part["month"]], 1))
    return Phrase("calendar", _length(1, "year"), date(int(part["year"]), 1, 1))


def _length(count: int, unit: str) -> relativedelta:
    if unit in _UNIT_MONTHS:
        return relativedelta(months=count * _UNIT_MONTHS[unit])
    return relativedelta(days=count * (7 if unit == "week" else 1))


def to_compare(phrases: list[Phrase], coverage: Coverage) -> tuple[Period, Period] | None:
    """The earlier and the later period of a growth rate, or None when the data holds no fair pair."""
    have = coverage.period
    if len(phrases) == 2 and all(phrase.start for phrase in phrases):
        earlier, later = sorted((phrase.resolve(coverage) for phrase in phrases), key=lambda period: period.start)
        shift = relativedelta(later.start, earlier.start)
    else:
        span = relativedelta(have.end, have.start)
        half_of_the_data = _length(min(12, (span.years * 12 + span.months) // 2), "month")
        phrase = phrases[0] if phrases else Phrase("rolling", half_of_the_data)
        later, shift = phrase.resolve(coverage), phrase.length
    # A period that is not over is set against the same part of the one before.
    later = Period(start=later.start, end=min(later.end, have.end))
    earlier = Period(start=later.start - shift, end=later.end - shift)
    if later.start >= later.end:
        return None
    if earlier.start >= have.start - 6 * DAY:
        return earlier, later
    # The data does not reach back that far: take the period's first month and its last.
    start, month = max(later.start, have.start), _length(1, "month")
    if start + month > later.end - month:
        return None
    return Period(start=start, end=start + month), Period(start=later.end - month, end=later.end)
