"""`approval` and `delegate`. Both read their answer from the journal, and pause the run while there is none."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from swarm.durable.forks import carried_over
from swarm.durable.slots import locate, pause, plain
from swarm.errors import BadInput, ChildFailed, TooLarge
from swarm.journal.attempt import Wait
from swarm.journal.calls import Stage
from swarm.runtime.admission import MAX_REQUEST_BYTES, run_options

MAX_CHILDREN = 10_000


@dataclass(frozen=True)
class Decision:
    status: Literal["approved", "rejected", "expired"]
    by: str | None
    at: datetime
    note: str | None

    @property
    def approved(self) -> bool:
        return self.status == "approved"

    def __bool__(self) -> bool:
        return self.approved  # or `if approval(...)` would pay a rejected claim


def approval(request: Any, *, expires_in: timedelta | float | None = None) -> Decision:
    """Ask a person. A decision covers exactly this request: if it comes out differently, they are asked again."""
    seconds = expires_in.total_seconds() if isinstance(expires_in, timedelta) else expires_in
    if seconds is not None and not 0 < seconds < 1e10:
        raise BadInput("expires_in is a positive number of seconds, or a timedelta.")
    request = plain("approval", request)
    site = locate("approval", "approval", request)
    if call := site.attempt.calls.get(site.slot):
        decision = json.loads(call.json)
        return Decision(decision["status"], decision["by"], datetime.fromisoformat(decision["at"]), decision["note"])
    _limit_size(request, 1 << 20, "An approval's request")
    raise pause(site, Wait("approval", site.slot, request, seconds), request)


def delegate(graph: str, inputs: Iterable[Any], *, retries: int = 0, timeout: float | None = None) -> list[Any]:
    """Run a graph once for each input, on any workers. Returns their final values as JSON data, in order."""
    inputs = plain("delegate", list(inputs))
    if not inputs:
        return []
    site = locate("delegate", f"delegate to {graph}", inputs)
    call = carried_over(site, _unless_a_list) or site.attempt.calls.get(site.slot)
    if call and call.stage != Stage.CLEARED:
        if call.stage == Stage.FAILED:
            raise ChildFailed(json.loads(call.json))
        return list(json.loads(call.json))
    site.refuse_if_changed()
    if len(inputs) > MAX_CHILDREN:
        raise TooLarge(f"One call of delegate starts at most {MAX_CHILDREN:,} runs.")
    _limit_size(inputs, MAX_REQUEST_BYTES, "The input to delegate")
    request = {"graph": graph, "inputs": inputs, "options": run_options(retries, timeout)}
    raise pause(site, Wait("children", site.slot, request), {"graph": graph, "count": len(inputs)})


def _limit_size(value: Any, limit: int, what: str) -> None:
    if len(json.dumps(value)) > limit:
        raise TooLarge(f"{what} is at most {limit >> 20} MiB of JSON.")


def _unless_a_list(answer: bytes) -> str | None:
    return None if isinstance(json.loads(answer), list) else "Give a list, with a result for each child."
