"""Questions to start from, made from the names and types of the columns that a user may read."""

from itertools import groupby, zip_longest
from typing import NamedTuple

from swarm.analyst.data.catalog import Column, Table
from swarm.analyst.language import names
from swarm.db.database import Database
from swarm.db.engines import engine_of
from swarm.db.users import User

MAX_TABLES = 12
MAX_QUESTIONS = 4

_KINDS = {"N": "number", "S": "text", "D": "date"}
_COLUMNS = r"""
SELECT t.oid::int8, t.relname::text, a.attname::text, y.typcategory::text FROM (
    SELECT c.oid, c.relname FROM pg_catalog.pg_class AS c JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace
    WHERE n.nspname NOT IN ('information_schema', 'crdb_internal') AND n.nspname NOT LIKE 'pg\_%%'
      AND c.relkind IN ('r', 'p', 'v', 'm') AND c.relname NOT LIKE 'pg\_%%' AND c.relname NOT LIKE 'swarm\_%%'
      AND has_schema_privilege(%(login)s::text, n.oid, 'USAGE')
      AND has_table_privilege(%(login)s::text, c.oid, 'SELECT')
    ORDER BY c.oid DESC LIMIT %(limit)s
) AS t JOIN pg_catalog.pg_attribute AS a ON a.attrelid = t.oid JOIN pg_catalog.pg_type AS y ON y.oid = a.atttypid
WHERE a.attnum > 0 AND NOT a.attisdropped AND {} ORDER BY 1 DESC, a.attnum
"""


class Starters(NamedTuple):
    tables: list[Table]  # the newest first
    questions: list[str]


async def for_user(db: Database, user: User) -> Starters:
    rows = await db.fetch(_COLUMNS.format(engine_of(db).visible_column), {"login": user.login, "limit": MAX_TABLES})
    tables = [
        _table(name, {column: category for *_, column, category in own})
        for (_, name), own in groupby(rows, key=lambda row: row[:2])
    ]
    in_turn = (each for questions in zip_longest(*map(_questions, tables)) for each in questions if each)
    return Starters(tables, list(dict.fromkeys(in_turn))[:MAX_QUESTIONS])


def _table(name: str, categories: dict[str, str]) -> Table:
    table = Table("", name, names.of_tables({name: list(categories)})[name], name)
    table.columns = [
        Column(table, column, words, kind=_KINDS.get(categories[column], "other"))
        for column, words in names.of_columns(name, list(categories)).items()
    ]
    return table


def _questions(table: Table) -> list[str]:
    groups = [" ".join(each.words) for each in table.columns if each.kind == "text" and not each.is_identifier]
    measure = next((" ".join(each.words) for each in table.columns if each.is_additive), None)
    rows, questions = " ".join(table.words), []
    if measure and groups:
        questions.append(f"What is the total {measure} by {groups[-1]}?")
    if measure and len(table.dates) == 1:
        questions.append(f"What is the total {measure} by month?")
    if measure and groups and len(table.dates) == 1:
        questions.append(f"Which {groups[0]} grew fastest in {measure} over the past six months?")
    if measure and groups:
        questions.append(f"Which {groups[0]} has the highest total {measure}?")
    return questions or [f"How many rows are in {rows}?"]
