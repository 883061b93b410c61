"""Puts a file's rows into a table that the user may read: all of them, or none."""

import secrets

from pydantic_core import to_json

from swarm.analyst.catalog import literal, quoted
from swarm.analyst.csv_file import CsvFile
from swarm.db import admin
from swarm.db.database import Connection, Database
from swarm.db.users import User
from swarm.errors import BadInput

_FIND = """
SELECT coalesce(obj_description(c.oid, 'pg_class'), '') FROM pg_catalog.pg_class AS c
JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace WHERE n.nspname = %s AND c.relname = %s
"""


async def comment_on(db: Database, user: User, name: str) -> str | None:
    """None when there is no such table."""
    rows = await db.fetch(_FIND, [user.data_schema, name])
    return rows[0][0] if rows else None


async def load(
    db: Database, user: User, name: str, file: CsvFile, *, replace: bool = False, comment: str | None = None
) -> None:
    if not 0 < len(name.encode()) <= 63 or name.lower().startswith(("swarm_", "pg_")):
        raise BadInput(f"A table's name is up to 63 bytes and does not begin with swarm_ or pg_, unlike {name!r}.")
    if not replace and await comment_on(db, user, name) is not None:
        raise BadInput(f"The table {name!r} exists. Add --replace, or choose another name with --table.")

    # CockroachDB cannot create and fill a table in one transaction, so it is filled under another name.
    draft_name = f"swarm_loading_{secrets.token_hex(6)}"
    draft, final = quoted(user.data_schema, draft_name), quoted(user.data_schema, name)
    columns = ", ".join(f"{quoted(column.name)} {column.type}" for column in file.columns)
    cells = ", ".join(f"(r->>{place})::{column.type}" for place, column in enumerate(file.columns))
    insert = f"INSERT INTO {draft.replace('%', '%%')} SELECT {cells} FROM jsonb_array_elements(%s::jsonb) AS batch (r)"

    async def fill(connection: Connection) -> None:
        await connection.execute(f"DELETE FROM {draft} WHERE true")  # a try whose reply was lost may have landed
        for batch in file.batches():
            await connection.execute(insert, [to_json(batch).decode()])

    async def publish(connection: Connection) -> None:
        if await (await connection.execute(_FIND, [user.data_schema, draft_name])).fetchone():
            if replace:
                await connection.execute(f"DROP TABLE IF EXISTS {final}")
            await connection.execute(f"ALTER TABLE {draft} RENAME TO {quoted(name)}")

    async def execute(statement: str) -> None:
        await db.run(lambda connection: connection.execute(statement))

    try:
        await execute(f"CREATE TABLE IF NOT EXISTS {draft} ({columns})")
        await db.transact(fill)
        await admin.grant_select(db, user.data_schema, draft_name, user.login)
        if comment:
            await execute(f"COMMENT ON TABLE {draft} IS {literal(comment)}")
        await execute(f"ANALYZE {draft}")
        await db.transact(publish)
    finally:
        await execute(f"DROP TABLE IF EXISTS {draft}")
