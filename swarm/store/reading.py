"""Gets and searches, many to a statement."""

import asyncio
from datetime import datetime
from typing import NamedTuple

from langgraph.store.base import SearchOp
from pydantic_core import to_json

from swarm.db.batches import Batcher
from swarm.db.database import Database
from swarm.store.embedding import OPERATORS
from swarm.store.encoding import Address, array, checked_count, dump, span
from swarm.store.filters import compile_filter
from swarm.store.refusals import explained

LIVE = "(s.expires_at IS NULL OR s.expires_at > now())"
_COLUMNS = "s.ns, s.key, s.value, s.created_at, s.updated_at, s.expires_at IS NOT NULL AS expires"
_FOUND = "asked.place, f.ns, f.key, f.value::text, f.created_at, f.updated_at, f.expires"
# The LIMIT keeps this a lookup by key, even in a plan that was made while the table was empty.
_GET = f"""
SELECT s.ns, s.key, s.value::text, s.created_at, s.updated_at, s.expires_at IS NOT NULL FROM swarm_store AS s
WHERE s.tenant = %(tenant)s AND s.ns = decode(%(ns)s, 'hex') AND s.key = %(key)s AND {LIVE} LIMIT 1
"""
_ASKED = """
SELECT (r->>0)::int4 AS place, r->1->>0 AS tenant, decode(r->1->>1, 'hex') AS low, decode(r->1->>2, 'hex') AS high,
       r->2 AS terms"""
_IN_SCOPE = f"s.tenant = asked.tenant AND s.ns >= asked.low AND s.ns < asked.high AND {LIVE}"
_NEWEST = f"""
WITH asked AS MATERIALIZED ({_ASKED} FROM jsonb_array_elements(%s::jsonb) AS batch (r))
SELECT {_FOUND} FROM asked, LATERAL (
    SELECT {_COLUMNS} FROM swarm_store AS s WHERE {_IN_SCOPE} {{conditions}}
    ORDER BY s.updated_at DESC, s.ns, s.key LIMIT %s::int8 OFFSET %s::int8
) AS f ORDER BY f.updated_at DESC, f.ns, f.key
"""
# A zero vector has no cosine, and the engines sort NaN at opposite ends.
_GAP = "coalesce(nullif(v.embedding {operator} asked.query, 'NaN'::float8), 1::float8)"
# With a filter, only the items that pass it are ranked.
_FILTER_THEN_RANK = f"""
    SELECT {_COLUMNS}, best.gap FROM swarm_store AS s, LATERAL (
        SELECT min({_GAP}) AS gap FROM swarm_store_vectors AS v
        WHERE v.tenant = s.tenant AND v.ns = s.ns AND v.key = s.key AND v.version = s.version
    ) AS best WHERE {_IN_SCOPE} AND best.gap IS NOT NULL {{conditions}} ORDER BY best.gap, s.ns, s.key
"""
# Without one, only the best items are read. An outdated vector may have other dims; a current one gives -Infinity.
_RANK_THEN_READ = f"""
    SELECT item.*, v.gap FROM (
        SELECT v.ns, v.key, v.version, min(
            CASE WHEN vector_dims(v.embedding) = vector_dims(asked.query) THEN {_GAP} ELSE '-Infinity'::float8 END
        ) AS gap
        FROM swarm_store_vectors AS v WHERE v.tenant = asked.tenant AND v.ns >= asked.low AND v.ns < asked.high
        GROUP BY v.ns, v.key, v.version ORDER BY gap, v.ns, v.key
    ) AS v, LATERAL (
        SELECT {_COLUMNS} FROM swarm_store AS s
        WHERE s.tenant = asked.tenant AND s.ns = v.ns AND s.key = v.key AND s.version = v.version AND {LIVE} LIMIT 1
    ) AS item ORDER BY v.gap, v.ns, v.key
"""
_NEAREST = f"""
WITH asked AS MATERIALIZED ({_ASKED}, (r->1->>3)::vector AS query FROM jsonb_array_elements(%s::jsonb) AS batch (r))
SELECT {_FOUND}, f.gap FROM asked, LATERAL ({{ranked}} LIMIT %s::int8 OFFSET %s::int8) AS f ORDER BY f.gap, f.ns, f.key
"""


class Row(NamedTuple):
    ns: bytes
    key: str
    value: str
    created_at: datetime
    updated_at: datetime
    expires: bool
    distance: float | None = None


class _Shape(NamedTuple):
    """What searches must have in common to share a statement."""

    conditions: str
    distance: str | None
    limit: int
    offset: int


class Search(NamedTuple):
    shape: _Shape
    fields: bytes

    @classmethod
    def of(cls, tenant: str, op: SearchOp, vector: str | None = None, distance: str | None = None) -> Search:
        conditions, terms = compile_filter(op.filter)
        shape = _Shape(conditions, distance, checked_count(op.limit, "limit"), checked_count(op.offset, "offset"))
        low, high = span(op.namespace_prefix)
        return cls(shape, to_json((tenant, low.hex(), high.hex(), vector)) + b"," + dump(terms, "filter"))


class Reads:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._gets = Batcher(self._send_gets, most=200, explain=explained)
        # A search can be slow, so it has few neighbours, and others can pass it.
        self._searches = Batcher(self._send_searches, most=25, lanes=4, explain=explained)

    def get(self, address: Address) -> asyncio.Future[Row | None]:
        return self._gets.ask(address)

    def search(self, search: Search) -> asyncio.Future[list[Row]]:
        return self._searches.ask(search, kind=search.shape, size=len(search.fields))

    async def _send_gets(self, batch: list[Address]) -> list[Row | None]:
        found = await self._db.fetch_each(_GET, [address._asdict() for address in batch])
        return [Row(*rows[0]) if rows else None for rows in found]

    async def _send_searches(self, batch: list[Search]) -> list[list[Row]]:
        conditions, distance, limit, offset = batch[0].shape
        if distance:
            ranked = _FILTER_THEN_RANK if conditions else _RANK_THEN_READ
            sql = _NEAREST.format(ranked=ranked.format(conditions=conditions, operator=OPERATORS[distance]))
        else:
            sql = _NEWEST.format(conditions=conditions)
        asked = array([array([b"%d" % place, search.fields]) for place, search in enumerate(batch)])
        found: list[list[Row]] = [[] for _ in batch]
        for place, *row in await self._db.fetch(sql, [asked.decode(), limit, offset]):
            found[place].append(Row(*row))
        return found
