"""Puts a file's rows into a table that the user may read: all of them, or none."""

import contextlib
import secrets
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import psycopg
from psycopg.sql import SQL, Composable, Identifier, Literal

from swarm.db.database import Connection, Database
from swarm.db.engines import engine_of
from swarm.db.users import User
from swarm.errors import BadInput, NotFound, TooLarge
from swarm.loading import sending
from swarm.loading.contents import MAX_COLUMNS, Batch, Column, ColumnsChanged, Contents, Options
from swarm.loading.files import read_table

MAX_NAME_BYTES = 63
_RESERVED = ("swarm_", "pg_")
_LONGEST_LOAD_SECONDS = 24 * 3600

_FIND = """
SELECT coalesce(obj_description(c.oid, 'pg_class'), ''), has_table_privilege(%s::text, c.oid, 'SELECT')
FROM pg_catalog.pg_class AS c JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace
WHERE n.nspname = %s AND c.relname = %s
"""
_READERS = """
SELECT DISTINCT grantee::text FROM information_schema.table_privileges
WHERE table_schema = %s AND table_name = %s AND privilege_type IN ('SELECT', 'ALL')
"""


class Loaded(NamedTuple):
    rows: int
    columns: list[Column]
    notes: list[str]


async def comment_on(db: Database, user: User, name: str) -> str | None:
    """None when there is no such table."""
    rows = await db.fetch(_FIND, [user.login, user.data_schema, name])
    return rows[0][0] if rows else None


async def load(
    db: Database,
    user: User,
    name: str,
    path: Path,
    options: Options | None = None,
    *,
    replace: bool = False,
    comment: str | None = None,
    on_rows: Callable[[int], object] = lambda count: None,
) -> Loaded:
    """`on_rows` is told how many rows have been sent so far."""
    if not 0 < len(name.encode()) <= MAX_NAME_BYTES or name.lower().startswith(_RESERVED):
        raise BadInput(f"A table's name is up to 63 bytes and does not begin with swarm_ or pg_, unlike {name!r}.")
    for _, may_read in await db.fetch(_FIND, [user.login, user.data_schema, name]):
        if not may_read:
            raise BadInput(f"The name {name!r} is taken by a table that you may not read. Choose another with --table.")
        if not replace:
            raise _exists(name)

    contents = read_table(path, options or Options())
    # Filling a large table takes longer than `db` waits for a reply.
    async with Database(db.url, size=1, prepare=False, reply_seconds=_LONGEST_LOAD_SECONDS) as patient:
        draft = _Draft(patient, user)
        try:
            rows = await draft.fill(contents, on_rows)
            await draft.publish(name, comment, replace=replace)
        finally:
            await draft.discard()
    return Loaded(rows, contents.columns, contents.notes)


async def unload(db: Database, user: User, name: str) -> None:
    """Whoever may replace a table may remove it."""
    found = await db.fetch(_FIND, [user.login, user.data_schema, name])
    if not (found and found[0][1]) or name.lower().startswith(_RESERVED):
        raise NotFound(f"There is no table {name!r} that you may read.")
    drop = SQL("DROP TABLE IF EXISTS {}").format(Identifier(user.data_schema, name))
    try:
        await db.run(lambda connection: connection.execute(drop))
    except psycopg.errors.DependentObjectsStillExist:
        raise BadInput(f"The table {name!r} stays, because a view or a foreign key uses it.") from None
    except psycopg.errors.InsufficientPrivilege, psycopg.errors.WrongObjectType:
        raise BadInput(f"{name!r} is a view, or another login's table. Ask its owner to remove it.") from None


class _Draft:
    """CockroachDB cannot create and fill a table in one transaction, so it is filled under another name."""

    def __init__(self, db: Database, user: User) -> None:
        self._db = db
        self._user = user
        self._name = f"swarm_loading_{secrets.token_hex(6)}"
        self._table = Identifier(user.data_schema, self._name)

    async def fill(self, contents: Contents, on_rows: Callable[[int], object]) -> int:
        engine = engine_of(self._db)
        send = sending.copy if engine.lets_anyone_copy else sending.insert
        rows = 0

        def counted() -> Iterator[Batch]:
            nonlocal rows
            rows = 0
            for batch in contents.batches():
                yield batch
                on_rows(rows := rows + len(batch[0]))

        async def work(connection: Connection) -> None:
            if contents.columns != columns:  # found out by a try that failed for another reason
                raise ColumnsChanged
            # A try whose reply was lost may have landed.
            await connection.execute(SQL(engine.start_refilling).format(self._table))
            await send(connection, self._table, columns, counted())

        while True:
            columns = contents.columns
            await self._execute("CREATE TABLE IF NOT EXISTS {} ({})", self._table, _definitions(columns))
            with contextlib.suppress(ColumnsChanged):
                await self._db.transact(work)
                return rows
            await self.discard()

    async def publish(self, name: str, comment: str | None, *, replace: bool) -> None:
        schema, retired = self._user.data_schema, f"{self._name}_replaced"
        earlier_readers = [login for (login,) in await self._db.fetch(_READERS, [schema, name])] if replace else []
        readers = [
            SQL("PUBLIC") if r.lower() == "public" else Identifier(r) for r in {self._user.login, *earlier_readers}
        ]
        await self._execute("GRANT SELECT ON TABLE {} TO {}", self._table, SQL(", ").join(readers))
        if comment:
            await self._execute("COMMENT ON TABLE {} IS {}", self._table, Literal(comment))

        async def swap(connection: Connection) -> None:
            """CockroachDB commits each of these by itself, so the old table goes last."""
            rename = SQL("ALTER TABLE IF EXISTS {} RENAME TO {}")
            if await (await connection.execute(_FIND, [self._user.login, schema, self._name])).fetchone():
                if replace:
                    await connection.execute(rename.format(Identifier(schema, name), Identifier(retired)))
                await connection.execute(rename.format(self._table, Identifier(name)))
            await connection.execute(SQL("DROP TABLE IF EXISTS {}").format(Identifier(schema, retired)))

        try:
            await self._db.transact(swap)
        except psycopg.errors.DuplicateTable:
            raise _exists(name) from None
        except psycopg.errors.DependentObjectsStillExist:
            raise BadInput(f"The table {name!r} was not replaced, because a view or a foreign key uses it.") from None

    async def discard(self) -> None:
        await self._execute("DROP TABLE IF EXISTS {}", self._table)

    async def _execute(self, template: str, *parts: Composable) -> None:
        await self._db.run(lambda connection: connection.execute(SQL(template).format(*parts)))


def _definitions(columns: list[Column]) -> Composable:
    if not 0 < len(columns) <= MAX_COLUMNS:
        raise TooLarge(f"A table has from 1 to {MAX_COLUMNS:,} columns, not {len(columns):,}.")
    for name, count in Counter(column.name.lower() for column in columns).items():
        if count > 1:
            raise BadInput(f"The column name {name!r} is used twice. Rename one of them.")
        if not 0 < len(name.encode()) <= MAX_NAME_BYTES:
            raise BadInput(f"A column's name is 1 to {MAX_NAME_BYTES} bytes long. Rename {name!r}.")
    return SQL(", ").join(SQL("{} {}").format(Identifier(name), SQL(type_)) for name, type_ in columns)


def _exists(name: str) -> BadInput:
    return BadInput(f"The table {name!r} exists. Add --replace, or choose another name with --table.")
