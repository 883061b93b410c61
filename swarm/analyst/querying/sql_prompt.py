"""What the model is told when it writes SQL: the rules, the tables and keys, the values, and approved queries."""

import re
from datetime import date

from swarm.analyst.data.catalog import Column, Table, literal, quoted
from swarm.analyst.glossary import Glossary
from swarm.analyst.language import wording
from swarm.analyst.model import Model, Turn
from swarm.analyst.planning import joins
from swarm.analyst.planning.plan import Inexpressible
from swarm.analyst.querying.understanding import Understood

MAX_EXAMPLES = 3
DECLINED = "UNANSWERABLE"

_NEEDS_NO_QUOTES = re.compile(
    r"(?!(?:all|check|column|default|desc|end|from|group|limit|order|references|select|table|to|user)$)[a-z][a-z0-9_]*"
)
_COMMON_RULES = f"""\
- Write one SELECT statement, and nothing else. If the tables cannot answer the question, write {DECLINED}.
- Use only the tables and columns that are given, spelt exactly so, and join them only by the keys that are given.
- Give each computed column a name with AS."""
RULES = {
    "postgres": f"""You write SQL for PostgreSQL.
{_COMMON_RULES}
- Dividing two integers drops the remainder: cast one of them to numeric first.""",
    "cockroach": f"""You write SQL for CockroachDB.
{_COMMON_RULES}
- Never mix a float with an integer or a decimal in arithmetic: cast both to numeric.
- NULL sorts first: add NULLS LAST to each ORDER BY.
- Never use count(DISTINCT ...) in the same SELECT as percentile_cont.
- There is no ROLLUP, CUBE, make_interval or date_bin. Use date_trunc and INTERVAL '1 month'.""",
}


def build(
    model: Model, understood: Understood, glossary: Glossary, engine: str, today: date, *, room: int
) -> list[Turn]:
    """Tables that the question does not name are dropped until it leaves `room` tokens free. It is never cut."""
    hints = [
        f"-- {_name(token.value.operand.table.name)}.{_name(token.value.operand.name)} has the value {literal(value)}"
        for slot in understood.slots
        for token in slot[:2]
        if token.kind == "value" and token.value.operator == "in"
        for value in token.value.values
    ]
    hints += [f"-- {term} means {meaning}" for term, meaning in understood.definitions.items()]
    examples = sorted(glossary.of("example").items(), key=lambda each: -wording.overlap(each[0], understood.question))
    hints += [
        f"-- An approved answer to: {question}\n{sql};"
        for question, sql in examples[:MAX_EXAMPLES]
        if wording.overlap(question, understood.question)
    ]
    needed = likeliest_tables(understood)
    neighbours = [table for link in understood.catalog.links if set(link.tables) & set(needed) for table in link.tables]
    tables = list(dict.fromkeys([*needed, *neighbours]))
    while True:
        keys = [f"-- Key: {link}" for link in understood.catalog.links if set(link.tables) <= set(tables)]
        request = [
            *map(_definition, tables),
            *keys,
            *hints,
            f"-- Today is {today}.",
            "",
            f"Question: {understood.question}",
        ]
        turns = [("system", RULES[engine]), ("user", "\n".join(request))]
        if len(tables) <= len(needed) or model.fits(turns, room):
            return turns
        tables.pop()


def likeliest_tables(understood: Understood) -> list[Table]:
    """The tables that the question names, and those that lie between them."""
    catalog, named = understood.catalog, understood.named_tables
    try:
        between = [table for link in joins.tree(catalog.links, named) for table in link.tables]
    except Inexpressible:
        return named
    return list(dict.fromkeys([*named, *between])) or catalog.tables[:1]


def _name(name: str) -> str:
    return name if _NEEDS_NO_QUOTES.fullmatch(name) else quoted(name)


def _definition(table: Table) -> str:
    def described(column: Column) -> str:
        comment = f" /* {' '.join(column.comment.split())[:100]} */" if column.comment else ""
        return f"{_name(column.name)} {column.type}{comment}"

    name = f"{_name(table.schema_name)}.{_name(table.name)}"
    return f"CREATE TABLE {name} ({', '.join(map(described, table.columns))});"
