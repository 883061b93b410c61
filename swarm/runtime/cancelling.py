"""Cancelling runs, with all their descendants."""

from collections.abc import Collection
from uuid import UUID

from psycopg.errors import SerializationFailure, UniqueViolation

from swarm.db.database import Connection, Database
from swarm.journal.bodies import ResultBody, pack
from swarm.journal.commit import new_writer_id
from swarm.journal.values import Layout

_CANCEL = """
UPDATE swarm_runs SET status = 'cancelled', error = %s, lease_id = NULL, finished_at = now()
WHERE run_id = ANY(%s::uuid[]) AND finished_at IS NULL RETURNING run_id
"""
# Taking the next number shuts out the worker that is running it.
_FENCE = """
INSERT INTO swarm_journal (tenant, thread_id, seq, writer, kind, ns, ref, run_id, body)
SELECT r.tenant, r.thread_id, 1 + coalesce(
    (SELECT max(j.seq) FROM swarm_journal AS j WHERE j.tenant = r.tenant AND j.thread_id = r.thread_id), 0
), %s::int8, 'result', '', r.run_id::text, r.run_id::text, %b::bytea
FROM swarm_runs AS r WHERE r.run_id = ANY(%s::uuid[])
"""
# An answer that has not been delivered stays on record, and counts if the run is retried.
_WITHDRAW = """
UPDATE swarm_waits SET status = 'withdrawn', is_news = false
WHERE run_id = ANY(%s::uuid[]) AND (status = 'open' OR (kind = 'children' AND is_news)) RETURNING wait_id
"""
_CHILDREN = "SELECT run_id FROM swarm_runs WHERE wait_id = ANY(%s::uuid[]) AND finished_at IS NULL"


async def cancel(db: Database, run_ids: Collection[UUID], reason: str) -> None:
    """Runs that have already ended stay as they are."""
    await db.transact(lambda connection: _cancel(db, connection, list(run_ids), reason))


async def abandon_waits(db: Database, run_id: UUID) -> None:
    """A run is ending: nobody need decide for it any more, and its children are cancelled."""

    async def work(connection: Connection) -> None:
        await _cancel(db, connection, await _withdraw(db, connection, [run_id]), "Its parent run ended.")

    await db.transact(work)


async def _cancel(db: Database, connection: Connection, run_ids: list[UUID], reason: str) -> None:
    while run_ids := await _column(db, connection, _CANCEL, [reason, run_ids]):
        body = pack(ResultBody("cancelled", reason, {}, Layout("json", b"", [], b"[]")))
        try:
            await connection.execute(db.sql(_FENCE), [new_writer_id(), body, run_ids])
        except UniqueViolation as error:
            raise SerializationFailure("the run appended first") from error
        run_ids, reason = await _withdraw(db, connection, run_ids), "Its parent run was cancelled."


async def _withdraw(db: Database, connection: Connection, run_ids: list[UUID]) -> list[UUID]:
    """Returns the children that were being waited for."""
    return await _column(db, connection, _CHILDREN, [await _column(db, connection, _WITHDRAW, [run_ids])])


async def _column(db: Database, connection: Connection, sql: str, params: list[object]) -> list[UUID]:
    if not params[-1]:
        return []
    return [value for (value,) in await (await connection.execute(db.sql(sql), params)).fetchall()]
