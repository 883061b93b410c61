"""A worksheet's rows, with each cell as the text that its author meant.

openpyxl opens the workbook and knows its texts and formats. The cells are parsed here, because making an object of each
takes it several times as long.
"""

import re
from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any
from xml.parsers import expat

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.utils import column_index_from_string
from openpyxl.utils.datetime import from_excel, from_ISO8601
from openpyxl.xml.constants import SHEET_MAIN_NS

from swarm.loading.sheets import Line

MAX_ROWS = 1 << 20  # Excel's own limit

_ROW, _CELL, _VALUE, _TEXT, _PHONETIC = (f"{SHEET_MAIN_NS} {tag}" for tag in ("row", "c", "v", "t", "rPh"))
_ZERO_PADDED = re.compile(r"0{2,}(?:\\?-0+)*")  # the number formats of codes, such as 00000 and 00000-0000
_CHUNK_BYTES = 1 << 16


def lines(sheet: Any) -> Iterator[Line]:
    """Without the empty cells at their ends. A row that the file leaves out is an empty line."""
    parsed, last = _Rows(sheet), 0
    with sheet._get_source() as source:
        while True:
            chunk = source.read(_CHUNK_BYTES)
            parsed.parser.Parse(chunk, not chunk)
            for line in parsed.take():
                if line.number > last + MAX_ROWS:
                    raise ValueError(f"there is no row {line.number}")
                yield from (Line(number, []) for number in range(last + 1, line.number))
                yield line
                last = line.number
            if not chunk:
                return


class _Rows:
    def __init__(self, sheet: Any) -> None:
        self._sheet, self._finished = sheet, list[Line]()
        self._line = Line(0, [])
        self._cell: dict[str, str] = {}
        self._pieces: list[str] = []
        self._is_phonetic = False
        self._spelt = lru_cache(maxsize=1 << 16)(self._spell)
        self._format = cache(lambda style: ReadOnlyCell(sheet, 1, 1, None, style_id=int(style)).number_format)
        self.parser = expat.ParserCreate(namespace_separator=" ")
        self.parser.StartElementHandler, self.parser.EndElementHandler = self._start, self._end

    def take(self) -> list[Line]:
        finished, self._finished = self._finished, []
        return finished

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == _CELL:
            self._cell = attributes
        elif tag == _VALUE or (tag == _TEXT and not self._is_phonetic):
            self.parser.CharacterDataHandler = self._pieces.append
        elif tag == _ROW:
            self._line = Line(int(attributes.get("r", self._line.number + 1)), [])
        elif tag == _PHONETIC:
            self._is_phonetic = True

    def _end(self, tag: str) -> None:
        if tag == _CELL:
            cell, cells, raw = self._cell, self._line.cells, "".join(self._pieces)
            self._pieces.clear()
            if "r" in cell and (skipped := column_index_from_string(cell["r"].rstrip("0123456789")) - 1 - len(cells)):
                if skipped < 0:
                    raise ValueError(f"cell {cell['r']} is out of order")
                cells += [""] * skipped
            cells.append(raw and self._spelt(raw, cell.get("t", "n"), cell.get("s", "0")))
        elif tag in (_VALUE, _TEXT):
            self.parser.CharacterDataHandler = None
        elif tag == _ROW:
            while self._line.cells and not self._line.cells[-1].strip():
                self._line.cells.pop()
            self._finished.append(self._line)
        elif tag == _PHONETIC:
            self._is_phonetic = False

    def _spell(self, raw: str, kind: str, style: str) -> str:
        if kind == "n":
            return _number(raw, self._format(style), self._sheet.parent.epoch)
        if kind == "b":
            return str(bool(int(raw))).lower()
        if kind == "d":
            return _moment(from_ISO8601(raw))
        text: str = self._sheet._shared_strings[int(raw)] if kind == "s" else raw
        return text.replace("_x000D_", "")  # how Excel writes the carriage return of a line break


def _number(raw: str, number_format: str, epoch: Any) -> str:
    is_date, is_duration = _kind_of(number_format)
    if is_date:
        try:
            return _moment(from_excel(float(raw), epoch, timedelta=is_duration))
        except OverflowError, ValueError:
            return "#VALUE!"
    if not raw.lstrip("-").isdecimal():
        # A spreadsheet means 15 digits. The rest is binary noise, such as 0.30000000000000004.
        return f"{Decimal(f'{float(raw):.15g}'):f}"
    if raw[0] != "-" and _ZERO_PADDED.fullmatch(number_format):
        digits = iter(raw.zfill(number_format.count("0")))
        return re.sub("0", lambda _: next(digits), number_format.replace("\\", "")) + "".join(digits)
    return str(int(raw))


@lru_cache
def _kind_of(number_format: str) -> tuple[bool, bool]:
    return is_date_format(number_format), is_timedelta_format(number_format)


def _moment(value: object) -> str:
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value).removesuffix(" 00:00:00")
