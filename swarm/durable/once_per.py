"""The row that ties an effect to a business value. It outlives runs, threads, pruning and rewinds."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any
from uuid import UUID, uuid5

from swarm.durable.slots import Site, plain
from swarm.errors import ArgumentsChanged, BadInput
from swarm.journal.calls import Stage

RIVAL_SECONDS = 60
MAX_VALUE_CHARACTERS = 500

_WHICH = "tenant = %(tenant)s AND effect = %(effect)s AND per = %(per)s"
_RESERVE = """
INSERT INTO swarm_effects (effect_key, tenant, effect, per, arguments, call_id, run_id)
VALUES (%(key)s, %(tenant)s, %(effect)s, %(per)s, %(arguments)s, %(call)s, %(run)s) ON CONFLICT DO NOTHING
"""
_READ = """
SELECT e.effect_key, e.arguments, e.call_id, e.takeovers, e.outcome,
       r.status IN ('pending', 'running') AND r.run_id <> %(run)s
FROM swarm_effects AS e LEFT JOIN swarm_runs AS r ON r.run_id = e.run_id
WHERE e.tenant = %(tenant)s AND e.effect = %(effect)s AND e.per = %(per)s
"""
_TAKE_OVER = f"""
UPDATE swarm_effects SET call_id = %(call)s, run_id = %(run)s, takeovers = takeovers + 1
WHERE {_WHICH} AND call_id = %(rival)s AND takeovers = %(takeovers)s
"""
_RECORD = f"UPDATE swarm_effects SET outcome = %(outcome)b WHERE {_WHICH} AND outcome IS NULL"
_RELEASE = f"DELETE FROM swarm_effects WHERE {_WHICH} AND call_id = %(call)s AND outcome IS NULL"


@dataclass
class Row:
    key: UUID
    is_ours: bool  # if not, another call may have sent it
    outcome: bytes | None
    send: str = ""  # changes whenever a call is let through on a person's word


@contextlib.asynccontextmanager
async def reserve(site: Site, value: Any) -> AsyncIterator[Row]:
    """Stores the outcome that the block sets. Frees the value if the block shows that nothing was sent."""
    attempt, slot = site.attempt, site.slot
    db, call_id = attempt.writer.db, slot.id(attempt.cursor.thread)
    per = json.dumps(plain(slot.name, value), sort_keys=True)
    if value is None or len(per) > MAX_VALUE_CHARACTERS:
        raise BadInput(
            f"{slot.name} is once per value, which must be set and at most {MAX_VALUE_CHARACTERS} characters."
        )
    params = {"tenant": attempt.cursor.thread.tenant, "effect": slot.name, "per": per, "arguments": slot.arguments}
    ours: dict[str, Any] = params | {"key": uuid5(call_id, per), "call": call_id, "run": attempt.run_id}

    async with attempt.locks[slot.name, per]:
        row = await _find_or_make(site, ours)
        is_new = row.outcome is None
        try:
            yield row
        except Exception:
            last = attempt.calls.get(slot)
            if last and last.stage == Stage.NOT_DONE:
                await db.execute(_RELEASE, ours)
            raise
        if is_new:
            await db.execute(_RECORD, ours | {"outcome": row.outcome})


async def _find_or_make(site: Site, ours: dict[str, Any]) -> Row:
    db, patience = site.attempt.writer.db, time.monotonic() + RIVAL_SECONDS
    last = site.attempt.calls.get(site.slot)
    while True:
        if await db.execute(_RESERVE, ours):
            return Row(ours["key"], is_ours=True, outcome=None)
        for key, arguments, call_id, takeovers, outcome, is_under_way in await db.fetch(_READ, ours):
            send = f"{call_id}/{takeovers}"
            if arguments != ours["arguments"]:
                raise ArgumentsChanged(f"{ours['effect']} is on record for {ours['per']} with other arguments.")
            if outcome is None and is_under_way and time.monotonic() < patience:
                await asyncio.sleep(0.05)
            elif outcome is None and last and last.stage == Stage.CLEARED and json.loads(last.json) == send:
                await db.execute(_TAKE_OVER, ours | {"rival": call_id, "takeovers": takeovers})
            else:
                return Row(key, call_id == ours["call"], outcome, send)
