"""Reads a CSV file in several passes, so that types are judged on all of it and memory stays small."""

import csv
import gzip
import re
import zlib
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from swarm.analyst.cell_types import ColumnGuess, Reading, is_sum
from swarm.errors import BadInput

BATCH_ROWS = 5000
SAMPLE_ROWS = 50
MAX_COLUMNS = 1000

_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)


class Column(NamedTuple):
    name: str
    type: str
    place: int
    read: Reading


class CsvFile:
    def __init__(self, path: Path, date_order: str | None = None) -> None:
        self._path = path
        self._separator = max(",;\t|", key=self._regularity)
        self.notes: list[str] = []
        self._header_line, header = self._find_header()
        self._width = len(header)
        guesses = [ColumnGuess(" ".join(name.split()), date_order, self._separator) for name in header]
        filled: set[int] = set()
        self.row_count = self._count_rows()
        for row in islice(self._body(), self.row_count):
            for place, cell in enumerate(row):
                if cell:
                    filled.add(place)
                    guesses[place].see(cell)
        if not self.row_count:
            raise BadInput(f"{path} has no rows under its header.")
        self.columns = []
        for place, guess in enumerate(guesses):
            if guess.name or place in filled:
                type_, read = guess.settle()
                self.columns.append(Column(guess.name or f"column_{place + 1}", type_, place, read))
            if guess.odd_one_out:
                self.notes.append(f"Column {guess.name!r} is text, because of the value {guess.odd_one_out[:40]!r}.")
        self._check_names()

    def batches(self) -> Iterator[list[tuple[str | None, ...]]]:
        rows = (
            tuple([read(row[place]) for _, _, place, read in self.columns])
            for row in islice(self._body(), self.row_count)
        )
        while batch := list(islice(rows, BATCH_ROWS)):
            yield batch

    def _rows(self, separator: str, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
        """The rows that are not empty, each with the number of its last line."""
        opener = gzip.open if self._path.suffix.lower() == ".gz" else open
        with opener(self._path, "rt", encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=strict)
            try:
                for row in reader:
                    if any(cells := [cell.replace("\0", "").strip() for cell in row]):
                        yield reader.line_num, cells
            except UnicodeDecodeError:
                raise BadInput(f"Cannot read {self._path}: it is not UTF-8. Save it as CSV UTF-8.") from None
            except (csv.Error, EOFError, zlib.error) as error:
                raise BadInput(f"Cannot read {self._path} at line {reader.line_num}: {error}.") from None

    def _regularity(self, separator: str) -> tuple[int, int]:
        """How many of the first rows a separator splits evenly, and into how many cells."""
        widths = Counter(len(row) for _, row in islice(self._rows(separator, strict=False), SAMPLE_ROWS))
        return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))

    def _find_header(self) -> tuple[int, list[str]]:
        """The first row with most of its cells filled. Above it there may be a title."""
        sample = list(islice(self._rows(self._separator), SAMPLE_ROWS))
        if not sample:
            raise BadInput(f"{self._path} is empty.")
        usual = Counter(sum(map(bool, row)) for _, row in reversed(sample)).most_common(1)[0][0]
        line, header = next((line, row) for line, row in sample if 2 * sum(map(bool, row)) > usual)
        if value := next((cell for cell in header if re.fullmatch(r"-?\d+[.,]\d+|\d{4}-\d\d-\d\d.*", cell)), None):
            raise BadInput(f"{self._path}: line {line} has the value {value}, so it does not look like a header.")
        if above := [row for earlier, row in sample if earlier < line]:
            if any(sum(map(bool, row)) > 1 for row in above) and any(map(str.isdecimal, header)):
                raise BadInput(f"{self._path}: the first row names too few columns to be the header. Name them all.")
            self.notes.append(f"Line {line} is the header, and what is above it was left out.")
        if len(header) > MAX_COLUMNS:
            raise BadInput(f"{self._path} has more than {MAX_COLUMNS} columns.")
        return line, header

    def _body(self) -> Iterator[list[str]]:
        for line, row in self._rows(self._separator):
            if line > self._header_line:
                if len(row) < self._width or any(row[self._width :]):
                    raise BadInput(f"{self._path}: line {line} has {len(row)} columns, and the header {self._width}.")
                yield row[: self._width]

    def _count_rows(self) -> int:
        """Without a last row that is called a total, and is one."""
        count, last = next(iter(deque(enumerate(self._body(), 1), maxlen=1)), (0, []))
        if count and _TOTAL.fullmatch(next(filter(None, last))):
            for place, cell in enumerate(last):
                if is_sum(cell, (row[place] for row in islice(self._body(), count - 1))):
                    self.notes.append("The last row is the total of the others, and was left out.")
                    return count - 1
        return count

    def _check_names(self) -> None:
        for name, count in Counter(column.name.lower() for column in self.columns).items():
            if count > 1 or len(name.encode()) > 63:
                raise BadInput(f"{self._path}: the column name {name!r} is used twice, or is over 63 bytes long.")
