"""Finds the one way of reading that fits every cell of a column."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import datetime
from decimal import Decimal
from functools import lru_cache, partial

from swarm.errors import BadInput

# Returns the cell as the database spells it, or None when it is not of this kind.
Reading = Callable[[str], str | None]

MISSING = {"", "-", "na", "n/a", "#n/a", "null", "nan"}
_REMEMBERED_CELLS = 50_000

_TIME = r"(?:[ T](?P<time>\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?(?: ?(?:Z|[-+]\d\d(?::?\d\d)?))?))?"
_DAY_FORMATS = {
    "ymd": [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%Y-%m",
        "%d %b %Y",
        "%d-%b-%Y",
        "%d-%b-%y",
        "%d %B %Y",
        "%b %d, %Y",
        "%B %d, %Y",
        "%b %Y",
        "%B %Y",
    ],
    "dmy": ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y", "%d.%m.%y"],
    "mdy": ["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"],
}


def _boolean(cell: str) -> str | None:
    return cell.lower() if cell.lower() in ("true", "false") else None


def _number(point: str, thousands: str, cell: str) -> str | None:
    text = re.sub(r" ?[$€£] ?", "", unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-"))
    text = re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", text)  # as accountants write a loss
    whole = rf"0|[1-9]\d{{0,17}}|[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+"  # leading zeros make it a code
    if not re.fullmatch(rf"-?(?:(?:{whole})(?:[{point}]\d+)?|[{point}]\d+)(?:[eE][-+]\d\d?)?", text, re.ASCII):
        return None
    digits = re.sub(f"[{thousands} ']", "", text).replace(point, ".")
    return f"{Decimal(digits):f}"


def _date(formats: list[str], cell: str) -> str | None:
    match = re.fullmatch(rf"(?P<day>.{{5,20}}?){_TIME}", cell)
    if not match:
        return None
    for spelling in formats:
        try:
            return f"{datetime.strptime(match['day'], spelling):%Y-%m-%d} {match['time'] or ''}".strip()
        except ValueError:
            continue
    return None


_READINGS: dict[str, Reading] = {
    "boolean": _boolean,
    "point": partial(_number, ".", ","),
    "comma": partial(_number, ",", "."),
    **{order: partial(_date, formats) for order, formats in _DAY_FORMATS.items()},
}


def is_sum(total: str, cells: Iterable[str]) -> bool:
    """With either decimal mark, and allowing for a spreadsheet's rounding of what it shows."""
    left = {kind: Decimal(value) for kind in ("point", "comma") if (value := _READINGS[kind](total))}
    slack = {kind: abs(value) / 1000 for kind, value in left.items()}
    for cell in cells if left else ():
        for kind in left:
            left[kind] -= Decimal(_READINGS[kind](cell) or 0)
    return any(abs(left[kind]) <= slack[kind] for kind in left)


class ColumnGuess:
    """Is shown each cell of a column, and then knows its type."""

    def __init__(self, name: str, date_order: str | None, separator: str) -> None:
        self.name = name
        self.odd_one_out: str | None = None  # the cell that kept a column of numbers or dates as text
        unwanted = {"dmy", "mdy"} - {date_order} if date_order else set()
        self._readings = {kind: read for kind, read in _READINGS.items() if kind not in unwanted}
        self._separator = separator
        self._seen: set[str] = set()
        self._ambiguous: str | None = None
        self._fractional: set[str] = set()
        self._has_time = self._has_zone = False

    def see(self, cell: str) -> None:
        if not self._readings or cell in self._seen or cell.lower() in MISSING:
            return
        values = {kind: value for kind, read in self._readings.items() if (value := read(cell)) is not None}
        self._readings = {kind: self._readings[kind] for kind in values}
        if not values:
            self.odd_one_out = cell if self._seen else None
        elif len(set(values.values())) > 1:
            self._ambiguous = self._ambiguous or cell
        for kind, value in values.items():
            if "." in value or len(value) > 18:
                self._fractional.add(kind)
            self._has_time |= bool(re.search(r" .*[1-9]", value))
            self._has_zone |= bool(re.search(r" .*[-+Z]", value))
        if len(self._seen) < _REMEMBERED_CELLS:
            self._seen.add(cell)

    def settle(self) -> tuple[str, Reading]:
        """The SQL type, and how to read a cell as it."""
        kinds = list(self._readings) if self._seen else []
        if not kinds:
            return "TEXT", lambda cell: cell or None
        if self._ambiguous and kinds == ["dmy", "mdy"]:
            raise BadInput(
                f"In column {self.name!r}, {self._ambiguous} could be day or month first. Add --dates dmy or mdy."
            )
        # Where commas part the columns, the point is the decimal mark.
        if self._ambiguous and kinds == ["point", "comma"] and self._separator != ",":
            raise BadInput(
                f"In column {self.name!r}, {self._ambiguous} could have decimals or thousands."
                " Save it without thousands separators, or with commas between the columns."
            )
        if kinds[0] in _DAY_FORMATS:
            type_ = "TIMESTAMPTZ" if self._has_zone else "TIMESTAMP" if self._has_time else "DATE"
        else:
            type_ = "BOOL" if kinds[0] == "boolean" else "NUMERIC" if kinds[0] in self._fractional else "INT8"
        return type_, lru_cache(_REMEMBERED_CELLS)(self._readings[kinds[0]])
