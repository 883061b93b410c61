"""Lists namespaces by walking the primary key, whose order is that of the tuples."""

from itertools import takewhile

from langgraph.store.base import ListNamespacesOp, MatchCondition

from swarm.db.database import Database
from swarm.errors import BadInput
from swarm.store.encoding import checked_count, span, unpack_namespace
from swarm.store.reading import LIVE

PAGE = 1000
_NEXT_PAGE = f"""
SELECT DISTINCT s.ns FROM swarm_store AS s
WHERE s.tenant = %s AND s.ns >= %b::bytea AND s.ns < %b::bytea AND {LIVE} ORDER BY s.ns LIMIT %s::int8
"""


async def list_namespaces(db: Database, tenant: str, op: ListNamespacesOp) -> list[tuple[str, ...]]:
    offset = checked_count(op.offset, "offset")
    enough = offset + checked_count(op.limit, "limit")
    depth = None if op.max_depth is None else checked_count(op.max_depth, "max_depth")
    conditions = op.match_conditions or ()
    if unknown := {condition.match_type for condition in conditions} - {"prefix", "suffix"}:
        raise BadInput(f"A namespace is matched by prefix or suffix, not {unknown.pop()!r}.")
    prefix = next((condition.path for condition in conditions if condition.match_type == "prefix"), ())
    low, high = span(tuple(takewhile(lambda label: label != "*", prefix)))

    found: dict[tuple[str, ...], None] = {}
    while len(found) < enough:
        page = [packed for (packed,) in await db.fetch(_NEXT_PAGE, [tenant, low, high, PAGE])]
        for namespace in map(unpack_namespace, page):
            if all(_matches(namespace, condition) for condition in conditions):
                found[namespace[:depth]] = None
        if len(page) < PAGE:
            break
        stem = namespace[:depth]
        # All that lies under a stem already listed would be cut to that stem again.
        low = span(stem)[1] if len(stem) == depth and stem in found else page[-1] + b"\0"
    return list(found)[offset:enough]


def _matches(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    spare = len(namespace) - len(condition.path)
    labels = namespace if condition.match_type == "prefix" else namespace[spare:]
    return spare >= 0 and all(wanted in ("*", label) for wanted, label in zip(condition.path, labels, strict=False))
