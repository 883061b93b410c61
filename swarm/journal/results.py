"""How a run ended. Its output shares bytes with the run before, so a long chat's results stay linear too."""

import json
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from pydantic_core import to_jsonable_python

from swarm.db.database import Database
from swarm.journal import reading
from swarm.journal.bodies import ResultBody, pack
from swarm.journal.commit import Cursor
from swarm.journal.records import Kind, Record, Thread
from swarm.journal.values import Encoder

_RESULTS = "SELECT body FROM swarm_journal WHERE tenant = %(tenant)s AND thread_id = %(thread)s AND kind = 'result'"
_OF_RUN = f"{_RESULTS} AND ref = %(run)s AND coalesce(attempt, %(after)s + 1) > %(after)s ORDER BY seq DESC LIMIT 1"
_LATEST = f"{_RESULTS} ORDER BY seq DESC LIMIT 1"


@dataclass(slots=True)
class Result:
    status: str
    values: Any = None
    interrupts: list[Any] = field(default_factory=list)
    error: str | None = None


async def encode(db: Database, cursor: Cursor, result: Result) -> list[Record]:
    assert cursor.run_id is not None
    bases = {}
    if cursor.opened_at and (previous := await _body(db, _LATEST, cursor.thread.params)):
        bodies = await reading.value_bodies(db, cursor.thread, previous.layouts)
        bases = {name: layout.assemble(bodies) for name, layout in previous.values.items()}
    encoder = Encoder()
    named = result.values if isinstance(result.values, dict) else {"": result.values}
    values = {str(name): encoder.encode(_json(value), bases.get(name)).layout for name, value in named.items()}
    body = ResultBody(result.status, result.error, values, encoder.encode(_json(result.interrupts)).layout)
    return [*encoder.records, Record(Kind.RESULT, cursor.run_id, pack(body))]


async def read(db: Database, thread: Thread, run_id: UUID | None = None, *, after_attempt: int = 0) -> Result | None:
    """A run's latest result, or else the thread's latest."""
    body = await _body(db, _OF_RUN if run_id else _LATEST, thread.params | {"run": str(run_id), "after": after_attempt})
    if body is None:
        return None
    bodies = await reading.value_bodies(db, thread, body.layouts)
    values = {name: json.loads(layout.assemble(bodies).data) for name, layout in body.values.items()}
    interrupts = json.loads(body.interrupts.assemble(bodies).data)
    return Result(body.status, values[""] if list(values) == [""] else values, interrupts, body.error)


async def _body(db: Database, query: str, params: dict[str, object]) -> ResultBody | None:
    rows = await db.fetch(query, params)
    return ResultBody.unpack(rows[0][0]) if rows else None


def to_json(value: Any) -> bytes:
    plain = to_jsonable_python(value, fallback=repr, bytes_mode="base64", inf_nan_mode="strings")
    return json.dumps(plain, separators=(",", ":")).encode()


def _json(value: Any) -> tuple[str, bytes]:
    return "json", to_json(value)
