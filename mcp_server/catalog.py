"""The tables that a login may read."""

import warnings
from typing import Literal

import sqlalchemy
from pydantic import BaseModel
from sqlalchemy.engine.interfaces import ReflectedColumn

from swarm.db.database import Database
from swarm.db.engines import engine_of
from swarm.errors import BadInput

_USERS_TABLE = r"""
n.nspname NOT IN ('information_schema', 'crdb_internal') AND n.nspname NOT LIKE 'pg\_%'
AND c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relname NOT LIKE 'pg\_%'
"""
_TABLES = f"""
SELECT n.nspname::text, c.relname::text,
       has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
FROM pg_catalog.pg_class AS c JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace
WHERE {_USERS_TABLE} ORDER BY 1, 2
"""
_COLUMNS = """
SELECT table_schema::text, table_name::text, column_name::text FROM information_schema.columns
WHERE table_schema NOT IN ('information_schema', 'crdb_internal', 'pg_catalog') AND {} ORDER BY ordinal_position
"""
ColumnKind = Literal["number", "text", "date", "timestamp", "boolean", "other"]
_KINDS: list[tuple[type | tuple[type, ...], ColumnKind]] = [
    ((sqlalchemy.Integer, sqlalchemy.Numeric), "number"),
    (sqlalchemy.String, "text"),
    (sqlalchemy.Date, "date"),
    (sqlalchemy.DateTime, "timestamp"),
    (sqlalchemy.Boolean, "boolean"),
]

# A column of a type such as `vector` is described as "other", and needs no warning.
warnings.filterwarnings("ignore", "Did not recognize type")


class TableEntry(BaseModel):
    schema_name: str
    name: str
    columns: list[str]


class Tables(BaseModel):
    tables: list[TableEntry]
    note: str = ""


class Column(BaseModel):
    name: str
    type: str
    kind: ColumnKind
    nullable: bool
    comment: str | None


class Table(BaseModel):
    schema_name: str
    name: str
    columns: list[Column]
    primary_key: list[str]
    comment: str | None


async def list_tables(db: Database) -> Tables:
    found = await db.fetch(_TABLES)
    entries = {(s, name): TableEntry(schema_name=s, name=name, columns=[]) for s, name, may in found if may}
    for schema, table, column in await db.fetch(_COLUMNS.format(engine_of(db).visible_column)):
        if entry := entries.get((schema, table)):
            entry.columns.append(column)
    hidden = sum(not may and not name.startswith("swarm_") for _, name, may in found)
    note = f"{hidden} more tables exist, on which your login lacks the SELECT privilege." if hidden else ""
    return Tables(tables=list(entries.values()), note=note)


async def resolve(db: Database, table: str, schema: str | None, preferred_schema: str) -> tuple[str, str]:
    """Finds a name in the catalog, so that no argument is ever pasted into SQL."""
    known = [row for row in await db.fetch(_TABLES) if schema in (None, row[0])]
    found = [row for row in known if table in (row[1], f"{row[0]}.{row[1]}")]
    found = found or [row for row in known if table.lower() == row[1].lower()]
    readable = [(in_schema, name) for in_schema, name, may in found if may]
    readable = [place for place in readable if place[0] == preferred_schema] or readable
    if not found:
        raise BadInput(f"There is no table named {table!r}.")
    if not readable:
        raise BadInput(f"Your login lacks the SELECT privilege on {table!r}.")
    if len(readable) > 1:
        raise BadInput(f"{table!r} could be {' or '.join('.'.join(place) for place in readable)}.")
    return readable[0]


def reflect(engine: sqlalchemy.Engine, schema: str, name: str) -> Table:
    with engine.connect() as connection:
        inspector = sqlalchemy.inspect(connection)
        columns = [_column(column) for column in inspector.get_columns(name, schema)]
        key = inspector.get_pk_constraint(name, schema)["constrained_columns"]
        comment = inspector.get_table_comment(name, schema)["text"]
    visible = {column.name for column in columns}
    return Table(
        schema_name=schema, name=name, columns=columns, primary_key=[c for c in key if c in visible], comment=comment
    )


def _column(column: ReflectedColumn) -> Column:
    return Column(
        name=column["name"],
        type=str(column["type"]),
        kind=next((kind for types, kind in _KINDS if isinstance(column["type"], types)), "other"),
        nullable=column["nullable"],
        comment=column.get("comment"),
    )
