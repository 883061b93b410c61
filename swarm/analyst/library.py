"""A user's notes, in passages that are found by meaning."""

import re
import textwrap
from uuid import UUID

from swarm.analyst.embeddings import embed
from swarm.analyst.state import Passage
from swarm.db.database import Connection, Database
from swarm.db.users import User
from swarm.errors import BadInput

PASSAGE_CHARACTERS = 900  # the embedding model reads about this much
MIN_SIMILARITY = 0.25
MAX_PASSAGES = 8

_FORGET = "DELETE FROM swarm_library WHERE user_id = %s AND source = %s"
_ADD = """
INSERT INTO swarm_library (user_id, tenant, source, only_table, place, heading, passage, embedding)
VALUES (%s, %s, %s, %s, %s, %s, %s, %s::vector)
"""
_ANY = "SELECT 1 FROM swarm_library WHERE user_id = %s LIMIT 1"
# CockroachDB's vector index serves this shape only, so the threshold is applied afterwards.
_NEAREST = """
SELECT source, heading, passage, only_table, 1 - (embedding <=> %(wanted)s::vector) FROM swarm_library
WHERE user_id = %(user)s ORDER BY embedding <=> %(wanted)s::vector LIMIT %(limit)s
"""


def split(markdown: str) -> list[tuple[str, str]]:
    """Each paragraph or list item, under its heading."""
    passages = []
    headings: dict[int, str] = {}
    for block in re.split(r"\n\s*\n|\n(?=#|\s*[-*] )|(?:(?<=\n)|^)(#+ .*)\n", markdown.replace("\0", "")):
        if heading := re.fullmatch(r"(#+) (.*)\n?((?s:.*))", (block or "").strip()):
            level = len(heading[1])
            headings = {outer: text for outer, text in headings.items() if outer < level} | {level: heading[2].strip()}
            block = heading[3]
        text = " ".join((block or "").split()).removeprefix("- ").removeprefix("* ")
        passages += [(" / ".join(headings.values()), part) for part in textwrap.wrap(text, PASSAGE_CHARACTERS)]
    return passages


async def add(db: Database, user: User, source: str, markdown: str, only_table: str | None = None) -> int:
    """Replaces what came from the same source before. Returns the number of passages."""
    passages = split(markdown)
    if not passages:
        raise BadInput(f"{source} has no text.")
    vectors = await embed([f"{heading}. {text}" for heading, text in passages])
    rows = [
        (user.user_id, user.tenant, source, only_table, place, *passage, vector)
        for place, (passage, vector) in enumerate(zip(passages, vectors, strict=True))
    ]

    async def replace(connection: Connection) -> None:
        await connection.execute(db.sql(_FORGET), [user.user_id, source])
        await connection.cursor().executemany(db.sql(_ADD), rows)

    await db.transact(replace)
    return len(rows)


async def forget(db: Database, user: User, source: str) -> None:
    await db.execute(_FORGET, [user.user_id, source])


async def search(db: Database, user_id: UUID, questions: list[str]) -> list[Passage]:
    if not questions or not await db.fetch(_ANY, [user_id]):
        return []
    [wanted] = await embed([" ".join(questions)])
    rows = await db.fetch(_NEAREST, {"wanted": wanted, "user": user_id, "limit": MAX_PASSAGES})
    return [
        Passage(source=source, heading=heading, text=text, only_table=only_table)
        for source, heading, text, only_table, similarity in rows
        if similarity >= MIN_SIMILARITY
    ]
