"""On a new branch, a call that the old one made gets that call's result. With other arguments it asks a person."""

import json
from collections.abc import Callable

from langgraph.errors import GraphInterrupt

from swarm.durable.slots import Site, pause
from swarm.journal.attempt import Wait
from swarm.journal.calls import Call, Stage
from swarm.journal.stakes import Stake


def carried_over(site: Site, object_to: Callable[[bytes], str | None]) -> Call | None:
    """What to record for the call before it goes on, if anything. Raises the pause if a person must decide."""
    attempt, slot = site.attempt, site.slot
    if last := attempt.calls.get(slot):
        if last.stage == Stage.REUSED and (objection := object_to(last.json)) and (stake := attempt.stakes.like(slot)):
            raise _ask(site, stake, objection=objection)
        return None
    if stake := attempt.stakes.equal_to(slot):
        if stake.stage == Stage.FAILED:
            raise _ask(site, stake)
        attempt.calls.shown[slot] |= {"takes_over": True}
        return Call(Stage.INTENT if stake.stage == Stage.INTENT else Stage.REUSED, stake.json)
    if stake := attempt.stakes.like(slot):
        raise _ask(site, stake)
    return None


def _ask(site: Site, stake: Stake, **more: str) -> GraphInterrupt:
    outcome = (
        {"result": json.loads(stake.json)} if stake.stage in (Stage.DONE, Stage.RESOLVED) else {"outcome": "unknown"}
    )
    shown = {
        "effect": site.slot.name,
        "arguments": site.attempt.calls.shown[site.slot]["arguments"],
        "old_branch": {"arguments": stake.arguments, **outcome},
        **more,
    }
    return pause(site, Wait("effect", site.slot, shown | {"send": "fork"}), shown)
