"""Carries out LangGraph's store operations for a tenant."""

import asyncio
import math
from collections.abc import Awaitable, Mapping, Sequence

from langgraph.store.base import (
    GetOp,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    validate_op_namespace,
)

from swarm.db.database import Database
from swarm.errors import BadInput, SwarmError
from swarm.store.embedding import Embedder
from swarm.store.encoding import Address, dump, load, unpack_namespace
from swarm.store.expiry import seconds
from swarm.store.namespaces import list_namespaces
from swarm.store.reading import Reads, Row, Search
from swarm.store.writing import Change, Writes


class Operations:
    def __init__(self, db: Database, embedder: Embedder | None) -> None:
        self._db = db
        self._embedder = embedder
        self._reads = Reads(db)
        self._writes = Writes(db)
        self._under_way = 0
        self._drained: asyncio.Event | None = None

    async def run(self, tenant: str, ops: Sequence[Op]) -> list[Result]:
        if self._drained:
            raise SwarmError("The store has been closed.")
        for op in ops:
            validate_op_namespace(op)
        self._under_way += 1
        try:
            if len(ops) > 1:
                return await self._run_together(tenant, ops)
            return [await self._run_alone(tenant, ops[0])] if ops else []
        finally:
            self._under_way -= 1
            if self._drained and not self._under_way:
                self._drained.set()

    async def close(self) -> None:
        """Lets the calls under way end."""
        self._drained = self._drained or asyncio.Event()
        if self._under_way:
            await self._drained.wait()
        if self._embedder:
            self._embedder.close()

    async def _run_alone(self, tenant: str, op: Op) -> Result:
        """Nearly every call is a batch of one, and needs no tasks."""
        if not isinstance(op, PutOp):
            return await self._read(tenant, op)
        await self._writes.apply(await self._change(tenant, op))
        return None

    async def _run_together(self, tenant: str, ops: Sequence[Op]) -> list[Result]:
        """As in the stock stores, a batch's reads do not see its writes."""
        changes = await _all([self._change(tenant, op) for op in ops if isinstance(op, PutOp)])
        answers = iter(await _all([self._read(tenant, op) for op in ops if not isinstance(op, PutOp)]))
        await _all([self._writes.apply(change) for change in changes])
        return [None if isinstance(op, PutOp) else next(answers) for op in ops]

    async def _change(self, tenant: str, op: PutOp) -> Change:
        address = Address.of(tenant, op.namespace, op.key)
        if op.value is None:
            return Change.delete(address)
        if not isinstance(op.value, Mapping):
            raise BadInput(f"A value is a dict, not {type(op.value).__name__}.")
        value = dump(dict(op.value), "value")
        ttl = None if op.ttl is None else seconds(op.ttl, "ttl")
        vectors = []
        if self._embedder and op.index is not False:
            vectors = await self._embedder.of_value(load(value.decode()), op.index)
        return Change.put(address, value, ttl, vectors)

    async def _read(self, tenant: str, op: Op) -> Result:
        if isinstance(op, GetOp):
            return await self._get(tenant, op)
        if isinstance(op, SearchOp):
            return await self._search(tenant, op)
        if isinstance(op, ListNamespacesOp):
            return await list_namespaces(self._db, tenant, op)
        raise BadInput(f"{type(op).__name__} is not an operation of a store.")

    async def _get(self, tenant: str, op: GetOp) -> Item | None:
        row = await self._reads.get(Address.of(tenant, op.namespace, op.key))
        if row is None:
            return None
        if op.refresh_ttl and row.expires:
            await self._refresh(tenant, [row])
        return Item(
            namespace=op.namespace,
            key=row.key,
            value=load(row.value),
            created_at=row.created_at,
            updated_at=row.updated_at,
        )

    async def _search(self, tenant: str, op: SearchOp) -> list[SearchItem]:
        vector = distance = None
        if op.query and self._embedder:
            vector, distance = await self._embedder.of_query(op.query), self._embedder.distance
        rows = await self._reads.search(Search.of(tenant, op, vector, distance))
        if rows and rows[0].distance == -math.inf:
            raise BadInput(f"Item {rows[0].key!r} has vectors of different dimensions than the query. Put it again.")
        if op.refresh_ttl:
            await self._refresh(tenant, rows)
        best = 1 if distance == "cosine" else 0
        return [
            SearchItem(unpack_namespace(ns), key, load(value), created, updated, None if far is None else best - far)
            for ns, key, value, created, updated, _, far in rows
        ]

    async def _refresh(self, tenant: str, rows: list[Row]) -> None:
        addresses = [Address(tenant, row.ns.hex(), row.key) for row in rows if row.expires]
        await _all([self._writes.apply(Change.refresh(address)) for address in addresses])


async def _all[T](work: Sequence[Awaitable[T]]) -> list[T]:
    """Like `gather`, but nothing is left running after an error."""
    results = []
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results
