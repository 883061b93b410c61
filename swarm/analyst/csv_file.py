"""Reads a CSV file twice: once to learn its columns' types, and once for its rows."""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from swarm.analyst.cell_types import ColumnGuess, Reading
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
        self._header_line, header = self._find_header()
        self._width = len(header)
        self.notes: list[str] = []
        self.row_count = 0
        guesses = [ColumnGuess(" ".join(name.split()), date_order, self._separator) for name in header]
        filled: set[int] = set()
        for row in self._body():
            self.row_count += 1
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
        rows = (tuple([read(row[place]) for _, _, place, read in self.columns]) for row in self._body())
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
        if len(header) > MAX_COLUMNS:
            raise BadInput(f"{self._path} has more than {MAX_COLUMNS} columns.")
        return line, header

    def _body(self) -> Iterator[list[str]]:
        held: list[str] = []  # one row behind, to know the last when it comes
        for line, row in self._rows(self._separator):
            if line <= self._header_line:
                continue
            if len(row) < self._width or any(row[self._width :]):
                raise BadInput(f"{self._path}: line {line} has {len(row)} columns, and the header {self._width}.")
            if held:
                yield held
            held = row[: self._width]
        if held and not _TOTAL.fullmatch(next(filter(None, held))):
            yield held
        elif held and (note := "The last row is a total, and was left out.") not in self.notes:
            self.notes.append(note)

    def _check_names(self) -> None:
        for name, count in Counter(column.name.lower() for column in self.columns).items():
            if count > 1 or len(name.encode()) > 63:
                raise BadInput(f"{self._path}: the column name {name!r} is used twice, or is over 63 bytes long.")
