"""The second of three layers: a read-only transaction, bounded in rows, bytes and time."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

import psycopg
from psycopg.sql import SQL, Identifier
from pydantic import BaseModel, Field

from mcp_server import cells
from mcp_server.callers import Caller
from swarm.db.database import Connection
from swarm.db.retry import is_transient
from swarm.errors import BadInput, first_line

MAX_RESULT_BYTES = 2 << 20

_BEGIN = SQL("""
BEGIN READ ONLY; SET LOCAL statement_timeout = {milliseconds}; SET LOCAL search_path = {schemas};
SET LOCAL standard_conforming_strings = on; SET LOCAL datestyle = 'ISO, MDY'
""")


class QueryResult(BaseModel):
    columns: list[str]
    rows: list[list[Any]] = Field(description="A number that JSON would round is text, as are dates and times.")
    truncated: bool = Field(description="Whether there were more rows.")


class Plan(BaseModel):
    plan: str


async def select(who: Caller, sql: str, max_rows: int) -> QueryResult:
    async def work(connection: Connection) -> QueryResult:
        await _execute_one(connection, f"DECLARE answer CURSOR FOR {sql}")
        return await _fetch(connection, max_rows)

    return await _read_only(who, work)


async def explain(who: Caller, sql: str) -> Plan:
    async def work(connection: Connection) -> Plan:
        lines = await (await _execute_one(connection, f"EXPLAIN {sql}")).fetchall()
        return Plan(plan="\n".join(line for (line,) in lines))

    return await _read_only(who, work)


async def _execute_one(connection: Connection, statement: str) -> psycopg.AsyncCursor[Any]:
    # Binary forces the extended protocol, which takes one statement only.
    return await connection.execute(statement, binary=True, prepare=False)


async def _read_only[T](who: Caller, work: Callable[[Connection], Awaitable[T]]) -> T:
    schemas = SQL(", ").join(map(Identifier, who.search_path))

    async def guarded(connection: Connection) -> T:
        try:
            await connection.execute(_BEGIN.format(milliseconds=round(who.query_seconds * 1000), schemas=schemas))
            return await work(connection)
        except psycopg.errors.QueryCanceled:
            raise BadInput(f"The query was stopped after {who.query_seconds:g} s.") from None
        except psycopg.errors.InsufficientPrivilege as error:
            raise BadInput(f"Your login lacks a privilege: {first_line(error)}.") from None
        except psycopg.Error as error:
            if is_transient(error):
                raise
            raise BadInput(f"The query failed: {first_line(error)}. {error.diag.message_hint or ''}".strip()) from None
        finally:
            if not connection.closed:
                await connection.rollback()

    return await who.db.run(guarded)


async def _fetch(connection: Connection, max_rows: int) -> QueryResult:
    """Row by row, so that a thousand large rows are never in memory together."""
    cursor = cells.text_cursor(connection)
    rows: list[tuple[str | None, ...]] = []
    columns: list[psycopg.Column] = []
    size = 0
    truncated = False
    async with contextlib.aclosing(cursor.stream(f"FETCH {max_rows + 1} FROM answer")) as stream:  # type: ignore[type-var]
        async for row in stream:
            columns = columns or cursor.description or []
            size += sum(len((cell or "").encode()) + 4 for cell in row)
            truncated = len(rows) == max_rows or size > MAX_RESULT_BYTES
            if size > MAX_RESULT_BYTES:
                break
            rows += [] if truncated else [row]
    if not rows and not truncated:
        columns = (await cursor.execute("FETCH 1 FROM answer")).description or []
    return QueryResult(columns=[c.name for c in columns], rows=cells.to_json(rows, columns), truncated=truncated)
