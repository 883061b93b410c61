"""Runs a read in a read-only transaction, bounded in rows, bytes and time."""

import json
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import psycopg
from psycopg.postgres import types
from pydantic import BaseModel

from swarm.db.database import Connection, Database
from swarm.db.retry import is_transient
from swarm.errors import BadInput, first_line

MAX_RESULT_BYTES = 2 << 20


class QueryResult(BaseModel):
    columns: list[str]
    rows: list[list[Any]]
    truncated: bool


async def run_read_only(db: Database, sql: str, max_rows: int, seconds: float) -> QueryResult:
    async def work(connection: Connection) -> QueryResult:
        try:
            await connection.execute(
                f"BEGIN READ ONLY; SET LOCAL statement_timeout = {round(seconds * 1000)};"
                " SET LOCAL standard_conforming_strings = on; SET LOCAL datestyle = 'ISO, MDY'"
            )
            # Binary forces the extended protocol, which takes one statement only.
            await connection.execute(f"DECLARE answer CURSOR FOR {sql}", binary=True, prepare=False)
            return await _fetch(connection, max_rows)
        except psycopg.errors.QueryCanceled:
            raise BadInput(f"The query was stopped after {seconds:g} s.") from None
        except psycopg.errors.InsufficientPrivilege as error:
            raise BadInput(f"Your login lacks a privilege: {first_line(error)}.") from None
        except psycopg.Error as error:
            if is_transient(error):
                raise
            raise BadInput(f"The query failed: {first_line(error)}. {error.diag.message_hint or ''}".strip()) from None
        finally:
            if not connection.broken:
                await connection.rollback()

    return await db.run(work)


async def _fetch(connection: Connection, max_rows: int) -> QueryResult:
    cursor = await connection.execute(f"FETCH {max_rows + 1} FROM answer", prepare=False)
    fetched = cursor.pgresult
    assert fetched is not None
    columns = cursor.description or []
    readers = [_READERS.get(column.type_code, str) for column in columns]
    rows = []
    size = 0
    for number in range(min(fetched.ntuples, max_rows)):
        cells = [fetched.get_value(number, place) for place in range(len(columns))]
        size += sum(len(cell or b"") + 4 for cell in cells)
        if size > MAX_RESULT_BYTES:
            break
        rows.append([None if c is None else read(c.decode()) for read, c in zip(readers, cells, strict=True)])
    return QueryResult(columns=[column.name for column in columns], rows=rows, truncated=len(rows) < fetched.ntuples)


def _number(text: str) -> int | float | str:
    """A JSON number where that keeps every digit, and otherwise the digits as text."""
    if text.lstrip("-").isdigit():
        return int(text) if len(text) < 100 else text
    nearest = float(text)
    return nearest if math.isfinite(nearest) and Decimal(repr(nearest)) == Decimal(text) else text


# All else stays in the database's own spelling, so that no time is shifted and no digit is lost.
_READERS: dict[int, Callable[[str], Any]] = {
    **{types[name].oid: _number for name in ("int2", "int4", "int8", "float4", "float8", "numeric")},
    **{types[name].oid: json.loads for name in ("json", "jsonb")},
    types["bool"].oid: lambda text: text == "t",
}
