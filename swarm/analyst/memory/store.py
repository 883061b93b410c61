"""The table of past reports. A shared report has a second row, which belongs to its whole tenant."""

import json
from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple
from uuid import NAMESPACE_URL, UUID, uuid5

from pydantic import BaseModel

from swarm.analyst.embeddings import embed
from swarm.analyst.state import Finding, Passage
from swarm.db.database import Database
from swarm.db.users import User
from swarm.errors import BadInput, NotFound

NOMINEES = 20

_COLUMNS = "run_id, owner_id, tenant, question, report, answer, embedding, created_at"
_PUT = f"""
INSERT INTO swarm_memory (user_id, {_COLUMNS}) VALUES (%s, %s, %s, %s, %s, %s, %b, %s::vector, now())
ON CONFLICT (user_id, run_id) DO NOTHING
"""
_SHARE = f"""
INSERT INTO swarm_memory (user_id, {_COLUMNS})
SELECT %s::uuid, {_COLUMNS} FROM swarm_memory WHERE user_id = %s AND run_id = %s
ON CONFLICT (user_id, run_id) DO NOTHING
"""
_UNSHARE = "DELETE FROM swarm_memory WHERE user_id = %s AND owner_id = %s AND run_id = %s"
_BODY = "SELECT answer FROM swarm_memory WHERE user_id = %s AND run_id = %s"
_OWN = "owner_id = %(owner)s AND user_id IN (%(owner)s, %(colleagues)s) AND run_id = ANY(%(runs)s::uuid[])"
_AUDIENCES = """
SELECT wanted FROM unnest(%s::uuid[]) AS audiences (wanted)
WHERE EXISTS (SELECT 1 FROM swarm_memory WHERE user_id = wanted)
"""
# CockroachDB's vector index serves this shape only, so the threshold is applied afterwards.
_NEAREST = """
SELECT user_id, run_id, owner_id, question, created_at, 1 - (embedding <=> %(wanted)s::vector) FROM swarm_memory
WHERE user_id = %(audience)s ORDER BY embedding <=> %(wanted)s::vector LIMIT %(limit)s
"""


class Reader(NamedTuple):
    user_id: UUID
    tenant: str

    @classmethod
    def of(cls, user: User) -> Reader:
        return cls(user.user_id, user.tenant)

    @property
    def colleagues(self) -> UUID:
        return uuid5(NAMESPACE_URL, ascii(("shared reports", self.tenant)))


class Remembered(BaseModel):
    answer: dict[str, Any]
    findings: list[Finding]
    research: list[str]  # the parts of the question that needed it
    passages: list[Passage]
    glossary: str  # its digest


class Nominee(NamedTuple):
    audience: UUID
    run_id: UUID
    owner_id: UUID
    question: str
    created_at: datetime
    similarity: float


async def put(db: Database, reader: Reader, question: str, remembered: Remembered) -> None:
    [embedding] = await embed([question])
    answer, body = remembered.answer, json.dumps(remembered.model_dump(mode="json")).encode()
    owner = reader.user_id
    await db.execute(
        _PUT, [owner, UUID(answer["run_id"]), owner, reader.tenant, question, answer["report"], body, embedding]
    )


async def get(db: Database, audience: UUID, run_id: UUID) -> Remembered | None:
    rows = await db.fetch(_BODY, [audience, run_id])
    return Remembered(**json.loads(rows[0][0])) if rows else None


async def own(db: Database, reader: Reader, run_id: UUID) -> Remembered:
    if remembered := await get(db, reader.user_id, run_id):
        return remembered
    raise BadInput(f"You have no remembered report from run {run_id}. Only an answered question is remembered.")


async def share(db: Database, reader: Reader, run_id: UUID, *, is_shared: bool = True) -> None:
    await own(db, reader, run_id)
    await db.execute(_SHARE if is_shared else _UNSHARE, [reader.colleagues, reader.user_id, run_id])


async def nominate(db: Database, reader: Reader, question: str, threshold: float) -> list[Nominee]:
    """The most similar first, and of equals the newest."""
    if not (audiences := await db.fetch(_AUDIENCES, [[reader.user_id, reader.colleagues]])):
        return []  # without loading the embedding model
    [wanted] = await embed([question])
    found = {each.run_id: each for (audience,) in audiences for each in await nearest(db, audience, wanted)}
    close = [each for each in found.values() if each.similarity >= threshold]
    return sorted(close, key=lambda each: (round(each.similarity, 3), each.created_at), reverse=True)


async def nearest(db: Database, audience: UUID, embedding: str) -> list[Nominee]:
    rows = await db.fetch(_NEAREST, {"wanted": embedding, "audience": audience, "limit": NOMINEES})
    return [Nominee(*row) for row in rows]


async def kept(db: Database, reader: Reader, run_ids: Collection[UUID]) -> set[UUID]:
    """Those of the runs whose reports are the reader's own, and in memory."""
    rows = await db.fetch(f"SELECT run_id FROM swarm_memory WHERE {_OWN}", _own_params(reader, run_ids))
    return {run_id for (run_id,) in rows}


async def forget(db: Database, reader: Reader, run_id: UUID) -> None:
    if not await kept(db, reader, [run_id]):
        raise NotFound(f"You have no remembered report from run {run_id}.")
    await forget_any(db, reader, [run_id])


async def forget_any(db: Database, reader: Reader, run_ids: Collection[UUID]) -> None:
    """With the copies that were shared, so that they are offered to nobody."""
    await db.execute(f"DELETE FROM swarm_memory WHERE {_OWN}", _own_params(reader, run_ids))


def _own_params(reader: Reader, run_ids: Collection[UUID]) -> dict[str, object]:
    return {"owner": reader.user_id, "colleagues": reader.colleagues, "runs": list(run_ids)}
