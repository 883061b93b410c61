"""Reads a CSV file, and finds the type that all the values of each column have."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import duckdb

from swarm.analyst.catalog import quoted
from swarm.errors import BadInput

DateOrder = Literal["dmy", "mdy"]
BATCH_ROWS = 5000

_WHOLE = r"(0|[1-9]\d*)"  # a code with leading zeros stays text
_POINT_NUMBER = rf"[-+]?(({_WHOLE}|[1-9]\d{{0,2}}(,\d{{3}})+)(\.\d+)?|\.\d+)([eE][-+]?\d{{1,2}})?"
_COMMA_NUMBER = rf"[-+]?({_WHOLE}|[1-9]\d{{0,2}}(\.\d{{3}})+)(,\d+)?"
_NOT_A_DIGIT = r"[$€£ \x{00A0}\x{202F}]"
_TIMES = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", "T%H:%M:%S", "T%H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
_UNAMBIGUOUS = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y-%m",
    "%d %b %Y",
    "%d-%b-%Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %Y",
    "%B %Y",
]
_ORDERS = {
    "dmy": [f"%d{mark}%m{mark}{year}" for year in ("%y", "%Y") for mark in "/.-"],
    "mdy": [f"%m{mark}%d{mark}{year}" for year in ("%y", "%Y") for mark in "/-"],
}


class Column(NamedTuple):
    name: str
    type: str
    cleaned: str  # DuckDB's SQL for the value, as text that the database reads as that type


class CsvFile:
    def __init__(self, path: Path, date_order: DateOrder | None = None) -> None:
        self._path = path
        self._date_order = date_order
        self._duck = duckdb.connect(config={"autoinstall_known_extensions": False})
        self._duck.execute("SET TimeZone = 'UTC'")
        try:
            names = self._read()
        except duckdb.Error as error:
            raise BadInput(f"Cannot read {path}: {_cause(error)}") from None
        self.row_count: int = self._one("SELECT count(*) FROM cells")
        if not self.row_count:
            raise BadInput(f"{path} has no rows under its header.")
        self.columns = [self._column(name) for name in names]

    def batches(self) -> Iterator[list[tuple[Any, ...]]]:
        rows = self._duck.execute(f"SELECT {', '.join(column.cleaned for column in self.columns)} FROM cells")
        while batch := rows.fetchmany(BATCH_ROWS):
            yield batch

    def _one(self, sql: str) -> Any:
        return self._duck.execute(sql).fetchall()[0][0]

    def _read(self) -> list[str]:
        pattern = glob.escape(str(self._path.resolve()))
        [(self._separator,)] = self._duck.execute("SELECT Delimiter FROM sniff_csv(?)", [pattern]).fetchall()
        self._duck.execute("CREATE TABLE lines AS FROM read_csv(?, all_varchar = true, header = false)", [pattern])
        raw = [name for name, *_ in self._duck.execute("DESCRIBE lines").fetchall()]
        trimmed = [f"nullif(trim({name}), '')" for name in raw]
        used = [cell for cell in trimmed if self._one(f"SELECT count({cell}) FROM lines")]
        if not used:
            raise BadInput(f"{self._path} is empty.")
        # The header is the first row with most of its cells filled. Above it there may be a title.
        filled = " + ".join(f"({cell} IS NOT NULL)::int" for cell in used)
        header_row = self._one(f"SELECT min(rowid) FROM lines WHERE 2 * ({filled}) > {len(used)}") or 0
        [header] = self._duck.execute(f"SELECT {', '.join(used)} FROM lines WHERE rowid = {header_row}").fetchall()
        names = [" ".join((name or f"column_{place}").split()) for place, name in enumerate(header, 1)]
        for name in names:
            if len(name.encode()) > 63 or sum(name.lower() == other.lower() for other in names) > 1:
                raise BadInput(f"{self._path}: the column name {name!r} is used twice, or is over 63 bytes long.")
            if re.fullmatch(r"[-+]?\d+[.,]\d+|\d{4}-\d\d-\d\d.*", name):
                raise BadInput(f"{self._path}: the first row has the value {name}, so it does not look like a header.")
        cells = ", ".join(f"{cell} AS {quoted(name)}" for cell, name in zip(used, names, strict=True))
        self._duck.execute(
            f"CREATE VIEW cells AS SELECT {cells} FROM lines WHERE rowid > {header_row} AND {filled} > 0"
        )
        return names

    def _column(self, name: str) -> Column:
        cell = quoted(name)
        # A marker for a missing value does not make a column of numbers or dates text.
        value = f"CASE WHEN lower({cell}) NOT IN ('na', 'n/a', '#n/a', 'null', 'nan', '-') THEN {cell} END"
        self._duck.execute(
            f"CREATE OR REPLACE TABLE seen AS SELECT DISTINCT {value} AS v FROM cells WHERE v IS NOT NULL"
        )
        if not self._one("SELECT count(*) FROM seen"):
            return Column(name, "TEXT", cell)
        if self._all("lower(v) IN ('true', 'false')"):
            return Column(name, "BOOL", f"lower({value})")
        type_, cleaned = self._number(name) or self._date(name) or (None, "")
        return Column(name, type_, cleaned.replace("{}", value)) if type_ else Column(name, "TEXT", cell)

    def _all(self, condition: str) -> bool:
        return not self._duck.execute(f"SELECT 1 FROM seen WHERE ({condition}) IS NOT TRUE LIMIT 1").fetchall()

    def _number(self, name: str) -> tuple[str, str] | None:
        bare = f"regexp_replace({{}}, '{_NOT_A_DIGIT}', '', 'g')"

        def match(pattern: str) -> bool:
            return self._all(f"regexp_full_match({bare.replace('{}', 'v')}, '{pattern}')")

        if not self._all(r"NOT regexp_matches(v, '\d \d{1,2}(\D|$)|\d \d{4}|^\+\d{7}')"):
            return None  # spaced like a telephone number, not by thousands
        if match(r"[-+]?(0|[1-9]\d{0,17})"):
            return "INT8", bare
        point, comma = match(_POINT_NUMBER), match(_COMMA_NUMBER)
        if point and comma and self._separator == ";" and not match(rf"[-+]?{_WHOLE}"):
            example = self._one("SELECT v FROM seen WHERE regexp_matches(v, '[.,]') LIMIT 1")
            raise BadInput(
                f"{self._path}: in column {name!r}, {example} could have decimals or thousands. Save it without a thousands separator, or with commas between the columns."
            )
        if point:
            return "NUMERIC", f"replace({bare}, ',', '')"
        return ("NUMERIC", f"replace(replace({bare}, '.', ''), ',', '.')") if comma else None

    def _date(self, name: str) -> tuple[str, str] | None:
        if self._all(r"regexp_full_match(v, '\d{4}-\d\d-\d\d[T ][\d:.]+(Z|[-+]\d\d(:?\d\d)?)')"):
            return "TIMESTAMPTZ", "{}"

        def parsed(days: list[str], value: str = "v") -> str:
            return f"try_strptime({value}, {[day + time for day in days for time in _TIMES]})"

        fitting = [_UNAMBIGUOUS] if self._all(f"year({parsed(_UNAMBIGUOUS)}) >= 1000") else []
        orders = [self._date_order] if self._date_order else list(_ORDERS)
        fitting = fitting or [
            _ORDERS[order] for order in orders if self._all(f"year({parsed(_ORDERS[order])}) >= 1000")
        ]
        if not fitting:
            return None
        differ = f"SELECT v FROM seen WHERE {parsed(fitting[0])} <> {parsed(fitting[-1])} LIMIT 1"
        for (example,) in self._duck.execute(differ).fetchall():
            raise BadInput(
                f"{self._path}: in column {name!r}, {example} could be day or month first. Add --dates dmy or --dates mdy."
            )
        type_ = "DATE" if self._all(f"{parsed(fitting[0])}::time = '00:00'") else "TIMESTAMP"
        return type_, f"{parsed(fitting[0], '{}')}::{type_}::text"


def _cause(error: duckdb.Error) -> str:
    if "unicode" in str(error).lower() or "utf-8" in str(error).lower().replace("encoding = utf-8", ""):
        return "it is not UTF-8. Save it as CSV UTF-8."
    if "sniffing" in str(error):
        return "its rows do not all have the same number of columns, or a quote is not closed."
    return " ".join(str(error).splitlines()[:3])[:300]
