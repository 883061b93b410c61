"""Puts, deletes and TTL refreshes: many to a statement, in order within a namespace, and none applied twice."""

import asyncio
import secrets
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple
from uuid import UUID, uuid4

from pydantic_core import to_json

from swarm.db.batches import Batcher
from swarm.db.database import Database
from swarm.store.encoding import Address, array, within_limit
from swarm.store.refusals import explained

LANES = 2  # so that the database stores one batch while we make the next

# An upsert alone would not do: a second try, or a first that was held up on its way, could undo a later write.
_IN_TURN = """
WITH turn AS (
    INSERT INTO swarm_store_writers AS w (writer, turn) VALUES (%(writer)s, %(turn)s::int8)
    ON CONFLICT (writer) DO UPDATE SET turn = excluded.turn, written_at = now() WHERE w.turn < excluded.turn
    RETURNING turn
), asked AS (
    SELECT r->>0 AS tenant, decode(r->>1, 'hex') AS ns, r->>2 AS key, r
    FROM jsonb_array_elements(%(rows)s::jsonb) AS batch (r) WHERE EXISTS (SELECT 1 FROM turn)
)"""
_UPSERT = """
INSERT INTO swarm_store AS s (tenant, ns, key, version, ttl_seconds, expires_at, value)
SELECT tenant, ns, key, (r->>3)::int8, (r->>4)::float8, now() + (r->>4)::float8 * INTERVAL '1 second', r->5 FROM asked
ON CONFLICT (tenant, ns, key) DO UPDATE SET
    value = excluded.value, version = excluded.version, ttl_seconds = excluded.ttl_seconds,
    expires_at = excluded.expires_at, updated_at = now(),
    created_at = CASE WHEN s.expires_at <= now() THEN now() ELSE s.created_at END
"""
_PUT = _IN_TURN + _UPSERT
# CockroachDB allows a statement one change per table, so surplus vectors stay, and their version hides them.
_PUT_WITH_VECTORS = f"""{_IN_TURN}, items AS ({_UPSERT} RETURNING 1)
INSERT INTO swarm_store_vectors (tenant, ns, key, place, version, embedding)
SELECT tenant, ns, key, (v->>0)::int4, (r->>3)::int8, (v->>1)::vector
FROM asked, LATERAL jsonb_array_elements(r->6) AS vectors (v) WHERE true
ON CONFLICT (tenant, ns, key, place) DO UPDATE SET version = excluded.version, embedding = excluded.embedding
"""
# The LIMIT cuts nothing. Without it the planner expects a hundred keys, and would rather scan a small table.
_ASKED = "(tenant, ns, key) IN (SELECT tenant, ns, key FROM asked LIMIT %(count)s::int8)"
_DELETE = f"{_IN_TURN} DELETE FROM swarm_store WHERE {_ASKED}"
_REFRESH = f"""{_IN_TURN}
UPDATE swarm_store SET expires_at = now() + ttl_seconds * INTERVAL '1 second' WHERE {_ASKED} AND expires_at > now()
"""


class Change(NamedTuple):
    statement: str
    address: Address
    row: bytes

    @classmethod
    def put(cls, address: Address, value: bytes, ttl_seconds: float | None, vectors: Sequence[str]) -> Change:
        version = secrets.randbits(63) if vectors else -1
        if vectors:
            value = within_limit(value + b"," + to_json(list(enumerate(vectors))), "value with its vectors")
        row = b"%b,%b]" % (to_json([*address, version, ttl_seconds])[:-1], value)
        return cls(_PUT_WITH_VECTORS if vectors else _PUT, address, row)

    @classmethod
    def delete(cls, address: Address) -> Change:
        return cls(_DELETE, address, to_json([*address]))

    @classmethod
    def refresh(cls, address: Address) -> Change:
        return cls(_REFRESH, address, to_json([*address]))


class Writes:
    def __init__(self, db: Database) -> None:
        self._lanes = [_Lane(db) for _ in range(LANES)]

    def apply(self, change: Change) -> asyncio.Future[None]:
        lane = self._lanes[hash(change.address.ns) % LANES]
        return lane.batcher.ask(change, kind=change.statement, subject=change.address, size=len(change.row))


class _Lane:
    """Has one statement in flight."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._turn = 0
        self.batcher = Batcher(self._send, most=1000, explain=explained)

    @cached_property
    def _writer(self) -> UUID:
        """Drawn at the first write, so that processes forked before it do not share one."""
        return uuid4()

    async def _send(self, batch: list[Change]) -> list[None]:
        last = {change.address: change.row for change in batch}
        rows = array([last[address] for address in sorted(last)])  # processes that lock in one order do not deadlock
        self._turn += 1
        params = {"writer": self._writer, "turn": self._turn, "rows": rows.decode(), "count": len(last)}
        await self._db.execute(batch[0].statement, params)
        return [None] * len(batch)
