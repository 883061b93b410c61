"""The phrases that give a question its shape, whatever the data: "how many", "top", "for each", "more than"."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from typing import Any

from swarm.analyst.language import periods
from swarm.analyst.language import vocabulary as vocab
from swarm.analyst.language.words import NUMBER_WORDS

QUOTATION = re.compile(r"\"[^\"]+\"|`[^`]+`|“[^”]+”|(?<!\w)'.+?'(?!\w)")

_NUMBER = re.compile(
    rf"(?<![\w.])(?:[$€£]|-(?=\d))?(?P<digits>\d+(?:,\d{{3}})*(?:\.\d+)?|(?:{'|'.join(NUMBER_WORDS)})\b)"
    r"(?: ?(?P<scale>k|thousand|million|billion))?(?!\w)",
    re.IGNORECASE,
)
_SCALES = {"k": 10**3, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_CLOCK = re.compile(r"\b(?P<hour>[01]?\d|2[0-3])(?=:| ?[ap]m\b)(?::(?P<minute>[0-5]\d))? ?(?P<half>[ap]m)?\b", re.I)


@dataclass(frozen=True)
class Token:
    kind: str
    value: Any = None
    text: str = ""
    start: int = 0
    end: int = 0
    cost: float = 0  # of reading the text so; the cheapest reading of a question wins
    note: str = ""  # what the reader must be told if it is read so


def _any(*groups: Iterable[str]) -> str:
    return "|".join(sorted({word for group in groups for word in group}, key=lambda word: (-len(word), word)))


def _from_end_to_end(first: str, last: str) -> str:
    """In "from the best ratings to the worst", the word between must stay free to be read."""
    return rf"(?:from )?(?:the )?(?:{first})(?: to (?:the )?(?:{last})|(?=(?: \w+)+ to (?:the )?(?:{last})\W*$))"


_HIGH = "highest|most|largest|biggest|greatest|best|top|high|newest|latest|longest|most recent"
_LOW = "lowest|least|smallest|fewest|worst|bottom|low|oldest|earliest|shortest"
_UNIT = "day|week|month|quarter|year"
_ORDINALS = ["second|2nd", "third|3rd", "fourth|4th", "fifth|5th"]
_THE_PERIOD_BEFORE = re.compile(
    r"\b(?:compared (?:with|to)|versus|vs\.?|against|relative to|than|from) (?:the )?"
    rf"(?:(?:previous|prior|preceding) (?:\w+[- ])?(?:{_UNIT}|period|half)s?"
    r"|[\w -]{3,20}? (?:before|prior|earlier)(?: that)?)(?=\W*$|,)",
    re.IGNORECASE,
)
_AT_THE_FASTEST_RATE = re.compile(r"(?<=st )(?:rate|speed)(?=\W*$| over| in)", re.IGNORECASE)
_PHRASES: list[tuple[str, Any, str]] = [
    ("ask", None, r"which|what(?:'s)?|list|return|show|give|display|provide|find|identify|tell"),
    ("ask", None, r"^name|^who|who(?= (?:are|is|were|was) (?:the|our))"),
    ("count", None, r"how many|(?:number|count|no\.) of|count"),
    ("traded", None, r"(?:made|make) (?:a |any )?purchases?"),
    ("amount", None, r"how much"),
    ("events", None, r"sign-?ups|registrations"),
    ("distinct", None, r"distinct|different|unique"),
    *(("aggregate", name, word) for word, name in vocab.AGGREGATES.items()),
    ("aggregate", "sum", r"(?:add|added|sum|summed) up"),
    ("each", "each", r"each|every|across(?: the)? (?:different|various)|(?:grouped|split|broken down) by"),
    ("each", "per", r"per"),
    # "Placed by customers" names who did it, and no groups.
    ("by", None, r"(?<!ed )by(?! \w+s (?:who|that|which|whose|with)\b)|by(?! \w+s\b)"),
    ("by", None, r"based on|in terms of|according to"),
    ("top", "highest", r"top|leading"),
    ("top", "lowest", r"bottom"),
    ("most", "highest", _any(vocab.HIGHEST - {"top", "leading"})),
    ("most", "lowest", _any(vocab.LOWEST - {"bottom"})),
    ("most", "best", _any(vocab.BEST)),
    ("most", "worst", _any(vocab.WORST)),
    ("extreme", ("highest", "price"), r"most expensive|priciest|dearest"),
    ("extreme", ("lowest", "price"), r"least expensive|cheapest"),
    ("extreme", ("highest", "length"), r"longest"),
    ("extreme", ("lowest", "length"), r"shortest"),
    ("extreme", ("highest", "date"), r"latest|newest|most recent(?:ly)?|youngest|last(?= \w)"),
    ("extreme", ("lowest", "date"), r"earliest|oldest|first(?= \w)"),
    ("commonest", "highest", r"most (?:common|frequent|popular|used|often)(?:ly)?"),
    ("commonest", "lowest", r"least (?:common|frequent|popular|used|often)(?:ly)?|rarest"),
    *(
        ("nth", place, rf"(?:{word})(?=[- ](?:{_HIGH}|{_LOW}|fastest|cheapest)\b)")
        for place, word in enumerate(_ORDINALS, 2)
    ),
    ("sign", "<", r"negative"),
    ("sign", ">", r"positive"),
    ("repeats", 1, r"once"),
    ("repeats", 2, r"twice"),
    ("weekdays", (6, 7), r"weekends?"),
    ("weekdays", (1, 2, 3, 4, 5), r"weekdays|(?<=on a )weekday"),
    ("compare", ">", r"(?:more|greater|higher|larger|bigger|longer|later) than|above|over(?= \W?\d)|after|>"),
    ("compare", ">", r"exceed(?:s|ed|ing)?"),
    ("compare", "<", r"(?:less|fewer|lower|smaller|shorter|earlier) than|below|under|before|prior to|<"),
    ("compare", ">=", r"at least|no (?:less|fewer) than|(?:greater|more) than or equal to|on or after|since|>="),
    ("compare", "<=", r"at most|no more than|less than or equal to|on or before|up to|until|through|<="),
    ("compare", "=", r"equals?(?: to)?|exactly(?= \d)|="),
    ("or_beyond", ">=", r"or (?:more|higher|above|greater|later)|onwards?|to (?:now|date)"),
    ("or_beyond", "<=", r"or (?:less|fewer|lower|below|earlier)"),
    ("between", None, r"between"),
    ("like", "{}%", r"(?:starts?|starting|begins?|beginning) with(?: the letter)?"),
    ("like", "%{}", r"(?:ends?|ending) (?:with|in)(?: the letter)?"),
    ("like", "%{}%", r"(?:contains?|containing|mentions?|mentioning)(?: the word)?(?= [\"'`“])"),
    ("not", None, r"not (?:counting|including)|ignoring|other than|apart from|missing|" + _any(vocab.NEGATION)),
    ("both", None, r"both"),
    ("or", None, r"or"),
    ("and", None, r"and|,|as well as|along with|versus|vs\.?"),
    ("to", None, r"to|out of"),
    # In "the largest order by weight", the order is a thing.
    ("order", None, r"(?!(?<=est |top |per )order )(?:order|sort|arrange|rank)(?:e?d)?(?: the results?| them| it)? by"),
    ("order", None, r"in order of"),
    ("direction", "highest", _from_end_to_end(_HIGH, _LOW) + r"|starting (?:from|with) the (?:top|highest)(?=\W*$)"),
    ("direction", "lowest", _from_end_to_end(_LOW, _HIGH)),
    ("direction", "highest", r"(?:in )?(?:descending|decreasing) order|descending|desc"),
    ("direction", "lowest", r"(?:in )?(?:ascending|increasing) order|ascending|asc"),
    ("direction", "alphabet", r"alphabetically|in alphabetical order"),
    ("direction", "time", r"chronologically|in chronological order"),
    ("first", None, r"first(?=\W*$|[.,?])"),
    ("ratio", None, r"ratio|fraction"),
    ("share", None, r"(?:percentage |percent )?share|proportion|percentage|percent|%"),
    ("rate", None, r"rate"),
    ("growth", 0, r"(?:percent(?:age)? )?(?:change[ds]?|growth(?: rates?| speed)?)"),
    ("growth", 0, r"(?:rate|speed|pace) of (?:growth|increase)"),
    ("growth", 1, _any(vocab.RISE - {"growth"}) + r"|(?:went|gone|goes|going|go|trending) up(?! to)"),
    ("growth", -1, _any(vocab.FALL) + r"|(?:went|gone|goes|going|go|trending) down(?! to)"),
    *(("stepwise", unit, rf"{unit}[- ](?:over|on|to)[- ]{unit}|{unit[0]}o{unit[0]}") for unit in _UNIT.split("|")[1:]),
    ("running", None, r"running (?:total|sum)|cumulative(?: total| sum)?"),
    ("moving", None, r"(?:moving|rolling) (?:average|mean)"),
    ("rank", None, r"ranks?|ranking"),
    *(("grain", unit, word) for word, unit in vocab.GRAINS.items()),
    *(
        ("grain", unit, rf"each(?= of the (?:last|past|previous) \w+ (?:\w+ )?{unit}s\b) of")
        for unit in _UNIT.split("|")
    ),
    ("grain", "month", r"over time|trend"),
    ("grain", "weekday", r"days? of (?:the )?week|(?<!on a )weekday"),
    ("grain", "hour", r"hours? of the day|hourly|hour"),
    ("operator", "*", r"times|multiplied by|\*|\N{MULTIPLICATION SIGN}"),
    ("operator", "/", r"divided by|/"),
    ("operator", "-", r"minus|(?<= )-(?= )"),
    ("operator", "+", r"plus|\+"),
    ("difference", None, r"difference between|(?:(?:number of )?days|time) (?:between|from)"),
    ("gap", None, r"difference (?:in|of)"),
    ("open", None, r"\("),
    ("close", None, r"\)"),
    ("with_empty", None, r"including (?:those|ones|\w+) (?:with (?:no|zero) \w+|with none|without any(?: \w+)?)"),
    ("stop", None, r"[.?!;:](?= |$)"),
    ("filler", None, rf"to (?:the )?(?:{_HIGH}|{_LOW})(?=\W*$)|ordered(?= from| in| alpha)|sorted|ranked"),
    ("filler", None, rf"he/she|his/her|(?:in )?that (?:{_UNIT})|(?<=signed )up|starting(?= from)|either"),
    ("filler", None, r"(?:break|broken) down|so far|(?:our|the) business(?=\W*$)|in total|of all time|all[- ]time"),
    ("filler", None, r"(?:makes?|made) up|look(?:s|ed|ing)? after"),
    ("filler", None, r"in (?:number of )?days(?=\W*$)"),
]
_PATTERNS = [
    (kind, value, re.compile(rf"(?:(?<!\w)|(?=\W))(?:{pattern})(?:(?!\w)|(?<=\W))", re.IGNORECASE))
    for kind, value, pattern in _PHRASES
]


def read(text: str, now: periods.Calendar | None = None) -> list[Token]:
    """Every phrase that the text may hold. They can overlap."""
    found = [(kind, value, *match.span()) for kind, value, pattern in _PATTERNS for match in pattern.finditer(text)]
    if any(kind == "growth" for kind, *_ in found):  # growth means that anyway
        found += [("filler", None, *match.span()) for match in _THE_PERIOD_BEFORE.finditer(text)]
        found += [("filler", None, *match.span()) for match in _AT_THE_FASTEST_RATE.finditer(text)]
    dated = list(periods.spans(text, now or periods.Calendar(date.today())))
    found += [("period", phrase, start, end) for start, end, phrase in dated]
    found += [("to", None, *span) for span in periods.dashes(text, dated)]
    found += [("number", _number(match), *match.span()) for match in _NUMBER.finditer(text)]
    found += [("number", _time(match), *match.span()) for match in _CLOCK.finditer(text)]
    found += [("text", match[0][1:-1], *match.span()) for match in QUOTATION.finditer(text)]
    return [Token(kind, value, text[start:end], start, end) for kind, value, start, end in found]


def is_sought(text: str, token: Token) -> bool:
    """Whether it is a quotation to be found inside a column: "with 'ltd' in their name"."""
    return token.kind == "text" and text.startswith((" in its ", " in their "), token.end)


def _number(match: re.Match[str]) -> Decimal:
    digits = match["digits"].lower()
    size = Decimal(NUMBER_WORDS.get(digits, digits.replace(",", ""))) * _SCALES.get((match["scale"] or "").lower(), 1)
    return -size if match[0].startswith("-") else size


def _time(match: re.Match[str]) -> time:
    hour, half = int(match["hour"]), (match["half"] or "").lower()
    return time(hour % 12 + 12 * (half == "pm") if half else hour, int(match["minute"] or 0))
